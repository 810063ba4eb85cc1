/* The budget as a ceiling, by the device's own count of what it has given. */
#include "base/os.h"
#include "runtime/runtime.h"
#include "support/access_kernels.h"
#include "support/workload.h"

#include <errno.h>

#define LARGE_BLOCK (2 * MIB)
#define DEADLINE_NS (20 * SECOND)

static size_t at_start;

static void start(size_t budget, size_t block_size)
{
    assert_ok(ferry_configure("arena", "1G"));
    start_runtime(budget / block_size, block_size);
    if (!the_runtime()->backend->chunks)
        skip_because("without the virtual memory API, the budget is taken at the start");
    /* The first launch loads kernels, which takes device memory too. */
    gpu_fill(array_at(foreign_memory(), FOREIGN_BYTES), 1, NULL);
    assert_ok(ferry_sync());
    at_start = device_memory_used();
}

/* A real GPU must have no other user meanwhile, and its driver needs memory for its own tables. */
static void await_held(size_t least, size_t most)
{
    const size_t slack = is_real_gpu() ? 4 * MIB : 0;
    for (const uint64_t begun = os_now();; os_sleep(10 * MILLISECOND)) {
        const size_t held = device_memory_used() + slack - at_start;
        if (held >= least && held <= most + 2 * slack)
            return;
        if (os_now() - begun > DEADLINE_NS)
            fail_msg("the device has given %zd bytes, and not %zu to %zu", (ssize_t)held, least,
                     most);
    }
}

static struct array filled_on_device(size_t size)
{
    const struct array array = array_at(ferry_malloc(size), size);
    gpu_fill(array, 1, NULL);
    move_to(array, 0);
    return array;
}

CASE(memory_is_taken_as_it_is_used_and_goes_back_after_a_free)
{
    for (size_t block_size = BLOCK; block_size <= LARGE_BLOCK; block_size *= 32) {
        start(96 * MIB, block_size);
        const struct array kept = filled_on_device(4 * MIB);
        await_held(4 * MIB, 4 * MIB);
        const struct array freed = filled_on_device(36 * MIB);
        await_held(40 * MIB, 40 * MIB);
        assert_ok(ferry_free(freed.words));
        await_held(4 * MIB, 4 * MIB);
        assert_true(gpu_sees(kept, 1, 0));
        assert_ok(ferry_free(kept.words));
        await_held(0, 0);
        assert_ok(ferry_shutdown());
    }
    start_as_configured();
}

CASE(memory_that_no_kernel_uses_takes_none)
{
    start(96 * MIB, BLOCK);
    const struct array array = new_array(90 * MIB / BLOCK);
    move_to(blocks_of(array, 0, 1), 0);
    await_held(1, 32 * MIB);
    move_to(blocks_of(array, 0, 1), FERRY_CPU);
    await_held(0, 0);
}

CASE(a_lower_budget_evicts_and_a_higher_one_is_used)
{
    ferry_device_info info;
    start(8 * MIB, BLOCK);
    const struct array array = filled_on_device(12 * MIB);
    await_held(8 * MIB, 8 * MIB);

    assert_ok(ferry_set_budget(0, 2 * MIB + 1));
    assert_ok(ferry_get_device_info(0, &info, sizeof info));
    assert_int_equal(info.budget, 2 * MIB);
    await_held(0, 2 * MIB);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1));
    await_held(2 * MIB, 2 * MIB);

    assert_ok(ferry_set_budget(0, SIZE_MAX));
    move_to(array, 0);
    assert_int_equal(device_bytes(array), array.size);
    assert_true(cpu_sees(array, 1, 1));
    assert_ok(ferry_free(array.words));
}

CASE(the_budget_changes_under_running_kernels)
{
    start(8 * MIB, BLOCK);
    const struct array array = filled_on_device(6 * MIB);
    for (unsigned round = 0; round < 12; round++) {
        gpu_update(array, NULL);
        assert_ok(ferry_set_budget(0, round % 2 ? 8 * MIB : (round + 8) * BLOCK));
        os_sleep(MILLISECOND);
    }
    assert_ok(ferry_sync());
    assert_true(cpu_sees(array, 1, 12));
    assert_ok(ferry_free(array.words));
}

CASE(memory_goes_back_while_a_kernel_that_does_not_use_it_runs)
{
    struct gate *gate;
    start(8 * MIB, BLOCK);
    gate = new_gate();
    const struct array array = filled_on_device(6 * MIB);
    hold_at_gate(gate, NULL);
    assert_ok(ferry_set_budget(0, 2 * MIB));
    await_held(0, 2 * MIB);
    open_gate(gate);
    assert_true(cpu_sees(array, 1, 0));
    assert_ok(ferry_free(array.words));
}

/* Only a GPU's kernels load before they look at the lease, so the CPU has to stand in for them. */
static void load_without_a_lease(struct array array)
{
    const ferry_view *view = &the_runtime()->table.view;
    if (is_emulated())
        assert_int_equal(*(volatile char *)view->frames + view->frames[view->block_size - 1], 0);
    const struct words_args args = {
        .words = array.words, .count = array.count, .seed = UPDATE_SEED};
    assert_ok(ferry_launch(&update_by_element, array.count, &args, NULL));
    assert_ok(ferry_sync());
}

CASE(elements_can_be_loaded_while_no_frame_has_memory)
{
    start(8 * MIB, BLOCK);
    const struct array foreign = array_at(foreign_memory(), FOREIGN_BYTES);
    load_without_a_lease(foreign);
    assert_ok(ferry_free(filled_on_device(BLOCK).words));
    await_held(0, 0);
    load_without_a_lease(foreign);
    assert_true(cpu_sees(foreign, 1, 2));
}

CASE(a_bad_budget_is_refused)
{
    start_runtime(16, BLOCK);
    assert_fails(ferry_set_budget(0, 8 * BLOCK - 1), EINVAL, "8 blocks");
    assert_fails(ferry_set_budget(0, 0), EINVAL, "8 blocks");
    assert_fails(ferry_set_budget(7, MIB), ENODEV, "device");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(memory_is_taken_as_it_is_used_and_goes_back_after_a_free),
        RUNTIME_TEST(memory_that_no_kernel_uses_takes_none),
        RUNTIME_TEST(a_lower_budget_evicts_and_a_higher_one_is_used),
        RUNTIME_TEST(the_budget_changes_under_running_kernels),
        RUNTIME_TEST(memory_goes_back_while_a_kernel_that_does_not_use_it_runs),
        RUNTIME_TEST(elements_can_be_loaded_while_no_frame_has_memory),
        RUNTIME_TEST(a_bad_budget_is_refused),
    };
    return RUN_RUNTIME_TESTS(tests);
}
