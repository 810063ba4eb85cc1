/*
 * A program that uses nothing newer than CUDA 11.4, on the release that TEST_DRIVER_VERSION names.
 * tests/portability/run repeats it for each release, with each build of Ferry.
 */
#include "interposer/support/process.h"
#include "interposer/support/scenario.h"

#include <pthread.h>

#define SIZE (BUDGET + BUDGET / 2)

static void the_driver_has_nothing_newer_than_itself(void)
{
    int version;
    CUmodule module;
    void *driver = require_test_driver();
    require_ok(cuDriverGetVersion(&version));
    require(!dlsym(driver, "cuLibraryLoadData") == (version < 12000));
    require(!dlsym(driver, "cuFuncGetParamInfo") == (version < 12040));
    require(!dlsym(driver, "cuMemGetMemPool") == (version < 13000));
    require(!cuModuleLoadData(&module, ".version 7.5") == (version >= 11050));
    require(!cuModuleLoadData(&module, ".version 8.1") == (version >= 12010));
    require(!cuModuleLoadData(&module, ".version 8.8") == (version >= 12090));
    require(!cuModuleLoadData(&module, ".version 9.1") == (version >= 13010));
    require_result(cuModuleLoadData(&module, ".version 9.3"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    require(!cuModuleLoad(&module, built("ordinary.cubin").text) == (version >= 13000));
    require(!cuModuleLoad(&module, built("ordinary.small-cubin").text) == (version >= 13000));
}

static void a_launch_names_only_its_array(void)
{
    require(launch_names_its_array(kernels.add));
}

static void copies_and_memsets_beyond_the_budget(void)
{
    uint32_t *from = new_numbers(SIZE), *to = new_managed(SIZE);
    launch_add(from, SIZE, 1, NULL);
    require_ok(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, SIZE));
    require_ok(cuMemsetD32((CUdeviceptr)from, 7, SIZE / sizeof *from));
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(to, SIZE, 1) && is_filled_with(from, SIZE, 7));
}

/* The second stream may get the handle of the first, whose kernel is still running. */
static void the_cpu_waits_for_a_destroyed_stream(void)
{
    uint32_t *slow = new_numbers(4 * MIB), *quick = new_numbers(4 * MIB);
    launch_add(quick, 4 * MIB, 1, NULL);
    CUstream stream = new_stream();
    launch(kernels.slow_fill, (struct array_job){slow, 4 * MIB, 5}, stream);
    require_ok(cuStreamDestroy(stream));
    require_ok(cuStreamSynchronize(NULL));
    launch_add(quick, 4 * MIB, 1, new_stream());
    require(is_filled_with(slow, 4 * MIB, 5));
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(quick, 4 * MIB, 2));
}

static void *fill_slowly(void *words)
{
    gpu_enter();
    launch(kernels.slow_fill, (struct array_job){words, 4 * MIB, 5}, CU_STREAM_PER_THREAD);
    return NULL;
}

/* Every thread's own stream has the same handle. */
static void the_cpu_waits_for_another_threads_stream(void)
{
    uint32_t *slow = new_numbers(4 * MIB), *quick = new_numbers(4 * MIB);
    pthread_t thread;
    launch_add(quick, 4 * MIB, 1, CU_STREAM_PER_THREAD);
    require_ok(pthread_create(&thread, NULL, fill_slowly, slow));
    require_ok(pthread_join(thread, NULL));
    launch_add(quick, 4 * MIB, 1, CU_STREAM_PER_THREAD);
    require_ok(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    require(is_filled_with(slow, 4 * MIB, 5) && is_numbered_from(quick, 4 * MIB, 2));
}

static void a_graph_with_a_kernel_and_a_memset_node(void)
{
    uint32_t *words = new_numbers(SIZE);
    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_add(words + 1, SIZE - sizeof *words, 2, stream);
    require_ok(cuStreamEndCapture(stream, &graph));
    CUDA_MEMSET_NODE_PARAMS fill = {
        .dst = (CUdeviceptr)words, .elementSize = sizeof *words, .width = 1, .height = 1};
    require_ok(PRELOADED(cuGraphAddMemsetNode)(&node, graph, NULL, 0, &fill, NULL));
    fill.value = 1;
    require_ok(PRELOADED(cuGraphMemsetNodeSetParams)(node, &fill));
    require_ok(cuGraphInstantiateWithFlags(&executable, graph, 0));
    fill.value = 2;
    require_ok(PRELOADED(cuGraphExecMemsetNodeSetParams)(executable, node, &fill, NULL));
    require_ok(cuGraphLaunch(executable, stream));
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(words, SIZE, 2));
}

static void ordinary_allocations_are_served(void)
{
    CUdeviceptr plain, ordered;
    require_ok(cuMemAlloc(&plain, SIZE));
    require_ok(cuMemAllocAsync(&ordered, SIZE, NULL));
    require(is_served(plain) && is_served(ordered));
    require_ok(cuMemsetD32(ordered, 3, SIZE / sizeof(uint32_t)));
    launch_add((uint32_t *)ordered, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(is_filled_with((uint32_t *)ordered, SIZE, 4));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(the_driver_has_nothing_newer_than_itself)},
        {SCENARIO(a_launch_names_only_its_array)},
        {SCENARIO(copies_and_memsets_beyond_the_budget)},
        {SCENARIO(the_cpu_waits_for_a_destroyed_stream)},
        {SCENARIO(the_cpu_waits_for_another_threads_stream)},
        {SCENARIO(a_graph_with_a_kernel_and_a_memset_node)},
        {SCENARIO(ordinary_allocations_are_served), .option = "--all"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
