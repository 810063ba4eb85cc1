#include "replay/replay.h"

#include "replay/belady.h"

#include <ferry/detail/table.h>

struct player {
    struct device *device;
    void *belady;  /* its state, if it is the policy */
    uint64_t time; /* the latest of any step */
};

static void play(void *context, const struct replay_step *step)
{
    struct player *player = context;
    struct device *device = player->device;
    if (player->belady)
        belady_step(player->belady, step);
    if (step->time > player->time) {
        device_pass_time(device, step->time - player->time);
        player->time = step->time;
    }
    switch (step->kind) {
    case STEP_ALLOCATE:
        (step->resizes ? device_extend : device_allocate)(device, step->block, step->end);
        break;
    case STEP_FREE:
        (step->resizes ? device_free_from : device_free)(device, step->block);
        break;
    case STEP_LAUNCH:
        device_launch(device, step->info);
        break;
    case STEP_LAUNCH_END:
        device_end_launches(device, step->later_launches);
        break;
    case STEP_ACCESS:
        device_access(device,
                      &(struct device_access){step->block, step->usage, step->later_launches}, 1);
        break;
    case STEP_WRITTEN:
        device_note_written(device, step->block);
        break;
    case STEP_CPU_FAULT:
        device_cpu_fault(device, step->block, step->usage.written);
        break;
    case STEP_CPU_TAKE:
        device_prefetch(device, step->block, false);
        break;
    }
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
    struct player player = {.belady = NULL};
    int error = device_open(&config, &player.device);
    if (error)
        return error;
    if (evict->policy == &belady_policy) {
        player.belady = device_policy_state(player.device, FERRY_POLICY_EVICT);
        error = belady_foresee(player.belady, source);
    }
    if (!error)
        error = source_walk(source, evict->policy->name, (struct visitor){play, &player});
    *counts = device_counts(player.device);
    device_close(player.device);
    return error;
}
