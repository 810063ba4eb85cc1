/* From allocation to result: what it costs to use data once, with nothing pinned beforehand. */
#include "bench.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static double time_ferry(struct bench *bench, size_t size)
{
    /* A new runtime has touched and pinned no host memory. */
    bench_restart(bench);
    const uint64_t start = os_now();
    const struct scan_args args = {allocate_filled(size), size, bench->sums};
    check(ferry_launch(&sum_by_span, MOST_THREADS, &args, NULL));
    check(ferry_sync());
    const double seconds = seconds_since(start);
    check(ferry_free(args.data));
    return seconds;
}

/* Huge pages that the filling threads touch first are ready sooner than cuMemHostAlloc's. */
static double time_by_hand(struct bench *bench, size_t size)
{
    struct backend *backend = bench->backend;
    const uint64_t start = os_now();
    uint32_t *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        die("cannot allocate the baseline's data: %s", strerror(errno));
    madvise(data, size, MADV_HUGEPAGE);
    fill_with_pattern(data, size);
    check(backend->ops->pin ? backend->ops->pin(backend, data, size) : 0);
    raw_copy(bench, 0, bench->raw, data, size);
    raw_launch(bench, 0, &sum_by_span_raw, &(struct scan_args){bench->raw, size, bench->sums});
    raw_wait(bench, 0);
    const double seconds = seconds_since(start);
    if (backend->ops->pin)
        backend->ops->unpin(backend, data);
    munmap(data, size);
    return seconds;
}

struct result row_cold_scan_fresh(struct bench *bench)
{
    const size_t size = bench->budget / 4;
    const uint32_t expected = pattern_sum(size);
    double ours[SAMPLES];
    double baseline[SAMPLES];
    bool correct = true;
    for (int sample = 0; sample < SAMPLES; sample++) {
        ours[sample] = 1e3 * time_ferry(bench, size);
        correct &= take_sum(bench) == expected;
        baseline[sample] = 1e3 * time_by_hand(bench, size);
        correct &= take_sum(bench) == expected;
    }
    return measured(median(ours), median(baseline), correct);
}
