// Graphs of ordinary kernels, and host functions, for `ferry run` to check. The data is more than
// the budget. With FERRY_DISABLE=all a launch fails unless it is checked.
#include "common.cuh"

#include <atomic>
#include <cooperative_groups.h>

namespace
{

constexpr size_t WORDS = 6 * MIB;
constexpr size_t BYTES = WORDS * sizeof(uint32_t);
constexpr unsigned THREADS = 256;
constexpr unsigned GROUPS = 128;

cudaStream_t stream, other_stream;

__device__ void add_to_each(uint32_t *data, size_t count, uint32_t amount)
{
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += GROUPS * THREADS)
        data[at] += amount;
}

__global__ void add(uint32_t *data, size_t count, uint32_t amount)
{
    add_to_each(data, count, amount);
}

__global__ void add_twice_together(uint32_t *data, size_t count, uint32_t amount)
{
    add_to_each(data, count / 2, amount);
    cooperative_groups::this_grid().sync();
    add_to_each(data + 1, count - 1, amount);
    cooperative_groups::this_grid().sync();
    add_to_each(data + count / 2, count / 2, amount);
    add_to_each(data, 1, amount);
}

// It has no twin.
__global__ void add_or_complain(uint32_t *data, size_t count, uint32_t amount)
{
    if (!count)
        printf("no data\n");
    add_to_each(data, count, amount);
}

struct Job {
    uint32_t *data;
    size_t count;
    uint32_t amount;
    void *parameters[3];

    cudaKernelNodeParams node(decltype(add) *kernel = add)
    {
        parameters[0] = &data;
        parameters[1] = &count;
        parameters[2] = &amount;
        return {reinterpret_cast<void *>(kernel), GROUPS, THREADS, 0, parameters, nullptr};
    }
};

template <typename Work> cudaGraph_t capture(Work work)
{
    cudaGraph_t graph;
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    assert_cuda(cudaStreamEndCapture(stream, &graph));
    return graph;
}

cudaGraph_t capture_adding(uint32_t *data, uint32_t amount)
{
    return capture([=] { add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS, amount); });
}

cudaGraph_t new_graph()
{
    cudaGraph_t graph;
    assert_cuda(cudaGraphCreate(&graph, 0));
    return graph;
}

cudaGraphNode_t add_node(cudaGraph_t graph, Job job)
{
    cudaGraphNode_t node;
    const cudaKernelNodeParams launch = job.node();
    assert_cuda(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
    return node;
}

struct Executable {
    cudaGraph_t graph;
    cudaGraphExec_t handle;

    explicit Executable(cudaGraph_t graph) : graph(graph)
    {
        assert_cuda(cudaGraphInstantiateWithFlags(&handle, graph, 0));
    }
    ~Executable()
    {
        assert_cuda(cudaGraphExecDestroy(handle));
        if (graph)
            assert_cuda(cudaGraphDestroy(graph));
    }
    void drop_graph()
    {
        assert_cuda(cudaGraphDestroy(graph));
        graph = nullptr;
    }
    // Only a checked kernel misses, and it does, since the data does not fit.
    void run(bool is_checked = true) const
    {
        const uint64_t misses = read_stats().gpu_faults;
        assert_cuda(cudaGraphLaunch(handle, stream));
        assert_cuda(cudaDeviceSynchronize());
        assert_ferry(ferry_sync());
        assert_int_equal(read_stats().gpu_faults > misses, is_checked);
    }
    void set(cudaGraphNode_t node, Job job, decltype(add) *kernel = add) const
    {
        const cudaKernelNodeParams launch = job.node(kernel);
        assert_cuda(cudaGraphExecKernelNodeSetParams(handle, node, &launch));
    }
    void update(cudaGraph_t model) const
    {
#if CUDART_VERSION >= 12000
        cudaGraphExecUpdateResultInfo outcome;
        assert_cuda(cudaGraphExecUpdate(handle, model, &outcome));
#else
        cudaGraphNode_t culprit;
        cudaGraphExecUpdateResult outcome;
        assert_cuda(cudaGraphExecUpdate(handle, model, &culprit, &outcome));
#endif
        assert_cuda(cudaGraphDestroy(model));
    }
};

// ---- Kinds of node ----

void a_capture_with_branches_is_replayed_on_two_streams(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    cudaEvent_t event;
    assert_cuda(cudaEventCreate(&event));
    Executable executable(capture([=] {
        assert_cuda(cudaEventRecord(event, stream));
        assert_cuda(cudaStreamWaitEvent(other_stream, event));
        add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS / 2, 1);
        add<<<GROUPS, THREADS, 0, other_stream>>>(data + WORDS / 2, WORDS / 2, 1);
        assert_cuda(cudaEventRecord(event, other_stream));
        assert_cuda(cudaStreamWaitEvent(stream, event));
        add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS, 2);
    }));
    executable.drop_graph();
    executable.run();
    assert_counts_from(data, WORDS, 3);
    // CUDA keeps an executable's launches in order.
    for (int round = 0; round < 8; round++)
        assert_cuda(cudaGraphLaunch(executable.handle, round % 2 ? stream : other_stream));
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, WORDS, 27);
    assert_cuda(cudaEventDestroy(event));
}

void copies_and_memsets_of_any_memory(void **)
{
    uint32_t *from = allocate_counting(WORDS), *to = allocate_counting(WORDS);
    uint32_t *device, *pinned;
    assert_cuda(cudaMalloc(&device, 4096));
    assert_cuda(cudaMallocHost(&pinned, 4096));
    const Executable executable(capture([=] {
        assert_cuda(cudaMemsetAsync(to, 0, BYTES, stream));
        assert_cuda(cudaMemcpyAsync(to, from, BYTES / 2, cudaMemcpyDefault, stream));
        add<<<GROUPS, THREADS, 0, stream>>>(to, WORDS, 5);
        assert_cuda(cudaMemset2DAsync(device, 1024, 1, 512, 4, stream));
        add<<<GROUPS, THREADS, 0, stream>>>(device, 1, 1);
        assert_cuda(
            cudaMemcpy2DAsync(pinned, 512, device, 1024, 512, 4, cudaMemcpyDefault, stream));
    }));
    for (int round = 0; round < 2; round++) {
        executable.run();
        assert_counts_from(to, WORDS / 2, 5);
        assert_int_equal(to[WORDS - 1], 5);
        assert_int_equal(pinned[0], 0x01010102);
    }
    assert_cuda(cudaFree(device));
    assert_cuda(cudaFreeHost(pinned));
}

void a_cooperative_node(void **)
{
    Job job = {allocate_counting(WORDS), WORDS, 1, {}};
    const Executable executable(capture([&] {
        const cudaKernelNodeParams launch = job.node(add_twice_together);
        assert_cuda(cudaLaunchCooperativeKernel(launch.func, GROUPS, THREADS, launch.kernelParams,
                                                0, stream));
    }));
    executable.run();
    assert_counts_from(job.data, WORDS, 2);
}

void a_child_graph_runs_and_is_replaced(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    cudaGraph_t graph = new_graph(), first = capture_adding(data, 1);
    cudaGraph_t second = capture_adding(data, 10);
    cudaGraphNode_t node;
    assert_cuda(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, first));
    const Executable executable(graph);
    executable.run();
    assert_counts_from(data, WORDS, 1);
    assert_cuda(cudaGraphExecChildGraphNodeSetParams(executable.handle, node, second));
    assert_cuda(cudaGraphDestroy(first));
    assert_cuda(cudaGraphDestroy(second));
    executable.run();
    assert_counts_from(data, WORDS, 11);
}

// ---- Changes ----

void nodes_are_changed_disabled_and_read_back(void **)
{
    uint32_t *left = allocate_counting(WORDS), *right = allocate_counting(WORDS);
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t first = add_node(graph, {left, WORDS, 1, {}});
    cudaGraphNode_t second = add_node(graph, {right, WORDS, 1, {}});
    const Executable executable(graph);
    executable.run();
    executable.set(first, {left, WORDS, 10, {}});
    executable.run();
    assert_cuda(cudaGraphNodeSetEnabled(executable.handle, second, 0));
    executable.run();
    assert_counts_from(left, WORDS, 21);
    assert_counts_from(right, WORDS, 2);

    cudaKernelNodeParams launch;
    assert_cuda(cudaGraphKernelNodeGetParams(first, &launch));
    assert_ptr_equal(launch.func, reinterpret_cast<void *>(add));
    assert_ptr_equal(*static_cast<uint32_t **>(launch.kernelParams[0]), left);
    assert_int_equal(*static_cast<uint32_t *>(launch.kernelParams[2]), 1);
}

void a_copy_gets_a_new_buffer_after_the_old_is_freed(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    uint32_t source = 7, *buffers[2], *pinned;
    assert_cuda(cudaMallocHost(&pinned, sizeof source));
    *pinned = source;
    for (uint32_t *&buffer : buffers)
        assert_cuda(cudaMalloc(&buffer, 4 * MIB));
    cudaGraph_t graph = capture_adding(data, 1);
    cudaGraphNode_t node;
    assert_cuda(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, buffers[0], pinned,
                                         sizeof source, cudaMemcpyDefault));
    const Executable executable(graph);
    executable.run();
    assert_cuda(cudaFree(buffers[0]));
    assert_cuda(cudaGraphExecMemcpyNodeSetParams1D(executable.handle, node, buffers[1], pinned,
                                                   sizeof source, cudaMemcpyDefault));
    *pinned = 8;
    executable.run();
    assert_cuda(cudaMemcpy(&source, buffers[1], sizeof source, cudaMemcpyDefault));
    assert_int_equal(source, 8);
    assert_counts_from(data, WORDS, 2);
    assert_cuda(cudaFree(buffers[1]));
    assert_cuda(cudaFreeHost(pinned));
}

void a_change_after_another_graphs_update_is_kept(void **)
{
    if (getenv("FERRY_DISABLE"))
        skip();
    uint32_t *data = allocate_counting(WORDS);
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t node = add_node(graph, {data, WORDS, 1, {}});
    const Executable executable(graph);
    executable.update(capture_adding(data, 10));
    executable.run();
    executable.set(node, {data, WORDS, 100, {}});
    executable.run(false);
    assert_counts_from(data, WORDS, 110);
}

void a_whole_graph_is_updated(void **)
{
    uint32_t *first = allocate_counting(WORDS);
    Executable executable(capture_adding(first, 1));
    executable.drop_graph();
    executable.run();
    // It lies beyond what the first launch could reach.
    uint32_t *second = allocate_counting(WORDS);
    executable.update(capture_adding(second, 2));
    executable.run();
    assert_counts_from(first, WORDS, 1);
    assert_counts_from(second, WORDS, 2);
}

void a_kernel_without_a_twin_keeps_its_graph_plain(void **)
{
    if (getenv("FERRY_DISABLE"))
        skip();
    uint32_t *left = allocate_counting(WORDS), *right = allocate_counting(WORDS);
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t node = add_node(graph, {left, WORDS, 1, {}});
    add_node(graph, {right, WORDS, 1, {}});
    const Executable executable(graph);
    for (uint32_t round = 1; round <= 3; round++) {
        executable.set(node, {left, WORDS, 1, {}}, round == 2 ? add_or_complain : add);
        executable.run(round != 2);
        assert_counts_from(left, WORDS, round);
        assert_counts_from(right, WORDS, round);
    }
}

// ---- Host functions ----

std::atomic<bool> is_released;

void add_on_the_cpu(void *data)
{
    while (!is_released)
        usleep(1000);
    for (size_t index = 0; index < WORDS / 8; index++)
        static_cast<uint32_t *>(data)[index]++;
}

// The data fits, so the first launch leases it.
void a_launch_behind_a_stuck_host_function(void **)
{
    uint32_t *data = allocate_counting(WORDS / 8);
    is_released = false;
    add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS / 8, 1);
    assert_cuda(cudaLaunchHostFunc(stream, add_on_the_cpu, data));
    add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS / 8, 1);
    is_released = true;
    assert_cuda(cudaGetLastError());
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, WORDS / 8, 3);
}

// The second launch updates the executable while the first cannot end.
void a_graph_with_a_host_node_is_queued_twice(void **)
{
    uint32_t *data = allocate_counting(WORDS / 8);
    const Executable executable(capture([=] {
        add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS / 8, 1);
        assert_cuda(cudaLaunchHostFunc(stream, add_on_the_cpu, data));
        add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS / 8, 1);
    }));
    is_released = false;
    add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS / 8, 1);
    for (int round = 0; round < 2; round++)
        assert_cuda(cudaGraphLaunch(executable.handle, stream));
    add<<<GROUPS, THREADS, 0, stream>>>(data, WORDS / 8, 1);
    is_released = true;
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, WORDS / 8, 8);
}

} // namespace

int main()
{
    require_gpu();
    if (cudaStreamCreate(&stream) || cudaStreamCreate(&other_stream))
        return 1;
    const CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_capture_with_branches_is_replayed_on_two_streams, shut_down),
        cmocka_unit_test_teardown(copies_and_memsets_of_any_memory, shut_down),
        cmocka_unit_test_teardown(a_cooperative_node, shut_down),
        cmocka_unit_test_teardown(a_child_graph_runs_and_is_replaced, shut_down),
        cmocka_unit_test_teardown(nodes_are_changed_disabled_and_read_back, shut_down),
        cmocka_unit_test_teardown(a_copy_gets_a_new_buffer_after_the_old_is_freed, shut_down),
        cmocka_unit_test_teardown(a_change_after_another_graphs_update_is_kept, shut_down),
        cmocka_unit_test_teardown(a_whole_graph_is_updated, shut_down),
        cmocka_unit_test_teardown(a_kernel_without_a_twin_keeps_its_graph_plain, shut_down),
        cmocka_unit_test_teardown(a_launch_behind_a_stuck_host_function, shut_down),
        cmocka_unit_test_teardown(a_graph_with_a_host_node_is_queued_twice, shut_down),
    };
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
