/* process_vm_readv and process_vm_writev, with managed memory on either side. */
#include "base/cancel.h"
#include "process/borrowing.h"
#include "process/libc.h"
#include "process/library.h"
#include "process/message.h"

#include <errno.h>
#include <limits.h>
#include <sys/uio.h>
#include <unistd.h>

typedef __typeof__(process_vm_readv) system_call;

/* The buffers of one side. */
struct side {
    struct iovec *parts;
    size_t count;
    ferry_access access; /* the kernel's */
};

struct transfer {
    system_call *run;
    struct owner owner;
    struct side local, remote;
};

/* ---- The lists of buffers ---- */

/* Replaces the program's list with a copy. This process may have no arena, and so no guard. */
static void load(struct staging *staging, struct side *side)
{
    const struct iovec given = {side->parts, side->count * sizeof *side->parts};
    side->parts = staging_allocate(staging, given.iov_len);
    const struct iovec copy = {side->parts, given.iov_len};
    if (library_arena_size)
        staging_copy(staging, copy.iov_base, given.iov_base, given.iov_len);
    else if (!staging->error &&
             LIBC(process_vm_readv)(gettid(), &copy, 1, &given, 1, 0) != (ssize_t)given.iov_len)
        staging->error = EFAULT;
    for (size_t index = 0; !staging->error && index < side->count; index++)
        if (side->parts[index].iov_len > SSIZE_MAX)
            staging->error = EINVAL;
}

static bool has_managed_part(const struct transfer *transfer)
{
    for (size_t index = 0; index < transfer->remote.count; index++)
        if (owner_manages(&transfer->owner, transfer->remote.parts[index].iov_base))
            return true;
    return message_vector_is_managed(transfer->local.parts, (int)transfer->local.count);
}

/* Drops bytes of the first buffer, and then any empty buffers. False if none is left. */
static bool advance(struct side *side, size_t moved)
{
    side->parts->iov_base = (char *)side->parts->iov_base + moved;
    side->parts->iov_len -= moved;
    for (; side->count && !side->parts->iov_len; side->count--)
        side->parts++;
    return side->count;
}

/* ---- Moving the data ---- */

/* The local side comes first, so that the owner does not wait while this process does. */
static ssize_t move_piece(const struct transfer *transfer, size_t size)
{
    const struct side *local = &transfer->local;
    struct borrowing remote = {
        .owner = &transfer->owner,
        .request = {transfer->remote.parts->iov_base, size, transfer->remote.access},
    };
    struct staging staging;
    staging_begin(&staging);
    void *lent = staging_lend(&staging, local->parts->iov_base, size, local->access);
    borrowing_begin(&staging, &remote);
    const ssize_t moved = staging.error
                              ? -1
                              : transfer->run(transfer->owner.id, &(struct iovec){lent, size}, 1,
                                              &(struct iovec){remote.loan.start, size}, 1, 0);
    if (moved < 0 && !staging.error)
        staging.error = errno;
    borrowing_end(&staging, &remote, (size_t)MAX(moved, 0));
    if (local->access == FERRY_WRITE)
        staging_copy(&staging, local->parts->iov_base, lent, (size_t)MAX(moved, 0));
    return staging_end(&staging) ? moved : -1;
}

/* As the kernel does, it stops at the first fault, which is an error only if nothing has moved. */
static ssize_t move_in_pieces(struct transfer *transfer)
{
    struct side *local = &transfer->local;
    struct side *remote = &transfer->remote;
    ssize_t done = 0;
    for (size_t size = 0; advance(local, size) && advance(remote, size);) {
        size = MIN(MIN(local->parts->iov_len, remote->parts->iov_len), PEER_PIECE);
        const ssize_t moved = move_piece(transfer, size);
        if (moved < 0)
            return done ? done : -1;
        done += moved;
        if ((size_t)moved < size)
            break;
    }
    return done;
}

static ssize_t move_whole(const struct transfer *transfer, unsigned long flags)
{
    return transfer->run(transfer->owner.id, transfer->local.parts, transfer->local.count,
                         transfer->remote.parts, transfer->remote.count, flags);
}

static ssize_t move(struct transfer transfer, unsigned long flags)
{
    if (flags || transfer.local.count - 1 >= IOV_MAX || transfer.remote.count - 1 >= IOV_MAX)
        return move_whole(&transfer, flags);
    DEFER_CANCELLATION; /* neither call is a cancellation point */
    const int saved_errno = errno;
    owner_find(&transfer.owner, transfer.owner.id);
    errno = saved_errno;
    if (!library_arena_size && !transfer.owner.arena_size)
        return move_whole(&transfer, 0);

    struct staging staging;
    ssize_t moved = -1;
    staging_begin(&staging);
    load(&staging, &transfer.local);
    load(&staging, &transfer.remote);
    if (!staging.error)
        moved = has_managed_part(&transfer) ? move_in_pieces(&transfer) : move_whole(&transfer, 0);
    if (moved >= 0)
        errno = saved_errno;
    return staging_end(&staging) ? moved : -1;
}

EXPORT ssize_t process_vm_readv(pid_t id, const struct iovec *local, unsigned long local_count,
                                const struct iovec *remote, unsigned long remote_count,
                                unsigned long flags)
{
    return move((struct transfer){.run = LIBC(process_vm_readv),
                                  .owner = {.id = id},
                                  .local = {(struct iovec *)local, local_count, FERRY_WRITE},
                                  .remote = {(struct iovec *)remote, remote_count, FERRY_READ}},
                flags);
}

EXPORT ssize_t process_vm_writev(pid_t id, const struct iovec *local, unsigned long local_count,
                                 const struct iovec *remote, unsigned long remote_count,
                                 unsigned long flags)
{
    return move((struct transfer){.run = LIBC(process_vm_writev),
                                  .owner = {.id = id},
                                  .local = {(struct iovec *)local, local_count, FERRY_READ},
                                  .remote = {(struct iovec *)remote, remote_count, FERRY_WRITE}},
                flags);
}
