/* Exact miss counts for the default policy and LRU, on loops. */
#include "evict/all.h"
#include "traces.h"

#define FRAMES 32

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
            assert_true(is_resident(block) &&
                        policy_evict_default.will_keep(subject.evict_state, block));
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
    };
    return RUN_TESTS(tests);
}
