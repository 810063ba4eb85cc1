#include "replay/replay.h"

#include <ferry/detail/table.h>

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
        error = error ? error : source_walk(source, "looking ahead", NULL, belady);
        belady_stop_looking(belady);
    }
    error = error ? error : source_walk(source, evict->policy->name, device, belady);
    *counts = device_counts(device);
    device_close(device);
    return error;
}
