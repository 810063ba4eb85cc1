/*
 * What the device finds at each block's address. To undo a mapping of host memory, the driver waits
 * for every kernel that runs, and one of those may be waiting for the launch that is being
 * prepared. So that is done only while the ledger has no work for the device.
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

uint32_t pager_mapping(const struct pager *pager, ferry_block id)
{
    return pager->plain.mappings[id];
}

bool pager_is_unmapping_host(const struct pager *pager)
{
    return pager->plain.unmaps_host;
}

ferry_block pager_host_mappings_end(const struct pager *pager)
{
    return pager->plain.host_mappings_end;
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
            (pager->plain.preparing && block_is_on_host(block_at(pager, id))));
}

void mapping_lose_slot(void *context, ferry_block id)
{
    struct pager *pager = context;
    if (pager->plain.mappings[id] != MAPPING_HOST)
        return;
    plain_disturb(pager, id);
    record(pager, id, MAPPING_STALE);
}

/* ---- The map lane ---- */

uint32_t mapping_choose(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    const struct space_block *host = host_at(pager, id);
    if (host->cpu_request || block->evicting)
        return MAPPING_UNDECIDED;

    if (block_is_resident(block)) {
        const bool keeps_host_mapping =
            pager->plain.mappings[id] == MAPPING_HOST && ledger_has(pager->ledger, WORK_PLAIN);
        if (pager->config.maps_frames && !pager->plain.preparing->on_host && !keeps_host_mapping &&
            !plain_leaves_on_host(pager, id) && !entry_reported_dirty_on_host(pager, id))
            return MAPPING_FRAME + block->frame;
    } else if (block->state != STATE_HOST) {
        return MAPPING_UNDECIDED;
    }
    /* The driver maps only memory that the CPU can write, and that leaves no duplicate either. */
    cpu_request(pager, id, FERRY_WRITE, true);
    return host->cpu_access == FERRY_WRITE && block->state == STATE_HOST ? MAPPING_HOST
                                                                         : MAPPING_UNDECIDED;
}

static struct remapping begin_remapping(struct pager *pager, ferry_block id, uint32_t to)
{
    const struct remapping remapping = {id, pager->plain.mappings[id], to, false};
    assert(!plain_reaches(pager, id) && "invariant 8");
    record(pager, id, MAPPING_CHANGING);
    pager->plain.remapping++;
    pager->plain.unmaps_host |= is_of_host(remapping.from);
    if (to != MAPPING_HOST)
        return remapping;
    /* It must stay open meanwhile, even if it is freed. */
    space_add_hold(pager->space, id);
    block_move(pager, id, STATE_MAPPING);
    if (!host_at(pager, id)->pooled)
        pager->plain.host_mappings_end = MAX(pager->plain.host_mappings_end, id + 1);
    return remapping;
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
    const bool is_quiet = is_idle(pager) && !ledger_has(pager->ledger, WORK_PLAIN);
    size_t count = 0;
    for (ferry_block id = plain->unwanted; id < plain->unwanted_end && count < most; id++)
        if (plain->mappings[id] != MAPPING_NONE && (is_quiet || !is_of_host(plain->mappings[id])))
            remappings[count++] = begin_remapping(pager, id, MAPPING_NONE);
    if (count || !launch)
        return count;
    /* All of them, since the next chance may be far off. */
    for (ferry_block id; is_quiet && count < most && bitset_take(&plain->stale, &id);)
        remappings[count++] = begin_remapping(pager, id, MAPPING_NONE);
    if (count)
        return count;

    for (ferry_block id = plain_next_unready(pager, launch, 0);
         id != FERRY_NO_BLOCK && count < most; id = plain_next_unready(pager, launch, id + 1)) {
        const uint32_t to =
            plain_reaches(pager, id) ? MAPPING_UNDECIDED : mapping_choose(pager, id);
        const uint32_t from = plain->mappings[id];
        if (to != MAPPING_UNDECIDED && to != from && (is_quiet || !is_of_host(from)))
            remappings[count++] = begin_remapping(pager, id, to);
    }
    return count;
}

void pager_finish_remappings(struct pager *pager, const struct remapping *remappings, size_t count)
{
    for (const struct remapping *change = remappings; change < remappings + count; change++) {
        /* A mapping of a slot that is still there may have gone stale meanwhile. */
        const uint32_t left = is_of_host(change->from) ? MAPPING_STALE : change->from;
        record(pager, change->block, change->done ? change->to : left);
        pager->plain.unmaps_host &= --pager->plain.remapping > 0;
        if (change->to != MAPPING_HOST)
            continue;
        (void)space_release(pager->space, change->block, change->block + 1);
        block_move(pager, change->block, STATE_HOST);
        block_settle(pager, change->block);
    }
}
