/*
 * After page reuse in cyclic thrashing (Park, Kim and Han, CASES 2020). The order is LRU until as
 * many victims in a row have come back as there are frames. Then most residents are pinned, so that
 * they survive until the next pass, and the rest of the loop streams through a passage.
 */
#include "all.h"
#include "events.h"
#include "queues.h"

enum queue {
    STREAMING = 1,
    PINNED,
};

/* Time is counted in uses. */
struct cyclic {
    struct queues queues;
    uint32_t passage_frames;
    uint32_t streak;      /* of victims that came back */
    uint64_t streak_time; /* the sum of their times between uses */
    uint64_t now, cycle;
    uint64_t used_at[]; /* kept for victims; 0 for other blocks without a frame */
};

static void *create(const ferry_pager *pager, const double *parameters)
{
    struct cyclic *cyclic =
        queues_create(pager, sizeof *cyclic + pager->blocks * sizeof *cyclic->used_at);
    if (cyclic)
        cyclic->passage_frames =
            parameters[0] >= 1 ? (uint32_t)parameters[0] : pager->transit_frames;
    return cyclic;
}

static void pin(struct cyclic *cyclic)
{
    struct queues *queues = &cyclic->queues;
    while (queues->lists[STREAMING].length &&
           queues->lists[PINNED].length + (uint64_t)cyclic->passage_frames <
               queues->pager->frames) {
        const ferry_block block = queues->lists[STREAMING].oldest;
        queues_move(queues, block, PINNED);
        cyclic->used_at[block] = cyclic->now;
    }
}

static void unpin_unused_since(struct cyclic *cyclic, uint64_t time)
{
    struct queues *queues = &cyclic->queues;
    while (queues->lists[PINNED].length && cyclic->used_at[queues->lists[PINNED].oldest] < time) {
        const ferry_block block = queues->lists[PINNED].oldest;
        queues_remove(queues, block);
        list_add_oldest(&queues->lists[STREAMING], block);
        queues->marks[block].queue = STREAMING;
    }
}

static void arrive(struct cyclic *cyclic, ferry_block block)
{
    const uint64_t last_use = cyclic->used_at[block];
    if (!last_use) {
        cyclic->streak_time = cyclic->streak = 0;
        return;
    }
    /* A victim that is back at once shows a passage too small, not a shorter cycle. */
    const uint64_t away = cyclic->now - last_use;
    unpin_unused_since(cyclic, cyclic->now - (away > cyclic->cycle ? away : cyclic->cycle));
    cyclic->streak_time += away;
    if (++cyclic->streak < cyclic->queues.pager->frames)
        return;
    cyclic->cycle = cyclic->streak_time / cyclic->streak;
    cyclic->streak_time = cyclic->streak = 0;
    pin(cyclic);
}

static void observe(void *state, const ferry_event *event)
{
    struct cyclic *cyclic = state;
    const ferry_block block = event->block;
    if (is_arrival(event))
        arrive(cyclic, block);
    if (event->kind == FERRY_EVENT_ADMIT || is_reuse(event)) {
        queues_move(state, block, cyclic->queues.marks[block].queue == PINNED ? PINNED : STREAMING);
        cyclic->used_at[block] = ++cyclic->now;
    } else if (event->kind == FERRY_EVENT_REMOVE || event->kind == FERRY_EVENT_FREE) {
        queues_remove(state, block);
        if (!is_eviction(event))
            cyclic->used_at[block] = 0;
    }
}

/* A busy passage is waited for, or the pins would wear away. */
static ferry_block choose_victim(void *state)
{
    const struct queues *queues = state;
    return list_oldest_evictable(
        &queues->lists[queues->lists[STREAMING].length ? STREAMING : PINNED], queues->pager);
}

const ferry_policy policy_evict_cyclic = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_EVICT,
    .name = "cyclic",
    .summary = "LRU until victims keep coming back, and then pins most of the frames",
    .parameters = {{"window", "the frames left unpinned; 0: as many as keep the link busy", 0, 0,
                    UINT32_MAX}},
    .create = create,
    .destroy = free,
    .observe = observe,
    .choose_victim = choose_victim,
};
