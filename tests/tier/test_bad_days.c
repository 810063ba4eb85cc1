/* Disks that fill up or fail. Nothing gives wrong bytes, and nothing hangs. */
#include "backend/emulated.h"
#include "runtime/stream.h"
#include "store/disk_faults.h"
#include "support/child.h"
#include "tier/scratch.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define BLOCKS (4 * SLOTS)

/* Its first half is only in the spill file. */
static struct array start_with_spilled_data(void)
{
    assert_ok(ferry_configure("early_upload", "off"));
    start_spilling();
    const struct array array = new_array(BLOCKS);
    cpu_fill(array, 1);
    assert_ok(ferry_sync());
    return array;
}

static int sum_on_gpu(struct array array)
{
    const struct words_args args = {
        .words = array.words, .count = array.count, .checksum = foreign_memory()};
    assert_ok(ferry_launch(&sum_by_span, array.count, &args, NULL));
    return ferry_sync();
}

CASE(a_failed_read_fails_that_launch_only)
{
    const struct array array = start_with_spilled_data();
    disk_fail(&disk_faults.read, EIO, EVERY_TIME);
    assert_fails(sum_on_gpu(array), EIO, scratch_directory());
    assert_fails(sum_on_gpu(array), EIO, strerror(EIO));
    assert_fails(ferry_host_acquire(array.words, 4, FERRY_READ), EIO, strerror(EIO));
    disk_faults_reset();
    assert_true(gpu_sees(array, 1, 0) && cpu_sees(array, 1, 0));
}

CASE(a_failed_copy_is_not_blamed_on_an_earlier_failed_read)
{
    skip_unless_emulated();
    const struct array array = start_with_spilled_data();
    const struct array written = new_array(1);
    gpu_fill(written, 2, NULL);
    assert_ok(ferry_sync());
    disk_fail(&disk_faults.read, EIO, EVERY_TIME);
    assert_fails(ferry_host_acquire(array.words, 4, FERRY_READ), EIO, scratch_directory());
    disk_faults_reset();

    emulated_fail_copies(0, UINT32_MAX);
    assert_fails(ferry_host_acquire(written.words, 4, FERRY_READ), EIO, "to the host");
    assert_null(strstr(ferry_last_error(), scratch_directory()));
    emulated_fail_copies(0, 0);
    assert_fails(ferry_sync(), EIO, "copy failed");
    assert_true(cpu_sees(written, 2, 0) && cpu_sees(array, 1, 0));
}

CASE(nor_is_a_kernel_that_gives_up_waiting)
{
    const struct array array = start_with_spilled_data();
    disk_fail(&disk_faults.read, EIO, EVERY_TIME);
    assert_fails(sum_on_gpu(array), EIO, scratch_directory());
    disk_faults_reset();
    /* What a warp does after two minutes without an answer. */
    the_runtime()->table.view.mailbox->lost_address = (uintptr_t)array.words;
    assert_fails(ferry_sync(), EIO, "did not come in time");
}

CASE(a_launch_keeps_its_own_cause_until_a_sync_reports_it)
{
    const struct array array = start_with_spilled_data();
    const struct words_args args = {.words = array.words, .count = 1, .checksum = foreign_memory()};
    disk_fail(&disk_faults.read, EIO, EVERY_TIME);
    assert_ok(ferry_launch(&sum_by_span, 1, &args, NULL));
    stream_wait(the_runtime(), NULL);
    disk_fail(&disk_faults.read, ENXIO, EVERY_TIME);
    assert_fails(ferry_host_acquire(array.words, 4, FERRY_READ), EIO, strerror(ENXIO));
    disk_faults_reset();
    gpu_update(array, NULL);
    assert_fails(ferry_sync(), EIO, strerror(EIO));
}

CASE(failed_writes_leave_their_blocks_in_memory)
{
    start_spilling();
    const struct array array = new_array(BLOCKS);
    disk_fail(&disk_faults.write, EIO, 6);
    cpu_fill(array, 1);
    assert_true(disk_faults.write.times <= 0);
    disk_fail(&disk_faults.write, ENOSPC, 6);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1) && cpu_sees(array, 1, 1));
}

CASE(a_full_disk_fails_a_launch_and_loses_nothing)
{
    start_spilling();
    const struct array old = new_array(SLOTS);
    const struct array new = new_array(BLOCKS);
    cpu_fill(old, 1);
    disk_fail(&disk_faults.write, ENOSPC, EVERY_TIME);
    /* One warp, because several would race in the scratch memory that stands in for lost blocks. */
    const struct words_args args = {.words = new.words, .count = new.count, .seed = 2};
    assert_ok(ferry_launch(&fill_by_span, 1, &args, NULL));
    assert_fails(ferry_sync(), EIO, strerror(ENOSPC));

    disk_faults_reset();
    gpu_fill(new, 3, NULL);
    assert_true(gpu_sees(new, 3, 0) && cpu_sees(old, 1, 0));
}

CASE(short_transfers_are_completed)
{
    disk_faults.most_bytes = 12 * KIB;
    const struct array array = start_with_spilled_data();
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1) && cpu_sees(array, 1, 1));
}

static void corrupt_the_spill_file(void)
{
    _Alignas(4096) static const char zeros[4096];
    require(pwrite(find_spill_file(scratch_directory()), zeros, sizeof zeros, 0) == sizeof zeros);
}

CASE(a_corrupt_block_fails_the_launch_that_needs_it)
{
    const struct array array = start_with_spilled_data();
    corrupt_the_spill_file();
    assert_fails(sum_on_gpu(array), EIO, "checksum");
    assert_true(gpu_sees(blocks_of(array, BLOCKS / 2, BLOCKS / 2), 1, 0));
}

CASE(a_truncated_file_fails_the_launch_that_needs_its_end)
{
    write_scratch_file(BLOCKS * BLOCK, 1);
    start_runtime(FRAMES, BLOCK);
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    assert_int_equal(truncate(scratch_file(), BLOCKS / 2 * BLOCK + 100), 0);
    assert_fails(sum_on_gpu(array), EIO, "data.bin");
    assert_non_null(strstr(ferry_last_error(), "truncated"));
    assert_true(gpu_sees(blocks_of(array, 0, BLOCKS / 2), 1, 0));
    assert_ok(ferry_free(array.words));
}

CASE(a_failed_flush_can_be_repeated)
{
    write_scratch_file(BLOCKS * BLOCK, 1);
    start_runtime(FRAMES, BLOCK);
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    gpu_update(array, NULL);
    disk_fail(&disk_faults.write, ENOSPC, EVERY_TIME);
    assert_fails(ferry_flush(array.words, array.size), EIO, "data.bin");
    disk_faults_reset();
    assert_ok(ferry_flush(array.words, array.size));
    assert_true(cpu_sees(read_scratch_file(), 1, 1));
    assert_ok(ferry_free(array.words));
}

CASE(a_free_that_cannot_write_back_keeps_the_mapping)
{
    write_scratch_file(BLOCKS * BLOCK, 1);
    start_spilling();
    const struct array array = map_scratch_file(FERRY_FILE_SHARED);
    gpu_update(array, NULL);
    assert_ok(ferry_sync());
    disk_fail(&disk_faults.write, EIO, EVERY_TIME);
    assert_fails(ferry_free(array.words), EIO, "data.bin");
    disk_faults_reset();
    assert_ok(ferry_free(array.words));
    assert_true(cpu_sees(read_scratch_file(), 1, 1));
}

static _Atomic ferry_block stuck_first, stuck_end;
static atomic_uint refused_unmaps;
static struct protection_port real_port;

static int map_unless_stuck(void *runtime, ferry_block id, uint32_t slot)
{
    if (id < stuck_first || id >= stuck_end || slot != NO_SLOT)
        return real_port.map(runtime, id, slot);
    refused_unmaps++;
    return -ENOMEM;
}

static void refuse_to_unmap(struct array array)
{
    struct runtime *runtime = the_runtime();
    runtime_lock(runtime);
    stuck_first = (ferry_block)(((const char *)array.words - runtime->arena.base) / BLOCK);
    stuck_end = stuck_first + (ferry_block)(array.size / BLOCK);
    real_port = runtime->space.protection.port;
    runtime->space.protection.port.map = map_unless_stuck;
    runtime_unlock(runtime);
}

/* Its address would otherwise lead to the data of whichever block had the slot next. */
CASE(a_freed_block_keeps_its_slot_until_it_can_be_unmapped)
{
    const struct array other = start_with_spilled_data();
    const struct array freed = array_at(ferry_malloc(BLOCK), BLOCK);
    cpu_fill(freed, 2);
    refuse_to_unmap(freed);
    assert_ok(ferry_free(freed.words));
    wait_until(ferry_sync() == 0 && refused_unmaps > 1);
    gpu_update(other, NULL);
    assert_true(gpu_sees(other, 1, 1));
    assert_int_equal(stats().allocated_bytes, other.size + BLOCK);

    stuck_end = stuck_first;
    wait_until(ferry_sync() == 0 && stats().allocated_bytes == other.size);
    const struct array next = new_array(1);
    assert_ptr_equal(next.words, freed.words);
    cpu_fill(next, 3);
    assert_true(cpu_sees(other, 1, 1) && gpu_sees(next, 3, 0));
}

CASE(slots_that_cannot_be_unmapped_are_named_as_the_cause)
{
    assert_ok(ferry_configure("early_upload", "off"));
    start_spilling();
    const struct array old = new_array(SLOTS);
    cpu_fill(old, 1);
    refuse_to_unmap(old);
    const struct array new = new_array(1);
    assert_fails(ferry_host_acquire(new.words, new.size, FERRY_WRITE), EIO, "vm.max_map_count");
    assert_ok(ferry_advise(new.words, new.size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU));
    assert_fails(sum_on_gpu(new), EIO, "vm.max_map_count");

    stuck_end = stuck_first;
    cpu_fill(new, 2);
    assert_true(gpu_sees(new, 2, 0) && cpu_sees(old, 1, 0));
}

static struct array fill_in_child(void)
{
    require(ferry_configure("host_budget", "1M") == 0 &&
            ferry_configure("early_upload", "off") == 0);
    const struct array array = array_at(ferry_malloc(BLOCKS * BLOCK), BLOCKS * BLOCK);
    cpu_fill(array, 1);
    require(ferry_sync() == 0);
    return array;
}

static void read_a_corrupt_block(void)
{
    const struct array array = fill_in_child();
    corrupt_the_spill_file();
    require(cpu_sees(array, 1, 0));
}

static void fill_a_full_disk(void)
{
    disk_fail(&disk_faults.write, ENOSPC, EVERY_TIME);
    fill_in_child();
}

static void assert_bus_error(const char *child, const char *cause)
{
    const struct outcome outcome = child_run(child);
    assert_int_equal(outcome.signal, SIGBUS);
    assert_non_null(strstr(outcome.output, scratch_directory()));
    assert_non_null(strstr(outcome.output, cause));
}

CASE(the_cpu_gets_a_bus_error_after_a_message)
{
    assert_bus_error("corrupt", "checksum");
    assert_bus_error("full", strerror(ENOSPC));
}

CASE(a_bad_directory_or_budget_fails_the_first_call)
{
    assert_ok(ferry_configure("host_budget", "1M"));
    assert_ok(ferry_configure("spill_dir", scratch_file()));
    assert_fails(ferry_sync(), ENOENT, scratch_file());
    assert_ok(ferry_configure("spill_dir", "/proc"));
    assert_true(ferry_sync() < 0 && strstr(ferry_last_error(), "/proc"));

    assert_ok(ferry_configure("block_size", "2M"));
    assert_fails(ferry_sync(), EINVAL, "FERRY_HOST_BUDGET");
    assert_fails(ferry_configure("host_budget", "64K"), EINVAL, "the least is 1 MiB");
}

int main(int argc, char **argv)
{
    static const struct child children[] = {{"corrupt", read_a_corrupt_block},
                                            {"full", fill_a_full_disk}};
    child_dispatch(argc, argv, children, LENGTH(children));
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_failed_read_fails_that_launch_only),
        SCRATCH_TEST(a_failed_copy_is_not_blamed_on_an_earlier_failed_read),
        SCRATCH_TEST(nor_is_a_kernel_that_gives_up_waiting),
        SCRATCH_TEST(a_launch_keeps_its_own_cause_until_a_sync_reports_it),
        SCRATCH_TEST(failed_writes_leave_their_blocks_in_memory),
        SCRATCH_TEST(a_full_disk_fails_a_launch_and_loses_nothing),
        SCRATCH_TEST(short_transfers_are_completed),
        SCRATCH_TEST(a_corrupt_block_fails_the_launch_that_needs_it),
        SCRATCH_TEST(a_truncated_file_fails_the_launch_that_needs_its_end),
        SCRATCH_TEST(a_failed_flush_can_be_repeated),
        SCRATCH_TEST(a_free_that_cannot_write_back_keeps_the_mapping),
        SCRATCH_TEST(a_freed_block_keeps_its_slot_until_it_can_be_unmapped),
        SCRATCH_TEST(slots_that_cannot_be_unmapped_are_named_as_the_cause),
        SCRATCH_TEST(the_cpu_gets_a_bus_error_after_a_message),
        SCRATCH_TEST(a_bad_directory_or_budget_fails_the_first_call),
    };
    return RUN_RUNTIME_TESTS(tests);
}
