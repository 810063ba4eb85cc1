#include "runtime/launch.h"

#include "host/fault.h"
#include "runtime/observation.h"

#include <errno.h>
#include <string.h>

/* A launch stops waiting for the blocks fetched for it if none moves for this long. */
#define PREPARATION_STALL_NS SECOND

int launch_lock(ferry_stream *stream)
{
    if (pthread_mutex_lock(&stream->submit_lock) != 0)
        return error_set(EDEADLK, "the stream is between ferry_launch_begin and ferry_launch_end");
    os_block_signals();
    fault_open_launch();
    return 0;
}

void launch_unlock(ferry_stream *stream)
{
    pthread_mutex_unlock(&stream->submit_lock);
    fault_close_launch();
    os_restore_signals();
}

/* A wrong guess costs time only. */
static void find_named_blocks(const struct runtime *runtime, const void *args, size_t args_size,
                              struct renewal *renewal)
{
    const struct space *space = &runtime->space;
    ferry_block first;
    for (size_t at = 0, offset;
         renewal->count < LEASE_RANGES &&
         (first = runtime_next_named(runtime, args, args_size, &at, &offset)) != FERRY_NO_BLOCK;)
        if (!space->blocks[first].sharing)
            renewal->ranges[renewal->count++] =
                (struct block_range){first, space_allocation_end(space, first)};
}

/* Fills in the view's leases, and returns whether they need stream->renewed applied first. */
static bool plan_leases(struct runtime *runtime, ferry_stream *stream, const void *args,
                        size_t args_size, ferry_view *view)
{
    view->leases = runtime->table.no_leases;
    if (stream->lease_table == NO_LEASE_TABLE)
        return false;
    const struct lease_terms terms =
        pager_lease_terms(runtime->pager, stream->lease_table, view->blocks >= runtime->heap.top);
    view->leases = table_leases(&runtime->table, stream->lease_table);
    view->lease_flags = terms.flags;

    struct renewal renewal = {0};
    if (terms.may_renew)
        find_named_blocks(runtime, args, args_size, &renewal);
    const bool unchanged = renewal.count && !terms.is_stale &&
                           terms.flags == stream->renewed_flags &&
                           memcmp(&renewal, &stream->renewed, sizeof renewal) == 0;
    stream->renewed = renewal;
    stream->renewed_flags = terms.flags;
    return !unchanged;
}

/* ---- These three are called, and return, with the runtime's lock. ---- */

static void let_policies_prepare(struct runtime *runtime, const struct launch *launch)
{
    stream_advance_all(runtime);
    if (!pager_announce(runtime->pager, launch))
        return;
    struct patience patience = {.length = PREPARATION_STALL_NS};
    while (!ledger_has(&runtime->ledger, WORK_CHECKED) && pager_is_uploading(runtime->pager) &&
           runtime_wait_for_copies(runtime, &patience))
        continue;
}

/* Faults may change more entries while some are on their way, so it goes on until none is left. */
static int update_table(struct runtime *runtime)
{
    struct transfers *transfers = &runtime->transfers;
    for (;;) {
        while (transfers->rewriting || pager_is_unmapping_host(runtime->pager))
            runtime_wait(runtime);
        stream_advance_all(runtime);
        size_t count = pager_take_rewritten(runtime->pager, transfers->rewritten, REWRITE_ENTRIES);
        if (!count)
            return 0;
        transfers->rewriting = true;
        runtime_unlock_quietly(runtime);
        const int error = transfers_send_rewritten(transfers, count);
        runtime_lock(runtime);
        transfers->rewriting = false;
        runtime_note_progress(runtime);
        while (error && count)
            pager_give_back_rewritten(runtime->pager, transfers->rewritten[--count].block);
        if (error)
            return error;
    }
}

static int enter_launch(struct runtime *runtime, ferry_stream *stream, const struct launch *launch,
                        ferry_view *view)
{
    const int error = update_table(runtime);
    struct work *work = error ? NULL : work_create(WORK_CHECKED, NULL, 0);
    if (!work)
        return error ? error : -ENOMEM;
    ledger_begin(&runtime->ledger, work);
    ledger_submit(&runtime->ledger, work, &stream->timeline, stream->marks_made + 1);
    pager_launch(runtime->pager, launch);
    view->launch = (uint32_t)work->launch;
    if (runtime->space.tier.blocks) {
        view->window = runtime->space.tier.window;
        service_wake_standby();
    }
    view->has_extras = view->usage || view->window.slots || runtime->space.journal.trace;
    return 0;
}

/* ---- Launching ---- */

static int begin(struct runtime *runtime, ferry_stream *stream, const char *name, const void *args,
                 size_t args_size, ferry_view *view)
{
    /* A kernel must be able to reach every host frame without a CUDA call (invariant 3). */
    *view = runtime->table.view;
    view->blocks = runtime->heap.top;
    int error = pool_pin_others(runtime, 0, view->blocks * runtime->settings.block_size);
    if (error)
        return error;

    struct launch launch;
    runtime_lock(runtime);
    const bool followed = pager_follows_launches(runtime->pager);
    if (followed) {
        observation_describe_launch(runtime, name, args, args_size, &launch);
        launch.stream = stream->number;
        let_policies_prepare(runtime, &launch);
    }
    error = enter_launch(runtime, stream, followed ? &launch : NULL, view);
    const bool renew = !error && plan_leases(runtime, stream, args, args_size, view);
    runtime_unlock(runtime);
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
