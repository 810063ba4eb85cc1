/*
 * The driver functions that are wrapped, and those that are only called.
 *
 * A row gives the exported symbol, then the name under which cuGetProcAddress finds it and the
 * CUDA version from which it does. TWO rows have a twin for per-thread default streams, with the
 * given suffix. The rows of one name go from old to new. Functions with 32-bit device pointers are
 * left out, since they cannot name Ferry's memory.
 */
#ifndef INTERPOSER_ENTRIES_H
#define INTERPOSER_ENTRIES_H

/* clang-format off */
#define WRAPPED_FUNCTIONS(ONE, TWO) \
    ONE(cuGetProcAddress, cuGetProcAddress, 11030) \
    ONE(cuGetProcAddress_v2, cuGetProcAddress, 12000) \
    ONE(cuDeviceGetAttribute, cuDeviceGetAttribute, 2000) \
    ONE(cuDevicePrimaryCtxReset, cuDevicePrimaryCtxReset, 7000) \
    ONE(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset, 11000) \
    ONE(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease, 7000) \
    ONE(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease, 11000) \
    ONE(cuCtxDestroy, cuCtxDestroy, 2000) \
    ONE(cuCtxDestroy_v2, cuCtxDestroy, 4000) \
    ONE(cuCtxAttach, cuCtxAttach, 2000) \
    ONE(cuCtxDetach, cuCtxDetach, 2000) \
    ONE(cuGreenCtxDestroy, cuGreenCtxDestroy, 12040) \
    ONE(cuModuleLoad, cuModuleLoad, 2000) \
    ONE(cuModuleLoadData, cuModuleLoadData, 2000) \
    ONE(cuModuleLoadDataEx, cuModuleLoadDataEx, 2010) \
    ONE(cuModuleLoadFatBinary, cuModuleLoadFatBinary, 2000) \
    ONE(cuModuleUnload, cuModuleUnload, 2000) \
    ONE(cuLibraryLoadData, cuLibraryLoadData, 12000) \
    ONE(cuLibraryLoadFromFile, cuLibraryLoadFromFile, 12000) \
    ONE(cuLibraryUnload, cuLibraryUnload, 12000) \
    ONE(cuModuleGetGlobal_v2, cuModuleGetGlobal, 3020) \
    ONE(cuLibraryGetGlobal, cuLibraryGetGlobal, 12000) \
    ONE(cuLibraryGetManaged, cuLibraryGetManaged, 12000) \
    ONE(cuModuleGetFunction, cuModuleGetFunction, 2000) \
    ONE(cuLibraryGetKernel, cuLibraryGetKernel, 12000) \
    ONE(cuLibraryGetModule, cuLibraryGetModule, 12000) \
    ONE(cuKernelGetFunction, cuKernelGetFunction, 12000) \
    ONE(cuStreamDestroy, cuStreamDestroy, 2000) \
    ONE(cuStreamDestroy_v2, cuStreamDestroy, 4000) \
    ONE(cuLinkCreate, cuLinkCreate, 5050) \
    ONE(cuLinkCreate_v2, cuLinkCreate, 6050) \
    ONE(cuLinkComplete, cuLinkComplete, 5050) \
    ONE(cuLinkDestroy, cuLinkDestroy, 5050) \
    ONE(cuLinkAddData, cuLinkAddData, 5050) \
    ONE(cuLinkAddData_v2, cuLinkAddData, 6050) \
    ONE(cuLinkAddFile, cuLinkAddFile, 5050) \
    ONE(cuLinkAddFile_v2, cuLinkAddFile, 6050) \
    ONE(cuMemAllocManaged, cuMemAllocManaged, 6000) \
    ONE(cuMemAlloc_v2, cuMemAlloc, 3020) \
    ONE(cuMemAllocPitch_v2, cuMemAllocPitch, 3020) \
    TWO(cuMemAllocAsync, cuMemAllocAsync, 11020, _ptsz) \
    TWO(cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync, 11020, _ptsz) \
    ONE(cuMemFree_v2, cuMemFree, 3020) \
    TWO(cuMemFreeAsync, cuMemFreeAsync, 11020, _ptsz) \
    ONE(cuMemGetInfo_v2, cuMemGetInfo, 3020) \
    ONE(cuMemPoolCreate, cuMemPoolCreate, 11020) \
    ONE(cuMemPoolDestroy, cuMemPoolDestroy, 11020) \
    ONE(cuMemGetDefaultMemPool, cuMemGetDefaultMemPool, 13000) \
    ONE(cuMemGetMemPool, cuMemGetMemPool, 13000) \
    ONE(cuMemSetMemPool, cuMemSetMemPool, 13000) \
    TWO(cuMemPrefetchAsync, cuMemPrefetchAsync, 8000, _ptsz) \
    TWO(cuMemPrefetchAsync_v2, cuMemPrefetchAsync, 12020, _ptsz) \
    TWO(cuMemPrefetchBatchAsync, cuMemPrefetchBatchAsync, 13000, _ptsz) \
    TWO(cuMemDiscardBatchAsync, cuMemDiscardBatchAsync, 13000, _ptsz) \
    TWO(cuMemDiscardAndPrefetchBatchAsync, cuMemDiscardAndPrefetchBatchAsync, 13000, _ptsz) \
    ONE(cuMemAdvise, cuMemAdvise, 8000) \
    ONE(cuMemAdvise_v2, cuMemAdvise, 12020) \
    TWO(cuStreamAttachMemAsync, cuStreamAttachMemAsync, 6000, _ptsz) \
    ONE(cuMemRangeGetAttribute, cuMemRangeGetAttribute, 8000) \
    ONE(cuMemRangeGetAttributes, cuMemRangeGetAttributes, 8000) \
    ONE(cuPointerGetAttribute, cuPointerGetAttribute, 4000) \
    ONE(cuPointerGetAttributes, cuPointerGetAttributes, 7000) \
    ONE(cuPointerSetAttribute, cuPointerSetAttribute, 6000) \
    ONE(cuMemGetAddressRange_v2, cuMemGetAddressRange, 3020) \
    ONE(cuMemHostRegister, cuMemHostRegister, 4000) \
    ONE(cuMemHostRegister_v2, cuMemHostRegister, 6050) \
    ONE(cuMemHostUnregister, cuMemHostUnregister, 4000) \
    ONE(cuMemHostGetDevicePointer_v2, cuMemHostGetDevicePointer, 3020) \
    ONE(cuMemHostGetFlags, cuMemHostGetFlags, 2030) \
    ONE(cuMemFreeHost, cuMemFreeHost, 2000) \
    ONE(cuMemCreate, cuMemCreate, 10020) \
    ONE(cuMemRelease, cuMemRelease, 10020) \
    ONE(cuMemMap, cuMemMap, 10020) \
    ONE(cuMemUnmap, cuMemUnmap, 10020) \
    ONE(cuMemSetAccess, cuMemSetAccess, 10020) \
    ONE(cuMemGetAccess, cuMemGetAccess, 10020) \
    ONE(cuMemAddressReserve, cuMemAddressReserve, 10020) \
    ONE(cuMemGetAllocationPropertiesFromHandle, cuMemGetAllocationPropertiesFromHandle, 10020) \
    ONE(cuMemExportToShareableHandle, cuMemExportToShareableHandle, 10020) \
    ONE(cuMemImportFromShareableHandle, cuMemImportFromShareableHandle, 10020) \
    ONE(cuMulticastBindMem, cuMulticastBindMem, 12010) \
    ONE(cuMulticastBindMem_v2, cuMulticastBindMem, 13010) \
    ONE(cuMemAddressFree, cuMemAddressFree, 10020) \
    ONE(cuMemRetainAllocationHandle, cuMemRetainAllocationHandle, 11000) \
    ONE(cuIpcGetMemHandle, cuIpcGetMemHandle, 4010) \
    ONE(cuMemPoolExportPointer, cuMemPoolExportPointer, 11020) \
    ONE(cuMemGetHandleForAddressRange, cuMemGetHandleForAddressRange, 11070) \
    ONE(cuMulticastBindAddr, cuMulticastBindAddr, 12010) \
    ONE(cuMulticastBindAddr_v2, cuMulticastBindAddr, 13010) \
    ONE(cuArrayCreate_v2, cuArrayCreate, 3020) \
    ONE(cuArray3DCreate_v2, cuArray3DCreate, 3020) \
    ONE(cuArrayDestroy, cuArrayDestroy, 2000) \
    ONE(cuMipmappedArrayCreate, cuMipmappedArrayCreate, 5000) \
    ONE(cuMipmappedArrayDestroy, cuMipmappedArrayDestroy, 5000) \
    ONE(cuTexObjectCreate, cuTexObjectCreate, 5000) \
    ONE(cuTexRefSetAddress_v2, cuTexRefSetAddress, 3020) \
    ONE(cuTexRefSetAddress2D_v2, cuTexRefSetAddress2D, 3020) \
    ONE(cuTexRefSetAddress2D_v3, cuTexRefSetAddress2D, 4010) \
    TWO(cuLaunchKernel, cuLaunchKernel, 4000, _ptsz) \
    TWO(cuLaunchKernelEx, cuLaunchKernelEx, 11060, _ptsz) \
    TWO(cuLaunchCooperativeKernel, cuLaunchCooperativeKernel, 9000, _ptsz) \
    ONE(cuLaunchCooperativeKernelMultiDevice, cuLaunchCooperativeKernelMultiDevice, 9000) \
    ONE(cuLaunch, cuLaunch, 2000) \
    ONE(cuLaunchGrid, cuLaunchGrid, 2000) \
    ONE(cuLaunchGridAsync, cuLaunchGridAsync, 2000) \
    ONE(cuParamSetSize, cuParamSetSize, 2000) \
    ONE(cuParamSetf, cuParamSetf, 2000) \
    ONE(cuParamSeti, cuParamSeti, 2000) \
    ONE(cuParamSetv, cuParamSetv, 2000) \
    TWO(cuStreamWriteValue32, cuStreamWriteValue32, 8000, _ptsz) \
    TWO(cuStreamWriteValue32_v2, cuStreamWriteValue32, 11070, _ptsz) \
    TWO(cuStreamWriteValue64, cuStreamWriteValue64, 9000, _ptsz) \
    TWO(cuStreamWriteValue64_v2, cuStreamWriteValue64, 11070, _ptsz) \
    TWO(cuStreamWaitValue32, cuStreamWaitValue32, 8000, _ptsz) \
    TWO(cuStreamWaitValue32_v2, cuStreamWaitValue32, 11070, _ptsz) \
    TWO(cuStreamWaitValue64, cuStreamWaitValue64, 9000, _ptsz) \
    TWO(cuStreamWaitValue64_v2, cuStreamWaitValue64, 11070, _ptsz) \
    TWO(cuStreamBatchMemOp, cuStreamBatchMemOp, 8000, _ptsz) \
    TWO(cuStreamBatchMemOp_v2, cuStreamBatchMemOp, 11070, _ptsz) \
    TWO(cuLaunchHostFunc, cuLaunchHostFunc, 10000, _ptsz) \
    TWO(cuLaunchHostFunc_v2, cuLaunchHostFunc, 13010, _ptsz) \
    TWO(cuStreamAddCallback, cuStreamAddCallback, 5000, _ptsz) \
    ONE(cuGraphInstantiate, cuGraphInstantiate, 10000) \
    ONE(cuGraphInstantiate_v2, cuGraphInstantiate, 11000) \
    ONE(cuGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, 11040) \
    TWO(cuGraphInstantiateWithParams, cuGraphInstantiateWithParams, 12000, _ptsz) \
    ONE(cuGraphExecUpdate, cuGraphExecUpdate, 10020) \
    ONE(cuGraphExecUpdate_v2, cuGraphExecUpdate, 12000) \
    ONE(cuGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams, 10010) \
    ONE(cuGraphExecKernelNodeSetParams_v2, cuGraphExecKernelNodeSetParams, 12000) \
    ONE(cuGraphExecChildGraphNodeSetParams, cuGraphExecChildGraphNodeSetParams, 11010) \
    ONE(cuGraphExecHostNodeSetParams, cuGraphExecHostNodeSetParams, 10020) \
    ONE(cuGraphExecEventRecordNodeSetEvent, cuGraphExecEventRecordNodeSetEvent, 11010) \
    ONE(cuGraphExecEventWaitNodeSetEvent, cuGraphExecEventWaitNodeSetEvent, 11010) \
    ONE(cuGraphExecDestroy, cuGraphExecDestroy, 10000) \
    TWO(cuGraphLaunch, cuGraphLaunch, 10000, _ptsz) \
    ONE(cuGraphAddMemAllocNode, cuGraphAddMemAllocNode, 11040) \
    ONE(cuGraphAddMemFreeNode, cuGraphAddMemFreeNode, 11040) \
    ONE(cuGraphAddKernelNode, cuGraphAddKernelNode, 10000) \
    ONE(cuGraphAddKernelNode_v2, cuGraphAddKernelNode, 12000) \
    ONE(cuGraphKernelNodeSetParams, cuGraphKernelNodeSetParams, 10000) \
    ONE(cuGraphKernelNodeSetParams_v2, cuGraphKernelNodeSetParams, 12000) \
    ONE(cuGraphAddBatchMemOpNode, cuGraphAddBatchMemOpNode, 11070) \
    ONE(cuGraphBatchMemOpNodeSetParams, cuGraphBatchMemOpNodeSetParams, 11070) \
    ONE(cuGraphExecBatchMemOpNodeSetParams, cuGraphExecBatchMemOpNodeSetParams, 11070) \
    ONE(cuGraphAddMemcpyNode, cuGraphAddMemcpyNode, 10000) \
    ONE(cuGraphMemcpyNodeSetParams, cuGraphMemcpyNodeSetParams, 10000) \
    ONE(cuGraphExecMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams, 10020) \
    ONE(cuGraphAddMemsetNode, cuGraphAddMemsetNode, 10000) \
    ONE(cuGraphMemsetNodeSetParams, cuGraphMemsetNodeSetParams, 10000) \
    ONE(cuGraphExecMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams, 10020) \
    ONE(cuGraphAddNode, cuGraphAddNode, 12020) \
    ONE(cuGraphAddNode_v2, cuGraphAddNode, 12030) \
    ONE(cuGraphNodeSetParams, cuGraphNodeSetParams, 12020) \
    ONE(cuGraphExecNodeSetParams, cuGraphExecNodeSetParams, 12020) \
    TWO(cuMemcpy, cuMemcpy, 4000, _ptds) \
    TWO(cuMemcpyAsync, cuMemcpyAsync, 4000, _ptsz) \
    TWO(cuMemcpyPeer, cuMemcpyPeer, 4000, _ptds) \
    TWO(cuMemcpyPeerAsync, cuMemcpyPeerAsync, 4000, _ptsz) \
    TWO(cuMemcpyHtoD_v2, cuMemcpyHtoD, 3020, _ptds) \
    TWO(cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync, 3020, _ptsz) \
    TWO(cuMemcpyDtoH_v2, cuMemcpyDtoH, 3020, _ptds) \
    TWO(cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync, 3020, _ptsz) \
    TWO(cuMemcpyDtoD_v2, cuMemcpyDtoD, 3020, _ptds) \
    TWO(cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync, 3020, _ptsz) \
    TWO(cuMemcpyHtoA_v2, cuMemcpyHtoA, 3020, _ptds) \
    TWO(cuMemcpyHtoAAsync_v2, cuMemcpyHtoAAsync, 3020, _ptsz) \
    TWO(cuMemcpyAtoH_v2, cuMemcpyAtoH, 3020, _ptds) \
    TWO(cuMemcpyAtoHAsync_v2, cuMemcpyAtoHAsync, 3020, _ptsz) \
    TWO(cuMemcpy2D_v2, cuMemcpy2D, 3020, _ptds) \
    TWO(cuMemcpy2DAsync_v2, cuMemcpy2DAsync, 3020, _ptsz) \
    TWO(cuMemcpy3D_v2, cuMemcpy3D, 3020, _ptds) \
    TWO(cuMemcpy3DAsync_v2, cuMemcpy3DAsync, 3020, _ptsz) \
    TWO(cuMemcpyDtoA_v2, cuMemcpyDtoA, 3020, _ptds) \
    TWO(cuMemcpyAtoD_v2, cuMemcpyAtoD, 3020, _ptds) \
    TWO(cuMemcpy2DUnaligned_v2, cuMemcpy2DUnaligned, 3020, _ptds) \
    TWO(cuMemcpy3DPeer, cuMemcpy3DPeer, 4000, _ptds) \
    TWO(cuMemcpy3DPeerAsync, cuMemcpy3DPeerAsync, 4000, _ptsz) \
    TWO(cuMemcpyBatchAsync, cuMemcpyBatchAsync, 12080, _ptsz) \
    TWO(cuMemcpyBatchAsync_v2, cuMemcpyBatchAsync, 13000, _ptsz) \
    TWO(cuMemcpy3DBatchAsync, cuMemcpy3DBatchAsync, 12080, _ptsz) \
    TWO(cuMemcpy3DBatchAsync_v2, cuMemcpy3DBatchAsync, 13000, _ptsz) \
    TWO(cuMemcpyWithAttributesAsync, cuMemcpyWithAttributesAsync, 13020, _ptsz) \
    TWO(cuMemcpy3DWithAttributesAsync, cuMemcpy3DWithAttributesAsync, 13020, _ptsz) \
    TWO(cuMemBatchDecompressAsync, cuMemBatchDecompressAsync, 12060, _ptsz) \
    TWO(cuMemsetD8_v2, cuMemsetD8, 3020, _ptds) \
    TWO(cuMemsetD8Async, cuMemsetD8Async, 3020, _ptsz) \
    TWO(cuMemsetD16_v2, cuMemsetD16, 3020, _ptds) \
    TWO(cuMemsetD16Async, cuMemsetD16Async, 3020, _ptsz) \
    TWO(cuMemsetD32_v2, cuMemsetD32, 3020, _ptds) \
    TWO(cuMemsetD32Async, cuMemsetD32Async, 3020, _ptsz) \
    TWO(cuMemsetD2D8_v2, cuMemsetD2D8, 3020, _ptds) \
    TWO(cuMemsetD2D8Async, cuMemsetD2D8Async, 3020, _ptsz) \
    TWO(cuMemsetD2D16_v2, cuMemsetD2D16, 3020, _ptds) \
    TWO(cuMemsetD2D16Async, cuMemsetD2D16Async, 3020, _ptsz) \
    TWO(cuMemsetD2D32_v2, cuMemsetD2D32, 3020, _ptds) \
    TWO(cuMemsetD2D32Async, cuMemsetD2D32Async, 3020, _ptsz)

#define CALLED_FUNCTIONS(ONE) \
    ONE(cuCtxFromGreenCtx) \
    ONE(cuCtxGetCurrent) \
    ONE(cuCtxGetDevice) \
    ONE(cuCtxGetFlags) \
    ONE(cuCtxPopCurrent_v2) \
    ONE(cuCtxPushCurrent_v2) \
    ONE(cuCtxSynchronize) \
    ONE(cuDeviceGetCount) \
    ONE(cuDeviceGetDefaultMemPool) \
    ONE(cuDeviceGetMemPool) \
    ONE(cuDevicePrimaryCtxRetain) \
    ONE(cuDriverGetVersion) \
    ONE(cuEventCreate) \
    ONE(cuEventDestroy_v2) \
    ONE(cuEventElapsedTime) \
    ONE(cuEventQuery) \
    ONE(cuEventRecord) \
    ONE(cuFuncGetAttribute) \
    ONE(cuFuncGetName) \
    ONE(cuFuncGetParamInfo) \
    ONE(cuFuncLoad) \
    ONE(cuFuncSetAttribute) \
    ONE(cuGraphChildGraphNodeGetGraph) \
    ONE(cuGraphClone) \
    ONE(cuGraphDestroy) \
    ONE(cuGraphEventRecordNodeSetEvent) \
    ONE(cuGraphEventWaitNodeSetEvent) \
    ONE(cuGraphGetNodes) \
    ONE(cuGraphHostNodeSetParams) \
    ONE(cuGraphKernelNodeGetParams) \
    ONE(cuGraphKernelNodeGetParams_v2) \
    ONE(cuGraphNodeFindInClone) \
    ONE(cuGraphNodeGetType) \
    ONE(cuGraphRetainUserObject) \
    ONE(cuKernelGetName) \
    ONE(cuKernelGetParamInfo) \
    ONE(cuMemHostAlloc) \
    ONE(cuModuleEnumerateFunctions) \
    ONE(cuModuleGetFunctionCount) \
    ONE(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    ONE(cuStreamCreate) \
    ONE(cuStreamGetCaptureInfo_v2) \
    ONE(cuStreamGetCtx) \
    ONE(cuStreamGetId) \
    ONE(cuStreamIsCapturing) \
    ONE(cuStreamSynchronize) \
    ONE(cuStreamWaitEvent) \
    ONE(cuThreadExchangeStreamCaptureMode) \
    ONE(cuUserObjectCreate)
/* clang-format on */

#endif
