/*
 * Copies and fills of Ferry's memory. To the driver that memory is a patchwork of mappings, so they
 * are done by kernels, as plain launches on the caller's stream.
 */
#ifndef INTERPOSER_TRANSFER_H
#define INTERPOSER_TRANSFER_H

#include "interposer/driver.h"
#include "interposer/transfer_kernels.h"
#include "interposer/transfer_module.h"

/* The address on the `src` or `dst` side of a 2D or 3D copy; 0 for an array. */
#define COPY_ADDRESS(copy, side)                                                                   \
    ((copy)->side##MemoryType == CU_MEMORYTYPE_ARRAY  ? 0                                          \
     : (copy)->side##MemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)(copy)->side##Host            \
                                                      : (copy)->side##Device)

#define HAS_ARRAY(copy)                                                                            \
    (copy->dstMemoryType == CU_MEMORYTYPE_ARRAY || copy->srcMemoryType == CU_MEMORYTYPE_ARRAY)
#define STRIDED(copy, side, z, rows)                                                               \
    strided_at(COPY_ADDRESS(copy, side), copy->side##Pitch, rows, copy->side##XInBytes,            \
               copy->side##Y, z)

static inline struct strided strided_at(CUdeviceptr base, size_t pitch, size_t rows, size_t x,
                                        size_t y, size_t z)
{
    return (struct strided){base + x + (y + z * rows) * pitch, pitch, rows * pitch};
}

#define VOLUME(copy)                                                                               \
    ((struct transfer){.to = STRIDED(copy, dst, copy->dstZ, copy->dstHeight),                      \
                       .from = STRIDED(copy, src, copy->srcZ, copy->srcHeight),                    \
                       .width = copy->WidthInBytes,                                                \
                       .height = copy->Height,                                                     \
                       .depth = copy->Depth})

enum transfer_mode {
    TRANSFER_ASYNC,
    TRANSFER_SYNC
};

/* Gives back what lives in the context. */
void transfer_release(void);

/* Both choose the unit themselves. */
CUresult transfer_copy(struct transfer work, CUstream stream, enum transfer_mode mode);
CUresult transfer_fill(struct transfer work, CUstream stream, enum transfer_mode mode);

/* Takes the parameters of a memset, with `width` in elements. */
CUresult transfer_of_fill(struct transfer *work, CUdeviceptr to, size_t pitch, uint32_t value,
                          size_t element_size, size_t width, size_t height);
/* Completes the work, and gives a graph's node the kernel and the shape that do it. */
CUresult transfer_describe(enum operation operation, struct transfer *work,
                           CUDA_KERNEL_NODE_PARAMS *node);

#endif
