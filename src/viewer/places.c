#include "viewer/places.h"

#include "base/error.h"
#include "base/os.h"

struct whereabouts {
    uint32_t allocation; /* the place is void once another has the block */
    uint8_t place;
    bool stored;
};

static size_t blocks_size(const struct places *places)
{
    return places->analysis->header.blocks * sizeof *places->blocks;
}

int places_start(struct places *places, const struct analysis *analysis)
{
    places->analysis = analysis;
    places->blocks = os_reserve(blocks_size(places));
    return places->blocks ? 0 : error_no_memory();
}

void places_destroy(struct places *places)
{
    if (places->blocks)
        os_unreserve(places->blocks, blocks_size(places));
    places->blocks = NULL;
}

static struct whereabouts current(const struct places *places, ferry_block id)
{
    const uint32_t allocation = analysis_allocation_at(places->analysis, id);
    const struct whereabouts block = places->blocks[id];
    if (block.place && block.allocation == allocation)
        return block;
    const bool mapped =
        allocation != ANALYSIS_NONE && places->analysis->allocations[allocation].mapped;
    return (struct whereabouts){allocation, mapped ? PLACE_FILE : PLACE_UNTOUCHED, mapped};
}

static bool has_frame(enum place place)
{
    return place == PLACE_DEVICE || place == PLACE_BOTH || place == PLACE_MOVING;
}

/* Kernels' writes are not traced, so only a copy back proves that both sides have the data. */
static enum place place_after(enum place before, const struct trace_record *record, bool stored)
{
    const enum place home = stored ? PLACE_FILE : PLACE_HOST;
    switch (record->kind) {
    case TRACE_UPLOAD:
    case TRACE_DOWNLOAD:
        return PLACE_MOVING;
    case TRACE_UPLOADED:
    case TRACE_DOWNLOADED:
        return PLACE_DEVICE;
    case TRACE_RECALLED:
        /* A victim either loses its frame next, or turns out to be needed and keeps it. */
        return has_frame(before) && record->cause != FERRY_CAUSE_EVICTION ? PLACE_BOTH : before;
    case TRACE_RELEASE:
        return home;
    case TRACE_REMOTE:
        return PLACE_REMOTE;
    case TRACE_STORED:
        return before == PLACE_BOTH ? PLACE_DEVICE : has_frame(before) ? before : home;
    case TRACE_CPU_FAULT:
    case TRACE_LOADED:
        return has_frame(before) ? before : home;
    case TRACE_MISS:
    case TRACE_HIT:
    case TRACE_PREDICT:
    case TRACE_EVICT:
    case TRACE_RECALL:
        return before;
    default:
        return PLACE_NOWHERE;
    }
}

enum place places_follow(struct places *places, const struct trace_record *record)
{
    struct whereabouts block = current(places, record->block);
    if (record->kind == TRACE_STORED || record->kind == TRACE_LOADED)
        block.stored = record->kind == TRACE_STORED;
    block.place = (uint8_t)place_after(block.place, record, block.stored);
    if (block.place)
        places->blocks[record->block] = block;
    return block.place;
}

enum place places_find(const struct places *places, ferry_block block)
{
    const struct whereabouts found = current(places, block);
    const bool live = found.allocation != ANALYSIS_NONE &&
                      places->analysis->allocations[found.allocation].freed == FOREVER;
    return live || has_frame(found.place) ? found.place : PLACE_NOWHERE;
}
