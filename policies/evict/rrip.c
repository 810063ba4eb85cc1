/*
 * Re-reference interval prediction (Jaleel et al., ISCA 2010). Each block has a value from 0, after
 * a hit, to 3. All values rise together until one is 3, and the lowest way with a 3 is emptied.
 *
 * Raising every value would take linear time. So a block is ranked by the count of rises at which
 * its value reaches 3, and then by its way.
 */
#include "all.h"
#include "events.h"
#include "ranking.h"
#include "scatter.h"

#include <stdlib.h>

#define DISTANT 3
#define BIMODAL_PERIOD 32
#define SAMPLE_PERIOD 32
#define DUEL_LIMIT 1023

enum mode {
    STATIC,
    BIMODAL,
    DYNAMIC,
};

struct rrip {
    const ferry_pager *pager;
    struct ranking ranking;
    enum mode mode;
    uint64_t rises;
    uint32_t bimodal_insertions;
    uint32_t duel; /* high when the static sample misses more */
    uint32_t free_count;
    uint32_t free_ways[];
};

static void destroy(void *state)
{
    struct rrip *rrip = state;
    ranking_destroy(&rrip->ranking);
    free(rrip);
}

static void *create(const ferry_pager *pager, const double *parameters)
{
    struct rrip *rrip = calloc(1, sizeof *rrip + pager->frames * sizeof *rrip->free_ways);
    if (!rrip)
        return NULL;
    rrip->pager = pager;
    rrip->mode = (enum mode)parameters[0];
    rrip->duel = DUEL_LIMIT / 2;
    if (ranking_init(&rrip->ranking, pager->blocks))
        return rrip;
    destroy(rrip);
    return NULL;
}

/* Two samples of the blocks each keep to one mode, and the rest follow the one that misses less. */
static enum mode duel(struct rrip *rrip, ferry_block block)
{
    const uint32_t sample = scatter(block) % SAMPLE_PERIOD;
    if (sample == STATIC)
        rrip->duel += rrip->duel < DUEL_LIMIT;
    else if (sample == BIMODAL)
        rrip->duel -= rrip->duel > 0;
    else
        return rrip->duel > DUEL_LIMIT / 2 ? BIMODAL : STATIC;
    return (enum mode)sample;
}

static unsigned value_on_arrival(struct rrip *rrip, ferry_block block)
{
    const enum mode mode = rrip->mode == DYNAMIC ? duel(rrip, block) : rrip->mode;
    return mode == BIMODAL && ++rrip->bimodal_insertions % BIMODAL_PERIOD ? DISTANT : DISTANT - 1;
}

static uint32_t way_of(const struct rrip *rrip, ferry_block block)
{
    return (uint32_t)(rrip->ranking.entries[rrip->ranking.places[block]].key % rrip->pager->frames);
}

static void set_value(struct rrip *rrip, ferry_block block, uint32_t way, unsigned value)
{
    ranking_set(&rrip->ranking, block, (rrip->rises + DISTANT - value) * rrip->pager->frames + way);
}

static void observe(void *state, const ferry_event *event)
{
    struct rrip *rrip = state;
    const ferry_block block = event->block;
    if (event->kind == FERRY_EVENT_ADMIT) {
        const uint32_t way =
            rrip->free_count ? rrip->free_ways[--rrip->free_count] : rrip->ranking.count;
        set_value(rrip, block, way, is_reprieve(event) ? 0 : value_on_arrival(rrip, block));
    } else if (event->kind == FERRY_EVENT_REMOVE) {
        rrip->free_ways[rrip->free_count++] = way_of(rrip, block);
        ranking_remove(&rrip->ranking, block);
    } else if (is_reuse(event)) {
        set_value(rrip, block, way_of(rrip, block), 0);
    }
}

static ferry_block choose_victim(void *state)
{
    struct rrip *rrip = state;
    const struct ranked *victim = ranking_lowest_evictable(&rrip->ranking, rrip->pager);
    if (!victim)
        return FERRY_NO_BLOCK;
    if (rrip->rises < victim->key / rrip->pager->frames)
        rrip->rises = victim->key / rrip->pager->frames;
    return victim->block;
}

const ferry_policy policy_evict_rrip = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_EVICT,
    .name = "rrip",
    .summary = "predicts how soon each block is used again, and expects little of new ones",
    .parameters = {{"mode", "0: SRRIP, 1: BRRIP, 2: DRRIP, which picks between them", DYNAMIC,
                    STATIC, DYNAMIC}},
    .create = create,
    .destroy = destroy,
    .observe = observe,
    .choose_victim = choose_victim,
};
