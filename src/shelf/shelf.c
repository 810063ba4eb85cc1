/*
 * Weights give up their frames first, because a matrix product can stream them from the shelf. Any
 * load or product's input is taken for one, until a kernel has had to fetch it back. They go by
 * rank, which spreads the shelved ones evenly through a model, and large ones after all the rest.
 * Other blocks go by their last use.
 */
#include "shelf/shelf.h"

#include <string.h>

#define RANKS 256
/* Multiples of 2^32 over the golden ratio: however many are taken, they lie evenly. */
#define GOLDEN_STEP 2654435769U
/* A weight is large above this share of the frames, since its copy would need a larger ring. */
#define LARGE_SHARE 32
#define NO_TURN UINT64_MAX

struct range {
    size_t start, end;
};

struct shelf_record {
    struct range load; /* that has all of the block, or else empty */
    uint64_t needed_at;
    uint32_t ranked_blocks; /* how many got its rank with it, or 0 if it has none */
    uint8_t rank;
    bool lost_frame;
    bool is_no_weight;
};

void shelf_init(struct shelf *shelf, struct arrays *arrays, uint32_t blocks, size_t block_size)
{
    shelf->block_size = block_size;
    shelf->records = arrays_add(arrays, blocks, sizeof *shelf->records);
    shelf->needed = arrays_add_bitset(arrays, blocks);
}

/* ---- Loads ---- */

static struct reach blocks_within(const struct shelf *shelf, struct range range)
{
    return (struct reach){.first = (range.start + shelf->block_size - 1) / shelf->block_size,
                          .end = range.end / shelf->block_size};
}

static struct reach blocks_around(const struct shelf *shelf, struct range range)
{
    return (struct reach){.first = range.start / shelf->block_size,
                          .end = (range.end + shelf->block_size - 1) / shelf->block_size};
}

static void set_load(struct shelf *shelf, struct range range, struct range load)
{
    const struct reach blocks = blocks_within(shelf, range);
    for (ferry_block id = blocks.first; id < blocks.end; id++)
        shelf->records[id].load = load;
}

/* With the loads that it overlaps. A load that is too large costs room, but no kernel faults. */
static struct range widen(const struct shelf *shelf, struct range range)
{
    const struct reach blocks = blocks_around(shelf, range);
    const struct range first = shelf->records[blocks.first].load;
    const struct range last = shelf->records[blocks.end - 1].load;
    return (struct range){first.end ? first.start : range.start, last.end ? last.end : range.end};
}

static void give_rank(struct shelf *shelf, struct range range)
{
    const struct reach blocks = blocks_within(shelf, range);
    if (blocks.first >= blocks.end || shelf->records[blocks.first].ranked_blocks)
        return;
    const uint8_t rank = (uint8_t)((++shelf->ranks_given * GOLDEN_STEP) >> 24);
    for (ferry_block id = blocks.first; id < blocks.end; id++) {
        shelf->records[id].rank = rank;
        shelf->records[id].ranked_blocks = blocks.end - blocks.first;
    }
}

void shelf_note_load(struct shelf *shelf, size_t start, size_t end)
{
    const struct range load = widen(shelf, (struct range){start, end});
    set_load(shelf, load, load);
    give_rank(shelf, load);
}

void shelf_note_free(struct shelf *shelf, ferry_block id)
{
    if (!shelf->records)
        return;
    /* Part of a reservation can be freed alone. */
    set_load(shelf, shelf->records[id].load, (struct range){0});
    shelf->records[id] = (struct shelf_record){0};
}

/* ---- Needs ---- */

static void begin_needs(struct shelf *shelf)
{
    shelf->now++;
    for (ferry_block id; bitset_take(&shelf->needed, &id);)
        continue;
}

static void need(struct shelf *shelf, struct reach blocks)
{
    for (ferry_block id = blocks.first; id < blocks.end; id++)
        bitset_add(&shelf->needed, id);
}

void shelf_need_ranges(struct shelf *shelf, const struct reach *ranges, size_t count)
{
    begin_needs(shelf);
    for (size_t index = 0; index < count; index++)
        need(shelf, ranges[index]);
}

/* A load's ends share their blocks with other data, so it may be known only in a neighbour. */
static void need_load_at(struct shelf *shelf, struct reach allocation, size_t offset)
{
    const ferry_block at = offset / shelf->block_size;
    for (ferry_block id = at - (at > allocation.first); id <= at + 1 && id < allocation.end; id++) {
        const struct range load = shelf->records[id].load;
        if (load.start <= offset && offset < load.end)
            need(shelf, blocks_within(shelf, load));
    }
}

static void need_all_but_loads(struct shelf *shelf, struct reach allocation)
{
    for (ferry_block id = allocation.first; id < allocation.end;) {
        const struct range load = shelf->records[id].load;
        if (load.end)
            id = load.end / shelf->block_size;
        else
            bitset_add(&shelf->needed, id++);
    }
}

/* Splits the allocations of over `most` blocks. Returns the size of the largest other one. */
static uint32_t need_allocations(struct shelf *shelf, const ferry_pager *pager,
                                 const struct shelf_arguments *arguments, uint32_t most)
{
    uint32_t largest = 0;
    uintptr_t word;
    begin_needs(shelf);
    /* Packing can put a pointer at any multiple of four bytes. */
    for (size_t at = 0; at + sizeof word <= arguments->size; at += sizeof(uint32_t)) {
        memcpy(&word, arguments->bytes + at, sizeof word);
        const size_t offset = word - arguments->base;
        struct reach allocation = {0};
        if (offset / shelf->block_size < pager->blocks)
            pager->allocation(pager, offset / shelf->block_size, &allocation.first,
                              &allocation.end);
        const uint32_t size = allocation.end - allocation.first;
        if (size <= most) {
            need(shelf, allocation);
            largest = MAX(largest, size);
            continue;
        }
        need_all_but_loads(shelf, allocation);
        need_load_at(shelf, allocation, offset);
    }
    return largest;
}

void shelf_need_arguments(struct shelf *shelf, const ferry_pager *pager,
                          const struct shelf_arguments *arguments, uint32_t room)
{
    const struct bitset *needed = &shelf->needed;
    for (uint32_t largest = need_allocations(shelf, pager, arguments, room);
         needed->count > room && largest;)
        largest = need_allocations(shelf, pager, arguments, largest - 1);
    for (ferry_block id = bitset_next(needed, 0); id < needed->capacity;
         id = bitset_next(needed, id + 1))
        shelf->records[id].is_no_weight |= shelf->records[id].lost_frame;
}

/* ---- Frames ---- */

/* Blocks give up their frames in this order. */
static uint64_t turn_of(const struct shelf *shelf, const ferry_pager *pager, ferry_block id)
{
    const struct shelf_record *record = &shelf->records[id];
    if (record->needed_at == shelf->now || !pager->is_resident(pager, id))
        return NO_TURN;
    if (!record->ranked_blocks || record->is_no_weight)
        return 2 * RANKS + record->needed_at;
    return record->rank + (record->ranked_blocks > pager->frames / LARGE_SHARE ? RANKS : 0);
}

static uint64_t next_turn(const struct shelf *shelf, const ferry_pager *pager, ferry_block end,
                          uint64_t least)
{
    uint64_t next = NO_TURN;
    for (ferry_block id = 0; id < end; id++) {
        const uint64_t turn = turn_of(shelf, pager, id);
        next = turn >= least ? MIN(next, turn) : next;
    }
    return next;
}

static void take_frames(struct shelf *shelf, const ferry_pager *pager, ferry_block end,
                        uint32_t wanted)
{
    /* Duplicates go first. */
    for (ferry_block id = 0; wanted && id < end; id++)
        wanted -= !pager->is_resident(pager, id) && pager->take_frame(pager, id);
    for (uint64_t turn = 0; wanted && (turn = next_turn(shelf, pager, end, turn)) != NO_TURN;
         turn++)
        for (ferry_block id = 0; wanted && id < end; id++) {
            if (turn_of(shelf, pager, id) != turn || !pager->take_frame(pager, id))
                continue;
            shelf->records[id].lost_frame = true;
            wanted--;
        }
}

/* Returns how many needed blocks are left without. */
static uint32_t give_frames(struct shelf *shelf, const ferry_pager *pager)
{
    const struct bitset *needed = &shelf->needed;
    uint32_t left_out = 0;
    for (ferry_block id = bitset_next(needed, 0); id < needed->capacity;
         id = bitset_next(needed, id + 1)) {
        shelf->records[id].needed_at = shelf->now;
        left_out += !pager->give_frame(pager, id);
    }
    return left_out;
}

void shelf_place(struct shelf *shelf, const ferry_pager *pager, ferry_block end)
{
    const uint32_t wanted = give_frames(shelf, pager);
    if (!wanted)
        return;
    take_frames(shelf, pager, end, wanted);
    give_frames(shelf, pager);
}

/* ---- Library calls ---- */

static void note_operand(struct shelf *shelf, const ferry_operand *operand)
{
    const struct range range = {operand->start, operand->end};
    const struct range wide = widen(shelf, range);
    const struct reach blocks = blocks_around(shelf, range);
    bool has_load = false;
    for (ferry_block id = blocks.first; id < blocks.end; id++)
        has_load |= shelf->records[id].load.end != 0;
    /* An output shows that the memory has a new use. An input may have been filled in parts. */
    if (has_load)
        set_load(shelf, wide, operand->written ? (struct range){0} : wide);

    if (!operand->written && operand->crossings <= 1) {
        give_rank(shelf, range);
        return;
    }
    need(shelf, blocks);
    for (ferry_block id = blocks.first; id < blocks.end; id++)
        shelf->records[id].is_no_weight = true;
}

void shelf_place_operands(struct shelf *shelf, const ferry_pager *pager, ferry_block end,
                          const ferry_operand *operands, size_t count)
{
    begin_needs(shelf);
    for (size_t index = 0; index < count; index++)
        note_operand(shelf, &operands[index]);
    shelf_place(shelf, pager, end);

    /* The other inputs get the frames that are spare. */
    for (size_t index = 0; index < count; index++) {
        const struct reach blocks =
            blocks_around(shelf, (struct range){operands[index].start, operands[index].end});
        for (ferry_block id = blocks.first; id < blocks.end && pager->give_frame(pager, id); id++)
            shelf->records[id].lost_frame = false;
    }
}
