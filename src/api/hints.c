/* Prefetch, discard, advice and range queries. */
#include "api/api.h"

#include <errno.h>
#include <stdlib.h>

static uint8_t to_advice_location(int location)
{
    return location == FERRY_CPU ? ADVICE_CPU : ADVICE_DEVICE;
}

static int from_advice_location(const struct runtime *runtime, uint8_t location)
{
    if (location == ADVICE_DEVICE)
        return runtime->settings.device;
    return location == ADVICE_CPU ? FERRY_CPU : FERRY_NOWHERE;
}

static void trace_hint(const struct range *range, unsigned hint, int value)
{
    struct runtime *runtime = range->runtime;
    if (!runtime->space.journal.trace)
        return;
    const struct block_range blocks = runtime_blocks_around(runtime, range->offset, range->size);
    runtime_lock(runtime);
    JOURNAL(&runtime->space.journal, TRACE_HINT, .cause = (uint8_t)hint, .block = blocks.first,
            .count = blocks.end - blocks.first, .value = (uint64_t)(int64_t)value);
    runtime_unlock(runtime);
}

static int advise_bytes(struct runtime *runtime, size_t start, size_t end, enum advice_field field,
                        uint8_t value)
{
    runtime_lock(runtime);
    const int error = pager_advise(runtime->pager, start, end, field, value);
    runtime_unlock(runtime);
    return error;
}

static int advise_pages(const struct range *range, enum advice_field field, uint8_t value)
{
    const size_t page = os_page_size();
    return advise_bytes(range->runtime, round_down(range->offset, page),
                        round_up(range->offset + range->size, page), field, value);
}

/* With submit_lock: has the prefetch begin when the stream gets this far. */
static int submit_prefetch(struct runtime *runtime, ferry_stream *stream, struct prefetch prefetch)
{
    struct queued_prefetch *queued = malloc(sizeof *queued);
    if (!queued)
        return error_no_memory();
    *queued = (struct queued_prefetch){.mark = stream->marks_made + 1, .prefetch = prefetch};
    runtime_lock(runtime);
    STAILQ_INSERT_TAIL(&stream->prefetches, queued, link);
    runtime_unlock(runtime);
    return stream_mark(runtime, stream);
}

int ferry_prefetch(const void *ptr, size_t size, int location, ferry_stream *stream)
{
    DEFER_CANCELLATION;
    struct range range;
    int error = api_check_location(__func__, location);
    if (error || !size || (error = api_find_range(__func__, ptr, size, &range)) ||
        (error = api_check_stream(__func__, range.runtime, &stream)))
        return error;

    struct runtime *runtime = range.runtime;
    const bool to_device = location != FERRY_CPU;
    if (to_device)
        sharing_admit(runtime);
    if ((to_device && (error = pinning_pin(runtime, range.offset, range.offset + size))) ||
        (error = advise_pages(&range, ADVICE_LAST_PREFETCH, to_advice_location(location))) ||
        (error = launch_lock(stream)))
        return error;
    trace_hint(&range, TRACE_HINT_PREFETCH, location);
    const struct block_range blocks = runtime_blocks_around(runtime, range.offset, size);
    const struct prefetch prefetch = {blocks.first, blocks.first, blocks.end, to_device};
    error = submit_prefetch(runtime, stream, prefetch);
    launch_unlock(stream);
    return error;
}

/* The unused tail of a large allocation's last block counts as inside a range that reaches it. */
static struct block_range blocks_inside(const struct range *range)
{
    const size_t block_size = range->runtime->settings.block_size;
    size_t end = range->offset + range->size;
    if (!range->allocation.shared && end == range->allocation.offset + range->allocation.size)
        end = round_up(end, block_size);
    return (struct block_range){(uint32_t)(round_up(range->offset, block_size) / block_size),
                                (uint32_t)(end / block_size)};
}

/* With submit_lock. The kernel spares the copies out of the device, and the host the copies in. */
static int submit_discard(struct runtime *runtime, ferry_stream *stream, struct block_range blocks)
{
    ferry_view view;
    int error = launch_begin(runtime, stream, builtin_discard.name, &blocks, sizeof blocks, &view);
    if (error)
        return error;
    error = runtime->backend->ops->launch(stream->queue, &builtin_discard,
                                          blocks.end - blocks.first, &view, &blocks);
    /* Its record stays in the ledger, since its mark has not been made. */
    runtime_lock(runtime);
    if (!error)
        pager_announce_discard(runtime->pager, stream->timeline.newest, blocks.first, blocks.end);
    runtime_unlock(runtime);
    const int mark_error = stream_mark(runtime, stream);
    return error ? error : mark_error;
}

int ferry_discard(void *ptr, size_t size, ferry_stream *stream)
{
    DEFER_CANCELLATION;
    struct range range;
    int error = size ? api_find_range(__func__, ptr, size, &range) : 0;
    if (error || !size || (error = api_check_stream(__func__, range.runtime, &stream)))
        return error;
    const struct block_range blocks = blocks_inside(&range);
    if (blocks.first >= blocks.end || (error = pinning_lock_stream(range.runtime, stream)))
        return error;

    trace_hint(&range, TRACE_HINT_DISCARD, 0);
    error = submit_discard(range.runtime, stream, blocks);
    launch_unlock(stream);
    return error;
}

int ferry_advise(const void *ptr, size_t size, ferry_advice advice, int location)
{
    DEFER_CANCELLATION;
    enum advice_field field = ADVICE_PREFERRED;
    uint8_t value = 0;
    int error = 0;
    switch (advice) {
    case FERRY_SET_READ_MOSTLY:
    case FERRY_UNSET_READ_MOSTLY:
        field = ADVICE_READ_MOSTLY;
        value = advice == FERRY_SET_READ_MOSTLY;
        break;
    case FERRY_SET_PREFERRED_LOCATION:
        error = api_check_location(__func__, location);
        value = to_advice_location(location);
        break;
    case FERRY_UNSET_PREFERRED_LOCATION:
        break;
    case FERRY_SET_ACCESSED_BY:
    case FERRY_UNSET_ACCESSED_BY:
        error = api_check_location(__func__, location);
        field = location == FERRY_CPU ? ADVICE_ACCESSED_BY_CPU : ADVICE_ACCESSED_BY_DEVICE;
        value = advice == FERRY_SET_ACCESSED_BY;
        break;
    default:
        error = error_set(EINVAL, "%s: unknown advice %d", __func__, (int)advice);
    }

    struct range range;
    if (error || !size || (error = api_find_range(__func__, ptr, size, &range)))
        return error;
    trace_hint(&range, advice, location);
    return advise_pages(&range, field, value);
}

int ferry_attach(const void *ptr, ferry_attachment attachment, ferry_stream *stream)
{
    DEFER_CANCELLATION;
    if (attachment != FERRY_ATTACH_GLOBAL && attachment != FERRY_ATTACH_HOST &&
        attachment != FERRY_ATTACH_SINGLE)
        return error_set(EINVAL, "%s: unknown attachment %d", __func__, (int)attachment);
    struct range range;
    int error = api_find_range(__func__, ptr, 0, &range);
    if (error || (error = api_check_stream(__func__, range.runtime, &stream)))
        return error;
    const struct allocation *whole = &range.allocation;
    range.offset = whole->offset;
    range.size = whole->size;
    trace_hint(&range, TRACE_HINT_ATTACH, attachment);
    return advise_bytes(range.runtime, whole->offset, whole->offset + whole->size,
                        ADVICE_ATTACHMENT,
                        attachment == FERRY_ATTACH_GLOBAL ? 0 : (uint8_t)attachment);
}

/* With the runtime's lock. */
static size_t count_device_bytes(const struct range *range)
{
    const size_t block_size = range->runtime->settings.block_size;
    const size_t end = range->offset + range->size;
    size_t bytes = 0;
    for (size_t offset = range->offset, next; offset < end; offset = next) {
        next = MIN(end, round_down(offset, block_size) + block_size);
        if (pager_has_device_copy(range->runtime->pager, (ferry_block)(offset / block_size)))
            bytes += next - offset;
    }
    return bytes;
}

int ferry_query(const void *ptr, size_t size, ferry_range_info *info, size_t info_size)
{
    DEFER_CANCELLATION;
    struct range range;
    const int error = api_find_range(__func__, ptr, size, &range);
    if (error)
        return error;

    runtime_lock(range.runtime);
    const struct advice advice =
        advice_common(&range.runtime->space.advice, range.offset, range.offset + size);
    const size_t device_bytes = count_device_bytes(&range);
    runtime_unlock(range.runtime);

    const uint8_t attachment = advice.field[ADVICE_ATTACHMENT];
    const ferry_range_info found = {
        .allocation = range.runtime->arena.base + range.allocation.offset,
        .allocation_size = range.allocation.size,
        .device_bytes = device_bytes,
        .read_mostly = advice.field[ADVICE_READ_MOSTLY],
        .preferred_location = from_advice_location(range.runtime, advice.field[ADVICE_PREFERRED]),
        .last_prefetch = from_advice_location(range.runtime, advice.field[ADVICE_LAST_PREFETCH]),
        .accessed_by_cpu = advice.field[ADVICE_ACCESSED_BY_CPU],
        .accessed_by_devices = (uint32_t)advice.field[ADVICE_ACCESSED_BY_DEVICE]
                               << range.runtime->settings.device,
        .attachment = attachment ? attachment : FERRY_ATTACH_GLOBAL,
    };
    return api_copy_out(__func__, info, info_size, &found, sizeof found);
}
