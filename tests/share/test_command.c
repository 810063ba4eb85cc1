/* What a user sees of sharing: the settings, `ferry run --share` and `ferry ps`. */
#include "share/worker.h"
#include "support/fixture.h"

#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char output[8192];

/* Returns its exit status. */
static int run_ferry(const char *arguments)
{
    char self[PATH_MAX] = "";
    char command[256];
    assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    setenv("TEST_DIRECTORY", dirname(self), true);
    (void)snprintf(command, sizeof command, "\"$TEST_DIRECTORY/../../src/cli/ferry\" %s 2>&1",
                   arguments);
    FILE *pipe = popen(command, "re"); /* NOLINT(cert-env33-c): the commands are constants */
    assert_non_null(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    return WEXITSTATUS(pclose(pipe));
}

static void assert_prints(const char *arguments, int status, const char *text)
{
    if (run_ferry(arguments) != status || !strstr(output, text))
        fail_msg("expected status %d and '%s', but ferry %s said:\n%s", status, text, arguments,
                 output);
}

CASE(ps_lists_each_process_and_keeps_its_name_as_text)
{
    char expected[512];
    struct worker *worker = worker_start(0, "a\"b\\\n\033[2J<\xff\xc3\xa9");
    worker_do(worker, JOB_ALLOCATE, 6 * MIB);
    worker_do(worker, JOB_PREFETCH, 0);
    wait_until(run_ferry("ps") == 0 && strstr(output, "idle          6 MiB       6 MiB"));
    (void)snprintf(expected, sizeof expected,
                   "emulated: sharing 64 MiB\n"
                   "     PID  STATE     ALLOCATED    RESIDENT   TO DEVICE     TO HOST  NAME\n"
                   "%8d  idle          6 MiB       6 MiB       6 MiB     0 bytes  "
                   "a\"b\\??[2J<?\xc3\xa9\n",
                   worker->id);
    assert_string_equal(output, expected);

    assert_int_equal(run_ferry("ps --json"), 0);
    (void)snprintf(
        expected, sizeof expected,
        "[\n  {\"pid\": %d, \"name\": \"a\\u0022b\\u005c\\u000a\\u001b[2J\\u003c\\ufffd\\u00e9\", "
        "\"device\": \"emulated\", \"shared_budget\": 67108864, \"state\": \"idle\", "
        "\"allocated_bytes\": 6291456, \"resident_bytes\": 6291456, "
        "\"bytes_to_device\": 6291456, \"bytes_to_host\": 0}\n]\n",
        worker->id);
    assert_string_equal(output, expected);

    worker_do(worker_start(1, "second"), JOB_NONE, 0);
    scratch_signal(worker->id, SIGSTOP);
    wait_until(run_ferry("ps --json") == 0 && strstr(output, "\"stuck\"") &&
               strstr(output, "second"));
    assert_non_null(strstr(output, "},\n  {"));
    scratch_signal(worker->id, SIGKILL);
    assert_prints("ps", 0, "NAME\n");
    assert_null(strstr(output, "stuck"));
}

CASE(ps_makes_nothing_and_names_what_is_wrong)
{
    assert_prints("ps", 0, "No process of yours is sharing a budget.\n");
    assert_prints("ps --json", 0, "[]\n");
    assert_prints("ps --yaml", 2, "unknown argument '--yaml'");
    assert_int_equal(mkdir(scratch_directory, 0700) || chmod(scratch_directory, 0755), 0);
    assert_prints("ps", 1, "is open to other users");
}

CASE(run_passes_the_size_on_and_refuses_a_bad_one)
{
    assert_prints("run --share 1.5G -- printenv FERRY_SHARED_BUDGET", 0, "1.5G\n");
    assert_prints("run --share auto -- printenv FERRY_SHARED_BUDGET", 0, "auto\n");
    assert_prints("run --share lots -- true", 2, "expected auto, or a size from 2 MiB up");
    assert_prints("run --share 1K -- true", 2, "expected auto, or a size from 2 MiB up");
    assert_prints("run --share= -- true", 2, "--share needs a value");
}

static size_t budget(void)
{
    ferry_device_info info;
    assert_ok(ferry_get_device_info(0, &info, sizeof info));
    assert_ok(ferry_shutdown());
    return info.budget;
}

CASE(only_a_shared_budget_makes_a_meeting_place_and_it_bounds_the_budget)
{
    assert_int_equal(budget(), 256 * MIB);
    assert_int_equal(access(scratch_directory, F_OK), -1);
    assert_ok(ferry_configure("shared_budget", "1G"));
    assert_int_equal(budget(), GIB);
    assert_ok(ferry_configure("budget", "2G"));
    assert_int_equal(budget(), GIB);
    assert_ok(ferry_configure("budget", "32M"));
    assert_int_equal(budget(), 32 * MIB);
    assert_ok(ferry_configure("budget", NULL));
    assert_ok(ferry_configure("shared_budget", "auto"));
    assert_int_equal(budget(), 256 * MIB);
    assert_ok(ferry_configure("shared_budget", NULL));
}

CASE(a_start_that_cannot_share_says_why_and_a_later_one_works)
{
    worker_do(worker_start(0, "worker"), JOB_NONE, 0);
    assert_fails(ferry_configure("share_dir", "relative"), EINVAL, "expected an absolute path");
    assert_ok(ferry_configure("shared_budget", "32M"));
    assert_allocation_fails(ferry_malloc(1), EINVAL, "is 32 MiB here, but 64 MiB in process");
    assert_ok(ferry_configure("shared_budget", "8M") || ferry_configure("block_size", "2M"));
    assert_allocation_fails(ferry_malloc(1), EINVAL, "(FERRY_SHARED_BUDGET) of 8 MiB must hold 8");
    assert_ok(ferry_configure("shared_budget", "64M") || ferry_configure("block_size", NULL));
    assert_int_equal(budget(), 64 * MIB);
    assert_ok(ferry_configure("shared_budget", NULL));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SHARE_TEST(ps_lists_each_process_and_keeps_its_name_as_text),
        SHARE_TEST(ps_makes_nothing_and_names_what_is_wrong),
        SHARE_TEST(run_passes_the_size_on_and_refuses_a_bad_one),
        SHARE_TEST(only_a_shared_budget_makes_a_meeting_place_and_it_bounds_the_budget),
        SHARE_TEST(a_start_that_cannot_share_says_why_and_a_later_one_works),
    };
    setenv("FERRY_BACKEND", "emulated", true);
    worker_dispatch(argc, argv);
    return RUN_RUNTIME_TESTS(tests);
}
