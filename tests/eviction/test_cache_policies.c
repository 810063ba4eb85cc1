/* The policies that come from caches in general, on traces whose answers are known. */
#include "traces.h"

static void assert_misses_on_beladys_trace(const char *policy, unsigned at_3, unsigned at_4)
{
    for (uint32_t frames = 3; frames <= 4; frames++) {
        start(policy, frames);
        assert_int_equal(misses_on(1, 2, 3, 4, 1, 2, 5, 1, 2, 3, 4, 5), frames == 3 ? at_3 : at_4);
    }
}

CASE(the_textbook_miss_counts_hold)
{
    assert_misses_on_beladys_trace("lru", 10, 8);
    assert_misses_on_beladys_trace("fifo", 9, 10);
    assert_misses_on_beladys_trace("clock", 10, 8);
    assert_misses_on_beladys_trace("sieve", 10, 8);
    assert_misses_on_beladys_trace("clock-pro", 10, 8);
}

CASE(clock_gives_as_many_rounds_as_it_has_chances)
{
    start("clock", 2);
    assert_int_equal(misses_on(0, 0, 0, 1, 2, 3, 0), 5);
    start("clock:chances=2", 2);
    assert_int_equal(misses_on(0, 0, 0, 1, 2, 3, 0), 4);
}

CASE(sieve_leaves_survivors_behind_its_hand)
{
    start("sieve", 3);
    misses_on(0, 0, 1, 2, 3, 4, 5, 6);
    assert_int_equal(residents(0), 0x61);
}

static unsigned misses_around_a_scan(const char *policy)
{
    start(policy, 20);
    const unsigned before = misses_on(0, 0, 0);
    const unsigned scan = misses_in_pass(1, 40);
    return before + scan + misses_on(0);
}

CASE(s3fifo_keeps_a_block_with_two_hits_through_a_scan)
{
    assert_int_equal(misses_around_a_scan("s3fifo"), 41);
    assert_int_equal(misses_around_a_scan("s3fifo:promote=3"), 42);
    assert_int_equal(misses_around_a_scan("lru"), 42);
}

static bool survives_a_scan_after_returning(const char *policy, bool taken_by_cpu)
{
    start(policy, 20);
    misses_on(0);
    if (taken_by_cpu)
        device_cpu_fault(device, 0, true);
    misses_in_pass(1, 25);
    assert_int_equal(misses_on(0), 1);
    misses_in_pass(100, 100);
    return is_resident(0);
}

CASE(s3fifo_trusts_a_ghost_but_not_a_block_that_the_cpu_took)
{
    assert_true(survives_a_scan_after_returning("s3fifo", false));
    assert_false(survives_a_scan_after_returning("s3fifo:ghost=0", false));
    assert_false(survives_a_scan_after_returning("s3fifo", true));
}

CASE(srrip_resists_a_short_scan)
{
    start("rrip:mode=0", 4);
    assert_int_equal(misses_on(0, 1, 0, 1, 2, 3, 4, 5, 0, 1), 6);
    start("lru", 4);
    assert_int_equal(misses_on(0, 1, 0, 1, 2, 3, 4, 5, 0, 1), 8);
}

static unsigned misses_in_steady_loop(const char *policy)
{
    start(policy, 1024);
    for (int pass = 0; pass < 6; pass++)
        misses_in_pass(0, 2048);
    return misses_in_pass(0, 2048);
}

/* Each block is used once more a little later, and then never. */
static unsigned misses_in_sliding_window(const char *policy)
{
    start(policy, 256);
    unsigned misses = 0;
    for (ferry_block block = 16; block < BLOCKS; block++)
        misses += misses_on(block, block - 16);
    return misses;
}

CASE(drrip_follows_whichever_mode_misses_less)
{
    assert_int_equal(misses_in_steady_loop("rrip:mode=0"), 2048);
    assert_in_range(misses_in_steady_loop("rrip:mode=1"), 1024, 1200);
    assert_in_range(misses_in_steady_loop("rrip:mode=2"), 1024, 1300);
    const unsigned fixed = misses_in_sliding_window("rrip:mode=0");
    const unsigned bimodal = misses_in_sliding_window("rrip:mode=1");
    assert_true(bimodal > fixed + 1000);
    assert_in_range(misses_in_sliding_window("rrip:mode=2"), BLOCKS, (3 * fixed + bimodal) / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_textbook_miss_counts_hold),
        cmocka_unit_test(clock_gives_as_many_rounds_as_it_has_chances),
        cmocka_unit_test(sieve_leaves_survivors_behind_its_hand),
        cmocka_unit_test(s3fifo_keeps_a_block_with_two_hits_through_a_scan),
        cmocka_unit_test(s3fifo_trusts_a_ghost_but_not_a_block_that_the_cpu_took),
        cmocka_unit_test(srrip_resists_a_short_scan),
        cmocka_unit_test(drrip_follows_whichever_mode_misses_less),
    };
    return RUN_TESTS(tests);
}
