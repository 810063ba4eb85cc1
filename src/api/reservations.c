/* What the interposer needs in order to serve CUDA's virtual memory API. */
#include "api/api.h"
#include "api/private.h"
#include "base/size.h"
#include "heap/reservation.h"
#include "runtime/stream.h"

#include <errno.h>
#include <sys/mman.h>

/* The work that is in the way may be a kernel that waits for this thread. */
#define EARLIER_WORK_WAIT_NS (10 * SECOND)

static struct block_range blocks_of(const struct runtime *runtime, const char *start, size_t size)
{
    return runtime_blocks_around(runtime, (size_t)(start - runtime->arena.base), size);
}

static int give_up(const void *start)
{
    return error_set(EBUSY,
                     "the addresses at %p are not free yet: a launch that may be using their old "
                     "memory is still running after 10 s",
                     start);
}

/* Takes the heap's lock, if it succeeds, once the old memory of the range has gone. */
static int lock_when_empty(struct runtime *runtime, const void *start, size_t size)
{
    const struct block_range blocks = blocks_of(runtime, start, size);
    for (const uint64_t deadline = os_now() + EARLIER_WORK_WAIT_NS; os_now() < deadline;) {
        pthread_mutex_lock(&runtime->heap_lock);
        heap_reap(&runtime->heap, runtime->ledger.finished);
        if (reservation_is_empty(&runtime->heap, blocks.first, blocks.end))
            return 0;
        pthread_mutex_unlock(&runtime->heap_lock);
        runtime_lock(runtime);
        runtime_wait(runtime);
        runtime_unlock(runtime);
    }
    return give_up(start);
}

void ferry_private_expect_reservations(size_t size)
{
    settings_spare_blocks = MIN(size / MAX_BLOCK_SIZE, MOST_SPARE_BLOCKS);
}

void *ferry_private_reserve(size_t size, size_t alignment)
{
    struct runtime *runtime = api_running();
    if (!runtime)
        return NULL;
    const size_t block_size = runtime->settings.block_size;
    pthread_mutex_lock(&runtime->heap_lock);
    const ferry_block first =
        reservation_create(&runtime->heap, size / block_size, alignment / block_size);
    pthread_mutex_unlock(&runtime->heap_lock);
    return first == NO_GAP ? NULL : runtime->arena.base + first * block_size;
}

int ferry_private_unreserve(void *start, size_t size)
{
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error || (error = lock_when_empty(runtime, start, size)))
        return error;
    reservation_destroy(&runtime->heap, blocks_of(runtime, start, size).end);
    pthread_mutex_unlock(&runtime->heap_lock);
    return 0;
}

int ferry_private_commit(void *start, size_t size)
{
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error || (error = lock_when_empty(runtime, start, size)))
        return error;
    const struct block_range blocks = blocks_of(runtime, start, size);
    error = reservation_commit(&runtime->heap, blocks.first, blocks.end);
    pthread_mutex_unlock(&runtime->heap_lock);
    return error;
}

int ferry_private_decommit(void *start, size_t size)
{
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error)
        return error;
    const struct block_range blocks = blocks_of(runtime, start, size);
    pthread_mutex_lock(&runtime->heap_lock);
    error = reservation_decommit(&runtime->heap, blocks.first, blocks.end);
    heap_reap(&runtime->heap, runtime->ledger.finished);
    pthread_mutex_unlock(&runtime->heap_lock);
    return error;
}

int api_unmap(struct runtime *runtime, struct block_range blocks)
{
    int error = 0;
    const uint64_t deadline = os_now() + EARLIER_WORK_WAIT_NS;
    runtime_lock(runtime);
    runtime->map_lane.failure = 0;
    while (!error && !pager_unmap_free(runtime->pager, blocks.first, blocks.end)) {
        map_lane_wake(runtime);
        runtime_wait(runtime);
        runtime_unlock(runtime);
        /* Nobody else looks for the end of the work that the lane is waiting for. */
        error = admission_poll(runtime, &(bool){false});
        runtime_lock(runtime);
        stream_advance_all(runtime);
        if (runtime->map_lane.failure)
            error = error_set(-runtime->map_lane.failure, "%s", runtime->map_lane.message);
        else if (os_now() > deadline)
            error = give_up(runtime->arena.base + blocks.first * runtime->settings.block_size);
    }
    (void)pager_unmap_free(runtime->pager, 0, 0);
    runtime_unlock(runtime);
    return error;
}

/* The device's mappings outlive allocations, so empty addresses may still have some. */
int ferry_private_lend(void *start, size_t size)
{
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error || (error = lock_when_empty(runtime, start, size)))
        return error;
    pthread_mutex_unlock(&runtime->heap_lock);
    return api_unmap(runtime, blocks_of(runtime, start, size));
}

/* The driver replaces the CPU's mapping if it gives the CPU access to a chunk. */
int ferry_private_take_back(void *start, size_t size)
{
    struct runtime *runtime;
    const int error = api_runtime(&runtime);
    return error ? error
                 : os_map_file(start, size, PROT_NONE, runtime->arena.file,
                               (size_t)((char *)start - runtime->arena.base));
}
