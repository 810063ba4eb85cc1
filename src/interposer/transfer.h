/*
 * Copies and fills of Ferry's memory. To the driver that memory is a patchwork of mappings, so they
 * are done by kernels, as plain launches on the caller's stream.
 */
#ifndef INTERPOSER_TRANSFER_H
#define INTERPOSER_TRANSFER_H

#include "interposer/driver.h"
#include "interposer/transfer_kernels.h"

/* The address on the `src` or `dst` side of a 2D or 3D copy; 0 for an array. */
#define COPY_ADDRESS(copy, side)                                                                   \
    ((copy)->side##MemoryType == CU_MEMORYTYPE_ARRAY  ? 0                                          \
     : (copy)->side##MemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)(copy)->side##Host            \
                                                      : (copy)->side##Device)

enum transfer_mode {
    TRANSFER_ASYNC,
    TRANSFER_SYNC
};

/* Gives back what lives in the context. */
void transfer_release(void);

/* Both choose the unit themselves. */
CUresult transfer_copy(struct transfer work, CUstream stream, enum transfer_mode mode);
CUresult transfer_fill(struct transfer work, CUstream stream, enum transfer_mode mode);

#endif
