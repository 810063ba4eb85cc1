#include "ranges.h"

/* In a budget of fewer spans, rounding ranges up would waste too much of it. */
#define LEAST_SPANS 8

static uint64_t longer(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

static struct range_block *block_around(const struct ranges *ranges, size_t offset)
{
    return &ranges->blocks[offset / ranges->pager->block_size];
}

struct range ranges_span_around(const struct ranges *ranges, ferry_block block)
{
    const ferry_pager *pager = ranges->pager;
    ferry_block first;
    ferry_block end;
    pager->allocation(pager, block, &first, &end);
    first = block - (block - first) % pager->span_blocks;
    if (first + pager->span_blocks > end || pager->frames < LEAST_SPANS * pager->span_blocks)
        return (struct range){block, block + 1, 0};
    return (struct range){first, first + pager->span_blocks, 0};
}

static struct range in_whole_spans(const struct ranges *ranges, struct range range)
{
    range.first = ranges_span_around(ranges, range.first).first;
    range.end = ranges_span_around(ranges, range.end - 1).end;
    return range;
}

static void note_pointer(struct ranges *ranges, size_t offset)
{
    struct range_block *block = block_around(ranges, offset);
    const uint32_t byte = (uint32_t)(offset % ranges->pager->block_size);
    if (block->pointed_at)
        block->pointed_gap = longer(block->pointed_gap, ranges->now - block->pointed_at);
    if (!block->pointed_at || byte < block->lowest)
        block->lowest = byte;
    if (byte >= block->highest || ranges->now - block->highest_at > 2 * block->pointed_gap) {
        block->highest = byte;
        block->highest_at = ranges->now;
    }
    block->pointed_at = ranges->now;
}

/* A new range may reach over its neighbours, so it says nothing of how often they are used. */
static void note_use(struct ranges *ranges, struct range range, bool is_new)
{
    for (struct range_block *block = &ranges->blocks[range.first];
         block < &ranges->blocks[range.end]; block++) {
        if (!is_new && block->used_at && block->used_at != ranges->now)
            block->gap = longer(ranges->now - block->used_at, block->gap - block->gap / 8);
        block->used_at = ranges->now;
    }
}

/* A pointer that the program has stopped using, as for filling memory in pieces, ends no range. */
static bool starts_a_range(const struct ranges *ranges, ferry_block block, uint64_t cycle)
{
    const struct range_block *record = &ranges->blocks[block];
    return record->pointed_at &&
           ranges->now - record->pointed_at <= longer(cycle, 2 * record->pointed_gap);
}

static struct range find_range(const struct ranges *ranges, size_t offset)
{
    const ferry_pager *pager = ranges->pager;
    const struct range_block *start = block_around(ranges, offset);
    const ferry_block first = (ferry_block)(offset / pager->block_size);
    struct range range = {first, first + 1, start->pointed_at};
    const uint64_t cycle = longer(ranges->now - start->pointed_at, start->pointed_gap);
    if (offset % pager->block_size < start->highest && ranges->now - start->highest_at <= cycle)
        return range;

    ferry_block allocation;
    ferry_block end;
    pager->allocation(pager, first, &allocation, &end);
    while (range.end < end && !starts_a_range(ranges, range.end, cycle))
        range.end++;
    /* It shares a block with the next range, unless that starts with the block. */
    range.end += range.end < end && ranges->blocks[range.end].lowest;
    return range;
}

static size_t insert_by_length(struct range *found, size_t count, struct range range)
{
    for (size_t index = 0; index < count; index++)
        if (found[index].first == range.first && found[index].end == range.end)
            return count;
    size_t place = count;
    for (; place && found[place - 1].end - found[place - 1].first > range.end - range.first;
         place--)
        found[place] = found[place - 1];
    found[place] = range;
    return count + 1;
}

size_t ranges_note_launch(struct ranges *ranges, const ferry_launch_info *launch,
                          struct range found[MOST_RANGES])
{
    const size_t pointers =
        launch->pointer_count < MOST_RANGES ? launch->pointer_count : MOST_RANGES;
    size_t count = 0;
    ranges->now++;
    if (launch->may_need_all)
        ranges->all_used_at = ranges->now;
    for (size_t index = 0; index < pointers; index++) {
        const struct range range =
            in_whole_spans(ranges, find_range(ranges, launch->pointers[index]));
        note_use(ranges, range, !range.used_before);
        if (range.used_before)
            count = insert_by_length(found, count, range);
    }
    /* Work without a shape may be a copy, whose pieces begin anywhere. */
    for (size_t index = 0; launch->shape && index < pointers; index++)
        note_pointer(ranges, launch->pointers[index]);
    return count;
}

struct range ranges_note_operand(struct ranges *ranges, const ferry_operand *operand)
{
    const size_t size = ranges->pager->block_size;
    const struct range range =
        in_whole_spans(ranges, (struct range){(ferry_block)(operand->start / size),
                                              (ferry_block)((operand->end + size - 1) / size),
                                              block_around(ranges, operand->start)->pointed_at});
    note_use(ranges, range, false);
    note_pointer(ranges, operand->start);
    return range;
}

bool ranges_is_idle(const struct ranges *ranges, ferry_block block, uint64_t time)
{
    const struct range_block *record = &ranges->blocks[block];
    const uint64_t used_at = longer(record->used_at, ranges->all_used_at);
    return used_at < time && ranges->now - used_at > 2 * record->gap;
}
