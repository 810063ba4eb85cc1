/* Launches that name their ranges: what moves beside them, and what a broken promise does. */
#include "interposer/support/kernels.h"
#include "interposer/support/scenario.h"

#include <ferry/plain.h>

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define STAGES 6
#define STAGE (BUDGET / 4)
#define STAGE_WORDS (STAGE / sizeof(uint32_t))
#define MANY 16
#define CHECKED .setting = "FERRY_TRUST_ARGUMENTS=check"

static uint32_t *stages;
static atomic_uint wrong_words;

static void read_numbers(const void *parameters)
{
    const struct array_job *job = parameters;
    for (size_t index = 0; index < job->size / sizeof(uint32_t); index += 1024) {
        uint32_t word;
        test_driver_read(&word, (uintptr_t)(job->words + index), sizeof word);
        wrong_words += word != job->value + index;
    }
}

static CUfunction reader(void)
{
    static const struct test_kernel body = {"read_numbers", read_numbers, {8, 8, 4}};
    static CUfunction function;
    return function ? function : (function = gpu_load(&body));
}

static uint32_t *stage(size_t index)
{
    if (!stages) {
        require_ok(ferry_configure("early_upload", "off"));
        stages = new_numbers(STAGES * STAGE);
    }
    return stages + index * STAGE_WORDS;
}

static void begin(size_t index, ferry_access access, unsigned passes)
{
    require_ok(
        ferry_plain_begin_ranges(&(ferry_plain_range){stage(index), STAGE, access, passes}, 1, 0));
}

static void launch_reader(size_t index)
{
    launch(reader(), (struct array_job){stage(index), STAGE, index * STAGE_WORDS}, NULL);
}

static void read_stage(size_t index, unsigned passes)
{
    begin(index, FERRY_READ, passes);
    launch_reader(index);
    require_ok(ferry_plain_end(NULL));
}

static void read_and_wait(size_t first, size_t end, unsigned passes)
{
    for (size_t index = first; index < end; index++) {
        read_stage(index, passes);
        require_ok(cuCtxSynchronize());
    }
    require(!wrong_words);
}

static ferry_stats stats(void)
{
    ferry_stats found;
    require_ok(ferry_get_stats(0, &found, sizeof found));
    return found;
}

static size_t device_bytes(size_t index)
{
    ferry_range_info info;
    require_ok(ferry_query(stage(index), STAGE, &info, sizeof info));
    return info.device_bytes;
}

/* ---- What moves ---- */

static void what_is_reread_is_only_copied_in_from_the_first_pass_on(void)
{
    read_and_wait(0, 1, MANY);
    const uint64_t registered = test_driver_calls("cuMemHostRegister_v2");
    const uint64_t bytes_before = stats().bytes_to_device;
    for (int pass = 0; pass < 5; pass++)
        read_and_wait(0, STAGES, MANY);
    require(stats().bytes_to_device - bytes_before <= (STAGES + 4 * 3) * STAGE);
    require(!stats().bytes_to_host && !test_driver_count().kernel_host_bytes);
    /* The arena is pinned as it is used, but no block needs a mapping of its host memory. */
    require(test_driver_calls("cuMemHostRegister_v2") - registered <= 1);
}

static void what_is_read_once_stays_where_it_is(void)
{
    for (int pass = 0; pass < 30; pass++)
        read_and_wait(0, STAGES, 1);
    require(stats().bytes_to_device == BUDGET);
}

static void what_is_written_comes_back(void)
{
    for (size_t turn = 0; turn < 3 * STAGES; turn++) {
        begin(turn % STAGES, FERRY_WRITE, MANY);
        launch_add(stage(turn % STAGES), STAGE, 1, NULL);
        require_ok(ferry_plain_end(NULL));
    }
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(stages, STAGES * STAGE, 3));
}

static void start_spinning_on(size_t index)
{
    begin(index, FERRY_READ, MANY);
    require_ok(cuLaunchKernel(kernels.spin, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    require_ok(ferry_plain_end(NULL));
}

static void stop_spinning(void)
{
    gpu_release_spinner();
    require_ok(cuCtxSynchronize());
    require(!wrong_words);
}

static void ranges_are_copied_in_while_an_earlier_kernel_runs(void)
{
    read_and_wait(0, 4, MANY);
    start_spinning_on(3);
    read_stage(4, MANY);
    read_stage(5, MANY);
    require(device_bytes(3) == STAGE && device_bytes(4) == STAGE && device_bytes(5) == STAGE);
    stop_spinning();
}

static void the_cpu_does_not_wait_for_a_kernel_with_other_ranges(void)
{
    read_and_wait(0, 4, MANY);
    start_spinning_on(3);
    stage(0)[0] = 1;
    stop_spinning();
}

static void a_launch_goes_ahead_when_running_kernels_have_every_frame(void)
{
    start_spinning_on(0);
    for (size_t index = 1; index < STAGES; index++)
        read_stage(index, MANY);
    stop_spinning();
    read_and_wait(0, STAGES, MANY);
}

static void a_range_may_be_larger_than_the_budget(void)
{
    for (uint32_t pass = 0; pass < 3; pass++) {
        require_ok(ferry_plain_begin_ranges(
            &(ferry_plain_range){stage(0), STAGES * STAGE, FERRY_WRITE, MANY}, 1, 0));
        launch_add(stages, STAGES * STAGE, 1, NULL);
        require_ok(ferry_plain_end(NULL));
    }
    require_ok(cuCtxSynchronize());
    require(stats().bytes_to_device == BUDGET && is_numbered_from(stages, STAGES * STAGE, 3));
}

static void a_later_launch_without_a_promise_reaches_everything(void)
{
    read_and_wait(0, STAGES, MANY);
    launch_add(stages, STAGES * STAGE, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(stages, STAGES * STAGE, 1));
}

/* ---- Broken promises ---- */

/* The test driver notes an unmapped address in its record, which would fail the case. */
static void require_fault_on_reading(size_t index)
{
    unsetenv(TEST_DRIVER_RECORD);
    require_ok(ferry_plain_begin_ranges(NULL, 0, 0));
    struct array_job job = {stage(index), STAGE, 0};
    (void)cuLaunchKernel(reader(), 1, 1, 1, 1, 1, 1, 0, NULL, JOB_PARAMETERS(job), NULL);
    (void)ferry_plain_end(NULL);
    require_result(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void reading_a_range_that_lost_its_frames_faults(void)
{
    read_and_wait(0, 5, MANY);
    require(!device_bytes(3));
    require_fault_on_reading(3);
}

static void so_does_reading_one_that_the_cpu_took_back(void)
{
    read_and_wait(0, 2, MANY);
    number_from(stages, STAGE, 0);
    require_fault_on_reading(0);
}

static atomic_ullong copied_before_unmapping = ULLONG_MAX;

static void stall_the_first_unmapping(const char *symbol)
{
    if (strcmp(symbol, "cuMemUnmap") != 0 || copied_before_unmapping != ULLONG_MAX)
        return;
    usleep(100000);
    copied_before_unmapping = test_driver_count().bytes_copied;
}

/* A kernel that is still running would otherwise find the newcomer's bytes at the old address. */
static void a_victim_is_unmapped_before_its_frame_is_filled(void)
{
    read_and_wait(0, 4, MANY);
    const uint64_t copied = test_driver_count().bytes_copied;
    test_driver_before_calls(stall_the_first_unmapping);
    read_and_wait(4, 5, MANY);
    require(copied_before_unmapping - copied < MIB);
}

static void the_check_makes_any_other_range_fault(void)
{
    read_and_wait(0, 2, MANY);
    require_fault_on_reading(1);
}

static void the_check_finds_a_write_to_what_was_only_to_be_read(void)
{
    const ferry_plain_range ranges[] = {{stage(0), STAGE, FERRY_READ, MANY},
                                        {stage(0) + 10, 40, FERRY_WRITE, 1}};
    require_ok(ferry_plain_begin_ranges(ranges, 2, 0));
    launch_add(stage(0) + 10, 40, 1, NULL);
    require_ok(ferry_plain_end(NULL));

    require_ok(ferry_plain_begin_ranges(ranges, 2, 0));
    launch_add(stage(0) + 10, 44, 1, NULL);
    require_result(ferry_plain_end(NULL), -EFAULT);
    require(strstr(ferry_last_error(), "broke its promise") && stages[20] == 21);
}

/* ---- Arguments ---- */

static void require_refusal(const ferry_plain_range *ranges, size_t count, unsigned flags,
                            const char *cause)
{
    require_result(ferry_plain_begin_ranges(ranges, count, flags), -EINVAL);
    require(strstr(ferry_last_error(), cause));
    require_result(ferry_plain_end(NULL), -EINVAL);
}

static void bad_ranges_are_refused_and_foreign_ones_ignored(void)
{
    const ferry_plain_range good = {stage(0), STAGE, FERRY_READ, 0};
    require_refusal(&good, 1, 2, "unknown flags");
    require_refusal(NULL, 1, 0, "is NULL");
    require_refusal(&good, FERRY_PLAIN_MAX_RANGES + 1, 0, "limit of 64");
    require_refusal(&(ferry_plain_range){stages, STAGE, 0, 1}, 1, 0, "access of range 0");
    require_refusal(&(ferry_plain_range){stage(1), SIZE_MAX, FERRY_READ, 1}, 1, 0, "past the end");

    const ferry_plain_range mixed[] = {
        {&good, sizeof good, FERRY_WRITE, 1}, {NULL, 0, FERRY_READ, 0}, good};
    require_ok(ferry_plain_begin_ranges(mixed, LENGTH(mixed), 0));
    launch_reader(0);
    require_ok(ferry_plain_end(NULL));
    require_ok(cuCtxSynchronize());
    require(!wrong_words);
    require(stats().bytes_to_device == STAGE);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(what_is_reread_is_only_copied_in_from_the_first_pass_on)},
        {SCENARIO(what_is_read_once_stays_where_it_is)},
        {SCENARIO(what_is_written_comes_back)},
        {SCENARIO(ranges_are_copied_in_while_an_earlier_kernel_runs)},
        {SCENARIO(the_cpu_does_not_wait_for_a_kernel_with_other_ranges)},
        {SCENARIO(a_launch_goes_ahead_when_running_kernels_have_every_frame)},
        {SCENARIO(a_range_may_be_larger_than_the_budget)},
        {SCENARIO(a_later_launch_without_a_promise_reaches_everything)},
        {SCENARIO(reading_a_range_that_lost_its_frames_faults)},
        {SCENARIO(so_does_reading_one_that_the_cpu_took_back)},
        {SCENARIO(a_victim_is_unmapped_before_its_frame_is_filled)},
        {SCENARIO(the_check_makes_any_other_range_fault), CHECKED},
        {SCENARIO(the_check_finds_a_write_to_what_was_only_to_be_read), CHECKED},
        {SCENARIO(bad_ranges_are_refused_and_foreign_ones_ignored)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
