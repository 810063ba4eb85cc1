/*
 * Plain launches: Ferry's pointers in kernels and libraries that know nothing of ferry/device.h.
 *
 *     if (ferry_plain_begin(&x, sizeof x, 0) == 0) {
 *         cublasSscal(handle, count, &factor, x, 1);
 *         ferry_plain_end(NULL);
 *     }
 *
 * What fits is mapped in device memory, and the rest from the host. Any CUDA synchronisation is
 * then enough before the CPU reads the results.
 */
#ifndef FERRY_PLAIN_H
#define FERRY_PLAIN_H

#include <ferry/ferry.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Maps everything from the host, for work that the CPU takes part in, such as a host function. */
#define FERRY_PLAIN_ON_HOST 1U

/*
 * Makes all of Ferry's memory reachable by the work that this thread submits next. `args` may be
 * NULL; the allocations that its pointers lead to get device memory first. The work must not use
 * memory that is allocated later, unless another call covers it: brackets nest. Until the end of
 * the outermost, the thread must not touch managed memory or wait for Ferry.
 *
 * Fails with -ENOTSUP if the GPU lacks CUDA's virtual memory API. On the emulated device the memory
 * stays on the host, where ordinary code plays the kernel.
 */
FERRY_API int ferry_plain_begin(const void *args, size_t args_size, unsigned flags);

#define FERRY_PLAIN_MAX_RANGES 64

typedef struct ferry_plain_range {
    const void *start; /* the range is ignored if this is not Ferry's, or if its size is 0 */
    size_t size;
    ferry_access access;
    unsigned passes; /* about how often the work goes through it; from 2 on it is worth copying */
} ferry_plain_range;

/*
 * As ferry_plain_begin, on a promise: the work uses none of Ferry's memory outside these ranges,
 * and writes only those with FERRY_WRITE. Ferry then copies them in while earlier work still runs.
 * Breaking the promise can crash the kernel or lose its writes; FERRY_TRUST_ARGUMENTS=check looks
 * for that. The promise covers launches in nested brackets too.
 */
FERRY_API int ferry_plain_begin_ranges(const ferry_plain_range *ranges, size_t count,
                                       unsigned flags);

/*
 * Takes the CUstream or cudaStream_t that got the work, which must not be capturing a graph. If
 * that is not in the primary context, call ferry_sync before destroying its context.
 */
FERRY_API int ferry_plain_end(void *cuda_stream);

/* The CUDA stream behind one of Ferry's, so that plain work can be ordered with the rest. */
FERRY_API int ferry_stream_get_cuda(ferry_stream *stream, void **cuda_stream);

/* Whether the address is in Ferry's arena. It takes no lock, and does not start the runtime. */
FERRY_API int ferry_owns(const void *ptr);

#ifdef __cplusplus
}
#endif

#endif
