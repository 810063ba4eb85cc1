/* Copies that stall or fail, which only the emulated device can arrange (invariants 3 and 7). */
#include "backend/emulated.h"
#include "support/workload.h"

/* Three times the budget, with some blocks current only on the device. */
static struct array start_with_dirty_frames(void)
{
    skip_unless_emulated();
    /* The default would leave most of them on the host, and so need few copies. */
    assert_ok(ferry_configure("place", "always"));
    start_runtime(8, BLOCK);
    const struct array array = new_array(24);
    gpu_fill(array, 1, NULL);
    assert_ok(ferry_sync());
    return array;
}

CASE(kernels_finish_while_copies_are_stalled)
{
    const struct array array = start_with_dirty_frames();
    update_twice_with_copies_stalled(array);
    assert_true(cpu_sees(array, 1, 2));
}

CASE(the_cpu_uses_host_data_while_copies_are_stalled)
{
    skip_unless_emulated();
    start_runtime(32, BLOCK);
    const struct array array = new_array(16);
    emulated_stall_copies(true);
    cpu_fill(array, 1);
    emulated_stall_copies(false);
    assert_true(gpu_sees(array, 1, 0));
}

static void sweep_failures(uint32_t failures)
{
    /* A pass needs more copies than this, so each failure is sure to happen. */
    for (uint32_t successes = 0; successes < 10; successes++) {
        const struct array array = start_with_dirty_frames();
        const struct words_args args = {
            .words = array.words, .count = array.count, .seed = UPDATE_SEED};
        emulated_fail_copies(successes, failures);
        const int launch_error = ferry_launch(&update_by_span, array.count, &args, NULL);
        assert_fails(launch_error ? launch_error : ferry_sync(), EIO, "copy failed");

        emulated_fail_copies(0, 0);
        const int late_error = ferry_sync();
        assert_true(late_error == 0 || late_error == -EIO);
        assert_null(broken_invariant());
        assert_true(cpu_sees(array, 1, !launch_error));
        assert_true(gpu_sees(array, 1, !launch_error));
        fixture_teardown(NULL);
    }
}

CASE(one_failed_copy_is_reported_and_loses_nothing)
{
    sweep_failures(1);
}

CASE(lasting_failures_are_reported_and_lose_nothing)
{
    sweep_failures(UINT32_MAX);
}

CASE(a_failed_download_keeps_the_device_copy)
{
    const struct array array = start_with_dirty_frames();
    emulated_fail_copies(0, UINT32_MAX);
    assert_fails(ferry_host_acquire(array.words, array.size, FERRY_READ), EIO, "to the host");
    assert_fails(ferry_sync(), EIO, "copy failed");
    emulated_fail_copies(0, 0);
    assert_true(cpu_sees(array, 1, 0));
}

CASE(a_failed_prefetch_keeps_the_host_copy)
{
    skip_unless_emulated();
    start_on_demand(8);
    const struct array array = new_array(6);
    cpu_fill(array, 1);
    emulated_fail_copies(0, UINT32_MAX);
    assert_ok(ferry_prefetch(array.words, array.size, 0, NULL));
    assert_fails(ferry_sync(), EIO, "copy failed");
    assert_int_equal(device_bytes(array), 0);
    assert_true(cpu_sees(array, 1, 0));
}

CASE(a_hold_succeeds_after_a_failed_prefetch_to_the_cpu)
{
    const struct array array = start_with_dirty_frames();
    emulated_fail_copies(0, UINT32_MAX);
    assert_ok(ferry_prefetch(array.words, array.size, FERRY_CPU, NULL));
    assert_fails(ferry_sync(), EIO, "copy failed");
    emulated_fail_copies(0, 0);
    const int late_error = ferry_sync();
    assert_true(late_error == 0 || late_error == -EIO);

    assert_ok(ferry_host_acquire(array.words, array.size, FERRY_READ));
    assert_true(cpu_sees(array, 1, 0));
    assert_ok(ferry_host_release(array.words, array.size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(kernels_finish_while_copies_are_stalled),
        RUNTIME_TEST(the_cpu_uses_host_data_while_copies_are_stalled),
        RUNTIME_TEST(one_failed_copy_is_reported_and_loses_nothing),
        RUNTIME_TEST(lasting_failures_are_reported_and_lose_nothing),
        RUNTIME_TEST(a_failed_download_keeps_the_device_copy),
        RUNTIME_TEST(a_failed_prefetch_keeps_the_host_copy),
        RUNTIME_TEST(a_hold_succeeds_after_a_failed_prefetch_to_the_cpu),
    };
    return RUN_RUNTIME_TESTS(tests);
}
