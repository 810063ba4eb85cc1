/* Frames are traded for kernels that the link slows, under `ferry run` and in brackets. */
#include "interposer/support/kernels.h"
#include "interposer/support/scenario.h"

#include <ferry/plain.h>

#include <time.h>

#define STAGES 6
#define STAGE (BUDGET / 4)
#define STAGE_WORDS (STAGE / sizeof(uint32_t))
/* The test driver has no link, so the kernel sleeps this long for a stage that is on the host. */
#define SLOW_MICROSECONDS 200000
/* And this long anywhere, so that its time is steady on a busy machine. */
#define STEADY_MICROSECONDS 30000

static CUfunction slowed_add;

static void add_slowly_on_the_host(const void *parameters)
{
    const uint64_t before = test_driver_count().kernel_host_bytes;
    kernel_add.run(parameters);
    usleep(STEADY_MICROSECONDS +
           (test_driver_count().kernel_host_bytes - before) * SLOW_MICROSECONDS / (2 * STAGE));
}

static uint32_t *new_stages(void)
{
    static const struct test_kernel body = {"slowed_add", add_slowly_on_the_host, {8, 8, 4}};
    slowed_add = gpu_load(&body);
    return new_numbers(STAGES * STAGE);
}

/* What the device did in it. It waits for each launch, or a slow machine would run out of time. */
static struct test_driver_counts pass(uint32_t *words, bool in_brackets)
{
    const struct test_driver_counts before = test_driver_count();
    for (size_t stage = 0; stage < STAGES; stage++) {
        const struct array_job job = {words + stage * STAGE_WORDS, STAGE, 1};
        if (in_brackets)
            require_ok(PRELOADED(ferry_plain_begin)(&job.words, sizeof job.words, 0));
        launch(slowed_add, job, NULL);
        if (in_brackets)
            require_ok(PRELOADED(ferry_plain_end)(NULL));
        require_ok(cuCtxSynchronize());
    }
    const struct test_driver_counts after = test_driver_count();
    return (struct test_driver_counts){.bytes_copied = after.bytes_copied - before.bytes_copied,
                                       .kernel_host_bytes =
                                           after.kernel_host_bytes - before.kernel_host_bytes};
}

static void settle_in_two_passes(bool in_brackets)
{
    uint32_t *words = new_stages();
    for (int turn = 0; turn < 4; turn++) {
        const struct test_driver_counts counts = pass(words, in_brackets);
        /* Three stages take turns in one stage's frames, and each trade copies both ways. */
        require(turn < 2 || (!counts.kernel_host_bytes && counts.bytes_copied < 7 * STAGE));
    }
    require(is_numbered_from(words, STAGES * STAGE, 4));
}

static void a_loop_of_launches_settles_in_two_passes(void)
{
    settle_in_two_passes(false);
}

static void so_does_a_loop_of_brackets(void)
{
    settle_in_two_passes(true);
}

static void the_policy_can_be_told_not_to_trade(void)
{
    uint32_t *words = new_stages();
    pass(words, false);
    const struct test_driver_counts counts = pass(words, false);
    require(!counts.bytes_copied && counts.kernel_host_bytes == 2 * 2 * STAGE);
}

/* Each of the two waits, for the kernel itself and for earlier work, has to end without it. */
static void timing_gives_way_to_a_kernel_that_waits_for_the_program(void)
{
    uint32_t *words = new_stages();
    uint32_t *flag = words + (STAGES - 1) * STAGE_WORDS;
    CUstream other = new_stream();
    pass(words, false);
    const uint32_t awaited = *flag + 1;
    const time_t start = time(NULL);
    launch(kernels.await, (struct array_job){flag, sizeof *flag, awaited}, NULL);
    for (int turn = 0; turn < 200; turn++)
        launch_add(flag - STAGE_WORDS, sizeof *flag, 0, other);
    require(time(NULL) - start < 20);
    __atomic_store_n(flag, awaited, __ATOMIC_RELEASE);
    require_ok(cuCtxSynchronize());
    require(*flag == awaited + 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_loop_of_launches_settles_in_two_passes)},
        {SCENARIO(so_does_a_loop_of_brackets)},
        {SCENARIO(the_policy_can_be_told_not_to_trade), .setting = "FERRY_PLAIN=default:payoff=0"},
        {SCENARIO(timing_gives_way_to_a_kernel_that_waits_for_the_program)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
