/* A plug-in that gives arbitrary advice at every chance. The build chooses its kind. */
#include "support/kernels.h"

#include <ferry/policy.h>

#ifndef KIND
#define KIND FERRY_POLICY_EVICT
#endif

static const ferry_pager *nonsense_pager;
static size_t nonsense_calls;

static void *create_nonsense(const ferry_pager *pager, const double *parameters)
{
    (void)parameters;
    nonsense_pager = pager;
    return &nonsense_calls;
}

/* Blocks in use, free blocks, blocks beyond the arena, and none. */
static ferry_block any_number(void *calls)
{
    const uint32_t word = pattern_word(1, ++*(size_t *)calls);
    const ferry_block choices[] = {word / 4 % 32, word / 4 % 64, word, FERRY_NO_BLOCK};
    return choices[word % 4];
}

static void fetch_anything(void *calls, const ferry_event *event)
{
    const ferry_pager *pager = nonsense_pager;
    ferry_block first;
    ferry_block end;
    pager->allocation(pager, any_number(calls), &first, &end);
    if (pager->is_resident(pager, any_number(calls)) && !pager->can_evict(pager, any_number(calls)))
        pager->fetch(pager, event->block);
    pager->fetch(pager, any_number(calls));
    pager->evict(pager, any_number(calls) + pager->usage(pager, any_number(calls)).accesses);
}

static void predict_anything(void *calls, const ferry_block *misses, size_t count)
{
    for (size_t index = 0; index < count; index++)
        nonsense_pager->fetch(nonsense_pager, misses[index] + any_number(calls));
}

static bool keep_anything(void *calls, ferry_block block)
{
    return (any_number(calls) ^ block) & 4;
}

static ferry_placement place_anywhere_ahead(void *calls, ferry_block block)
{
    nonsense_pager->fetch(nonsense_pager, block);
    return (ferry_placement)((any_number(calls) ^ block) % 5);
}

static ferry_placement place_anywhere(void *calls, const ferry_event *miss)
{
    return place_anywhere_ahead(calls, miss->block);
}

static void prepare_anything(void *calls, const ferry_launch_info *launch)
{
    predict_anything(calls, launch->allocations, launch->allocation_count);
    nonsense_pager->keep_free(nonsense_pager, any_number(calls));
    nonsense_pager->limit_faults(nonsense_pager, any_number(calls) % 3);
}

static const ferry_policy nonsense = {
    .abi = FERRY_POLICY_ABI,
    .kind = KIND,
    .name = "nonsense",
    .create = create_nonsense,
    .observe = fetch_anything,
    .choose_victim = any_number,
    .will_keep = keep_anything,
    .predict = predict_anything,
    .prepare = prepare_anything,
    .place = place_anywhere,
    .place_ahead = place_anywhere_ahead,
};

FERRY_EXPORT_POLICY(nonsense);
