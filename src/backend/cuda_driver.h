/* The CUDA Driver API, resolved at run time so that Ferry loads on machines without it. */
#ifndef BACKEND_CUDA_DRIVER_H
#define BACKEND_CUDA_DRIVER_H

#include "backend/newer_types.h"

#include <stdbool.h>

/* The first version needs an option of the kernel module, so CUDA 12 renames these likewise. */
#if CUDA_VERSION < 12000
#undef cuStreamBatchMemOp
#define cuStreamBatchMemOp cuStreamBatchMemOp_v2
#define CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS                                          \
    CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS_V2
#endif

/* cuda.h renames these to the versions that it declares, so the symbols match the prototypes. */
#define CUDA_REQUIRED_FUNCTIONS(X)                                                                 \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDeviceGetName)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxSetCurrent)                                                                             \
    X(cuMemGetInfo)                                                                                \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuPointerGetAttributes)                                                                      \
    X(cuMemsetD8Async)                                                                             \
    X(cuMemcpyAsync)                                                                               \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuEventQuery)                                                                                \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuModuleGetFunction)                                                                         \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                                                 \
    X(cuLaunchKernel)

#define CUDA_VIRTUAL_MEMORY_FUNCTIONS(X)                                                           \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemGetAllocationGranularity)                                                               \
    X(cuMemGetAllocationPropertiesFromHandle)                                                      \
    X(cuMemCreate)                                                                                 \
    X(cuMemRelease)                                                                                \
    X(cuMemMap)                                                                                    \
    X(cuMemUnmap)                                                                                  \
    X(cuMemSetAccess)

#define CUDA_DECLARE_FUNCTION(name) __typeof__(name) *name;

struct cuda_driver {
    CUDA_REQUIRED_FUNCTIONS(CUDA_DECLARE_FUNCTION)
    bool has_virtual_memory;
    /* NULL if the driver lacks them. */
    CUDA_VIRTUAL_MEMORY_FUNCTIONS(CUDA_DECLARE_FUNCTION)
    CUDA_DECLARE_FUNCTION(cuThreadExchangeStreamCaptureMode)
    CUDA_DECLARE_FUNCTION(cuStreamBatchMemOp)
    /* Spelt out, because older headers lack them. */
    CUresult (*cuStreamGetId)(CUstream stream, unsigned long long *id);
    CUresult (*cuMemcpyBatchAsync_v2)(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes,
                                      size_t count, CUmemcpyAttributes *attributes, size_t *firsts,
                                      size_t attribute_count, CUstream stream);
};

/* Valid once cuda_driver_load has succeeded. */
extern struct cuda_driver cuda;

/* Fails with -ENODEV if there is no driver, or no GPU for it. Not thread-safe. */
int cuda_driver_load(void);

/* Turns a result into 0 or a Ferry error, whose message says what was being done. */
int cuda_check(CUresult result, const char *doing);

#endif
