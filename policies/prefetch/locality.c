/* Zheng et al.'s locality prefetcher: the blocks just after the miss, and then the lowest. */
#include "all.h"
#include "census.h"

enum {
    BUDGET,
    AHEAD
};

static void predict(void *state, const ferry_block *misses, size_t count)
{
    struct census *census = state;
    const ferry_block first = misses[count - 1] + 1;
    const ferry_block end = first + (uint32_t)census->parameters[AHEAD];
    uint32_t spare = census_spare_budget(census, misses, count);
    spare = census_fetch_lowest(census, first, end, spare);
    spare = census_fetch_lowest(census, 0, first, spare);
    census_fetch_lowest(census, end, FERRY_NO_BLOCK, spare);
}

const ferry_policy policy_prefetch_locality = {
    .abi = FERRY_POLICY_ABI,
    .kind = FERRY_POLICY_PREFETCH,
    .name = "locality",
    .summary = "fills each batch with the blocks after its last miss, and then the lowest",
    .parameters = {[BUDGET] = CENSUS_BUDGET,
                   [AHEAD] = {"window", "blocks after the miss that come first", 8, 1, 65536}},
    .create = census_create,
    .destroy = census_destroy,
    .observe = census_observe,
    .predict = predict,
};
