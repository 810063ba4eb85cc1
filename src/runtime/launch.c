#include "runtime/launch.h"

#include "host/fault.h"
#include "runtime/observation.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Launches without a miss after which an oversubscribed program counts as settled. */
#define CALM_LAUNCHES 2
/* A launch stops waiting for the blocks fetched for it if none moves for this long. */
#define PREPARATION_STALL_NS SECOND

int launch_lock(ferry_stream *stream, sigset_t *signals)
{
    if (pthread_mutex_lock(&stream->submit_lock) != 0)
        return error_set(EDEADLK, "the stream is between ferry_launch_begin and ferry_launch_end");
    runtime_block_signals(signals);
    fault_open_launches++;
    return 0;
}

void launch_unlock(ferry_stream *stream, const sigset_t *signals)
{
    fault_open_launches--;
    pthread_mutex_unlock(&stream->submit_lock);
    pthread_sigmask(SIG_SETMASK, signals, NULL);
}

/* A wrong guess costs time only. */
static void find_named_blocks(const struct runtime *runtime, const void *args, size_t args_size,
                              struct renewal *renewal)
{
    const struct block *block;
    for (size_t at = 0; renewal->count < LEASE_RANGES &&
                        (block = runtime_next_named(runtime, args, args_size, &at));)
        if (!block->sharing)
            renewal->ranges[renewal->count++] = (struct block_range){
                block->allocation_first,
                directory_allocation_end(&runtime->scheduler.directory, block->allocation_first)};
}

/* Fills in the view's leases, and returns whether they need stream->renewed applied first. */
static bool plan_leases(struct runtime *runtime, ferry_stream *stream, const void *args,
                        size_t args_size, ferry_view *view)
{
    struct scheduler *s = &runtime->scheduler;
    view->leases = runtime->table.no_leases;
    if (stream->lease_table == NO_LEASE_TABLE)
        return false;
    const bool fits = !scheduler_is_oversubscribed(s);
    view->leases = table_leases(&runtime->table, stream->lease_table);
    view->lease_flags = FERRY_ORDER_KEPT | (fits ? FERRY_ORDER_LEASABLE : 0);

    /* A renewed lease hides its hits, which the eviction policy needs while frames are scarce. */
    struct renewal renewal = {0};
    const bool renew = fits || s->launches_finished >= s->launch_missed + CALM_LAUNCHES;
    if (renew)
        find_named_blocks(runtime, args, args_size, &renewal);

    struct lessee *lessee = &s->lessees[stream->lease_table];
    const bool unchanged = renewal.count && !lessee->stale &&
                           view->lease_flags == stream->renewed_flags &&
                           memcmp(&renewal, &stream->renewed, sizeof renewal) == 0;
    /* Blocks allocated since the view was made are beyond this renewal. */
    lessee->stale = view->blocks < runtime->heap.top;
    stream->renewed = renewal;
    stream->renewed_flags = view->lease_flags;
    return !unchanged;
}

/* Called and returns with the runtime's lock. */
static void let_policies_prepare(struct runtime *runtime, const struct announcement *launch,
                                 sigset_t *signals)
{
    struct scheduler *s = &runtime->scheduler;
    stream_advance_all(runtime);
    if (!scheduler_announce(s, launch))
        return;
    struct patience patience = {.length = PREPARATION_STALL_NS};
    while (scheduler_is_idle(s) && scheduler_is_uploading(s) &&
           runtime_wait_for_copies(runtime, &patience, signals))
        continue;
}

/* With the runtime's lock. */
static int enter_launch(struct runtime *runtime, ferry_stream *stream,
                        const struct announcement *launch, ferry_view *view)
{
    struct scheduler *s = &runtime->scheduler;
    stream_advance_all(runtime);
    if (scheduler_is_idle(s)) {
        scheduler_prepare_table(s);
        const int error = transfers_send_rewritten(&runtime->transfers, s);
        if (error)
            return error;
    }
    struct work *work = malloc(sizeof *work);
    if (!work)
        return error_no_memory();
    *work = (struct work){.kind = WORK_LAUNCH, .launch = scheduler_launch(s, launch)};
    view->launch = (uint32_t)work->launch;
    stream_add_work(runtime, stream, work);
    if (s->tier.blocks) {
        view->window = s->tier.window;
        service_wake_standby();
    }
    view->has_extras = view->usage || view->window.slots || s->config.trace;
    return 0;
}

static int begin(struct runtime *runtime, ferry_stream *stream, const char *name, const void *args,
                 size_t args_size, ferry_view *view)
{
    /* A kernel must be able to reach every host frame without a CUDA call (invariant 3). */
    *view = runtime->table.view;
    view->blocks = runtime->heap.top;
    int error = pool_pin_others(runtime, 0, view->blocks * runtime->settings.block_size);
    if (error)
        return error;

    sigset_t signals;
    struct announcement launch;
    runtime_lock(runtime, &signals);
    const bool followed = scheduler_follows_launches(&runtime->scheduler);
    if (followed) {
        observation_describe_launch(runtime, name, args, args_size, &launch);
        launch.stream = stream->number;
        let_policies_prepare(runtime, &launch, &signals);
    }
    error = enter_launch(runtime, stream, followed ? &launch : NULL, view);
    const bool renew = !error && plan_leases(runtime, stream, args, args_size, view);
    runtime_unlock(runtime, &signals);
    if (!renew || view->blocks == 0)
        return error;

    error = runtime->backend->ops->launch(stream->queue, &builtin_renew_leases, view->blocks, view,
                                          &stream->renewed);
    if (error) {
        stream->renewed_flags = 0;
        (void)stream_mark(runtime, stream);
    }
    return error;
}

int launch_begin(struct runtime *runtime, ferry_stream *stream, const void *args, size_t args_size,
                 ferry_view *view)
{
    return begin(runtime, stream, NULL, args, args_size, view);
}

int launch_kernel(struct runtime *runtime, ferry_stream *stream, const ferry_kernel *kernel,
                  size_t max_threads, const void *args)
{
    ferry_view view;
    int error = begin(runtime, stream, kernel->name, args, kernel->args_size, &view);
    if (error)
        return error;
    error = runtime->backend->ops->launch(stream->queue, kernel, max_threads, &view, args);
    const int mark_error = stream_mark(runtime, stream);
    return error ? error : mark_error;
}
