/* The protocol under warps of 32 lanes that run in lock-step, as they did before Volta. */
#include "backend/emulated.h"
#include "portability/divergent_kernels.h"
#include "runtime/runtime.h"
#include "support/workload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAMES 8
#define ALL_LANES 0xffffffffU
#define ODD_LANES 0xaaaaaaaaU

/* ---- The warps behave as a GPU's would ---- */

CASE(lanes_step_together_and_find_their_peers)
{
    start_runtime(FRAMES, BLOCK);
    struct warp_report *report = foreign_memory();
    assert_ok(ferry_launch(&observe_warp, 1, &report, NULL));
    assert_ok(ferry_sync());

    assert_int_equal(report->counter, 1);
    for (unsigned lane = 0; lane < WARP_LANES; lane++) {
        const struct lane_report seen = report->lanes[lane];
        assert_int_equal(seen.peers_with_one_key, ALL_LANES);
        assert_int_equal(seen.peers_with_two_keys, 1U << lane);
        assert_int_equal(seen.peers_in_branch, lane % 2 ? ODD_LANES : 0);
        assert_int_equal(seen.shared_in_branch, lane % 2);
    }
}

static void count_with(unsigned lanes)
{
    const struct lock_args args = {ferry_malloc(BLOCK), lanes};
    require(args.counters);
    memset(args.counters, 0, BLOCK);
    require(ferry_launch(&count_under_lock, WARP_ORDERS, &args, NULL) == 0 && ferry_sync() == 0);
    for (unsigned warp = 0; warp < WARP_ORDERS; warp++)
        require(args.counters[warp].value == lanes);
    require(ferry_free(args.counters) == 0);
}

CASE(a_lane_that_spins_on_another_lanes_lock_is_caught)
{
    start_runtime(FRAMES, BLOCK);
    warp_expect_hangs(true);
    count_with(1);
    assert_int_equal(warp_hangs(), 0);
    count_with(3);
    warp_expect_hangs(false);
    assert_int_not_equal(warp_hangs(), 0);
}

/* ---- The protocol ---- */

struct workload {
    struct array array;
    uint32_t *expected;
    uint32_t seed;
};

static struct workload new_workload(size_t blocks)
{
    const struct array array = new_array(blocks);
    const struct workload workload = {array, test_malloc(array.size), 0};
    cpu_fill(array, 1);
    cpu_fill(array_at(workload.expected, array.size), 1);
    return workload;
}

/* With every width of the runs of lanes that place_of makes. */
static void launch_every_width(struct workload *workload, const ferry_kernel *kernel)
{
    const struct array array = workload->array;
    for (size_t width = 0; width < RUN_WIDTHS; width++) {
        const struct words_args args = {array.words, array.count, .seed = workload->seed++};
        assert_ok(ferry_launch(kernel, PLACES, &args, NULL));
        for (size_t index = 0; index < (size_t)PLACES * PLACE_WORDS; index++) {
            uint32_t *word = workload->expected + place_start(index / PLACE_WORDS, array.count) +
                             index % PLACE_WORDS;
            *word = updated_word(*word, args.seed);
        }
    }
}

static void launch_round(struct workload *workload)
{
    launch_every_width(workload, &update_elements_apart);
    launch_every_width(workload, &update_spans_apart);
    launch_every_width(workload, &update_many_spans_at_once);
    launch_every_width(workload, &update_by_contended_swaps);
}

static void check_and_free(struct workload workload)
{
    assert_ok(ferry_sync());
    assert_memory_equal(workload.array.words, workload.expected, workload.array.size);
    test_free(workload.expected);
}

CASE(divergent_lanes_work_under_leases)
{
    start_runtime((size_t)4 * FRAMES, BLOCK);
    struct workload workload = new_workload(FRAMES);
    move_to(workload.array, 0);
    launch_round(&workload);
    check_and_free(workload);
}

static struct array work_with_too_few_frames(void)
{
    /* The default would soon leave the blocks where they are. */
    assert_ok(ferry_configure("place", "always"));
    start_runtime(FRAMES, BLOCK);
    struct workload workload = new_workload((size_t)4 * FRAMES);
    while (stats().evictions < (uint64_t)4 * FRAMES) {
        launch_round(&workload);
        assert_ok(ferry_sync());
    }
    check_and_free(workload);
    return workload.array;
}

CASE(divergent_lanes_work_while_blocks_come_and_go)
{
    work_with_too_few_frames();
}

CASE(divergent_lanes_count_their_accesses)
{
    char trace[] = "/tmp/ferry-lock-step-XXXXXX";
    assert_int_equal(close(mkstemp(trace)), 0);
    assert_ok(ferry_configure("trace", trace));
    assert_ok(ferry_configure("trace_usage", "on"));
    const struct array array = work_with_too_few_frames();
    assert_int_equal(unlink(trace), 0);
    const ferry_view *view = &the_runtime()->table.view;
    for (size_t word = 0; word < array.count; word += BLOCK_WORDS)
        assert_int_not_equal((uint32_t)view->usage[ferry_block_of(view, array.words + word)], 0);
}

CASE(divergent_lanes_work_over_the_link)
{
    start_on_demand(FRAMES);
    struct workload workload = new_workload(4);
    assert_ok(ferry_advise(workload.array.words, workload.array.size, FERRY_SET_PREFERRED_LOCATION,
                           FERRY_CPU));
    launch_round(&workload);
    check_and_free(workload);
    assert_int_equal(stats().bytes_to_device, 0);
}

/* Together the lanes want more host frames than there are, so each must let go of its own. */
CASE(divergent_lanes_share_a_small_host_budget)
{
    assert_ok(ferry_configure("host_budget", "2M"));
    start_runtime(FRAMES, BLOCK);
    struct workload workload = new_workload(64);
    launch_every_width(&workload, &update_elements_apart);
    launch_every_width(&workload, &update_by_contended_swaps);
    check_and_free(workload);
}

CASE(a_warp_gathers_from_more_blocks_than_host_memory_holds)
{
    assert_ok(ferry_configure("host_budget", "1M"));
    start_runtime(FRAMES, BLOCK);
    const struct array array = new_array(WARP_LANES);
    assert_ok(ferry_advise(array.words, array.size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU));
    const struct words_args args = {array.words, BLOCK_WORDS, .checksum = foreign_memory()};
    for (uint32_t seed = 0; seed < 8; seed++) {
        cpu_fill(array, seed);
        assert_ok(ferry_launch(seed % 2 ? &gather_pairs : &gather_words, 3, &args, NULL));
        assert_ok(ferry_sync());
        for (size_t lane = 0; lane < WARP_LANES; lane++)
            assert_int_equal(args.checksum[lane], pattern_word(seed, lane * BLOCK_WORDS));
    }
}

/* The first round leaves dirty frames, which the host cannot write back during the second. */
CASE(divergent_lanes_finish_while_copies_are_stalled)
{
    start_runtime(FRAMES, BLOCK);
    struct workload workload = new_workload((size_t)4 * FRAMES);
    struct gate *start = foreign_memory();
    struct gate *finish = start + 1;
    finish->open = true;
    launch_round(&workload);
    hold_at_gate(start, NULL);
    launch_round(&workload);
    assert_ok(ferry_launch(&wait_at_gate, 1, &finish, NULL));

    emulated_stall_copies(true);
    __atomic_store_n(&start->open, true, __ATOMIC_RELEASE);
    await_arrival(finish);
    emulated_stall_copies(false);
    check_and_free(workload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(lanes_step_together_and_find_their_peers),
        RUNTIME_TEST(a_lane_that_spins_on_another_lanes_lock_is_caught),
        RUNTIME_TEST(divergent_lanes_work_under_leases),
        RUNTIME_TEST(divergent_lanes_work_while_blocks_come_and_go),
        RUNTIME_TEST(divergent_lanes_count_their_accesses),
        RUNTIME_TEST(divergent_lanes_work_over_the_link),
        RUNTIME_TEST(divergent_lanes_share_a_small_host_budget),
        RUNTIME_TEST(a_warp_gathers_from_more_blocks_than_host_memory_holds),
        RUNTIME_TEST(divergent_lanes_finish_while_copies_are_stalled),
    };
    return RUN_RUNTIME_TESTS(tests);
}
