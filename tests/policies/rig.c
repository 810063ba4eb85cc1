#include "policies/rig.h"

void open_all(const char *const names[FERRY_POLICY_PLAIN], uint32_t blocks, uint32_t frames)
{
    struct device_config config = {.blocks = blocks, .frames = frames};
    for (ferry_policy_kind kind = 0; kind < FERRY_POLICY_PLAIN; kind++)
        assert_ok(policy_choose(kind, names[kind], &config.policies[kind]));
    open_device(config, 0);
    device_allocate(device, 0, blocks);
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
    for (ferry_block block = 0; block < MIN(64, pager->blocks); block++)
        set |= (uint64_t)is_resident(block) << block;
    return set;
}

uint32_t resident_count(void)
{
    return pager->frames - pager->free_frames(pager);
}

void make_resident(uint64_t set)
{
    for (; set; set &= set - 1)
        device_prefetch(device, (ferry_block)__builtin_ctzll(set), true);
}

uint64_t moved_by(ferry_block block)
{
    const uint64_t before = resident_set();
    read_block(block);
    return resident_set() & ~before;
}

uint64_t evicted_by(ferry_block block)
{
    const uint64_t before = resident_set();
    read_block(block);
    return before & ~resident_set();
}

bool is_remote(ferry_block block, ferry_usage usage)
{
    const uint64_t before = device_counts(device).remote;
    use_block(block, usage);
    return device_counts(device).remote > before;
}
