#include "policies/rig.h"

struct simulator sim;

void open_all(const char *const names[POLICY_KINDS], uint32_t blocks, uint32_t frames)
{
    struct simulator_config config = {.blocks = blocks, .frames = frames};
    for (ferry_policy_kind kind = 0; kind < POLICY_KINDS; kind++)
        assert_ok(policy_choose(kind, names[kind], &config.policies[kind]));
    simulator_destroy(&sim);
    assert_ok(simulator_init(&sim, &config));
    simulator_allocate(&sim, 0, blocks);
}

void open_policies(const char *prefetch, const char *place, uint32_t blocks, uint32_t frames)
{
    open_all((const char *const[]){"lru", prefetch, place}, blocks, frames);
}

void open_prefetch(const char *prefetch, uint32_t blocks, uint32_t frames)
{
    open_policies(prefetch, "always", blocks, frames);
}

void open_place(const char *place, uint32_t blocks, uint32_t frames)
{
    open_policies("none", place, blocks, frames);
}

uint64_t resident_set(void)
{
    uint64_t set = 0;
    for (ferry_block block = 0; block < MIN(64, sim.pager.blocks); block++)
        set |= (uint64_t)sim.blocks[block].resident << block;
    return set;
}

void make_resident(uint64_t set)
{
    for (; set; set &= set - 1)
        simulator_request(&sim, (ferry_block)__builtin_ctzll(set));
}

uint64_t moved_by(ferry_block block)
{
    const uint64_t before = resident_set();
    simulator_access(&sim, block);
    return resident_set() & ~before;
}

uint64_t evicted_by(ferry_block block)
{
    const uint64_t before = resident_set();
    simulator_access(&sim, block);
    return before & ~resident_set();
}

bool is_remote(ferry_block block, ferry_usage usage)
{
    const uint64_t before = sim.counts.remote;
    simulator_batch(&sim, &(struct simulated_access){block, usage}, 1);
    return sim.counts.remote > before;
}
