/* No policy or preset is another under a new name: one program tells them all apart. */
#include "policies/rig.h"
#include "policy/presets.h"
#include "support/kernels.h"

#include <string.h>

#define BLOCKS 192
#define FRAMES 128
#define MOST 32

struct behaviour {
    const char *name;
    struct device_counts counts;
    uint64_t time;
};

static void run_kernel(uint64_t kernel, uint32_t stride, uint32_t span, uint32_t steps)
{
    next_launch(&(ferry_launch_info){.identity = kernel});
    for (uint32_t step = 0; step < steps; step++) {
        const ferry_block block = (stride ? step * stride : pattern_word(1, step)) % span;
        is_remote(block, (ferry_usage){stride ? 100 : 1, stride ? UINT32_MAX : 1, kernel == 1});
    }
    go_idle();
}

/* Small kernels between CPU writes, then loops that do not fit: in order, strided and random. */
static struct behaviour behaviour_of(const char *name)
{
    for (int round = 0; round < 20; round++) {
        for (ferry_block block = 0; block < 3; block++)
            device_cpu_fault(device, block, true);
        run_kernel(1, 1, 8, 8);
    }
    for (int round = 0; round < 3; round++) {
        run_kernel(2, 1, BLOCKS, 6 * BLOCKS);
        run_kernel(3, 4, BLOCKS, BLOCKS);
        run_kernel(4, 0, BLOCKS, 4 * BLOCKS);
    }
    return (struct behaviour){name, device_counts(device), device_now(device)};
}

static void assert_distinct(const struct behaviour *all, size_t count)
{
    for (const struct behaviour *one = all; one < all + count; one++)
        for (const struct behaviour *other = all; other < one; other++)
            if (one->time == other->time &&
                memcmp(&one->counts, &other->counts, sizeof one->counts) == 0)
                fail_msg("%s behaves as %s does", one->name, other->name);
}

static void compare_policies(ferry_policy_kind kind,
                             void (*open)(const char *name, uint32_t blocks, uint32_t frames))
{
    struct behaviour all[MOST];
    size_t count = 0;
    for (const ferry_policy *const *policy = policy_list(kind); *policy; policy++) {
        assert_true(count < MOST);
        open((*policy)->name, BLOCKS, FRAMES);
        all[count++] = behaviour_of((*policy)->name);
    }
    assert_distinct(all, count);
}

CASE(prefetch_policies_differ)
{
    compare_policies(FERRY_POLICY_PREFETCH, open_prefetch);
}

CASE(placement_policies_differ)
{
    compare_policies(FERRY_POLICY_PLACE, open_place);
}

/* Even without their eviction policies and their other settings. */
CASE(presets_differ)
{
    struct behaviour all[MOST];
    size_t count = 0;
    for (const struct preset *preset = presets; preset->name; preset++) {
        assert_true(count < MOST);
        open_policies(preset_value(preset, "prefetch"), preset_value(preset, "place"), BLOCKS,
                      FRAMES);
        all[count++] = behaviour_of(preset->name);
    }
    assert_distinct(all, count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prefetch_policies_differ),
        cmocka_unit_test(placement_policies_differ),
        cmocka_unit_test(presets_differ),
    };
    return RUN_TESTS(tests);
}
