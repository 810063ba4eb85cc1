/* How a process ends: what reaches its shared files, and when its last thread has gone. */
#include "api/exit.h"
#include "support/child.h"
#include "support/workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FILE_SIZE (4 * BLOCK)
#define SEED 5

/* ---- A file that a child writes ---- */

static struct array map_the_file(void)
{
    void *ptr;
    size_t size;
    require(ferry_map_file(getenv("TEST_FILE"), FERRY_FILE_SHARED, &ptr, &size) == 0);
    return array_at(ptr, size);
}

/* Runs the child on a new file. Afterwards the file's name is still in TEST_FILE. */
static struct outcome run_on_a_file(const char *child, bool *is_written)
{
    char path[] = "/tmp/ferry-exit-XXXXXX";
    const int file = mkstemp(path);
    require(file >= 0 && ftruncate(file, FILE_SIZE) == 0 && setenv("TEST_FILE", path, true) == 0);
    const struct outcome outcome = child_run(child);
    void *contents = mmap(NULL, FILE_SIZE, PROT_READ, MAP_SHARED, file, 0);
    *is_written = cpu_sees(array_at(contents, FILE_SIZE), SEED, 0);
    munmap(contents, FILE_SIZE);
    close(file);
    unlink(path);
    return outcome;
}

static void assert_names_the_file(const struct outcome *outcome, const char *text)
{
    char line[256];
    (void)snprintf(line, sizeof line, "%s %s\n", text, getenv("TEST_FILE"));
    assert_non_null(strstr(outcome->output, line));
}

/* ---- Shared files ---- */

static struct gate *block_the_stream(void)
{
    struct gate *gate = foreign_memory();
    *gate = (struct gate){0};
    hold_at_gate(gate, NULL);
    return gate;
}

static void *open_after_the_grace(void *gate)
{
    sleep_ns(EXIT_GRACE_NS + SECOND);
    __atomic_store_n(&((struct gate *)gate)->open, 1, __ATOMIC_RELEASE);
    return NULL;
}

static void write_behind_a_long_kernel(void)
{
    pthread_t thread;
    const struct array array = map_the_file();
    struct gate *gate = block_the_stream();
    gpu_fill(array, SEED, NULL);
    require(pthread_create(&thread, NULL, open_after_the_grace, gate) == 0);
    pthread_detach(thread);
}

CASE(exit_waits_for_a_write_behind_a_long_kernel)
{
    bool is_written;
    const struct outcome outcome = run_on_a_file("long", &is_written);
    assert_int_equal(outcome.exit_code, 0);
    assert_true(is_written);
    assert_null(strstr(outcome.output, "abandons"));
}

static void write_around_an_endless_kernel(void)
{
    require(ferry_configure("exit_wait", "3") == 0);
    const struct array array = map_the_file();
    cpu_fill(array, SEED);
    block_the_stream();
}

CASE(exit_gives_up_on_an_endless_kernel_and_names_the_file)
{
    bool is_written;
    const struct outcome outcome = run_on_a_file("endless", &is_written);
    assert_int_equal(outcome.exit_code, 0);
    assert_true(is_written);
    assert_names_the_file(&outcome, "3 s (FERRY_EXIT_WAIT) for each kernel that may write");
    assert_names_the_file(&outcome, "abandons what unfinished kernels write to");
}

static void unmap_before_an_endless_kernel(void)
{
    const struct array array = map_the_file();
    cpu_fill(array, SEED);
    require(ferry_free(array.words) == 0);
    block_the_stream();
}

CASE(with_no_shared_file_exit_leaves_a_kernel_in_silence)
{
    bool is_written;
    const struct outcome outcome = run_on_a_file("unmapped", &is_written);
    assert_int_equal(outcome.exit_code, 0);
    assert_true(is_written);
    assert_string_equal(outcome.output, "");
}

static void write_and_exit_quickly(void)
{
    gpu_fill(map_the_file(), SEED, NULL);
    quick_exit(EXIT_SUCCESS);
}

CASE(quick_exit_writes_too)
{
    bool is_written;
    assert_int_equal(run_on_a_file("quick", &is_written).exit_code, 0);
    assert_true(is_written);
}

/* As a signal handler would that has interrupted an allocation. */
static void exit_with_the_heap_locked(void)
{
    cpu_fill(map_the_file(), SEED);
    pthread_mutex_lock(&the_runtime()->heap_lock);
    quick_exit(EXIT_SUCCESS);
}

CASE(an_exit_from_inside_ferry_names_what_it_abandons)
{
    bool is_written;
    const struct outcome outcome = run_on_a_file("locked", &is_written);
    assert_int_equal(outcome.exit_code, 0);
    assert_names_the_file(&outcome, "abandons any writes to");
}

/* ---- The last thread ---- */

static struct array left_behind;
static pthread_t main_thread;

static void skip_unless_threads_can_all_end(void)
{
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    skip_because("the sanitizers have threads of their own, or need the main one");
#endif
    if (!is_emulated())
        skip_because("the CUDA driver's threads keep any process alive");
}

static void check_at_exit(void)
{
    require(ferry_sync() == 0 && cpu_sees(left_behind, SEED, 0));
    puts("the exit handler ran");
}

static void *write_last(void *unused)
{
    sleep_ns(20 * MILLISECOND);
    if (!left_behind.words)
        left_behind = map_the_file();
    gpu_fill(left_behind, SEED, NULL);
    require(atexit(check_at_exit) == 0);
    return unused;
}

/* The last thread is born after main has ended, of a thread that never calls Ferry. */
static void *hand_over(void *unused)
{
    pthread_t thread;
    pthread_join(main_thread, NULL);
    sleep_ns(20 * MILLISECOND);
    require(pthread_create(&thread, NULL, write_last, NULL) == 0);
    return unused;
}

static void leave_main_first(void)
{
    pthread_t thread;
    main_thread = pthread_self();
    require(pthread_create(&thread, NULL, hand_over, NULL) == 0);
    pthread_exit(NULL);
}

static void start_and_leave_main(void)
{
    left_behind = map_the_file();
    require(ferry_prefetch(left_behind.words, left_behind.size, 0, NULL) == 0 && ferry_sync() == 0);
    leave_main_first();
}

CASE(a_process_ends_with_its_own_last_thread)
{
    bool is_written;
    skip_unless_threads_can_all_end();
    const struct outcome outcome = run_on_a_file("last-thread", &is_written);
    assert_int_equal(outcome.exit_code, 0);
    assert_string_equal(outcome.output, "the exit handler ran\n");
    assert_true(is_written);
}

static void *start_last(void *unused)
{
    pthread_join(main_thread, NULL);
    require(ferry_sync() == 0);
    return unused;
}

static void wait_for_sigterm(void)
{
    kill(getpid(), SIGTERM);
    pause();
}

static void leave_main_before_ferry_starts(void)
{
    pthread_t thread;
    main_thread = pthread_self();
    require(atexit(wait_for_sigterm) == 0);
    require(pthread_create(&thread, NULL, start_last, NULL) == 0);
    pthread_exit(NULL);
}

CASE(it_hears_sigterm_and_ferry_may_start_after_main)
{
    skip_unless_threads_can_all_end();
    assert_int_equal(child_run("sigterm").signal, SIGTERM);
}

int main(int argc, char **argv)
{
    const struct child children[] = {
        {"long", write_behind_a_long_kernel},         {"endless", write_around_an_endless_kernel},
        {"unmapped", unmap_before_an_endless_kernel}, {"quick", write_and_exit_quickly},
        {"locked", exit_with_the_heap_locked},        {"last-thread", start_and_leave_main},
        {"sigterm", leave_main_before_ferry_starts},
    };
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(exit_waits_for_a_write_behind_a_long_kernel),
        RUNTIME_TEST(exit_gives_up_on_an_endless_kernel_and_names_the_file),
        RUNTIME_TEST(with_no_shared_file_exit_leaves_a_kernel_in_silence),
        RUNTIME_TEST(quick_exit_writes_too),
        RUNTIME_TEST(an_exit_from_inside_ferry_names_what_it_abandons),
        RUNTIME_TEST(a_process_ends_with_its_own_last_thread),
        RUNTIME_TEST(it_hears_sigterm_and_ferry_may_start_after_main),
    };
    child_dispatch(argc, argv, children, LENGTH(children));
    return RUN_RUNTIME_TESTS(tests);
}
