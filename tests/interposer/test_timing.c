/* `--stats` and `ferry report` name plain kernels, time them, and say when the link slows them. */
#include "interposer/support/gpu.h"
#include "interposer/support/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SIZE (12 * MIB)

/* The first array takes six of the eight frames, and the slow kernel gets the other. */
static int play(bool follows_advice)
{
    /* On a slow machine, the second array would take frames while it is being written. */
    setenv("FERRY_EARLY_UPLOAD", "off", 1);
    gpu_open();
    uint32_t *arrays[] = {new_numbers(SIZE), new_numbers(SIZE)};
    for (int turn = 0; turn < 3; turn++)
        launch_add(arrays[0], sizeof(uint32_t), 1, NULL);
    require_ok(cuCtxSynchronize());
    if (follows_advice) {
        const CUmemLocation device = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
        require_ok(cuMemAdvise((CUdeviceptr)arrays[1], SIZE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION,
                               device));
        require_ok(cuMemPrefetchAsync((CUdeviceptr)arrays[1], SIZE, device, 0, NULL));
    }
    launch(kernels.slow_fill, (struct array_job){arrays[1], SIZE, 7}, NULL);
    require_ok(cuCtxSynchronize());
    require(is_filled_with(arrays[1], SIZE, 7));
    return 0;
}

static struct outcome report_on(const char *budget, const char *mode)
{
    char setting[] = "FERRY_TRACE=/tmp/ferry-timing-XXXXXX";
    char *path = strchr(setting, '/');
    assert_int_equal(close(mkstemp(path)), 0);
    const struct outcome played =
        ferry_run(WORDS(setting), budget, "--", built(program_invocation_short_name).text, mode);
    const struct outcome outcome = run(NULL, WORDS(FERRY_COMMAND, "report", path));
    unlink(path);
    assert_success(&played);
    assert_success(&outcome);
    return outcome;
}

/* The number that comes `back` words before the text, on its line. */
static double number_before(const struct outcome *outcome, const char *text, int back)
{
    assert_output_has(outcome, text);
    const char *at = strstr(outcome->output, text);
    for (; back; back--) {
        while (at[-1] == ' ')
            at--;
        while (at[-1] != ' ')
            at--;
    }
    return strtod(at, NULL);
}

CASE(statistics_list_the_slowest_kernels_first)
{
    const struct outcome outcome = ferry_run(NULL, "--budget=16M", "--stats", "--",
                                             built(program_invocation_short_name).text, "as-is");
    assert_success(&outcome);
    assert_true(number_before(&outcome, "8 MiB  slow_fill\n", 2) == 1);
    assert_true(number_before(&outcome, "0 bytes  add\n", 2) == 3);
    /* The kernel sleeps for that long. */
    assert_true(number_before(&outcome, "8 MiB  slow_fill\n", 1) >= 200);
}

CASE(the_report_names_the_kernel_that_overflow_slows)
{
    const struct outcome outcome = report_on("--budget=16M", "as-is");
    assert_true(number_before(&outcome, "8 MiB  slow_fill\n", 3) == 1);
    assert_true(number_before(&outcome, "0  add\n", 3) == 3);
    assert_output_has(&outcome, "1. Overflow sent about 8 MiB over the link");
    assert_output_has(&outcome, "--budget=24M");
    assert_output_has(&outcome, "cudaMemPrefetchAsync");
}

CASE(each_piece_of_its_advice_ends_the_overflow)
{
    struct outcome outcome = report_on("--budget=24M", "as-is");
    assert_output_has(&outcome, "No findings");
    outcome = report_on("--budget=16M", "advised");
    assert_output_has(&outcome, "No findings");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return play(strcmp(argv[1], "advised") == 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statistics_list_the_slowest_kernels_first),
        cmocka_unit_test(the_report_names_the_kernel_that_overflow_slows),
        cmocka_unit_test(each_piece_of_its_advice_ends_the_overflow),
    };
    return RUN_TESTS(tests);
}
