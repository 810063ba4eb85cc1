// An ordinary CUDA program. It makes four passes over 48 MiB.
#include <cstdio>

constexpr unsigned COUNT = 12 << 20;
constexpr unsigned PASSES = 4;

extern "C" __global__ void count_ones(const unsigned *numbers, unsigned *ones)
{
    if (numbers[blockIdx.x * blockDim.x + threadIdx.x] == 1)
        atomicAdd(ones, 1);
}

int main()
{
    unsigned *numbers, *ones, found = 0;
    const unsigned one = 1;
    if (cudaMalloc(&numbers, COUNT * sizeof *numbers) || cudaMalloc(&ones, sizeof *ones))
        return puts("this program needs a GPU") == EOF ? 2 : 1;
    cudaMemset(numbers, 0, COUNT * sizeof *numbers);
    cudaMemset(ones, 0, sizeof *ones);
    cudaMemcpy(&numbers[COUNT / 2], &one, sizeof one, cudaMemcpyHostToDevice);
    for (unsigned pass = 0; pass < PASSES; pass++)
        count_ones<<<COUNT / 256, 256>>>(numbers, ones);
    cudaMemcpy(&found, ones, sizeof found, cudaMemcpyDeviceToHost);
    printf("%u passes found %u ones\n", PASSES, found);
    return found != PASSES;
}
