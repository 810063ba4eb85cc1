// A CUDA program that knows nothing of Ferry, but for one check: it asks for managed memory only
// after seeing that the interposer will serve it. Run it under `ferry run`, with a budget of 16M.
#include "common.cuh"
#include "list.cuh"

#include <cuda.h>
#include <dlfcn.h>
#include <thread>
#include <vector>

namespace
{

constexpr size_t WORDS = 6 * MIB + 3;
constexpr size_t BYTES = WORDS * sizeof(uint32_t);

bool is_interposed()
{
    const auto count_lookups =
        reinterpret_cast<int (*)(const void *)>(dlsym(RTLD_DEFAULT, "ferry_interposer_check"));
    return count_lookups && count_lookups(cudaGetErrorName(cudaSuccess)) > 0;
}

template <typename T> T *managed(size_t bytes)
{
    T *memory = nullptr;
    assert_cuda(cudaMallocManaged(&memory, bytes));
    return memory;
}

uint32_t *managed_counting()
{
    auto *data = managed<uint32_t>(BYTES);
    for (size_t index = 0; index < WORDS; index++)
        data[index] = uint32_t(index);
    return data;
}

__global__ void increment(uint32_t *data, long long delay)
{
    for (const long long start = clock64(); clock64() - start < delay;)
        continue;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < WORDS;
         i += size_t(gridDim.x) * blockDim.x)
        data[i]++;
}

void increment_on_the_cpu(void *data)
{
    for (size_t index = 0; index < WORDS; index++)
        static_cast<uint32_t *>(data)[index]++;
}

void a_kernel_follows_a_list_that_the_cpu_built(void **)
{
    node *list = nullptr;
    for (uint64_t value = 1; value <= 100; value++) {
        node *head = managed<node>(sizeof(node) << value % 18);
        *head = {list, value};
        list = head;
    }
    double_each<<<1, 1>>>(list);
    assert_cuda(cudaDeviceSynchronize());
    for (uint64_t value = 100; value; value--) {
        node *next = list->next;
        assert_int_equal(list->value, 2 * value);
        assert_cuda(cudaFree(list));
        list = next;
    }
}

void copies_and_memsets_move_every_byte(void **)
{
    uint32_t *from = managed_counting();
    auto *to = managed<uint32_t>(BYTES);
    std::vector<uint32_t> pageable(WORDS);
    assert_cuda(cudaMemcpyAsync(to, from + 1, BYTES - 4, cudaMemcpyDefault));
    assert_cuda(cudaMemcpy(pageable.data(), to, BYTES - 4, cudaMemcpyDeviceToHost));
    assert_counts_from(pageable.data(), WORDS - 1, 1);
    assert_cuda(cudaMemcpy(from, pageable.data(), BYTES - 4, cudaMemcpyHostToDevice));
    assert_counts_from(from, WORDS - 1, 1);

    auto *bytes = reinterpret_cast<uint8_t *>(to);
    assert_cuda(cudaMemset(bytes, 1, BYTES));
    assert_cuda(cudaMemset2D(bytes + 3, 1000, 2, 7, 5000));
    assert_cuda(cudaMemcpy2D(bytes + 501, 1000, bytes + 3, 1000, 7, 5000, cudaMemcpyDefault));
    assert_cuda(cudaDeviceSynchronize());
    for (size_t index = 0; index < BYTES; index++) {
        const bool set = index < 5000000 && (index % 1000 - 3 < 7 || index % 1000 - 501 < 7);
        if (bytes[index] != 1 + set)
            fail_msg("byte %zu is %d", index, bytes[index]);
    }
    assert_cuda(cudaFree(from));
    assert_cuda(cudaFree(to));
}

void host_functions_and_graphs_take_turns_with_kernels(void **)
{
    uint32_t *data = managed_counting();
    const auto submit = [data] {
        increment<<<64, 256, 0, cudaStreamPerThread>>>(data, 0);
        assert_cuda(cudaLaunchHostFunc(cudaStreamPerThread, increment_on_the_cpu, data));
        increment<<<64, 256, 0, cudaStreamPerThread>>>(data, 0);
    };
    submit();

    cudaGraph_t graph;
    cudaGraphExec_t instance;
    assert_cuda(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
    submit();
    assert_cuda(cudaStreamEndCapture(cudaStreamPerThread, &graph));
    assert_cuda(cudaGraphInstantiateWithFlags(&instance, graph, 0));
    for (int replay = 0; replay < 2; replay++)
        assert_cuda(cudaGraphLaunch(instance, cudaStreamPerThread));
    assert_cuda(cudaStreamSynchronize(cudaStreamPerThread));
    assert_counts_from(data, WORDS, 9);
    assert_cuda(cudaGraphExecDestroy(instance));
    assert_cuda(cudaGraphDestroy(graph));
    assert_cuda(cudaFree(data));
}

// By symbol, because a name's signature depends on the toolkit.
template <typename... Arguments> CUresult call_driver(const char *symbol, Arguments... arguments)
{
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), symbol);
    assert_non_null(function);
    return reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
}

void the_cpu_waits_for_a_kernel_in_the_programs_own_context(void **)
{
    CUcontext context;
    assert_int_equal(call_driver("cuCtxCreate_v2", &context, 0U, CUdevice(0)), CUDA_SUCCESS);
    uint32_t *data = managed_counting();
    increment<<<64, 256>>>(data, 100'000'000);
    // No synchronisation: the first word is on the device, so reading it has to wait.
    assert_int_equal(data[0], 1);
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, WORDS, 1);
    increment<<<64, 256>>>(data, 0);
    assert_int_equal(call_driver("cuCtxDestroy_v2", context), CUDA_SUCCESS);
    assert_cuda(cudaSetDevice(0));
}

void small_allocations_have_their_own_size(void **)
{
    for (const size_t size : {4, 100, 1000, 5000, 1000000}) {
        char *memory = managed<char>(size);
        assert_int_equal(uintptr_t(memory) % 512, 0);
        assert_cuda(cudaStreamAttachMemAsync(cudaStreamPerThread, memory, size));
    }
}

void take_all(bool enable)
{
    reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "ferry_interposer_take_all"))(enable);
}

void pool_memory_outlives_a_reset(void **)
{
    uint32_t *pooled = nullptr;
    uint32_t *data = managed_counting();
    take_all(true);
    assert_cuda(cudaMallocAsync(&pooled, BYTES, nullptr));
    take_all(false);
    assert_cuda(cudaMemcpy(pooled, data, BYTES, cudaMemcpyDefault));
    assert_cuda(cudaDeviceReset());

    increment<<<64, 256>>>(pooled, 0);
    data = managed<uint32_t>(BYTES);
    assert_cuda(cudaMemcpy(data, pooled, BYTES, cudaMemcpyDefault));
    assert_counts_from(data, WORDS, 1);
    assert_cuda(cudaFreeAsync(pooled, nullptr));
}

void a_capture_outlives_another_threads_calls(void **)
{
    cudaStream_t captured, other;
    cudaGraph_t graph;
    uint32_t *data = nullptr;
    std::vector<uint32_t> pageable(WORDS, 7);
    cudaError_t results[3];
    assert_cuda(cudaStreamCreate(&captured));
    assert_cuda(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    assert_cuda(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    take_all(true);
    std::thread([&] {
        results[0] = cudaMallocAsync(&data, BYTES, other);
        results[1] = cudaMemcpyAsync(data, pageable.data(), BYTES, cudaMemcpyDefault, other);
#if CUDART_VERSION >= 13000
        results[2] = cudaMemPrefetchAsync(data, BYTES, {cudaMemLocationTypeHost, 0}, 0, other);
#else
        results[2] = cudaMemPrefetchAsync(data, BYTES, cudaCpuDeviceId, other);
#endif
    }).join();
    take_all(false);
    assert_cuda(cudaStreamEndCapture(captured, &graph));
    for (const cudaError_t result : results)
        assert_cuda(result);
    assert_cuda(cudaStreamSynchronize(other));
    assert_int_equal(data[WORDS - 1], 7);
    assert_cuda(cudaFreeAsync(data, other));
    assert_cuda(cudaGraphDestroy(graph));
}

void a_node_reaches_memory_from_ferry_malloc(void **)
{
    const auto allocate = reinterpret_cast<void *(*)(size_t)>(dlsym(RTLD_DEFAULT, "ferry_malloc"));
    auto *data = static_cast<uint32_t *>(allocate(BYTES));
    assert_non_null(data);
    for (size_t index = 0; index < WORDS; index++)
        data[index] = uint32_t(index);
    long long delay = 0;
    void *parameters[] = {&data, &delay};
    const cudaKernelNodeParams kernel = {
        reinterpret_cast<void *>(increment), dim3(64), dim3(256), 0, parameters, nullptr};
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t instance;
    assert_cuda(cudaGraphCreate(&graph, 0));
    assert_cuda(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
    assert_cuda(cudaGraphInstantiateWithFlags(&instance, graph, 0));
    assert_cuda(cudaGraphLaunch(instance, nullptr));
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, WORDS, 1);
    assert_cuda(cudaGraphExecDestroy(instance));
    assert_cuda(cudaGraphDestroy(graph));
}

__global__ void fetch(uint32_t *to, cudaTextureObject_t from, size_t count)
{
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
         i += size_t(gridDim.x) * blockDim.x) {
#ifdef __CUDA_ARCH__ // clang-tidy reads the host's side, and cannot parse this call
        to[i] = tex1Dfetch<uint32_t>(from, int(i));
#endif
    }
}

// The large one exceeds the budget, so it lies partly in frames and partly in host memory.
void a_texture_follows_its_data(void **)
{
    for (const size_t count : {size_t(16), WORDS}) {
        auto *from = managed<uint32_t>(count * sizeof(uint32_t));
        auto *to = managed<uint32_t>(count * sizeof(uint32_t));
        cudaResourceDesc resource = {};
        resource.resType = cudaResourceTypeLinear;
        resource.res.linear = {from, cudaCreateChannelDesc<uint32_t>(), count * sizeof(uint32_t)};
        const cudaTextureDesc sampling = {};
        cudaTextureObject_t texture;
        assert_cuda(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
        for (uint32_t round = 0; round < 2; round++) {
            for (size_t index = 0; index < count; index++)
                from[index] = uint32_t(index) + round;
            fetch<<<64, 256>>>(to, texture, count);
            assert_cuda(cudaDeviceSynchronize());
            assert_counts_from(to, count, round);
        }
        assert_cuda(cudaDestroyTextureObject(texture));
    }
}

void memory_is_served_again_after_a_reset(void **)
{
    for (int life = 0; life < 2; life++) {
        assert_cuda(cudaDeviceReset());
        uint32_t *data = managed_counting();
        increment<<<64, 256>>>(data, 0);
        assert_cuda(cudaDeviceSynchronize());
        assert_counts_from(data, WORDS, 1);
    }
}

// cmocka replaces the SIGSEGV handler around each test, so each starts Ferry anew.
int reset(void **)
{
    return cudaDeviceReset();
}

} // namespace

int main()
{
    require_gpu();
    if (!is_interposed()) {
        puts("this program must run under ferry run");
        return 1;
    }
    const CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_kernel_follows_a_list_that_the_cpu_built, reset),
        cmocka_unit_test_teardown(copies_and_memsets_move_every_byte, reset),
        cmocka_unit_test_teardown(host_functions_and_graphs_take_turns_with_kernels, reset),
        cmocka_unit_test_teardown(the_cpu_waits_for_a_kernel_in_the_programs_own_context, reset),
        cmocka_unit_test_teardown(small_allocations_have_their_own_size, reset),
        cmocka_unit_test_teardown(pool_memory_outlives_a_reset, reset),
        cmocka_unit_test_teardown(a_capture_outlives_another_threads_calls, reset),
        cmocka_unit_test_teardown(a_node_reaches_memory_from_ferry_malloc, reset),
        cmocka_unit_test_teardown(a_texture_follows_its_data, reset),
        cmocka_unit_test_teardown(memory_is_served_again_after_a_reset, reset),
    };
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
