/* Updating 1.5 times the budget again and again, against pipelines that are written by hand. */
#include "bench.h"
#include "workloads/workload.h"

#include <stdio.h>

#define PASSES (WARM_PASSES + SAMPLES)

/* How a baseline treats bench->pinned. Its buffers and its resident part share the budget. */
struct pipeline {
    size_t resident; /* this much of the start stays in device memory */
    size_t chunk;    /* the rest is copied in such pieces, or updated over the link if this is 0 */
};

static size_t data_size(const struct bench *bench)
{
    return bench->budget / 2 * 3;
}

static uint32_t *at_byte(uint32_t *data, size_t offset)
{
    return data + offset / sizeof *data;
}

static void increment(struct bench *bench, int queue, uint32_t *data, size_t size)
{
    if (size)
        raw_launch(bench, queue, &increment_by_span_raw, &(struct scan_args){data, size, NULL});
}

/* Each chunk goes in, is updated and comes out, on queues that take turns. */
static void stream_both_ways(struct bench *bench, struct pipeline pipeline)
{
    const size_t size = data_size(bench);
    const size_t chunks = (size - pipeline.resident + pipeline.chunk - 1) / pipeline.chunk;
    const size_t tiles = pipeline.resident / TILE_BYTES;
    for (size_t index = 0; index < chunks; index++) {
        const int queue = (int)(index % BASELINE_QUEUES);
        const size_t offset = pipeline.resident + index * pipeline.chunk;
        const size_t length = MIN(pipeline.chunk, size - offset);
        uint32_t *buffer = at_byte(bench->raw, pipeline.resident + (size_t)queue * pipeline.chunk);
        raw_copy(bench, queue, buffer, at_byte(bench->pinned, offset), length);
        increment(bench, queue, buffer, length);
        raw_copy(bench, queue, at_byte(bench->pinned, offset), buffer, length);

        /* The resident part is updated a slice at a time, so that the link never waits for it. */
        const size_t first = tiles * index / chunks * TILE_BYTES;
        const size_t end = tiles * (index + 1) / chunks * TILE_BYTES;
        increment(bench, queue, at_byte(bench->raw, first), end - first);
    }
}

static void update_by_hand(struct bench *bench, struct pipeline pipeline)
{
    if (pipeline.chunk) {
        stream_both_ways(bench, pipeline);
    } else {
        increment(bench, 0, at_byte(bench->pinned, pipeline.resident),
                  data_size(bench) - pipeline.resident);
        increment(bench, 1, bench->raw, pipeline.resident);
    }
    for (int queue = 0; queue < BASELINE_QUEUES; queue++)
        raw_wait(bench, queue);
}

static void copy_and_wait(struct bench *bench, void *to, const void *from, size_t size)
{
    if (size)
        raw_copy(bench, 0, to, from, size);
    raw_wait(bench, 0);
}

static double time_by_hand(struct bench *bench, struct pipeline pipeline)
{
    double speeds[PASSES];
    copy_and_wait(bench, bench->raw, bench->pinned, pipeline.resident);
    for (int pass = 0; pass < PASSES; pass++) {
        const uint64_t start = os_now();
        update_by_hand(bench, pipeline);
        speeds[pass] = gigabytes_per_second(data_size(bench), start);
    }
    copy_and_wait(bench, bench->pinned, bench->raw, pipeline.resident);
    return median(speeds + WARM_PASSES);
}

static double time_ferry(const struct scan_args *args)
{
    double speeds[PASSES];
    for (int pass = 0; pass < PASSES; pass++) {
        const uint64_t start = os_now();
        check(ferry_launch(&increment_by_span, MOST_THREADS, args, NULL));
        check(ferry_sync());
        speeds[pass] = gigabytes_per_second(args->size, start);
    }
    return median(speeds + WARM_PASSES);
}

struct increments {
    const uint32_t *data;
    uint32_t times;
};

static uint32_t part_differs(const void *context, size_t first, size_t end)
{
    const struct increments expected = *(const struct increments *)context;
    uint32_t differences = 0;
    for (size_t index = first; index < end; index++)
        differences |= expected.data[index] ^ (pattern(index) + expected.times);
    return differences != 0;
}

static bool was_incremented(const uint32_t *data, size_t size, size_t times)
{
    return !sum_in_parts(size / sizeof *data, part_differs,
                         &(struct increments){data, (uint32_t)times});
}

/* The baseline is whichever pipeline is quickest. */
static struct result against_pipelines(struct bench *bench, const struct pipeline *pipelines,
                                       size_t count)
{
    const size_t size = data_size(bench);
    const struct scan_args args = {allocate_filled(size), size, NULL};
    const double ours = time_ferry(&args);
    double baseline = 0;
    for (size_t index = 0; index < count; index++) {
        const double speed = time_by_hand(bench, pipelines[index]);
        (void)fprintf(stderr, "by hand, %zu MiB resident, chunks of %zu KiB: %.2f GB/s\n",
                      pipelines[index].resident / MIB, pipelines[index].chunk / KIB, speed);
        baseline = MAX(baseline, speed);
    }
    const bool correct = was_incremented(args.data, size, PASSES) &&
                         was_incremented(bench->pinned, size, count * PASSES);
    fill_with_pattern(bench->pinned, size);
    check(ferry_free(args.data));
    return measured(ours, baseline, correct);
}

static struct pipeline streaming(const struct bench *bench, size_t chunks_in_budget)
{
    return (struct pipeline){0, round_up(bench->budget / chunks_in_budget, TILE_BYTES)};
}

static struct pipeline split(const struct bench *bench, size_t chunks_in_budget)
{
    const size_t chunk = streaming(bench, chunks_in_budget).chunk;
    return (struct pipeline){bench->budget - BASELINE_QUEUES * chunk, chunk};
}

struct result row_cyclic_update(struct bench *bench)
{
    const struct pipeline pipelines[] = {streaming(bench, 32), streaming(bench, 128),
                                         streaming(bench, 512)};
    return against_pipelines(bench, pipelines, LENGTH(pipelines));
}

struct result row_cyclic_update_split(struct bench *bench)
{
    const struct pipeline pipelines[] = {
        split(bench, 128), split(bench, 256), split(bench, 512), {.resident = bench->budget}};
    return against_pipelines(bench, pipelines, LENGTH(pipelines));
}
