#include "backing/backing.h"

#include "base/error.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define WHOLE_GROUP UINT16_MAX
#define NO_GROUP UINT32_MAX
/* While uploads are queued. The upload lane takes up to one and a half groups at once. */
#define GROUPS_AHEAD 4

static uint32_t group_frames(const struct backing *backing)
{
    return backing->granule * GROUP_GRANULES;
}

static uint32_t frames_in(const struct backing *backing, unsigned granules)
{
    return backing->granule * (uint32_t)__builtin_popcount(granules);
}

static uint32_t granule_in_group(const struct backing *backing, uint32_t frame)
{
    return frame / backing->granule % GROUP_GRANULES;
}

static void include(struct bitset *set, uint32_t member, bool is_included)
{
    (is_included ? bitset_add : bitset_remove)(set, member);
}

/* ---- Groups ---- */

/* The ceiling may lie inside a granule, which then counts in full. */
static uint32_t most_held(const struct backing *backing)
{
    return (uint32_t)round_up(backing->count, backing->granule);
}

static uint16_t granules_below_ceiling(const struct backing *backing, uint32_t index)
{
    const uint32_t end = most_held(backing) / backing->granule;
    return (uint16_t)((1U << (clamp(end, index * GROUP_GRANULES, (index + 1) * GROUP_GRANULES) -
                              index * GROUP_GRANULES)) -
                      1);
}

static uint16_t open_granules(const struct backing *backing, uint32_t index)
{
    const struct group *group = &backing->groups[index];
    const uint16_t open = group->backed & ~group->shut & granules_below_ceiling(backing, index);
    return group->is_large && open != WHOLE_GROUP ? 0 : open;
}

static uint16_t empty_granules(const struct group *group)
{
    return group->is_large && group->used ? 0 : group->backed & ~group->used;
}

static void classify_frame(struct backing *backing, uint32_t frame, uint16_t open)
{
    const bool is_large = backing_is_large(backing, frame);
    const bool is_open = frame < backing->count && (open >> granule_in_group(backing, frame) & 1);
    const bool is_taken = bitset_has(&backing->taken, frame);
    include(&backing->surplus, frame, is_taken && !is_open);
    include(&backing->free[is_large], frame, !is_taken && is_open);
    bitset_remove(&backing->free[!is_large], frame);
}

/* Brings the sets up to date, after a change to some frames of one group. */
static void classify(struct backing *backing, uint32_t first, uint32_t count)
{
    const uint32_t index = first / group_frames(backing);
    const struct group *group = &backing->groups[index];
    const uint16_t open = open_granules(backing, index);
    const uint16_t empty = backing->is_fixed ? 0 : empty_granules(group);
    for (uint32_t frame = first; frame < first + count; frame++)
        classify_frame(backing, frame, open);
    include(&backing->empty, index, group->is_large && (empty & open));
    backing->has_spares |= (empty & open) != 0;
    backing->has_leavers |= (empty & ~open) != 0;
    backing->least_free = MIN(backing->least_free, backing_free_count(backing));
}

static void classify_group(struct backing *backing, uint32_t index)
{
    classify(backing, index * group_frames(backing), group_frames(backing));
}

static void shut(struct backing *backing, uint32_t index, uint16_t granules)
{
    backing->groups[index].shut |= granules;
    classify_group(backing, index);
}

/* ---- Creating and resizing ---- */

void backing_init(struct backing *backing, struct arrays *arrays, uint32_t granule,
                  uint32_t most_frames)
{
    *backing = (struct backing){
        .is_fixed = granule == 0, .granule = MAX(granule, 1), .allowance = UINT32_MAX};
    const uint32_t frames = (uint32_t)round_up(most_frames, group_frames(backing));
    backing->taken = arrays_add_bitset(arrays, frames);
    backing->zeroed = arrays_add_bitset(arrays, frames);
    backing->surplus = arrays_add_bitset(arrays, frames);
    backing->free[CHUNK_SMALL] = arrays_add_bitset(arrays, frames);
    backing->free[CHUNK_LARGE] = arrays_add_bitset(arrays, frames);
    backing->empty = arrays_add_bitset(arrays, frames / group_frames(backing));
}

void backing_destroy(struct backing *backing)
{
    free(backing->groups);
}

int backing_reserve(struct backing *backing, uint32_t count)
{
    const uint32_t needed = (count + group_frames(backing) - 1) / group_frames(backing);
    assert(count <= backing->taken.capacity);
    if (needed <= backing->group_count)
        return 0;
    struct group *groups = realloc(backing->groups, needed * sizeof *groups);
    if (!groups)
        return error_no_memory();
    backing->groups = groups;
    for (uint32_t frame = backing->group_count * GROUP_GRANULES; backing->is_fixed && frame < count;
         frame++)
        bitset_add(&backing->zeroed, frame);
    while (backing->group_count < needed)
        groups[backing->group_count++] =
            (struct group){.backed = backing->is_fixed ? WHOLE_GROUP : 0};
    return 0;
}

void backing_set_ceiling(struct backing *backing, uint32_t count)
{
    const uint32_t low = MIN(count, backing->count);
    const uint32_t high = MAX(count, backing->count);
    backing->count = count;
    backing->has_failed = false;
    if (backing->is_fixed)
        backing->held = MAX(backing->held, count);
    for (uint32_t index = low / group_frames(backing); index * group_frames(backing) < high;
         index++)
        classify_group(backing, index);
}

/* ---- Frames ---- */

uint32_t backing_first_free(const struct backing *backing, enum chunk_size size)
{
    return backing->free[size].count ? bitset_next(&backing->free[size], 0) : NO_FRAME;
}

uint32_t backing_first_of_empty_chunk(const struct backing *backing)
{
    return backing->empty.count ? bitset_next(&backing->empty, 0) * group_frames(backing)
                                : NO_FRAME;
}

bool backing_is_large(const struct backing *backing, uint32_t frame)
{
    return backing->groups[frame / group_frames(backing)].is_large;
}

bool backing_is_free(const struct backing *backing, uint32_t frame)
{
    return bitset_has(&backing->free[backing_is_large(backing, frame)], frame);
}

static void set_taken(struct backing *backing, uint32_t frame, bool is_taken)
{
    include(&backing->taken, frame, is_taken);
    /* Fixed memory never comes or goes, so its groups need no counts. A replay is here at each
     * miss. */
    if (backing->is_fixed) {
        const bool is_open = frame < backing->count;
        include(is_open ? &backing->free[CHUNK_SMALL] : &backing->surplus, frame,
                is_open != is_taken);
        return;
    }
    struct group *group = &backing->groups[frame / group_frames(backing)];
    const uint32_t granule = granule_in_group(backing, frame);
    group->users[granule] += is_taken ? 1 : -1;
    group->used = (uint16_t)((group->used & ~(1U << granule)) |
                             (unsigned)(group->users[granule] > 0) << granule);
    classify(backing, frame, 1);
}

bool backing_take(struct backing *backing, uint32_t frame)
{
    assert(backing_is_free(backing, frame) && "invariant 2");
    const bool is_zeroed = bitset_has(&backing->zeroed, frame);
    if (is_zeroed)
        bitset_remove(&backing->zeroed, frame);
    set_taken(backing, frame, true);
    backing->is_in_demand = true;
    return is_zeroed;
}

void backing_release(struct backing *backing, uint32_t frame)
{
    set_taken(backing, frame, false);
}

/* ---- Room for a chunk ---- */

/* Small chunks go to a group that already has some, which leaves the others whole. */
static uint32_t find_room(const struct backing *backing, enum chunk_size size)
{
    const uint32_t frames = size == CHUNK_LARGE ? group_frames(backing) : backing->granule;
    uint32_t found = NO_GROUP;
    if (backing->held + frames > most_held(backing))
        return NO_GROUP;
    for (uint32_t index = 0; index * group_frames(backing) < backing->count; index++) {
        const uint16_t bare =
            granules_below_ceiling(backing, index) & ~backing->groups[index].backed;
        if (size == CHUNK_LARGE ? bare == WHOLE_GROUP : bare && bare != WHOLE_GROUP)
            return index;
        if (size == CHUNK_SMALL && bare && found == NO_GROUP)
            found = index;
    }
    return found;
}

static bool make_room(struct backing *backing, enum chunk_size size)
{
    for (uint32_t index = backing->group_count; index-- > 0;) {
        const struct group *group = &backing->groups[index];
        if (group->backed && !group->used && group->is_large != (size == CHUNK_LARGE) &&
            granules_below_ceiling(backing, index) == WHOLE_GROUP) {
            shut(backing, index, group->backed);
            return true;
        }
    }
    return false;
}

bool backing_ask(struct backing *backing, enum chunk_size size, bool may_reshape)
{
    if (backing->is_fixed)
        return false;
    const bool is_coming = backing->is_busy || backing->has_leavers ||
                           find_room(backing, size) != NO_GROUP ||
                           (may_reshape && make_room(backing, size));
    if (is_coming) {
        backing->favoured = size;
        backing->is_lacking = true;
        backing->has_failed = false;
    }
    return is_coming;
}

void backing_shut(struct backing *backing, uint32_t frame)
{
    assert(backing_is_large(backing, frame));
    shut(backing, frame / group_frames(backing), WHOLE_GROUP);
}

/* ---- Steps ---- */

/* The first run of granules in the mask, of `most` frames at most, rounded up. */
static struct backing_step step_for(const struct backing *backing, uint32_t index,
                                    unsigned granules, uint32_t most)
{
    const uint32_t first = (uint32_t)__builtin_ctz(granules);
    const uint32_t length = (uint32_t)__builtin_ctz(~(granules >> first));
    return (struct backing_step){
        .first = index * group_frames(backing) + first * backing->granule,
        .count = (uint32_t)MIN(length * backing->granule, round_up(most, backing->granule))};
}

static uint16_t granules_of(const struct backing *backing, const struct backing_step *step)
{
    return (uint16_t)(((1U << step->count / backing->granule) - 1)
                      << granule_in_group(backing, step->first));
}

static bool next_to_give_back(struct backing *backing, struct backing_step *step)
{
    for (uint32_t index = backing->group_count; backing->has_leavers && index-- > 0;) {
        const struct group *group = &backing->groups[index];
        const unsigned leavers = empty_granules(group) & ~open_granules(backing, index);
        if (!leavers)
            continue;
        *step = step_for(backing, index, leavers, group_frames(backing));
        step->is_large = group->is_large;
        step->gives_back = true;
        /* The ceiling may rise meanwhile. */
        shut(backing, index, granules_of(backing, step));
        return true;
    }
    backing->has_leavers = false;
    return false;
}

/* What has stayed free since the last review was not needed. The highest chunks go. */
static void review(struct backing *backing)
{
    uint32_t unneeded = backing->least_free;
    const bool needs_none = unneeded == backing_free_count(backing);
    backing->has_spares = backing->is_in_demand = backing->has_failed = false;
    for (uint32_t index = backing->group_count; index-- > 0;) {
        const struct group *group = &backing->groups[index];
        unsigned spare = empty_granules(group) & open_granules(backing, index);
        backing->has_spares |= spare != 0;
        while (!needs_none && frames_in(backing, spare) > unneeded)
            spare &= group->is_large ? 0 : spare - 1;
        unneeded -= MIN(unneeded, frames_in(backing, spare));
        if (spare)
            shut(backing, index, (uint16_t)spare);
    }
}

/* Free small chunks are of no use to a span. */
static uint32_t unbacked_blocks(const struct backing *backing, struct demand demand)
{
    const uint32_t unusable =
        backing->favoured == CHUNK_LARGE ? backing->free[CHUNK_SMALL].count : 0;
    const uint32_t lack = demand.allocated - MIN(demand.allocated, backing->held - unusable);
    return lack >= group_frames(backing) ? lack : lack - MIN(lack, unusable);
}

/* How many more frames are worth having now. */
static uint32_t shortfall(const struct backing *backing, struct demand demand)
{
    const bool is_small = backing->favoured == CHUNK_SMALL;
    const uint32_t lead = is_small ? backing->granule * SMALL_CHUNKS_AHEAD
                                   : group_frames(backing) * (demand.queued ? GROUPS_AHEAD : 1);
    const uint32_t ready =
        is_small ? backing->free[CHUNK_SMALL].count : backing_free_count(backing);
    const uint32_t unbacked = unbacked_blocks(backing, demand);
    if (backing->is_lacking)
        return is_small ? (uint32_t)clamp(unbacked, 1, lead) : lead;
    return backing->is_in_demand && ready < lead ? MIN(unbacked, lead) : 0;
}

static uint32_t room_left(const struct backing *backing)
{
    const uint32_t most = MIN(most_held(backing), backing->allowance);
    return (uint32_t)round_down(most - MIN(most, backing->held), backing->granule);
}

static bool next_to_make(struct backing *backing, struct demand demand, struct backing_step *step)
{
    const uint32_t wanted = shortfall(backing, demand);
    const bool is_large = backing->favoured == CHUNK_LARGE && wanted >= group_frames(backing) &&
                          find_room(backing, CHUNK_LARGE) != NO_GROUP;
    const uint32_t index = find_room(backing, is_large ? CHUNK_LARGE : CHUNK_SMALL);
    if (!wanted || room_left(backing) < (is_large ? group_frames(backing) : backing->granule)) {
        backing->is_in_demand &= !wanted;
        backing->is_lacking = false;
        return false;
    }
    const unsigned bare = granules_below_ceiling(backing, index) & ~backing->groups[index].backed;
    *step = step_for(backing, index, bare, MIN(wanted, room_left(backing)));
    step->is_large = is_large;
    backing->held += step->count;
    return true;
}

bool backing_is_due(const struct backing *backing, struct demand demand)
{
    return (backing->has_spares && !backing->review_at) ||
           (!backing->has_failed &&
            (backing->has_leavers || (shortfall(backing, demand) && room_left(backing))));
}

bool backing_next_step(struct backing *backing, struct demand demand, uint64_t now,
                       struct backing_step *step)
{
    if (backing->review_at && now >= backing->review_at) {
        review(backing);
        backing->review_at = 0;
    }
    if (!backing->review_at && (backing->has_spares || backing->has_leavers)) {
        backing->review_at = now + BACKING_REVIEW_NS;
        backing->least_free = backing_free_count(backing);
    }
    backing->is_busy = !backing->is_fixed && !backing->has_failed &&
                       (next_to_give_back(backing, step) || next_to_make(backing, demand, step));
    return backing->is_busy;
}

void backing_finish_step(struct backing *backing, const struct backing_step *step, bool is_done)
{
    const uint32_t index = step->first / group_frames(backing);
    struct group *group = &backing->groups[index];
    backing->is_busy = false;
    backing->is_lacking &= step->gives_back;
    backing->has_failed = !is_done;
    if (is_done == step->gives_back)
        backing->held -= step->count;
    if (!is_done)
        return;
    group->backed ^= granules_of(backing, step);
    group->shut &= group->backed;
    group->is_large = step->is_large && !step->gives_back;
    classify_group(backing, index);
}
