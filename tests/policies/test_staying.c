/* The default policies together: which blocks of an oversized loop come to the device. */
#include "policies/rig.h"

#define FRAMES 32
#define LOOP 64
#define BLOCK_LINES 512

static void open_defaults(const char *evict, const char *prefetch, const char *place)
{
    open_all((const char *const[]){evict, prefetch, place}, 256, FRAMES);
}

static bool uses_remotely(ferry_block block, uint32_t times)
{
    return is_remote(block, (ferry_usage){.accesses = times * BLOCK_LINES, .touched = UINT32_MAX});
}

/* One launch, which uses each block so many times. Returns how many it uploads. */
static uint64_t pass(ferry_block first, ferry_block end, uint32_t times)
{
    const uint64_t before = device_counts(device).bytes_to_device;
    for (ferry_block block = first; block < end; block++)
        uses_remotely(block, times);
    go_idle();
    return (device_counts(device).bytes_to_device - before) / pager->block_size;
}

static void settle_into_a_loop(const char *prefetch)
{
    open_defaults("default", prefetch, "default");
    assert_in_range(pass(0, LOOP, 1), LOOP, LOOP + FRAMES);
    assert_int_equal(device_counts(device).remote, 0);
    pass(0, LOOP, 1);
}

CASE(after_one_stay_each_a_lightly_used_loop_moves_no_more)
{
    static const char *const prefetchers[] = {"none", "default", "sequential"};
    for (size_t index = 0; index < LENGTH(prefetchers); index++) {
        settle_into_a_loop(prefetchers[index]);
        /* Frames that prefetching needed are filled once it has stopped. */
        for (int round = 0; round < 3; round++)
            assert_in_range(pass(0, LOOP, 1), 0, pager->transit_frames);
        const uint64_t remote = device_counts(device).remote;
        for (int round = 0; round < 40; round++)
            assert_int_equal(pass(0, LOOP, 1), 0);
        /* The window may hold blocks that were fetched past the loop's end. */
        const int resident = __builtin_popcountll(resident_set());
        assert_in_range(resident, FRAMES - pager->transit_frames, FRAMES);
        assert_int_equal(device_counts(device).remote - remote, 40 * (LOOP - resident));
    }
}

static void assert_streams(uint32_t times)
{
    for (int round = 0; round < 4; round++)
        assert_in_range(pass(0, LOOP, times), LOOP - FRAMES, LOOP);
    assert_int_equal(device_counts(device).remote, 0);
}

CASE(the_excess_streams_if_it_is_used_more_than_reuse_says)
{
    open_defaults("default", "none", "default");
    assert_streams(5);
    open_defaults("default", "none", "default:reuse=0");
    assert_streams(1);
}

CASE(it_streams_too_if_the_eviction_policy_keeps_nothing)
{
    open_defaults("lru", "none", "default");
    assert_streams(1);
}

CASE(remote_use_earns_the_frames_of_blocks_that_the_program_has_left)
{
    settle_into_a_loop("none");
    const uint64_t others = THROUGH(32, 55);
    assert_int_equal(resident_set() & others, 0);
    assert_int_equal(pass(32, 56, 1), 0);
    assert_int_equal(pass(32, 56, 1), 24);
    assert_int_equal(resident_set() & others, others);
}

CASE(a_tile_that_launches_keep_using_comes_if_the_window_holds_it)
{
    open_defaults("default", "none", "default");
    for (int cycle = 0; cycle < 4; cycle++) {
        for (ferry_block tile = 0; tile < LOOP; tile += 4) {
            for (int round = 0; round < 10; round++)
                pass(tile, tile + 4, 1);
            assert_int_equal(~resident_set() & THROUGH(tile, tile + 3), 0);
        }
    }
}

CASE(a_block_that_one_launch_hands_to_the_next_does_not)
{
    settle_into_a_loop("none");
    for (ferry_block block = 32; block < 48; block++)
        assert_int_equal(pass(0, 28, 1) + pass(block, block + 2, 1), 0);
}

CASE(a_loop_that_has_come_to_fit_the_budget_is_all_resident)
{
    settle_into_a_loop("none");
    for (int round = 0; round < 10; round++)
        pass(LOOP - FRAMES, LOOP, 1);
    assert_int_equal(resident_set(), THROUGH(LOOP - FRAMES, LOOP - 1));
}

CASE(each_phase_of_a_rotation_gets_the_frames_in_its_turn)
{
    open_defaults("default", "none", "default");
    for (int cycle = 0; cycle < 4; cycle++) {
        for (ferry_block first = 0; first < LOOP; first += FRAMES / 2) {
            for (int round = 0; round < 8; round++)
                pass(first, first + FRAMES / 2, 1);
            assert_int_equal(~resident_set() & THROUGH(first, first + FRAMES / 2 - 1), 0);
        }
    }
}

static bool is_kept(ferry_block block)
{
    const ferry_policy *policy = subject.evict.policy;
    return is_resident(block) && policy->will_keep(subject.evict_state, block);
}

CASE(a_block_that_turns_hot_is_kept_within_the_launch)
{
    settle_into_a_loop("none");
    assert_true(uses_remotely(40, 8));
    assert_false(uses_remotely(40, 8));
    assert_true(is_kept(40));
    for (int round = 0; round < 4; round++)
        pass(0, LOOP, 1);
    assert_true(is_kept(40));
}

CASE(hot_blocks_at_the_head_of_the_loop_do_not_shield_the_others)
{
    settle_into_a_loop("none");
    for (ferry_block hot = 40; hot < 44; hot++) {
        assert_true(uses_remotely(hot, 8) && !uses_remotely(hot, 8));
        for (ferry_block block = 40; block <= hot; block++)
            assert_true(is_kept(block) && !uses_remotely(block, 1));
        pass(0, 40, 1);
    }
}

CASE(a_vacancy_lets_in_one_block_of_a_batch)
{
    settle_into_a_loop("none");
    device_cpu_fault(device, 0, true);
    struct device_access batch[16];
    for (ferry_block index = 0; index < LENGTH(batch); index++)
        batch[index] = (struct device_access){32 + index, .usage = {.accesses = BLOCK_LINES}};
    const uint64_t remote = device_counts(device).remote;
    device_access(device, batch, LENGTH(batch));
    assert_int_equal(device_counts(device).remote - remote, LENGTH(batch) - 1);
}

static uint32_t count_kept(ferry_block end)
{
    uint32_t kept = 0;
    for (ferry_block block = 0; block < end; block++)
        kept += is_kept(block);
    return kept;
}

static uint32_t kept_after_a_prefetched_loop(const char *place)
{
    open_all((const char *const[]){"default", "default", place}, 192, 96);
    for (int round = 0; round < 6; round++)
        pass(0, 192, 1);
    return count_kept(192);
}

CASE(frames_are_set_aside_for_prefetching_only_while_it_goes_on)
{
    assert_int_equal(kept_after_a_prefetched_loop("default"), 96 - 4);
    const uint32_t kept = kept_after_a_prefetched_loop("always");
    assert_int_equal(kept, 96 - pager->transit_frames);
}

CASE(a_hot_block_displaces_a_large_allocation_before_a_small_one)
{
    open_defaults("default", "none", "default");
    device_free(device, 0);
    device_allocate(device, 0, 4);
    device_allocate(device, 4, 256);
    for (int round = 0; round < 2; round++)
        pass(0, LOOP, 1);
    assert_true(uses_remotely(40, 8) && !uses_remotely(40, 8) && is_kept(40));
    for (ferry_block block = 0; block < 4; block++)
        assert_true(is_kept(block));
    assert_false(is_kept(4));
}

CASE(hot_blocks_get_room_to_come_in_numbers)
{
    open_all((const char *const[]){"default", "none", "default"}, 192, 96);
    for (int round = 0; round < 4; round++)
        pass(0, 192, 1);
    assert_true(uses_remotely(150, 8) && !uses_remotely(150, 8));
    pass(0, 96, 1);
    assert_int_equal(count_kept(192), 96 - pager->transit_frames);
}

CASE(hot_blocks_do_not_displace_each_other)
{
    open_defaults("default", "none", "default");
    uint64_t kept[2] = {0};
    for (int round = 0; round < 8; round++) {
        for (ferry_block step = 0; step < 2 * LOOP; step++)
            uses_remotely(step / 2, 8);
        go_idle();
        for (ferry_block block = 0; round >= 6 && block < LOOP; block++)
            kept[round - 6] |= is_kept(block) ? ONLY(block) : 0;
    }
    assert_int_equal(kept[0], kept[1]);
    assert_in_range(__builtin_popcountll(kept[0]), FRAMES / 2, FRAMES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_one_stay_each_a_lightly_used_loop_moves_no_more),
        cmocka_unit_test(the_excess_streams_if_it_is_used_more_than_reuse_says),
        cmocka_unit_test(it_streams_too_if_the_eviction_policy_keeps_nothing),
        cmocka_unit_test(remote_use_earns_the_frames_of_blocks_that_the_program_has_left),
        cmocka_unit_test(a_tile_that_launches_keep_using_comes_if_the_window_holds_it),
        cmocka_unit_test(a_block_that_one_launch_hands_to_the_next_does_not),
        cmocka_unit_test(a_loop_that_has_come_to_fit_the_budget_is_all_resident),
        cmocka_unit_test(each_phase_of_a_rotation_gets_the_frames_in_its_turn),
        cmocka_unit_test(a_block_that_turns_hot_is_kept_within_the_launch),
        cmocka_unit_test(hot_blocks_at_the_head_of_the_loop_do_not_shield_the_others),
        cmocka_unit_test(a_vacancy_lets_in_one_block_of_a_batch),
        cmocka_unit_test(frames_are_set_aside_for_prefetching_only_while_it_goes_on),
        cmocka_unit_test(a_hot_block_displaces_a_large_allocation_before_a_small_one),
        cmocka_unit_test(hot_blocks_get_room_to_come_in_numbers),
        cmocka_unit_test(hot_blocks_do_not_displace_each_other),
    };
    return RUN_TESTS(tests);
}
