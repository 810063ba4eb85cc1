/* Kernels whose parameters the tests read back from images. They are never run. */
struct alignas(16) vector {
    float lanes[4];
};

template <int size> struct block {
    unsigned char bytes[size];
};

extern "C" {

__global__ void add(unsigned *words, size_t size, unsigned value)
{
    words[size] += value;
}

__global__ void none(void)
{
}

__global__ void mixed(char first, float *out, short third, vector fourth, bool last)
{
    *out = last ? float(first + third) : fourth.lanes[3];
}

__global__ void large(block<3001> first, int *out)
{
    *out = first.bytes[*out];
}

#if CUDART_VERSION >= 12010
__global__ void huge(int first, block<20000> second, int *out)
{
    *out = second.bytes[first];
}
#endif
}
