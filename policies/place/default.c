/*
 * A migration pays if kernels use most of a block's worth before it leaves. One that does not, and
 * whose block the same launch then misses again, is thrashing. As that mounts in an allocation, its
 * blocks have to earn a frame by traffic over the link, so what is resident stays and only the
 * hottest of the rest come in. Migrations that pay bring the price down again.
 *
 * Even one that pays gains nothing if the block is used about once and leaves: the same bytes cross
 * the link either way. Where an allocation's stays are that light, its blocks come only to be kept.
 */
#include "all.h"

#include <stdlib.h>

/* Waste is counted in migrations. Past the onset the price doubles at each step, from one block. */
#define ONSET 8
#define STEP 2
#define DOUBLINGS 3

struct record {
    uint32_t admitted_in, missed_in; /* launches */
    uint32_t earlier_traffic;        /* before that miss's launch; it may wrap */
    bool unpaid;                     /* its last stay, until that is counted */
    uint16_t waste, light;           /* for an allocation, at its first block */
};

struct ledger {
    const ferry_pager *pager;
    uint64_t heavy; /* the traffic in one launch that is worth a passing stay */
    struct record blocks[];
};

static void *create(const ferry_pager *pager, const double *parameters)
{
    struct ledger *ledger = calloc(1, sizeof *ledger + pager->blocks * sizeof(struct record));
    if (ledger)
        *ledger = (struct ledger){pager, (uint64_t)(parameters[0] * (double)pager->block_size)};
    return ledger;
}

static struct record *allocation_around(struct ledger *ledger, ferry_block block)
{
    ferry_block first;
    ferry_block end;
    ledger->pager->allocation(ledger->pager, block, &first, &end);
    return &ledger->blocks[first];
}

static void judge_stay(struct ledger *ledger, const ferry_event *eviction)
{
    const ferry_pager *pager = ledger->pager;
    struct record *block = &ledger->blocks[eviction->block];
    struct record *allocation = allocation_around(ledger, eviction->block);
    /* A block that merely sat for many launches has not paid for that. */
    const int32_t launches = (int32_t)((uint32_t)eviction->launch - block->admitted_in);
    const uint64_t traffic = pager->traffic(pager, eviction->block) / (launches > 1 ? launches : 1);
    if (traffic < ledger->heavy)
        allocation->light += allocation->light < 2 * ONSET;
    else
        allocation->light -= allocation->light > 0;
    block->unpaid = traffic <= pager->block_size / 8 * 5;
    allocation->waste -= !block->unpaid && allocation->waste > 0;
}

static void observe(void *state, const ferry_event *event)
{
    struct ledger *ledger = state;
    if (event->kind == FERRY_EVENT_ADMIT) {
        struct record *block = &ledger->blocks[event->block];
        block->admitted_in = (uint32_t)event->launch;
        block->earlier_traffic = 0;
        block->unpaid = false;
    } else if (event->cause == FERRY_CAUSE_EVICTION) {
        judge_stay(ledger, event);
    } else if (event->kind == FERRY_EVENT_FREE) {
        ledger->blocks[event->block] = (struct record){0};
    }
}

/* Fewer than this may be only the frames that were freed ahead of need. */
static bool has_room(const ferry_pager *pager)
{
    return pager->free_frames(pager) > pager->transit_frames / 2;
}

/* The traffic of this launch or, at its first miss, of the last one that used the block. */
static uint32_t recent_traffic(struct record *block, uint32_t launch, uint64_t traffic)
{
    const uint32_t recent = (uint32_t)traffic - block->earlier_traffic;
    if (block->missed_in != launch)
        block->earlier_traffic = (uint32_t)traffic;
    block->missed_in = launch;
    return recent;
}

/* Every block gets one stay in which to show its use. */
static ferry_placement place_ahead(void *state, ferry_block block)
{
    struct ledger *ledger = state;
    if (!ledger->blocks[block].admitted_in || has_room(ledger->pager))
        return FERRY_MIGRATE;
    return allocation_around(ledger, block)->light >= ONSET ? FERRY_MIGRATE_TO_STAY : FERRY_MIGRATE;
}

static ferry_placement place(void *state, const ferry_event *miss)
{
    struct ledger *ledger = state;
    const ferry_pager *pager = ledger->pager;
    struct record *block = &ledger->blocks[miss->block];
    struct record *allocation = allocation_around(ledger, miss->block);
    const uint64_t traffic = pager->traffic(pager, miss->block);
    const uint32_t recent = recent_traffic(block, (uint32_t)miss->launch, traffic);
    /* The margin outlasts one turnover of the frames in transit, which may all have paid. */
    const uint32_t most = ONSET + DOUBLINGS * STEP + pager->transit_frames;
    allocation->waste +=
        block->unpaid && block->admitted_in == (uint32_t)miss->launch && allocation->waste < most;
    block->unpaid = false;

    if (allocation->waste >= ONSET && !has_room(pager)) {
        const uint32_t steps = (allocation->waste - ONSET) / STEP;
        if (traffic < (uint64_t)pager->block_size << (steps < DOUBLINGS ? steps : DOUBLINGS))
            return FERRY_ACCESS_REMOTELY;
    }
    return recent < ledger->heavy ? place_ahead(ledger, miss->block) : FERRY_MIGRATE;
}

const ferry_policy policy_place_default = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_PLACE,
    .name = "default",
    .summary = "migrates, but where that gains nothing, only the blocks with the most remote use",
    .parameters = {{"reuse", "uses of a block in one launch that are worth a passing stay", 4.5, 0,
                    1000}},
    .create = create,
    .destroy = free,
    .observe = observe,
    .place = place,
    .place_ahead = place_ahead,
};
