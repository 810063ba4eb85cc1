#include "store/ring.h"

#include "base/os.h"
#include "store/file.h"

#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* Registering memory touches it, so the pool is registered a slice at a time, on first use. */
#define MIN_SLICE (2 * MIB)
#define MAX_SLICES 16384 /* the kernel's limit */

#define MAX_SUBMIT_TRIES 16

struct ring {
    struct io_uring uring;
    int wake_event;
    bool broken;

    char *pool;
    size_t pool_size, slice_size;
    bool may_register;
    bool registered[MAX_SLICES];
};

/* All of a user's rings share the limit, so a small one is left to the others. Root has none. */
static bool may_lock(size_t size)
{
    struct rlimit limit;
    return geteuid() == 0 || (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur / 2 >= size);
}

/* The completion queue is twice as deep, so it cannot overflow. */
static void *set_up(void *uring)
{
    return io_uring_queue_init(RING_DEPTH, uring, 0) == 0 ? uring : NULL;
}

/* Closing a ring interrupts the thread that made it, so that must not be one of the program's. */
static bool set_up_on_own_thread(struct io_uring *uring)
{
    pthread_t thread;
    void *result = NULL;
    if (os_start_thread(&thread, "ferry-ring", set_up, uring) == 0)
        pthread_join(thread, &result);
    return result;
}

struct ring *ring_open(char *pool, size_t pool_size)
{
    struct ring *ring = calloc(1, sizeof *ring);
    if (!ring || !set_up_on_own_thread(&ring->uring)) {
        free(ring);
        return NULL;
    }
    io_uring_ring_dontfork(&ring->uring);
    ring->wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ring->wake_event < 0) {
        ring_close(ring);
        return NULL;
    }

    ring->pool = pool;
    ring->pool_size = pool_size;
    ring->slice_size = round_up(pool_size / MAX_SLICES + 1, MIN_SLICE);
    const unsigned slices = (unsigned)(round_up(pool_size, ring->slice_size) / ring->slice_size);
    ring->may_register = slices && may_lock(pool_size) &&
                         io_uring_register_buffers_sparse(&ring->uring, slices) == 0;
    return ring;
}

void ring_close(struct ring *ring)
{
    io_uring_queue_exit(&ring->uring);
    if (ring->wake_event >= 0)
        close(ring->wake_event);
    free(ring);
}

/* The registered buffer that holds all of the attempt's memory, or -1. */
static int registered_slice(struct ring *ring, const struct attempt *attempt)
{
    const size_t offset = (uintptr_t)attempt->parts[0].iov_base - (uintptr_t)ring->pool;
    const size_t slice = offset / ring->slice_size;
    if (attempt->part_count > 1 || offset >= ring->pool_size ||
        offset + attempt->size > MIN((slice + 1) * ring->slice_size, ring->pool_size))
        return -1;

    /* A small file must not cost the memory of a whole slice. */
    const struct store_file *file = attempt->requests->progress.file;
    const bool worthwhile = file->may_grow || file->length >= ring->slice_size;
    if (!ring->registered[slice] && ring->may_register && worthwhile) {
        const size_t start = slice * ring->slice_size;
        const struct iovec memory = {ring->pool + start,
                                     MIN(ring->slice_size, ring->pool_size - start)};
        ring->registered[slice] = ring->may_register =
            io_uring_register_buffers_update_tag(&ring->uring, slice, &memory, NULL, 1) == 1;
    }
    return ring->registered[slice] ? (int)slice : -1;
}

static void describe(struct ring *ring, struct io_uring_sqe *entry, struct attempt *attempt)
{
    const int slice = registered_slice(ring, attempt);
    const int file = attempt->descriptor;
    void *memory = attempt->parts[0].iov_base;
    if (slice >= 0 && attempt->writes)
        io_uring_prep_write_fixed(entry, file, memory, attempt->size, attempt->offset, slice);
    else if (slice >= 0)
        io_uring_prep_read_fixed(entry, file, memory, attempt->size, attempt->offset, slice);
    else if (attempt->writes)
        io_uring_prep_writev(entry, file, attempt->parts, attempt->part_count, attempt->offset);
    else
        io_uring_prep_readv(entry, file, attempt->parts, attempt->part_count, attempt->offset);
    io_uring_sqe_set_data(entry, attempt);
}

/* Each is submitted at once: a transfer takes far longer to set up than a system call does. */
bool ring_start(struct ring *ring, struct attempt *attempt)
{
    if (ring->broken)
        return false;
    describe(ring, io_uring_get_sqe(&ring->uring), attempt);
    for (unsigned tries = 0; tries < MAX_SUBMIT_TRIES; tries++) {
        const int result = io_uring_submit(&ring->uring);
        if (result > 0)
            return true;
        if (result != 0 && result != -EAGAIN && result != -EBUSY && result != -EINTR)
            break;
        os_sleep(tries * MILLISECOND);
    }
    /* The entry cannot be taken back, so nothing may ever be submitted again. */
    ring->broken = true;
    return false;
}

struct attempt *ring_reap(struct ring *ring, ssize_t *result)
{
    struct io_uring_cqe *completion;
    if (io_uring_peek_cqe(&ring->uring, &completion) != 0)
        return NULL;
    struct attempt *attempt = io_uring_cqe_get_data(completion);
    *result = completion->res;
    io_uring_cqe_seen(&ring->uring, completion);
    /* The kernel could start no thread for it, or cannot do it on a ring. A plain call still can.
     */
    if (*result == -ECANCELED || *result == -EOPNOTSUPP || *result == -EAGAIN)
        *result = attempt_run(attempt);
    return attempt;
}

void ring_wait(struct ring *ring)
{
    struct pollfd events[] = {{ring->wake_event, POLLIN, 0}, {ring->uring.ring_fd, POLLIN, 0}};
    eventfd_t count;
    if (poll(events, LENGTH(events), -1) > 0 && events[0].revents)
        eventfd_read(ring->wake_event, &count);
}

void ring_wake(struct ring *ring)
{
    eventfd_write(ring->wake_event, 1);
}
