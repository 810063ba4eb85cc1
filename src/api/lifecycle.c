/* Starting on first use, settings, shutdown, fork and exit. */
#include "api/api.h"
#include "api/exit.h"
#include "api/files.h"
#include "api/sharing.h"
#include "api/stats.h"
#include "host/chain.h"
#include "host/core.h"
#include "host/fault.h"
#include "host/last_thread.h"
#include "host/peer_server.h"
#include "host/preload.h"

#include <ferry/plain.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static struct runtime *_Atomic current;
static atomic_bool has_runtime; /* even one that is half made or half destroyed */
static bool is_orphan;          /* the child of a fork has a runtime, but not its threads */
static pid_t owner;             /* a raw clone or _Fork makes a child without calling enter_child */
static bool has_started_before;
static ferry_stats last_stats;

/* A fork does not wait for `starting`: its holder may be waiting for a kernel, or be forking. */
static void enter_child(void)
{
    starting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    chain_after_fork();
    last_thread_init();
    if (!has_runtime)
        return;
    is_orphan = true;
    const struct runtime *runtime = atomic_exchange(&current, NULL);
    if (runtime)
        pool_files_after_fork(runtime);
    if (runtime && runtime->space.journal.trace)
        trace_disown(runtime->space.journal.trace);
    core_unwatch();
    fault_orphan();
    peer_server_after_fork();
}

/* Before the program's constructors, which may call Ferry or register handlers of their own. */
__attribute__((constructor(101))) static void enter_process(void)
{
    last_thread_init();
    pthread_atfork(NULL, NULL, enter_child);
    (void)at_quick_exit(exit_write_files);
}

/* Lets work end before the driver is torn down under it. */
static void settle_at_exit(void)
{
    DEFER_CANCELLATION;
    struct runtime *runtime = current;
    if (!runtime)
        return;
    const uint64_t start = os_now();
    exit_write_files();
    /* A policy that calls exit has the lock. */
    if (os_is_ferry_thread)
        return;
    runtime_lock(runtime);
    while ((stream_any_has_work(runtime) || pager_has_work(runtime->pager) ||
            budget_is_due(runtime) || pager_backing(runtime->pager)->is_busy) &&
           os_now() - start < EXIT_GRACE_NS)
        runtime_wait(runtime);
    runtime_unlock(runtime);
}

/* Few programs call ferry_shutdown. */
static void finish_trace(void)
{
    struct runtime *runtime = current;
    if (!runtime || !runtime->space.journal.trace || getpid() != owner)
        return;
    runtime_lock(runtime);
    trace_finish(runtime->space.journal.trace);
    runtime_unlock(runtime);
}

/* Runs after the program's exit handlers, which may still use managed memory. */
__attribute__((destructor)) static void finish_at_exit(void)
{
    DEFER_CANCELLATION;
    exit_write_files();
    finish_trace();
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

/* The process's share goes back only after its device memory has. */
static void destroy(struct runtime *runtime)
{
    sharing_stop();
    runtime_destroy(runtime);
    sharing_leave();
}

static int create(struct runtime **runtime)
{
    int error = preload_attach(exit_write_files);
    if (error || (error = runtime_create(runtime)))
        return error;
    if ((error = sharing_start(*runtime)) || (error = exit_writer_start(*runtime)))
        destroy(*runtime);
    return error;
}

static int start(void)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    has_runtime = true;
    const int error = create(&runtime);
    has_runtime = !error;
    if (error)
        return error;
    last_thread_enable();
    core_watch((struct core_arena){runtime->arena.base, runtime->settings.block_size,
                                   &runtime->space.end});
    /* Registered after the driver's own handlers, so as to run before them. */
    if (!has_started_before)
        (void)atexit(settle_at_exit);
    has_started_before = true;
    owner = getpid();
    current = runtime;
    peer_server_start(runtime->arena.base, runtime->arena.size);
    api_admit_early_host_functions(runtime);
    return 0;
}

struct runtime *api_running(void)
{
    return current;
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
    if (fault_open_launches)
        return error_set(EDEADLK, "%s: this thread is between a launch's begin and its end",
                         __func__);
    int error = 0;
    pthread_mutex_lock(&starting);
    struct runtime *runtime = current;
    if (runtime) {
        api_wait_for_all_work(runtime);
        peer_server_stop();
        error = stream_take_failure(runtime);
        const int write_error = files_write_back(runtime, FOREVER);
        error = write_error ? write_error : error;
        runtime_read_stats(runtime, &last_stats);
        current = NULL;
        exit_writer_stop();
        core_unwatch();
        destroy(runtime);
        has_runtime = false;
    }
    pthread_mutex_unlock(&starting);
    return error;
}
