/*
 * CUDA's virtual memory API. Ferry maps its own frames with it, and the program must not see or
 * change those: to the program, Ferry's memory is like cudaMalloc's, which this API does not know.
 */
#include "interposer/bypass.h"

static CUresult refuse(const char *call, CUdeviceptr start)
{
    return report(CUDA_ERROR_INVALID_VALUE,
                  "refused %s: %p is Ferry's memory, not the program's own reservation", call,
                  (void *)start);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (properties && properties->type == CU_MEM_ALLOCATION_TYPE_MANAGED)
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused %s: it cannot allocate managed memory; use cudaMallocManaged",
                      __func__);
    const CUresult result = driver()->cuMemCreate(handle, size, properties, flags);
    if (!result && properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        bypass_add(*handle, size, BYPASS_CHUNK);
    return result;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    bypass_release(handle);
    return driver()->cuMemRelease(handle);
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    if (range_is_ferrys(start, size))
        return refuse(__func__, start);
    const CUresult result = driver()->cuMemMap(start, size, offset, handle, flags);
    if (!result)
        bypass_map(start, size, handle);
    return result;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size)
{
    if (range_is_ferrys(start, size))
        return refuse(__func__, start);
    bypass_unmap(start, size);
    return driver()->cuMemUnmap(start, size);
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc *access, size_t count)
{
    return range_is_ferrys(start, size) ? refuse(__func__, start)
                                        : driver()->cuMemSetAccess(start, size, access, count);
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size)
{
    return range_is_ferrys(start, size) ? refuse(__func__, start)
                                        : driver()->cuMemAddressFree(start, size);
}

/* ---- Libraries ask these to learn the kind of a pointer, so they fail quietly. ---- */

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                        CUdeviceptr address)
{
    return is_ferry_address(address) ? CUDA_ERROR_INVALID_VALUE
                                     : driver()->cuMemGetAccess(flags, location, address);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    if (ferry_owns(address))
        return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = driver()->cuMemRetainAllocationHandle(handle, address);
    if (!result)
        bypass_retain(*handle);
    return result;
}
