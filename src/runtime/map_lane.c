#include "runtime/map_lane.h"

#include "base/size.h"
#include "runtime/runtime.h"

#include <stdio.h>

#define REMAPPINGS_AT_ONCE 16

static char *address_of(const struct runtime *runtime, ferry_block id)
{
    return runtime->arena.base + id * runtime->settings.block_size;
}

static int unmap(struct runtime *runtime, ferry_block id, uint32_t mapping)
{
    struct backend *backend = runtime->backend;
    if (mapping == MAPPING_NONE)
        return 0;
    return mapping < MAPPING_FRAME ? backend->mapper->unmap_host(backend, address_of(runtime, id))
                                   : backend->mapper->unmap_frame(backend, address_of(runtime, id));
}

static int map_host(struct runtime *runtime, ferry_block id)
{
    const size_t size = runtime->settings.block_size;
    /* Pinned, so that a free does not punch out pages that the mapping still has. */
    const int error = pool_pin_others(runtime, id * size, (id + 1) * size);
    return error ? error
                 : runtime->backend->mapper->map_host(runtime->backend, address_of(runtime, id),
                                                      size);
}

/* Carries out the first change, and any neighbouring frames with it. Sets *taken to how many. */
static int remap_run(struct runtime *runtime, struct remapping *changes, size_t count,
                     size_t *taken)
{
    struct backend *backend = runtime->backend;
    uint32_t frames[REMAPPINGS_AT_ONCE];
    size_t run = 1;
    while (run < count && changes[0].to >= MAPPING_FRAME && changes[run].to >= MAPPING_FRAME &&
           changes[run].block == changes[0].block + run)
        run++;
    *taken = run;

    int error = 0;
    for (size_t index = 0; index < run; index++) {
        if ((error = unmap(runtime, changes[index].block, changes[index].from)))
            return error;
        changes[index].from = MAPPING_NONE;
        frames[index] = changes[index].to - MAPPING_FRAME;
    }
    if (changes->to == MAPPING_HOST)
        error = map_host(runtime, changes->block);
    else if (changes->to >= MAPPING_FRAME)
        error =
            backend->mapper->map_frames(backend, address_of(runtime, changes->block), frames, run);
    for (size_t index = 0; index < run; index++)
        changes[index].done = !error;
    return error;
}

/* Called and returns with the runtime's lock. Returns whether there was anything to do. */
static bool run_batch(struct runtime *runtime)
{
    struct map_lane *lane = &runtime->map_lane;
    struct remapping changes[REMAPPINGS_AT_ONCE];
    const size_t count =
        lane->failure ? 0 : pager_next_remappings(runtime->pager, changes, LENGTH(changes));
    if (!count)
        return false;

    int error = 0;
    runtime_unlock(runtime);
    for (size_t done = 0, taken; !error && done < count; done += taken)
        error = remap_run(runtime, changes + done, count - done, &taken);
    runtime_lock(runtime);
    pager_finish_remappings(runtime->pager, changes, count);
    lane->failure = error;
    if (error)
        (void)snprintf(lane->message, sizeof lane->message,
                       "cannot map the %s of managed memory for a plain launch: %.400s",
                       size_format(runtime->space.allocated * runtime->settings.block_size).text,
                       ferry_last_error());
    return true;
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
        while (run_batch(runtime))
            has_worked = true;
        runtime_unlock(runtime);
        if (has_worked)
            runtime_note_progress(runtime);
        doorbell_wait(bell, rings, FOREVER);
    }
    return NULL;
}

void map_lane_wake(struct runtime *runtime)
{
    doorbell_ring(&runtime->map_lane.bell);
}

int map_lane_start(struct runtime *runtime)
{
    const int error = os_start_thread(&runtime->map_lane.thread, "ferry-map", run_lane, runtime);
    runtime->map_lane.has_thread = !error;
    return error;
}

void map_lane_stop(struct runtime *runtime)
{
    if (!runtime->map_lane.has_thread)
        return;
    map_lane_wake(runtime);
    pthread_join(runtime->map_lane.thread, NULL);
    for (ferry_block id = 0; id < runtime->space.end; id++)
        (void)unmap(runtime, id, pager_mapping(runtime->pager, id));
}
