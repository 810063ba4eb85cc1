/* What a checked run leaves on disk: compiled twins, and a trace. */
#include "interposer/support/process.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RIVALS 4

static char folder[64];
static char setting[128];

static int make_folder(void **state __attribute__((unused)))
{
    strcpy(folder, "/tmp/ferry-cache-XXXXXX");
    return !mkdtemp(folder) || snprintf(setting, sizeof setting, "TEST_CACHE=%s", folder) < 0;
}

static int remove_folder(void **state __attribute__((unused)))
{
    return run(NULL, WORDS("rm", "-r", folder)).exit_code;
}

static struct process start(const char *other_setting)
{
    return process_start(WORDS(setting, other_setting),
                         WORDS(FERRY_COMMAND, "run", "--checked", "--budget", "16M", "--",
                               built("test_checked").text, "every_kind_of_launch_is_checked"));
}

static void assert_run_says(const char *other_setting, const char *text)
{
    const struct outcome outcome = process_finish(start(other_setting));
    assert_success(&outcome);
    assert_output_has(&outcome, text);
}

/* The other entry is its kernel's list of variables, which is empty. */
static int open_only_twin(void)
{
    char pattern[128];
    glob_t found;
    struct stat first;
    (void)snprintf(pattern, sizeof pattern, "%s/ferry/*/*", folder);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 2);
    assert_int_equal(stat(found.gl_pathv[0], &first), 0);
    const int file = open(found.gl_pathv[first.st_size < 100], O_WRONLY | O_CLOEXEC);
    globfree(&found);
    return file;
}

CASE(a_twin_is_compiled_once_for_each_driver)
{
    assert_run_says(NULL, "compiled 1");
    assert_run_says(NULL, "compiled 0");
    assert_run_says("TEST_DRIVER_VERSION=13.0", "compiled 1");
}

CASE(a_twin_from_the_cache_is_given_its_variables)
{
    for (int round = 0; round < 2; round++) {
        const struct outcome outcome =
            ferry_run(WORDS(setting), "--checked", "--budget", "16M", "--",
                      built("test_checked").text, "a_twin_uses_the_originals_variable");
        assert_success(&outcome);
    }
}

/* A copy of the interposer, in which the linker's hash of it differs. */
CASE(another_build_of_ferry_compiles_its_own_twins)
{
    static const char script[] =
        "cp \"$1\" \"$0/other.so\" && at=$(objdump -h \"$1\" | awk '/build-id/ {print $6}') && "
        "printf changed | dd of=\"$0/other.so\" bs=1 seek=$((0x$at + 16)) conv=notrunc && "
        "LD_LIBRARY_PATH=$(dirname \"$1\")/.. LD_PRELOAD=$0/other.so FERRY_RUN_CHECKED=1 "
        "FERRY_BUDGET=16M \"$2\" every_kind_of_launch_is_checked";
    assert_run_says(NULL, "compiled 1");
    const struct outcome outcome =
        run(WORDS(setting), WORDS("sh", "-c", script, folder,
                                  built("../../src/interposer/libferry-interposer.so").text,
                                  built("test_checked").text));
    assert_output_has(&outcome, "compiled 1");
}

CASE(a_damaged_entry_is_rebuilt)
{
    assert_run_says(NULL, "compiled 1");
    for (int damage = 0; damage < 3; damage++) {
        const int file = open_only_twin();
        assert_true(damage ? ftruncate(file, damage == 1 ? 100 : 0) == 0
                           : pwrite(file, "~", 1, 200) == 1);
        close(file);
        assert_run_says(NULL, "compiled 1");
    }
    assert_run_says(NULL, "compiled 0");
}

CASE(processes_may_fill_the_cache_together)
{
    struct process rivals[RIVALS];
    for (size_t index = 0; index < RIVALS; index++)
        rivals[index] = start(NULL);
    for (size_t index = 0; index < RIVALS; index++) {
        const struct outcome outcome = process_finish(rivals[index]);
        assert_success(&outcome);
    }
    close(open_only_twin());
    assert_run_says(NULL, "compiled 0");
}

static struct path add_sparse_file(const char *name, off_t size, time_t used)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%s/ferry/kernels-1/%s", folder, name);
    const int file = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR);
    assert_int_equal(ftruncate(file, size), 0);
    assert_int_equal(futimens(file, (struct timespec[]){{used, 0}, {used, 0}}), 0);
    close(file);
    return path;
}

CASE(a_full_cache_loses_what_has_gone_unused_for_longest)
{
    assert_run_says(NULL, "compiled 1");
    const int twin = open_only_twin();
    assert_int_equal(futimens(twin, (struct timespec[]){{1, 0}, {1, 0}}), 0);
    close(twin);
    const struct path foreign = add_sparse_file("notes", 600 << 20, 1000);
    const struct path older = add_sparse_file("ffffffffffffffffffffffffffffffff", 300 << 20, 2000);
    const struct path newer = add_sparse_file("00000000000000000000000000000000", 300 << 20, 3000);
    assert_run_says(NULL, "compiled 0");
    assert_run_says("TEST_DRIVER_VERSION=13.0", "compiled 1");
    assert_true(access(older.text, F_OK) && !access(newer.text, F_OK));
    assert_int_equal(access(foreign.text, F_OK), 0);
    assert_run_says(NULL, "compiled 0");
}

CASE(a_small_entry_counts_as_32_kib)
{
    assert_run_says(NULL, "compiled 1");
    const struct path small = add_sparse_file("ffffffffffffffffffffffffffffffff", 9, 2000);
    const struct path large =
        add_sparse_file("00000000000000000000000000000000", (512 << 20) - (16 << 10), 4000000000);
    assert_run_says("TEST_DRIVER_VERSION=13.0", "compiled 1");
    assert_true(access(small.text, F_OK) && !access(large.text, F_OK));
}

CASE(a_trace_has_the_kernels_name_and_its_misses)
{
    char trace[128];
    (void)snprintf(trace, sizeof trace, "FERRY_TRACE=%s/trace", folder);
    assert_run_says(trace, "compiled 1");
    const struct outcome report = run(NULL, WORDS(FERRY_COMMAND, "report", strchr(trace, '/')));
    assert_success(&report);
    assert_output_has(&report, "  add\n");
    assert_null(strstr(report.output, " 0 on the GPU"));
}

int main(void)
{
#define IN_FOLDER(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_twin_is_compiled_once_for_each_driver),
        IN_FOLDER(a_twin_from_the_cache_is_given_its_variables),
        IN_FOLDER(another_build_of_ferry_compiles_its_own_twins),
        IN_FOLDER(a_damaged_entry_is_rebuilt),
        IN_FOLDER(processes_may_fill_the_cache_together),
        IN_FOLDER(a_full_cache_loses_what_has_gone_unused_for_longest),
        IN_FOLDER(a_small_entry_counts_as_32_kib),
        IN_FOLDER(a_trace_has_the_kernels_name_and_its_misses),
    };
    return RUN_TESTS(tests);
}
