/* A cancelled thread finishes the Ferry call that it is in, and leaves Ferry usable. */
#include "support/child.h"
#include "support/workload.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXIT_CODE 42

struct victim {
    void (*run)(void);
    bool returned;
};

static struct array shared;
static char path[32];

static void *run_cancelled(void *argument)
{
    struct victim *victim = argument;
    pthread_cancel(pthread_self());
    victim->run();
    victim->returned = true;
    pthread_testcancel();
    return NULL;
}

/* The request is pending throughout, so any cancellation point that Ferry reaches would act. */
static void survive_cancellation(void (*run)(void))
{
    struct victim victim = {run, false};
    pthread_t thread;
    void *result;
    require(pthread_create(&thread, NULL, run_cancelled, &victim) == 0);
    require(pthread_join(thread, &result) == 0);
    assert_true(victim.returned);
    assert_ptr_equal(result, PTHREAD_CANCELED);
}

static void assert_usable(void)
{
    const struct array array = new_array(4);
    cpu_fill(array, 1);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1) && cpu_sees(array, 1, 1));
}

/* A nameless file of four blocks, at `path`. */
static int create_file(void)
{
    const int file = memfd_create("data", MFD_CLOEXEC);
    require(file >= 0 && ftruncate(file, 4 * BLOCK) == 0);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return file;
}

static void allocate_and_free(void)
{
    for (size_t size = 64; size <= 64 * BLOCK; size *= 16) {
        char *bytes = ferry_realloc(ferry_calloc(1, size), 3 * size);
        require(bytes && bytes[size - 1] == 0 && ferry_set_label(bytes, "grown") == 0);
        require(ferry_free(bytes) == 0 && ferry_free(ferry_aligned_alloc(4096, size)) == 0);
    }
}

static void launch_copy_and_fault(void)
{
    ferry_stream *stream;
    char outside[64];
    require(ferry_stream_create(0, &stream) == 0);
    require(ferry_memset(shared.words, 1, shared.size, stream) == 0);
    require(ferry_memcpy(shared.words, shared.words + BLOCK_WORDS, BLOCK, stream) == 0);
    require(ferry_memcpy(outside, shared.words, sizeof outside, stream) == 0 && outside[0] == 1);
    gpu_fill(shared, 2, stream);
    require(ferry_stream_sync(stream) == 0 && cpu_sees(shared, 2, 0));
    require(ferry_stream_destroy(stream) == 0);
}

static void hint_hold_and_query(void)
{
    ferry_range_info range;
    ferry_device_info device;
    require(ferry_advise(shared.words, shared.size, FERRY_SET_READ_MOSTLY, 0) == 0);
    require(ferry_attach(shared.words, FERRY_ATTACH_GLOBAL, NULL) == 0);
    require(ferry_prefetch(shared.words, shared.size, 0, NULL) == 0);
    require(ferry_discard(shared.words, BLOCK, NULL) == 0 && ferry_sync() == 0);
    require(ferry_host_acquire(shared.words, shared.size, FERRY_WRITE) == 0);
    require(ferry_host_release(shared.words, shared.size) == 0);
    require(ferry_query(shared.words, shared.size, &range, sizeof range) == 0);
    require(ferry_get_device_info(0, &device, sizeof device) == 0 && stats().launches > 0);
}

static void map_flush_and_unmap(void)
{
    void *bytes;
    size_t size;
    require(ferry_map_file(path, FERRY_FILE_SHARED, &bytes, &size) == 0);
    require(ferry_memset(bytes, 3, size, NULL) == 0 && ferry_flush(bytes, size) == 0);
    require(ferry_free(bytes) == 0);
}

CASE(every_kind_of_call_outlasts_a_cancellation)
{
    void (*const kinds[])(void) = {allocate_and_free, launch_copy_and_fault, hint_hold_and_query,
                                   map_flush_and_unmap};
    start_runtime(16, BLOCK);
    shared = new_array(4);
    const int file = create_file();
    for (size_t index = 0; index < LENGTH(kinds); index++) {
        survive_cancellation(kinds[index]);
        assert_usable();
    }
    close(file);
}

static void start_and_shut_down(void)
{
    require(ferry_configure("budget", "1M") == 0 && ferry_configure("trace", path) == 0);
    require(ferry_free(ferry_malloc(1)) == 0 && ferry_shutdown() == 0);
    require(ferry_configure("trace", NULL) == 0);
}

CASE(starting_and_shutting_down_outlast_a_cancellation)
{
    const int file = create_file();
    survive_cancellation(start_and_shut_down);
    close(file);
    start_as_configured();
    assert_usable();
}

static void *synchronize(void *unused)
{
    require(ferry_sync() == 0);
    pthread_testcancel();
    return unused;
}

CASE(a_sync_that_is_cancelled_as_it_waits_ends_with_the_kernel)
{
    pthread_t thread;
    void *result;
    start_runtime(16, BLOCK);
    struct gate *gate = new_gate();
    hold_at_gate(gate, NULL);
    require(pthread_create(&thread, NULL, synchronize, NULL) == 0);
    sleep_ns(10 * MILLISECOND);
    pthread_cancel(thread);
    open_gate(gate);
    pthread_join(thread, &result);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    assert_usable();
}

static void exit_while_cancelled(void)
{
    create_file();
    require(ferry_configure("trace", path) == 0 && ferry_configure("stats", "/dev/stdout") == 0);
    require(ferry_sync() == 0);
    pthread_cancel(pthread_self());
    exit(EXIT_CODE);
}

CASE(an_exit_outlasts_a_cancellation)
{
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    skip_because("the sanitizers' own work at exit may be cancelled");
#endif
    skip_unless_emulated();
    const struct outcome outcome = child_run("exit");
    assert_int_equal(outcome.exit_code, EXIT_CODE);
    assert_non_null(strstr(outcome.output, "\n}\n"));
}

int main(int argc, char **argv)
{
    const struct child children[] = {{"exit", exit_while_cancelled}};
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(every_kind_of_call_outlasts_a_cancellation),
        RUNTIME_TEST(starting_and_shutting_down_outlast_a_cancellation),
        RUNTIME_TEST(a_sync_that_is_cancelled_as_it_waits_ends_with_the_kernel),
        RUNTIME_TEST(an_exit_outlasts_a_cancellation),
    };
    child_dispatch(argc, argv, children, LENGTH(children));
    return RUN_RUNTIME_TESTS(tests);
}
