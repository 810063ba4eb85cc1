/* Small objects that pass through the threads' caches keep every guarantee of the allocator. */
#include "objects.h"
#include "other_thread.h"
#include "runtime/runtime.h"
#include "support/workload.h"

#include <ferry/plain.h>

#include <sys/wait.h>
#include <unistd.h>

/* ---- Reuse and errors ---- */

CASE(a_warm_pair_needs_no_lock_and_fits_its_size)
{
    start_runtime(8, BLOCK);
    for (size_t size = 0; size <= CACHE_LARGEST; size++) {
        char *object = borrow(size);
        pthread_mutex_lock(&the_runtime()->heap_lock);
        require(ferry_free(object) == 0 && ferry_malloc(size) == object);
        pthread_mutex_unlock(&the_runtime()->heap_lock);
        assert_in_range(query(object, 1).allocation_size, size, MAX(64, 2 * size));
        assert_ok(ferry_free(object));
    }
}

CASE(a_pair_needs_no_lock_however_many_objects_are_live)
{
    static void *objects[100000];
    start_runtime(8, BLOCK);
    for (size_t size = 64; size <= SIZE; size *= 4) {
        allocate_all(objects, LENGTH(objects), size);
        /* Leaves room in the bin. */
        drain();
        pthread_mutex_lock(&the_runtime()->heap_lock);
        for (size_t index = 0; index < LENGTH(objects); index++)
            require(ferry_free(objects[index]) == 0 && ferry_malloc(size) == objects[index]);
        pthread_mutex_unlock(&the_runtime()->heap_lock);
        free_all(objects, LENGTH(objects));
    }
}

CASE(another_thread_frees_without_the_lock)
{
    void *objects[2];
    start_runtime(8, BLOCK);
    start_other();
    allocate_all(objects, LENGTH(objects), SIZE);
    /* Its first free makes its cache. */
    assert_ok(free_on_other(objects, 1));
    pthread_mutex_lock(&the_runtime()->heap_lock);
    const int error = free_on_other(objects + 1, 1);
    pthread_mutex_unlock(&the_runtime()->heap_lock);
    assert_ok(error);
    stop_other();
}

CASE(aligned_objects_are_reused_and_stay_aligned)
{
    start_runtime(8, BLOCK);
    for (size_t size = 0; size <= CACHE_LARGEST; size += CACHE_GRAIN / 2) {
        /* Keeps the start of the slab, which has every alignment, out of the way. */
        void *first = ferry_malloc(size);
        assert_ok(ferry_free(borrow(size)));
        for (size_t alignment = 1; alignment <= CACHE_LARGEST; alignment *= 2) {
            void *object = ferry_aligned_alloc(alignment, size);
            assert_int_equal((uintptr_t)object % alignment, 0);
            assert_true(query(object, 1).allocation_size >= size);
            assert_ok(ferry_free(object));
            assert_ptr_equal(ferry_aligned_alloc(alignment, size), object);
            assert_ok(ferry_free(object));
        }
        assert_ok(ferry_free(first));
    }
}

CASE(misuse_is_refused_on_every_thread)
{
    ferry_range_info info;
    start_runtime(8, BLOCK);
    start_other();
    for (int freed_here = 0; freed_here < 2; freed_here++) {
        void *object = borrow(SIZE);
        assert_fails(ferry_free(&info), EINVAL, "foreign");
        assert_ok(freed_here ? ferry_free(object) : free_on_other(&object, 1));
        assert_fails(ferry_free(object), EINVAL, "double free");
        assert_int_equal(free_on_other(&object, 1), -EINVAL);
        assert_fails(ferry_query(object, 1, &info, sizeof info), EINVAL, "already freed");
        assert_allocation_fails(ferry_realloc(object, 1), EINVAL, "already freed");
    }
    for (size_t offset = 1; offset <= CACHE_GRAIN; offset++) {
        char *object = borrow(SIZE);
        assert_fails(ferry_free(object + offset), EINVAL, "not at its start");
        assert_ok(ferry_free(object));
    }
    stop_other();
}

CASE(one_of_two_racing_frees_succeeds)
{
    start_runtime(8, BLOCK);
    start_other();
    for (unsigned round = 0; round < 2000; round++) {
        void *object = borrow(SIZE);
        /* Every third race is for an object that only the heap may free. */
        if (round % 3 == 0)
            query(object, 1);
        begin_errand(&object, 1);
        for (unsigned turn = 0; turn < round % 256; turn++)
            os_relax();
        const int error = ferry_free(object);
        require(error + end_errand() == -EINVAL);
    }
    stop_other();
}

CASE(many_live_objects_are_all_checked)
{
    static void *objects[4096];
    start_runtime(8, BLOCK);
    start_other();
    for (size_t index = 0; index < LENGTH(objects); index++)
        objects[index] = borrow(SIZE);
    assert_ok(free_on_other(objects, LENGTH(objects) / 2));
    free_all(objects + LENGTH(objects) / 2, LENGTH(objects) / 2);
    for (size_t index = 0; index < LENGTH(objects); index++)
        assert_fails(ferry_free(objects[index]), EINVAL, "double free");
    stop_other();
}

CASE(a_launch_in_flight_delays_reuse)
{
    start_runtime(8, BLOCK);
    struct gate *gate = new_gate();
    char *object = borrow(SIZE);
    hold_at_gate(gate, NULL);
    assert_ok(ferry_free(object));
    assert_fails(ferry_free(object), EINVAL, "double free");
    assert_false(is_reused_soon(object));
    open_gate(gate);
    assert_true(is_reused_soon(object));
}

CASE(plain_work_delays_reuse)
{
    skip_unless_emulated();
    start_runtime(8, BLOCK);
    char *object = borrow(SIZE);
    assert_ok(ferry_plain_begin(NULL, 0, 0));
    assert_ok(ferry_free(object));
    assert_false(is_reused_soon(object));
    assert_ok(ferry_plain_end(NULL));
}

CASE(a_shutdown_inside_a_launch_is_refused)
{
    skip_unless_emulated();
    start_runtime(8, BLOCK);
    char *object = borrow(SIZE);
    assert_ok(ferry_plain_begin(NULL, 0, 0));
    assert_fails(ferry_shutdown(), EDEADLK, "between a launch's begin and its end");
    assert_ok(ferry_plain_end(NULL));
    assert_ok(ferry_free(object));
}

CASE(advice_is_forgotten)
{
    start_runtime(8, BLOCK);
    char *object = borrow(CACHE_LARGEST);
    assert_ok(ferry_attach(object, FERRY_ATTACH_HOST, NULL));
    assert_ok(ferry_advise(object, 1, FERRY_SET_READ_MOSTLY, 0));
    assert_ok(ferry_free(object));
    assert_ptr_equal(managed(CACHE_LARGEST), object);
    assert_int_equal(query(object, 1).attachment, FERRY_ATTACH_GLOBAL);
    /* Advice on a page that it shares stays. */
    assert_int_equal(query(object, 1).read_mostly, os_page_size() > CACHE_LARGEST);
}

/* ---- The end of a heap ---- */

CASE(a_restart_leaves_nothing_in_any_cache)
{
    start_runtime(8, BLOCK);
    start_other();
    for (int round = 0; round < 3; round++) {
        void *objects[3];
        allocate_all(objects, LENGTH(objects), SIZE);
        assert_ptr_equal(objects[0], the_runtime()->arena.base);
        assert_ok(free_on_other(objects, 1));
        assert_int_equal(free_on_other(objects, 1), -EINVAL);
        free_all(objects + 1, 2);
        void *lent = ferry_malloc(SIZE);
        assert_ok(ferry_shutdown());
        assert_int_equal(ferry_free(lent), -EINVAL);
    }
    stop_other();
}

CASE(the_child_of_a_fork_is_refused)
{
    skip_unless_emulated();
    start_runtime(8, BLOCK);
    assert_ok(ferry_free(borrow(64)));
    char *object = borrow(SIZE);
    const pid_t child = fork();
    if (child == 0)
        _exit(ferry_malloc(64) || errno != ENOTSUP || ferry_free(object) != -ENOTSUP);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(ferry_free(object));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(a_warm_pair_needs_no_lock_and_fits_its_size),
        RUNTIME_TEST(a_pair_needs_no_lock_however_many_objects_are_live),
        RUNTIME_TEST(another_thread_frees_without_the_lock),
        RUNTIME_TEST(aligned_objects_are_reused_and_stay_aligned),
        RUNTIME_TEST(misuse_is_refused_on_every_thread),
        RUNTIME_TEST(one_of_two_racing_frees_succeeds),
        RUNTIME_TEST(many_live_objects_are_all_checked),
        RUNTIME_TEST(a_launch_in_flight_delays_reuse),
        RUNTIME_TEST(plain_work_delays_reuse),
        RUNTIME_TEST(a_shutdown_inside_a_launch_is_refused),
        RUNTIME_TEST(advice_is_forgotten),
        RUNTIME_TEST(a_restart_leaves_nothing_in_any_cache),
        RUNTIME_TEST(the_child_of_a_fork_is_refused),
    };
    return RUN_RUNTIME_TESTS(tests);
}
