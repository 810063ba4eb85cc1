/* What the CPU's reads and writes move, and what they cost. */
#include "base/os.h"
#include "host/arena.h"
#include "support/workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

CASE(a_read_leaves_a_duplicate)
{
    start_on_demand(32);
    const struct array array = new_array(8);
    cpu_fill(array, 1);
    move_to(array, 0);
    gpu_update(array, NULL);
    assert_ok(ferry_sync());

    assert_true(cpu_sees(array, 1, 1));
    assert_int_equal(device_bytes(array), array.size);
    assert_true(gpu_sees(array, 1, 1));
    assert_true(cpu_sees(array, 1, 1));
    assert_int_equal(stats().bytes_to_device, array.size);
    assert_int_equal(stats().bytes_to_host, array.size);
}

CASE(a_write_invalidates_only_its_block)
{
    start_on_demand(32);
    const struct array array = new_array(8);
    cpu_fill(array, 1);
    move_to(array, 0);
    assert_true(cpu_sees(array, 1, 0));

    cpu_fill(blocks_of(array, 3, 1), 2);
    assert_int_equal(device_bytes(blocks_of(array, 3, 1)), 0);
    assert_int_equal(device_bytes(array), 7 * BLOCK);
    assert_true(gpu_sees(blocks_of(array, 3, 1), 2, 0));
    move_to(array, 0);
    assert_int_equal(stats().bytes_to_device, 9 * BLOCK);
}

CASE(a_kernel_invalidates_the_cpus_duplicate)
{
    start_runtime(32, BLOCK);
    const struct array array = new_array(8);
    cpu_fill(array, 1);
    for (unsigned updates = 0; updates < 4; updates++) {
        assert_true(cpu_sees(array, 1, updates));
        gpu_update(array, NULL);
        assert_ok(ferry_sync());
    }
}

CASE(a_sequential_reader_is_read_ahead_of)
{
    const size_t blocks = 256;
    start_runtime(4 * blocks, BLOCK);
    const struct array array = new_array(blocks);
    move_to(array, 0);
    gpu_fill(array, 1, NULL);
    assert_ok(ferry_sync());

    assert_true(cpu_sees(array, 1, 0));
    assert_in_range(stats().cpu_faults, 1, blocks / 2);
    assert_int_equal(stats().bytes_to_host, array.size);
}

CASE(a_lone_read_fetches_one_block)
{
    start_runtime(64, BLOCK);
    const struct array array = new_array(32);
    move_to(array, 0);
    gpu_fill(array, 1, NULL);
    assert_ok(ferry_sync());

    assert_true(cpu_sees(blocks_of(array, 9, 1), 1, 0));
    assert_ok(ferry_sync());
    assert_int_equal(stats().cpu_faults, 1);
    assert_int_equal(stats().bytes_to_host, BLOCK);
}

CASE(written_blocks_are_uploaded_early)
{
    assert_ok(ferry_configure("early_upload", "on"));
    start_runtime(64, BLOCK);
    const struct array array = new_array(32);
    cpu_fill(array, 1);
    wait_until(device_bytes(array) >= array.size * 3 / 4);
    assert_int_equal(stats().launches, 0);

    cpu_update(array);
    assert_true(gpu_sees(array, 1, 1));
}

CASE(early_upload_can_be_turned_off)
{
    start_on_demand(64);
    cpu_fill(new_array(32), 1);
    assert_ok(ferry_sync());
    assert_int_equal(stats().bytes_to_device, 0);
}

/* More than the fault handler has seats for. */
#define CROWD 80

struct crowd {
    struct array array;
    unsigned updates;
    pthread_barrier_t start;
};

static void check_and_update_a_share(size_t thread, void *context)
{
    struct crowd *crowd = context;
    const size_t count = crowd->array.count / CROWD;
    const struct array share = words_of(crowd->array, thread * count, count);
    pthread_barrier_wait(&crowd->start);
    /* Half of the threads fault for a write, and half for a read. */
    if (thread % 2)
        __atomic_fetch_add(share.words, 0, __ATOMIC_RELAXED);
    require(cpu_sees(share, 1, crowd->updates));
    cpu_update(share);
}

CASE(many_threads_fault_on_one_block)
{
    start_runtime(8, BLOCK);
    struct crowd crowd = {.array = words_of(new_array(1), 0, round_down(BLOCK_WORDS, CROWD))};
    pthread_barrier_init(&crowd.start, NULL, CROWD);
    cpu_fill(crowd.array, 1);
    for (int round = 0; round < 10; round++) {
        gpu_update(crowd.array, NULL);
        assert_ok(ferry_sync());
        crowd.updates++;
        run_threads(CROWD, check_and_update_a_share, &crowd);
        assert_true(gpu_sees(crowd.array, 1, ++crowd.updates));
    }
    pthread_barrier_destroy(&crowd.start);
}

static size_t max_map_count(void)
{
    char text[32] = "";
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    assert_true(file && fgets(text, sizeof text, file));
    (void)fclose(file);
    return strtoul(text, NULL, 10);
}

/* With a guard page, as a new thread needs. */
static bool can_map_a_stack(void)
{
    const size_t page = os_page_size();
    char *stack = mmap(NULL, 2 * page, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED)
        return false;
    const bool split = mprotect(stack + page, page, PROT_READ | PROT_WRITE) == 0;
    munmap(stack, 2 * page);
    return split;
}

CASE(alternating_protections_leave_mappings_for_the_program)
{
    const size_t touched = max_map_count() / 2 + 1000;
    if (touched > 100000)
        skip_because("vm.max_map_count is too large to exhaust");
    assert_ok(ferry_configure("arena", "16G"));
    start_runtime(8, BLOCK);
    const struct array array = new_array(2 * touched);

    for (size_t index = 0; index < touched; index++) {
        cpu_fill(words_of(array, 2 * index * BLOCK_WORDS, 1), 1);
        assert_true(can_map_a_stack());
        harness_feed_watchdog();
    }
    for (size_t index = 0; index < touched; index++)
        assert_true(cpu_sees(words_of(array, 2 * index * BLOCK_WORDS, 1), 1, 0));
}

CASE(an_idle_runtime_burns_no_cpu)
{
    start_runtime(8, BLOCK);
    const struct array array = new_array(16);
    gpu_fill(array, 1, NULL);
    assert_true(gpu_sees(array, 1, 0));
    assert_true(cpu_sees(array, 1, 0));
    sleep_ns(50 * MILLISECOND);

    const clock_t before = clock();
    sleep_ns(SECOND / 4);
    assert_in_range(clock() - before, 0, CLOCKS_PER_SEC / 4 / 10);
}

static int pin_nothing(struct backend *backend, void *memory, size_t size)
{
    (void)backend, (void)memory, (void)size;
    return 0;
}

static bool prepares(const struct arena *arena, size_t offset)
{
    arena_prepare_write(arena, offset);
    return arena_next_touched(arena, offset, arena->size) == offset;
}

CASE(pages_are_made_ahead_only_for_a_writer_in_order_and_within_its_extent)
{
    static const struct backend_ops ops = {.pin = pin_nothing};
    struct backend backend = {.ops = &ops};
    struct arena arena;
    assert_ok(arena_init(&arena, &backend, 2 * ARENA_EXTENT, 0));
    arena.frames[0] = 7;
    assert_false(prepares(&arena, 4 * MIB));
    arena.has_pooled_blocks = true;
    assert_false(prepares(&arena, 2 * MIB));
    arena.has_pooled_blocks = false;
    assert_true(prepares(&arena, 2 * MIB));
    assert_int_equal(arena_next_touched(&arena, ARENA_EXTENT, arena.size), arena.size);
    assert_true(arena.frames[0] == 7 && arena.frames[2 * MIB] == 0);
    arena_destroy(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(a_read_leaves_a_duplicate),
        RUNTIME_TEST(a_write_invalidates_only_its_block),
        RUNTIME_TEST(a_kernel_invalidates_the_cpus_duplicate),
        RUNTIME_TEST(a_sequential_reader_is_read_ahead_of),
        RUNTIME_TEST(a_lone_read_fetches_one_block),
        RUNTIME_TEST(written_blocks_are_uploaded_early),
        RUNTIME_TEST(early_upload_can_be_turned_off),
        RUNTIME_TEST(many_threads_fault_on_one_block),
        RUNTIME_TEST(alternating_protections_leave_mappings_for_the_program),
        cmocka_unit_test(pages_are_made_ahead_only_for_a_writer_in_order_and_within_its_extent),
        RUNTIME_TEST(an_idle_runtime_burns_no_cpu),
    };
    return RUN_RUNTIME_TESTS(tests);
}
