#include "runtime/launch.h"

#include "host/fault.h"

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

/* One step of FNV-1a. */
static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * UINT64_C(0x100000001b3);
}

void launch_describe(const struct runtime *runtime, const char *name, const void *args,
                     size_t args_size, struct launch *launch)
{
    const struct space *space = &runtime->space;
    ferry_launch_info *info = &launch->info;
    launch->name = name;
    launch->stream = 0;
    *info = (ferry_launch_info){.identity = UINT64_C(0xcbf29ce484222325),
                                .allocations = launch->allocations,
                                .pointers = launch->pointers};
    for (; name && *name; name++)
        info->identity = mix(info->identity, (uint8_t)*name);
    for (uintptr_t at = 0, word;
         args && at + sizeof word <= args_size && info->allocation_count < MAX_NAMED;
         at += sizeof word) {
        memcpy(&word, (const char *)args + at, sizeof word);
        const size_t offset = word - (uintptr_t)runtime->arena.base;
        const size_t id = offset >> runtime->table.view.block_shift;
        if (id >= space->end || space->blocks[id].life != LIFE_LIVE)
            continue;
        const ferry_block first = space->blocks[id].allocation_first;
        size_t index = 0;
        while (index < info->allocation_count && launch->allocations[index] != first)
            index++;
        launch->allocations[index] = first;
        info->allocation_count += index == info->allocation_count;
        info->identity = mix(info->identity, first);
        if (info->pointer_count < MAX_NAMED)
            launch->pointers[info->pointer_count++] = offset;
    }
}

/* Fills in the view's leases, and returns whether they need stream->renewed applied first. */
static bool plan_leases(struct runtime *runtime, ferry_stream *stream,
                        const ferry_launch_info *info, ferry_view *view)
{
    view->leases = runtime->table.no_leases;
    if (stream->lease_table == NO_LEASE_TABLE)
        return false;
    const struct lease_terms terms =
        pager_lease_terms(runtime->pager, stream->lease_table, view->blocks >= runtime->heap.top);
    view->leases = table_leases(&runtime->table, stream->lease_table);
    view->lease_flags = terms.flags;

    /* A wrong guess costs time only. */
    struct renewal renewal = {.wants_hits = terms.wants_hits};
    for (size_t index = 0; index < info->allocation_count; index++) {
        const ferry_block first = info->allocations[index];
        if (!runtime->space.blocks[first].sharing && renewal.count < LEASE_RANGES)
            renewal.ranges[renewal.count++] =
                (struct block_range){first, space_allocation_end(&runtime->space, first)};
    }
    if (renewal.count && !terms.is_stale && terms.flags == stream->renewed_flags &&
        !renewal.wants_hits && !stream->renewed.wants_hits &&
        memcmp(renewal.ranges, stream->renewed.ranges, sizeof renewal.ranges) == 0)
        renewal.repeats = stream->renewed.repeats + 1;
    stream->renewed = renewal;
    stream->renewed_flags = terms.flags;
    /* Most leases are taken in the first launches, so they are settled ever more rarely. */
    return (renewal.repeats & (renewal.repeats - 1)) == 0;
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
    struct transfers *transfers = runtime->transfers;
    for (;;) {
        while (transfers->rewriting || runtime->map_lane.unmaps_host)
            runtime_wait(runtime);
        stream_advance_all(runtime);
        if (!transfers->unsent)
            transfers->unsent = pager_take_rewritten(runtime->pager, transfers->rewritten_blocks,
                                                     transfers->rewritten_orders, REWRITE_ENTRIES);
        if (!transfers->unsent)
            return 0;
        transfers->rewriting = true;
        runtime_unlock_quietly(runtime);
        const int error = transfers_send_rewritten(runtime);
        runtime_lock(runtime);
        transfers->rewriting = false;
        runtime_note_progress(runtime);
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
    work->lessee = (uint8_t)(1U << stream->lease_table);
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

int launch_begin(struct runtime *runtime, ferry_stream *stream, const char *name, const void *args,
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
    launch_describe(runtime, followed ? name : NULL, args, args_size, &launch);
    launch.stream = stream->number;
    if (followed)
        let_policies_prepare(runtime, &launch);
    error = enter_launch(runtime, stream, &launch, view);
    const bool renew = !error && plan_leases(runtime, stream, &launch.info, view);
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

int launch_kernel(struct runtime *runtime, ferry_stream *stream, const ferry_kernel *kernel,
                  size_t max_threads, const void *args)
{
    ferry_view view;
    int error = launch_begin(runtime, stream, kernel->name, args, kernel->args_size, &view);
    if (error)
        return error;
    error = runtime->backend->ops->launch(stream->queue, kernel, max_threads, &view, args);
    const int mark_error = stream_mark(runtime, stream);
    return error ? error : mark_error;
}
