/* Settings, from the environment and from ferry_configure. */
#include "support/child.h"
#include "support/workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct malformed {
    const char *name, *variable, *value, *cause;
} malformed[] = {
    {"backend", "FERRY_BACKEND", "opencl", "auto, cuda or emulated"},
    {"budget", "FERRY_BUDGET", "lots", "a size"},
    {"budget", "FERRY_BUDGET", "-1G", "a size"},
    {"budget", "FERRY_BUDGET", "0", "8 blocks"},
    {"budget", "FERRY_BUDGET", "511K", "8 blocks"},
    {"block_size", "FERRY_BLOCK_SIZE", "big", "a size"},
    {"block_size", "FERRY_BLOCK_SIZE", "32K", "64K to 2M"},
    {"block_size", "FERRY_BLOCK_SIZE", "96K", "power of two"},
    {"block_size", "FERRY_BLOCK_SIZE", "4M", "64K to 2M"},
    {"arena", "FERRY_ARENA", "1 2", "a size"},
    {"arena", "FERRY_ARENA", "1K", "the least is"},
    {"disable", "FERRY_DISABLE", "io-uring,virtual", "no feature named 'virtual'"},
    {"compress", "FERRY_COMPRESS", "zip", "on or off"},
    {"early_upload", "FERRY_EARLY_UPLOAD", "maybe", "on or off"},
    {"exit_wait", "FERRY_EXIT_WAIT", "0", "whole seconds"},
    {"exit_wait", "FERRY_EXIT_WAIT", "5m", "whole seconds"},
    {"evict", "FERRY_EVICT", "always", "lru"},
    {"prefetch", "FERRY_PREFETCH", "lru", "tree"},
    {"place", "FERRY_PLACE", "lru", "always"},
};

static ferry_device_info device_info(void)
{
    ferry_device_info info;
    assert_ok(ferry_get_device_info(0, &info, sizeof info));
    return info;
}

/* Starts the runtime while the variable has this value, then puts the variable back. */
static int start_with_variable(const char *variable, const char *value)
{
    const char *current = getenv(variable);
    char *saved = strdup(current ? current : "");
    setenv(variable, value, true);
    const int error = ferry_sync();
    setenv(variable, saved, true);
    free(saved);
    return error;
}

static void assert_explained(int result, const char *label, const struct malformed *setting)
{
    assert_fails(result, EINVAL, label);
    assert_fails(result, EINVAL, setting->value);
    assert_fails(result, EINVAL, setting->cause);
}

CASE(a_malformed_value_is_refused_and_the_old_one_stays)
{
    assert_ok(ferry_configure("budget", "1.5 MiB"));
    for (const struct malformed *bad = malformed; bad < malformed + LENGTH(malformed); bad++)
        assert_explained(ferry_configure(bad->name, bad->value), bad->name, bad);
    assert_fails(ferry_configure("bugdet", "1G"), EINVAL, "bugdet");
    assert_fails(ferry_configure(NULL, "1G"), EINVAL, "NULL");
    start_as_configured();
    assert_int_equal(device_info().budget, 3 * MIB / 2);
}

CASE(a_malformed_variable_fails_the_start_until_it_is_put_right)
{
    for (const struct malformed *bad = malformed; bad < malformed + LENGTH(malformed); bad++)
        assert_explained(start_with_variable(bad->variable, bad->value), bad->variable, bad);
    start_runtime(8, BLOCK);
}

CASE(configuring_outranks_the_variable_until_withdrawn)
{
    assert_ok(ferry_configure("budget", "2M"));
    assert_ok(start_with_variable("FERRY_BUDGET", "512k"));
    assert_int_equal(device_info().budget, 2 * MIB);
    assert_ok(ferry_shutdown());

    assert_ok(ferry_configure("budget", NULL));
    assert_ok(start_with_variable("FERRY_BUDGET", "512k"));
    assert_int_equal(device_info().budget, 512 * KIB);
    assert_int_equal(device_info().block_size, 64 * KIB);
}

CASE(the_budget_must_suit_the_block_size)
{
    assert_ok(ferry_configure("block_size", "2M"));
    assert_ok(ferry_configure("budget", "15M"));
    assert_allocation_fails(ferry_malloc(1), EINVAL, "FERRY_BUDGET");
    assert_ok(ferry_configure("budget", "4E"));
    assert_allocation_fails(ferry_malloc(1), EINVAL, "FERRY_BUDGET");
    assert_ok(ferry_configure("budget", "17M"));
    start_as_configured();
    assert_int_equal(device_info().budget, 16 * MIB);
}

CASE(an_absurd_arena_is_refused)
{
    assert_ok(ferry_configure("budget", "1M"));
    assert_ok(ferry_configure("arena", "4E"));
    assert_fails(ferry_sync(), EINVAL, "FERRY_ARENA");
}

CASE(settings_are_fixed_while_the_runtime_is_up)
{
    start_runtime(8, BLOCK);
    assert_fails(ferry_configure("budget", "1G"), EBUSY, "running");
    assert_int_equal(device_info().budget, 8 * BLOCK);
}

static void start_without_a_gpu(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    setenv("FERRY_BACKEND", "cuda", true);
    require(ferry_sync() == -ENODEV);
    unsetenv("FERRY_BACKEND");
    require(strcmp(device_info().backend, "emulated") == 0);
}

CASE(with_no_gpu_the_emulated_device_is_chosen_with_a_notice)
{
    const struct outcome outcome = child_run("no-gpu");
    assert_int_equal(outcome.exit_code, 0);
    assert_non_null(strstr(outcome.output, "no GPU, so using the emulated device"));
}

/* It exits with no shutdown, and with its memory still allocated. */
static void make_one_round_trip(void)
{
    setenv("FERRY_STATS", "/dev/stdout", true);
    start_on_demand(8);
    const struct array array = new_array(1);
    cpu_fill(array, 1);
    move_to(array, 0);
    gpu_update(array, NULL);
    require(ferry_sync() == 0 && cpu_sees(array, 1, 1));
}

CASE(statistics_are_written_at_exit)
{
    static const char *const parts[] = {
        "{\n",
        "\"bytes_to_device\": 65536,",
        "\"bytes_to_host\": 65536,",
        "\"cpu_faults\": 2,",
        "\"gpu_faults\": 0,",
        "\"evictions\": 0,",
        "\n}\n",
    };
    const struct outcome outcome = child_run("round-trip");
    assert_int_equal(outcome.exit_code, 0);
    for (size_t index = 0; index < LENGTH(parts); index++)
        assert_non_null(strstr(outcome.output, parts[index]));
}

static void ask_for_statistics_in_a_directory(void)
{
    setenv("FERRY_STATS", ".", true);
    require(ferry_sync() == 0);
}

CASE(an_unwritable_statistics_file_is_reported)
{
    const struct outcome outcome = child_run("bad-stats");
    assert_int_equal(outcome.exit_code, 0);
    assert_non_null(strstr(outcome.output, "FERRY_STATS"));
}

static void ask_for_statistics_by_process(void)
{
    char pattern[64];
    (void)snprintf(pattern, sizeof pattern, "%s/%%p-100%%%%.json", getenv("TEST_DIRECTORY"));
    require(ferry_configure("stats", pattern) == 0 && ferry_sync() == 0);
    printf("%s/%d-100%%.json", getenv("TEST_DIRECTORY"), getpid());
}

static void ask_for_statistics_with_a_stray_percent_sign(void)
{
    const char *directory = getenv("TEST_DIRECTORY");
    require(directory && chdir(directory) == 0 && ferry_configure("stats", "100%.json") == 0);
}

CASE(the_statistics_file_takes_a_pattern)
{
    char directory[] = "/tmp/ferry-stats-XXXXXX";
    char literal[64];
    require(mkdtemp(directory) && setenv("TEST_DIRECTORY", directory, true) == 0);
    assert_int_equal(unlink(child_run("stats-by-process").output), 0);

    assert_non_null(strstr(child_run("stray-percent").output, "FERRY_STATS is '100%.json'"));
    (void)snprintf(literal, sizeof literal, "%s/100%%.json", directory);
    assert_int_equal(unlink(literal), 0);
    assert_int_equal(rmdir(directory), 0);
}

int main(int argc, char **argv)
{
    const struct child children[] = {
        {"no-gpu", start_without_a_gpu},
        {"round-trip", make_one_round_trip},
        {"bad-stats", ask_for_statistics_in_a_directory},
        {"stats-by-process", ask_for_statistics_by_process},
        {"stray-percent", ask_for_statistics_with_a_stray_percent_sign},
    };
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(a_malformed_value_is_refused_and_the_old_one_stays),
        RUNTIME_TEST(a_malformed_variable_fails_the_start_until_it_is_put_right),
        RUNTIME_TEST(configuring_outranks_the_variable_until_withdrawn),
        RUNTIME_TEST(the_budget_must_suit_the_block_size),
        RUNTIME_TEST(an_absurd_arena_is_refused),
        RUNTIME_TEST(settings_are_fixed_while_the_runtime_is_up),
        RUNTIME_TEST(with_no_gpu_the_emulated_device_is_chosen_with_a_notice),
        RUNTIME_TEST(statistics_are_written_at_exit),
        RUNTIME_TEST(the_statistics_file_takes_a_pattern),
        RUNTIME_TEST(an_unwritable_statistics_file_is_reported),
    };
    child_dispatch(argc, argv, children, LENGTH(children));
    return RUN_RUNTIME_TESTS(tests);
}
