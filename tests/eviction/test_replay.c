/* Replaying Ferry's own traces, and Belady's optimum. replay.sh tests texts and the command. */
#include "evict/all.h"
#include "evict/scatter.h"
#include "replay/belady.h"
#include "replay/replay.h"
#include "support/workload.h"
#include "trace/recording.h"

#define PATH "replayed"
#define FRAMES 16

static struct trace_writer *writer;

static struct device_counts replay_with(const char *policy, const char *prefetcher, uint32_t frames)
{
    struct policy_choice prefetch;
    assert_ok(policy_choose(FERRY_POLICY_PREFETCH, prefetcher, &prefetch));
    struct policy_choice evict = {.policy = &belady_policy};
    if (policy)
        assert_ok(policy_choose(FERRY_POLICY_EVICT, policy, &evict));
    trace_close(writer);
    writer = NULL;
    struct source source;
    struct device_counts counts;
    assert_ok(source_open(&source, PATH, BLOCK, false));
    assert_ok(replay_run(&source, frames, &evict, &prefetch, &counts));
    source_close(&source);
    return counts;
}

static struct device_counts replay(const char *policy, uint32_t frames)
{
    return replay_with(policy, "none", frames);
}

#define WRITE(...) trace_write(writer, &(struct trace_record){.kind = __VA_ARGS__}, NULL)

static void start_trace(void)
{
    (void)remove(PATH);
    writer = start_made_up(PATH);
    WRITE(TRACE_ALLOCATE, .block = 0, .count = 8);
    WRITE(TRACE_LAUNCH, .launch = 1);
}

CASE(a_miss_its_echoes_and_its_first_use_are_one_access)
{
    start_trace();
    WRITE(TRACE_MISS, .block = 1, .launch = 1);
    WRITE(TRACE_UPLOAD, .block = 1, .cause = FERRY_CAUSE_FAULT);
    WRITE(TRACE_MISS, .block = 1, .launch = 1);
    WRITE(TRACE_HIT, .block = 1, .launch = 1, .flags = TRACE_FIRST_USE);
    /* This one was prefetched. */
    WRITE(TRACE_HIT, .block = 2, .launch = 1, .flags = TRACE_FIRST_USE);
    WRITE(TRACE_HIT, .block = 1, .launch = 1);
    WRITE(TRACE_RECALLED, .block = 2, .cause = FERRY_CAUSE_EVICTION);
    WRITE(TRACE_MISS, .block = 2, .launch = 1);
    assert_int_equal(replay("lru", 2).accesses, 4);
    assert_int_equal(replay("lru", 2).misses, 2);
    assert_int_equal(replay("lru", 1).misses, 4);
}

CASE(each_miss_of_a_remote_block_is_an_access)
{
    start_trace();
    WRITE(TRACE_MISS, .block = 1, .launch = 1);
    WRITE(TRACE_REMOTE, .block = 1);
    WRITE(TRACE_MISS, .block = 1, .launch = 1);
    WRITE(TRACE_MISS, .block = 1, .launch = 1);
    WRITE(TRACE_UPLOAD, .block = 1, .cause = FERRY_CAUSE_FAULT);
    WRITE(TRACE_HIT, .block = 1, .launch = 1, .flags = TRACE_FIRST_USE);
    assert_int_equal(replay("lru", 2).accesses, 3);
}

CASE(a_recorded_copy_back_shows_a_write_whenever_the_block_leaves)
{
    start_trace();
    WRITE(TRACE_HIT, .block = 0, .launch = 1);
    WRITE(TRACE_HIT, .block = 1, .launch = 1);
    WRITE(TRACE_DOWNLOAD, .block = 0, .cause = FERRY_CAUSE_EVICTION);
    WRITE(TRACE_HIT, .block = 2, .launch = 1);
    assert_int_equal(replay("lru", 1).bytes_to_host, BLOCK);
    assert_int_equal(replay("lru", 2).bytes_to_host, BLOCK);
    assert_int_equal(replay("lru", 3).bytes_to_host, 0);
}

CASE(a_free_waits_for_earlier_launches)
{
    start_trace();
    WRITE(TRACE_FREE, .block = 0, .count = 8);
    WRITE(TRACE_ALLOCATE, .block = 8, .count = 8);
    WRITE(TRACE_MISS, .block = 1, .launch = 1, .flags = TRACE_WRITE);
    WRITE(TRACE_LAUNCH_END, .launch = 1);
    WRITE(TRACE_LAUNCH, .launch = 2);
    WRITE(TRACE_MISS, .block = 9, .launch = 2);
    const struct device_counts counts = replay("lru", 1);
    assert_int_equal(counts.misses, 2);
    assert_int_equal(counts.evictions + counts.bytes_to_host, 0);
}

CASE(a_shrink_frees_only_the_blocks_that_it_cuts_off)
{
    start_trace();
    WRITE(TRACE_ALLOCATE, .block = 8, .count = 2, .flags = TRACE_RESIZE);
    WRITE(TRACE_MISS, .block = 1, .launch = 1);
    WRITE(TRACE_MISS, .block = 9, .launch = 1);
    WRITE(TRACE_FREE, .block = 4, .count = 6, .flags = TRACE_RESIZE);
    WRITE(TRACE_LAUNCH_END, .launch = 1);
    WRITE(TRACE_LAUNCH, .launch = 2);
    WRITE(TRACE_MISS, .block = 2, .launch = 2);
    WRITE(TRACE_HIT, .block = 1, .launch = 2);
    const struct device_counts counts = replay("lru", 2);
    assert_int_equal(counts.accesses, 4);
    assert_int_equal(counts.misses, 3);
    assert_int_equal(counts.evictions, 0);
}

CASE(a_resize_moves_the_end_of_its_allocation)
{
    start_trace();
    WRITE(TRACE_ALLOCATE, .block = 8, .count = 4, .flags = TRACE_RESIZE);
    for (ferry_block block = 9; block < 12; block++)
        WRITE(TRACE_MISS, .block = block, .launch = 1);
    WRITE(TRACE_LAUNCH_END, .launch = 1);
    WRITE(TRACE_FREE, .block = 10, .count = 2, .flags = TRACE_RESIZE);
    WRITE(TRACE_LAUNCH, .launch = 2);
    for (ferry_block block = 8; block < 12; block++)
        WRITE(TRACE_HIT, .block = block, .launch = 2);
    WRITE(TRACE_LAUNCH_END, .launch = 2);
    WRITE(TRACE_FREE, .block = 0, .count = 10);
    WRITE(TRACE_HIT, .block = 9, .launch = 3);
    assert_int_equal(replay("lru", 8).accesses, 3 + 2);
    assert_int_equal(replay("lru", 1).bytes_to_device, (3 + 2) * BLOCK);
}

CASE(belady_gives_up_a_block_that_the_cpu_is_about_to_take)
{
    start_trace();
    for (ferry_block block = 0; block < 3; block++)
        WRITE(TRACE_MISS, .block = block, .launch = 1);
    WRITE(TRACE_LAUNCH_END, .launch = 1);
    WRITE(TRACE_CPU_FAULT, .block = 1, .flags = TRACE_WRITE, .value = BLOCK);
    WRITE(TRACE_LAUNCH, .launch = 2);
    WRITE(TRACE_MISS, .block = 1, .launch = 2);
    WRITE(TRACE_MISS, .block = 0, .launch = 2);
    assert_int_equal(replay(NULL, 2).misses, 4);
    assert_int_equal(replay("lru", 2).misses, 5);
}

CASE(records_in_any_order_replay_and_nothing_beats_belady)
{
    start_trace();
    for (uint32_t step = 0, launch = 1; step < 20000; step++) {
        const uint32_t dice = scatter(step);
        launch += dice % 101 == 0;
        const ferry_block block = scatter(~step) % 48;
        const uint8_t kind = dice % 4 ? TRACE_HIT : 1 + dice / 4 % TRACE_PROMPT;
        WRITE(kind, .block = block, .count = 1 + (dice >> 8 & 15),
              .launch = launch - (dice >> 12 & 1), .flags = dice >> 16 & (3 | TRACE_RESIZE),
              .cause = dice >> 20 & 1 ? FERRY_CAUSE_HOST : 0,
              .value = kind == TRACE_LABEL || kind == TRACE_CPU_FAULT ? block * BLOCK : 0);
    }
    const struct device_counts best = replay(NULL, 4);
    assert_true(best.evictions > 100);
    for (const ferry_policy *const *policy = policies_evict; *policy; policy++)
        assert_in_range(replay((*policy)->name, 4).misses, best.misses, best.accesses);
    for (const ferry_policy *const *policy = policy_list(FERRY_POLICY_PREFETCH); *policy; policy++)
        assert_int_equal(replay_with("default", (*policy)->name, 4).accesses, best.accesses);
}

CASE(a_recorded_loop_misses_as_it_should_at_other_budgets)
{
    enum {
        BLOCKS = 24,
        PASSES = 4
    };
    record_to(PATH);
    start_on_demand(FRAMES);
    const struct array array = array_at(ferry_malloc(BLOCKS * BLOCK), BLOCKS * BLOCK);
    const struct words_args args = {.words = array.words, .count = array.count};
    cpu_fill(array, 1);
    for (int pass = 0; pass < PASSES; pass++) {
        assert_ok(ferry_launch(&update_by_span, 1, &args, NULL));
        assert_ok(ferry_sync());
    }
    assert_ok(ferry_free(array.words));
    stop_recording();

    assert_int_equal(replay("lru", BLOCKS).misses, BLOCKS);
    const struct device_counts counts = replay("lru", FRAMES / 2);
    /* A hit may go unheard when the runtime stops. */
    assert_in_range(counts.misses, (PASSES - 1) * BLOCKS, counts.accesses);
    assert_int_equal(counts.bytes_to_device, counts.misses * BLOCK);
    assert_in_range(counts.bytes_to_host / BLOCK, BLOCKS, counts.misses);
    assert_true(replay(NULL, FRAMES).misses < replay("lru", FRAMES).misses);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_miss_its_echoes_and_its_first_use_are_one_access),
        cmocka_unit_test(each_miss_of_a_remote_block_is_an_access),
        cmocka_unit_test(a_recorded_copy_back_shows_a_write_whenever_the_block_leaves),
        cmocka_unit_test(a_shrink_frees_only_the_blocks_that_it_cuts_off),
        cmocka_unit_test(a_free_waits_for_earlier_launches),
        cmocka_unit_test(a_resize_moves_the_end_of_its_allocation),
        cmocka_unit_test(belady_gives_up_a_block_that_the_cpu_is_about_to_take),
        cmocka_unit_test(records_in_any_order_replay_and_nothing_beats_belady),
        RUNTIME_TEST(a_recorded_loop_misses_as_it_should_at_other_budgets),
    };
    enter_scratch_directory();
    return RUN_RUNTIME_TESTS(tests);
}
