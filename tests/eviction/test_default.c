/* Exact miss counts for the default policy and LRU, on loops. */
#include "evict/all.h"
#include "traces.h"

#define FRAMES 32

static bool is_kept(ferry_block block)
{
    return is_resident(block) && policy_evict_default.will_keep(subject.evict_state, block);
}

CASE(lru_misses_all_of_an_oversized_loop)
{
    start("lru", FRAMES);
    for (int pass = 0; pass < 4; pass++)
        assert_int_equal(misses_in_pass(0, FRAMES + 1), FRAMES + 1);
}

CASE(the_default_keeps_a_fixed_part_of_an_oversized_loop)
{
    start("default", FRAMES);
    const unsigned kept = FRAMES - pager->transit_frames;
    assert_int_equal(misses_in_pass(0, 48), 48);
    for (int pass = 0; pass < 8; pass++) {
        assert_int_equal(misses_in_pass(0, 48), 48 - kept);
        for (ferry_block block = 0; block < kept; block++)
            assert_true(is_kept(block));
    }
}

CASE(the_default_keeps_all_of_a_loop_that_fits)
{
    start("default", FRAMES);
    assert_int_equal(misses_in_pass(0, FRAMES), FRAMES);
    assert_int_equal(misses_in_pass(0, FRAMES), 0);
}

CASE(the_default_follows_the_program_to_other_data)
{
    start("default", FRAMES);
    for (int pass = 0; pass < 4; pass++)
        misses_in_pass(0, 48);
    for (int pass = 0; pass < 2; pass++)
        misses_in_pass(100, 24);
    assert_int_equal(misses_in_pass(100, 24), 0);

    for (int pass = 0; pass < 2; pass++)
        misses_in_pass(200, 48);
    assert_int_equal(misses_in_pass(200, 48), 48 - (FRAMES - pager->transit_frames));
}

CASE(the_default_is_not_flushed_by_one_long_scan)
{
    start("default", FRAMES);
    for (int pass = 0; pass < 2; pass++)
        misses_in_pass(0, 24);
    misses_in_pass(100, 150);
    assert_int_equal(misses_in_pass(0, 24), 0);
}

CASE(its_window_is_narrow_until_blocks_are_fetched_ahead)
{
    start("default", 128);
    misses_in_pass(0, 192);
    assert_int_equal(misses_in_pass(0, 192), 192 - (128 - 4));
}

/* Twelve layers of four blocks, up and then down, with a launch for each. */
static unsigned misses_in_sweep(void)
{
    unsigned misses = 0;
    for (ferry_block step = 0; step < 24; step++)
        misses += misses_in_pass(4 * (step < 12 ? step : 23 - step), 4);
    return misses;
}

CASE(the_ends_of_a_sweep_do_not_displace_each_other)
{
    start("default", FRAMES);
    for (int pass = 0; pass < 3; pass++)
        misses_in_sweep();
    /* The 16 blocks that do not fit must come in on the way up, and again on the way down. */
    assert_int_equal(misses_in_sweep(), 2 * 16);
}

#define MANY_FRAMES 256
#define TABLE 64
#define EXCESS 128

static unsigned count_kept(ferry_block first, ferry_block end)
{
    unsigned count = 0;
    for (ferry_block block = first; block < end; block++)
        count += is_kept(block);
    return count;
}

/* A launch over the first blocks, which then uses those past the budget heavily. */
static void pass_with_a_hot_end(void)
{
    const ferry_usage heavy = {.accesses = 8 * 512, .touched = UINT32_MAX};
    misses_in_pass(0, MANY_FRAMES);
    for (ferry_block block = MANY_FRAMES; block < MANY_FRAMES + EXCESS; block++)
        for (int use = 0; use < 2; use++)
            use_block(block, heavy);
}

CASE(hot_blocks_spare_a_small_allocation_though_it_is_the_stalest)
{
    start_empty("default", MANY_FRAMES);
    device_allocate(device, 0, TABLE);
    device_allocate(device, TABLE, BLOCKS);
    pass_with_a_hot_end();
    assert_int_equal(count_kept(0, TABLE), TABLE);
    assert_int_equal(count_kept(MANY_FRAMES, BLOCKS), EXCESS);
}

CASE(small_allocations_make_way_while_they_are_most_of_what_is_kept)
{
    start_empty("default", MANY_FRAMES);
    for (ferry_block first = 0; first < MANY_FRAMES; first += TABLE)
        device_allocate(device, first, first + TABLE);
    device_allocate(device, MANY_FRAMES, BLOCKS);
    pass_with_a_hot_end();
    const unsigned kept = MANY_FRAMES - 4;
    assert_int_equal(count_kept(0, MANY_FRAMES), kept / 2);
    assert_int_equal(count_kept(MANY_FRAMES, BLOCKS), kept / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lru_misses_all_of_an_oversized_loop),
        cmocka_unit_test(the_default_keeps_a_fixed_part_of_an_oversized_loop),
        cmocka_unit_test(the_default_keeps_all_of_a_loop_that_fits),
        cmocka_unit_test(the_default_follows_the_program_to_other_data),
        cmocka_unit_test(the_default_is_not_flushed_by_one_long_scan),
        cmocka_unit_test(its_window_is_narrow_until_blocks_are_fetched_ahead),
        cmocka_unit_test(the_ends_of_a_sweep_do_not_displace_each_other),
        cmocka_unit_test(hot_blocks_spare_a_small_allocation_though_it_is_the_stalest),
        cmocka_unit_test(small_allocations_make_way_while_they_are_most_of_what_is_kept),
    };
    return RUN_TESTS(tests);
}
