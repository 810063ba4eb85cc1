/* Holding memory on the host, for system calls. */
#include "api/api.h"

#include "base/size.h"
#include "host/fault.h"

#include <errno.h>

/* Asks for all the blocks, so that they move together. Leaves out the ones already granted. */
static enum cpu_answer request_blocks(struct pager *pager, struct block_range *left,
                                      ferry_access access)
{
    enum cpu_answer overall = CPU_GRANTED;
    for (ferry_block id = left->first; id < MIN(left->end, left->first + 1024); id++) {
        const enum cpu_answer answer = pager_cpu_request(pager, id, access);
        overall = MAX(overall, answer);
        left->first += overall == CPU_GRANTED;
    }
    return overall;
}

/* Called and returns with the runtime's lock. */
static int hold(struct runtime *runtime, struct block_range blocks, ferry_access access)
{
    static const char call[] = "ferry_host_acquire";
    struct space *space = &runtime->space;
    if (!space_hold(space, blocks.first, blocks.end))
        return error_set(ENOMEM, "%s: at most %s can be held at once (%s)", call,
                         size_format(tier_hold_limit(space) * space->block_size).text,
                         space->tier.bound);
    struct block_range left = blocks;
    enum cpu_answer answer;
    const struct waiter waiter = fault_waiter();
    while ((answer = request_blocks(runtime->pager, &left, access)) == CPU_PENDING &&
           !service_is_deadlocked(runtime, &waiter))
        runtime_wait(runtime);
    if (answer == CPU_GRANTED)
        return 0;
    if (answer == CPU_NOT_ALLOCATED)
        return error_set(EIO, "%s: the range was freed", call);
    (void)space_release(space, blocks.first, blocks.end);
    if (answer == CPU_PENDING)
        return error_set(EDEADLK,
                         "%s: the range is in use by a launch that this thread has not ended, or "
                         "that is queued behind this host function",
                         call);
    if (answer == CPU_READ_ONLY)
        return error_set(EACCES, "%s: the range is a file that is mapped read-only", call);
    return error_set(EIO, "%s: the range cannot be brought to the host%s%s", call,
                     *space->tier.failure ? ": " : "", space->tier.failure);
}

int ferry_host_acquire(const void *ptr, size_t size, ferry_access access)
{
    DEFER_CANCELLATION;
    if (access != FERRY_READ && access != FERRY_WRITE && access != (FERRY_READ | FERRY_WRITE))
        return error_set(EINVAL, "%s: the access must be FERRY_READ or FERRY_WRITE", __func__);
    struct range range;
    const int error = size ? api_find_range(__func__, ptr, size, &range) : 0;
    if (error || !size)
        return error;

    struct runtime *runtime = range.runtime;
    const struct block_range blocks = runtime_blocks_around(runtime, range.offset, size);
    runtime_lock(runtime);
    const int result = hold(runtime, blocks, MIN(access, FERRY_WRITE));
    runtime_unlock(runtime);
    return result;
}

int ferry_host_release(const void *ptr, size_t size)
{
    DEFER_CANCELLATION;
    struct range range;
    const int error = size ? api_find_range(__func__, ptr, size, &range) : 0;
    if (error || !size)
        return error;

    const struct block_range blocks = runtime_blocks_around(range.runtime, range.offset, size);
    runtime_lock(range.runtime);
    const bool held = space_release(&range.runtime->space, blocks.first, blocks.end);
    runtime_unlock(range.runtime);
    return held ? 0 : error_set(EINVAL, "%s: the range is not held", __func__);
}
