/*
 * The device's frames: which one a block gets, and changing their number.
 *
 * Part of a chunk cannot be mapped. So plain work can use a large chunk only while it holds one
 * span: 16 blocks of an allocation, counted from its start, each in its place. A block goes to that
 * place if it can. Checked kernels can use any frame, so nothing waits or moves for their sake.
 */
#include "pager/policies.h"

/* A batch is long enough to hide the gap after it, and short enough not to delay a fault much. */
#define BATCH_BYTES (8 * MIB)
/* What policies are told while there are no frames, which not all of them could divide by. */
#define NOMINAL_FRAMES 8
#define NOT_WORTH_A_FRAME (NO_FRAME - 1)

enum need {
    NEED_ANY,
    NEED_MAPPABLE,
    NEED_MAPPABLE_OR_NONE, /* the upload is only a guess, so it must not spoil a large chunk */
};

/* ---- Spans ---- */

ferry_block frames_span_of(const struct pager *pager, ferry_block id)
{
    const ferry_block start = host_at(pager, id)->allocation_first;
    const ferry_block first = id - (id - start) % SPAN_BLOCKS;
    const bool is_whole = first + SPAN_BLOCKS <= start + host_at(pager, start)->allocation_length;
    return is_whole && !host_at(pager, id)->pooled ? first : FERRY_NO_BLOCK;
}

bool frames_is_in_place(const struct pager *pager, ferry_block id, uint32_t frame)
{
    return frame != NO_FRAME && backing_is_large(&pager->frames.backing, frame) &&
           id - frame % SPAN_BLOCKS == frames_span_of(pager, id);
}

/* The free frame beside the rest of its span. */
static uint32_t place_in_span(const struct pager *pager, ferry_block id, ferry_block span)
{
    for (ferry_block other = span; other < span + SPAN_BLOCKS; other++) {
        const struct block *block = block_at(pager, other);
        if (block->evicting || !frames_is_in_place(pager, other, block->frame))
            continue;
        const uint32_t place = block->frame + id - other;
        return backing_is_free(&pager->frames.backing, place) ? place : NO_FRAME;
    }
    return NO_FRAME;
}

/* Its place in the empty chunk that its address still leads to. */
static uint32_t former_place(const struct pager *pager, ferry_block id)
{
    const uint32_t mapping = pager->plain.mappings[id];
    const uint32_t frame = mapping < MAPPING_FRAME ? NO_FRAME : mapping - MAPPING_FRAME;
    return frames_is_in_place(pager, id, frame) &&
                   bitset_has(&pager->frames.backing.empty, frame / SPAN_BLOCKS)
               ? frame
               : NO_FRAME;
}

bool frames_keeps_place_for(const struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    const ferry_block span = frames_span_of(pager, id);
    return span != FERRY_NO_BLOCK && block->frame == NO_FRAME && !block->upload_cause &&
           place_in_span(pager, id, span) != NO_FRAME;
}

/* The span that a large chunk holds, or FERRY_NO_BLOCK. */
static ferry_block span_in(const struct pager *pager, uint32_t first)
{
    for (uint32_t frame = first; frame < first + SPAN_BLOCKS; frame++) {
        const ferry_block owner = pager->frames.owners[frame];
        if (owner != FERRY_NO_BLOCK && frames_is_in_place(pager, owner, frame))
            return frames_span_of(pager, owner);
    }
    return FERRY_NO_BLOCK;
}

uint32_t frames_count_kept_places(const struct pager *pager)
{
    const struct bitset *free = &pager->frames.backing.free[CHUNK_LARGE];
    uint32_t count = 0;
    for (uint32_t first = 0; (first = bitset_next(free, first)) < free->capacity;
         first += SPAN_BLOCKS) {
        first -= first % SPAN_BLOCKS;
        const ferry_block span = span_in(pager, first);
        for (uint32_t index = 0; span != FERRY_NO_BLOCK && index < SPAN_BLOCKS; index++)
            count += bitset_has(free, first + index) && frames_keeps_place_for(pager, span + index);
    }
    return count;
}

static bool may_start_chunk(const struct pager *pager, ferry_block span, bool must_fill_it)
{
    for (ferry_block id = span; id < span + SPAN_BLOCKS; id++)
        if (block_at(pager, id)->frame != NO_FRAME ||
            (must_fill_it && (!block_at(pager, id)->upload_cause || plain_reaches(pager, id))))
            return false;
    return true;
}

/* ---- Choosing. Each of these gives NO_FRAME if the block has to wait. ---- */

static uint32_t choose_any(struct pager *pager)
{
    struct backing *backing = &pager->frames.backing;
    const bool needs_many =
        pager->space->allocated >= backing->held + SPAN_BLOCKS * backing->granule;
    const uint32_t frame =
        MIN(backing_first_free(backing, CHUNK_SMALL), backing_first_free(backing, CHUNK_LARGE));
    if (frame == NO_FRAME && !(needs_many && backing_ask(backing, CHUNK_LARGE, false)))
        (void)backing_ask(backing, CHUNK_SMALL, false);
    return frame;
}

static uint32_t choose_small(struct pager *pager, enum need need)
{
    struct backing *backing = &pager->frames.backing;
    const uint32_t frame = backing_first_free(backing, CHUNK_SMALL);
    backing->favoured = CHUNK_SMALL;
    if (frame != NO_FRAME || backing_ask(backing, CHUNK_SMALL, need != NEED_ANY))
        return frame;
    if (need != NEED_MAPPABLE)
        return need == NEED_ANY ? choose_any(pager) : NOT_WORTH_A_FRAME;
    /* Every free frame is in a large chunk that is in use, or waits for memory to go back. */
    if (ledger_has(pager->ledger, WORK_PLAIN))
        pager->frames.are_held_up = true;
    else if (!pager->frames.leaving && !backing->surplus.count && backing->free[CHUNK_LARGE].count)
        frames_break_up(pager, backing_first_free(backing, CHUNK_LARGE));
    return NO_FRAME;
}

static enum need need_of(const struct pager *pager, const struct block *block)
{
    if (block->is_for_plain && is_idle(pager))
        return NEED_MAPPABLE;
    return block->upload_cause == FERRY_CAUSE_EARLY_UPLOAD ? NEED_MAPPABLE_OR_NONE : NEED_ANY;
}

static uint32_t choose(struct pager *pager, ferry_block id)
{
    struct backing *backing = &pager->frames.backing;
    const enum need need = need_of(pager, block_at(pager, id));
    backing->favoured = CHUNK_LARGE;
    if (!pager->config.maps_frames || backing->is_fixed)
        return choose_any(pager);
    const ferry_block span = frames_span_of(pager, id);
    if (span == FERRY_NO_BLOCK)
        return choose_small(pager, need);
    const uint32_t place = place_in_span(pager, id, span);
    if (place != NO_FRAME)
        return place;

    if (may_start_chunk(pager, span, need == NEED_MAPPABLE)) {
        if (former_place(pager, id) != NO_FRAME)
            return former_place(pager, id);
        if (backing->empty.count)
            return backing_first_of_empty_chunk(backing) + id - span;
        /* Scattered faults would otherwise take a chunk each. */
        const bool is_short =
            need != NEED_ANY || backing_free_count(backing) < frames_wanted(pager);
        if (is_short && backing_ask(backing, CHUNK_LARGE, need != NEED_ANY))
            return NO_FRAME;
        if (need == NEED_MAPPABLE && pager->frames.leaving &&
            !ledger_has(pager->ledger, WORK_PLAIN))
            return NO_FRAME;
    }
    return need == NEED_ANY ? choose_any(pager) : choose_small(pager, need);
}

/* ---- Taking and releasing ---- */

bool frames_take(struct pager *pager, ferry_block id)
{
    struct frames *frames = &pager->frames;
    struct block *block = block_at(pager, id);
    assert(block->frame == NO_FRAME);
    const uint32_t frame = free_frames(pager) ? choose(pager, id) : NO_FRAME;
    if (frame == NOT_WORTH_A_FRAME)
        upload_drop(pager, id);
    if (frame >= NOT_WORTH_A_FRAME)
        return false;
    block->frame = frame;
    block->frame_is_current =
        backing_take(&frames->backing, block->frame) && host_at(pager, id)->content == CONTENT_ZERO;
    block->is_for_plain = false;
    frames->owners[block->frame] = id;
    frames->below_count++;
    host_at(pager, id)->has_frame = true;
    return true;
}

void frames_release(struct pager *pager, ferry_block id)
{
    struct frames *frames = &pager->frames;
    struct block *block = block_at(pager, id);
    assert(block_is_on_host(block) && !block->may_be_leased && "invariant 2");

    promises_note_leaving(pager, id);
    frames->owners[block->frame] = FERRY_NO_BLOCK;
    frames->below_count -= block->frame < frames->count;
    backing_release(&frames->backing, block->frame);
    block->frame = NO_FRAME;
    block->frame_is_current = false;
    host_at(pager, id)->has_frame = false;
    tier_review_twin(pager->space, id);
}

void frames_break_up(struct pager *pager, uint32_t frame)
{
    const uint32_t first = frame - frame % SPAN_BLOCKS;
    backing_shut(&pager->frames.backing, frame);
    for (const ferry_block *owner = &pager->frames.owners[first];
         owner < &pager->frames.owners[first + SPAN_BLOCKS]; owner++) {
        struct block *block = *owner == FERRY_NO_BLOCK ? NULL : block_at(pager, *owner);
        if (block && !block->evicting && !plain_leaves_on_host(pager, *owner) &&
            (block_is_resident(block) || block->upload_cause))
            block->comes_back = true;
    }
}

/* ---- Their number ---- */

int pager_resize(struct pager *pager, uint32_t count)
{
    struct frames *frames = &pager->frames;
    const uint32_t end = MAX(frames->end, MAX(count, 1));
    const uint32_t nominal = count ? count : NOMINAL_FRAMES;
    struct policy *policies[POLICY_KINDS] = {0};
    ferry_block *owners = realloc(frames->owners, end * sizeof *owners);
    if (!owners)
        return error_no_memory();
    frames->owners = owners;
    int error = backing_reserve(&frames->backing, count);
    if (error || (error = policies_create(pager, nominal, policies)))
        return error;

    for (; frames->end < end; frames->end++)
        owners[frames->end] = FERRY_NO_BLOCK;
    const bool shrinks = count < frames->count;
    frames->count = count;
    frames->below_count = 0;
    for (uint32_t frame = 0; frame < count; frame++)
        frames->below_count += owners[frame] != FERRY_NO_BLOCK;
    backing_set_ceiling(&frames->backing, count);
    frames->are_held_up |= shrinks && frames_wanted(pager) > free_frames(pager);

    const size_t size = pager->space->block_size;
    frames->batch_limit = (uint32_t)clamp(MIN(BATCH_BYTES / size, count / 32), 2, BATCH_STEPS);
    frames->reserve = (uint32_t)MIN(pager->config.reserve_bytes / size, count / 16);
    pager->stale_tables = ~0U;
    policies_replace(pager, nominal, policies);
    return 0;
}

uint32_t pager_frames_in_use(const struct pager *pager)
{
    return pager->frames.backing.taken.count;
}

bool pager_is_oversubscribed(const struct pager *pager)
{
    return pager->space->allocated > pager->frames.count;
}

struct backing *pager_backing(struct pager *pager)
{
    return &pager->frames.backing;
}

struct demand pager_demand(const struct pager *pager)
{
    return (struct demand){pager->space->allocated, frames_wanted(pager)};
}
