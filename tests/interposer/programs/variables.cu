/* Built into images that use_variables.c loads. No program is linked to it. */

struct __align__(1024) record
{
    short code;
    double weight;
};

extern "C" {
__managed__ int counter = -41;
__managed__ float scale = 1.5F;
__managed__ record records[2] = {{7, 0.25}, {-8, 2}};
__managed__ unsigned numbers[1 << 22];
__device__ int ordinary = 3;

__noinline__ __device__ void count()
{
    atomicAdd(&counter, ordinary);
}

__global__ void update()
{
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    numbers[index] += index + (unsigned)(scale * records[1].weight);
    if (threadIdx.x == 0)
        count();
}
}
