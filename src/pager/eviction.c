/* Freeing frames ahead of need, and what to do when none can be freed. */
#include "pager/policies.h"

void eviction_spare(struct pager *pager, ferry_block id)
{
    block_at(pager, id)->is_spared = true;
    block_at(pager, id)->spared_at = (uint32_t)pager->journal->now;
}

static bool is_spared(const struct pager *pager, const struct block *block)
{
    return block->is_spared && !is_idle(pager) &&
           (uint32_t)pager->journal->now - block->spared_at < pager->config.spare_ns;
}

bool eviction_allowed(const struct pager *pager, ferry_block id)
{
    if (id >= pager->space->end)
        return false;
    const struct block *block = block_at(pager, id);
    return block->admitted && block_is_at_rest(block) && !is_spared(pager, block) &&
           !plain_reaches(pager, id);
}

void eviction_start(struct pager *pager, ferry_block id)
{
    const ferry_block needy =
        queue_head(pager, queue_length(pager, QUEUE_DEMAND) ? QUEUE_DEMAND : QUEUE_BACKGROUND);
    JOURNAL(pager->journal, TRACE_EVICT, .block = id, .value = needy);
    block_at(pager, id)->evicting = true;
    pager->frames.leaving++;
    promises_note_leaving(pager, id);
    policies_set_admitted(pager, id, false, FERRY_CAUSE_EVICTION);
    block_settle(pager, id);
}

void eviction_cancel(struct pager *pager, ferry_block id, ferry_cause cause)
{
    block_at(pager, id)->evicting = false;
    pager->frames.leaving--;
    pager->frames.eviction_failed = true;
    policies_set_admitted(pager, id, true, cause);
}

void eviction_release(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    if (block->frame == NO_FRAME)
        return;
    JOURNAL(pager->journal, TRACE_RELEASE, .block = id, .cause = leaving_cause(block));
    pager->frames.leaving -= block->evicting;
    pager->journal->stats.evictions += block->evicting;
    block->evicting = false;
    policies_set_admitted(pager, id, false, FERRY_CAUSE_HOST);
    frames_release(pager, id);
    pager->frames.starved_since = 0;
}

void eviction_heed_policies(struct pager *pager)
{
    for (ferry_block id; bitset_take(&pager->requests.victims, &id);)
        if (eviction_allowed(pager, id))
            eviction_start(pager, id);
}

/* Stands in for a policy that names no usable victim (invariant 6). */
static ferry_block any_victim(struct pager *pager)
{
    struct frames *frames = &pager->frames;
    for (uint32_t tried = 0; tried < frames->count; tried++) {
        frames->hand = (frames->hand + 1) % frames->count;
        if (eviction_allowed(pager, frames->owners[frames->hand]))
            return frames->owners[frames->hand];
    }
    return FERRY_NO_BLOCK;
}

static bool frames_may_come(const struct pager *pager)
{
    return pager->frames.leaving || pager->under_way;
}

static ferry_block choose_victim(struct pager *pager)
{
    const ferry_block choice = policies_choose_victim(pager);
    if (eviction_allowed(pager, choice))
        return choice;
    const uint64_t since = pager->frames.starved_since;
    const bool overdue = since && !frames_may_come(pager) &&
                         (is_idle(pager) || pager->journal->now - since > pager->config.spare_ns);
    return choice != FERRY_NO_BLOCK || overdue ? any_victim(pager) : FERRY_NO_BLOCK;
}

static bool is_starving(struct pager *pager)
{
    struct frames *frames = &pager->frames;
    if (free_frames(pager) || !frames_wanted(pager)) {
        frames->starved_since = 0;
    } else if (!frames->starved_since) {
        frames->starved_since = pager->journal->now;
        frames->eviction_failed = false;
    }
    return frames->starved_since &&
           pager->journal->now - frames->starved_since > pager->config.starvation_ns;
}

/* How many frames should be free or leaving. */
static uint32_t free_frame_target(const struct pager *pager)
{
    const uint32_t wanted = MIN(frames_wanted(pager), pager->requests.upload_limit);
    uint32_t ahead = MIN(pager->requests.free_frames, pager->frames.count / 2);
    if (pager->requests.free_frames == UINT32_MAX)
        ahead = wanted ? pager->frames.reserve : 0;
    if (is_idle(pager))
        ahead = 0;
    return MIN(wanted + ahead, MAX(MAX(pager->frames.reserve, ahead), 1));
}

/* Empties the frames that have to go, whatever the policy thinks. */
static void evict_surplus(struct pager *pager)
{
    struct frames *frames = &pager->frames;
    const struct bitset *surplus = &frames->backing.surplus;
    for (uint32_t frame = 0; (frame = bitset_next(surplus, frame)) < surplus->capacity; frame++) {
        const ferry_block id = frames->owners[frame];
        if (block_is_at_rest(block_at(pager, id)) && !is_spared(pager, block_at(pager, id)) &&
            (plain_reaches(pager, id) || !mapping_awaits_work(pager, id)))
            eviction_start(pager, id);
    }
    if (frames->are_held_up || !frames->count)
        pager_give_up_uploads(pager);
    frames->are_held_up = false;
}

void eviction_make_room(struct pager *pager)
{
    const bool starving = is_starving(pager);
    evict_surplus(pager);
    if (!pager_is_oversubscribed(pager))
        return;

    const uint32_t target = free_frame_target(pager);
    while (free_frames(pager) + pager->frames.leaving < target) {
        const ferry_block victim = choose_victim(pager);
        if (victim == FERRY_NO_BLOCK)
            break;
        eviction_start(pager, victim);
        eviction_heed_policies(pager);
    }

    /* The frames may all be in use or leased by the very warps that are waiting for another. */
    const bool hopeless = pager->frames.eviction_failed || !frames_may_come(pager) ||
                          queue_length(pager, QUEUE_LEASED) || queue_length(pager, QUEUE_DEFERRED);
    if (starving && pager->frames.starved_since && hopeless && !is_idle(pager))
        pager_give_up_uploads(pager);
}
