/* More data than device and host memory together. */
#include "runtime/runtime.h"
#include "store/disk_faults.h"
#include "tier/scratch.h"

#include <ferry/plain.h>

#include <stdlib.h>
#include <sys/stat.h>

#define TEN_TIMES (10 * (FRAMES + SLOTS))

static size_t stored_bytes(int file)
{
    struct stat status;
    assert_int_equal(fstat(file, &status), 0);
    return (size_t)status.st_blocks * 512;
}

static void assert_within_budgets(void)
{
    const struct runtime *runtime = the_runtime();
    assert_true(stored_bytes(runtime->arena.file) + stored_bytes(runtime->pool.memory.file) <=
                SLOTS * BLOCK);
    assert_device_within_budget();
}

CASE(the_cpu_uses_ten_times_both_budgets)
{
    start_spilling();
    const struct array array = new_array(TEN_TIMES);
    cpu_fill(array, 1);
    cpu_update(array);
    assert_true(cpu_sees(array, 1, 1));
    assert_within_budgets();
    assert_true(stats().bytes_to_file >= 2 * (array.size - (FRAMES + SLOTS) * BLOCK));
    assert_true(stats().bytes_from_file >= 2 * (array.size - (FRAMES + SLOTS) * BLOCK));
}

CASE(one_kernel_uses_ten_times_both_budgets)
{
    start_spilling();
    const struct array array = new_array(TEN_TIMES);
    gpu_fill(array, 1, NULL);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1));
    assert_true(cpu_sees(array, 1, 1));
    assert_within_budgets();
}

CASE(kernels_use_spilled_blocks_over_the_link)
{
    start_spilling();
    const struct array array = new_array(4 * SLOTS);
    cpu_fill(array, 1);
    assert_ok(ferry_sync());
    assert_ok(ferry_advise(array.words, array.size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU));
    move_to(array, FERRY_CPU);
    const uint64_t uploaded = stats().bytes_to_device;

    const struct words_args args = {
        .words = array.words, .count = array.count, .seed = UPDATE_SEED};
    assert_ok(ferry_launch(&update_by_element, array.count, &args, NULL));
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 2));
    assert_true(cpu_sees(array, 1, 2));
    assert_int_equal(stats().bytes_to_device, uploaded);
}

CASE(a_kernel_gets_spilled_blocks_while_copies_are_stalled)
{
    skip_unless_emulated();
    start_spilling();
    const struct array array = new_array(4 * SLOTS);
    gpu_fill(array, 1, NULL);
    update_twice_with_copies_stalled(array);
    assert_true(cpu_sees(array, 1, 2));
}

CASE(clean_and_untouched_blocks_are_not_written)
{
    start_spilling();
    const struct array array = new_array(4 * SLOTS);
    const struct array zeros = array_at(ferry_calloc(4 * SLOTS, BLOCK), 4 * SLOTS * BLOCK);
    cpu_fill(array, 1);
    assert_true(cpu_sees(array, 1, 0));
    assert_ok(ferry_sync());
    const uint64_t written = stats().bytes_to_file;
    assert_int_equal(written, array.size);

    assert_true(gpu_sees(array, 1, 0));
    assert_int_equal(gpu_checksum(zeros), 0);
    for (size_t index = 0; index < zeros.count; index += 1000)
        assert_int_equal(zeros.words[index], 0);
    assert_int_equal(stats().bytes_to_file, written);
    assert_ok(ferry_free(zeros.words));
}

CASE(freed_space_is_reused)
{
    start_spilling();
    size_t first_round = 0;
    for (uint32_t round = 1; round <= 6; round++) {
        const struct array array = array_at(ferry_malloc(TEN_TIMES * BLOCK), TEN_TIMES * BLOCK);
        cpu_fill(array, round);
        assert_true(cpu_sees(array, round, 0));
        assert_ok(ferry_free(array.words));
        wait_until(ferry_sync() == 0 && stats().allocated_bytes == (round - 1) * array.size);
        /* Untouched, so that the next round's blocks have other numbers. */
        (void)managed(array.size);
        first_round =
            first_round ? first_round : stored_bytes(find_spill_file(scratch_directory()));
    }
    assert_true(stored_bytes(find_spill_file(scratch_directory())) <= 2 * first_round);
}

CASE(holds_are_limited_to_part_of_host_memory)
{
    start_spilling();
    const struct array array = new_array(4 * SLOTS);
    const struct array part = blocks_of(array, 3, SLOTS / 2);
    cpu_fill(array, 1);
    assert_fails(ferry_host_acquire(array.words, array.size, FERRY_READ), ENOMEM,
                 "FERRY_HOST_BUDGET");
    assert_ok(ferry_host_acquire(part.words, part.size, FERRY_WRITE));
    gpu_update(array, NULL);
    assert_ok(ferry_sync());

    const uint64_t faults = stats().cpu_faults;
    assert_true(cpu_sees(part, 1, 1));
    assert_int_equal(stats().cpu_faults, faults);
    assert_ok(ferry_host_release(part.words, part.size));
    assert_true(cpu_sees(array, 1, 1));
}

CASE(copies_with_ordinary_memory_are_staged_without_faults)
{
    start_spilling();
    const struct array array = words_of(new_array(4 * SLOTS), 77, 3 * SLOTS * BLOCK_WORDS + 5);
    struct array ordinary = array;
    ordinary.words = malloc(array.size);
    cpu_fill(ordinary, 1);
    assert_ok(ferry_memcpy(array.words, ordinary.words, array.size, NULL));
    gpu_update(array, NULL);
    assert_ok(ferry_memcpy(ordinary.words, array.words, array.size, NULL));
    assert_true(cpu_sees(ordinary, 1, 1));
    assert_int_equal(stats().cpu_faults, 0);
    free(ordinary.words);
}

CASE(a_plain_launch_that_cannot_fit_is_refused_with_the_sizes)
{
    start_spilling();
    const struct array small = new_array(4);
    cpu_fill(small, 1);
    assert_ok(ferry_plain_begin(NULL, 0, 0));
    assert_ok(ferry_plain_end(NULL));

    const struct array large = new_array(4 * SLOTS - 4);
    assert_fails(ferry_plain_begin(NULL, 0, 0), ENOMEM, "all 4 MiB");
    assert_fails(ferry_plain_begin(NULL, 0, 0), ENOMEM, "640 KiB of host memory");
    cpu_fill(large, 2);
    assert_true(gpu_sees(small, 1, 0) && gpu_sees(large, 2, 0));
}

static void *resume_disk(void *unused)
{
    sleep_ns(100 * MILLISECOND);
    disk_faults.paused = false;
    return unused;
}

CASE(a_plain_launch_keeps_a_slot_that_was_on_its_way_out)
{
    start_spilling();
    const struct tier *tier = &the_runtime()->space.tier;
    const struct array array = new_array(SLOTS / 2);
    cpu_fill(array, 1);
    assert_ok(ferry_plain_begin(NULL, 0, FERRY_PLAIN_ON_HOST));
    assert_ok(ferry_plain_end(NULL));
    assert_ok(ferry_sync());
    sleep_ns(20 * MILLISECOND);

    /* Crowding starts to write the oldest blocks out. */
    disk_faults.paused = true;
    char *crowd = ferry_malloc((SLOTS / 2 + 1) * BLOCK);
    for (size_t block = SLOTS / 2; block-- > 0;)
        crowd[block * BLOCK] = 1;
    assert_ok(ferry_free(crowd));

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, resume_disk, NULL), 0);
    assert_ok(ferry_plain_begin(NULL, 0, FERRY_PLAIN_ON_HOST));
    pthread_join(thread, NULL);
    wait_until(stats().bytes_to_file > 0);
    /* A GPU writes the pages that were registered, not through the CPU's page tables. */
    for (size_t block = 0; block < SLOTS / 2; block++) {
        assert_int_equal(tier->blocks[block].state, SLOT_PRESENT);
        *(uint32_t *)(tier->window.pool + tier->blocks[block].slot * BLOCK) = 42;
    }
    assert_ok(ferry_plain_end(NULL));
    assert_ok(ferry_sync());
    cpu_fill(new_array(2 * SLOTS), 2);
    for (size_t block = 0; block < SLOTS / 2; block++)
        assert_int_equal(array.words[block * BLOCK_WORDS], 42);
}

CASE(data_beyond_what_can_be_pinned_is_staged)
{
    assert_ok(ferry_configure("pin_limit", "256M"));
    start_runtime(FRAMES, 2 * MIB);
    const size_t size = 320 * MIB;
    const struct array array = array_at(managed(size), size);
    gpu_fill(array, 1, NULL);
    assert_ok(ferry_sync());
    assert_true(cpu_sees(array, 1, 0));
    assert_true(the_runtime()->space.tier.usable * the_runtime()->space.block_size <= 128 * MIB);
    assert_int_equal(the_runtime()->arena.pinned_below, 0);
    assert_int_equal(stats().bytes_to_file, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_cpu_uses_ten_times_both_budgets),
        SCRATCH_TEST(one_kernel_uses_ten_times_both_budgets),
        SCRATCH_TEST(kernels_use_spilled_blocks_over_the_link),
        SCRATCH_TEST(a_kernel_gets_spilled_blocks_while_copies_are_stalled),
        SCRATCH_TEST(clean_and_untouched_blocks_are_not_written),
        SCRATCH_TEST(freed_space_is_reused),
        SCRATCH_TEST(holds_are_limited_to_part_of_host_memory),
        SCRATCH_TEST(copies_with_ordinary_memory_are_staged_without_faults),
        SCRATCH_TEST(a_plain_launch_that_cannot_fit_is_refused_with_the_sizes),
        SCRATCH_TEST(a_plain_launch_keeps_a_slot_that_was_on_its_way_out),
        SCRATCH_TEST(data_beyond_what_can_be_pinned_is_staged),
    };
    return RUN_RUNTIME_TESTS(tests);
}
