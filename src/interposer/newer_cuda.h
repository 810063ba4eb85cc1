/*
 * The calls that came after CUDA 11.8, so that every build wraps them. Newer headers declare them
 * too, and the compiler then checks that the two agree.
 */
#ifndef INTERPOSER_NEWER_CUDA_H
#define INTERPOSER_NEWER_CUDA_H

#include "backend/newer_types.h"

/* Ferry knows every call of the driver up to this version. */
#define NEWEST_KNOWN_CUDA 13020

#define DECLARE_TWO(symbol, parameters) CUresult symbol parameters, symbol##_ptsz parameters

/* NOLINTBEGIN(readability-redundant-declaration) */

/* ---- CUDA 12.0 ---- */

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *status);
CUresult cuStreamGetId(CUstream stream, unsigned long long *id);
CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count);
CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit_options,
                               void **jit_values, unsigned jit_count, CUlibraryOption *options,
                               void **values, unsigned count);
CUresult cuLibraryUnload(CUlibrary library);
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name);
CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library);
CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *size, CUlibrary library,
                            const char *name);
CUresult cuLibraryGetManaged(CUdeviceptr *address, size_t *size, CUlibrary library,
                             const char *name);
CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel);
DECLARE_TWO(cuGraphInstantiateWithParams,
            (CUgraphExec * executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *options));
CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph,
                              CUgraphExecUpdateResultInfo *outcome);
CUresult cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS *work);
CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *work);
CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *work);
CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *launch);

/* ---- CUDA 12.1 to 12.4 ---- */

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle group, size_t group_offset,
                            CUmemGenericAllocationHandle handle, size_t offset, size_t size,
                            unsigned long long flags);
CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle group, size_t offset, CUdeviceptr start,
                             size_t size, unsigned long long flags);
CUresult cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice,
                        CUmemLocation location);
DECLARE_TWO(cuMemPrefetchAsync_v2, (CUdeviceptr address, size_t size, CUmemLocation location,
                                    unsigned flags, CUstream stream));
CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *work);
CUresult cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams *work);
CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                  CUgraphNodeParams *work);
CUresult cuFuncGetName(const char **name, CUfunction function);
CUresult cuKernelGetName(const char **name, CUkernel kernel);
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size);
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size);
CUresult cuFuncLoad(CUfunction function);
CUresult cuModuleGetFunctionCount(unsigned *count, CUmodule module);
CUresult cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module);
CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green);
CUresult cuGreenCtxDestroy(CUgreenCtx doomed);

/* ---- CUDA 12.8 and 13.0 ---- */

DECLARE_TWO(cuMemBatchDecompressAsync, (CUmemDecompressParams * jobs, size_t count, unsigned flags,
                                        size_t *failed, CUstream stream));
DECLARE_TWO(cuMemcpyBatchAsync_v2, (CUdeviceptr * to, CUdeviceptr *from, size_t *sizes,
                                    size_t count, CUmemcpyAttributes *attributes, size_t *firsts,
                                    size_t attribute_count, CUstream stream));
DECLARE_TWO(cuMemcpy3DBatchAsync_v2, (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies,
                                      unsigned long long flags, CUstream stream));
DECLARE_TWO(cuMemPrefetchBatchAsync,
            (CUdeviceptr * addresses, size_t *sizes, size_t count, CUmemLocation *locations,
             size_t *firsts, size_t location_count, unsigned long long flags, CUstream stream));
__typeof__(cuMemPrefetchBatchAsync) cuMemDiscardAndPrefetchBatchAsync,
    cuMemDiscardAndPrefetchBatchAsync_ptsz;
DECLARE_TWO(cuMemDiscardBatchAsync, (CUdeviceptr * addresses, size_t *sizes, size_t count,
                                     unsigned long long flags, CUstream stream));
CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location,
                                CUmemAllocationType type);
CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type);
CUresult cuMemSetMemPool(CUmemLocation *location, CUmemAllocationType type, CUmemoryPool pool);

/* Unless this is defined, CUDA 13 gives these names to the second versions. */
#ifdef __CUDA_API_VERSION_INTERNAL
CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                        CUgraphNodeParams *work);
DECLARE_TWO(cuMemcpyBatchAsync, (CUdeviceptr * to, CUdeviceptr *from, size_t *sizes, size_t count,
                                 CUmemcpyAttributes *attributes, size_t *firsts,
                                 size_t attribute_count, size_t *failed, CUstream stream));
DECLARE_TWO(cuMemcpy3DBatchAsync, (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed,
                                   unsigned long long flags, CUstream stream));
#endif

/* ---- CUDA 13.1 and 13.2 ---- */

DECLARE_TWO(cuLaunchHostFunc_v2, (CUstream stream, CUhostFn function, void *data, unsigned mode));
DECLARE_TWO(cuMemcpyWithAttributesAsync, (CUdeviceptr to, CUdeviceptr from, size_t size,
                                          CUmemcpyAttributes *attributes, CUstream stream));
DECLARE_TWO(cuMemcpy3DWithAttributesAsync,
            (CUDA_MEMCPY3D_BATCH_OP * copy, unsigned long long flags, CUstream stream));
CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle group, CUdevice device,
                               size_t group_offset, CUmemGenericAllocationHandle handle,
                               size_t offset, size_t size, unsigned long long flags);
CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle group, CUdevice device, size_t offset,
                                CUdeviceptr start, size_t size, unsigned long long flags);

/* NOLINTEND(readability-redundant-declaration) */

#endif
