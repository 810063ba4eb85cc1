#include "linked.cuh"

__device__ uint32_t variable_amount;
static __constant__ uint32_t constant_amount = 30000;

static __noinline__ __device__ uint32_t own_amount()
{
    return 100;
}

__device__ void add_in_other_file(uint32_t *word)
{
    extern __shared__ uint32_t amounts[];
    add_in_either_file(word,
                       own_amount() + amounts[threadIdx.x] + variable_amount + constant_amount);
}
