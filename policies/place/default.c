/*
 * A migration pays if kernels use most of a block's worth before it leaves. One that does not, and
 * whose block the same launch then misses again, is thrashing. As that mounts in an allocation, its
 * blocks have to earn a frame by traffic over the link, so what is resident stays and only the
 * hottest of the rest come in. Migrations that pay bring the price down again.
 */
#include "all.h"

#include <stdlib.h>

/* Waste is counted in migrations. Past the onset the price doubles at each step, from one block. */
#define ONSET 8
#define STEP 2
#define DOUBLINGS 4

struct record {
    uint32_t unpaid_in; /* the launch that last migrated it, or 0 if that paid or is counted */
    uint32_t waste;     /* for an allocation, at its first block */
};

struct ledger {
    const ferry_pager *pager;
    struct record blocks[];
};

static void *create(const ferry_pager *pager, const double *parameters)
{
    (void)parameters;
    struct ledger *ledger = calloc(1, sizeof *ledger + pager->blocks * sizeof(struct record));
    if (ledger)
        ledger->pager = pager;
    return ledger;
}

static uint32_t *waste_around(struct ledger *ledger, ferry_block block)
{
    ferry_block first;
    ferry_block end;
    ledger->pager->allocation(ledger->pager, block, &first, &end);
    return &ledger->blocks[first].waste;
}

/* A block that merely sat for many launches has not paid for that. */
static void judge_stay(struct ledger *ledger, const ferry_event *eviction)
{
    const ferry_pager *pager = ledger->pager;
    struct record *block = &ledger->blocks[eviction->block];
    const uint32_t launches = (uint32_t)eviction->launch - block->unpaid_in;
    const uint64_t due = pager->block_size / 8 * 5 * ((int32_t)launches > 1 ? launches : 1);
    if (pager->traffic(pager, eviction->block) <= due)
        return;
    uint32_t *waste = waste_around(ledger, eviction->block);
    *waste -= *waste > 0;
    block->unpaid_in = 0;
}

static void observe(void *state, const ferry_event *event)
{
    struct ledger *ledger = state;
    if (event->kind == FERRY_EVENT_ADMIT)
        ledger->blocks[event->block].unpaid_in = (uint32_t)event->launch;
    else if (event->cause == FERRY_CAUSE_EVICTION)
        judge_stay(ledger, event);
    else if (event->kind == FERRY_EVENT_REMOVE)
        ledger->blocks[event->block].unpaid_in = 0;
    else if (event->kind == FERRY_EVENT_FREE)
        ledger->blocks[event->block] = (struct record){0};
}

static ferry_placement place(void *state, const ferry_event *miss)
{
    struct ledger *ledger = state;
    const ferry_pager *pager = ledger->pager;
    struct record *block = &ledger->blocks[miss->block];
    uint32_t *waste = waste_around(ledger, miss->block);
    /* The margin outlasts one turnover of the frames in transit, which may all have paid. */
    const uint32_t most = ONSET + DOUBLINGS * STEP + pager->transit_frames;
    *waste += block->unpaid_in == (uint32_t)miss->launch && *waste < most;
    block->unpaid_in = 0;

    /* Fewer than this may be only the frames that were freed ahead of need. */
    if (*waste < ONSET || pager->free_frames(pager) > pager->transit_frames / 2)
        return FERRY_MIGRATE;
    const uint32_t steps = (*waste - ONSET) / STEP;
    const uint64_t price = (uint64_t)pager->block_size << (steps < DOUBLINGS ? steps : DOUBLINGS);
    return pager->traffic(pager, miss->block) >= price ? FERRY_MIGRATE : FERRY_ACCESS_REMOTELY;
}

const ferry_policy policy_place_default = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_PLACE,
    .name = "default",
    .summary = "migrates, but where that thrashes, only the blocks with the most remote use",
    .create = create,
    .destroy = free,
    .observe = observe,
    .place = place,
};
