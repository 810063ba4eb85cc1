/* A host function may touch managed memory, but neither it nor Ferry may call CUDA there. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#define SIZE (6 * MIB)
#define ROUNDS 3

static struct array_job expected;
static atomic_bool released;

/* The value says what the kernel before it must have left. */
static void check_and_advance(void *unused)
{
    (void)unused;
    require(is_numbered_from(expected.words, SIZE, ++expected.value));
    number_from(expected.words, SIZE, ++expected.value);
}

static void check_as_callback(CUstream stream, CUresult status, void *unused)
{
    (void)stream;
    require_ok(status);
    check_and_advance(unused);
}

static void alternate_with_kernels(CUstream stream, CUresult (*queue_host_work)(CUstream))
{
    expected.words = new_numbers(SIZE);
    for (int round = 0; round < ROUNDS; round++) {
        launch_add(expected.words, SIZE, 1, stream);
        require_ok(queue_host_work(stream));
    }
    launch_add(expected.words, SIZE, 1, stream);
    gpu_release_spinner();
    require_ok(cuStreamSynchronize(stream));
    require(expected.value == 2 * ROUNDS);
    require(is_numbered_from(expected.words, SIZE, 2 * ROUNDS + 1));
}

static CUresult queue_function(CUstream stream)
{
    return cuLaunchHostFunc(stream, check_and_advance, NULL);
}

static CUresult queue_callback(CUstream stream)
{
    return cuStreamAddCallback(stream, check_as_callback, NULL, 0);
}

static CUresult queue_function_per_thread(CUstream stream)
{
    require(stream == CU_STREAM_PER_THREAD);
    return PER_THREAD(cuLaunchHostFunc)(NULL, check_and_advance, NULL);
}

static void host_functions_between_kernels(void)
{
    alternate_with_kernels(new_stream(), queue_function);
}

static void callbacks_between_kernels(void)
{
    alternate_with_kernels(NULL, queue_callback);
}

static void host_functions_on_the_threads_stream(void)
{
    alternate_with_kernels(CU_STREAM_PER_THREAD, queue_function_per_thread);
}

/* The frames cannot be left while the spinner runs, and then the later launches hold them. */
static void host_functions_all_queued_before_any_runs(void)
{
    CUstream stream = new_stream();
    launch(kernels.spin, (struct array_job){0}, stream);
    alternate_with_kernels(stream, queue_function);
}

static void fail_to_hold(void *words)
{
    require_result(PRELOADED(ferry_host_acquire)(words, SIZE, FERRY_READ), -EDEADLK);
    require(strstr(PRELOADED(ferry_last_error)(), "queued behind this host function"));
    require_result(PRELOADED(ferry_host_release)(words, SIZE), -EINVAL);
    released = true;
}

/* Where a touch must end the program, a hold can fail and let it go on. */
static void a_hold_gives_up_on_the_launch_behind_its_host_function(void)
{
    uint32_t *words = new_numbers(SIZE);
    CUstream stream = new_stream();
    launch(kernels.spin, (struct array_job){0}, stream);
    launch_add(words, SIZE, 1, stream);
    require_ok(cuLaunchHostFunc(stream, fail_to_hold, words));
    launch_add(words, SIZE, 1, stream);
    gpu_release_spinner();
    require_ok(cuStreamSynchronize(stream));
    require(released && is_numbered_from(words, SIZE, 2));
}

static void check_fill(void *words)
{
    require(is_filled_with(words, SIZE, 5));
    number_from(words, SIZE, 0);
}

static void number_when_released(void *words)
{
    while (!released)
        usleep(1000);
    number_from(words, SIZE, 0);
}

static void a_launch_behind_a_stuck_host_function(void)
{
    uint32_t *words = new_managed(SIZE);
    CUstream stream = new_stream();
    require_ok(cuLaunchHostFunc(stream, number_when_released, words));
    launch_add(words, SIZE, 1, stream);
    released = true;
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(words, SIZE, 1));
}

static void a_host_function_reads_what_a_slow_kernel_left_on_the_device(void)
{
    uint32_t *words = new_numbers(SIZE);
    CUstream stream = new_stream();
    launch(kernels.slow_fill, (struct array_job){words, SIZE, 5}, stream);
    require_ok(cuLaunchHostFunc(stream, check_fill, words));
    launch_add(words, SIZE, 1, stream);
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(words, SIZE, 1));
}

static void a_host_function_in_a_graph(void)
{
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec executable;
    expected.words = new_numbers(SIZE);
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_add(expected.words, SIZE, 1, stream);
    require_ok(queue_function(stream));
    require_ok(cuStreamEndCapture(stream, &graph));
    require_ok(cuGraphInstantiate(&executable, graph, 0));
    for (int round = 0; round < ROUNDS; round++)
        require_ok(cuGraphLaunch(executable, stream));
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(expected.words, SIZE, 2 * ROUNDS));
}

static void a_realloc_does_not_wait_for_a_host_function(void)
{
    uint32_t *words = new_managed(SIZE);
    CUstream stream = new_stream();
    void *small = PRELOADED(ferry_malloc)(100);
    require_ok(cuLaunchHostFunc(stream, number_when_released, words));
    require(PRELOADED(ferry_realloc)(small, 5000));
    released = true;
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(words, SIZE, 0));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(host_functions_between_kernels)},
        {SCENARIO(callbacks_between_kernels)},
        {SCENARIO(host_functions_on_the_threads_stream)},
        {SCENARIO(host_functions_all_queued_before_any_runs), .signal = SIGBUS,
         .message = "a host function needs memory"},
        {SCENARIO(a_hold_gives_up_on_the_launch_behind_its_host_function)},
        {SCENARIO(a_launch_behind_a_stuck_host_function)},
        {SCENARIO(a_host_function_reads_what_a_slow_kernel_left_on_the_device)},
        {SCENARIO(a_host_function_in_a_graph)},
        {SCENARIO(a_realloc_does_not_wait_for_a_host_function)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
