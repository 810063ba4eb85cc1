/* Allocation and free. */
#include "base/os.h"
#include "host/arena.h"
#include "runtime/runtime.h"
#include "support/workload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Small objects of several classes, the largest of them, and allocations with blocks of their own.
 */
static const size_t sizes[] = {4, 100, 256, 1000, BLOCK / 4, BLOCK / 4 + 4, BLOCK, 10 * BLOCK + 4};

CASE(malloc_is_aligned)
{
    start_runtime(8, BLOCK);
    for (size_t size = 0; size < 3 * BLOCK; size += 1 + size / 8) {
        void *pair[] = {ferry_malloc(size), ferry_malloc(size)};
        assert_ptr_not_equal(pair[0], pair[1]);
        for (size_t index = 0; index < LENGTH(pair); index++) {
            assert_non_null(pair[index]);
            assert_int_equal((uintptr_t)pair[index] % (size < 256 ? 64 : 256), 0);
            assert_ok(ferry_free(pair[index]));
        }
    }
}

CASE(aligned_alloc_meets_any_power_of_two)
{
    start_runtime(8, BLOCK);
    managed(1);
    for (size_t alignment = 1; alignment <= 16 * MIB; alignment *= 2) {
        struct array arrays[LENGTH(sizes)];
        for (size_t index = 0; index < LENGTH(sizes); index++) {
            arrays[index] = array_at(ferry_aligned_alloc(alignment, sizes[index]), sizes[index]);
            assert_int_equal((uintptr_t)arrays[index].words % alignment, 0);
            cpu_fill(arrays[index], (uint32_t)index);
        }
        for (size_t index = 0; index < LENGTH(sizes); index++) {
            assert_true(cpu_sees(arrays[index], (uint32_t)index, 0));
            assert_ok(ferry_free(arrays[index].words));
        }
    }
}

CASE(calloc_clears_reused_memory)
{
    start_runtime(8, BLOCK);
    for (size_t index = 0; index < LENGTH(sizes); index++) {
        const struct array old = array_at(ferry_malloc(sizes[index]), sizes[index]);
        cpu_fill(old, 1);
        gpu_update(old, NULL);
        assert_ok(ferry_sync());
        assert_ok(ferry_free(old.words));
        assert_ok(ferry_sync());

        const struct array fresh = array_at(ferry_calloc(old.count, sizeof(uint32_t)), old.size);
        assert_ptr_equal(fresh.words, old.words);
        assert_int_equal(gpu_checksum(fresh), 0);
        for (size_t word = 0; word < fresh.count; word++)
            assert_int_equal(fresh.words[word], 0);
        assert_ok(ferry_free(fresh.words));
    }
}

CASE(realloc_keeps_what_a_kernel_is_writing)
{
    start_runtime(8, BLOCK);
    for (size_t from = 0; from < LENGTH(sizes); from++) {
        for (size_t to = 0; to < LENGTH(sizes); to++) {
            const uint32_t seed = (uint32_t)(from * LENGTH(sizes) + to);
            const struct array old = array_at(ferry_realloc(NULL, sizes[from]), sizes[from]);
            gpu_fill(old, seed, NULL);
            void *resized = ferry_realloc(old.words, sizes[to]);
            assert_ok(ferry_sync());
            assert_true(cpu_sees(array_at(resized, MIN(sizes[from], sizes[to])), seed, 0));
            assert_true(query(resized, sizes[to]).allocation_size >= sizes[to]);
            assert_ok(ferry_free(resized));
        }
    }
}

CASE(small_objects_share_a_block)
{
    start_runtime(8, BLOCK);
    struct array objects[BLOCK / 64];
    for (size_t index = 0; index < LENGTH(objects); index++) {
        objects[index] = array_at(ferry_malloc(64), 64);
        cpu_fill(objects[index], (uint32_t)index);
    }
    assert_int_equal(stats().allocated_bytes, BLOCK);
    for (size_t index = 0; index < LENGTH(objects); index++) {
        assert_true(cpu_sees(objects[index], (uint32_t)index, 0));
        assert_ok(ferry_free(objects[index].words));
    }
}

static size_t populated_bytes(void *ptr, size_t size)
{
    const size_t pages = size / os_page_size();
    unsigned char *present = malloc(pages);
    size_t count = 0;
    assert_int_equal(mincore(ptr, size, present), 0);
    for (size_t page = 0; page < pages; page++)
        count += present[page] & 1;
    free(present);
    return count * os_page_size();
}

CASE(memory_is_populated_only_where_touched)
{
    start_runtime(8, BLOCK);
    char *bytes = managed(GIB);
    assert_int_equal(populated_bytes(bytes, GIB), 0);
    *(volatile char *)&bytes[GIB / 2] = 1;
    assert_in_range(populated_bytes(bytes, GIB), 1, 2 * MIB);
}

CASE(untouched_memory_is_not_copied)
{
    start_runtime(32, BLOCK);
    const struct array zeros = array_at(ferry_calloc(8, BLOCK), 8 * BLOCK);
    const struct array array = new_array(8);
    gpu_fill(array, 1, NULL);
    assert_true(gpu_sees(array, 1, 0));
    assert_int_equal(stats().bytes_to_device, 0);
    assert_int_equal(gpu_checksum(zeros), 0);
    assert_ok(ferry_free(zeros.words));
}

CASE(freed_memory_is_not_copied)
{
    start_runtime(8, BLOCK);
    for (uint32_t round = 0; round < 4; round++) {
        const struct array array = array_at(ferry_malloc(8 * BLOCK), 8 * BLOCK);
        move_to(array, 0);
        gpu_fill(array, round, NULL);
        assert_ok(ferry_free(array.words));
        assert_ok(ferry_sync());
        assert_int_equal(stats().device_bytes, 0);
    }
    assert_int_equal(stats().bytes_to_device + stats().bytes_to_host, 0);
}

static void allocate_and_check(size_t thread, void *unused)
{
    (void)unused;
    struct array live[16] = {0};
    for (size_t round = 0; round < 400 + LENGTH(live); round++) {
        const size_t index = round % LENGTH(live);
        const uint32_t seed = (uint32_t)(thread * LENGTH(live) + index);
        require(cpu_sees(live[index], seed, 0) && ferry_free(live[index].words) == 0);
        if (round >= 400)
            continue;
        const size_t size = sizes[pattern_word(seed, round) % (LENGTH(sizes) - 1)];
        live[index] = array_at(ferry_malloc(size), size);
        cpu_fill(live[index], seed);
    }
}

CASE(threads_get_disjoint_memory)
{
    start_runtime(8, BLOCK);
    run_threads(6, allocate_and_check, NULL);
}

CASE(free_under_a_slow_writer_spares_the_next_owner)
{
    start_runtime(8, BLOCK);
    ferry_stream *stream = new_stream();
    for (size_t index = 0; index < LENGTH(sizes); index++) {
        struct gate *gate = new_gate();
        hold_at_gate(gate, stream);
        const struct array old = array_at(ferry_malloc(sizes[index]), sizes[index]);
        gpu_fill(old, 1, stream);
        assert_ok(ferry_free(old.words));

        const struct array fresh = array_at(managed(old.size), old.size);
        cpu_fill(fresh, 2);
        open_gate(gate);
        assert_true(cpu_sees(fresh, 2, 0));
    }
}

CASE(a_full_arena_waits_for_freed_memory)
{
    assert_ok(ferry_configure("arena", "32M"));
    start_runtime(8, BLOCK);
    for (uint32_t round = 0; round < 4; round++) {
        const struct array array = array_at(ferry_malloc(32 * MIB), 32 * MIB);
        assert_allocation_fails(ferry_malloc(1), ENOMEM, "arena");
        gpu_fill(blocks_of(array, 0, 32), round, NULL);
        assert_ok(ferry_free(array.words));
    }
}

CASE(bookkeeping_is_under_two_thousandths)
{
    assert_ok(ferry_configure("budget", "1G"));
    start_as_configured();
    managed(2 * GIB);
    assert_in_range(stats().bookkeeping_bytes, 1, stats().allocated_bytes / 500);
}

/* A launch pins memory after it has read the heap's size, and before it renews its leases. */
int real_arena_pin(struct arena *arena, size_t start, size_t end) __asm__("__real_arena_pin");
int wrap_arena_pin(struct arena *arena, size_t start, size_t end) __asm__("__wrap_arena_pin");

static _Thread_local void **allocate_at_next_pin;

static void allocate_a_block(size_t index, void *result)
{
    (void)index;
    *(void **)result = managed(BLOCK);
}

int wrap_arena_pin(struct arena *arena, size_t start, size_t end)
{
    if (allocate_at_next_pin)
        run_threads(1, allocate_a_block, allocate_at_next_pin);
    allocate_at_next_pin = NULL;
    return real_arena_pin(arena, start, end);
}

CASE(an_allocation_that_races_a_launch_inherits_no_lease)
{
    start_on_demand(8);
    if (the_runtime()->space.tier.takes_all)
        skip_because("a launch pins nothing when all memory is pooled");
    const struct array input = new_array(1);
    const struct array bystander = new_array(1);
    const struct array freed = array_at(ferry_malloc(BLOCK), BLOCK);
    cpu_fill(bystander, 2);
    move_to(input, 0);
    move_to(freed, 0);
    gpu_fill(freed, 3, NULL);
    assert_ok(ferry_sync());
    assert_ok(ferry_free(freed.words));
    assert_ok(ferry_sync());
    /* It gets the frame that the freed block's lease names. */
    move_to(bystander, 0);

    /* Equal arguments let the second launch skip its renewal. Only it uses the checksum. */
    const struct words_args args = {
        .words = input.words, .count = input.count, .seed = 1, .checksum = (void *)freed.words};
    void *reused = NULL;
    allocate_at_next_pin = &reused;
    assert_ok(ferry_launch(&fill_by_span, input.count, &args, NULL));
    assert_ok(ferry_sync());
    assert_ptr_equal(reused, args.checksum);
    *args.checksum = 0;
    assert_ok(ferry_launch(&sum_by_span, input.count, &args, NULL));
    assert_ok(ferry_sync());

    assert_int_equal(*args.checksum, gpu_checksum(input));
    assert_true(gpu_sees(bystander, 2, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(malloc_is_aligned),
        RUNTIME_TEST(aligned_alloc_meets_any_power_of_two),
        RUNTIME_TEST(calloc_clears_reused_memory),
        RUNTIME_TEST(realloc_keeps_what_a_kernel_is_writing),
        RUNTIME_TEST(small_objects_share_a_block),
        RUNTIME_TEST(memory_is_populated_only_where_touched),
        RUNTIME_TEST(untouched_memory_is_not_copied),
        RUNTIME_TEST(freed_memory_is_not_copied),
        RUNTIME_TEST(threads_get_disjoint_memory),
        RUNTIME_TEST(free_under_a_slow_writer_spares_the_next_owner),
        RUNTIME_TEST(a_full_arena_waits_for_freed_memory),
        RUNTIME_TEST(bookkeeping_is_under_two_thousandths),
        RUNTIME_TEST(an_allocation_that_races_a_launch_inherits_no_lease),
    };
    return RUN_RUNTIME_TESTS(tests);
}
