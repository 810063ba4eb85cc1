/* Exactly what the placement policies answer and ask for. */
#include "policies/rig.h"

#include <stdio.h>

static const ferry_usage one_read = {.accesses = 1, .touched = 1};
static const ferry_usage one_write = {.accesses = 1, .touched = 1, .written = true};

CASE(never_and_always_are_as_named)
{
    open_place("never", 4, 4);
    assert_true(is_remote(0, one_read) && is_remote(0, one_write));
    open_place("always", 4, 4);
    assert_false(is_remote(0, one_read) || is_remote(1, one_write));
}

static unsigned remote_uses_before_migrating(ferry_block block, ferry_usage use)
{
    unsigned uses = 0;
    while (uses < 1000 && is_remote(block, use))
        uses++;
    return uses;
}

CASE(the_access_counter_migrates_after_its_threshold)
{
    open_place("access-counter", 4, 1);
    assert_int_equal(remote_uses_before_migrating(0, one_read), 256);
    assert_int_equal(remote_uses_before_migrating(1, one_read), 256);
    assert_int_equal(remote_uses_before_migrating(0, one_read), 256);
    open_place("access-counter:threshold=3", 4, 1);
    assert_int_equal(remote_uses_before_migrating(0, one_read), 3);
}

/* ---- The default. A block here has 512 lines. ---- */

static const ferry_usage whole_block = {.accesses = 512, .touched = UINT32_MAX};

/* Returns how many of the blocks were used remotely. The device has one frame. */
static unsigned sweep(ferry_block first, ferry_block end, ferry_usage usage)
{
    unsigned remote = 0;
    for (ferry_block block = first; block < end; block++)
        remote += is_remote(block, usage);
    return remote;
}

CASE(the_default_migrates_blocks_that_are_used_in_full_however_often)
{
    open_place("default", 16, 1);
    for (int round = 0; round < 20; round++)
        assert_int_equal(sweep(0, 16, whole_block), 0);
}

CASE(the_default_migrates_sparse_blocks_that_a_launch_needs_once)
{
    open_place("default", 16, 1);
    for (int round = 0; round < 20; round++) {
        assert_int_equal(sweep(0, 16, one_read), 0);
        go_idle();
    }
}

static void thrash(void)
{
    open_place("default", 32, 1);
    assert_int_equal(sweep(0, 16, one_read), 0);
    assert_int_equal(sweep(0, 16, one_read), 9);
    go_idle();
}

CASE(the_default_stops_thrashing_at_the_eighth_wasted_migration)
{
    thrash();
    assert_int_equal(sweep(0, 16, one_read), 15);
}

CASE(a_block_then_earns_its_frame_by_traffic)
{
    thrash();
    assert_int_equal(remote_uses_before_migrating(20, whole_block), 8);
}

CASE(migrations_that_pay_lift_the_price)
{
    thrash();
    static const unsigned prices[] = {8, 8, 8, 4, 4, 2, 2, 1, 1, 0, 0};
    for (ferry_block index = 0; index < LENGTH(prices); index++)
        assert_int_equal(remote_uses_before_migrating(20 + index, whole_block), prices[index]);
}

CASE(a_long_stay_with_little_use_does_not)
{
    thrash();
    for (ferry_block block = 20; block < 32; block++) {
        assert_int_equal(remote_uses_before_migrating(block, whole_block), 8);
        go_idle();
        read_block(block);
        go_idle();
    }
}

/* ---- Thrashing ---- */

enum outcome {
    MIGRATED,
    DELAYED,
    PINNED
};

/* The device reads block 0, and the CPU takes it back, each `gap` after the other. */
static enum outcome pass_back_and_forth(uint64_t gap)
{
    device_pass_time(device, gap);
    const uint64_t missed_at = device_now(device);
    const bool remote = is_remote(0, one_read);
    const bool delayed = device_now(device) > missed_at;
    go_idle();
    device_pass_time(device, gap);
    device_cpu_fault(device, 0, true);
    return remote ? PINNED : delayed ? DELAYED : MIGRATED;
}

static unsigned rounds_that_end(enum outcome outcome, uint64_t gap)
{
    unsigned rounds = 0;
    while (rounds < 1000 && pass_back_and_forth(gap) == outcome)
        rounds++;
    return rounds;
}

/* Only the device, which makes the odd migrations, can be delayed. So try either side of 3. */
CASE(thrashing_is_flagged_at_the_fifth_migration)
{
    open_place("thrashing", 4, 4);
    assert_int_equal(rounds_that_end(MIGRATED, 100 * MICROSECOND), 3);
    open_place("thrashing:events=2", 4, 4);
    assert_int_equal(rounds_that_end(MIGRATED, 100 * MICROSECOND), 2);
}

CASE(ten_throttles_pin_a_block_for_300_lapses)
{
    open_place("thrashing", 4, 4);
    rounds_that_end(MIGRATED, 100 * MICROSECOND);
    /* Each count uses up the first round of the next. */
    assert_int_equal(rounds_that_end(DELAYED, 100 * MICROSECOND), 10 - 1);
    assert_int_equal(rounds_that_end(PINNED, 100 * MICROSECOND), 300 * 500 / 200 - 1);
}

CASE(slow_exchanges_evictions_and_requests_are_not_thrashing)
{
    open_place("thrashing", 4, 4);
    assert_int_equal(rounds_that_end(MIGRATED, 501 * MICROSECOND), 1000);

    open_place("thrashing", 4, 1);
    for (ferry_block step = 0; step < 100; step++)
        assert_int_equal(moved_by(step % 2), ONLY(step % 2));
    assert_int_equal(device_now(device), 0);

    open_place("thrashing", 4, 4);
    rounds_that_end(MIGRATED, 100 * MICROSECOND);
    assert_int_equal(pass_back_and_forth(501 * MICROSECOND), MIGRATED);
    rounds_that_end(MIGRATED, 100 * MICROSECOND);
    make_resident(ONLY(0));
    assert_int_equal(pass_back_and_forth(100 * MICROSECOND), MIGRATED);
}

/* ---- DynaMap ---- */

CASE(dynamap_leaves_sparse_blocks_remote_while_there_are_refaults)
{
    const ferry_usage dense = {.accesses = 512, .touched = UINT32_MAX};
    open_place("dynamap:epoch=4", 64, 4);
    for (ferry_block step = 0; step < 80; step++)
        assert_false(is_remote(step % 8, dense));

    /* The bar is at 18 sectors. One that is seen to reach it migrates. */
    assert_true(is_remote(9, (ferry_usage){.touched = THROUGH(0, 16)}));
    assert_true(is_remote(9, (ferry_usage){.touched = ONLY(17)}));
    assert_false(is_remote(9, one_read));
    /* Without refaults it falls by one sector an epoch. */
    assert_int_equal(remote_uses_before_migrating(10, one_read), 4 * 16);
}

/* ---- Patterns ---- */

/* Migrates blocks in a launch of their own, and takes them back. */
static void migrate(const ferry_block *blocks, size_t count)
{
    for (size_t index = 0; index < count; index++)
        read_block(blocks[index]);
    go_idle();
    for (size_t index = 0; index < count; index++)
        device_cpu_fault(device, blocks[index], true);
}

/* After [0, 1, 2] and then `second`, four blocks of a full tree are evicted in turn. */
static uint64_t left_after(const ferry_block *second, size_t count)
{
    open_place("pattern:slack=0", 64, 8);
    device_allocate(device, 0, 8);
    device_allocate(device, 8, 16);
    device_allocate(device, 16, 64);
    migrate((const ferry_block[]){0, 1, 2}, 3);
    migrate(second, count);
    make_resident(THROUGH(8, 15));
    for (ferry_block block = 16; block < 19; block++)
        assert_false(is_remote(block, one_write));
    return resident_set() & THROUGH(8, 15);
}

CASE(a_linear_pattern_changes_nothing)
{
    assert_int_equal(left_after((const ferry_block[]){3, 5}, 2), THROUGH(11, 15));
    assert_false(is_remote(30, one_read));
}

CASE(linear_reuse_turns_on_tree_pre_eviction)
{
    assert_int_equal(left_after((const ferry_block[]){0, 1}, 2), THROUGH(12, 15));
    assert_false(is_remote(30, one_read));
    assert_int_equal(evicted_by(31), THROUGH(12, 15));
}

CASE(a_mixed_pattern_also_delays_reads)
{
    assert_int_equal(left_after((const ferry_block[]){5, 3}, 2), THROUGH(12, 15));
    assert_int_equal(remote_uses_before_migrating(30, one_read), 7);
    go_idle();
    device_free(device, 0);
    assert_false(is_remote(31, one_read) || is_remote(32, one_read) || is_remote(33, one_read));
}

/* ---- ETC and batches ---- */

static void walk(uint32_t stride, uint32_t steps)
{
    static ferry_block block;
    while (steps--)
        read_block(block = (block + stride) % pager->blocks);
}

CASE(etc_evicts_early_for_a_regular_program)
{
    open_place("etc", 1009, 600);
    walk(1, 2000);
    assert_int_equal(pager->frames - resident_count(), 2 * MIB / pager->block_size);
    assert_int_equal(subject.fault_limit, 0);
}

CASE(etc_throttles_an_irregular_program_while_it_evicts)
{
    open_place("etc", 1009, 120);
    walk(389, 200);
    assert_int_equal(subject.keep_free, 0);
    assert_int_equal(subject.fault_limit, pager->transit_frames / 2);
    for (uint32_t limit = subject.fault_limit; limit; limit--) {
        device_pass_time(device, MILLISECOND);
        walk(389, 10);
        assert_int_equal(subject.fault_limit, MAX(limit - 1, 1));
    }
    device_pass_time(device, 4 * MILLISECOND);
    go_idle();
    assert_int_equal(subject.fault_limit, 1 + 3);
    walk(1, 1009);
    assert_int_equal(subject.fault_limit, 0);
}

/* An eviction that comes first doubles the time of a replacement. */
CASE(batch_aware_never_keeps_an_upload_waiting_for_an_eviction)
{
    open_place("batch-aware", 64, 8);
    for (ferry_block block = 0; block < 64; block++) {
        assert_in_range(resident_count(), MIN(block, 7), 7);
        assert_int_equal(moved_by(block), ONLY(block));
    }
    assert_int_equal(device_now(device), 64 * (100 * MICROSECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(never_and_always_are_as_named),
        cmocka_unit_test(the_access_counter_migrates_after_its_threshold),
        cmocka_unit_test(the_default_migrates_blocks_that_are_used_in_full_however_often),
        cmocka_unit_test(the_default_migrates_sparse_blocks_that_a_launch_needs_once),
        cmocka_unit_test(the_default_stops_thrashing_at_the_eighth_wasted_migration),
        cmocka_unit_test(a_block_then_earns_its_frame_by_traffic),
        cmocka_unit_test(migrations_that_pay_lift_the_price),
        cmocka_unit_test(a_long_stay_with_little_use_does_not),
        cmocka_unit_test(thrashing_is_flagged_at_the_fifth_migration),
        cmocka_unit_test(ten_throttles_pin_a_block_for_300_lapses),
        cmocka_unit_test(slow_exchanges_evictions_and_requests_are_not_thrashing),
        cmocka_unit_test(dynamap_leaves_sparse_blocks_remote_while_there_are_refaults),
        cmocka_unit_test(a_linear_pattern_changes_nothing),
        cmocka_unit_test(linear_reuse_turns_on_tree_pre_eviction),
        cmocka_unit_test(a_mixed_pattern_also_delays_reads),
        cmocka_unit_test(etc_evicts_early_for_a_regular_program),
        cmocka_unit_test(etc_throttles_an_irregular_program_while_it_evicts),
        cmocka_unit_test(batch_aware_never_keeps_an_upload_waiting_for_an_eviction),
    };
    return RUN_TESTS(tests);
}
