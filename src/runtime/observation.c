#include "runtime/observation.h"

#include "runtime/runtime.h"

#include <stdio.h>

/* ---- The trace ---- */

int observation_start(struct runtime *runtime, uint32_t frames)
{
    if (!runtime->settings.trace)
        return 0;
    const struct trace_device device = {runtime->backend->ops->name, runtime->backend->device_name,
                                        runtime->space.block_size, frames, runtime->space.capacity};
    const int error = trace_open(runtime->settings.trace, &device, &runtime->space.journal.trace);
    const char *variable;
    const char *value;
    for (size_t index = 0; !error && settings_describe(index, &variable, &value); index++) {
        char text[256];
        if (value && snprintf(text, sizeof text, "%s=%s", variable, value) > 0)
            trace_write(runtime->space.journal.trace,
                        &(struct trace_record){.time = os_now(), .kind = TRACE_SETTING}, text);
    }
    return error;
}

/* ---- Launches ---- */

/* One step of FNV-1a. */
static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * UINT64_C(0x100000001b3);
}

void observation_describe_launch(const struct runtime *runtime, const char *name, const void *args,
                                 size_t args_size, struct launch *launch)
{
    uint64_t identity = UINT64_C(0xcbf29ce484222325);
    size_t count = 0;
    size_t pointer_count = 0;
    ferry_block first;
    for (const char *letter = name; letter && *letter; letter++)
        identity = mix(identity, (uint8_t)*letter);
    for (size_t at = 0, offset;
         count < MAX_NAMED &&
         (first = runtime_next_named(runtime, args, args_size, &at, &offset)) != FERRY_NO_BLOCK;) {
        size_t index = 0;
        while (index < count && launch->allocations[index] != first)
            index++;
        launch->allocations[index] = first;
        count += index == count;
        identity = mix(identity, first);
        if (pointer_count < MAX_NAMED)
            launch->pointers[pointer_count++] = offset;
    }
    launch->name = name;
    launch->stream = 0;
    launch->info = (ferry_launch_info){.identity = identity,
                                       .allocations = launch->allocations,
                                       .allocation_count = count,
                                       .pointers = launch->pointers,
                                       .pointer_count = pointer_count};
}
