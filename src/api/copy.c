/* Stream-ordered memset and memcpy. */
#include "api/api.h"

#include <errno.h>
#include <string.h>

#define STAGED_PIECE (32 * MIB)

/* So few warps that, between them, they span an eighth of either budget and starve neither. */
static size_t threads_for(const struct runtime *runtime, size_t size)
{
    /* A process that shares a budget may have a ceiling of 0 until it launches. */
    const size_t ceiling = runtime->budget.ceiling;
    const size_t budget = MIN(ceiling ? ceiling : runtime->budget.limits[LIMIT_BUDGET],
                              runtime->pool.open ? runtime->pool.memory.size : SIZE_MAX);
    return (MIN(size, budget / 8) / BUILTIN_TILE_BYTES + 1) * 32;
}

int ferry_memset(void *ptr, int byte, size_t size, ferry_stream *stream)
{
    DEFER_CANCELLATION;
    struct range range;
    int error = size ? api_find_range(__func__, ptr, size, &range) : 0;
    if (error || !size || (error = api_check_stream(__func__, range.runtime, &stream)))
        return error;
    const struct fill_args args = {ptr, size, (uint8_t)byte};
    return ferry_launch(&builtin_fill, threads_for(range.runtime, size), &args, stream);
}

/* Sets *by_kernel to false for memory that only the CPU can reach. */
static int check_side(struct runtime *runtime, const void *ptr, size_t size, bool *by_kernel)
{
    struct range range;
    if (!ptr)
        return error_set(EINVAL, "ferry_memcpy: a pointer is NULL");
    if (api_is_in_arena(runtime, ptr))
        return api_find_range("ferry_memcpy", ptr, size, &range);
    *by_kernel = runtime->backend->ops->is_device_memory(runtime->backend, ptr);
    return 0;
}

/* Holds a piece at a time in pinned memory, where the store's threads can copy it without faults.
 */
static int copy_by_staging(struct runtime *runtime, char *to, const char *from, size_t size)
{
    const bool into_ferry = api_is_in_arena(runtime, to);
    const size_t most = MIN(STAGED_PIECE, runtime->pool.memory.size / 8);
    for (size_t done = 0, piece; done < size; done += piece) {
        const char *managed = (into_ferry ? to : from) + done;
        piece = MIN(most, size - done);
        const int error = ferry_host_acquire(managed, piece, into_ferry ? FERRY_WRITE : FERRY_READ);
        if (error == -ENOMEM) {
            memcpy(to + done, from + done, piece);
            continue;
        }
        if (error)
            return error;
        store_copy(runtime->space.tier.store, to + done, from + done, piece);
        (void)ferry_host_release(managed, piece);
    }
    return 0;
}

int ferry_memcpy(void *to, const void *from, size_t size, ferry_stream *stream)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    bool by_kernel = true;
    int error = size ? api_runtime(&runtime) : 0;
    if (error || !size || (error = api_check_stream(__func__, runtime, &stream)) ||
        (error = check_side(runtime, to, size, &by_kernel)) ||
        (error = check_side(runtime, from, size, &by_kernel)))
        return error;
    if (!api_is_in_arena(runtime, to) && !api_is_in_arena(runtime, from))
        return error_set(EINVAL, "%s: %p and %p are both foreign pointers, not allocated by Ferry",
                         __func__, to, from);
    if ((uintptr_t)to - (uintptr_t)from < size || (uintptr_t)from - (uintptr_t)to < size)
        return error_set(EINVAL, "%s: the ranges overlap", __func__);

    if (by_kernel) {
        const struct copy_args args = {to, from, size};
        return ferry_launch(&builtin_copy, threads_for(runtime, size), &args, stream);
    }
    error = ferry_stream_sync(stream);
    if (!error && runtime->pool.open)
        return copy_by_staging(runtime, to, from, size);
    if (!error)
        memcpy(to, from, size);
    return error;
}
