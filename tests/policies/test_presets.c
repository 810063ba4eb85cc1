/* What each preset does to a program. */
#include "pager/internal.h"
#include "policies/programs.h"

#define FRAMES 64

static void start_preset(const char *name)
{
    assert_ok(ferry_configure("preset", name));
    start_runtime(FRAMES, BLOCK);
}

static size_t block_size_of(const char *name)
{
    assert_ok(ferry_configure("preset", name));
    assert_ok(ferry_configure("budget", "256M"));
    start_as_configured();
    return the_runtime()->settings.block_size;
}

static uint64_t blocks_in(void)
{
    return stats().bytes_to_device / BLOCK;
}

static uint64_t blocks_out(void)
{
    return stats().bytes_to_host / BLOCK;
}

CASE(an_unknown_preset_gets_the_nearest)
{
    assert_fails(ferry_configure("preset", "nvida"), EINVAL, "the nearest is 'nvidia', out of");
}

CASE(a_setting_wins_over_the_preset)
{
    assert_ok(ferry_configure("block_size", "128K"));
    assert_int_equal(block_size_of("rolling"), 128 * KIB);
}

CASE(nvidia_moves_small_blocks_and_keeps_one_copy)
{
    assert_int_equal(block_size_of("nvidia"), 64 * KIB);
    const struct array array = new_filled_array(4);
    assert_int_equal(blocks_in(), 0);
    assert_true(gpu_sees(array, 1, 0) && cpu_sees(array, 1, 0));
    assert_int_equal(device_bytes(array), 0);
    assert_int_equal(blocks_out(), 4);
}

CASE(nvidia_duplicates_read_mostly_data_until_the_device_writes_it)
{
    start_preset("nvidia");
    const struct array array = new_filled_array(1);
    assert_ok(ferry_advise(array.words, array.size, FERRY_SET_READ_MOSTLY, 0));
    assert_int_equal(device_bytes(array), 0);

    assert_true(gpu_sees(array, 1, 0) && cpu_sees(array, 1, 0));
    assert_int_equal(device_bytes(array), array.size);
    assert_int_equal(blocks_out(), 0);

    gpu_update(array, NULL);
    assert_ok(ferry_sync());
    assert_true(cpu_sees(array, 1, 1));
    assert_true(blocks_in() == 1 && blocks_out() == 1);
}

CASE(kepler_creates_on_the_device_and_kernels_never_miss)
{
    start_preset("kepler");
    const struct array array = new_array(8);
    const struct array unnamed = new_array(4);
    wait_until(device_bytes(array) + device_bytes(unnamed) == 12 * BLOCK);
    cpu_fill(array, 1);
    cpu_fill(unnamed, 1);
    assert_int_equal(stats().device_bytes, 0);

    assert_true(gpu_sees(array, 1, 0));
    assert_int_equal(stats().device_bytes, 12 * BLOCK);
    assert_int_equal(stats().gpu_faults, 0);
}

CASE(batch_copies_everything_both_ways_for_each_launch)
{
    start_preset("batch");
    const struct array array = new_filled_array(8);
    for (uint64_t launches = 1; launches <= 3; launches++) {
        read_in_order(line_of(array, 0), NULL);
        wait_until(device_bytes(array) == 0);
        assert_true(blocks_in() == 8 * launches && blocks_out() == 8 * launches);
    }
    assert_int_equal(stats().gpu_faults, 0);
    assert_true(cpu_sees(array, 1, 0));
}

CASE(lazy_uploads_the_whole_of_what_the_cpu_wrote_and_nothing_else)
{
    start_preset("lazy");
    const struct array written = new_filled_array(8);
    const struct array read = new_filled_array(4);
    assert_true(gpu_sees(written, 1, 0));
    assert_true(blocks_in() == 12 && blocks_out() == 0);

    assert_true(cpu_sees(read, 1, 0));
    cpu_fill(line_of(written, 3), 1);
    wait_until(device_bytes(written) == 0);
    assert_true(gpu_sees(written, 1, 0) && gpu_sees(read, 1, 0));
    assert_true(blocks_in() == 12 + 8 && blocks_out() == 0);
    assert_int_equal(stats().gpu_faults, 0);
}

CASE(rolling_uploads_while_the_cpu_writes)
{
    const size_t piece = block_size_of("rolling");
    assert_int_equal(piece, 512 * KIB);
    const struct array array = new_filled_array(3 * piece / BLOCK);
    wait_until(stats().bytes_to_device == 2 * piece);
    assert_true(gpu_sees(array, 1, 0));
    assert_int_equal(stats().bytes_to_device, 3 * piece);
    assert_int_equal(stats().gpu_faults, 0);
}

static uint32_t upload_limit(void)
{
    runtime_lock(the_runtime());
    const uint32_t limit = the_runtime()->pager->requests.upload_limit;
    runtime_unlock(the_runtime());
    return limit;
}

/* Scans twice the budget, and waits until so many frames are free, with a kernel still running. */
static struct array scan_and_leave_free(size_t frames)
{
    const struct array array = new_filled_array(2 * (size_t)FRAMES);
    ferry_stream *stream = new_stream();
    struct gate *gate = keep_busy();
    read_in_order(array, stream);
    wait_until(stats().device_bytes <= (FRAMES - frames) * BLOCK);
    open_gate(gate);
    assert_true(stats().evictions >= FRAMES + frames);
    return array;
}

CASE(etc_evicts_ahead_of_a_scan_and_throttles_scattered_misses)
{
    assert_ok(ferry_configure("prefetch", "none"));
    start_preset("etc");
    assert_true(the_runtime()->settings.compress);
    const struct array array = scan_and_leave_free(FRAMES / 8);
    assert_int_equal(upload_limit(), UINT32_MAX);

    for (size_t read = 0; read < 256; read++)
        read_in_order(line_of(array, read * 37 % 128), NULL);
    assert_in_range(upload_limit(), 1, FRAMES / 6);
    assert_true(gpu_sees(array, 1, 0));
}

CASE(batch_aware_evicts_one_ahead)
{
    start_preset("batch-aware");
    scan_and_leave_free(1);
}

/* A busy machine can only add to the time. */
CASE(batch_aware_makes_a_lone_miss_wait_for_company)
{
    const struct array array = start_placing("batch-aware:wait=10000", FRAMES, 8);
    const uint64_t start = os_now();
    read_in_order(array, NULL);
    assert_true(os_now() - start >= 8 * (9 * MILLISECOND));
    wait_until(blocks_in() == 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(an_unknown_preset_gets_the_nearest),
        RUNTIME_TEST(a_setting_wins_over_the_preset),
        RUNTIME_TEST(nvidia_moves_small_blocks_and_keeps_one_copy),
        RUNTIME_TEST(nvidia_duplicates_read_mostly_data_until_the_device_writes_it),
        RUNTIME_TEST(kepler_creates_on_the_device_and_kernels_never_miss),
        RUNTIME_TEST(batch_copies_everything_both_ways_for_each_launch),
        RUNTIME_TEST(lazy_uploads_the_whole_of_what_the_cpu_wrote_and_nothing_else),
        RUNTIME_TEST(rolling_uploads_while_the_cpu_writes),
        RUNTIME_TEST(etc_evicts_ahead_of_a_scan_and_throttles_scattered_misses),
        RUNTIME_TEST(batch_aware_evicts_one_ahead),
        RUNTIME_TEST(batch_aware_makes_a_lone_miss_wait_for_company),
    };
    return RUN_RUNTIME_TESTS(tests);
}
