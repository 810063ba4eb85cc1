// An ordinary CUDA program that updates an array of so many bytes. For each number on standard
// input it makes that many passes, and prints the seconds that they took and its longest wait.
// At the end of the input, it checks the array.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

constexpr int GROUPS = 8192;
constexpr int THREADS = 256;
constexpr unsigned MOST_PASSES = 10000;

#define FOR_EACH(index, count)                                                                     \
    for (size_t index = size_t{blockIdx.x} * THREADS + threadIdx.x; index < (count);               \
         index += size_t{GROUPS} * THREADS)

__global__ void fill(uint4 *items, size_t count)
{
    FOR_EACH(index, count)
    items[index] = uint4{static_cast<unsigned>(index), 0, 0, 0};
}

__global__ void update(uint4 *items, size_t count, uint64_t *began)
{
    if (blockIdx.x == 0 && threadIdx.x == 0)
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*began));
    FOR_EACH(index, count)
    {
        const uint4 item = items[index];
        items[index] = uint4{item.x, item.y + item.x, item.z + 1, item.w};
    }
}

__global__ void find_errors(const uint4 *items, size_t count, unsigned passes, uint64_t *is_wrong)
{
    FOR_EACH(index, count)
    {
        const uint4 item = items[index];
        if (item.x != static_cast<unsigned>(index) || item.y != item.x * passes || item.z != passes)
            *is_wrong = 1;
    }
}

int main(int argc, char **argv)
{
    static uint64_t began[MOST_PASSES];
    const size_t count = argc == 2 ? strtoull(argv[1], nullptr, 10) / sizeof(uint4) : 0;
    uint4 *items;
    uint64_t *notes;
    if (!count || cudaMalloc(&items, count * sizeof *items) || cudaMalloc(&notes, sizeof began))
        return 1;
    fill<<<GROUPS, THREADS>>>(items, count);

    unsigned total = 0;
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        const unsigned passes = std::clamp<unsigned>(strtoul(line, nullptr, 10), 1, MOST_PASSES);
        const auto start = std::chrono::steady_clock::now();
        for (unsigned pass = 0; pass < passes; pass++)
            update<<<GROUPS, THREADS>>>(items, count, notes + pass);
        cudaDeviceSynchronize();
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        total += passes;

        cudaMemcpy(began, notes, passes * sizeof *began, cudaMemcpyDeviceToHost);
        double longest = time.count() - static_cast<double>(began[passes - 1] - began[0]) / 1e9;
        for (unsigned pass = 1; pass < passes; pass++)
            longest = std::max(longest, static_cast<double>(began[pass] - began[pass - 1]) / 1e9);
        printf("%f %f\n", time.count(), longest);
        (void)fflush(stdout);
    }

    uint64_t is_wrong = 1;
    cudaMemset(notes, 0, sizeof *notes);
    find_errors<<<GROUPS, THREADS>>>(items, count, total, notes);
    cudaMemcpy(&is_wrong, notes, sizeof is_wrong, cudaMemcpyDeviceToHost);
    return cudaGetLastError() == cudaSuccess && !is_wrong ? 0 : 1;
}
