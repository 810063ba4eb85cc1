/* Checked twins in graphs, and behind host functions. */
#include "interposer/support/scenario.h"
#include "interposer/support/twins.h"

#include <ferry/plain.h>

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define SIZE (4 * MIB)
#define CHECKED .option = "--checked", .setting = "FERRY_RUN_STATS=1"
#define NO_FEATURES .setting = "FERRY_DISABLE=all"

#define NODE(kernel, job)                                                                          \
    (&(CUDA_KERNEL_NODE_PARAMS){kernel, 1, 1, 1, 1, 1, 1, .kernelParams = JOB_PARAMETERS(job)})

static struct rewritable with;

static struct array_job prepare(void)
{
    twins_prepare();
    with = twins_load();
    return (struct array_job){new_numbers(SIZE), SIZE, 1};
}

static CUgraphNode add_kernel(CUgraph graph, CUfunction kernel, struct array_job job)
{
    CUgraphNode node;
    require_ok(cuGraphAddKernelNode(&node, graph, NULL, 0, NODE(kernel, job)));
    return node;
}

/* `node` may be NULL. */
static CUgraph new_graph(struct array_job job, CUgraphNode *node)
{
    CUgraph graph;
    require_ok(cuGraphCreate(&graph, 0));
    CUgraphNode added = add_kernel(graph, with.add, job);
    if (node)
        *node = added;
    return graph;
}

static CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec executable;
    require_ok(cuGraphInstantiate(&executable, graph, 0));
    return executable;
}

/* Returns how many twins ran. */
static unsigned replay(CUgraphExec executable)
{
    const unsigned before = twins_count();
    require_ok(cuGraphLaunch(executable, NULL));
    require_ok(cuCtxSynchronize());
    return twins_count() - before;
}

/* ---- What a graph may hold ---- */

static void a_capture_is_replayed_on_many_streams(void)
{
    struct array_job job = prepare();
    CUstream stream = new_stream();
    CUgraph graph;
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(with.add, job, stream);
    launch(with.add, job, stream);
    require_ok(cuStreamEndCapture(stream, &graph));
    CUgraphExec executable = instantiate(graph);
    require_ok(cuGraphDestroy(graph));
    for (uint32_t round = 0; round < 10; round++, stream = new_stream()) {
        number_from(job.words, SIZE, round);
        require_ok(cuGraphLaunch(executable, stream));
        launch(with.add, job, stream);
        require_ok(cuStreamSynchronize(stream));
        require(is_numbered_from(job.words, SIZE, round + 3));
    }
    require(twins_count() == 30);
    require_ok(cuGraphExecDestroy(executable));
    require(test_driver_calls("cuGraphDestroy") == test_driver_calls("cuGraphClone") + 1);
}

static void copies_and_memsets_are_checked(void)
{
    const size_t size = MIB / 16;
    struct array_job job = prepare();
    uint32_t *copy = new_managed(SIZE);
    CUDA_MEMSET_NODE_PARAMS fill = {(CUdeviceptr)job.words, 0, 7, 4, size / 4, 1};
    CUstream stream = new_stream();
    CUgraph graph, child;
    CUgraphNode filler, node;
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    require_ok(cuMemcpyAsync((CUdeviceptr)copy, (CUdeviceptr)job.words, size, stream));
    require_ok(cuStreamEndCapture(stream, &child));
    require_ok(cuGraphCreate(&graph, 0));
    require_ok(PRELOADED(cuGraphAddMemsetNode)(&filler, graph, NULL, 0, &fill, NULL));
    require_ok(cuGraphAddChildGraphNode(&node, graph, &filler, 1, child));
    CUgraphExec executable = instantiate(graph);
    require(replay(executable) == 2 && is_filled_with(copy, size, 7));
    fill.value = 8;
    require_ok(PRELOADED(cuGraphExecMemsetNodeSetParams)(executable, filler, &fill, NULL));
    require(replay(executable) == 2 && is_filled_with(copy, size, 8));
}

static void a_child_graph_runs_and_is_replaced(void)
{
    struct array_job job = prepare();
    CUgraph graph = new_graph(job, NULL);
    CUgraphNode node;
    require_ok(cuGraphAddChildGraphNode(&node, graph, NULL, 0, new_graph(job, NULL)));
    CUgraphExec executable = instantiate(graph);
    require(replay(executable) == 2);
    job.value = 10;
    require_ok(cuGraphExecChildGraphNodeSetParams(executable, node, new_graph(job, NULL)));
    require(replay(executable) == 2 && is_numbered_from(job.words, SIZE, 13));
}

static void a_node_may_have_its_arguments_in_one_buffer(void)
{
    struct array_job job = prepare();
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &job, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &(size_t){sizeof job}, CU_LAUNCH_PARAM_END};
    CUgraphNode node;
    CUgraph graph = new_graph(job, NULL);
    require_ok(cuGraphAddKernelNode(
        &node, graph, NULL, 0,
        &(CUDA_KERNEL_NODE_PARAMS){with.add, 1, 1, 1, 1, 1, 1, .extra = extra}));
    require(replay(instantiate(graph)) == 2 && is_numbered_from(job.words, SIZE, 2));
}

static void memory_from_ferry_malloc_outlasts_a_restart(void)
{
    twins_prepare();
    with = twins_load();
    CUgraphExec executable = instantiate(new_graph((struct array_job){0}, NULL));
    for (int round = 0; round < 2; round++) {
        const struct array_job job = {PRELOADED(ferry_malloc)(SIZE), SIZE, 1};
        CUgraphExecUpdateResultInfo outcome;
        number_from(job.words, SIZE, 0);
        require_ok(cuGraphExecUpdate(executable, new_graph(job, NULL), &outcome));
        require(replay(executable) == 1 && is_numbered_from(job.words, SIZE, 1));
        require_ok(PRELOADED(ferry_shutdown)());
    }
}

static void a_graph_walks_ten_times_both_budgets(void)
{
    const size_t size = 10 * (MIB + 2 * MIB);
    setenv("FERRY_BUDGET", "1M", true);
    setenv("FERRY_HOST_BUDGET", "2M", true);
    twins_prepare();
    with = twins_load();
    const struct array_job job = {new_numbers(size), size, 1};
    require(replay(instantiate(new_graph(job, NULL))) == 1 && is_numbered_from(job.words, size, 1));
}

/* ---- Changes ---- */

static void the_program_sees_its_own_node(void)
{
    struct array_job job = prepare();
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS seen;
    CUgraphExec executable = instantiate(new_graph(job, &node));
    require(replay(executable) == 1);
    require_ok(cuGraphKernelNodeGetParams(node, &seen));
    require(seen.func == with.add && *(uint32_t **)seen.kernelParams[0] == job.words);
}

static void only_changes_to_the_executable_count(void)
{
    struct array_job job = prepare();
    CUgraphNode node;
    CUgraphExec executable = instantiate(new_graph(job, &node));
    job.value = 100;
    require_ok(cuGraphKernelNodeSetParams(node, NODE(with.add, job)));
    require(replay(executable) == 1 && is_numbered_from(job.words, SIZE, 1));

    /* It lies beyond what the first launch could reach. */
    struct array_job later = {new_numbers(SIZE), SIZE, 5};
    require_ok(cuGraphExecKernelNodeSetParams(executable, node, NODE(with.add, later)));
    require(cuGraphExecKernelNodeSetParams(executable, node, NODE(NULL, job)) != CUDA_SUCCESS);
    require(replay(executable) == 1 && is_numbered_from(later.words, SIZE, 5));
}

static void a_whole_graph_is_updated(void)
{
    struct array_job job = prepare();
    CUgraphExecUpdateResultInfo outcome;
    CUgraphNode node;
    CUgraph graph = new_graph(job, &node);
    CUgraphExec executable = instantiate(graph);
    require(replay(executable) == 1);
    job.value = 10;
    CUgraph other = new_graph(job, NULL);
    require_ok(cuGraphExecUpdate(executable, other, &outcome));
    add_kernel(other, with.add, job);
    require(cuGraphExecUpdate(executable, other, &outcome) == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    require(replay(executable) == 1 && is_numbered_from(job.words, SIZE, 11));

    /* Only the driver knows which of the other graph's nodes this one stands for. */
    job.value = 100;
    require_ok(cuGraphExecKernelNodeSetParams(executable, node, NODE(with.add, job)));
    require(replay(executable) == 0 && is_numbered_from(job.words, SIZE, 111));
    require_ok(cuGraphExecUpdate(executable, graph, &outcome));
    require(replay(executable) == 1 && is_numbered_from(job.words, SIZE, 112));
}

/* ---- What stays plain ---- */

static void a_kernel_without_a_twin_keeps_its_graph_plain(void)
{
    struct array_job job = prepare();
    CUgraphNode node;
    CUgraph graph = new_graph(job, &node);
    add_kernel(graph, with.add, job);
    CUgraphExec executable = instantiate(graph);
    require(replay(executable) == 2);
    require_ok(cuGraphExecKernelNodeSetParams(executable, node, NODE(with.add_printing, job)));
    require(replay(executable) == 0 && replay(executable) == 0);
    require_ok(cuGraphExecKernelNodeSetParams(executable, node, NODE(with.add, job)));
    require(replay(executable) == 2 && is_numbered_from(job.words, SIZE, 8));
}

static void such_a_graph_is_refused_with_the_reason(void)
{
    struct array_job job = prepare();
    CUgraph graph = new_graph(job, NULL);
    add_kernel(graph, with.add_printing, job);
    require_result(cuGraphLaunch(instantiate(graph), NULL), CUDA_ERROR_NOT_SUPPORTED);
    require(twins_count() == 0 && is_numbered_from(job.words, SIZE, 0));
}

static void a_launch_in_the_programs_bracket_gets_the_originals_back(void)
{
    struct array_job job = prepare();
    CUgraphExec executable = instantiate(new_graph(job, NULL));
    require(replay(executable) == 1);
    require_ok(PRELOADED(ferry_plain_begin)(NULL, 0, 0));
    require_ok(cuGraphLaunch(executable, NULL));
    require_ok(PRELOADED(ferry_plain_end)(NULL));
    require(replay(executable) == 1 && twins_count() == 2 && is_numbered_from(job.words, SIZE, 3));
}

/* The test driver adds its nodes to the capture. */
static void so_does_one_into_a_capture(void)
{
    CUgraphExec executable = instantiate(new_graph(prepare(), NULL));
    CUstream stream = new_stream();
    CUgraph graph;
    require(replay(executable) == 1);
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    require_ok(cuGraphLaunch(executable, stream));
    require_ok(cuStreamEndCapture(stream, &graph));
    CUgraphNode node;
    CUDA_KERNEL_NODE_PARAMS seen;
    require_ok(cuGraphGetNodes(graph, &node, &(size_t){1}));
    require_ok(cuGraphKernelNodeGetParams(node, &seen));
    require(seen.func == with.add);
}

static void a_graph_that_allocates_stays_plain(void)
{
    struct array_job job = prepare();
    CUgraph graph = new_graph(job, NULL);
    CUgraphNode node;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.bytesize = MIB};
    require_ok(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &allocation));
    require(replay(instantiate(graph)) == 0 && is_numbered_from(job.words, SIZE, 1));
}

static void a_memory_operation_keeps_its_graph_plain(void)
{
    struct array_job job = prepare();
    CUstream stream = new_stream();
    CUgraph graph;
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(with.add, job, stream);
    require_ok(cuStreamWriteValue32(stream, (CUdeviceptr)job.words, 9, 0));
    require_ok(cuStreamEndCapture(stream, &graph));
    require(replay(instantiate(graph)) == 0 && job.words[0] == 9 && job.words[1] == 2);
}

static void a_graph_for_kernels_to_launch_stays_plain(void)
{
    const struct array_job job = prepare();
    CUgraphExec executable;
    require_ok(cuGraphInstantiate(&executable, new_graph(job, NULL),
                                  CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH));
    require(replay(executable) == 0 && is_numbered_from(job.words, SIZE, 1));
}

static void a_graph_that_fits_compiles_nothing(void)
{
    const struct array_job job = prepare();
    CUgraphExecUpdateResultInfo outcome;
    CUgraphExec executable = instantiate(new_graph(job, NULL));
    require(replay(executable) == 0 && is_numbered_from(job.words, SIZE, 1));
    require(!test_driver_calls("cuLinkCreate_v2") && !test_driver_calls("cuGraphExecUpdate_v2"));
    require_ok(cuGraphExecUpdate(executable, new_graph(job, NULL), &outcome));
    require(test_driver_calls("cuGraphClone") == 1);
}

static void graphs_turn_to_twins_when_the_data_grows(void)
{
    const struct array_job job = prepare();
    CUgraphExecUpdateResultInfo outcome;
    CUgraph graph = new_graph(job, NULL);
    CUgraphExec unchanged = instantiate(graph), early = instantiate(graph);
    CUgraphExec late = instantiate(graph);
    require_ok(cuGraphExecUpdate(early, graph, &outcome));
    require(replay(unchanged) == 0);
    new_managed(BUDGET + 72 * MIB);
    require_ok(cuGraphExecUpdate(late, graph, &outcome));
    require_result(cuGraphLaunch(early, NULL), CUDA_ERROR_OUT_OF_MEMORY);
    require(replay(late) == 1 && replay(unchanged) == 1 && is_numbered_from(job.words, SIZE, 3));
}

static void an_update_that_the_driver_refuses_leaves_the_graph_plain(void)
{
    const struct array_job job = prepare();
    require(replay(instantiate(new_graph(job, NULL))) == 0 && is_numbered_from(job.words, SIZE, 1));
}

/* ---- Host functions ---- */

static atomic_bool is_released;

static void add_when_released(void *words)
{
    while (!is_released)
        usleep(1000);
    for (size_t index = 0; index < SIZE / sizeof(uint32_t); index++)
        ((uint32_t *)words)[index]++;
}

static void release_and_wait(void)
{
    is_released = true;
    require_ok(cuCtxSynchronize());
}

/* The function needs blocks that the first launch has leased. */
static unsigned count_twins_around_a_stuck_function(struct array_job job)
{
    launch(with.add, job, NULL);
    require_ok(cuLaunchHostFunc(NULL, add_when_released, job.words));
    launch(with.add, job, NULL);
    require_ok(cuGraphLaunch(instantiate(new_graph(job, NULL)), NULL));
    release_and_wait();
    launch(with.add, job, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(job.words, SIZE, 5));
    return twins_count();
}

static void launches_behind_a_host_function_are_plain_if_they_can_be(void)
{
    require(count_twins_around_a_stuck_function(prepare()) == 2);
}

/* A real driver's load may wait for the function, which here waits for this thread. */
static void no_twin_is_loaded_for_such_a_launch(void)
{
    const struct array_job job = prepare();
    const uint64_t loads = test_driver_calls("cuModuleLoadData");
    require_ok(cuLaunchHostFunc(NULL, add_when_released, job.words));
    launch(with.add, job, NULL);
    require(test_driver_calls("cuModuleLoadData") == loads);
    release_and_wait();
    require(is_numbered_from(job.words, SIZE, 2));
}

static void otherwise_they_are_checked(void)
{
    require(count_twins_around_a_stuck_function(prepare()) == 4);
}

static void so_they_are_beyond_pinned_memory(void)
{
    const struct array_job job = prepare();
    new_managed(BUDGET + 72 * MIB);
    require(count_twins_around_a_stuck_function(job) == 4);
}

static void *release_soon(void *unused)
{
    usleep(500000);
    is_released = true;
    return unused;
}

static void check_that_a_launch_waits(CUfunction kernel, struct array_job job, CUstream stream)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, release_soon, NULL) == 0);
    launch(kernel, job, stream);
    require(is_released && pthread_join(thread, NULL) == 0);
    require_ok(cuCtxSynchronize());
}

static void they_may_block_only_half_of_the_connections(void)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "2", true);
    const struct array_job job = prepare(), other = {new_numbers(SIZE), SIZE, 1};
    CUstream stream = new_stream();
    launch(with.add, job, stream);
    require_ok(cuLaunchHostFunc(stream, add_when_released, job.words));
    launch(with.add, job, stream);
    launch(with.add, job, stream);
    check_that_a_launch_waits(with.add, other, new_stream());
    require(twins_count() == 4 && is_numbered_from(job.words, SIZE, 4));
}

static void a_new_twin_waits_for_the_function_but_not_for_ever(void)
{
    struct array_job job = prepare();
    CUgraphExec executable = instantiate(new_graph(job, NULL));
    require_ok(cuLaunchHostFunc(NULL, add_when_released, job.words));
    require_result(cuGraphLaunch(executable, NULL), CUDA_ERROR_NOT_SUPPORTED);
    check_that_a_launch_waits(with.add, job, NULL);
    require(replay(executable) == 1 && is_numbered_from(job.words, SIZE, 3));
}

static void a_plain_graphs_host_node_counts_as_a_host_function(void)
{
    const struct array_job job = prepare();
    CUgraph graph = new_graph(job, NULL);
    CUgraphNode node;
    require_ok(cuGraphAddHostNode(&node, graph, NULL, 0,
                                  &(CUDA_HOST_NODE_PARAMS){add_when_released, job.words}));
    CUgraphExec executable = instantiate(graph);
    require_ok(cuGraphLaunch(executable, NULL));
    require_ok(cuGraphLaunch(executable, NULL));
    launch(with.add, job, NULL);
    release_and_wait();
    require(twins_count() == 0 && is_numbered_from(job.words, SIZE, 5));
}

static void a_graph_with_a_host_node_is_checked(void)
{
    const struct array_job job = prepare();
    uint32_t *other = new_numbers(SIZE);
    CUgraph graph = new_graph(job, NULL);
    CUgraphNode node;
    CUDA_HOST_NODE_PARAMS call = {add_when_released, job.words};
    require_ok(cuGraphAddHostNode(&node, graph, NULL, 0, &call));
    add_kernel(graph, with.add, job);
    CUgraphExec executable = instantiate(graph);
    launch(with.add, job, NULL);
    require_ok(cuGraphLaunch(executable, NULL));
    launch(with.add, job, NULL);
    release_and_wait();
    require(twins_count() == 4 && is_numbered_from(job.words, SIZE, 5));

    call.userData = other;
    require_ok(cuGraphExecHostNodeSetParams(executable, node, &call));
    require(replay(executable) == 2 && is_numbered_from(job.words, SIZE, 7));
    require(is_numbered_from(other, SIZE, 1));
}

static pthread_t rival;
static uint32_t *rivals_words;

static void *queue_host_function(void *unused)
{
    gpu_enter();
    require_ok(cuLaunchHostFunc(NULL, add_when_released, rivals_words));
    return unused;
}

static void let_the_rival_in(const char *symbol)
{
    if (strcmp(symbol, "cuLaunchKernel") != 0)
        return;
    test_driver_before_calls(NULL);
    require(pthread_create(&rival, NULL, queue_host_function, NULL) == 0);
    usleep(100000);
}

/* The launch has been allowed leases by then, so the function must not get ahead of it. */
static void a_host_function_comes_in_the_middle_of_a_launch(void)
{
    const struct array_job job = prepare();
    rivals_words = job.words;
    launch(with.add, job, NULL);
    require_ok(cuCtxSynchronize());
    test_driver_before_calls(let_the_rival_in);
    launch(with.add, job, NULL);
    require(pthread_join(rival, NULL) == 0);
    release_and_wait();
    require(twins_count() == 2 && is_numbered_from(job.words, SIZE, 3));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_capture_is_replayed_on_many_streams), CHECKED,
         .message = "checked launches 20\n"},
        {SCENARIO(a_capture_is_replayed_on_many_streams), NO_FEATURES,
         .message = "as with --checked"},
        {SCENARIO(copies_and_memsets_are_checked), CHECKED},
        {SCENARIO(copies_and_memsets_are_checked), NO_FEATURES},
        {SCENARIO(a_child_graph_runs_and_is_replaced), CHECKED},
        {SCENARIO(a_node_may_have_its_arguments_in_one_buffer), CHECKED},
        {SCENARIO(memory_from_ferry_malloc_outlasts_a_restart), CHECKED},
        {SCENARIO(a_graph_walks_ten_times_both_budgets), .message = "as with --checked"},
        {SCENARIO(the_program_sees_its_own_node), CHECKED},
        {SCENARIO(only_changes_to_the_executable_count), CHECKED},
        {SCENARIO(only_changes_to_the_executable_count), NO_FEATURES},
        {SCENARIO(a_whole_graph_is_updated), CHECKED,
         .message = "left plain       1: the kernel was in a graph with a changed node"},
        {SCENARIO(a_kernel_without_a_twin_keeps_its_graph_plain), CHECKED,
         .message = "left plain       2: the kernel calls printf"},
        {SCENARIO(such_a_graph_is_refused_with_the_reason), NO_FEATURES,
         .message = "cannot page on demand either: it calls printf"},
        {SCENARIO(a_launch_in_the_programs_bracket_gets_the_originals_back), CHECKED},
        {SCENARIO(so_does_one_into_a_capture), CHECKED},
        {SCENARIO(a_graph_that_allocates_stays_plain), CHECKED, .message = "CUDA does not copy"},
        {SCENARIO(a_memory_operation_keeps_its_graph_plain), CHECKED,
         .message = "such as a memory operation"},
        {SCENARIO(a_graph_for_kernels_to_launch_stays_plain), CHECKED,
         .message = "other kernels may launch"},
        {SCENARIO(a_graph_that_fits_compiles_nothing)},
        {SCENARIO(graphs_turn_to_twins_when_the_data_grows), .setting = "FERRY_PIN_LIMIT=64M",
         .message = "last updated while all the data fitted"},
        {SCENARIO(an_update_that_the_driver_refuses_leaves_the_graph_plain), .option = "--checked",
         .setting = TEST_DRIVER_REFUSES "=cuGraphExecUpdate_v2"},
        {SCENARIO(the_program_sees_its_own_node), .option = "--checked",
         .setting = TEST_DRIVER_LACKS "=cuGraphExecUpdate_v2"},
        {SCENARIO(launches_behind_a_host_function_are_plain_if_they_can_be), CHECKED,
         .message = "left plain       2: the kernel was launched with a host function"},
        {SCENARIO(no_twin_is_loaded_for_such_a_launch), CHECKED},
        {SCENARIO(otherwise_they_are_checked), NO_FEATURES},
        {SCENARIO(so_they_are_beyond_pinned_memory), .setting = "FERRY_PIN_LIMIT=64M"},
        {SCENARIO(they_may_block_only_half_of_the_connections), NO_FEATURES},
        {SCENARIO(a_new_twin_waits_for_the_function_but_not_for_ever), NO_FEATURES,
         .message = "cannot be loaded while a host function"},
        {SCENARIO(a_plain_graphs_host_node_counts_as_a_host_function), CHECKED},
        {SCENARIO(a_graph_with_a_host_node_is_checked), NO_FEATURES},
        {SCENARIO(a_host_function_comes_in_the_middle_of_a_launch), CHECKED},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
