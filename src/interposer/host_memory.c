/*
 * Calls for pinned memory. Ferry pins and unpins its own blocks as they move, so for those the
 * driver's answer would depend on the moment, and a change would break later launches.
 */
#include "interposer/serving.h"

static CUresult pin(CUresult (*real)(void *, size_t, unsigned), void *memory, size_t size,
                    unsigned flags)
{
    if (!range_is_ferrys((CUdeviceptr)memory, size))
        return real(memory, size, flags);
    return report(CUDA_ERROR_INVALID_VALUE,
                  "refused cuMemHostRegister: %p is Ferry's memory, which kernels and copies can "
                  "use as it is",
                  memory);
}

CUresult cuMemHostRegister(void *memory, size_t size, unsigned flags)
{
    return pin(driver()->cuMemHostRegister, memory, size, flags);
}

CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    return pin(driver()->cuMemHostRegister_v2, memory, size, flags);
}

CUresult cuMemHostUnregister(void *memory)
{
    return ferry_owns(memory) ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED
                              : driver()->cuMemHostUnregister(memory);
}

CUresult cuMemFreeHost(void *memory)
{
    if (!ferry_owns(memory))
        return driver()->cuMemFreeHost(memory);
    return report(CUDA_ERROR_INVALID_VALUE,
                  "refused cuMemFreeHost: %p is Ferry's memory; use cudaFree", memory);
}

CUresult cuMemHostGetFlags(unsigned *flags, void *memory)
{
    return ferry_owns(memory) ? CUDA_ERROR_INVALID_VALUE
                              : driver()->cuMemHostGetFlags(flags, memory);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned flags)
{
    if (!ferry_owns(memory))
        return driver()->cuMemHostGetDevicePointer_v2(address, memory, flags);
    struct served served;
    if (!address || flags || !serving_find((CUdeviceptr)memory, 1, &served) ||
        served.kind != MEMORY_MANAGED)
        return CUDA_ERROR_INVALID_VALUE;
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}
