/* What CUDA 13.1 and 13.2 added, so that a build with older headers still wraps it. */
#ifndef INTERPOSER_NEWER_CUDA_H
#define INTERPOSER_NEWER_CUDA_H

#include <cuda.h>

/* Newer headers declare these too, and the compiler then checks that the two agree. */
/* NOLINTBEGIN(readability-redundant-declaration) */
CUresult cuLaunchHostFunc_v2(CUstream stream, CUhostFn function, void *data, unsigned mode);
CUresult cuMemcpyWithAttributesAsync(CUdeviceptr to, CUdeviceptr from, size_t size,
                                     CUmemcpyAttributes *attributes, CUstream stream);
CUresult cuMemcpy3DWithAttributesAsync(CUDA_MEMCPY3D_BATCH_OP *copy, unsigned long long flags,
                                       CUstream stream);
CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle group, CUdevice device, size_t offset,
                                CUdeviceptr start, size_t size, unsigned long long flags);
__typeof__(cuLaunchHostFunc_v2) cuLaunchHostFunc_v2_ptsz;
__typeof__(cuMemcpyWithAttributesAsync) cuMemcpyWithAttributesAsync_ptsz;
__typeof__(cuMemcpy3DWithAttributesAsync) cuMemcpy3DWithAttributesAsync_ptsz;
/* NOLINTEND(readability-redundant-declaration) */

/* A member of CUstreamBatchMemOpParams. */
#define STREAM_REDUCTION 8
struct stream_reduction {
    unsigned operation, flags, reduction, data_type;
    CUdeviceptr address;
};

#endif
