/* The rows that are measured in GB/s. */
#include "bench.h"
#include "trace/record.h"

#include <ferry/plain.h>

#include <unistd.h>

#define RESIDENT_PASSES 10
#define FIRST_OVER_BUDGET (128 * MIB)

/* A kernel that takes raw pointers is given Ferry's in a plain launch. */
static void launch(struct bench *bench, const ferry_kernel *kernel, const struct scan_args *args)
{
    if (kernel != &sum_by_span_raw) {
        check(ferry_launch(kernel, MOST_THREADS, args, NULL));
        return;
    }
    check(ferry_plain_begin(args, sizeof *args, 0));
    raw_launch(bench, 0, kernel, args);
    check(ferry_plain_end(bench->backend->ops->native_queue(bench->queues[0])));
}

static double scan(struct bench *bench, const ferry_kernel *kernel, const struct scan_args *args,
                   int passes)
{
    const uint64_t start = os_now();
    for (int pass = 0; pass < passes; pass++)
        launch(bench, kernel, args);
    check(ferry_sync());
    return gigabytes_per_second(args->size * (size_t)passes, start);
}

static double raw_scan(struct bench *bench, const ferry_kernel *kernel, int passes)
{
    const struct scan_args args = {bench->raw, bench->budget, bench->sums};
    const uint64_t start = os_now();
    for (int pass = 0; pass < passes; pass++)
        raw_launch(bench, 0, kernel, &args);
    raw_wait(bench, 0);
    return gigabytes_per_second(args.size * (size_t)passes, start);
}

/* One large pinned copy. */
static double link_speed(struct bench *bench)
{
    const uint64_t start = os_now();
    raw_copy(bench, 0, bench->raw, bench->pinned, bench->budget);
    raw_wait(bench, 0);
    return gigabytes_per_second(bench->budget, start);
}

/* ---- Data that fits ---- */

static struct result resident(struct bench *bench, const ferry_kernel *kernel,
                              const ferry_kernel *raw_kernel)
{
    const struct scan_args args = {allocate_filled(bench->budget), bench->budget, bench->sums};
    double ours[SAMPLES];
    double baseline[SAMPLES];
    link_speed(bench);
    scan(bench, kernel, &args, WARM_PASSES);
    raw_scan(bench, raw_kernel, WARM_PASSES);
    for (int sample = 0; sample < SAMPLES; sample++) {
        ours[sample] = scan(bench, kernel, &args, RESIDENT_PASSES);
        baseline[sample] = raw_scan(bench, raw_kernel, RESIDENT_PASSES);
    }
    const uint32_t passes = 2 * (WARM_PASSES + SAMPLES * RESIDENT_PASSES);
    check(ferry_free(args.data));
    /* One pass more makes the count odd, so that no bit of the sum is lost to the multiple. */
    raw_scan(bench, raw_kernel, 1);
    return measured(median(ours), median(baseline),
                    take_sum(bench) == (passes + 1) * pattern_sum(args.size));
}

struct result row_resident_span(struct bench *bench)
{
    return resident(bench, &sum_by_span, &sum_by_span_raw);
}

struct result row_resident_element(struct bench *bench)
{
    return resident(bench, &sum_by_element, &sum_by_element_raw);
}

struct result row_plain_resident(struct bench *bench)
{
    return bench->has_gpu ? resident(bench, &sum_by_span_raw, &sum_by_span_raw) : skipped(NO_GPU);
}

static struct result cold(struct bench *bench, const ferry_kernel *kernel, size_t size)
{
    struct scan_args args = {NULL, size, bench->sums};
    const uint32_t expected = pattern_sum(args.size);
    double ours[SAMPLES];
    double baseline[SAMPLES];
    bool correct = true;
    for (int sample = 0; sample < SAMPLES; sample++) {
        /* Or the mappings that the last plain launch made would spare this one its work. */
        if (kernel == &sum_by_span_raw)
            bench_restart(bench);
        if (kernel == &sum_by_span_raw || sample == 0)
            args.data = allocate_filled(args.size);
        make_cold(args.data, args.size);
        baseline[sample] = link_speed(bench);
        ours[sample] = scan(bench, kernel, &args, 1);
        correct &= take_sum(bench) == expected && resident_bytes(args.data, args.size) == args.size;
    }
    check(ferry_free(args.data));
    return measured(median(ours), median(baseline), correct);
}

struct result row_cold_scan(struct bench *bench)
{
    return cold(bench, &sum_by_span, bench->budget);
}

/* In milliseconds, so that the ratio is the cost. */
struct result row_trace_cost(struct bench *bench)
{
    const struct scratch_file trace = open_scratch_file();
    bench_configure(bench, "trace", trace.path);
    const struct result with = row_cold_scan(bench);
    bench_configure(bench, "trace", "");
    const struct result without = row_cold_scan(bench);
    bench_configure(bench, "trace", NULL);

    /* Every block that moved has left at least one record. */
    const size_t least = SAMPLES * bench->budget / bench->device.block_size;
    const bool traced =
        lseek(trace.descriptor, 0, SEEK_END) >= (off_t)(least * sizeof(struct trace_record));
    close(trace.descriptor);
    const double megabytes = (double)bench->budget / 1e6;
    return measured(megabytes / with.ours, megabytes / without.ours,
                    with.correct && without.correct && traced);
}

struct result row_plain_cold(struct bench *bench)
{
    return bench->has_gpu ? cold(bench, &sum_by_span_raw, bench->budget / 4) : skipped(NO_GPU);
}

/* In milliseconds. The launch follows the CPU's last write at once, in a new runtime. */
struct result row_plain_first_over(struct bench *bench)
{
    if (!bench->has_gpu)
        return skipped(NO_GPU);
    const size_t usual_budget = bench->budget;
    const size_t budget = MIN(usual_budget, FIRST_OVER_BUDGET);
    const struct scan_args zero_copy = {bench->pinned, budget / 2 * 3, bench->sums};
    const uint32_t expected = pattern_sum(zero_copy.size);
    double ours[SAMPLES];
    double baseline[SAMPLES];
    bool correct = true;
    for (int sample = 0; sample < SAMPLES; sample++) {
        bench_configure_size(bench, "budget", budget);
        uint64_t start = os_now();
        raw_launch(bench, 0, &sum_by_span_raw, &zero_copy);
        raw_wait(bench, 0);
        baseline[sample] = seconds_since(start) * 1e3;
        correct &= take_sum(bench) == expected;

        const struct scan_args args = {allocate_filled(zero_copy.size), zero_copy.size,
                                       bench->sums};
        start = os_now();
        scan(bench, &sum_by_span_raw, &args, 1);
        ours[sample] = seconds_since(start) * 1e3;
        correct &= take_sum(bench) == expected;
    }
    bench_configure_size(bench, "budget", usual_budget);
    return measured(median(ours), median(baseline), correct);
}

/* ---- Loops over 1.5 times the budget ---- */

static struct scan_args oversized(const struct bench *bench)
{
    const size_t size = bench->budget / 2 * 3;
    return (struct scan_args){allocate_filled(size), size, bench->sums};
}

static struct result cyclic_read(struct bench *bench, const ferry_kernel *kernel)
{
    const struct scan_args args = oversized(bench);
    double ours[SAMPLES];
    double baseline[SAMPLES];
    scan(bench, kernel, &args, WARM_PASSES);
    for (int sample = 0; sample < SAMPLES; sample++) {
        ours[sample] = scan(bench, kernel, &args, 1);
        baseline[sample] = link_speed(bench);
    }
    check(ferry_free(args.data));
    return measured(median(ours), median(baseline),
                    take_sum(bench) == (WARM_PASSES + SAMPLES) * pattern_sum(args.size));
}

struct result row_cyclic_read(struct bench *bench)
{
    return cyclic_read(bench, &sum_by_span);
}

struct result row_cyclic_element(struct bench *bench)
{
    return cyclic_read(bench, &sum_by_element);
}

struct result row_plain_cyclic_read(struct bench *bench)
{
    return bench->has_gpu ? cyclic_read(bench, &sum_by_span_raw) : skipped(NO_GPU);
}

/* ---- Reading results on the CPU ---- */

__attribute__((noinline)) static uint32_t sum_on_cpu(const uint32_t *data, size_t size)
{
    uint32_t sum = 0;
    for (size_t index = 0; index < size / sizeof *data; index++)
        sum += data[index];
    return sum;
}

struct result row_cpu_readback(struct bench *bench)
{
    const size_t size = bench->budget / 2;
    const struct scan_args args = {allocate_filled(size), size, NULL};
    const struct scan_args raw_args = {bench->raw, size, NULL};
    uint32_t expected = pattern_sum(size);
    double ours[SAMPLES];
    double baseline[SAMPLES];
    bool correct = true;
    link_speed(bench);
    for (int sample = 0; sample < SAMPLES; sample++) {
        expected += (uint32_t)(size / sizeof expected);
        scan(bench, &increment_by_span, &args, 1);
        uint64_t start = os_now();
        correct &= sum_on_cpu(args.data, size) == expected;
        ours[sample] = gigabytes_per_second(size, start);

        raw_launch(bench, 0, &increment_by_span_raw, &raw_args);
        raw_wait(bench, 0);
        start = os_now();
        raw_copy(bench, 0, bench->pinned, bench->raw, size);
        raw_wait(bench, 0);
        correct &= sum_on_cpu(bench->pinned, size) == expected;
        baseline[sample] = gigabytes_per_second(size, start);
    }
    fill_with_pattern(bench->pinned, size);
    check(ferry_free(args.data));
    return measured(median(ours), median(baseline), correct);
}
