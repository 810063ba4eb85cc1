/* ferry_realloc: in place where it can be, and never more work than the change calls for. */
#include "base/os.h"
#include "pager/internal.h"
#include "runtime/runtime.h"
#include "support/workload.h"

#include <sys/stat.h>

static struct array resized(struct array array, size_t size)
{
    void *ptr = ferry_realloc(array.words, size);
    assert_non_null(ptr);
    return array_at(ptr, size);
}

static struct array unmanaged_array(size_t blocks)
{
    return array_at(ferry_malloc(blocks * BLOCK), blocks * BLOCK);
}

static size_t populated_bytes(void)
{
    struct stat status;
    assert_int_equal(fstat(the_runtime()->arena.file, &status), 0);
    return (size_t)status.st_blocks * 512;
}

/* The size of the allocation around a block, as a policy learns it. */
static size_t blocks_around(const void *ptr)
{
    struct runtime *runtime = the_runtime();
    const ferry_pager *pager = &runtime->pager->policies[FERRY_POLICY_EVICT]->view;
    const ferry_block id = (ferry_block)((size_t)((const char *)ptr - runtime->arena.base) / BLOCK);
    ferry_block first;
    ferry_block end;
    runtime_lock(runtime);
    pager->allocation(pager, id, &first, &end);
    runtime_unlock(runtime);
    return end - first;
}

static void grow_and_shrink_in_place(void)
{
    start_runtime(8, BLOCK);
    struct array array = unmanaged_array(1);
    const void *start = array.words;
    cpu_fill(array, 1);
    for (size_t blocks = 2; blocks <= 40; blocks++) {
        array = resized(array, blocks * BLOCK);
        assert_ptr_equal(array.words, start);
        assert_int_equal(blocks_around(start), blocks);
        assert_int_equal(blocks_around(array.words + array.count - 1), blocks);
        if (blocks % 2)
            cpu_fill(blocks_of(array, blocks - 1, 1), 1);
        else
            gpu_fill(blocks_of(array, blocks - 1, 1), 1, NULL);
    }
    assert_ok(ferry_sync());
    assert_true(cpu_sees(array, 1, 0));

    gpu_update(array, NULL);
    for (size_t blocks = 39; blocks >= 3; blocks--) {
        array = resized(array, blocks * BLOCK);
        assert_ptr_equal(array.words, start);
        assert_int_equal(blocks_around(start), blocks);
    }
    assert_true(gpu_sees(array, 1, 1));
    wait_until(stats().allocated_bytes == 3 * BLOCK);
    assert_ok(ferry_free(array.words));
}

CASE(it_grows_and_shrinks_in_place)
{
    grow_and_shrink_in_place();
}

CASE(it_does_so_under_a_host_budget)
{
    assert_ok(ferry_configure("host_budget", "1M"));
    grow_and_shrink_in_place();
}

CASE(blocks_that_are_cut_off_outlast_the_kernels_before)
{
    start_runtime(8, BLOCK);
    ferry_stream *stream = new_stream();
    struct gate *gate = new_gate();
    struct array array = unmanaged_array(4);
    hold_at_gate(gate, stream);
    gpu_fill(array, 1, stream);
    array = resized(resized(array, 6 * BLOCK), 2 * BLOCK);
    const struct array next = new_array(2);
    cpu_fill(next, 2);
    open_gate(gate);
    assert_true(cpu_sees(next, 2, 0));
    assert_true(cpu_sees(array, 1, 0));
    assert_ok(ferry_free(array.words));
}

CASE(a_move_leaves_untouched_memory_alone)
{
    start_on_demand(8);
    if (the_runtime()->space.tier.takes_all)
        skip_because("pooled memory is not in the arena's file");
    char *bytes = ferry_calloc(1000, BLOCK);
    managed(BLOCK);
    for (size_t block = 0; block < 1000; block += 100)
        bytes[block * BLOCK + BLOCK / 2] = 1;
    /* An emulator's pages may be larger than those in which the file counts. */
    const size_t before = MAX(populated_bytes(), 10 * os_page_size());
    char *moved = ferry_realloc(bytes, 1001 * BLOCK);
    assert_ptr_not_equal(moved, bytes);
    assert_in_range(populated_bytes(), 1, 2 * before);
    for (size_t at = 0; at < 1000 * BLOCK; at += BLOCK / 2)
        assert_int_equal(moved[at], at % (100 * BLOCK) == BLOCK / 2);
    assert_ok(ferry_free(moved));
}

static void move_zeros_onto_used_memory(void)
{
    start_on_demand(8);
    const struct array used = unmanaged_array(64);
    struct array array = array_at(ferry_calloc(40, BLOCK), 40 * BLOCK);
    managed(BLOCK);
    cpu_fill(used, 9);
    gpu_fill(blocks_of(array, 1, 1), 1, NULL);
    cpu_fill(blocks_of(array, 30, 1), 2);
    assert_ok(ferry_free(used.words));
    assert_ok(ferry_sync());
    wait_until(stats().allocated_bytes == 41 * BLOCK);

    const uint64_t faults = stats().cpu_faults;
    array = resized(array, 41 * BLOCK);
    assert_ptr_equal(array.words, used.words);
    assert_in_range(stats().cpu_faults - faults, 2, 4);
    assert_true(cpu_sees(blocks_of(array, 1, 1), 1, 0));
    assert_true(cpu_sees(blocks_of(array, 30, 1), 2, 0));
    assert_int_equal(gpu_checksum(blocks_of(array, 2, 28)), 0);
    assert_ok(ferry_free(array.words));
}

CASE(a_move_keeps_untouched_zeros)
{
    move_zeros_onto_used_memory();
}

CASE(a_move_keeps_them_under_a_host_budget)
{
    assert_ok(ferry_configure("host_budget", "1M"));
    move_zeros_onto_used_memory();
}

CASE(buffers_that_grow_by_turns_move_a_few_times_their_size)
{
    start_runtime(8, BLOCK);
    void *buffers[2] = {0};
    size_t moved = 0;
    size_t size = 0;
    for (size_t step = 64; size < 1000 * BLOCK; size += step, step = size < BLOCK ? 64 : BLOCK) {
        for (size_t index = 0; index < LENGTH(buffers); index++) {
            const void *old = buffers[index];
            assert_non_null(buffers[index] = ferry_realloc(buffers[index], size + step));
            moved += buffers[index] == old ? 0 : size;
        }
    }
    assert_in_range(moved, 1, 5 * LENGTH(buffers) * size);
    assert_int_equal(stats().cpu_faults, 0);
    assert_ok(ferry_free(buffers[0]));
    assert_ok(ferry_free(buffers[1]));
}

CASE(headroom_yields_to_an_allocation_that_needs_it)
{
    assert_ok(ferry_configure("arena", "32M"));
    start_runtime(8, BLOCK);
    const struct array small = unmanaged_array(1);
    managed(BLOCK);
    const struct array grown = resized(small, 400 * BLOCK);
    assert_int_equal(the_runtime()->heap.top, 402);
    managed(110 * BLOCK);
    assert_allocation_fails(ferry_realloc(grown.words, 401 * BLOCK), ENOMEM, "arena");
    assert_ok(ferry_free(grown.words));
}

CASE(an_attachment_follows_the_end)
{
    start_runtime(8, BLOCK);
    struct array array = unmanaged_array(1);
    assert_ok(ferry_attach(array.words, FERRY_ATTACH_HOST, NULL));
    array = resized(array, 3 * BLOCK);
    assert_int_equal(query(array.words, array.size).attachment, FERRY_ATTACH_HOST);
    array = resized(array, BLOCK / 2);
    assert_ok(ferry_attach(array.words, FERRY_ATTACH_GLOBAL, NULL));
    assert_int_equal(the_runtime()->space.advice.count, 0);
    assert_ok(ferry_free(array.words));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(it_grows_and_shrinks_in_place),
        RUNTIME_TEST(it_does_so_under_a_host_budget),
        RUNTIME_TEST(blocks_that_are_cut_off_outlast_the_kernels_before),
        RUNTIME_TEST(a_move_leaves_untouched_memory_alone),
        RUNTIME_TEST(a_move_keeps_untouched_zeros),
        RUNTIME_TEST(a_move_keeps_them_under_a_host_budget),
        RUNTIME_TEST(buffers_that_grow_by_turns_move_a_few_times_their_size),
        RUNTIME_TEST(headroom_yields_to_an_allocation_that_needs_it),
        RUNTIME_TEST(an_attachment_follows_the_end),
    };
    return RUN_RUNTIME_TESTS(tests);
}
