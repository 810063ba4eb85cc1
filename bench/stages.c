/* A loop of plain launches, each of which reads its own part of one allocation many times. */
#include "bench.h"

#include <ferry/plain.h>

#include <stdio.h>

#define STAGES 12
#define STAGES_IN_BUDGET 8
#define READS 16

struct loop {
    struct bench *bench;
    size_t stage_size;
    uint32_t *data; /* Ferry's allocation, or the baseline's device memory */
};

typedef void pass_function(const struct loop *loop);

static struct reread_args args_for(const struct loop *loop, size_t stage)
{
    return (struct reread_args){loop->data + stage * loop->stage_size / sizeof *loop->data,
                                loop->stage_size, loop->bench->sums, READS};
}

static void pass_with_ferry(const struct loop *loop)
{
    struct bench *bench = loop->bench;
    for (size_t stage = 0; stage < STAGES; stage++) {
        const struct reread_args args = args_for(loop, stage);
        check(ferry_plain_begin(&args, sizeof args, 0));
        raw_launch(bench, 0, &sum_repeatedly_raw, &args);
        check(ferry_plain_end(bench->backend->ops->native_queue(bench->queues[0])));
    }
}

static void pass_with_named_ranges(const struct loop *loop)
{
    struct bench *bench = loop->bench;
    for (size_t stage = 0; stage < STAGES; stage++) {
        const struct reread_args args = args_for(loop, stage);
        const ferry_plain_range range = {args.data, args.size, FERRY_READ, READS};
        check(ferry_plain_begin_ranges(&range, 1, 0));
        raw_launch(bench, 0, &sum_repeatedly_raw, &args);
        check(ferry_plain_end(bench->backend->ops->native_queue(bench->queues[0])));
    }
}

/* All but the last place in device memory keep their stages. The others take turns in that one. */
static void pass_by_hand(const struct loop *loop)
{
    struct bench *bench = loop->bench;
    for (size_t stage = 0; stage < STAGES; stage++) {
        const struct reread_args args = args_for(loop, MIN(stage, STAGES_IN_BUDGET - 1));
        if (stage >= STAGES_IN_BUDGET - 1)
            raw_copy(bench, 0, args.data, (char *)bench->pinned + stage * args.size, args.size);
        raw_launch(bench, 0, &sum_repeatedly_raw, &args);
    }
}

/* Its copies alone, which is what it would take if they hid every kernel. */
static void pass_of_copies(const struct loop *loop)
{
    for (size_t stage = STAGES_IN_BUDGET - 1; stage < STAGES; stage++)
        raw_copy(loop->bench, 0, loop->data, (char *)loop->bench->pinned + stage * loop->stage_size,
                 loop->stage_size);
}

static size_t free_device_memory(const struct bench *bench)
{
    struct backend *backend;
    check(bench->backend->ops->open(&backend, &(struct backend_options){0}));
    const size_t bytes = backend->free_bytes;
    backend->ops->close(backend);
    return bytes;
}

/* Returns the milliseconds of a pass. `free_before` is from before the side took any memory. */
static double measure(const struct loop *loop, pass_function *pass, const char *side,
                      size_t free_before)
{
    double times[WARM_PASSES + SAMPLES];
    size_t least_free = free_before;
    for (size_t index = 0; index < LENGTH(times); index++) {
        const uint64_t start = os_now();
        pass(loop);
        raw_wait(loop->bench, 0);
        times[index] = seconds_since(start) * 1e3;
        const size_t free_now = free_device_memory(loop->bench);
        least_free = MIN(least_free, free_now);
    }
    (void)fprintf(stderr, "plain-stages, %s: peak VRAM %zu MiB; first passes %.1f, %.1f, %.1f ms\n",
                  side, (free_before - least_free) / MIB, times[0], times[1], times[2]);
    return median(times + WARM_PASSES);
}

static struct result compare(struct bench *bench, pass_function *with_ferry, pass_function *by_hand)
{
    if (!bench->has_gpu)
        return skipped(NO_GPU);
    const struct backend_ops *ops = bench->backend->ops;
    struct loop loop = {bench, round_down(bench->budget / STAGES_IN_BUDGET, TILE_BYTES), NULL};
    const size_t size = STAGES * loop.stage_size;
    const uint32_t expected = (WARM_PASSES + SAMPLES) * (2 * READS - 1) * pattern_sum(size);

    check(ferry_shutdown());
    size_t free_before = free_device_memory(bench);
    check(ops->allocate_device(bench->backend, bench->budget, (void **)&loop.data));
    raw_copy(bench, 0, loop.data, bench->pinned, (STAGES_IN_BUDGET - 1) * loop.stage_size);
    const double baseline = measure(&loop, by_hand, "by hand", free_before);
    bool correct = take_sum(bench) == (by_hand == pass_of_copies ? 0 : expected);
    ops->free_device(bench->backend, loop.data, bench->budget);

    free_before = free_device_memory(bench);
    loop.data = allocate_filled(size);
    const double ours = measure(&loop, with_ferry, "Ferry", free_before);
    correct &= take_sum(bench) == expected;
    check(ferry_free(loop.data));
    return measured(ours, baseline, correct);
}

struct result row_plain_stages(struct bench *bench)
{
    return compare(bench, pass_with_ferry, pass_by_hand);
}

struct result row_plain_stages_named(struct bench *bench)
{
    return compare(bench, pass_with_named_ranges, pass_of_copies);
}
