/* Each kernel has a twin that does the same work through a raw device pointer. */
#ifndef BENCH_KERNELS_H
#define BENCH_KERNELS_H

#include <ferry/ferry.h>

/* More threads than any device runs at once. */
#define MOST_THREADS (1U << 19)
#define TILE_BYTES 8192U

struct scan_args {
    uint32_t *data;
    size_t size;    /* in bytes: a whole number of tiles */
    uint32_t *sums; /* device memory, with a word for each thread to add to */
};

FERRY_DECLARE_KERNEL(sum_by_span);
FERRY_DECLARE_KERNEL(sum_by_span_raw);
FERRY_DECLARE_KERNEL(sum_by_element);
FERRY_DECLARE_KERNEL(sum_by_element_raw);
FERRY_DECLARE_KERNEL(increment_by_span);
FERRY_DECLARE_KERNEL(increment_by_span_raw);

struct reread_args {
    uint32_t *data;
    size_t size;
    uint32_t *sums;
    size_t reads;
};

/* Goes through the data so many times. It adds the data's sum, times 2 * reads - 1. */
FERRY_DECLARE_KERNEL(sum_repeatedly_raw);

struct probe_args {
    const uint32_t *data;
    size_t count, stride; /* in words */
    uint32_t *sums;
};

/* One thread reads every stride-th word, backwards so that no prefetcher helps, one at a time. */
FERRY_DECLARE_KERNEL(probe);

#endif
