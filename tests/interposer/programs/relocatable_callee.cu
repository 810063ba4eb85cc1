__device__ void bump(unsigned *word, unsigned value)
{
    *word += value;
}
