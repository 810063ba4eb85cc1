/* The file on bad days: crashes, limits, forks, restarts and rivals. */
#include "support/child.h"
#include "support/workload.h"
#include "trace/recording.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Enough to fill several of the writer's windows. */
#define MANY 15000
#define SIZE_LIMIT (300 * KIB)

static bool disk_is_full;

/* meson asks for 64-bit offsets, which glibc gives under another name. */
int __real_posix_fallocate64(int file, off_t offset, off_t size);
int __wrap_posix_fallocate64(int file, off_t offset, off_t size)
{
    return disk_is_full ? ENOSPC : __real_posix_fallocate64(file, offset, size);
}

static void write_labels(size_t count)
{
    void *ptr = ferry_malloc(BLOCK);
    for (size_t index = 0; index < count; index++)
        require(ferry_set_label(ptr, "label") == 0);
}

static void assert_holds(const char *path, size_t labels, bool truncated)
{
    const struct reading *reading = read_trace(path);
    assert_ok(reading->result);
    assert_int_equal(count_kind(reading, TRACE_LABEL), labels);
    assert_int_equal(reading->reader.truncated, truncated);
}

static struct outcome run_traced(const char *child)
{
    unlink("run");
    unlink("run.2");
    setenv("FERRY_TRACE", "run", true);
    const struct outcome outcome = child_run(child);
    unsetenv("FERRY_TRACE");
    return outcome;
}

/* ---- Endings ---- */

static void label_once(void)
{
    write_labels(1);
}

static void just_exit(void)
{
    write_labels(MANY);
    require(atexit(label_once) == 0);
}

CASE(a_program_that_just_exits_leaves_a_whole_trace_without_padding)
{
    assert_int_equal(run_traced("just_exit").exit_code, 0);
    assert_holds("run", MANY + 1, false);
    struct stat status;
    assert_int_equal(stat("run", &status), 0);
    assert_int_equal(status.st_size, read_trace("run")->reader.offset);
}

static void get_killed(void)
{
    write_labels(MANY);
    (void)raise(SIGKILL);
}

CASE(a_kill_loses_no_record)
{
    assert_int_equal(run_traced("get_killed").signal, SIGKILL);
    assert_holds("run", MANY, true);
}

static void go_on_working(void)
{
    write_labels(MANY);
    const struct array array = array_at(ferry_malloc(BLOCK), BLOCK);
    gpu_fill(array, 1, NULL);
    require(ferry_sync() == 0 && cpu_sees(array, 1, 0));
}

static void meet_size_limit(void)
{
    /* The arena is a file too, and takes its size at the start. */
    write_labels(0);
    require(setrlimit(RLIMIT_FSIZE, &(struct rlimit){SIZE_LIMIT, SIZE_LIMIT}) == 0);
    write_labels(MANY);
}

static void meet_full_disk(void)
{
    write_labels(0);
    disk_is_full = true;
    go_on_working();
}

static void start_on_full_disk(void)
{
    disk_is_full = true;
    go_on_working();
}

static void assert_ends_early(const char *child, const char *message)
{
    const struct outcome outcome = run_traced(child);
    assert_int_equal(outcome.exit_code, 0);
    assert_string_equal(outcome.output, message);
}

CASE(a_limit_on_file_size_ends_only_the_trace)
{
    assert_ends_early("meet_size_limit", "ferry: the trace run ends here, because it has reached "
                                         "the limit on file size (ulimit -f)\n");
    const struct reading *reading = read_trace("run");
    assert_true(reading->result == 0 && reading->reader.truncated);
    assert_in_range(reading->reader.offset, SIZE_LIMIT - 64, SIZE_LIMIT);
}

CASE(a_full_disk_ends_only_the_trace)
{
    static const char message[] = "ferry: the trace run ends here, because the disk is full\n";
    assert_ends_early("meet_full_disk", message);
    const struct reading *reading = read_trace("run");
    assert_true(reading->result == 0 && reading->reader.truncated);
    assert_in_range(count_kind(reading, TRACE_LABEL), 1, MANY - 1);
    assert_ends_early("start_on_full_disk", message);
}

/* ---- Other processes and runtimes ---- */

static void fork_between_labels(void)
{
    write_labels(1);
    int status;
    const pid_t child = fork();
    if (child == 0) {
        require(ferry_sync() == -ENOTSUP);
        exit(EXIT_SUCCESS);
    }
    require(waitpid(child, &status, 0) == child && WIFEXITED(status));
    write_labels(MANY);
}

CASE(the_child_of_a_fork_leaves_the_trace_alone)
{
    /* A fork can leave the sanitizer's allocator locked, and its search for leaks then hangs. */
    setenv("LSAN_OPTIONS", "detect_leaks=0", true);
    assert_int_equal(run_traced("fork_between_labels").exit_code, 0);
    unsetenv("LSAN_OPTIONS");
    assert_holds("run", MANY + 1, false);
}

static void do_nothing(void)
{
}

static void start_helpers(void)
{
    write_labels(2);
    require(!*child_run("do_nothing").output);
    require(strstr(child_run("label_once").output, "writing to run.2"));
    write_labels(MANY);
}

CASE(a_helper_that_uses_ferry_gets_its_own_file)
{
    assert_int_equal(run_traced("start_helpers").exit_code, 0);
    assert_holds("run", MANY + 2, false);
    assert_holds("run.2", 1, false);
}

static void restart(void)
{
    /* This runtime records nothing, so its trace is replaced. */
    require(ferry_sync() == 0 && ferry_shutdown() == 0);
    write_labels(3);
    require(ferry_shutdown() == 0);
    write_labels(1);
}

CASE(a_restart_keeps_the_first_trace_but_a_new_process_replaces_it)
{
    assert_int_equal(run_traced("restart").exit_code, 0);
    assert_holds("run", 3, false);
    assert_holds("run.2", 1, false);

    setenv("FERRY_TRACE", "run", true);
    assert_string_equal(child_run("label_once").output, "");
    unsetenv("FERRY_TRACE");
    assert_holds("run", 1, false);
}

/* ---- Names ---- */

CASE(the_name_may_hold_the_host_and_the_process)
{
    char host[256] = "";
    char path[512];
    assert_int_equal(gethostname(host, sizeof host - 1), 0);
    (void)snprintf(path, sizeof path, "%s-%d-100%%", host, getpid());
    record_to("%h-%p-100%%");
    write_labels(1);
    stop_recording();
    assert_holds(path, 1, false);
    assert_int_equal(read_trace(path)->reader.header.process, getpid());
}

static void assert_refused(const char *path, int code, const char *cause)
{
    assert_ok(ferry_configure("trace", path));
    assert_fails(ferry_sync(), code, cause);
}

CASE(a_name_that_cannot_be_used_fails_the_start)
{
    static char long_name[5000];
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused("pipe", EINVAL, "must be a regular file");
    assert_refused("missing/run", ENOENT, "cannot create the trace missing/run");
    assert_refused(".", EISDIR, "FERRY_TRACE");
    assert_refused("run%d", EINVAL, "expected %p, %h or %%");
    assert_refused("run%", EINVAL, "expected %p, %h or %%");
    assert_refused(memset(long_name, 'x', sizeof long_name - 1), ENAMETOOLONG, "too long");
}

int main(int argc, char **argv)
{
    static const struct child children[] = {
        {"just_exit", just_exit},
        {"get_killed", get_killed},
        {"meet_size_limit", meet_size_limit},
        {"meet_full_disk", meet_full_disk},
        {"start_on_full_disk", start_on_full_disk},
        {"fork_between_labels", fork_between_labels},
        {"start_helpers", start_helpers},
        {"do_nothing", do_nothing},
        {"label_once", label_once},
        {"restart", restart},
    };
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(a_program_that_just_exits_leaves_a_whole_trace_without_padding),
        RUNTIME_TEST(a_kill_loses_no_record),
        RUNTIME_TEST(a_limit_on_file_size_ends_only_the_trace),
        RUNTIME_TEST(a_full_disk_ends_only_the_trace),
        RUNTIME_TEST(the_child_of_a_fork_leaves_the_trace_alone),
        RUNTIME_TEST(a_helper_that_uses_ferry_gets_its_own_file),
        RUNTIME_TEST(a_restart_keeps_the_first_trace_but_a_new_process_replaces_it),
        RUNTIME_TEST(the_name_may_hold_the_host_and_the_process),
        RUNTIME_TEST(a_name_that_cannot_be_used_fails_the_start),
    };
    child_dispatch(argc, argv, children, LENGTH(children));
    enter_scratch_directory();
    return RUN_RUNTIME_TESTS(tests);
}
