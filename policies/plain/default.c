/*
 * Nothing is known of a plain launch's accesses but the allocations that its arguments name, and
 * trading a frame costs about as much as eight uses over the link. So spare frames go to named
 * allocations first, and a frame changes hands only for an allocation with over twice the uses for
 * its size. A loop therefore settles, and stays put.
 */
#include "all.h"

#include <stdlib.h>

/* After this many uses over the link, an allocation outranks any that were not named meanwhile. */
#define STREAK 64

struct record {
    bool lost_frame;     /* one that a launch used, so it is probably the CPU's until it is named */
    uint32_t idle_until; /* the first launch after it came unasked */
    uint32_t cpu_waited_at; /* the next launch leaves it on the host */

    /* For an allocation, in its first block. Times count launches. */
    uint8_t host_uses; /* in its present streak */
    uint32_t uses;
    uint32_t named_at;
    uint32_t streak_start;
    uint32_t tried_in; /* the latest search for frames that tried it */
};

struct placer {
    const ferry_pager *pager;
    uint32_t now, searches;
    ferry_block end; /* no block from here on has ever been allocated */
    struct record records[];
};

static void *create(const ferry_pager *pager, const double *parameters)
{
    (void)parameters;
    struct placer *placer = calloc(1, sizeof *placer + pager->blocks * sizeof(struct record));
    if (placer)
        placer->pager = pager;
    return placer;
}

static ferry_block end_of(const struct placer *placer, ferry_block block)
{
    ferry_block first;
    ferry_block end;
    placer->pager->allocation(placer->pager, block, &first, &end);
    return end > block ? end : block + 1;
}

static void observe(void *state, const ferry_event *event)
{
    struct placer *placer = state;
    if (event->kind == FERRY_EVENT_ALLOCATE && end_of(placer, event->block) > placer->end)
        placer->end = end_of(placer, event->block);
    /* A program without plain launches never pays for the records. */
    if (!placer->now)
        return;
    struct record *record = event->block < placer->end ? &placer->records[event->block] : NULL;
    if (record && event->kind == FERRY_EVENT_FREE)
        *record = (struct record){0};
    else if (record && event->kind == FERRY_EVENT_CPU_FAULT && (event->flags & FERRY_EVENT_HELD_UP))
        record->cpu_waited_at = placer->now + 1;
    else if (record && event->kind == FERRY_EVENT_ADMIT)
        record->idle_until = event->cause == FERRY_CAUSE_REQUEST ? 0 : placer->now + 1;
    else if (record && event->kind == FERRY_EVENT_REMOVE)
        record->lost_frame |= record->idle_until != placer->now + 1;
}

/* Returns whether the block is left out for want of a frame. */
static bool is_left_out(const struct placer *placer, ferry_block block)
{
    return placer->records[block].cpu_waited_at != placer->now &&
           !placer->pager->give_frame(placer->pager, block);
}

static uint32_t give_frames(const struct placer *placer, ferry_block first)
{
    uint32_t left_out = 0;
    for (ferry_block block = first, end = end_of(placer, first); block < end; block++)
        left_out += is_left_out(placer, block);
    return left_out;
}

/* ---- Trading frames ---- */

static double uses_per_block(const struct placer *placer, ferry_block first)
{
    return (double)placer->records[first].uses / (end_of(placer, first) - first);
}

static bool has_resident(const struct placer *placer, ferry_block block)
{
    for (const ferry_block end = end_of(placer, block); block < end; block++)
        if (placer->pager->is_resident(placer->pager, block))
            return true;
    return false;
}

/* The least used allocation that this search has not tried, if it is used less than `limit`. */
static ferry_block weakest_below(const struct placer *placer, double limit)
{
    ferry_block weakest = FERRY_NO_BLOCK;
    for (ferry_block first = 0; first < placer->end; first = end_of(placer, first)) {
        if (placer->records[first].tried_in != placer->searches &&
            uses_per_block(placer, first) < limit && has_resident(placer, first)) {
            limit = uses_per_block(placer, first);
            weakest = first;
        }
    }
    return weakest;
}

static void take_frames_for(struct placer *placer, ferry_block first, uint32_t wanted)
{
    const double limit = uses_per_block(placer, first) / 2;
    placer->searches++;
    for (ferry_block block; wanted && (block = weakest_below(placer, limit)) != FERRY_NO_BLOCK;) {
        placer->records[block].tried_in = placer->searches;
        for (const ferry_block end = end_of(placer, block); block < end && wanted; block++)
            wanted -= placer->pager->take_frame(placer->pager, block);
    }
}

/* The program has moved on from these, however much it once used them. */
static void forget_unnamed_since(struct placer *placer, uint32_t time)
{
    for (ferry_block block = 0; block < placer->end; block++)
        if ((int32_t)(time - placer->records[block].named_at) > 0)
            placer->records[block].uses = 0;
}

/* ---- One launch ---- */

static void place_named(struct placer *placer, ferry_block first)
{
    struct record *named = &placer->records[first];
    named->uses += named->uses < UINT32_MAX;
    named->named_at = placer->now;
    const uint32_t left_out = give_frames(placer, first);
    if (!left_out) {
        named->host_uses = 0;
        return;
    }
    if (named->host_uses++ == 0)
        named->streak_start = placer->now;
    if (named->host_uses == STREAK)
        forget_unnamed_since(placer, named->streak_start);
    /* At each power of two, because the search takes time. */
    if ((named->host_uses & (named->host_uses - 1)) == 0) {
        take_frames_for(placer, first, left_out);
        give_frames(placer, first);
    }
    named->host_uses %= STREAK;
}

static void place_plain(void *state, const ferry_launch_info *launch)
{
    struct placer *placer = state;
    const ferry_pager *pager = placer->pager;
    placer->now += placer->now == UINT32_MAX ? 2 : 1;
    for (size_t index = 0; index < launch->allocation_count; index++)
        place_named(placer, launch->allocations[index]);

    const bool fills_up = launch->may_need_all && pager->free_frames(pager);
    for (ferry_block block = 0; fills_up && block < placer->end; block++)
        if (is_left_out(placer, block))
            break;
    for (ferry_block block = pager->next_changed(pager, 0); block != FERRY_NO_BLOCK;
         block = pager->next_changed(pager, block + 1))
        if (launch->may_need_all || !placer->records[block].lost_frame)
            (void)is_left_out(placer, block);
}

/* Nothing here depends on the number of frames. */
static void resize(void *state)
{
    (void)state;
}

const ferry_policy policy_plain_default = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_PLAIN,
    .name = "default",
    .summary = "frames go to the allocations that launches name most often for their size",
    .create = create,
    .destroy = free,
    .observe = observe,
    .resize = resize,
    .place_plain = place_plain,
};
