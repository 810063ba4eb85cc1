/*
 * A kernel that reads a range many times crosses the link as often if the range is on the host.
 * Only its time shows that. So one launch of each shape is timed on the host, and if it took longer
 * than a *trade* would, later ones get frames for their ranges first. Those are timed too, which
 * shows what a trade costs and what it saves.
 *
 * A range that came by a trade is a *visitor*, and the next trade takes its frames. So a loop keeps
 * a fixed part resident, and passes the rest through one range's worth of frames.
 *
 * A launch that names its ranges needs no timing. Earlier ones may still be running, so it takes
 * the frames of a range that they have finished with, and its copies run beside them.
 */
#include "stages.h"

#include "ranges.h"

#include <stdlib.h>
#include <string.h>

/* In nanoseconds for a byte: crossing a quick link, and a trade until one has been timed. */
#define CROSSING_COST 0.02
#define FIRST_COST (4 * CROSSING_COST)
/* A block's first trade may have to pin its host memory, and take up to this many times as long. */
#define COLD_SLOWDOWN 4
/* Draining the device and waking threads costs about as much as trading this many more blocks. */
#define OVERHEAD_BLOCKS 4
/* What was measured is checked again after so many launches, then that many times more, and on. */
#define BACK_OFF 8
#define LONGEST_INTERVAL 4096
/* Timing stalls the program, so it gets this many tries, and one more for each longest interval. */
#define MOST_TRIES 256

#define SHAPES 2048
#define SHAPE_WAYS 4
/* No launch has this shape. It stands for a library call that reads its input once. */
#define READ_ONCE 1

/* Times are in nanoseconds. */
struct shape {
    uint64_t key;
    uint64_t seen_at;
    uint64_t host_time; /* of a launch that found `host_blocks` on the host */
    uint32_t host_blocks;
    uint64_t traded_time;             /* of the latest launch after a trade, or 0 */
    uint64_t quickest;                /* of those, since a trade last seemed not to pay */
    uint32_t interval, launches_left; /* between timings on the host, and until the next */
};

struct stage_block {
    uint64_t shape; /* of a launch that uses it: one that trades, if there is any */
    uint64_t spared_at;
    bool is_visitor, is_displaced;
    bool has_been_traded; /* this outlives its allocation, as pinning does */
    /* For a range, in its first block: the time that it has lost on the host, and since when. */
    double lost;
    uint64_t losing_since;
};

enum action {
    TIME_ON_HOST,
    TRADE,
    TAKE_IDLE_FRAMES,
};

/* What is to be done for a launch that is timed. */
struct plan {
    enum action action;
    uint64_t shape;
    uint64_t since; /* a block that was used after this is not idle */
    uint32_t on_host, brought;
    bool is_cold; /* it moves a block that no trade has moved before */
    size_t count;
    struct range ranges[MOST_RANGES];
};

struct stages {
    const ferry_pager *pager;
    double payoff;
    struct ranges ranges;
    struct stage_block *blocks;
    ferry_block end; /* no block from here on has ever had a frame */
    struct shape shapes[SHAPES];

    double cost;                         /* of trading one block */
    uint32_t refusals, refusals_allowed; /* of trades that would pay at the first cost */
    uint32_t tries;
    uint64_t trading_until; /* the program's present phase has trades until about then */
    struct plan next, running;
};

struct stages *stages_create(const ferry_pager *pager, double payoff)
{
    struct stages *stages = calloc(1, sizeof *stages);
    if (!stages)
        return NULL;
    stages->pager = stages->ranges.pager = pager;
    stages->payoff = payoff;
    stages->cost = FIRST_COST * (double)pager->block_size;
    stages->refusals_allowed = BACK_OFF;
    stages->tries = MOST_TRIES;
    stages->blocks = calloc(pager->blocks, sizeof *stages->blocks);
    stages->ranges.blocks = calloc(pager->blocks, sizeof *stages->ranges.blocks);
    if (stages->blocks && stages->ranges.blocks)
        return stages;
    stages_destroy(stages);
    return NULL;
}

void stages_destroy(struct stages *stages)
{
    free(stages->ranges.blocks);
    free(stages->blocks);
    free(stages);
}

void stages_observe(struct stages *stages, const ferry_event *event)
{
    if (event->kind == FERRY_EVENT_ADMIT && event->block >= stages->end)
        stages->end = event->block + 1;
    /* A program that fits never pays for the records. */
    if (!stages->ranges.now)
        return;
    if (event->kind == FERRY_EVENT_FREE) {
        stages->blocks[event->block] =
            (struct stage_block){.has_been_traded = stages->blocks[event->block].has_been_traded};
        stages->ranges.blocks[event->block] = (struct range_block){0};
    } else if (event->kind == FERRY_EVENT_ADMIT) {
        stages->blocks[event->block].is_displaced = false;
    } else if (event->kind == FERRY_EVENT_REMOVE) {
        stages->blocks[event->block].is_visitor = false;
    }
}

bool stages_has_displaced(const struct stages *stages, ferry_block block)
{
    return stages->ranges.now < stages->trading_until && stages->blocks[block].is_displaced;
}

/* ---- What launches of a shape have shown ---- */

/* The shape's record, or else the one that is least missed. */
static struct shape *slot_for(struct stages *stages, uint64_t key)
{
    struct shape *set = &stages->shapes[key % (SHAPES / SHAPE_WAYS) * SHAPE_WAYS];
    struct shape *oldest = set;
    for (struct shape *shape = set; shape < set + SHAPE_WAYS; shape++) {
        if (shape->key == key)
            return shape;
        if (shape->seen_at < oldest->seen_at)
            oldest = shape;
    }
    return oldest;
}

/* NULL unless one has been timed on the host. */
static struct shape *find_shape(struct stages *stages, uint64_t key)
{
    struct shape *shape = slot_for(stages, key);
    return key && shape->key == key ? shape : NULL;
}

/* Before the first trade, this is all of the time, and so a hope. */
static double saving(const struct shape *shape, uint32_t blocks)
{
    const double saved = (double)shape->host_time - (double)shape->traded_time;
    return saved > 0 ? saved * blocks / shape->host_blocks : 0;
}

static double price(const struct stages *stages, uint32_t blocks)
{
    return stages->payoff * stages->cost * (blocks + OVERHEAD_BLOCKS);
}

static bool trades(const struct stages *stages, const struct shape *shape)
{
    return shape && saving(shape, shape->host_blocks) > price(stages, shape->host_blocks);
}

static void note_host_time(struct stages *stages, uint64_t key, uint32_t blocks, uint64_t time)
{
    struct shape *shape = slot_for(stages, key);
    if (shape->key != key)
        *shape = (struct shape){.key = key, .seen_at = stages->ranges.now, .interval = 1};
    shape->host_time = time;
    shape->host_blocks = blocks;
    if (shape->interval < LONGEST_INTERVAL)
        shape->interval *= BACK_OFF;
    else
        shape->traded_time = 0;
    shape->launches_left = shape->interval;
    /* Checking a trade means doing without it once, which is dear. */
    if (trades(stages, shape))
        shape->launches_left *= BACK_OFF;
    else
        shape->quickest = 0;
}

static void note_traded_time(struct stages *stages, struct shape *shape, uint64_t time)
{
    shape->traded_time = time;
    if (!trades(stages, shape) && shape->launches_left > shape->interval)
        shape->launches_left = shape->interval;
    /* It has far less to do than before, so it may no longer read anything twice. */
    if (time < shape->quickest / 4)
        shape->launches_left = 0;
    if (!shape->quickest || time < shape->quickest)
        shape->quickest = time;
}

/* One trade can be far slower than the rest, so the cost rises step by step. */
static void note_cost(struct stages *stages, const struct plan *plan, uint64_t time)
{
    double cost = (double)time / (plan->brought + OVERHEAD_BLOCKS);
    if (plan->is_cold && cost > stages->cost)
        cost = cost / COLD_SLOWDOWN > stages->cost ? cost / COLD_SLOWDOWN : stages->cost;
    stages->cost = cost < 2 * stages->cost ? cost : 2 * stages->cost;
}

/* ---- Choosing what to do for a launch ---- */

static uint32_t count_on_host(const struct stages *stages, const struct plan *plan)
{
    uint32_t count = 0;
    for (const struct range *range = plan->ranges; range < plan->ranges + plan->count; range++)
        for (ferry_block block = range->first; block < range->end; block++)
            count += stages->pager->can_admit(stages->pager, block);
    return count;
}

static void note_shape(struct stages *stages, struct range range, uint64_t key)
{
    const bool is_trading = trades(stages, find_shape(stages, key));
    const uint64_t now = stages->ranges.now;
    uint64_t replaced = 0;
    for (struct stage_block *block = &stages->blocks[range.first];
         block < &stages->blocks[range.end]; block++) {
        if (block->shape == key)
            continue;
        if (is_trading || block->shape == replaced ||
            !trades(stages, find_shape(stages, block->shape))) {
            replaced = block->shape;
            block->shape = key;
        }
    }
    const uint64_t until = now + 2 * stages->ranges.blocks[range.first].pointed_gap + 1;
    if (is_trading && until > stages->trading_until)
        stages->trading_until = until;
}

/* Keeps as many of the ranges as could be resident together. */
static void start_plan(struct stages *stages, const ferry_launch_info *launch, struct plan *plan)
{
    const size_t found = ranges_note_launch(&stages->ranges, launch, plan->ranges);
    uint32_t room = stages->pager->frames;
    plan->shape = launch->shape;
    plan->since = stages->ranges.now;
    plan->count = plan->brought = 0;
    plan->is_cold = false;
    for (const struct range *range = plan->ranges; launch->shape && range < plan->ranges + found;
         range++) {
        note_shape(stages, *range, launch->shape);
        if (range->end - range->first > room)
            continue;
        room -= range->end - range->first;
        plan->count++;
        if (range->used_before < plan->since)
            plan->since = range->used_before;
    }
    plan->on_host = count_on_host(stages, plan);
}

/* Without trades, a cost that was measured too high would never be corrected. */
static bool doubts_the_cost(struct stages *stages, double saved, uint32_t blocks)
{
    const double first_cost = FIRST_COST * (double)stages->pager->block_size;
    if (saved * stages->cost <= price(stages, blocks) * first_cost ||
        ++stages->refusals < stages->refusals_allowed)
        return false;
    stages->refusals = 0;
    stages->refusals_allowed *= stages->refusals_allowed < LONGEST_INTERVAL ? BACK_OFF : 1;
    return true;
}

/* Data that is read once is worth the frames of idle data, once it has lost two trades' time. */
static bool has_earned_idle_frames(struct stages *stages, struct plan *plan, double saved)
{
    struct stage_block *longest = &stages->blocks[plan->ranges[plan->count - 1].first];
    if (longest->lost == 0)
        longest->losing_since = plan->since;
    longest->lost += saved;
    if (longest->lost < 2 * price(stages, plan->on_host))
        return false;
    longest->lost = 0;
    plan->since = longest->losing_since;
    uint32_t idle = 0;
    for (ferry_block block = 0; block < stages->end; block++)
        idle += ranges_is_idle(&stages->ranges, block, plan->since) &&
                stages->pager->is_resident(stages->pager, block);
    return 2 * idle >= plan->on_host;
}

bool stages_wants_time(struct stages *stages, const ferry_launch_info *launch)
{
    struct plan *plan = &stages->next;
    if (stages->payoff == 0)
        return false;
    start_plan(stages, launch, plan);
    stages->tries += stages->tries < MOST_TRIES && stages->ranges.now % LONGEST_INTERVAL == 0;
    if (plan->on_host <= stages->pager->free_frames(stages->pager))
        return false;

    struct shape *shape = find_shape(stages, plan->shape);
    const double saved = shape ? saving(shape, plan->on_host) : 0;
    const bool pays = saved > price(stages, plan->on_host);
    plan->action = TIME_ON_HOST;
    if (!shape)
        return stages->tries;
    shape->seen_at = stages->ranges.now;
    if (stages->tries &&
        (!shape->launches_left || (!pays && plan->on_host / 4 > shape->host_blocks)))
        return true;
    shape->launches_left -= shape->launches_left > 0;
    plan->action = pays || doubts_the_cost(stages, saved, plan->on_host) ? TRADE : TAKE_IDLE_FRAMES;
    return plan->action == TRADE || has_earned_idle_frames(stages, plan, saved);
}

/* ---- Trading ---- */

/* From the last to lose its frame to the first. */
enum rank {
    SPARED,
    USED_OFTEN,
    BUSY, /* running work has it, which the launch would have to wait for */
    RESIDENT,
    VISITOR,
    CHEAP_ON_HOST,
    IDLE,
};

struct victim {
    enum rank rank;
    uint64_t order; /* within the rank, the highest goes first: mostly, when it is next used */
};

static struct victim judge(struct stages *stages, const struct plan *plan, ferry_block block)
{
    const struct stage_block *record = &stages->blocks[block];
    const struct range_block *use = &stages->ranges.blocks[block];
    const uint64_t now = stages->ranges.now;
    if (record->spared_at == now)
        return (struct victim){SPARED, 0};
    if (ranges_is_idle(&stages->ranges, block, plan->since))
        return (struct victim){IDLE, now - use->used_at};
    if (plan->action == TAKE_IDLE_FRAMES)
        return (struct victim){SPARED, 0};

    /* Far more often than the newcomer, as activations are. */
    if (use->gap && 2 * use->gap < now - plan->since)
        return (struct victim){USED_OFTEN, use->used_at + use->gap};
    if (!stages->pager->can_evict(stages->pager, block))
        return (struct victim){BUSY, now - use->used_at};

    const struct shape *shape = find_shape(stages, record->shape);
    const bool is_cheap = record->shape == READ_ONCE || (shape && !trades(stages, shape));
    const enum rank rank = is_cheap ? CHEAP_ON_HOST : record->is_visitor ? VISITOR : RESIDENT;
    return (struct victim){rank, use->used_at + use->gap};
}

static bool goes_before(struct victim one, struct victim other)
{
    return one.rank > other.rank || (one.rank == other.rank && one.order > other.order);
}

/* By the block that should stay longest. Moves *block on to the next span. */
static struct victim judge_span(struct stages *stages, const struct plan *plan, ferry_block *block)
{
    struct victim verdict = {SPARED, 0};
    bool has_resident = false;
    for (const ferry_block end = ranges_span_around(&stages->ranges, *block).end; *block < end;
         ++*block) {
        if (!stages->pager->is_resident(stages->pager, *block))
            continue;
        const struct victim victim = judge(stages, plan, *block);
        verdict = !has_resident || goes_before(verdict, victim) ? victim : verdict;
        has_resident = true;
    }
    return verdict;
}

static void note_move(struct stage_block *record, struct plan *plan)
{
    plan->is_cold |= !record->has_been_traded;
    record->has_been_traded = true;
}

/* Takes from one run of spans, because long runs are the quickest to remap. Returns what is left.
 */
static uint32_t take_run(struct stages *stages, struct plan *plan, uint32_t wanted)
{
    struct victim best = {SPARED, 0};
    ferry_block block = 0;
    for (ferry_block first = 0, end = 0; first < stages->end; first = end) {
        const struct victim victim = judge_span(stages, plan, &end);
        if (goes_before(victim, best)) {
            best = victim;
            block = first;
        }
    }
    if (best.rank == SPARED)
        return 0;
    for (ferry_block end = block;
         wanted && block < stages->end && !goes_before(best, judge_span(stages, plan, &end));) {
        for (; block < end; block++) {
            stages->blocks[block].spared_at = stages->ranges.now;
            if (!stages->pager->take_frame(stages->pager, block))
                continue;
            stages->blocks[block].is_displaced = best.rank != IDLE;
            note_move(&stages->blocks[block], plan);
            wanted -= wanted > 0;
        }
    }
    return wanted;
}

/* Returns how many blocks are left out. */
static uint32_t give_frames(struct stages *stages, struct plan *plan)
{
    const ferry_pager *pager = stages->pager;
    uint32_t left_out = 0;
    for (const struct range *range = plan->ranges; range < plan->ranges + plan->count; range++) {
        for (ferry_block block = range->first; block < range->end; block++) {
            struct stage_block *record = &stages->blocks[block];
            if (pager->can_admit(pager, block) && pager->give_frame(pager, block)) {
                record->is_visitor = plan->action == TRADE;
                plan->brought++;
                note_move(record, plan);
            }
            left_out += pager->can_admit(pager, block);
            record->spared_at = stages->ranges.now;
        }
    }
    return left_out;
}

static void carry_out(struct stages *stages, struct plan *plan)
{
    for (uint32_t wanted = give_frames(stages, plan); wanted;)
        wanted = take_run(stages, plan, wanted);
    give_frames(stages, plan);
}

/* ---- Launches that name their ranges ---- */

static void add_to_plan(struct plan *plan, struct range range)
{
    plan->ranges[plan->count++] = range;
    if (range.used_before < plan->since)
        plan->since = range.used_before;
}

static int by_crossings(const void *one, const void *other)
{
    const ferry_operand *first = one;
    const ferry_operand *second = other;
    if (first->crossings != second->crossings)
        return first->crossings > second->crossings ? -1 : 1;
    return (first->start > second->start) - (first->start < second->start);
}

static void place_named_ranges(struct stages *stages, const ferry_launch_info *launch)
{
    const size_t count = launch->operand_count < MOST_RANGES ? launch->operand_count : MOST_RANGES;
    ferry_operand operands[MOST_RANGES];
    qsort(memcpy(operands, launch->operands, count * sizeof *operands), count, sizeof *operands,
          by_crossings);

    const uint64_t now = ++stages->ranges.now;
    struct plan reread = {.action = TRADE, .since = now};
    struct plan read_once = {.action = TAKE_IDLE_FRAMES, .since = now};
    uint32_t room = stages->pager->frames;
    for (const ferry_operand *operand = operands; operand < operands + count; operand++) {
        struct range range = ranges_note_operand(&stages->ranges, operand);
        const bool is_reread = operand->crossings > 1 && stages->payoff != 0;
        /* What does not fit is always the same part, which then keeps its host mapping. */
        for (ferry_block block = range.first; block < range.end; block++) {
            struct stage_block *record = &stages->blocks[block];
            if (record->spared_at == now)
                continue;
            if (!room) {
                range.end = block;
                break;
            }
            room--;
            record->spared_at = now;
            record->shape = is_reread ? 0 : READ_ONCE;
        }
        add_to_plan(is_reread ? &reread : &read_once, range);
    }
    carry_out(stages, &reread);
    read_once.on_host = give_frames(stages, &read_once);
    const double lost = CROSSING_COST * (double)stages->pager->block_size * read_once.on_host;
    if (read_once.on_host && has_earned_idle_frames(stages, &read_once, lost))
        carry_out(stages, &read_once);
}

void stages_place_plain(struct stages *stages, const ferry_launch_info *launch)
{
    if (launch->operand_count) {
        place_named_ranges(stages, launch);
    } else if (launch->is_timed) {
        stages->running = stages->next;
        if (stages->running.action != TIME_ON_HOST)
            carry_out(stages, &stages->running);
    }
}

void stages_note_time(struct stages *stages, const ferry_launch_time *time)
{
    const struct plan *plan = &stages->running;
    struct shape *shape = find_shape(stages, plan->shape);
    /* Other rules may have moved some of it. */
    const uint32_t on_host = count_on_host(stages, plan);
    if (plan->brought)
        note_cost(stages, plan, time->preparing);
    /* Either bound errs towards a smaller saving. One that outlasts the wait shows none. */
    if (plan->brought && shape)
        note_traded_time(stages, shape, time->most);
    else if (on_host)
        note_host_time(stages, plan->shape, on_host, time->least);
    stages->tries -= plan->action == TIME_ON_HOST && stages->tries;
}

void stages_place_operands(struct stages *stages, const ferry_operand *operands, size_t count)
{
    for (const ferry_operand *operand = operands; stages->ranges.now && operand < operands + count;
         operand++)
        note_shape(stages, ranges_note_operand(&stages->ranges, operand),
                   operand->written || operand->crossings > 1 ? 0 : READ_ONCE);
}
