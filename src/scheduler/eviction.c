/* Freeing frames ahead of need, and what to do when none can be freed. */
#include "scheduler/internal.h"

bool eviction_allowed(const struct scheduler *s, ferry_block id)
{
    if (id >= s->directory.end)
        return false;
    const struct block *block = block_at(s, id);
    return block->admitted && block->queue == QUEUE_NONE && !plain_is_exposed(s, id) &&
           (s->now >= block->until || scheduler_is_idle(s));
}

void eviction_start(struct scheduler *s, ferry_block id)
{
    const ferry_block needy =
        queue_head(s, queue_length(s, QUEUE_DEMAND) ? QUEUE_DEMAND : QUEUE_BACKGROUND);
    trace_block(s, TRACE_EVICT, id, 0, 0, needy);
    block_at(s, id)->evicting = true;
    s->frames_leaving++;
    policies_remove(s, id, FERRY_CAUSE_EVICTION);
    scheduler_settle(s, id);
}

void eviction_cancel(struct scheduler *s, ferry_block id, ferry_cause cause)
{
    block_at(s, id)->evicting = false;
    s->frames_leaving--;
    s->eviction_failed = true;
    policies_admit(s, id, cause);
}

void eviction_release(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    if (block->frame == NO_FRAME)
        return;
    trace_block(s, TRACE_RELEASE, id, leaving_cause(block), 0, 0);
    if (block->evicting) {
        block->evicting = false;
        s->frames_leaving--;
        s->stats.evictions++;
    }
    policies_remove(s, id, FERRY_CAUSE_HOST);
    directory_release_frame(&s->directory, id);
    tier_review_twin(s, id);
    s->starved_since = 0;
}

void eviction_heed_policies(struct scheduler *s)
{
    struct bitset *victims = &s->requests.victims;
    if (!s->requests.has_victims)
        return;
    s->requests.has_victims = false;
    for (ferry_block id = bitset_next(victims, 0); id < s->config.blocks;
         id = bitset_next(victims, id + 1)) {
        bitset_remove(victims, id);
        if (eviction_allowed(s, id))
            eviction_start(s, id);
    }
}

/* Stands in for a policy that names no usable victim (invariant 6). */
static ferry_block any_victim(struct scheduler *s)
{
    const uint32_t used = s->directory.first_pristine;
    for (uint32_t tried = 0; tried < used; tried++) {
        s->eviction_hand = (s->eviction_hand + 1) % used;
        const ferry_block owner = s->directory.owners[s->eviction_hand];
        if (eviction_allowed(s, owner))
            return owner;
    }
    return FERRY_NO_BLOCK;
}

static bool frames_may_come(const struct scheduler *s)
{
    return s->frames_leaving || queue_length(s, QUEUE_BATCH);
}

static ferry_block choose_victim(struct scheduler *s)
{
    const ferry_block choice = policies_choose_victim(s);
    if (eviction_allowed(s, choice))
        return choice;
    const bool overdue = s->starved_since && !frames_may_come(s) &&
                         (scheduler_is_idle(s) || s->now - s->starved_since > SPARE_NS);
    return choice != FERRY_NO_BLOCK || overdue ? any_victim(s) : FERRY_NO_BLOCK;
}

static bool is_starving(struct scheduler *s)
{
    if (!frames_wanted(s) || directory_free_frames(&s->directory)) {
        s->starved_since = 0;
    } else if (!s->starved_since) {
        s->starved_since = s->now;
        s->eviction_failed = false;
    }
    return s->starved_since && s->now - s->starved_since > s->config.starvation_ns;
}

/* How many frames should be free or leaving. */
static uint32_t free_frame_target(const struct scheduler *s)
{
    const uint32_t wanted = MIN(frames_wanted(s), s->requests.upload_limit);
    uint32_t ahead = s->requests.free_frames;
    if (ahead == UINT32_MAX)
        ahead = wanted ? s->reserve : 0;
    if (scheduler_is_idle(s))
        ahead = 0;
    return MIN(wanted + ahead, MAX(MAX(s->reserve, ahead), 1));
}

void eviction_make_room(struct scheduler *s)
{
    const bool starving = is_starving(s);
    if (!scheduler_is_oversubscribed(s))
        return;

    const uint32_t target = free_frame_target(s);
    while (directory_free_frames(&s->directory) + s->frames_leaving < target) {
        const ferry_block victim = choose_victim(s);
        if (victim == FERRY_NO_BLOCK)
            break;
        eviction_start(s, victim);
        eviction_heed_policies(s);
    }

    /* The frames may all be held or leased by the very warps that are waiting for another. */
    const bool hopeless = s->eviction_failed || !frames_may_come(s) ||
                          queue_length(s, QUEUE_LEASED) || queue_length(s, QUEUE_EXPOSED);
    if (starving && s->starved_since && hopeless && !scheduler_is_idle(s))
        upload_cancel_queued(s);
}
