/*
 * LRU misses on every block of a loop that is larger than the budget. This policy keeps most frames
 * for the blocks that got them first, and streams the rest of the loop through a small passage.
 *
 * A block earns its way into the kept part by being used twice while some kept block was not used
 * at all, as in LIRS (Jiang and Zhang, 2002). In a steady loop that never happens, and after the
 * program moves on to other data it happens as soon as the kept block is overdue. A block
 * with heavy traffic need not wait for that.
 *
 * The passage grows when blocks are missed again just after leaving it, which means that the
 * kernel's warps are spread over more than it holds, and shrinks slowly otherwise.
 */
#include "all.h"
#include "list.h"

#include <stdlib.h>

/* The passage while it needs no room for blocks in transit. */
#define LEAST_PASSAGE 4
#define LONG_STREAK 4
#define MOST_SKIPS 16
#define HOT 6 /* blocks' worth of traffic */

enum part {
    ABSENT,
    PASSAGE,
    KEPT,
    PARTS
};

struct history {
    uint32_t launch;     /* of its last use, or 0 */
    uint32_t missed_in;  /* the launch of its last miss, or 0 once it is admitted */
    uint32_t evicted_at; /* the count of evictions then, or 0 if it left for another reason */
    int32_t gap;         /* the most launches between two of its uses */
    uint32_t streak;     /* its latest uses that each came much sooner than that */
    enum part part;
    bool is_hot;
    bool is_small;    /* its allocation, at its last use */
    bool is_promised; /* a place among the kept, since it last came */
};

struct keeper {
    const ferry_pager *pager;
    struct list parts[PARTS];
    struct list_link *links;
    uint32_t extra_passage; /* frames, beyond those in transit */
    uint32_t evictions;
    uint32_t small_kept; /* kept blocks of small allocations */
    uint32_t promised;   /* places among the kept, to blocks that are on their way */
    uint32_t wide_until; /* the first launch that needs no room for blocks in transit */
    uint64_t newest_launch;
    uint32_t launch; /* of the last miss or use */
    struct history blocks[];
};

static void destroy(void *state)
{
    struct keeper *keeper = state;
    free(keeper->links);
    free(keeper);
}

static void *create(const ferry_pager *pager, const double *parameters)
{
    (void)parameters;
    struct keeper *keeper = calloc(1, sizeof *keeper + pager->blocks * sizeof *keeper->blocks);
    if (!keeper)
        return NULL;
    keeper->pager = pager;
    keeper->links = calloc(pager->blocks, sizeof *keeper->links);
    keeper->parts[PASSAGE] = keeper->parts[KEPT] = list_empty(keeper->links);
    if (keeper->links)
        return keeper;
    destroy(keeper);
    return NULL;
}

static void take_out(struct keeper *keeper, ferry_block block)
{
    const enum part part = keeper->blocks[block].part;
    keeper->small_kept -= part == KEPT && keeper->blocks[block].is_small;
    if (part != ABSENT)
        list_remove(&keeper->parts[part], block);
    keeper->blocks[block].part = ABSENT;
}

static void put_in(struct keeper *keeper, ferry_block block, enum part part)
{
    struct history *history = &keeper->blocks[block];
    ferry_block first;
    ferry_block end;
    keeper->pager->allocation(keeper->pager, block, &first, &end);
    history->is_small = end - first <= keeper->pager->frames / 4;
    history->part = part;
    keeper->small_kept += part == KEPT && history->is_small;
    list_add_newest(&keeper->parts[part], block);
}

static uint32_t kept_limit(const struct keeper *keeper)
{
    const uint32_t transit = keeper->pager->transit_frames;
    const bool is_wide = keeper->launch < keeper->wide_until || transit < LEAST_PASSAGE;
    return keeper->pager->frames - (is_wide ? transit : LEAST_PASSAGE) - keeper->extra_passage;
}

static void demote_oldest(struct keeper *keeper)
{
    const ferry_block block = keeper->parts[KEPT].oldest;
    take_out(keeper, block);
    list_add_oldest(&keeper->parts[PASSAGE], block);
    keeper->blocks[block].part = PASSAGE;
}

/*
 * Makes the oldest kept block one that is likely to be cool, and returns whether it found any. Kept
 * blocks are leased and so uncounted. The best guess is that small allocations are the busy ones,
 * unless they are most of what is kept. Age says the opposite: a leased block reports only its
 * first use in a launch, so the busiest look the oldest.
 */
static bool find_cool(struct keeper *keeper)
{
    struct list *kept = &keeper->parts[KEPT];
    const bool spares_small = keeper->small_kept <= kept->length / 2;
    for (uint32_t skips = 0; kept->length;) {
        const ferry_block oldest = kept->oldest;
        const struct history *history = &keeper->blocks[oldest];
        const bool is_spared = spares_small && history->is_small;
        if (!is_spared && (!history->is_hot || skips++ == MOST_SKIPS))
            return !history->is_hot;
        list_remove(kept, oldest);
        list_add_newest(kept, oldest);
    }
    return false;
}

static void resize_passage(struct keeper *keeper, const ferry_event *event)
{
    if (event->launch > keeper->newest_launch) {
        keeper->newest_launch = event->launch;
        keeper->extra_passage -= (keeper->extra_passage + 7) / 8;
    }
    const uint32_t most = keeper->pager->frames / 4;
    const uint32_t evicted_at = keeper->blocks[event->block].evicted_at;
    const bool left_too_soon = event->kind == FERRY_EVENT_ADMIT &&
                               event->cause == FERRY_CAUSE_FAULT &&
                               keeper->blocks[event->block].launch == (uint32_t)event->launch &&
                               evicted_at && keeper->evictions - evicted_at < most;
    if (left_too_soon && keeper->extra_passage < most && kept_limit(keeper) > 1)
        keeper->extra_passage++;
    if (keeper->parts[KEPT].length > kept_limit(keeper)) {
        find_cool(keeper);
        demote_oldest(keeper);
    }
}

/* Whether the block deserves the place of the kept block that has gone longest without use. */
static bool deserves_keeping(const struct keeper *keeper, ferry_block block, uint32_t launch)
{
    uint32_t previous_use = keeper->blocks[block].launch;
    /* The launch that is running may just not have reached the rival yet. */
    previous_use -= previous_use == launch;
    const ferry_block rival = keeper->parts[KEPT].oldest;
    const uint32_t rival_use = keeper->blocks[rival].launch;
    /* A rival that is only waiting its usual turn yields only to a streak. */
    const bool yields = (int32_t)(launch - rival_use) > keeper->blocks[rival].gap ||
                        keeper->blocks[block].streak >= LONG_STREAK;
    return yields && previous_use && (int32_t)(previous_use - rival_use) > 0;
}

static void date_use(struct history *history, uint32_t launch)
{
    if (launch != history->launch)
        history->streak =
            (int32_t)(launch - history->launch) < history->gap / 2 ? history->streak + 1 : 0;
    history->launch = launch;
}

/* Brings the block's history up to this launch. A miss that no admission followed was a use. */
static void catch_up(struct keeper *keeper, ferry_block block, uint32_t launch)
{
    struct history *history = &keeper->blocks[block];
    if (history->missed_in && history->missed_in != launch)
        date_use(history, history->missed_in);
    const int32_t gap = (int32_t)(launch - history->launch);
    if (history->launch && gap > history->gap)
        history->gap = gap;
}

static bool has_heavy_traffic(const struct keeper *keeper, ferry_block block)
{
    return keeper->pager->traffic(keeper->pager, block) >= HOT * keeper->pager->block_size;
}

/* Whether the block is hot, and a kept one can make way for it. */
static bool is_hotter(struct keeper *keeper, ferry_block block)
{
    if (keeper->parts[KEPT].length < kept_limit(keeper) || !has_heavy_traffic(keeper, block))
        return false;
    keeper->blocks[block].is_hot = true;
    return find_cool(keeper);
}

/* A promise lapses with its launch, since the block may never come. */
static uint32_t enter_launch(struct keeper *keeper, const ferry_event *event)
{
    if (keeper->launch != (uint32_t)event->launch)
        keeper->promised = 0;
    return keeper->launch = (uint32_t)event->launch;
}

/* Blocks that come ahead of need, or by their traffic, come in numbers and need room to. */
static void note_arrival(struct keeper *keeper, const ferry_event *event)
{
    struct history *history = &keeper->blocks[event->block];
    if (!history->is_promised &&
        (event->cause < FERRY_CAUSE_FAULT || has_heavy_traffic(keeper, event->block)))
        keeper->wide_until = keeper->launch + 2;
    keeper->promised -= keeper->promised > 0;
    history->is_promised = false;
}

static void use(struct keeper *keeper, const ferry_event *event)
{
    const struct list *kept = &keeper->parts[KEPT];
    struct history *history = &keeper->blocks[event->block];
    const uint32_t launch = enter_launch(keeper, event);
    if (event->kind == FERRY_EVENT_ADMIT)
        note_arrival(keeper, event);
    const bool insists = event->cause == FERRY_CAUSE_REQUEST ||
                         (history->part != KEPT && is_hotter(keeper, event->block));
    /* The passage keeps its order of arrival, or used blocks would outlive those fetched ahead. */
    if (history->part == PASSAGE && !insists && history->launch == launch)
        return;
    catch_up(keeper, event->block, launch);
    resize_passage(keeper, event);
    const bool was_kept = history->part == KEPT;
    take_out(keeper, event->block);

    if (!was_kept && kept->length >= kept_limit(keeper) && kept->length &&
        (insists || deserves_keeping(keeper, event->block, launch)))
        demote_oldest(keeper);
    put_in(keeper, event->block, was_kept || kept->length < kept_limit(keeper) ? KEPT : PASSAGE);
    date_use(history, launch);
    history->missed_in = 0;
}

static void miss(struct keeper *keeper, const ferry_event *event)
{
    catch_up(keeper, event->block, enter_launch(keeper, event));
    keeper->blocks[event->block].missed_in = keeper->launch;
}

static void observe(void *state, const ferry_event *event)
{
    struct keeper *keeper = state;
    if (event->kind == FERRY_EVENT_ADMIT || event->kind == FERRY_EVENT_HIT) {
        use(keeper, event);
    } else if (event->kind == FERRY_EVENT_MISS) {
        miss(keeper, event);
    } else if (event->kind == FERRY_EVENT_REMOVE) {
        take_out(keeper, event->block);
        keeper->blocks[event->block].evicted_at =
            event->cause == FERRY_CAUSE_EVICTION ? ++keeper->evictions : 0;
    } else if (event->kind == FERRY_EVENT_FREE) {
        keeper->blocks[event->block] = (struct history){0};
    }
}

static ferry_block choose_victim(void *state)
{
    const struct keeper *keeper = state;
    return list_oldest_evictable(&keeper->parts[PASSAGE], keeper->pager);
}

static bool will_keep(void *state, ferry_block block)
{
    struct keeper *keeper = state;
    if (keeper->blocks[block].part != ABSENT)
        return keeper->blocks[block].part == KEPT;

    /* Many blocks ask before any arrives, so each place is promised to only one. */
    const uint32_t kept = keeper->parts[KEPT].length;
    catch_up(keeper, block, keeper->launch);
    if (kept + keeper->promised >= kept_limit(keeper)) {
        if (!kept || !deserves_keeping(keeper, block, keeper->launch))
            return false;
        demote_oldest(keeper);
    }
    keeper->promised++;
    keeper->blocks[block].is_promised = true;
    return true;
}

const ferry_policy policy_evict_default = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_EVICT,
    .name = "default",
    .summary = "keeps a fixed part of an oversized loop resident, and streams the rest",
    .create = create,
    .destroy = destroy,
    .observe = observe,
    .choose_victim = choose_victim,
    .will_keep = will_keep,
};
