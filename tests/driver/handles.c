/* Arrays, textures, and handles for other processes and devices. */
#include "driver/page_table.h"

#include <stdlib.h>

#define TEXTURE_ALIGNMENT 512

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* An array is only a handle. */
ENTRY(cuArray3DCreate_v2, 3020, NEEDS_NO_CAPTURE,
      (CUarray * array, const CUDA_ARRAY3D_DESCRIPTOR *shape), (array, shape))
{
    *array = malloc(1);
    return *array ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

ENTRY(cuArrayDestroy, 2000, NEEDS_NO_CAPTURE, (CUarray array), (array))
{
    free(array);
    return CUDA_SUCCESS;
}

static CUresult check_mapped(CUdeviceptr start, size_t size)
{
    for (CUdeviceptr next = start; next < start + size;) {
        const struct mapping *mapping = page_table_find(next, 1);
        if (!mapping)
            return CUDA_ERROR_INVALID_VALUE;
        next = mapping->start + mapping->size;
    }
    return CUDA_SUCCESS;
}

/* The texture is its address with the bits flipped, so that it does not look like one. */
ENTRY(cuTexObjectCreate, 5000, NEEDS_CONTEXT,
      (CUtexObject * texture, const CUDA_RESOURCE_DESC *resource, const CUDA_TEXTURE_DESC *sampling,
       const CUDA_RESOURCE_VIEW_DESC *view),
      (texture, resource, sampling, view))
{
    const CUdeviceptr start = resource->res.linear.devPtr;
    if (resource->resType != CU_RESOURCE_TYPE_LINEAR || start % TEXTURE_ALIGNMENT)
        return CUDA_ERROR_INVALID_VALUE;
    *texture = ~start;
    return check_mapped(start, resource->res.linear.sizeInBytes);
}

ENTRY(cuIpcGetMemHandle, 4010, NEEDS_CONTEXT, (CUipcMemHandle * handle, CUdeviceptr address),
      (handle, address))
{
    return check_mapped(address, 1);
}

ENTRY(cuMemPoolExportPointer, 11020, NEEDS_INIT,
      (CUmemPoolPtrExportData * handle, CUdeviceptr address), (handle, address))
{
    return check_mapped(address, 1);
}

ENTRY(cuMemGetHandleForAddressRange, 11070, NEEDS_CONTEXT,
      (void *handle, CUdeviceptr start, size_t size, CUmemRangeHandleType type,
       unsigned long long flags),
      (handle, start, size, type, flags))
{
    return check_mapped(start, size);
}

ENTRY(cuMulticastBindAddr, 12010, NEEDS_INIT,
      (CUmemGenericAllocationHandle group, size_t offset, CUdeviceptr start, size_t size,
       unsigned long long flags),
      (group, offset, start, size, flags))
{
    return check_mapped(start, size);
}

/* A descriptor is the chunk's address, which stands for it in this process only. */
ENTRY(cuMemExportToShareableHandle, 10020, NEEDS_INIT,
      (void *shared, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
       unsigned long long flags),
      (shared, handle, type, flags))
{
    *(CUmemGenericAllocationHandle *)shared = handle;
    return CUDA_SUCCESS;
}
