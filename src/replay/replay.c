#include "replay/replay.h"

#include "base/error.h"
#include "base/host_memory.h"
#include "base/os.h"
#include "base/size.h"
#include "trace/reader.h"

#include <ferry/detail/table.h>

#include <errno.h>

/* What the pager needs for a block. The program that recorded a trace needed no less. */
#define BYTES_PER_BLOCK ((size_t)80)

/* A few bytes can declare a vast allocation, and the kernel refuses none of the memory for it. */
static int check_size(const struct source *source)
{
    const size_t memory = MIN(host_memory_usable(), os_limit(RLIMIT_AS));
    if (source->blocks <= memory / BYTES_PER_BLOCK)
        return 0;
    return error_set(EFBIG, "%.300s is too large to replay: its %u blocks need %s, and %s %s",
                     source->input.name, source->blocks,
                     size_format(source->blocks * BYTES_PER_BLOCK).text,
                     memory < host_memory_usable() ? "ulimit -v allows" : "the memory here is",
                     size_format(memory).text);
}

int source_open(struct source *source, const char *path, size_t text_block_size, bool prefetching)
{
    *source =
        (struct source){.block_size = text_block_size, .layout = layout_empty(text_block_size)};
    int error = input_open(&source->input, path);
    if (error)
        return error;
    source->is_trace = trace_is_next(source->input.file);
    error =
        source->is_trace ? source_survey_trace(source) : source_survey_text(source, prefetching);
    return error ? error : check_size(source);
}

void source_close(struct source *source)
{
    input_close(&source->input);
    layout_destroy(&source->layout);
}

static int walk(struct source *source, const char *task, struct device *device,
                struct belady *belady)
{
    source->input.task = task;
    const int error = input_rewind(&source->input);
    if (error)
        return error;
    return (source->is_trace ? source_walk_trace : source_walk_text)(source, device, belady);
}

int replay_run(struct source *source, uint32_t frames, const struct policy_choice *evict,
               const struct policy_choice *prefetch, struct device_counts *counts)
{
    const struct device_config config = {
        .block_size = source->block_size,
        .blocks = source->blocks,
        /* Each costs memory, and beyond both of these, one more changes nothing. */
        .frames = MIN(frames, MAX(source->blocks, FERRY_MAX_FRAMES)),
        .policies = {[FERRY_POLICY_EVICT] = *evict, [FERRY_POLICY_PREFETCH] = *prefetch},
    };
    struct device *device;
    struct belady *belady = NULL;
    int error = device_open(&config, &device);
    if (error)
        return error;
    if (evict->policy == &belady_policy) {
        belady = device_policy_state(device, FERRY_POLICY_EVICT);
        error = belady_start_looking(belady, source->fates);
        error = error ? error : walk(source, "looking ahead", NULL, belady);
        belady_stop_looking(belady);
    }
    error = error ? error : walk(source, evict->policy->name, device, belady);
    *counts = device_counts(device);
    device_close(device);
    return error;
}
