/* Each eviction policy inside the whole runtime, under kernels whose data does not fit. */
#include "evict/all.h"
#include "pager/internal.h"
#include "runtime/runtime.h"
#include "support/workload.h"

#define FRAMES 64

static const ferry_policy *watched;
static ferry_block named;
static unsigned heeded;

static ferry_block watch_choice(void *state)
{
    return named = watched->choose_victim(state);
}

static void watch_event(void *state, const ferry_event *event)
{
    heeded += event->cause == FERRY_CAUSE_EVICTION && event->block == named;
    watched->observe(state, event);
}

/* Counts the evictions that the policy chose, which the runtime's own fallback would not show. */
static void watch(const ferry_policy *policy)
{
    static ferry_policy watcher;
    struct runtime *runtime = the_runtime();
    runtime_lock(runtime);
    watcher = *(watched = policy);
    watcher.choose_victim = watch_choice;
    watcher.observe = watch_event;
    runtime->pager->policies[FERRY_POLICY_EVICT]->calls = &watcher;
    named = FERRY_NO_BLOCK;
    heeded = 0;
    runtime_unlock(runtime);
}

static void chooses_victims_and_loses_nothing(void **state)
{
    const ferry_policy *policy = *state;
    assert_ok(ferry_configure("evict", policy->name));
    assert_ok(ferry_configure("place", "always"));
    start_runtime(FRAMES, BLOCK);
    watch(policy);

    const struct array lasting = new_array(FRAMES + 16);
    cpu_fill(lasting, 1);
    for (unsigned updates = 2; updates <= 4; updates += 2) {
        const struct array passing = array_at(ferry_malloc(24 * BLOCK), 24 * BLOCK);
        gpu_fill(passing, updates, NULL);
        gpu_update(lasting, NULL);
        assert_true(gpu_sees(passing, updates, 0));
        assert_ok(ferry_free(passing.words));
        cpu_update(lasting);
        assert_true(gpu_sees(lasting, 1, updates));
        assert_null(broken_invariant());
    }
    assert_true(cpu_sees(lasting, 1, 4));
    assert_true(stats().evictions > 0 && heeded > 0);
}

/* As few threads as can be, so that the blocks are visited in order on any device. */
static void read_in_order(struct array array)
{
    const struct words_args args = {
        .words = array.words, .count = array.count, .checksum = foreign_memory()};
    assert_ok(ferry_launch(&sum_by_span, 1, &args, NULL));
    assert_ok(ferry_sync());
}

static struct array start_with_array(const char *policy, size_t blocks)
{
    assert_ok(ferry_configure("evict", policy));
    assert_ok(ferry_configure("place", "always"));
    start_on_demand(FRAMES);
    const struct array array = new_array(blocks);
    cpu_fill(array, 1);
    return array;
}

CASE(migrated_evicts_nothing_until_it_must_and_then_a_whole_chunk)
{
    const struct array array = start_with_array("migrated", FRAMES + 1);
    read_in_order(blocks_of(array, 0, FRAMES));
    assert_int_equal(stats().evictions, 0);
    read_in_order(blocks_of(array, FRAMES, 1));
    wait_until(stats().evictions >= 32);
    assert_int_equal(device_bytes(blocks_of(array, 0, 32)), 0);
    assert_int_equal(device_bytes(blocks_of(array, 32, 32)), 32 * BLOCK);
}

CASE(tree_takes_a_range_along_with_its_victim)
{
    const struct array array = start_with_array("tree", FRAMES + 3);
    read_in_order(array);
    wait_until(stats().evictions >= 4);
    assert_int_equal(device_bytes(blocks_of(array, 0, 4)), 0);
    assert_int_equal(stats().evictions, 4);
}

static uint64_t uploads_in_steady_loop(const char *policy)
{
    const struct array array = start_with_array(policy, FRAMES * 3 / 2);
    for (int pass = 0; pass < 4; pass++)
        read_in_order(array);
    const uint64_t before = stats().bytes_to_device;
    read_in_order(array);
    return (stats().bytes_to_device - before) / BLOCK;
}

CASE(cyclic_keeps_part_of_an_oversized_loop)
{
    assert_in_range(uploads_in_steady_loop("cyclic"), FRAMES / 2, FRAMES);
}

CASE(hpe_finds_a_loop_regular_and_keeps_part_of_it)
{
    assert_in_range(uploads_in_steady_loop("hpe:interval=4"), FRAMES / 2, FRAMES);
}

CASE(reuse_distance_keeps_some_of_the_arrays_that_launches_take_in_turn)
{
    struct array arrays[6] = {start_with_array("reuse-distance", FRAMES / 4)};
    for (size_t index = 1; index < LENGTH(arrays); index++)
        cpu_fill(arrays[index] = new_array(FRAMES / 4), 1);
    uint64_t before = 0;
    for (int pass = 0; pass < 4; pass++) {
        before = stats().bytes_to_device;
        for (size_t index = 0; index < LENGTH(arrays); index++)
            read_in_order(arrays[index]);
    }
    assert_in_range((stats().bytes_to_device - before) / BLOCK, FRAMES / 2, FRAMES + FRAMES / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(migrated_evicts_nothing_until_it_must_and_then_a_whole_chunk),
        RUNTIME_TEST(tree_takes_a_range_along_with_its_victim),
        RUNTIME_TEST(cyclic_keeps_part_of_an_oversized_loop),
        RUNTIME_TEST(hpe_finds_a_loop_regular_and_keeps_part_of_it),
        RUNTIME_TEST(reuse_distance_keeps_some_of_the_arrays_that_launches_take_in_turn),
    };
    int failed = RUN_RUNTIME_TESTS(tests);
    for (const ferry_policy *const *policy = policies_evict; *policy; policy++) {
        const struct CMUnitTest one[] = {{(*policy)->name, chooses_victims_and_loses_nothing, NULL,
                                          fixture_teardown, (void *)*policy}};
        failed |= cmocka_run_group_tests(one, NULL, NULL) != 0;
    }
    return failed;
}
