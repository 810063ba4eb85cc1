// Ordinary kernels with every form of access, for `ferry run` to rewrite. Each has more data than
// the budget. With FERRY_DISABLE=all a launch fails unless it is checked.
#include "common.cuh"
#include "list.cuh"

#include <cooperative_groups.h>
#include <cstring>
#include <cuda/atomic>
#include <cuda_pipeline.h>
#include <mma.h>
#include <vector>

// In rewritten_calls.cu, since such kernels change how their module is loaded.
void calls_through_pointers_are_checked(void **);

namespace
{

constexpr size_t WORDS = 6 * MIB;
constexpr size_t BYTES = WORDS * sizeof(uint32_t);
constexpr unsigned THREADS = 256;
constexpr unsigned GROUPS = WORDS / THREADS;

bool has_plain_launches()
{
    return !getenv("FERRY_DISABLE");
}

void finish()
{
    assert_cuda(cudaGetLastError());
    assert_cuda(cudaDeviceSynchronize());
}

__device__ size_t thread_index()
{
    return size_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

__global__ void __launch_bounds__(1024) increment(uint32_t *data)
{
    data[thread_index()]++;
}

// ---- Widths ----

// A thread's elements are nearby, and some threads have them in two blocks.
template <typename T> __global__ void rotate(T *__restrict__ to, const T *from, size_t count)
{
    const size_t first = 7 * thread_index();
    if (first + 7 > count)
        return;
    for (int index = 0; index < 7; index++)
        to[first + index] = from[first + (index + 1) % 7];
}

template <typename T> void check_width(const uint32_t *numbers, uint32_t *copy)
{
    const T *from = reinterpret_cast<const T *>(numbers) + 1;
    T *to = reinterpret_cast<T *>(copy) + 3;
    const size_t count = (BYTES / sizeof(T) - 3) / 7 * 7;
    rotate<<<count / 7 / THREADS + 1, THREADS>>>(to, from, count);
    finish();
    for (size_t index = 0; index < count; index++)
        if (memcmp(&to[index], &from[index / 7 * 7 + (index + 1) % 7], sizeof(T)) != 0)
            fail_msg("element %zu of %zu bytes is wrong", index, sizeof(T));
}

void every_width_crosses_blocks(void **)
{
    const uint32_t *numbers = allocate_counting(WORDS);
    uint32_t *copy = allocate_counting(WORDS);
    check_width<uint8_t>(numbers, copy);
    check_width<uint16_t>(numbers, copy);
    check_width<uint32_t>(numbers, copy);
    check_width<uint64_t>(numbers, copy);
    check_width<uchar4>(numbers, copy);
    check_width<uint4>(numbers, copy);
    assert_true(read_stats().gpu_faults > 0);
}

// Whether the two overlap is known only when it runs.
__global__ void store_then_load(uint32_t *first, uint32_t *second)
{
    const size_t at = thread_index();
    first[at] += 1;
    second[at] *= 2;
    first[at] -= uint32_t(at);
}

void accesses_that_may_overlap_keep_their_order(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    store_then_load<<<GROUPS, THREADS>>>(data, data);
    finish();
    assert_counts_from(data, WORDS, 2);
}

// ---- Loops ----

constexpr unsigned PARTS = 6;
constexpr unsigned ROUNDS = 128;

// A round uses more blocks than a thread can hold, and lanes leave at different times.
__global__ void add_parts(uint32_t *data, const uint32_t *counting)
{
    const size_t first = thread_index() / 32 * 32 * ROUNDS + threadIdx.x % 32;
#pragma unroll 1
    for (size_t at = first; at < first + 32 * ROUNDS; at += 32) {
        if (counting[at] % 101 == 0)
            break;
        for (unsigned part = 0; part < PARTS; part++)
            data[part * WORDS / PARTS + at] += counting[at] + part;
    }
}

void loops_see_each_change_between_launches(void **)
{
    constexpr size_t COUNT = WORDS / PARTS;
    uint32_t *data = allocate_counting(WORDS);
    uint32_t *counting = allocate_counting(COUNT);
    std::vector<uint32_t> expected(data, data + WORDS);
    for (uint32_t round = 0; round < 3; round++) {
        constexpr uint32_t LAUNCHES = 4;
        for (size_t at = 0; at < COUNT; at++)
            counting[at] += round;
        for (size_t thread = 0; thread < COUNT / ROUNDS; thread++) {
            const size_t first = thread / 32 * 32 * ROUNDS + thread % 32;
            for (size_t at = first; at < first + 32 * ROUNDS && counting[at] % 101; at += 32)
                for (unsigned part = 0; part < PARTS; part++)
                    expected[part * COUNT + at] += LAUNCHES * (counting[at] + part);
        }
        for (uint32_t launch = 0; launch < LAUNCHES; launch++)
            add_parts<<<COUNT / ROUNDS / THREADS, THREADS>>>(data, counting);
        finish();
        assert_true(memcmp(data, expected.data(), BYTES) == 0);
    }
}

// `steps` is in pinned memory.
__global__ void count_up_then_wait(uint32_t *words, unsigned count, volatile uint32_t *steps)
{
#pragma unroll 1
    for (unsigned at = threadIdx.x; at < count && words[at] != 200; at += 32)
        words[at]++;
    __syncthreads();
    if (threadIdx.x)
        return;
    __threadfence_system();
    steps[0] = 1;
    for (const long long start = clock64(); !steps[1] && clock64() - start < 10'000'000'000;)
        continue;
    steps[2] = steps[1];
}

// Small objects are never leased, so only a grant that was still held could keep the CPU waiting.
void a_loop_lets_go_when_it_ends(void **)
{
    constexpr unsigned COUNT = 256;
    volatile uint32_t *steps;
    assert_cuda(cudaHostAlloc(const_cast<uint32_t **>(&steps), 3 * sizeof *steps, 0));
    steps[0] = steps[1] = steps[2] = 0;
    uint32_t *words = allocate_counting(COUNT);
    count_up_then_wait<<<1, 32>>>(words, COUNT, steps);
    while (!steps[0] && cudaStreamQuery(nullptr) == cudaErrorNotReady)
        continue;
    assert_counts_from(words, 200, 1);
    steps[1] = 1;
    finish();
    assert_int_equal(steps[2], 1);
    assert_cuda(cudaFreeHost(const_cast<uint32_t *>(steps)));
}

// ---- Atomics and orderings ----

struct tally {
    unsigned long long wide;
    unsigned count, largest, swapped;
    float halves;
    char apart[96 * 1024 - 24];
};

__global__ void count_into(tally *tallies, unsigned count)
{
    const unsigned thread = unsigned(thread_index());
    tally &mine = tallies[thread % count];
    atomicAdd(&mine.wide, 1ULL << 33);
    atomicAdd(&mine.count, 1);
    atomicMax(&mine.largest, thread);
    atomicAdd(&mine.halves, 0.5F);
    for (unsigned seen = 0, found; (found = atomicCAS(&mine.swapped, seen, seen + 3)) != seen;)
        seen = found;
}

void atomics_lose_nothing(void **)
{
    constexpr unsigned COUNT = 256;
    constexpr unsigned EACH = 32;
    auto *tallies = static_cast<tally *>(ferry_malloc(COUNT * sizeof(tally)));
    memset(tallies, 0, COUNT * sizeof(tally));
    count_into<<<COUNT * EACH / THREADS, THREADS>>>(tallies, COUNT);
    finish();
    for (unsigned index = 0; index < COUNT; index++) {
        assert_int_equal(tallies[index].wide, uint64_t{EACH} << 33);
        assert_int_equal(tallies[index].count, EACH);
        assert_int_equal(tallies[index].largest, (EACH - 1) * COUNT + index);
        assert_int_equal(tallies[index].swapped, 3 * EACH);
        assert_true(tallies[index].halves == 0.5F * EACH);
    }
}

// Each group waits for the one before it, and then uses what that wrote far away.
__global__ void pass_along(uint32_t *data, size_t stride)
{
    using flag = cuda::atomic_ref<uint32_t, cuda::thread_scope_device>;
    uint32_t *mine = data + blockIdx.x * stride;
    for (const long long start = clock64();
         blockIdx.x && !flag(mine[-1]).load(cuda::memory_order_acquire);)
        if (clock64() - start > 10'000'000'000)
            return;
    mine[0] = blockIdx.x ? mine[-ptrdiff_t(stride)] + 1 : 0;
    flag(mine[stride - 1]).store(1, cuda::memory_order_release);
}

void a_release_publishes_earlier_writes(void **)
{
    constexpr size_t STEPS = 8;
    uint32_t *data = allocate_counting(WORDS);
    memset(data, 0, BYTES);
    pass_along<<<STEPS, 1>>>(data, WORDS / STEPS);
    finish();
    for (size_t step = 0; step < STEPS; step++)
        assert_int_equal(data[step * WORDS / STEPS], step);
}

// ---- Other kinds of memory ----

__device__ __noinline__ void add_to(uint32_t *anywhere, uint32_t amount)
{
    *anywhere += amount;
}

// More than a kernel may have without asking.
constexpr int SHARED_WORDS = 15000;

__global__ void use_every_space(uint32_t *data, uint32_t *not_ferrys)
{
    extern __shared__ uint32_t shared[];
    uint32_t local = 1;
    shared[SHARED_WORDS - 1 - threadIdx.x] = 10;
    add_to(&local, 1);
    add_to(&shared[SHARED_WORDS - 1 - threadIdx.x], local);
    add_to(&not_ferrys[thread_index()], shared[SHARED_WORDS - 1 - threadIdx.x]);
    add_to(&data[thread_index()], not_ferrys[thread_index()]);
}

void a_generic_pointer_may_lead_anywhere(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    uint32_t *not_ferrys;
    assert_cuda(cudaMalloc(&not_ferrys, BYTES));
    assert_cuda(cudaMemset(not_ferrys, 0, BYTES));
    assert_cuda(cudaFuncSetAttribute(use_every_space, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     SHARED_WORDS * 4));
    use_every_space<<<GROUPS, THREADS, SHARED_WORDS * 4>>>(data, not_ferrys);
    finish();
    assert_counts_from(data, WORDS, 12);
    assert_true(read_stats().gpu_faults > 0);
    assert_cuda(cudaFree(not_ferrys));
}

__constant__ uint32_t amounts[4];
__device__ uint32_t *stored_pointer;
__device__ unsigned launches_seen;

__device__ __noinline__ uint32_t amount_for(unsigned index)
{
    return amounts[index % 4];
}

__global__ void use_variables(unsigned which)
{
    stored_pointer[thread_index()] += amount_for(which) + amounts[0];
    if (thread_index() == 0)
        launches_seen++;
}

void there_is_one_copy_of_each_variable(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    unsigned seen = 0;
    increment<<<GROUPS, THREADS>>>(data);
    assert_cuda(cudaMemcpyToSymbol(stored_pointer, &data, sizeof data));
    for (uint32_t round = 1; round <= 2; round++) {
        const uint32_t values[] = {round, 0, 10 * round, 0};
        assert_cuda(cudaMemcpyToSymbol(amounts, values, sizeof values));
        use_variables<<<GROUPS, THREADS>>>(2);
    }
    finish();
    assert_cuda(cudaMemcpyFromSymbol(&seen, launches_seen, sizeof seen));
    assert_int_equal(seen, 2);
    assert_counts_from(data, WORDS, 1 + 11 + 22);
}

template <int SIZE> __global__ void stage_through_shared(uint32_t *data)
{
    constexpr int EACH = SIZE / sizeof *data;
    __shared__ __align__(16) uint32_t staged[THREADS * EACH];
    __pipeline_memcpy_async(&staged[threadIdx.x * EACH], &data[thread_index() * EACH], SIZE);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    for (unsigned at = threadIdx.x; at < THREADS * EACH; at += THREADS)
        data[size_t(blockIdx.x) * THREADS * EACH + at] = staged[at] + 1;
}

void asynchronous_copies_arrive(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    stage_through_shared<4><<<GROUPS, THREADS>>>(data);
    stage_through_shared<16><<<GROUPS / 4, THREADS>>>(data);
    finish();
    assert_counts_from(data, WORDS, 2);
}

// Each warp multiplies one tile by the identity, and stores it transposed.
__global__ void transpose_by_tiles(float *to, const __half *from, const __half *identity,
                                   unsigned size)
{
#if __CUDA_ARCH__ >= 700
    using namespace nvcuda::wmma;
    const size_t row = 16 * blockIdx.y;
    const size_t column = 16 * (thread_index() / 32);
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> product;
    fill_fragment(product, 0);
    load_matrix_sync(left, from + row * size + column, size);
    load_matrix_sync(right, identity, 16);
    mma_sync(product, left, right, product);
    store_matrix_sync(to + column * size + row, product, size, mem_col_major);
#endif
}

void matrices_may_lie_in_several_blocks(void **)
{
    constexpr unsigned SIZE = 1920;
    int major;
    assert_cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    if (major < 7)
        skip();
    auto *from = static_cast<__half *>(ferry_aligned_alloc(32, SIZE * SIZE * sizeof(__half)));
    auto *to = static_cast<float *>(ferry_aligned_alloc(32, SIZE * SIZE * sizeof(float)));
    auto *identity = static_cast<__half *>(ferry_aligned_alloc(32, 256 * sizeof(__half)));
    for (unsigned at = 0; at < SIZE * SIZE; at++)
        from[at] = float(at % 2039);
    for (unsigned at = 0; at < 256; at++)
        identity[at] = float(at % 17 == 0);
    transpose_by_tiles<<<dim3(SIZE / 64, SIZE / 16), 128>>>(to, from, identity, SIZE);
    finish();
    for (unsigned at = 0; at < SIZE * SIZE; at++)
        if (to[at % SIZE * SIZE + at / SIZE] != float(at % 2039))
            fail_msg("element %u is wrong", at);
    assert_true(read_stats().gpu_faults > 0);
}

void a_kernel_follows_a_list(void **)
{
    node *list = nullptr;
    for (uint64_t value = 1; value <= 100; value++) {
        auto *head = static_cast<node *>(ferry_malloc(sizeof(node) << value % 18));
        *head = {list, value};
        list = head;
    }
    double_each<<<1, 1>>>(list);
    finish();
    for (uint64_t value = 100; value; value--, list = list->next)
        assert_int_equal(list->value, 2 * value);
}

// ---- Ways to launch ----

__global__ void reverse_in_two_steps(uint32_t *data, uint32_t *spare)
{
    const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    for (size_t at = grid.thread_rank(); at < WORDS; at += grid.size())
        spare[WORDS - 1 - at] = data[at];
    grid.sync();
    for (size_t at = grid.thread_rank(); at < WORDS; at += grid.size())
        data[at] = uint32_t(WORDS + 4) - spare[at];
}

void a_cooperative_launch_may_fill_the_device(void **)
{
    uint32_t *data = allocate_counting(WORDS);
    uint32_t *spare = allocate_counting(WORDS);
    int each, multiprocessors;
    assert_cuda(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    assert_cuda(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, reverse_in_two_steps, THREADS, 0));
    void *parameters[] = {&data, &spare};
    assert_cuda(cudaLaunchCooperativeKernel(reinterpret_cast<void *>(reverse_in_two_steps),
                                            each * multiprocessors, THREADS, parameters));
    finish();
    assert_counts_from(data, WORDS, 5);
    assert_true(read_stats().gpu_faults > 0);
}

// There are more of them than there are lease tables, and each is destroyed while it runs.
void many_streams_run_at_once(void **)
{
    constexpr size_t STREAMS = 12;
    uint32_t *data = allocate_counting(WORDS);
    for (uint32_t round = 1; round <= 2; round++) {
        for (size_t part = 0; part < STREAMS; part++) {
            cudaStream_t stream;
            assert_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
            for (int repeat = 0; repeat < 3; repeat++)
                increment<<<WORDS / STREAMS / 1024, 1024, 0, stream>>>(data +
                                                                       part * WORDS / STREAMS);
            assert_cuda(cudaStreamDestroy(stream));
        }
        finish();
        assert_counts_from(data, WORDS, 3 * round);
    }
}

void copies_and_memsets_take_turns_with_kernels(void **)
{
    uint32_t *from = allocate_counting(WORDS);
    uint32_t *to = allocate_counting(WORDS);
    std::vector<uint32_t> pageable(WORDS);
    increment<<<GROUPS, THREADS>>>(from);
    assert_cuda(cudaMemcpy(to, from, BYTES, cudaMemcpyDefault));
    assert_cuda(cudaMemset(from, 0, BYTES));
    increment<<<GROUPS, THREADS>>>(to);
    assert_cuda(cudaMemcpy(pageable.data(), to, BYTES, cudaMemcpyDefault));
    assert_counts_from(pageable.data(), WORDS, 2);
    assert_int_equal(from[WORDS - 1], 0);
}

__global__ void increment_or_complain(uint32_t *data)
{
    if (!++data[thread_index()])
        printf("%s\n", reinterpret_cast<char *>(data));
}

void increment_on_the_cpu(void *data)
{
    for (size_t index = 0; index < WORDS; index++)
        static_cast<uint32_t *>(data)[index]++;
}

void plain_work_shares_the_data(void **)
{
    if (!has_plain_launches())
        skip();
    uint32_t *data = allocate_counting(WORDS);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    assert_cuda(cudaStreamCreate(&stream));
    assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    increment<<<GROUPS, THREADS, 0, stream>>>(data);
    assert_cuda(cudaStreamEndCapture(stream, &graph));
    assert_cuda(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int round = 0; round < 2; round++) {
        increment<<<GROUPS, THREADS, 0, stream>>>(data);
        assert_cuda(cudaGraphLaunch(executable, stream));
        increment<<<GROUPS, THREADS, 0, stream>>>(data);
        increment_or_complain<<<GROUPS, THREADS, 0, stream>>>(data);
        increment<<<GROUPS, THREADS, 0, stream>>>(data);
        assert_cuda(cudaLaunchHostFunc(stream, increment_on_the_cpu, data));
    }
    finish();
    assert_counts_from(data, WORDS, 12);
    assert_cuda(cudaGraphExecDestroy(executable));
    assert_cuda(cudaGraphDestroy(graph));
    assert_cuda(cudaStreamDestroy(stream));
}

// Twins end with their context, and are made again.
int reset(void **)
{
    return cudaDeviceReset();
}

} // namespace

int main()
{
    require_gpu();
    const CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_width_crosses_blocks, shut_down),
        cmocka_unit_test_teardown(accesses_that_may_overlap_keep_their_order, shut_down),
        cmocka_unit_test_teardown(loops_see_each_change_between_launches, shut_down),
        cmocka_unit_test_teardown(a_loop_lets_go_when_it_ends, shut_down),
        cmocka_unit_test_teardown(atomics_lose_nothing, shut_down),
        cmocka_unit_test_teardown(a_release_publishes_earlier_writes, shut_down),
        cmocka_unit_test_teardown(a_generic_pointer_may_lead_anywhere, shut_down),
        cmocka_unit_test_teardown(calls_through_pointers_are_checked, shut_down),
        cmocka_unit_test_teardown(asynchronous_copies_arrive, shut_down),
        cmocka_unit_test_teardown(matrices_may_lie_in_several_blocks, shut_down),
        cmocka_unit_test_teardown(a_kernel_follows_a_list, shut_down),
        cmocka_unit_test_teardown(a_cooperative_launch_may_fill_the_device, shut_down),
        cmocka_unit_test_teardown(many_streams_run_at_once, shut_down),
        cmocka_unit_test_teardown(copies_and_memsets_take_turns_with_kernels, reset),
        cmocka_unit_test_teardown(there_is_one_copy_of_each_variable, shut_down),
        cmocka_unit_test_teardown(plain_work_shares_the_data, shut_down),
    };
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
