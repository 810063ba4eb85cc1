/* What the threads' caches hold is bounded, is counted, and comes back when it is needed. */
#include "heap/slab.h"
#include "membarrier.h"
#include "objects.h"
#include "other_thread.h"
#include "runtime/runtime.h"
#include "support/workload.h"

#include <string.h>
#include <sys/mman.h>

#define FLAG_SIZE 256
#define FLAG_CELLS (BLOCK / FLAG_SIZE)

CASE(a_cache_is_counted_and_returns_when_its_thread_exits)
{
    start_runtime(8, BLOCK);
    void *object = ferry_malloc(SIZE);
    const uint64_t before = stats().bookkeeping_bytes;
    start_other();
    assert_ok(free_on_other(&object, 1));
    assert_int_equal(stats().bookkeeping_bytes, before + sizeof(struct cache));
    stop_other();
    assert_ok(ferry_sync());
    assert_int_equal(stats().bookkeeping_bytes, before);
    assert_true(is_reused_soon(object));
}

static size_t populated_state_pages(size_t blocks)
{
    unsigned char present[64] = {0};
    const size_t size = blocks * the_runtime()->settings.block_size / CACHE_GRAIN;
    require(size <= sizeof present * os_page_size());
    assert_ok(mincore((void *)the_runtime()->heap.caches.view.states, size, present));
    size_t count = 0;
    for (size_t page = 0; page < LENGTH(present); page++)
        count += present[page] & 1;
    return count;
}

CASE(states_are_counted_and_go_with_their_slab)
{
    enum {
        SLABS = 4,
        STATE_BYTES = 2 * MIB / CACHE_GRAIN
    };
    static void *objects[SLABS * 2 * MIB / SIZE];
    if (os_page_size() > STATE_BYTES)
        skip_because("slabs share a page of states");
    start_runtime(8, 2 * MIB);
    assert_ok(ferry_free(ferry_malloc(SIZE)));
    const uint64_t before = stats().bookkeeping_bytes;
    allocate_all(objects, LENGTH(objects), SIZE);
    assert_in_range(stats().bookkeeping_bytes - before, (SLABS - 1) * STATE_BYTES,
                    SLABS * STATE_BYTES);
    assert_int_equal(populated_state_pages(SLABS), SLABS * STATE_BYTES / os_page_size());
    free_all(objects, LENGTH(objects));
    drain();
    wait_until(ferry_sync() == 0 && stats().allocated_bytes == 2 * MIB);
    wait_until(ferry_sync() == 0 && populated_state_pages(SLABS) == STATE_BYTES / os_page_size());
    for (size_t index = 0; index < LENGTH(objects); index++)
        assert_fails(ferry_free(objects[index]), EINVAL, "double free");
}

CASE(a_consumer_does_not_hoard)
{
    void *objects[CELLS];
    start_runtime(8, BLOCK);
    start_other();
    for (int round = 0; round < 200; round++) {
        allocate_all(objects, CELLS, SIZE);
        assert_ok(free_on_other(objects, CELLS));
        assert_ok(ferry_sync());
    }
    wait_until(ferry_sync() == 0 && stats().allocated_bytes <= 2 * BLOCK);
    stop_other();
}

/* Without membarrier, a thread keeps its spare objects until it exits. */
static void let_other_be_drained(void)
{
    if (has_membarrier())
        return;
    stop_other();
    start_other();
}

CASE(a_full_arena_takes_from_other_threads)
{
    static void *objects[8 * CELLS];
    assert_ok(ferry_configure("arena", "32M"));
    start_runtime(8, BLOCK);
    start_other();
    managed(32 * MIB - 8 * BLOCK);
    allocate_all(objects, LENGTH(objects), SIZE);
    assert_ok(free_on_other(objects, 1));
    if (!has_membarrier()) {
        assert_allocation_fails(ferry_malloc(SIZE), ENOMEM, "does not fit");
        assert_fails(ferry_free(objects[0]), EINVAL, "double free");
    }
    let_other_be_drained();
    assert_ptr_equal(ferry_malloc(SIZE), objects[0]);

    /* One spare object in each slab. */
    for (size_t first = 0; first < LENGTH(objects); first += CELLS) {
        assert_ok(free_on_other(objects + first, 1));
        free_all(objects + first + 1, CELLS - 1);
    }
    let_other_be_drained();
    managed(4 * BLOCK);
    stop_other();
}

CASE(objects_freed_in_no_order_give_their_slabs_back)
{
    static void *objects[100000];
    static const size_t object_sizes[] = {64, 128, 256, 1000};
    start_runtime(8, BLOCK);
    for (size_t index = 0; index < LENGTH(objects); index++)
        assert_non_null(objects[index] = ferry_malloc(object_sizes[index % LENGTH(object_sizes)]));
    const size_t peak = stats().allocated_bytes;
    for (size_t left = LENGTH(objects); left; left--) {
        void **chosen = &objects[pattern_word(1, left) % left];
        assert_ok(ferry_free(*chosen));
        *chosen = objects[left - 1];
    }
    assert_ok(ferry_sync());
    assert_in_range(stats().allocated_bytes, 0, peak / 50);

    /* The bins that closed for this open again. */
    assert_ok(ferry_free(ferry_malloc(1000)));
    assert_int_not_equal(cache_of_thread->bins[slab_class(1000, 1)].count, 0);
}

static bool is_among_flags(const void *object)
{
    const struct runtime *runtime = the_runtime();
    return runtime->heap.owners[((const char *)object - runtime->arena.base) / BLOCK]->has_flags;
}

CASE(spare_objects_keep_no_flag_out_of_its_slab)
{
    void *objects[2 * FLAG_CELLS];
    start_runtime(8, BLOCK);
    start_other();
    allocate_all(objects, FLAG_CELLS, FLAG_SIZE);
    assert_ok(free_on_other(objects, 1));
    let_other_be_drained();
    allocate_all(objects, 1, FLAG_SIZE);
    assert_true(is_among_flags(objects[0]));

    allocate_all(objects + FLAG_CELLS, FLAG_CELLS, FLAG_SIZE);
    assert_false(is_among_flags(objects[FLAG_CELLS]));
    free_all(objects + FLAG_CELLS, FLAG_CELLS - 1);
    free_all(objects, FLAG_CELLS);
    free_all(objects + 2 * FLAG_CELLS - 1, 1);
    allocate_all(objects, FLAG_CELLS, FLAG_SIZE);
    for (size_t index = 0; index < FLAG_CELLS; index++)
        assert_true(is_among_flags(objects[index]));
    free_all(objects, FLAG_CELLS);
    stop_other();
}

/* Thread 0 keeps draining the caches, by asking for more than is left. The rest trade objects. */
static void churn_or_drain(size_t thread, void *context)
{
    static _Atomic(uint32_t *) traded;
    atomic_uint *churning = context;
    while (thread == 0 && *churning) {
        require(!ferry_malloc(32 * MIB));
        sleep_ns(50 * MICROSECOND);
    }
    for (uint32_t round = 0; thread && round < 20000; round++) {
        uint32_t *objects[8];
        for (uint32_t index = 0; index < LENGTH(objects); index++) {
            require((objects[index] = ferry_malloc(64 << (round + index) % 5)));
            *objects[index] = pattern_word((uint32_t)thread, index);
        }
        for (uint32_t index = 0; index < LENGTH(objects); index++) {
            require(*objects[index] == pattern_word((uint32_t)thread, index));
            const bool trade = index == round % 64;
            require(!ferry_free(trade ? atomic_exchange(&traded, objects[index]) : objects[index]));
        }
    }
    if (thread && --*churning == 0)
        require(ferry_free(traded) == 0);
}

CASE(threads_get_disjoint_objects_while_their_caches_are_drained)
{
    atomic_uint churning = 3;
    assert_ok(ferry_configure("arena", "32M"));
    start_runtime(8, BLOCK);
    managed(1);
    run_threads(churning + 1, churn_or_drain, &churning);
}

/*
 * Each burst overflows the bins and the slab of flags, and makes and retires slabs. Meanwhile
 * thread 0 frees addresses in those slabs at which no object starts.
 */
static void burst_or_misuse(size_t thread, void *context)
{
    atomic_uint *bursting = context;
    for (size_t turn = 0; thread == 0 && *bursting; turn++) {
        require(ferry_free(the_runtime()->arena.base + turn % 64 * BLOCK + 64) == -EINVAL);
        sleep_ns(10 * MICROSECOND);
    }
    for (uint32_t round = 0; thread && round < 8; round++) {
        uint32_t *objects[3000];
        for (uint32_t index = 0; index < LENGTH(objects); index++) {
            require((objects[index] = ferry_malloc(128 << (round + index) % 3)));
            *objects[index] = pattern_word((uint32_t)thread, index);
        }
        for (uint32_t index = 0; index < LENGTH(objects); index++)
            require(*objects[index] == pattern_word((uint32_t)thread, index) &&
                    ferry_free(objects[index]) == 0);
    }
    *bursting -= thread != 0;
}

CASE(threads_get_disjoint_objects_in_bursts)
{
    atomic_uint bursting = 3;
    start_runtime(8, BLOCK);
    run_threads(bursting + 1, burst_or_misuse, &bursting);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(a_cache_is_counted_and_returns_when_its_thread_exits),
        RUNTIME_TEST(states_are_counted_and_go_with_their_slab),
        RUNTIME_TEST(a_consumer_does_not_hoard),
        RUNTIME_TEST(a_full_arena_takes_from_other_threads),
        RUNTIME_TEST(objects_freed_in_no_order_give_their_slabs_back),
        RUNTIME_TEST(spare_objects_keep_no_flag_out_of_its_slab),
        RUNTIME_TEST(threads_get_disjoint_objects_while_their_caches_are_drained),
        RUNTIME_TEST(threads_get_disjoint_objects_in_bursts),
    };
    if (argc > 1 && strcmp(argv[1], "no-membarrier") == 0)
        remove_membarrier();
    return RUN_RUNTIME_TESTS(tests);
}
