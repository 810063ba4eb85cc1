/* With relocatable_callee.cu, a program that is linked with -rdc. */
__device__ void bump(unsigned *word, unsigned value);

extern "C" __global__ void add(unsigned *words, size_t, unsigned value)
{
    bump(words, value);
}
