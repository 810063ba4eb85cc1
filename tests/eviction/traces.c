#include "traces.h"

#include "evict/scatter.h"

static uint32_t draws;

void start_empty(const char *policy, uint32_t frames)
{
    struct device_config config = {.blocks = BLOCKS, .frames = frames};
    assert_ok(policy_choose(FERRY_POLICY_EVICT, policy, &config.policies[FERRY_POLICY_EVICT]));
    open_device(config, MAX(frames / 8, 1));
    draws = BLOCKS;
}

void start(const char *policy, uint32_t frames)
{
    start_empty(policy, frames);
    device_allocate(device, 0, BLOCKS);
}

unsigned misses_on_trace(const ferry_block *trace, size_t count)
{
    unsigned misses = 0;
    for (size_t index = 0; index < count; index++)
        misses += read_block(trace[index]);
    return misses;
}

unsigned misses_in_pass(ferry_block first, ferry_block count)
{
    unsigned misses = 0;
    next_launch(NULL);
    for (ferry_block block = first; block < first + count; block++)
        misses += read_block(block);
    return misses;
}

uint32_t residents(ferry_block first)
{
    uint32_t mask = 0;
    for (uint32_t leaf = 0; leaf < CHUNK; leaf++)
        mask |= (uint32_t)is_resident(first + leaf) << leaf;
    return mask;
}

uint32_t draw(uint32_t limit)
{
    return scatter(draws++) % limit;
}
