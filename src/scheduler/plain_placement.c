/*
 * Which blocks get frames for a plain launch. Nothing is known of its accesses but the allocations
 * that its arguments name, and trading a frame costs about as much as eight uses over the link. So
 * free frames go to named allocations first, and a frame changes hands only for an allocation with
 * over twice the uses for its size. A loop therefore settles, and stays put.
 */
#include "scheduler/internal.h"

/* After this many uses over the link, an allocation outranks any that were not named meanwhile. */
#define STREAK 64

static bool is_after(uint32_t time, uint32_t other)
{
    return (int32_t)(time - other) > 0;
}

/* Frames that are free or leaving, less those that are spoken for. */
static int64_t spare_frames(const struct scheduler *s)
{
    int64_t spare = (int64_t)directory_free_frames(&s->directory) + s->frames_leaving;
    for (ferry_block id = queue_head(s, QUEUE_EXPOSED); id != FERRY_NO_BLOCK;
         id = block_at(s, id)->next)
        spare -= block_at(s, id)->device_wish != FERRY_CAUSE_NONE;
    return spare - frames_wanted(s);
}

bool plain_leaves_on_host(const struct scheduler *s, ferry_block id)
{
    const struct advice advice = block_advice(s, id);
    const enum sharing sharing = block_at(s, id)->sharing;
    /* In a shared block, the hint may be a neighbour's. */
    const bool asked_for =
        sharing == SHARING_NONE && (advice.field[ADVICE_PREFERRED] == ADVICE_DEVICE ||
                                    advice.field[ADVICE_LAST_PREFETCH] == ADVICE_DEVICE);
    return s->plain.wants_host || sharing == SHARING_FLAGS ||
           (advice.field[ADVICE_ATTACHMENT] && !asked_for);
}

static bool wants_device(const struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    return block->phase == PHASE_ON_HOST && !block->device_wish && !block->holds && !block->freed &&
           !advice_keeps_on_host(s, id) && !plain_leaves_on_host(s, id);
}

/* Returns whether the block has to stay on the host for want of a frame. */
static bool request(struct scheduler *s, ferry_block id, int64_t *spare)
{
    if (!wants_device(s, id) || s->plain.blocks[id].contended)
        return false;
    const bool needs_frame = block_at(s, id)->frame == NO_FRAME;
    if (needs_frame && *spare <= 0)
        return true;
    *spare -= needs_frame;
    if (block_at(s, id)->cpu_access)
        protection_sweep_from(s, id);
    upload_request(s, id, FERRY_CAUSE_REQUEST);
    return false;
}

static uint32_t request_allocation(struct scheduler *s, ferry_block first, int64_t *spare)
{
    uint32_t left_out = 0;
    for (ferry_block id = first; id < directory_allocation_end(&s->directory, first); id++)
        left_out += request(s, id, spare);
    return left_out;
}

/* ---- Trading frames ---- */

static double uses_per_block(const struct scheduler *s, ferry_block first)
{
    return (double)s->plain.blocks[first].uses / block_at(s, first)->allocation_length;
}

static bool may_displace(const struct scheduler *s, ferry_block id)
{
    return block_at(s, id)->admitted && block_at(s, id)->queue == QUEUE_NONE &&
           block_advice(s, id).field[ADVICE_PREFERRED] != ADVICE_DEVICE;
}

/* The first resident block of the least used allocation, if that is used less than `limit`. */
static ferry_block weakest_below(const struct scheduler *s, double limit)
{
    ferry_block weakest = FERRY_NO_BLOCK;
    for (ferry_block id = 0; id < s->directory.end; id++) {
        const struct block *block = block_at(s, id);
        if (!block->allocated || !may_displace(s, id))
            continue;
        if (uses_per_block(s, block->allocation_first) < limit) {
            limit = uses_per_block(s, block->allocation_first);
            weakest = id;
        }
        id = directory_allocation_end(&s->directory, id) - 1;
    }
    return weakest;
}

static void displace_for(struct scheduler *s, ferry_block first, int64_t *spare, uint32_t wanted)
{
    const double limit = uses_per_block(s, first) / 2;
    for (ferry_block id; *spare < wanted && (id = weakest_below(s, limit)) != FERRY_NO_BLOCK;) {
        for (const ferry_block end = directory_allocation_end(&s->directory, id);
             id < end && *spare < wanted; id++) {
            if (!may_displace(s, id))
                continue;
            eviction_start(s, id);
            ++*spare;
        }
    }
}

/* The program has moved on from these, however much it once used them. */
static void forget_unnamed_since(struct scheduler *s, uint32_t time)
{
    for (ferry_block id = 0; id < s->directory.end; id++)
        if (is_after(time, s->plain.blocks[id].named_at))
            s->plain.blocks[id].uses = 0;
}

/* ---- One launch ---- */

void plain_begin_placement(struct scheduler *s)
{
    if (++s->plain.clock == 0)
        s->plain.clock = 1;
}

void plain_place_named(struct scheduler *s, ferry_block first)
{
    struct plain_block *named = &s->plain.blocks[first];
    const uint32_t now = s->plain.clock;
    if (named->named_at == now || !s->config.maps_frames)
        return;
    named->uses += named->uses < UINT32_MAX;
    named->named_at = now;

    int64_t spare = spare_frames(s);
    const uint32_t left_out = request_allocation(s, first, &spare);
    if (!left_out) {
        named->host_uses = 0;
        return;
    }
    if (named->host_uses++ == 0)
        named->streak_start = now;
    if (named->host_uses == STREAK)
        forget_unnamed_since(s, named->streak_start);
    /* Less and less often, because the search takes time. */
    if (is_power_of_two(named->host_uses)) {
        displace_for(s, first, &spare, left_out);
        request_allocation(s, first, &spare);
    }
    named->host_uses %= STREAK;
}

/* What the CPU took back from an earlier launch is probably the CPU's, unless it is named. */
static bool belongs_to_cpu(const struct scheduler *s, ferry_block id)
{
    return block_at(s, id)->frame == NO_FRAME && s->plain.blocks[id].was_in_frame;
}

void plain_place_rest(struct scheduler *s, bool all_named)
{
    int64_t spare = spare_frames(s);
    const bool search_ready = all_named && s->plain.ready_on_host && s->config.maps_frames;
    for (ferry_block id = 0; search_ready && spare > 0 && id < s->directory.end; id++)
        if (block_at(s, id)->allocated)
            request(s, id, &spare);

    for (ferry_block id = bitset_next(&s->plain.unready, 0); id < s->config.blocks;
         id = bitset_next(&s->plain.unready, id + 1)) {
        if (s->config.maps_frames && (all_named || !belongs_to_cpu(s, id)))
            request(s, id, &spare);
        s->plain.blocks[id].contended = false;
    }
}

void plain_place_all_on_host(struct scheduler *s)
{
    for (ferry_block id = 0; id < s->directory.end; id++) {
        if (!block_at(s, id)->allocated)
            continue;
        upload_cancel(s, id);
        if (block_at(s, id)->frame != NO_FRAME)
            cpu_wish_for(s, id, FERRY_WRITE, false);
        scheduler_settle(s, id);
    }
}
