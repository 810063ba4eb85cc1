/* Each prefetch and placement policy changes what happens to a running kernel. */
#include "policies/beside.h"
#include "policies/programs.h"
#include "policies/rig.h"

/* ---- Prefetching ---- */

static struct array start_prefetching(const char *prefetch)
{
    assert_ok(ferry_configure("prefetch", prefetch));
    assert_ok(ferry_configure("early_upload", "off"));
    start_runtime(128, BLOCK);
    return new_filled_array(64);
}

static uint64_t on_device(struct array array)
{
    uint64_t set = 0;
    for (size_t block = 0; block < array.size / BLOCK; block++)
        set |= (uint64_t)(device_bytes(blocks_of(array, block, 1)) > 0) << block;
    return set;
}

/* Reads blocks from the highest down, and returns all that come with them, `awaited` at least. */
static uint64_t fetched_by_reading(struct array array, uint64_t blocks, uint64_t awaited)
{
    ferry_stream *stream = new_stream();
    struct gate *gate = keep_busy();
    for (size_t block = 64; block--;) {
        if (!(blocks >> block & 1))
            continue;
        read_in_order(line_of(array, block), stream);
        wait_until(on_device(array) >> block & 1);
    }
    wait_until((on_device(array) & awaited) == awaited);
    open_gate(gate);
    const uint64_t fetched = on_device(array) & ~blocks;
    assert_true(gpu_sees(array, 1, 0));
    return fetched;
}

static void check_fetches(const char *prefetch, uint64_t blocks, uint64_t expected)
{
    assert_int_equal(fetched_by_reading(start_prefetching(prefetch), blocks, expected), expected);
}

CASE(sequential_fetches_from_the_bottom)
{
    check_fetches("sequential", ONLY(50), THROUGH(0, 3));
}

CASE(locality_fetches_what_follows)
{
    check_fetches("locality", ONLY(50), THROUGH(51, 54));
}

CASE(random_fetches_what_it_does_in_replay)
{
    open_prefetch("random:budget=2", 64, 128);
    const uint64_t drawn = moved_by(50) & ~ONLY(50);
    assert_true(drawn);
    check_fetches("random:budget=2", ONLY(50), drawn);
}

CASE(tree_fills_one_node)
{
    check_fetches("tree", ONLY(6) | THROUGH(1, 3), ONLY(0));
}

CASE(tree_cascade_fills_its_parent_too)
{
    check_fetches("tree-cascade", ONLY(6) | THROUGH(1, 3), ONLY(0) | THROUGH(4, 5) | ONLY(7));
}

CASE(cppe_fetches_the_group)
{
    check_fetches("cppe", ONLY(16), THROUGH(17, 31));
}

CASE(deepum_fetches_what_the_kernel_used_last_time)
{
    const struct array array = start_prefetching("deepum");
    ferry_stream *stream = new_stream();
    struct gate *gate = keep_busy();
    read_in_order(blocks_of(array, 20, 8), stream);
    wait_until(on_device(array) == THROUGH(20, 27));
    open_gate(gate);
    cpu_fill(array, 1);
    assert_int_equal(fetched_by_reading(array, ONLY(20), THROUGH(21, 27)), THROUGH(21, 27));
}

CASE(the_example_plugin_fetches_along_a_stride)
{
    check_fetches(beside_this_program("stride.so:depth=2"), ONLY(60) | ONLY(50) | ONLY(40),
                  ONLY(30) | ONLY(20));
}

/* ---- Placement ---- */

CASE(never_moves_nothing)
{
    const struct array array = start_placing("never", 16, 8);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1) && cpu_sees(array, 1, 1));
    assert_int_equal(stats().bytes_to_device, 0);
    assert_true(stats().remote_blocks >= 8);
}

CASE(the_access_counter_migrates_only_the_busy_block)
{
    const struct array array = start_placing("access-counter", 16, 2);
    ferry_stream *stream = new_stream();
    struct gate *gate = keep_busy();
    read_in_order(words_of(array, 0, BLOCK_WORDS / 4), stream);
    read_in_order(blocks_of(array, 1, 1), stream);
    wait_until(on_device(array));
    open_gate(gate);
    assert_int_equal(on_device(array), ONLY(1));
    assert_int_equal(stats().remote_blocks, 2);
}

CASE(a_prefetcher_passes_over_a_block_that_placement_left_remote)
{
    assert_ok(ferry_configure("place", "access-counter"));
    const struct array array = start_prefetching("locality");
    ferry_stream *stream = new_stream();
    struct gate *gate = keep_busy();
    read_in_order(line_of(array, 2), stream);
    wait_until(stats().remote_blocks == 1);
    read_in_order(blocks_of(array, 1, 1), stream);
    wait_until((on_device(array) & THROUGH(3, 5)) == THROUGH(3, 5));
    open_gate(gate);
    assert_false(on_device(array) & ONLY(2));
}

CASE(thrashing_pins_a_block_that_the_processors_pass_back_and_forth)
{
    const struct array array = start_placing("thrashing:lapse=1e8,throttles=2", 16, 1);
    for (int round = 0; round < 10; round++) {
        gpu_update(array, NULL);
        assert_ok(ferry_sync());
        cpu_update(array);
    }
    assert_true(cpu_sees(array, 1, 20));
    assert_in_range(stats().bytes_to_device / BLOCK, 3, 3 + 2);
    assert_true(stats().remote_blocks > 0);
}

static void read_sparsely(struct array array, size_t reads)
{
    for (size_t read = 0; read < reads; read++)
        read_in_order(line_of(array, read * 37 % (array.size / BLOCK)), NULL);
}

CASE(dynamap_stops_migrating_sparse_blocks_that_come_back)
{
    const struct array array = start_placing("dynamap:epoch=4", 16, 48);
    read_sparsely(array, 48);
    assert_int_equal(stats().remote_blocks, 0);
    read_sparsely(array, 48);
    assert_true(stats().remote_blocks >= 16);
    assert_true(stats().bytes_to_device <= (96 - 16) * BLOCK);
}

CASE(pattern_delays_reads_once_they_are_irregular)
{
    const struct array array = start_placing("pattern:slack=0", 16, 48);
    read_in_order(array, NULL);
    assert_int_equal(stats().remote_blocks, 0);

    const struct array counters = new_array(48);
    const struct words_args args = {.words = counters.words, .count = counters.count, .seed = 1};
    assert_ok(ferry_launch(&scatter_atomically, 1, &args, NULL));
    assert_ok(ferry_sync());
    const ferry_stats before = stats();
    read_sparsely(blocks_of(array, 0, 8), 8);
    assert_int_equal(stats().remote_blocks - before.remote_blocks, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(sequential_fetches_from_the_bottom),
        RUNTIME_TEST(locality_fetches_what_follows),
        RUNTIME_TEST(random_fetches_what_it_does_in_replay),
        RUNTIME_TEST(tree_fills_one_node),
        RUNTIME_TEST(tree_cascade_fills_its_parent_too),
        RUNTIME_TEST(cppe_fetches_the_group),
        RUNTIME_TEST(deepum_fetches_what_the_kernel_used_last_time),
        RUNTIME_TEST(the_example_plugin_fetches_along_a_stride),
        RUNTIME_TEST(never_moves_nothing),
        RUNTIME_TEST(the_access_counter_migrates_only_the_busy_block),
        RUNTIME_TEST(a_prefetcher_passes_over_a_block_that_placement_left_remote),
        RUNTIME_TEST(thrashing_pins_a_block_that_the_processors_pass_back_and_forth),
        RUNTIME_TEST(dynamap_stops_migrating_sparse_blocks_that_come_back),
        RUNTIME_TEST(pattern_delays_reads_once_they_are_irregular),
    };
    return RUN_RUNTIME_TESTS(tests);
}
