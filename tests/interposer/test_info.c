/* `ferry info`, on the test driver. */
#include "driver/test_driver.h"
#include "interposer/support/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define info(...) run(WORDS(__VA_ARGS__), WORDS(FERRY_COMMAND, "info"))

static void assert_row(const struct outcome *outcome, const char *label, const char *start)
{
    char row[256];
    (void)snprintf(row, sizeof row, "\n  %-21s %s", label, start);
    assert_output_has(outcome, row);
}

static void assert_advice(const struct outcome *outcome, const char *start)
{
    char advice[128];
    (void)snprintf(advice, sizeof advice, "to do: %s", start);
    assert_row(outcome, "", advice);
}

CASE(it_shows_the_device_the_features_the_limits_and_the_settings)
{
    const struct outcome outcome = info("FERRY_BUDGET=33M", "FERRY_ARENA=1G");
    assert_success(&outcome);
    assert_row(&outcome, "FERRY_BUDGET", "33M\n");
    assert_row(&outcome, "FERRY_BACKEND", "unset, so auto\n");
    assert_row(&outcome, "backend", "cuda\n");
    assert_row(&outcome, "name", TEST_DRIVER_NAME);
    assert_row(&outcome, "details", "sm_90, 2 multiprocessors, driver for CUDA 13.");
    assert_row(&outcome, "virtual-memory", "yes\n");
    assert_row(&outcome, "host-chunks", "yes\n");
    assert_row(&outcome, "budget", "33 MiB\n");
    assert_row(&outcome, "block size", "512 KiB\n");
    assert_row(&outcome, "arena", "1 GiB\n");
    assert_row(&outcome, "interposer", "yes\n");
}

CASE(it_does_not_take_the_budget)
{
    const struct outcome outcome = info(TEST_DRIVER_MOST_ALLOCATED "=2");
    assert_success(&outcome);
    assert_row(&outcome, "virtual-memory", "yes\n");
    assert_row(&outcome, "budget", "96 MiB\n");
}

CASE(it_shows_what_would_shrink)
{
    const struct outcome outcome =
        info("FERRY_BUDGET=1G", "FERRY_ARENA=4G", TEST_DRIVER_MOST_RESERVED "=1024");
    assert_success(&outcome);
    assert_row(&outcome, "budget", "96 MiB, shrunk from 1 GiB\n");
    assert_row(&outcome, "arena", "1 GiB, shrunk from 4 GiB\n");
    assert_row(&outcome, "large-reservations", "no: ");
}

CASE(it_tells_what_is_switched_off_from_what_is_refused)
{
    const struct outcome outcome =
        info("FERRY_DISABLE=host-chunks,io-uring", TEST_DRIVER_REFUSES "=cuMemcpyBatchAsync_v2",
             TEST_DRIVER_MOST_PINNED "=200", "FERRY_COMPRESS=on");
    assert_success(&outcome);
    assert_row(&outcome, "host-chunks", "off, by FERRY_DISABLE");
    assert_row(&outcome, "io-uring", "off, by FERRY_DISABLE");
    assert_row(&outcome, "batched-copies", "no: ");
    assert_row(&outcome, "stream-memory-ops", "yes\n");
    assert_row(&outcome, "large-pinned", "no: ");
    assert_advice(&outcome, "set FERRY_DISABLE=large-pinned");
    assert_row(&outcome, "pinned in a trial", "192 MiB\n");
    assert_row(&outcome, "compressible memory", "no: ");
}

CASE(without_a_gpu_it_says_what_to_do)
{
    struct outcome outcome = info(TEST_DRIVER_REFUSES "=cuInit");
    assert_success(&outcome);
    assert_row(&outcome, "backend", "emulated\n");
    assert_advice(&outcome, "check that `nvidia-smi` lists the GPU");

    outcome = info(TEST_DRIVER_REFUSES "=cuInit", "FERRY_BACKEND=cuda");
    assert_exit_code(&outcome, 1);
    assert_row(&outcome, "backend", "none\n");
    assert_row(&outcome, "page size", "");

    outcome = info("FERRY_DEVICE=3");
    assert_exit_code(&outcome, 1);
    assert_advice(&outcome, "set FERRY_DEVICE");

    outcome = info(TEST_DRIVER_REFUSES "=cuModuleLoadData");
    assert_exit_code(&outcome, 1);
    assert_advice(&outcome, "add this GPU to -Dgpu_arch");
}

CASE(it_reports_every_malformed_setting_and_goes_on)
{
    struct outcome outcome = info("FERRY_BUDGET=lots", "FERRY_DISABLE=magic");
    assert_exit_code(&outcome, 1);
    assert_row(&outcome, "FERRY_BUDGET", "error: FERRY_BUDGET is 'lots'");
    assert_row(&outcome, "FERRY_DISABLE", "error: FERRY_DISABLE is 'magic'");
    assert_row(&outcome, "budget", "96 MiB\n");
    assert_output_has(&outcome, "Ferry cannot start");

    outcome = info("FERRY_BUDGET=1M", "FERRY_BLOCK_SIZE=2M");
    assert_exit_code(&outcome, 1);
    assert_row(&outcome, "budget and arena", "error: the budget (FERRY_BUDGET) of 1 MiB");

    outcome = info("FERRY_BUDGET=1G", "FERRY_BLOCK_SIZE=2M", TEST_DRIVER_REFUSES "=cuMemcpyAsync");
    assert_exit_code(&outcome, 1);
    assert_row(&outcome, "copying", "error: ");
}

CASE(it_takes_no_arguments)
{
    const struct outcome outcome = run(NULL, WORDS(FERRY_COMMAND, "info", "--all"));
    assert_exit_code(&outcome, 2);
    assert_output_has(&outcome, "--all");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_shows_the_device_the_features_the_limits_and_the_settings),
        cmocka_unit_test(it_does_not_take_the_budget),
        cmocka_unit_test(it_shows_what_would_shrink),
        cmocka_unit_test(it_tells_what_is_switched_off_from_what_is_refused),
        cmocka_unit_test(without_a_gpu_it_says_what_to_do),
        cmocka_unit_test(it_reports_every_malformed_setting_and_goes_on),
        cmocka_unit_test(it_takes_no_arguments),
    };
    return RUN_TESTS(tests);
}
