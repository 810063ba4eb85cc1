#include "api/promise.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int promise_read(const char *call, struct runtime *runtime, const ferry_plain_range *ranges,
                 size_t count, struct promise *promise)
{
    if (count > FERRY_PLAIN_MAX_RANGES)
        return error_set(EINVAL, "%s: %zu ranges are more than the limit of %d", call, count,
                         FERRY_PLAIN_MAX_RANGES);
    if (count && !ranges)
        return error_set(EINVAL, "%s: the pointer to %zu ranges is NULL", call, count);
    promise->count = 0;
    promise->reach[0] = (struct reach){0};
    for (size_t index = 0; index < count; index++) {
        const ferry_plain_range range = ranges[index];
        struct range found;
        if (range.access != FERRY_READ && range.access != FERRY_WRITE)
            return error_set(EINVAL, "%s: the access of range %zu is not FERRY_READ or FERRY_WRITE",
                             call, index);
        if (!range.size || !api_is_in_arena(runtime, range.start))
            continue;
        const int error = api_find_range(call, range.start, range.size, &found);
        if (error)
            return error;
        const struct block_range blocks = runtime_blocks_around(runtime, found.offset, found.size);
        const bool writes = range.access == FERRY_WRITE;
        promise->starts[promise->count] = range.start;
        promise->operands[promise->count] =
            (ferry_operand){found.offset, found.offset + found.size, MAX(range.passes, 1), writes};
        promise->reach[promise->count++] = (struct reach){blocks.first, blocks.end, writes};
    }
    return 0;
}

/* ---- Checking ---- */

struct promise_check {
    struct promise promise;
    char bytes[]; /* of the ranges that are only to be read, one after another */
};

static size_t size_to_keep(const ferry_operand *operand)
{
    return operand->written ? 0 : operand->end - operand->start;
}

/* With nothing else mapped, a kernel that strays from its ranges faults. */
int promise_begin_check(struct runtime *runtime, struct promise *promise,
                        struct promise_check **check)
{
    DEFER_CANCELLATION;
    size_t size = 0;
    for (size_t index = 0; index < promise->count; index++)
        size += size_to_keep(&promise->operands[index]);
    api_wait_for_all_work(runtime);
    const int error = api_unmap(runtime, (struct block_range){0, runtime->space.capacity});
    if (error && error != -EBUSY)
        return error;
    if (!(*check = malloc(sizeof **check + size)))
        return error_no_memory();

    (*check)->promise = *promise;
    char *kept = (*check)->bytes;
    for (size_t index = 0; index < promise->count; index++) {
        kept = mempcpy(kept, promise->starts[index], size_to_keep(&promise->operands[index]));
        /* So that the CPU sees a write that was not meant to happen. */
        promise->reach[index].writes = true;
    }
    return 0;
}

static bool is_unchanged(const struct promise *promise, size_t index, char *kept)
{
    const ferry_operand *read = &promise->operands[index];
    const char *now = promise->starts[index];
    for (const ferry_operand *other = promise->operands; other < promise->operands + promise->count;
         other++) {
        const size_t start = MAX(other->start, read->start);
        const size_t end = MIN(other->end, read->end);
        if (other->written && start < end)
            memcpy(kept + (start - read->start), now + (start - read->start), end - start);
    }
    return memcmp(kept, now, size_to_keep(read)) == 0;
}

int promise_check_writes(struct runtime *runtime, struct promise_check *check)
{
    DEFER_CANCELLATION;
    const struct promise *promise = &check->promise;
    char *kept = check->bytes;
    int error = 0;
    api_wait_for_all_work(runtime);
    for (size_t index = 0; !error && index < promise->count; index++) {
        const size_t size = size_to_keep(&promise->operands[index]);
        if (size && !is_unchanged(promise, index, kept))
            error = error_set(EFAULT,
                              "ferry_plain_end: the work broke its promise, and wrote to the %zu "
                              "bytes at %p that it named with FERRY_READ",
                              size, promise->starts[index]);
        kept += size;
    }
    return error;
}
