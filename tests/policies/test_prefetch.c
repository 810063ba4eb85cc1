/* Exactly which blocks the policies that follow misses ask for. */
#include "policies/beside.h"
#include "policies/rig.h"

/* ---- Trees ---- */

static const char *const trees[] = {"tree", "tree-cascade"};

CASE(a_tree_doubles_its_reach_on_an_ascending_scan)
{
    for (size_t index = 0; index < LENGTH(trees); index++) {
        open_prefetch(trees[index], 64, 64);
        assert_int_equal(moved_by(0), ONLY(0));
        for (ferry_block block = 1; block <= 16; block *= 2)
            assert_int_equal(moved_by(block), THROUGH(block, 2 * block - 1));
        /* The next tree starts afresh. */
        assert_int_equal(moved_by(32), ONLY(32));
    }
}

CASE(a_tree_fills_the_gaps_once_over_half_is_resident)
{
    for (size_t index = 0; index < LENGTH(trees); index++) {
        open_prefetch(trees[index], 64, 64);
        for (ferry_block block = 1; block <= 7; block += 2)
            assert_int_equal(moved_by(block), ONLY(block));
        assert_int_equal(moved_by(0), ONLY(0) | ONLY(2) | ONLY(4) | ONLY(6));
    }
}

static uint64_t moved_beside(const char *policy, uint32_t blocks, uint64_t resident,
                             ferry_block miss)
{
    open_prefetch(policy, blocks, blocks);
    make_resident(resident);
    return moved_by(miss);
}

CASE(only_the_cascade_counts_what_it_fetches)
{
    assert_int_equal(moved_beside("tree", 64, THROUGH(0, 1) | ONLY(4), 2), THROUGH(2, 3));
    assert_int_equal(moved_beside("tree-cascade", 64, THROUGH(0, 1) | ONLY(4), 2),
                     THROUGH(2, 3) | THROUGH(5, 7));
}

CASE(tree_keeps_the_largest_range_even_if_smaller_ones_fail)
{
    assert_int_equal(moved_beside("tree", 64, THROUGH(0, 15), 31), THROUGH(16, 31));
}

CASE(tree_clips_a_short_allocation_and_the_cascade_rounds_it_up)
{
    assert_int_equal(moved_beside("tree", 5, ONLY(0) | ONLY(4), 2), THROUGH(1, 3));
    assert_int_equal(moved_beside("tree-cascade", 5, ONLY(0) | ONLY(4), 2), ONLY(2));
}

CASE(tree_obeys_its_parameters)
{
    assert_int_equal(moved_beside("tree:threshold=24", 64, 0, 0), THROUGH(0, 3));
    assert_int_equal(moved_beside("tree:threshold=75", 64, THROUGH(0, 1), 2), ONLY(2));
    assert_int_equal(moved_beside("tree:leaves=4", 64, THROUGH(0, 3), 4), ONLY(4));
}

CASE(tree_marks_all_the_misses_of_a_batch)
{
    struct device_access misses[] = {{.block = 0},  {.block = 1},  {.block = 2},
                                     {.block = 32}, {.block = 33}, {.block = 35}};
    open_prefetch("tree", 64, 64);
    device_access(device, misses, LENGTH(misses));
    assert_int_equal(resident_set(), THROUGH(0, 3) | THROUGH(32, 35));
}

/* ---- Filling a batch ---- */

CASE(sequential_fetches_the_lowest_absent_blocks)
{
    open_prefetch("sequential:budget=4", 64, 64);
    assert_int_equal(moved_by(10), ONLY(10) | THROUGH(0, 2));
    assert_int_equal(moved_by(4), THROUGH(3, 6));
    go_idle();
    device_cpu_fault(device, 1, true);
    assert_int_equal(moved_by(40), ONLY(40) | ONLY(1) | THROUGH(7, 8));
}

CASE(sequential_passes_over_what_it_cannot_have)
{
    open_prefetch("sequential:budget=4", 64, 64);
    next_launch(NULL);
    device_cpu_fault(device, 1, true);
    assert_int_equal(moved_by(10), ONLY(10) | ONLY(0) | THROUGH(2, 3));
    device_free(device, 0);
    device_allocate(device, 20, 23);
    assert_int_equal(moved_by(21), THROUGH(20, 22));
}

CASE(locality_fetches_after_the_miss_and_then_the_lowest)
{
    assert_int_equal(moved_beside("locality:budget=4", 64, 0, 10), THROUGH(10, 13));
    assert_int_equal(moved_beside("locality:budget=4,window=2", 64, ONLY(11), 10),
                     ONLY(10) | ONLY(12) | THROUGH(0, 1));
    assert_int_equal(moved_beside("locality:budget=4,window=1", 64, 0, 1), THROUGH(0, 3));
}

CASE(random_draws_uniformly_from_the_absent_blocks)
{
    unsigned drawn[16] = {0};
    for (unsigned seed = 0; seed < 1100; seed++) {
        char policy[64];
        (void)snprintf(policy, sizeof policy, "random:budget=2,seed=%u", seed);
        const uint64_t fetched = moved_beside(policy, 16, THROUGH(1, 4), 0) & ~ONLY(0);
        assert_true(is_power_of_two(fetched));
        drawn[__builtin_ctzll(fetched)]++;
    }
    for (ferry_block block = 5; block < 16; block++)
        assert_in_range(drawn[block], 70, 130);
}

/* ---- CPPE ---- */

/* Uses these blocks of the first group, and then pushes the group out with the second. */
static void use_and_evict(uint64_t used)
{
    for (; used; used &= used - 1)
        read_block((ferry_block)__builtin_ctzll(used));
    for (ferry_block block = 16; block < 32; block++)
        read_block(block);
    assert_int_equal(resident_set(), THROUGH(16, 31));
}

CASE(cppe_fetches_only_the_pattern_of_a_sparse_group)
{
    open_prefetch("cppe", 32, 16);
    assert_int_equal(moved_by(0), THROUGH(0, 15));
    use_and_evict(0x5555);
    assert_int_equal(moved_by(4), 0x5555);
    /* A miss outside the pattern drops it. */
    assert_int_equal(moved_by(1), 0xaaaa);
}

CASE(cppe_saves_no_pattern_with_under_eight_untouched)
{
    open_prefetch("cppe", 32, 16);
    use_and_evict(0x5557);
    assert_int_equal(moved_by(4), THROUGH(0, 15));
}

/* ---- Scans ---- */

CASE(the_default_stays_ahead_of_a_scan_to_its_end)
{
    open_prefetch("default", 200, 256);
    for (ferry_block block = 0; block < 200; block++) {
        read_block(block);
        assert_in_range(resident_count(), block + 1, block + 1 + pager->transit_frames);
    }
    assert_in_range(device_counts(device).misses, 1, 4);
}

CASE(the_default_fetches_nothing_for_scattered_misses)
{
    open_prefetch("default", 256, 256);
    for (ferry_block step = 0; step < 6; step++)
        assert_int_equal(moved_by(step * 37 % 64), ONLY(step * 37 % 64));
}

CASE(the_example_plugin_follows_a_stride)
{
    open_prefetch(beside_this_program("stride.so:depth=2"), 64, 64);
    assert_int_equal(moved_by(60), ONLY(60));
    assert_int_equal(moved_by(50), ONLY(50));
    assert_int_equal(moved_by(40), ONLY(40) | ONLY(30) | ONLY(20));
    assert_int_equal(moved_by(10), ONLY(10) | ONLY(0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tree_doubles_its_reach_on_an_ascending_scan),
        cmocka_unit_test(a_tree_fills_the_gaps_once_over_half_is_resident),
        cmocka_unit_test(only_the_cascade_counts_what_it_fetches),
        cmocka_unit_test(tree_keeps_the_largest_range_even_if_smaller_ones_fail),
        cmocka_unit_test(tree_clips_a_short_allocation_and_the_cascade_rounds_it_up),
        cmocka_unit_test(tree_obeys_its_parameters),
        cmocka_unit_test(tree_marks_all_the_misses_of_a_batch),
        cmocka_unit_test(sequential_fetches_the_lowest_absent_blocks),
        cmocka_unit_test(sequential_passes_over_what_it_cannot_have),
        cmocka_unit_test(locality_fetches_after_the_miss_and_then_the_lowest),
        cmocka_unit_test(random_draws_uniformly_from_the_absent_blocks),
        cmocka_unit_test(cppe_fetches_only_the_pattern_of_a_sparse_group),
        cmocka_unit_test(cppe_saves_no_pattern_with_under_eight_untouched),
        cmocka_unit_test(the_default_stays_ahead_of_a_scan_to_its_end),
        cmocka_unit_test(the_default_fetches_nothing_for_scattered_misses),
        cmocka_unit_test(the_example_plugin_follows_a_stride),
    };
    return RUN_TESTS(tests);
}
