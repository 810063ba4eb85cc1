#include "interposer/programs/pool_library.h"

CUmemGenericAllocationHandle pool_library_create(size_t size)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .requestedHandleTypes =
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                            .allocFlags.gpuDirectRDMACapable = 1};
    CUmemGenericAllocationHandle handle;
    return cuMemCreate(&handle, size, &properties, 0) ? 0 : handle;
}
