#include "interposer/sharing.h"

#include "interposer/serving.h"

CUresult sharing_refuse(const char *call, CUdeviceptr address, const char *purpose)
{
    struct served served;
    if (!serving_find(address, 1, &served))
        return CUDA_ERROR_INVALID_VALUE;
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: %p is Ferry's memory, which moves between the host and the device, "
                  "so it has no handle for %s; share a copy in host memory (in PyTorch, "
                  "tensor.cpu()), or %s",
                  call, (void *)address, purpose,
                  served.kind == MEMORY_DEVICE
                      ? "let the driver allocate it: run without --all, with a budget that leaves "
                        "room for it"
                      : "allocate it with cudaMalloc, without --all");
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    return is_ferry_address(address) ? sharing_refuse(__func__, address, "IPC")
                                     : driver()->cuIpcGetMemHandle(handle, address);
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *handle, CUdeviceptr address)
{
    return is_ferry_address(address) ? sharing_refuse(__func__, address, "IPC")
                                     : driver()->cuMemPoolExportPointer(handle, address);
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr start, size_t size,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    return range_is_ferrys(start, size)
               ? sharing_refuse(__func__, start, "RDMA")
               : driver()->cuMemGetHandleForAddressRange(handle, start, size, type, flags);
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle group, size_t offset, CUdeviceptr start,
                             size_t size, unsigned long long flags)
{
    return range_is_ferrys(start, size)
               ? sharing_refuse(__func__, start, "multicast")
               : driver()->cuMulticastBindAddr(group, offset, start, size, flags);
}

CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle group, CUdevice device, size_t offset,
                                CUdeviceptr start, size_t size, unsigned long long flags)
{
    return range_is_ferrys(start, size)
               ? sharing_refuse(__func__, start, "multicast")
               : driver()->cuMulticastBindAddr_v2(group, device, offset, start, size, flags);
}
