/* Exactly which blocks move under the prefetch policies that follow launches. */
#include "policies/rig.h"

static void launch(uint64_t kernel)
{
    next_launch(&(ferry_launch_info){.identity = kernel, false});
}

/* Returns the number of misses. The list ends with FERRY_NO_BLOCK. */
static unsigned run_kernel(uint64_t kernel, const ferry_block *blocks)
{
    unsigned misses = 0;
    launch(kernel);
    for (; *blocks != FERRY_NO_BLOCK; blocks++)
        misses += read_block(*blocks);
    go_idle();
    return misses;
}

#define RUN(kernel, ...) run_kernel(kernel, (const ferry_block[]){__VA_ARGS__, FERRY_NO_BLOCK})

static void take_all_back(void)
{
    go_idle();
    for (ferry_block block = 0; block < pager->blocks; block++)
        device_cpu_fault(device, block, true);
}

/* ---- DeepUM ---- */

static uint64_t moved_after_learning(const char *policy)
{
    open_prefetch(policy, 64, 64);
    assert_int_equal(RUN(1, 30, 7, 19) + RUN(2, 44, 2), 5);
    take_all_back();
    launch(1);
    return moved_by(30) & ~ONLY(30);
}

CASE(deepum_fetches_the_rest_of_this_kernel_and_the_next)
{
    assert_int_equal(moved_after_learning("deepum"), ONLY(7) | ONLY(19) | ONLY(44) | ONLY(2));
    assert_int_equal(moved_after_learning("deepum:kernels=0"), ONLY(7) | ONLY(19));
    assert_int_equal(moved_after_learning("deepum:depth=1"), ONLY(7));
}

CASE(deepum_tells_successors_apart_by_what_came_before)
{
    open_prefetch("deepum:depth=1", 64, 64);
    for (int round = 0; round < 4; round++) {
        const unsigned misses = RUN(1, 10) + RUN(2, 20) + RUN(1, 10) + RUN(3, 30);
        if (round == 3)
            assert_int_equal(misses, 1);
        take_all_back();
    }
}

CASE(deepum_stays_ahead_of_a_scattered_loop_that_does_not_fit)
{
    open_prefetch("deepum", 96, 32);
    uint64_t misses_in_two_rounds = 0;
    for (ferry_block step = 0; step < 5 * 96; step++) {
        if (step % 32 == 0)
            launch(step % 96);
        if (step == 2 * 96)
            misses_in_two_rounds = device_counts(device).misses;
        read_block(step * 37 % 96);
    }
    assert_int_equal(device_counts(device).misses, misses_in_two_rounds);
}

CASE(deepum_fetches_the_next_plain_kernels_arguments)
{
    open_prefetch("deepum", 64, 24);
    for (ferry_block first = 0; first < 64; first += 8)
        device_allocate(device, first, first + 8);
    for (ferry_block step = 0; step < 24; step++) {
        const ferry_block first = step * 24 % 64;
        const ferry_block next = (first + 24) % 64;
        next_launch(&(ferry_launch_info){
            .identity = first, .allocations = &first, .allocation_count = 1, .plain = true});
        assert_int_equal(resident_set() >> first & 0xff, 0xff);
        assert_int_equal(resident_set() >> next & 0xff, step < 8 ? 0 : 0xff);
    }
}

/* ---- Everything at a launch ---- */

CASE(kepler_creates_on_the_device_and_moves_everything_back_to_it)
{
    open_prefetch("kepler", 16, 64);
    assert_int_equal(resident_set(), THROUGH(0, 15));
    take_all_back();
    assert_int_equal(resident_set(), 0);
    launch(1);
    assert_int_equal(resident_set(), THROUGH(0, 15));
}

CASE(what_does_not_fit_is_left_to_misses)
{
    open_prefetch("kepler", 16, 10);
    launch(1);
    assert_int_equal(resident_set(), THROUGH(0, 9));
    assert_int_equal(device_counts(device).evictions, 0);
    assert_int_equal(moved_by(15), ONLY(15));
}

CASE(batch_moves_everything_in_and_out)
{
    open_prefetch("batch", 16, 64);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(resident_set(), 0);
        launch(1);
        assert_int_equal(resident_set(), THROUGH(0, 15));
        go_idle();
    }
}

CASE(lazy_uploads_only_the_allocations_that_the_cpu_wrote)
{
    open_prefetch("lazy", 16, 64);
    device_allocate(device, 0, 10);
    device_allocate(device, 10, 16);
    assert_int_equal(RUN(1, 0, 15), 0);
    device_cpu_fault(device, 3, false);
    device_cpu_fault(device, 12, true);
    assert_int_equal(resident_set(), THROUGH(0, 9));
    assert_int_equal(RUN(1, 3, 12, 15), 0);
    assert_int_equal(device_counts(device).prefetches, 16 + 6);
}

static uint64_t uploaded_by_write(ferry_block block)
{
    const uint64_t before = resident_set();
    device_cpu_fault(device, block, true);
    return resident_set() & ~before;
}

CASE(rolling_uploads_one_piece_behind_the_cpu)
{
    open_prefetch("rolling", 3, 64);
    assert_int_equal(uploaded_by_write(0), 0);
    assert_int_equal(uploaded_by_write(1), ONLY(0));
    assert_int_equal(uploaded_by_write(2), ONLY(1));
    launch(1);
    assert_int_equal(resident_set(), THROUGH(0, 2));
}

CASE(rollings_limit_grows_with_refaults_and_halves_when_unused)
{
    open_prefetch("rolling", 8, 64);
    uploaded_by_write(0);
    for (ferry_block write = 1; write < 6; write++)
        assert_int_equal(uploaded_by_write(write % 2), ONLY(1 - write % 2));
    assert_int_equal(uploaded_by_write(0), 0);
    assert_int_equal(uploaded_by_write(2), ONLY(1));

    /* The first launch finds the queue full, and the second finds it empty. */
    RUN(1, 0);
    assert_int_equal(uploaded_by_write(3) | uploaded_by_write(4), 0);
    RUN(1, 0);
    RUN(1, 0);
    uploaded_by_write(3);
    assert_int_equal(uploaded_by_write(4), ONLY(3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deepum_fetches_the_rest_of_this_kernel_and_the_next),
        cmocka_unit_test(deepum_tells_successors_apart_by_what_came_before),
        cmocka_unit_test(deepum_stays_ahead_of_a_scattered_loop_that_does_not_fit),
        cmocka_unit_test(deepum_fetches_the_next_plain_kernels_arguments),
        cmocka_unit_test(kepler_creates_on_the_device_and_moves_everything_back_to_it),
        cmocka_unit_test(what_does_not_fit_is_left_to_misses),
        cmocka_unit_test(batch_moves_everything_in_and_out),
        cmocka_unit_test(lazy_uploads_only_the_allocations_that_the_cpu_wrote),
        cmocka_unit_test(rolling_uploads_one_piece_behind_the_cpu),
        cmocka_unit_test(rollings_limit_grows_with_refaults_and_halves_when_unused),
    };
    return RUN_TESTS(tests);
}
