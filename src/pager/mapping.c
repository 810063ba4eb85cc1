/*
 * What the device finds at each block's address. To undo a mapping of host memory, the driver waits
 * for every kernel that runs, and one of those may be waiting for the launch that is being
 * prepared. So that is done only while the ledger has no work for the device.
 *
 * One mapping may cover a run of blocks: a span in a large chunk, or neighbours on the host. It can
 * only be undone as a whole, so a block that needs another mapping makes its whole run unready.
 */
#include "pager/entry.h"

static bool is_of_host(uint32_t mapping)
{
    return mapping == MAPPING_HOST || mapping == MAPPING_STALE;
}

static void record(struct pager *pager, ferry_block id, uint32_t mapping)
{
    struct plain *plain = &pager->plain;
    (mapping == MAPPING_STALE ? bitset_add : bitset_remove)(&plain->stale, id);
    plain->mappings[id] = mapping;
}

bool mapping_is_true(const struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    if (block_is_on_host(block))
        return pager->plain.mappings[id] == MAPPING_HOST && block->frame == NO_FRAME;
    return pager->plain.mappings[id] == MAPPING_FRAME + block->frame && block_is_resident(block);
}

/* ---- Pooled host frames ---- */

bool mapping_needs_slot(void *context, ferry_block id, bool if_unused)
{
    const struct pager *pager = context;
    return pager->plain.mappings[id] == MAPPING_HOST &&
           (if_unused || ledger_has(pager->ledger, WORK_PLAIN) ||
            (pager->plain.preparing && block_is_on_host(block_at(pager, id)) &&
             !shelving_leaves_out(pager, id)));
}

void mapping_lose_slot(void *context, ferry_block id)
{
    struct pager *pager = context;
    if (pager->plain.mappings[id] != MAPPING_HOST)
        return;
    plain_disturb(pager, id);
    record(pager, id, MAPPING_STALE);
}

/* ---- Choosing ---- */

static bool may_use_frame(const struct pager *pager, ferry_block id)
{
    const bool keeps_host_mapping =
        pager->plain.mappings[id] == MAPPING_HOST && ledger_has(pager->ledger, WORK_PLAIN);
    return pager->config.maps_frames && !pager->plain.preparing->on_host && !keeps_host_mapping &&
           !plain_leaves_on_host(pager, id) && !entry_reported_dirty_on_host(pager, id);
}

/* Whether the frame's large chunk holds its span now. One that never will is broken up. */
static bool span_is_complete(struct pager *pager, ferry_block id, uint32_t frame)
{
    const ferry_block span = id - frame % SPAN_BLOCKS;
    bool may_complete = frames_is_in_place(pager, id, frame);
    bool is_complete = true;
    if (may_complete && pager->plain.mappings[id] == MAPPING_FRAME + frame)
        return true;
    for (ferry_block other = span; may_complete && other < span + SPAN_BLOCKS; other++) {
        const struct block *block = block_at(pager, other);
        const uint32_t place = frame + other - id;
        const bool has_place =
            block->frame == place ||
            (block->frame == NO_FRAME && backing_is_free(&pager->frames.backing, place));
        may_complete =
            has_place && !block->evicting && !host_at(pager, other)->cpu_request &&
            (block_is_resident(block) ? may_use_frame(pager, other)
                                      : block->upload_cause && !plain_reaches(pager, other));
        is_complete &= block_is_resident(block);
    }
    if (!may_complete && is_idle(pager))
        frames_break_up(pager, frame);
    return may_complete && is_complete;
}

uint32_t mapping_choose(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    const struct space_block *host = host_at(pager, id);
    const struct backing *backing = &pager->frames.backing;
    if (host->cpu_request || block->evicting)
        return MAPPING_UNDECIDED;

    if (block_is_resident(block) && may_use_frame(pager, id)) {
        const bool may_map =
            !bitset_has(&backing->surplus, block->frame) &&
            (!backing_is_large(backing, block->frame) || span_is_complete(pager, id, block->frame));
        return may_map ? MAPPING_FRAME + block->frame : MAPPING_UNDECIDED;
    }
    if (!block_is_resident(block) && block->state != STATE_HOST)
        return MAPPING_UNDECIDED;
    if (shelving_leaves_out(pager, id) && pager->plain.mappings[id] != MAPPING_HOST)
        return MAPPING_NONE;
    /* The driver maps only memory that the CPU can write, and that leaves no duplicate either. */
    cpu_request(pager, id, FERRY_WRITE, true);
    return host->cpu_access == FERRY_WRITE && block->state == STATE_HOST ? MAPPING_HOST
                                                                         : MAPPING_UNDECIDED;
}

/* ---- The map lane ---- */

struct remapping pager_undoing_of(const struct pager *pager, ferry_block id)
{
    const struct bitset *joined = &pager->plain.joined;
    while (bitset_has(joined, id))
        id--;
    return (struct remapping){.block = id,
                              .count = bitset_next_absent(joined, id + 1) - id,
                              .from = pager->plain.mappings[id]};
}

bool mapping_awaits_work(const struct pager *pager, ferry_block id)
{
    const struct remapping undoing = pager_undoing_of(pager, id);
    if (is_of_host(undoing.from))
        return pager->plain.mappings[id] == MAPPING_STALE && ledger_has(pager->ledger, WORK_PLAIN);
    for (id = undoing.block; id < undoing.block + undoing.count; id++)
        if (plain_reaches(pager, id))
            return true;
    return false;
}

static bool is_quiet(const struct pager *pager)
{
    return is_idle(pager) && !ledger_has(pager->ledger, WORK_PLAIN);
}

static bool may_undo(const struct pager *pager, ferry_block id)
{
    const uint32_t mapping = pager->plain.mappings[id];
    return is_of_host(mapping) ? is_quiet(pager)
                               : mapping >= MAPPING_FRAME && !mapping_awaits_work(pager, id);
}

static struct remapping begin(struct pager *pager, struct remapping change)
{
    pager->plain.remapping = true;
    for (ferry_block id = change.block; id < change.block + change.count; id++) {
        if (space_is_allocated(pager->space, id))
            plain_disturb(pager, id);
        record(pager, id, MAPPING_CHANGING);
        if (change.to != MAPPING_HOST)
            continue;
        /* It must stay open meanwhile, even if it is freed. */
        space_add_hold(pager->space, id);
        block_move(pager, id, STATE_MAPPING);
    }
    return change;
}

/* The later blocks of its span that need the same. A slot is lost alone, so it is mapped alone. */
static uint32_t host_run_length(struct pager *pager, ferry_block first)
{
    const ferry_block start = host_at(pager, first)->allocation_first;
    const ferry_block end = MIN(first + SPAN_BLOCKS - (first - start) % SPAN_BLOCKS,
                                space_allocation_end(pager->space, first));
    ferry_block id = first + 1;
    while (id < end && !host_at(pager, id)->pooled && pager->plain.mappings[id] == MAPPING_NONE &&
           plain_next_unready(pager, pager->plain.preparing, id) == id &&
           mapping_choose(pager, id) == MAPPING_HOST)
        id++;
    return id - first;
}

/* The next step towards the mapping that a block needs. Its count is 0 if there is none yet. */
static struct remapping next_step_for(struct pager *pager, ferry_block id)
{
    const uint32_t *mappings = pager->plain.mappings;
    const uint32_t to = plain_reaches(pager, id) ? MAPPING_UNDECIDED : mapping_choose(pager, id);
    struct remapping change = {.block = id, .count = 1, .to = to};
    if (to == MAPPING_UNDECIDED || to == mappings[id])
        return (struct remapping){0};
    if (to == MAPPING_HOST) {
        change.count = mappings[id] == MAPPING_NONE ? host_run_length(pager, id) : 1;
    } else if (to != MAPPING_NONE && backing_is_large(&pager->frames.backing, to - MAPPING_FRAME)) {
        change.block = frames_span_of(pager, id);
        change.count = SPAN_BLOCKS;
        change.to -= id - change.block;
    }
    for (id = change.block; id < change.block + change.count; id++)
        if (mappings[id] != MAPPING_NONE)
            return may_undo(pager, id) ? pager_undoing_of(pager, id) : (struct remapping){0};
    return change;
}

bool pager_unmap_free(struct pager *pager, ferry_block first, ferry_block end)
{
    while (first < end && pager->plain.mappings[first] == MAPPING_NONE)
        first++;
    pager->plain.unwanted = first;
    pager->plain.unwanted_end = end;
    return first == end;
}

size_t pager_next_remappings(struct pager *pager, struct remapping *remappings, size_t most)
{
    struct plain *plain = &pager->plain;
    const struct launch *launch = plain->preparing;
    size_t count = 0;
    for (ferry_block id = plain->unwanted; id < plain->unwanted_end && count < most; id++)
        if (may_undo(pager, id))
            remappings[count++] = begin(pager, pager_undoing_of(pager, id));
    for (ferry_block id = 0;
         count < most && (id = promises_next_to_unmap(pager, id)) != FERRY_NO_BLOCK;)
        remappings[count++] = begin(pager, pager_undoing_of(pager, id));
    if (count || !launch)
        return count;
    /* All of them, since the next chance may be far off. */
    while (plain->stale.count && is_quiet(pager) && count < most)
        remappings[count++] = begin(pager, pager_undoing_of(pager, bitset_next(&plain->stale, 0)));
    if (count)
        return count;

    /* A mapping keeps its slot, so too many would leave none for the moves that make room. */
    const bool may_map_host = plain_fits_host(pager);
    /* No more blocks than that, because memory for uploads is made between batches. */
    for (ferry_block id = plain_next_unready(pager, launch, 0), blocks = 0;
         id != FERRY_NO_BLOCK && blocks < most; id = plain_next_unready(pager, launch, id + 1)) {
        if (!may_map_host && !block_is_resident(block_at(pager, id)))
            continue;
        const struct remapping change = next_step_for(pager, id);
        blocks += change.count;
        if (change.count)
            remappings[count++] = begin(pager, change);
    }
    return count;
}

size_t pager_next_unmappings(struct pager *pager, const struct backing_step *frames,
                             struct remapping *remappings, size_t most)
{
    const uint32_t *mappings = pager->plain.mappings;
    size_t count = 0;
    for (ferry_block id = 0; pager->plain.launches && id < pager->space->end && count < most; id++)
        if (mappings[id] - MAPPING_FRAME - frames->first < frames->count)
            remappings[count++] = begin(pager, pager_undoing_of(pager, id));
    return count;
}

void pager_finish_remappings(struct pager *pager, const struct remapping *remappings, size_t count)
{
    pager->plain.remapping = false;
    for (const struct remapping *change = remappings; change < remappings + count; change++) {
        /* A mapping of a slot that is still there may have gone stale meanwhile. */
        const uint32_t left = is_of_host(change->from) ? MAPPING_STALE : change->from;
        const uint32_t mapping = change->done ? change->to : left;
        for (uint32_t index = 0; index < change->count; index++) {
            const ferry_block id = change->block + index;
            record(pager, id, mapping + (mapping >= MAPPING_FRAME ? index : 0));
            (index && mapping != MAPPING_NONE ? bitset_add : bitset_remove)(&pager->plain.joined,
                                                                            id);
            if (change->to == MAPPING_HOST) {
                (void)space_release(pager->space, id, id + 1);
                block_move(pager, id, STATE_HOST);
            }
            if (change->to == MAPPING_HOST || block_at(pager, id)->queue == QUEUE_DEFERRED)
                block_settle(pager, id);
        }
    }
}
