/*
 * cuda.h, with the types and constants of later toolkits that Ferry uses, so that a build with
 * CUDA 11.8 or 12 understands every program. Fields that Ferry never reads are left unnamed.
 */
#ifndef BACKEND_NEWER_TYPES_H
#define BACKEND_NEWER_TYPES_H

#include <cuda.h>
#include <stddef.h>

#if CUDA_VERSION < 11080
#error "Ferry needs CUDA 11.8 or later; -Dcuda=disabled builds it without a toolkit"
#endif

/* Ferry only passes these on. C allows a typedef to be repeated. */
typedef struct CUlib_st *CUlibrary;
typedef struct CUkern_st *CUkernel;
typedef struct CUgreenCtx_st *CUgreenCtx;
typedef struct CUgraphEdgeData_st CUgraphEdgeData;

#if CUDA_VERSION < 12000
typedef unsigned CUlibraryOption;
typedef unsigned CUdriverProcAddressQueryResult;
#define CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND 1

typedef struct {
    CUfunction func;
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    void **kernelParams, **extra;
    CUkernel kern;
    CUcontext ctx;
} CUDA_KERNEL_NODE_PARAMS_v2;
#define CUDA_KERNEL_NODE_PARAMS CUDA_KERNEL_NODE_PARAMS_v2

#define CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH 4

typedef struct {
    cuuint64_t flags;
    void *unused[3];
} CUDA_GRAPH_INSTANTIATE_PARAMS;

typedef struct {
    void *unused[3];
} CUgraphExecUpdateResultInfo;
#endif

#if CUDA_VERSION < 12010
#define CU_CTX_SYNC_MEMOPS 0x80
#endif

#if CUDA_VERSION < 12020
#define CU_MEM_LOCATION_TYPE_HOST 2
#define CU_MEM_LOCATION_TYPE_HOST_NUMA 3
#define CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT 4
#define CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE 5
#define CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID 6
#define CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE 7
#define CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID 8

typedef struct {
    CUgraphNodeType type;
    int unused[3];
    union {
        CUDA_KERNEL_NODE_PARAMS_v2 kernel;
        struct {
            void *unused[2];
            CUDA_MEMCPY3D copyParams;
        } memcpy;
        CUDA_MEMSET_NODE_PARAMS memset;
        struct {
            CUgraph graph;
        } graph;
        CUDA_MEM_ALLOC_NODE_PARAMS alloc;
        struct {
            CUdeviceptr dptr;
        } free;
        CUDA_BATCH_MEM_OP_NODE_PARAMS memOp;
        char room[240];
    };
} CUgraphNodeParams;
#endif

#if CUDA_VERSION < 12040
#define CU_MEM_HANDLE_TYPE_FABRIC 8
#endif

#if CUDA_VERSION < 12080
#define CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE 21
#define CU_MEMCPY_SRC_ACCESS_ORDER_STREAM 1
#define CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL 2
#define CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE 1
#define CU_MEMCPY_OPERAND_TYPE_POINTER 1

typedef struct {
    unsigned srcAccessOrder, unused[4], flags;
} CUmemcpyAttributes;

typedef struct {
    size_t width, height, depth;
} CUextent3D;

typedef struct {
    unsigned type;
    union {
        struct {
            CUdeviceptr ptr;
            size_t rowLength, layerHeight, unused;
        } ptr;
    } op;
} CUmemcpy3DOperand;

typedef struct {
    CUmemcpy3DOperand src, dst;
    CUextent3D extent;
    unsigned srcAccessOrder, unused;
} CUDA_MEMCPY3D_BATCH_OP;

typedef struct {
    size_t unused[2];
    const void *dstActBytes, *src, *dst;
    size_t unused_too[3];
} CUmemDecompressParams;
#endif

#if CUDA_VERSION < 13000
#define CU_MEM_ALLOCATION_TYPE_MANAGED 2
/* The toolkit's enumerations lack these constants, so a case for one would be warned of. */
#pragma GCC diagnostic ignored "-Wswitch"
#endif

/* A member of CUstreamBatchMemOpParams, from CUDA 13.1. */
#define STREAM_REDUCTION 8
struct stream_reduction {
    unsigned operation, flags, reduction, data_type;
    CUdeviceptr address;
};

/* An old toolkit checks the definitions above against these figures, and a new one its own. */
_Static_assert(CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND == 1 && CU_CTX_SYNC_MEMOPS == 0x80 &&
                   CU_MEM_LOCATION_TYPE_HOST == 2 && CU_MEM_LOCATION_TYPE_HOST_NUMA == 3 &&
                   CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT == 4 &&
                   CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE == 5 &&
                   CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID == 6 &&
                   CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE == 7 &&
                   CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID == 8 &&
                   CU_MEM_HANDLE_TYPE_FABRIC == 8 &&
                   CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE == 21 &&
                   CU_MEMCPY_SRC_ACCESS_ORDER_STREAM == 1 &&
                   CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL == 2 &&
                   CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE == 1 &&
                   CU_MEMCPY_OPERAND_TYPE_POINTER == 1 && CU_MEM_ALLOCATION_TYPE_MANAGED == 2,
               "constants");
_Static_assert(offsetof(CUgraphNodeParams, kernel.kernelParams) == 56 &&
                   offsetof(CUgraphNodeParams, kernel.kern) == 72 &&
                   offsetof(CUgraphNodeParams, memcpy.copyParams) == 32 &&
                   offsetof(CUgraphNodeParams, alloc.dptr) == 128 &&
                   offsetof(CUgraphNodeParams, memOp.paramArray) == 32 &&
                   sizeof(CUgraphNodeParams) == 256,
               "graph nodes");
_Static_assert(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH == 4 &&
                   offsetof(CUDA_GRAPH_INSTANTIATE_PARAMS, flags) == 0 &&
                   sizeof(CUgraphExecUpdateResultInfo) == 24,
               "executable graphs");
_Static_assert(sizeof(CUmemcpyAttributes) == 24 && offsetof(CUmemcpyAttributes, flags) == 20 &&
                   offsetof(CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight) == 64 &&
                   offsetof(CUDA_MEMCPY3D_BATCH_OP, srcAccessOrder) == 104 &&
                   sizeof(CUDA_MEMCPY3D_BATCH_OP) == 112 &&
                   offsetof(CUmemDecompressParams, dst) == 32 &&
                   sizeof(CUmemDecompressParams) == 64,
               "batches");

#endif
