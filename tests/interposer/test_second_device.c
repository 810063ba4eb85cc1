/* Work on a second device runs, unless it is given Ferry's memory. */
#define CUDA_ENABLE_DEPRECATED
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <stdlib.h>

#define SIZE (4 * MIB)
#define TWO_DEVICES .setting = TEST_DRIVER_SECOND_DEVICE "=1"
#define REFUSED TWO_DEVICES, .message = "refused work on a second device"
#define LAUNCH_FORMS 8

static CUcontext first, second;

static void enter_second(void)
{
    require_ok(cuDevicePrimaryCtxRetain(&first, 0));
    require_ok(cuDevicePrimaryCtxRetain(&second, 1));
    require_ok(cuCtxSetCurrent(second));
}

/* On the current device, and zeroed. */
static uint32_t *new_ordinary(void)
{
    CUdeviceptr address;
    require_ok(cuMemAlloc(&address, SIZE));
    require_ok(cuMemsetD8(address, 0, SIZE));
    require_ok(cuCtxSynchronize());
    return (uint32_t *)address;
}

static bool ordinary_is_filled_with(const uint32_t *words, uint32_t value)
{
    static uint32_t copy[SIZE / sizeof(uint32_t)];
    require_ok(cuCtxSynchronize());
    require_ok(cuMemcpyDtoH(copy, (CUdeviceptr)words, SIZE));
    return is_filled_with(copy, SIZE, value);
}

/* ---- Launches ---- */

static void launch_on_stream_every_way(struct array_job job, CUstream stream, CUresult expected)
{
    size_t size = sizeof job;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &job, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, NULL, 0};
    CUfunction add = kernels.add;
    require_result(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, stream, JOB_PARAMETERS(job), NULL),
                   expected);
    require_result(cuLaunchKernel(add, 1, 1, 1, 1, 1, 1, 0, stream, NULL, extra), expected);
    require_result(PER_THREAD(cuLaunchKernel)(add, 1, 1, 1, 1, 1, 1, 0, stream, NULL, extra),
                   expected);
    require_result(cuLaunchKernelEx(&config, add, JOB_PARAMETERS(job), NULL), expected);
    require_result(cuLaunchCooperativeKernel(add, 1, 1, 1, 1, 1, 1, 0, stream, JOB_PARAMETERS(job)),
                   expected);
    require_ok(cuParamSetv(add, 0, &job, sizeof job));
    require_ok(cuParamSetSize(add, sizeof job));
    require_result(cuLaunchGridAsync(add, 1, 1, stream), expected);
}

static void launch_every_way(struct array_job job, CUresult expected)
{
    launch_on_stream_every_way(job, NULL, expected);
    require_result(cuLaunchGrid(kernels.add, 1, 1), expected);
    /* The pointer again, in halves. */
    require_ok(cuParamSetv(kernels.add, 0, &(void *){NULL}, sizeof(void *)));
    require_ok(cuParamSeti(kernels.add, 0, (uint32_t)(uintptr_t)job.words));
    require_ok(cuParamSeti(kernels.add, 4, (uint32_t)((uintptr_t)job.words >> 32)));
    require_result(cuLaunch(kernels.add), expected);
}

static void every_form_of_launch_is_refused(void)
{
    uint32_t *words = new_numbers(SIZE);
    uint32_t *small = new_numbers(64);
    launch_add(words, SIZE, 1, NULL);
    enter_second();
    launch_every_way((struct array_job){words, SIZE, 1}, CUDA_ERROR_NOT_SUPPORTED);
    launch_every_way((struct array_job){words + 1000, 4, 1}, CUDA_ERROR_NOT_SUPPORTED);
    launch_every_way((struct array_job){small, 64, 1}, CUDA_ERROR_NOT_SUPPORTED);
    require_result(cuStreamWriteValue32(NULL, (CUdeviceptr)small, 9, 0), CUDA_ERROR_NOT_SUPPORTED);
    gpu_enter();
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(words, SIZE, 2) && is_numbered_from(small, 64, 0));
}

static void the_stream_decides_the_device(void)
{
    uint32_t *words = new_numbers(SIZE);
    const struct array_job job = {words, SIZE, 1};
    CUstream here = new_stream();
    enter_second();
    CUstream elsewhere = new_stream();
    launch_on_stream_every_way(job, here, CUDA_SUCCESS);
    gpu_enter();
    launch_on_stream_every_way(job, elsewhere, CUDA_ERROR_NOT_SUPPORTED);
    require_ok(cuStreamSynchronize(here));
    require(is_numbered_from(words, SIZE, 6));

    require_ok(cuMemsetD32Async((CUdeviceptr)words, 3, SIZE / sizeof *words, elsewhere));
    require_ok(cuStreamSynchronize(elsewhere));
    require(is_filled_with(words, SIZE, 3));
}

static void memory_from_ferry_malloc_is_refused_too(void)
{
    uint32_t *words = PRELOADED(ferry_malloc)(SIZE);
    require(words);
    enter_second();
    launch_every_way((struct array_job){words, SIZE, 1}, CUDA_ERROR_NOT_SUPPORTED);
}

static void other_work_runs(void)
{
    new_managed(SIZE);
    enter_second();
    uint32_t *own = new_ordinary();
    launch_every_way((struct array_job){own, SIZE, 1}, CUDA_SUCCESS);
    require(ordinary_is_filled_with(own, LAUNCH_FORMS));
}

static void words_that_point_at_nothing_live_do_not_count(void)
{
    uint32_t *small = new_managed(64), *large = new_managed(SIZE), *live = new_managed(SIZE);
    require_ok(cuMemFree((CUdeviceptr)small));
    require_ok(cuMemFree((CUdeviceptr)large));
    enter_second();
    launch_every_way((struct array_job){small, 0, 1}, CUDA_SUCCESS);
    launch_every_way((struct array_job){large, 0, 1}, CUDA_SUCCESS);
    launch_every_way((struct array_job){live + 2 * SIZE, 0, 1}, CUDA_SUCCESS);
    require_ok(cuCtxSynchronize());
}

static void a_warm_launch_asks_once_where_it_runs(void)
{
    uint32_t *words = new_numbers(SIZE);
    CUstream stream = new_stream();
    launch_add(words, SIZE, 1, stream);
    const uint64_t before =
        test_driver_calls("cuStreamGetCtx") + test_driver_calls("cuCtxGetDevice");
    for (int round = 0; round < 10; round++)
        launch_add(words, 4, 0, stream);
    const uint64_t asked =
        test_driver_calls("cuStreamGetCtx") + test_driver_calls("cuCtxGetDevice") - before;
    require(asked == (getenv(TEST_DRIVER_SECOND_DEVICE) ? 10 : 0));
    require_ok(cuStreamSynchronize(stream));
}

/* ---- Graphs ---- */

#define ADDING(job)                                                                                \
    (&(CUDA_KERNEL_NODE_PARAMS){kernels.add, 1, 1, 1, 1, 1, 1, 0,                                  \
                                .kernelParams = JOB_PARAMETERS(job)})

struct graph {
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
};

static struct graph new_graph(struct array_job job)
{
    struct graph made;
    require_ok(cuGraphCreate(&made.graph, 0));
    require_ok(cuGraphAddKernelNode(&made.node, made.graph, NULL, 0, ADDING(job)));
    require_ok(cuGraphInstantiate(&made.executable, made.graph, 0));
    return made;
}

static void a_graph_is_refused_while_its_pointer_is_live(void)
{
    uint32_t *words = new_managed(SIZE);
    new_managed(SIZE);
    const struct graph here = new_graph((struct array_job){words, 0, 1});
    enter_second();
    const struct graph elsewhere = new_graph((struct array_job){words, 0, 1});
    require_result(cuGraphLaunch(elsewhere.executable, NULL), CUDA_ERROR_NOT_SUPPORTED);
    require_result(cuGraphLaunch(here.executable, NULL), CUDA_ERROR_NOT_SUPPORTED);
    gpu_enter();
    require_result(cuGraphLaunch(elsewhere.executable, NULL), CUDA_ERROR_NOT_SUPPORTED);
    require_ok(cuGraphLaunch(here.executable, NULL));
    require_ok(cuMemFree((CUdeviceptr)words));
    require_ok(cuGraphLaunch(elsewhere.executable, NULL));
    require_ok(cuCtxSynchronize());
}

static void a_captured_launch_is_refused_with_its_graph(void)
{
    uint32_t *words = new_managed(SIZE);
    enter_second();
    CUstream stream = new_stream();
    struct graph captured;
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_add(words, SIZE, 1, stream);
    require_ok(cuStreamEndCapture(stream, &captured.graph));
    require_ok(cuGraphInstantiate(&captured.executable, captured.graph, 0));
    require_result(cuGraphLaunch(captured.executable, stream), CUDA_ERROR_NOT_SUPPORTED);
}

static void updates_of_a_graph_are_followed(void)
{
    struct array_job managed = {new_managed(SIZE), SIZE, 1};
    enter_second();
    struct array_job own = {new_ordinary(), SIZE, 1};
    const struct graph graph = new_graph(own);
    CUgraphExecUpdateResultInfo outcome;
    require_ok(cuGraphLaunch(graph.executable, NULL));
    require_ok(cuGraphExecKernelNodeSetParams(graph.executable, graph.node, ADDING(managed)));
    require_result(cuGraphLaunch(graph.executable, NULL), CUDA_ERROR_NOT_SUPPORTED);
    require_ok(cuGraphExecKernelNodeSetParams(graph.executable, graph.node, ADDING(own)));
    require_ok(cuGraphLaunch(graph.executable, NULL));
    require_ok(cuGraphExecUpdate(graph.executable, new_graph(managed).graph, &outcome));
    require_result(cuGraphLaunch(graph.executable, NULL), CUDA_ERROR_NOT_SUPPORTED);
    require_ok(cuGraphExecUpdate(graph.executable, graph.graph, &outcome));
    require_ok(cuGraphLaunch(graph.executable, NULL));
    require(ordinary_is_filled_with(own.words, 3));
}

/* ---- Peer copies ---- */

typedef CUresult peer_copy(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size);

static CUresult copy_as_volume(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                               CUcontext from_context, size_t size)
{
    return PRELOADED(cuMemcpy3DPeer)(&(CUDA_MEMCPY3D_PEER){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                                           .srcDevice = from,
                                                           .srcContext = from_context,
                                                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                                           .dstDevice = to,
                                                           .dstContext = to_context,
                                                           .WidthInBytes = size,
                                                           .Height = 1,
                                                           .Depth = 1});
}

static void fill_slowly(CUcontext context, uint32_t *words, uint32_t value)
{
    require_ok(cuCtxSetCurrent(context));
    launch(kernels.slow_fill, (struct array_job){words, SIZE, value}, new_stream());
}

/* A kernel is still writing the source, and then the target, in a context that is not current. */
static void copy_behind_kernels(peer_copy *copy)
{
    uint32_t *managed = new_managed(SIZE);
    enter_second();
    uint32_t *own = new_ordinary();

    fill_slowly(second, own, 1);
    gpu_enter();
    require_ok(copy((CUdeviceptr)managed, first, (CUdeviceptr)own, second, SIZE));
    require(is_filled_with(managed, SIZE, 1));

    fill_slowly(first, managed, 2);
    require_ok(cuCtxSetCurrent(second));
    require_ok(copy((CUdeviceptr)own, second, (CUdeviceptr)managed, first, SIZE));
    require(ordinary_is_filled_with(own, 2));

    fill_slowly(second, own, 3);
    gpu_enter();
    require_ok(copy((CUdeviceptr)own, second, (CUdeviceptr)managed, first, SIZE));
    require_ok(cuCtxSetCurrent(second));
    require(ordinary_is_filled_with(own, 2));
}

static void a_peer_copy_follows_both_contexts(void)
{
    copy_behind_kernels(PRELOADED(cuMemcpyPeer));
}

static void a_peer_copy_of_a_volume_does_too(void)
{
    copy_behind_kernels(copy_as_volume);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(every_form_of_launch_is_refused), REFUSED},
        {SCENARIO(the_stream_decides_the_device), REFUSED},
        {SCENARIO(memory_from_ferry_malloc_is_refused_too), REFUSED},
        {SCENARIO(other_work_runs), TWO_DEVICES},
        {SCENARIO(words_that_point_at_nothing_live_do_not_count), TWO_DEVICES},
        {SCENARIO(a_warm_launch_asks_once_where_it_runs), TWO_DEVICES},
        {.name = "and_never_if_there_is_one_device", .run = a_warm_launch_asks_once_where_it_runs},
        {SCENARIO(a_graph_is_refused_while_its_pointer_is_live), REFUSED},
        {SCENARIO(a_captured_launch_is_refused_with_its_graph), REFUSED},
        {SCENARIO(updates_of_a_graph_are_followed), REFUSED},
        {SCENARIO(a_peer_copy_follows_both_contexts), TWO_DEVICES},
        {SCENARIO(a_peer_copy_of_a_volume_does_too), TWO_DEVICES},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
