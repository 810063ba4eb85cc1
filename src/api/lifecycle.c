/* Starting on first use, settings, shutdown, fork and exit. */
#include "api/api.h"
#include "api/files.h"
#include "api/stats.h"
#include "host/chain.h"
#include "host/core.h"
#include "host/fault.h"
#include "host/preload.h"

#include <ferry/plain.h>

#include <errno.h>
#include <stdlib.h>

/* At exit, kernels get this long to end before the driver is torn down under them. */
#define EXIT_GRACE_NS (2 * SECOND)

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static struct runtime *_Atomic current;
static bool is_orphan; /* the child of a fork has a runtime, but not its threads */
static bool has_started_before;
static ferry_stats last_stats;

static void orphan_child(void)
{
    chain_after_fork();
    if (!current)
        return;
    is_orphan = true;
    current = NULL;
    core_unwatch();
    fault_orphan();
}

static void write_back_at_exit(struct runtime *runtime)
{
    if (runtime && files_write_back(runtime, EXIT_GRACE_NS) != 0)
        error_print(ferry_last_error());
}

static void settle_at_exit(void)
{
    struct runtime *runtime = current;
    if (!runtime)
        return;
    sigset_t signals;
    const struct scheduler *s = &runtime->scheduler;
    runtime_lock(runtime, &signals);
    for (const uint64_t start = s->now;
         (stream_any_has_work(runtime) || scheduler_has_work(s)) && s->now - start < EXIT_GRACE_NS;)
        runtime_wait(runtime, &signals);
    runtime_unlock(runtime, &signals);
    write_back_at_exit(runtime);
}

/* Runs after the program's exit handlers, which may still use managed memory. */
__attribute__((destructor)) static void finish_at_exit(void)
{
    write_back_at_exit(current);
    const char *path = settings_stats_path();
    /* Under `ferry run`, the program's helpers have the library too, and must leave the file be. */
    if (!path || is_orphan || (!has_started_before && secure_getenv("FERRY_RUN")))
        return;
    if (current)
        runtime_read_stats(current, &last_stats);
    if (stats_write(path, &last_stats) != 0)
        error_print(ferry_last_error());
}

static int refuse_orphan(void)
{
    return error_set(ENOTSUP, "Ferry cannot be used in the child of a fork until it calls exec");
}

static int start(void)
{
    struct runtime *runtime;
    int error = preload_attach();
    if (error || (error = runtime_create(&runtime)))
        return error;
    core_watch((struct core_arena){runtime->arena.base, runtime->settings.block_size,
                                   &runtime->scheduler.directory.end});
    /* Registered after the driver's own handlers, so as to run before them. */
    if (!has_started_before) {
        (void)atexit(settle_at_exit);
        pthread_atfork(NULL, NULL, orphan_child);
    }
    has_started_before = true;
    current = runtime;
    return 0;
}

int api_runtime(struct runtime **runtime)
{
    *runtime = current;
    if (*runtime)
        return 0;
    if (is_orphan)
        return refuse_orphan();
    pthread_mutex_lock(&starting);
    const int error = current ? 0 : start();
    *runtime = current;
    pthread_mutex_unlock(&starting);
    return error;
}

int ferry_owns(const void *ptr)
{
    const struct runtime *runtime = current;
    return runtime && api_is_in_arena(runtime, ptr);
}

int ferry_configure(const char *name, const char *value)
{
    DEFER_CANCELLATION;
    if (!name)
        return error_set(EINVAL, "%s: the name is NULL", __func__);
    if (is_orphan)
        return refuse_orphan();
    pthread_mutex_lock(&starting);
    const int error = current ? error_set(EBUSY,
                                          "cannot set %.100s while Ferry is running: set it before "
                                          "the first call, or after ferry_shutdown",
                                          name)
                              : settings_override(name, value);
    pthread_mutex_unlock(&starting);
    return error;
}

int ferry_shutdown(void)
{
    DEFER_CANCELLATION;
    if (is_orphan)
        return refuse_orphan();
    int error = 0;
    pthread_mutex_lock(&starting);
    struct runtime *runtime = current;
    if (runtime) {
        stream_wait(runtime, NULL);
        error = stream_take_failure(runtime);
        const int write_error = files_write_back(runtime, FOREVER);
        error = write_error ? write_error : error;
        runtime_read_stats(runtime, &last_stats);
        current = NULL;
        core_unwatch();
        runtime_destroy(runtime);
    }
    pthread_mutex_unlock(&starting);
    return error;
}
