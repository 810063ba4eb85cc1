// The part of rewritten.cu that calls through pointers.
#include "common.cuh"

#include <new>

namespace
{

constexpr size_t WORDS = 6 * MIB;

struct step {
    __device__ virtual void apply(uint32_t *word) const = 0;
};

template <uint32_t AMOUNT> struct adding : step {
    __device__ void apply(uint32_t *word) const override
    {
        *word += AMOUNT;
    }
};

__device__ void add_hundred(uint32_t *word)
{
    *word += 100;
}

using function = void (*)(uint32_t *);
__device__ function exported = add_hundred;

__global__ void construct(adding<1> *first, adding<10> *second)
{
    new (first) adding<1>;
    new (second) adding<10>;
}

__global__ void apply_all(uint32_t *data, const step *first, const step *second, function last)
{
    uint32_t *word = data + size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    (threadIdx.x % 2 ? first : second)->apply(word);
    (threadIdx.x % 2 ? second : first)->apply(word);
    last(word);
    *word += last != add_hundred;
}

} // namespace

void calls_through_pointers_are_checked(void **)
{
    // Without the flag, the module has been loaded before anything is refused.
    if (!getenv("FERRY_RUN_CHECKED"))
        skip();
    uint32_t *data = allocate_counting(WORDS);
    auto *first = static_cast<adding<1> *>(ferry_malloc(sizeof(adding<1>)));
    auto *second = static_cast<adding<10> *>(ferry_malloc(sizeof(adding<10>)));
    function last;
    assert_cuda(cudaMemcpyFromSymbol(&last, exported, sizeof last));
    construct<<<1, 1>>>(first, second);
    apply_all<<<WORDS / 256, 256>>>(data, first, second, last);
    assert_cuda(cudaGetLastError());
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, WORDS, 111);
    assert_true(read_stats().bytes_to_device > 8 * MIB);
}
