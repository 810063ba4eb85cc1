// on_demand.cu loads these as PTX. They use nothing that compute_50 lacks.
#include <cstddef>
#include <cstdint>

extern "C" __global__ void increment(uint32_t *data, size_t count)
{
    for (size_t at = size_t(blockIdx.x) * blockDim.x + threadIdx.x; at < count;
         at += size_t(gridDim.x) * blockDim.x)
        data[at]++;
}

// The flag is 1 once it runs. The CPU sets it to 2, or else the kernel gives up and sets it to 3.
extern "C" __global__ void increment_until_told(uint32_t *data, volatile uint32_t *flag)
{
    atomicAdd(data, 1);
    *flag = 1;
    for (const long long start = clock64(); *flag != 2; atomicAdd(data, 1)) {
        if (clock64() - start > 10'000'000'000) {
            *flag = 3;
            return;
        }
    }
}
