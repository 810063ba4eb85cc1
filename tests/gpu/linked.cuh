// What linked.cu and linked_callee.cu share.
#include <cstdint>

extern __device__ uint32_t variable_amount;

__device__ void add_in_other_file(uint32_t *word);

inline __noinline__ __device__ void add_in_either_file(uint32_t *word, uint32_t amount)
{
    *word += amount;
}
