#include "runtime/observation.h"

#include "runtime/runtime.h"

#include <stdio.h>
#include <unistd.h>

/* ---- The trace ---- */

static struct runtime *_Atomic traced;
static pid_t traced_process; /* a raw clone or _Fork makes a child without calling the handler */

static void disown_in_child(void)
{
    if (traced)
        trace_disown(traced->space.journal.trace);
    traced = NULL;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, disown_in_child);
}

/* Few programs call ferry_shutdown. This runs after their exit handlers. */
__attribute__((destructor)) static void finish_at_exit(void)
{
    struct runtime *runtime = traced;
    if (!runtime || getpid() != traced_process)
        return;
    runtime_lock(runtime);
    trace_finish(runtime->space.journal.trace);
    runtime_unlock(runtime);
}

int observation_start(struct runtime *runtime, struct pager_config *config)
{
    config->usage = runtime->table.view.usage_copies;
    if (!runtime->settings.trace)
        return 0;
    const struct trace_device device = {runtime->backend->ops->name, runtime->backend->device_name,
                                        runtime->space.block_size, config->frames,
                                        runtime->space.capacity};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    const int error = trace_open(runtime->settings.trace, &device, &runtime->space.journal.trace);
    const char *variable;
    const char *value;
    for (size_t index = 0; !error && settings_describe(index, &variable, &value); index++) {
        char text[256];
        if (value && snprintf(text, sizeof text, "%s=%s", variable, value) > 0)
            trace_write(runtime->space.journal.trace,
                        &(struct trace_record){.time = os_now(), .kind = TRACE_SETTING}, text);
    }
    traced_process = getpid();
    traced = error ? NULL : runtime;
    return error;
}

void observation_stop(struct runtime *runtime)
{
    traced = NULL;
    trace_close(runtime->space.journal.trace);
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
