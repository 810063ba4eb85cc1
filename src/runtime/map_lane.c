#include "runtime/map_lane.h"

#include "base/size.h"
#include "runtime/runtime.h"

#include <stdio.h>

#define REMAPPINGS_AT_ONCE 16

static char *address_of(const struct runtime *runtime, ferry_block id)
{
    return runtime->arena.base + id * runtime->settings.block_size;
}

static int undo(struct runtime *runtime, const struct remapping *change)
{
    struct backend *backend = runtime->backend;
    char *address = address_of(runtime, change->block);
    return change->from < MAPPING_FRAME
               ? backend->mapper->unmap_host(backend, address)
               : backend->mapper->unmap_frames(backend, address, change->count);
}

static int map_host(struct runtime *runtime, const struct remapping *change)
{
    const size_t start = change->block * runtime->settings.block_size;
    const size_t size = change->count * runtime->settings.block_size;
    /* The mapping outlives the allocation, and must not be left with pages that a free let go. */
    if (!runtime->space.blocks[change->block].pooled)
        arena_keep(&runtime->arena, start, start + size);
    return runtime->backend->mapper->map_host(runtime->backend, address_of(runtime, change->block),
                                              size);
}

/* Maps the first change's frames, and those of its neighbours. Sets *taken to how many changes. */
static int map_frames(struct runtime *runtime, const struct remapping *changes, size_t count,
                      size_t *taken)
{
    uint32_t frames[REMAPPINGS_AT_ONCE + GROUP_GRANULES];
    uint32_t length = 0;
    for (*taken = 0; *taken < count && changes[*taken].to >= MAPPING_FRAME &&
                     changes[*taken].block == changes->block + length;
         ++*taken)
        for (uint32_t index = 0; index < changes[*taken].count; index++)
            frames[length++] = DECOY_GRANULES + changes[*taken].to - MAPPING_FRAME + index;
    return runtime->backend->mapper->map_frames(
        runtime->backend, address_of(runtime, changes->block), frames, length);
}

/* Called and returns with the runtime's lock, like the two after it. */
static int remap(struct runtime *runtime, struct remapping *changes, size_t count)
{
    struct map_lane *lane = &runtime->map_lane;
    for (const struct remapping *change = changes; change < changes + count; change++) {
        lane->unmaps_host |= change->from == MAPPING_HOST || change->from == MAPPING_STALE;
        if (change->to == MAPPING_HOST && !runtime->space.blocks[change->block].pooled)
            lane->host_mappings_end = MAX(lane->host_mappings_end, change->block + change->count);
    }
    int error = 0;
    runtime_unlock(runtime);
    for (size_t done = 0; !error && done < count;) {
        size_t taken = 1;
        if (changes[done].to >= MAPPING_FRAME)
            error = map_frames(runtime, changes + done, count - done, &taken);
        else
            error = (changes[done].to == MAPPING_HOST ? map_host : undo)(runtime, changes + done);
        while (taken--)
            changes[done++].done = !error;
    }
    runtime_lock(runtime);
    lane->unmaps_host = false;
    pager_finish_remappings(runtime->pager, changes, count);
    return error;
}

/* Returns whether there was anything to do. */
static bool run_batch(struct runtime *runtime)
{
    struct map_lane *lane = &runtime->map_lane;
    struct remapping changes[REMAPPINGS_AT_ONCE];
    const size_t count =
        lane->failure ? 0 : pager_next_remappings(runtime->pager, changes, LENGTH(changes));
    if (count && (lane->failure = remap(runtime, changes, count)))
        (void)snprintf(lane->message, sizeof lane->message,
                       "cannot map the %s of managed memory for a plain launch: %.400s",
                       size_format(runtime->space.allocated * runtime->settings.block_size).text,
                       ferry_last_error());
    return count > 0;
}

int map_lane_unmap_frames(struct runtime *runtime, const struct backing_step *frames)
{
    struct remapping changes[REMAPPINGS_AT_ONCE];
    int error = 0;
    for (size_t count; !error && (count = pager_next_unmappings(runtime->pager, frames, changes,
                                                                LENGTH(changes)));)
        error = remap(runtime, changes, count);
    return error;
}

static void *run_lane(void *argument)
{
    struct runtime *runtime = argument;
    struct doorbell *bell = &runtime->map_lane.bell;
    if (runtime->backend->ops->adopt_thread)
        runtime->backend->ops->adopt_thread(runtime->backend);
    for (uint32_t rings = bell->rings; !runtime->service.stopping; rings = bell->rings) {
        bool has_worked = false;
        runtime_lock(runtime);
        /* Uploads wait for memory, and nothing but the launch waits for a mapping. */
        while (budget_run_step(runtime) || run_batch(runtime))
            has_worked = true;
        const uint64_t rest = budget_rest(runtime);
        runtime_unlock(runtime);
        if (has_worked)
            runtime_note_progress(runtime);
        doorbell_wait(bell, rings, rest);
    }
    return NULL;
}

void map_lane_wake(struct runtime *runtime)
{
    doorbell_ring(&runtime->map_lane.bell);
}

int map_lane_start(struct runtime *runtime)
{
    return os_start_thread(&runtime->map_lane.thread, "ferry-map", run_lane, runtime);
}

void map_lane_stop(struct runtime *runtime)
{
    map_lane_wake(runtime);
    os_join_thread(runtime->map_lane.thread);
    for (ferry_block id = 0; id < runtime->space.end;) {
        const struct remapping change = pager_undoing_of(runtime->pager, id);
        if (change.from != MAPPING_NONE)
            (void)undo(runtime, &change);
        id += change.count;
    }
}
