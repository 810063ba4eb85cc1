/* Capture and replay. The driver records any call that the capture forbids. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#define SIZE (6 * MIB)

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec executable;
    require_ok(cuGraphInstantiate(&executable, graph, 0));
    require_ok(cuGraphDestroy(graph));
    return executable;
}

static CUstream begin_capture(CUstream stream)
{
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return stream;
}

static CUgraphExec end_capture(CUstream stream)
{
    CUgraph graph;
    require_ok(cuStreamEndCapture(stream, &graph));
    return instantiate(graph);
}

/* The CPU rewrites the data between replays, so each has to bring it back. */
static void check_replays(CUgraphExec graph, uint32_t *words, size_t size, uint32_t added)
{
    CUstream stream = new_stream();
    for (uint32_t round = 0; round < 3; round++) {
        number_from(words, size, round);
        require_ok(cuGraphLaunch(graph, stream));
        require_ok(cuStreamSynchronize(stream));
        require(is_numbered_from(words, size, round + added));
    }
}

static void capture_runs_nothing_and_waits_for_nothing(void)
{
    uint32_t *words = new_numbers(SIZE);
    CUstream stream = begin_capture(new_stream());
    const struct test_driver_counts before = test_driver_count();
    launch_add(words, SIZE, 1, stream);
    launch_add(words, SIZE, 2, stream);
    require(test_driver_count().waits == before.waits);
    CUgraphExec graph = end_capture(stream);
    require(is_numbered_from(words, SIZE, 0));
    check_replays(graph, words, SIZE, 3);
    require(test_driver_count().kernel_host_bytes == 0);
}

#define ADDING(job)                                                                                \
    {                                                                                              \
        .func = kernels.add, .gridDimX = 1, .blockDimX = 1, .kernelParams = JOB_PARAMETERS(job)    \
    }

static CUgraph new_graph(struct array_job job, CUgraphNode *node)
{
    CUgraph graph;
    require_ok(cuGraphCreate(&graph, 0));
    require_ok(cuGraphAddKernelNode(node, graph, NULL, 0, &(CUDA_KERNEL_NODE_PARAMS)ADDING(job)));
    return graph;
}

static void a_graph_built_by_hand(void)
{
    CUgraphNode node;
    const struct array_job job = {new_numbers(SIZE), SIZE, 4};
    check_replays(instantiate(new_graph(job, &node)), job.words, SIZE, 4);
}

/* No wrapper sees this allocation. */
static struct array_job direct_job(void)
{
    const struct array_job job = {PRELOADED(ferry_malloc)(SIZE), SIZE, 4};
    require(job.words);
    return job;
}

static void a_node_on_memory_from_ferry_malloc(void)
{
    CUgraphNode node;
    const struct array_job job = direct_job();
    check_replays(instantiate(new_graph(job, &node)), job.words, SIZE, 4);
}

static void such_a_node_added_by_the_general_call(void)
{
    CUgraph graph;
    CUgraphNode node;
    struct array_job job = direct_job();
    CUgraphNodeParams any = {.type = CU_GRAPH_NODE_TYPE_KERNEL, .kernel = ADDING(job)};
    require_ok(cuGraphCreate(&graph, 0));
    require_ok(cuGraphAddNode(&node, graph, NULL, NULL, 0, &any));
    check_replays(instantiate(graph), job.words, SIZE, 4);
}

static void such_a_node_by_a_change_to_the_graph(void)
{
    CUgraphNode node;
    struct array_job job = direct_job();
    CUgraph graph = new_graph((struct array_job){0}, &node);
    require_ok(cuGraphKernelNodeSetParams(node, &(CUDA_KERNEL_NODE_PARAMS)ADDING(job)));
    check_replays(instantiate(graph), job.words, SIZE, 4);
}

static void such_a_node_by_a_change_to_the_executable(void)
{
    CUgraphNode node;
    CUgraphExec executable;
    struct array_job job = direct_job();
    require_ok(cuGraphInstantiate(&executable, new_graph((struct array_job){0}, &node), 0));
    require_ok(
        cuGraphExecKernelNodeSetParams(executable, node, &(CUDA_KERNEL_NODE_PARAMS)ADDING(job)));
    check_replays(executable, job.words, SIZE, 4);
}

static void such_a_node_made_while_managed_memory_was_live(void)
{
    CUgraphNode node;
    void *managed = new_managed(SIZE);
    const struct array_job job = direct_job();
    CUgraphExec executable = instantiate(new_graph(job, &node));
    require_ok(cuMemFree((CUdeviceptr)managed));
    check_replays(executable, job.words, SIZE, 4);
}

static void a_graph_without_such_a_node_leaves_that_memory_alone(void)
{
    CUgraphNode node;
    ferry_stats stats;
    direct_job();
    require_ok(cuGraphLaunch(instantiate(new_graph((struct array_job){0}, &node)), NULL));
    require_ok(cuCtxSynchronize());
    require_ok(PRELOADED(ferry_get_stats)(0, &stats, sizeof stats));
    require(stats.launches == 0);
}

static void a_graph_over_more_than_the_budget(void)
{
    uint32_t *words = new_numbers(2 * BUDGET);
    CUstream stream = begin_capture(new_stream());
    launch_add(words, 2 * BUDGET, 1, stream);
    check_replays(end_capture(stream), words, 2 * BUDGET, 1);
}

static void a_graph_on_the_threads_stream(void)
{
    struct array_job job = {new_numbers(SIZE), SIZE, 9};
    begin_capture(CU_STREAM_PER_THREAD);
    require_ok(PER_THREAD(cuLaunchKernel)(kernels.slow_fill, 1, 1, 1, 1, 1, 1, 0, NULL,
                                          JOB_PARAMETERS(job), NULL));
    require_ok(PER_THREAD(cuGraphLaunch)(end_capture(CU_STREAM_PER_THREAD), NULL));
    require_ok(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    require(is_filled_with(job.words, SIZE, 9));
}

static void copies_memsets_and_hints_are_captured(void)
{
    uint32_t *from = new_numbers(SIZE);
    uint32_t *to = new_numbers(SIZE);
    CUstream stream = begin_capture(new_stream());
    require_ok(cuMemPrefetchAsync((CUdeviceptr)from, SIZE,
                                  (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, 0}, 0, stream));
    require_ok(cuMemsetD32Async((CUdeviceptr)from, 3, SIZE / sizeof *from, stream));
    launch_add(from, SIZE, 1, stream);
    require_ok(cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, SIZE, stream));
    CUgraphExec graph = end_capture(stream);
    require(is_numbered_from(from, SIZE, 0) && is_numbered_from(to, SIZE, 0));
    require_ok(cuGraphLaunch(graph, stream));
    require_ok(cuStreamSynchronize(stream));
    require(is_filled_with(to, SIZE, 4));
}

static void copy_and_memset_nodes_run_and_can_be_changed(void)
{
    uint32_t *first = new_numbers(SIZE), *second = new_numbers(SIZE), *third = new_numbers(SIZE);
    CUDA_MEMSET_NODE_PARAMS fill = {.dst = (CUdeviceptr)first,
                                    .value = 0x77770102,
                                    .elementSize = 2,
                                    .width = SIZE / 2,
                                    .height = 1};
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = (CUdeviceptr)first,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = (CUdeviceptr)second,
                          .WidthInBytes = SIZE,
                          .Height = 1,
                          .Depth = 1};
    CUgraph graph;
    CUgraphNode filler, copier;
    CUgraphExec executable;
    CUcontext context;
    require_ok(cuCtxGetCurrent(&context));
    require_ok(cuGraphCreate(&graph, 0));
    require_ok(PRELOADED(cuGraphAddMemsetNode)(&filler, graph, NULL, 0, &fill, context));
    require_ok(PRELOADED(cuGraphAddMemcpyNode)(&copier, graph, &filler, 1, &copy, context));
    require_ok(cuGraphInstantiateWithFlags(&executable, graph, 0));
    require_ok(cuGraphLaunch(executable, NULL));
    require_ok(cuCtxSynchronize());
    require(is_filled_with(second, SIZE, 0x01020102));

    fill.value = 3;
    copy.dstDevice = (CUdeviceptr)third;
    require_ok(PRELOADED(cuGraphExecMemsetNodeSetParams)(executable, filler, &fill, context));
    require_ok(PRELOADED(cuGraphExecMemcpyNodeSetParams)(executable, copier, &copy, context));
    require_ok(cuGraphLaunch(executable, NULL));
    require_ok(cuCtxSynchronize());
    require(is_filled_with(second, SIZE, 0x01020102) && is_filled_with(third, SIZE, 0x00030003));

    copy.dstDevice = (CUdeviceptr)&copy;
    copy.WidthInBytes = 1;
    require_result(PRELOADED(cuGraphMemcpyNodeSetParams)(copier, &copy), CUDA_ERROR_NOT_SUPPORTED);
    fill.elementSize = 3;
    require_result(PRELOADED(cuGraphMemsetNodeSetParams)(filler, &fill), CUDA_ERROR_INVALID_VALUE);
}

/* Ferry's own threads poll events and move data meanwhile. */
static void paging_during_capture_leaves_it_valid(void)
{
    uint32_t *words = new_numbers(SIZE);
    uint32_t *other = new_numbers(SIZE);
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    CUstream stream = begin_capture(new_stream());
    require(is_numbered_from(words, SIZE, 1));
    launch(kernels.slow_fill, (struct array_job){other, SIZE, 2}, new_stream());
    launch_add(words, SIZE, 1, stream);
    CUgraphExec graph = end_capture(stream);
    require_ok(cuCtxSynchronize());
    require(is_filled_with(other, SIZE, 2));
    check_replays(graph, words, SIZE, 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(capture_runs_nothing_and_waits_for_nothing)},
        {SCENARIO(a_graph_built_by_hand)},
        {SCENARIO(a_node_on_memory_from_ferry_malloc)},
        {SCENARIO(such_a_node_added_by_the_general_call)},
        {SCENARIO(such_a_node_by_a_change_to_the_graph)},
        {SCENARIO(such_a_node_by_a_change_to_the_executable)},
        {SCENARIO(such_a_node_made_while_managed_memory_was_live)},
        {SCENARIO(a_graph_without_such_a_node_leaves_that_memory_alone)},
        {SCENARIO(a_graph_over_more_than_the_budget)},
        {SCENARIO(a_graph_on_the_threads_stream)},
        {SCENARIO(copies_memsets_and_hints_are_captured)},
        {SCENARIO(copy_and_memset_nodes_run_and_can_be_changed), .message = "go through pinned"},
        {SCENARIO(paging_during_capture_leaves_it_valid)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
