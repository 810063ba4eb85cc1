/* Plain work that goes without some blocks. shelf/shelf.h says when, and which. */
#include "pager/internal.h"

struct shelf *pager_shelf(struct pager *pager)
{
    return &pager->plain.shelf;
}

uint32_t pager_plain_room(const struct pager *pager)
{
    return (pager->config.maps_frames ? pager->frames.count : 0) + tier_hold_limit(pager->space);
}

static bool may_shelve(const struct pager *pager)
{
    return pager->config.may_shelve && pager->space->tier.takes_all;
}

bool pager_must_shelve(const struct pager *pager)
{
    return may_shelve(pager) && pager->space->allocated > pager_plain_room(pager);
}

bool pager_is_out_of_reach(const struct pager *pager, ferry_block id)
{
    return block_at(pager, id)->state == STATE_HOST && pager->plain.mappings[id] != MAPPING_HOST &&
           !plain_reaches(pager, id) && is_idle(pager);
}

bool shelving_begin(struct pager *pager, const struct launch *launch, bool must_shelve)
{
    struct plain *plain = &pager->plain;
    const struct work *work = launch->work;
    plain->is_partial =
        must_shelve && may_shelve(pager) && (work->range_count || launch->arguments.size);
    if (plain->is_partial && work->range_count)
        shelf_need_ranges(&plain->shelf, work->ranges, work->range_count);
    else if (plain->is_partial)
        shelf_need_arguments(
            &plain->shelf, &pager->policies[FERRY_POLICY_PLAIN]->view, &launch->arguments,
            launch->on_host ? tier_hold_limit(pager->space) : pager_plain_room(pager));
    const struct bitset *wanted = plain->is_partial ? &plain->shelf.needed : &plain->shelved;
    for (ferry_block id = bitset_next(wanted, 0); id < wanted->capacity;
         id = bitset_next(wanted, id + 1))
        if (bitset_has(&plain->shelved, id))
            plain_disturb(pager, id);
    return plain->is_partial;
}

struct shelving_advice shelving_count_advised(const struct pager *pager)
{
    const struct space *space = pager->space;
    struct shelving_advice count = {0};
    for (ferry_block id = 0; space->advice.count && id < space->end; id++) {
        if (pager->plain.is_partial && !bitset_has(&pager->plain.shelf.needed, id))
            count.on_device += block_is_resident(block_at(pager, id)) &&
                               space_advice(space, id).field[ADVICE_PREFERRED] == ADVICE_DEVICE;
        else if (host_at(pager, id)->pooled && block_is_on_host(block_at(pager, id)))
            count.on_host += !block_at(pager, id)->upload_cause &&
                             (space_keeps_on_host(space, id) || plain_leaves_on_host(pager, id));
    }
    return count;
}

bool shelving_is_hopeless(const struct pager *pager, const struct launch *launch)
{
    if (!pager->plain.is_partial)
        return false;
    const struct shelving_advice advised = shelving_count_advised(pager);
    const uint32_t needed = pager->plain.shelf.needed.count;
    return (launch->on_host ? needed : advised.on_host) > tier_hold_limit(pager->space) ||
           needed + advised.on_device > pager_plain_room(pager);
}

bool shelving_leaves_out(const struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    return pager->plain.is_partial && !bitset_has(&pager->plain.shelf.needed, id) &&
           block_is_on_host(block) && !block->upload_cause;
}

/* Those that are on the host or going there, with or without the ones that are due for a frame. */
static uint32_t needs_host_mapping(const struct pager *pager, bool counts_queued)
{
    const struct bitset *needed = &pager->plain.shelf.needed;
    uint32_t count = 0;
    for (ferry_block id = bitset_next(needed, 0); id < needed->capacity;
         id = bitset_next(needed, id + 1)) {
        const struct block *block = block_at(pager, id);
        const bool is_on_host =
            !pager->config.maps_frames || block->evicting ||
            (block_is_on_host(block) && (counts_queued || !block->upload_cause));
        count +=
            is_on_host && !plain_reaches(pager, id) && pager->plain.mappings[id] != MAPPING_HOST;
    }
    return count;
}

bool shelving_fits_host(const struct pager *pager, bool counts_queued)
{
    uint32_t count = needs_host_mapping(pager, counts_queued);
    for (ferry_block id = 0; count && id < pager->space->end; id++)
        count += pager->plain.mappings[id] == MAPPING_HOST;
    return count <= tier_hold_limit(pager->space);
}

void shelving_drop_host_mappings(struct pager *pager)
{
    for (ferry_block id = 0; id < pager->space->end; id++)
        if (!bitset_has(&pager->plain.shelf.needed, id))
            mapping_lose_slot(pager, id);
}
