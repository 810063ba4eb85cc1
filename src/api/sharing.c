#include "api/sharing.h"

#include "host/fault.h"
#include "runtime/stream.h"
#include "share/share.h"

#include <errno.h>

#define LARGE_CHUNK (GROUP_GRANULES * GRANULE)

static struct share *share;
static ferry_block next_to_pin;

static uint64_t catch_up(void *context)
{
    struct runtime *runtime = context;
    bool has_any_ended = false;
    const int error = admission_poll(runtime, &has_any_ended);
    runtime_lock(runtime);
    runtime_note_failure(runtime, error);
    stream_advance_all(runtime);
    runtime_unlock(runtime);
    /* Another thread may be waiting for the news that this poll has taken. */
    if (has_any_ended)
        runtime_note_progress(runtime);
    return runtime->ledger.finished;
}

/* In whole chunks, and in large ones where the rounding is of no account. */
static size_t wanted_for(const struct runtime *runtime, size_t allocated)
{
    const size_t least = allocated ? MIN_FRAMES * runtime->settings.block_size : 0;
    const size_t wanted = clamp(allocated, least, runtime->budget.limits[LIMIT_BUDGET]);
    return round_up(wanted, wanted >= 32 * LARGE_CHUNK ? LARGE_CHUNK : GRANULE);
}

static void look(void *context, struct sighting *sighting)
{
    struct runtime *runtime = context;
    const struct ledger *ledger = &runtime->ledger;
    if (!ledger_is_empty(ledger))
        catch_up(runtime);
    runtime_lock(runtime);
    const struct budget_use use = budget_use(runtime);
    *sighting = (struct sighting){
        .wanted = wanted_for(runtime, use.allocated),
        .held = use.held,
        .work_begun = ledger->begun,
        .work_finished = ledger->finished,
        .has_work = ledger_has(ledger, WORK_PLAIN) || stream_any_has_work(runtime) ||
                    runtime->admission.preparing,
        .is_uploading = pager_is_uploading(runtime->pager),
        .allocated = use.allocated,
        .resident = use.in_use,
        .bytes_to_device = runtime->space.journal.stats.bytes_to_device,
        .bytes_to_host = runtime->space.journal.stats.bytes_to_host,
    };
    runtime_unlock(runtime);
}

/* If there is no host memory to change the ceiling with, the next call tries again. */
static size_t limit(void *context, size_t ceiling, size_t allowance)
{
    struct runtime *runtime = context;
    runtime_lock(runtime);
    const size_t before = runtime->budget.ceiling;
    budget_allow(runtime, round_down(allowance, GRANULE));
    (void)budget_limit(runtime, LIMIT_SHARE, round_down(ceiling, GRANULE));
    const struct budget_use use = budget_use(runtime);
    runtime_unlock(runtime);
    if (use.ceiling != before)
        service_wake();
    return use.held;
}

static bool needs_pinning(const struct runtime *runtime, ferry_block id)
{
    const size_t extent = id * runtime->settings.block_size / ARENA_EXTENT;
    return runtime->arena.extents[extent] != EXTENT_PINNED && runtime->space.blocks[id].has_frame &&
           !runtime->space.blocks[id].pooled;
}

/* Data that kernels made has no pinned host memory yet, and that takes far longer than the copy. */
static bool get_ready_to_give(void *context)
{
    struct runtime *runtime = context;
    const size_t block_size = runtime->settings.block_size;
    if (!runtime->backend->ops->pin)
        return false;
    runtime_lock(runtime);
    while (next_to_pin < runtime->space.end && !needs_pinning(runtime, next_to_pin))
        next_to_pin++;
    const bool is_found = next_to_pin < runtime->space.end;
    runtime_unlock(runtime);
    const size_t offset = next_to_pin * block_size;
    const bool has_pinned = is_found && !pool_pin_others(runtime, offset, offset + block_size);
    next_to_pin = has_pinned ? next_to_pin + 1 : 0;
    return has_pinned;
}

static bool find_free_bytes(void *context, size_t *free_bytes)
{
    struct backend *backend = ((struct runtime *)context)->backend;
    *free_bytes = backend->chunks->available(backend);
    return backend->free_bytes != 0;
}

int sharing_start(struct runtime *runtime)
{
    const struct settings *settings = &runtime->settings;
    struct backend *backend = runtime->backend;
    char device[NAME_MAX + 1];
    if (!settings->shared_budget)
        return 0;
    runtime_lock(runtime);
    budget_allow(runtime, 0);
    int error = budget_limit(runtime, LIMIT_SHARE, 0);
    runtime_unlock(runtime);
    if (error)
        return error_set(-error, "cannot share a budget (--share, FERRY_SHARED_BUDGET): %s",
                         ferry_last_error());
    if ((error = backend->ops->identify(backend, device, sizeof device)))
        return error;
    const struct share_config config = {
        .directory = settings->share_directory,
        .device = device,
        .size = settings->shared_budget,
        .most = settings_shared_bytes(settings, backend),
        .port = {look, catch_up, limit, get_ready_to_give, find_free_bytes, runtime},
    };
    return share_join(&config, &share);
}

void sharing_stop(void)
{
    share_stop(share);
}

void sharing_leave(void)
{
    share_leave(share);
    share = NULL;
}

void sharing_wait(struct runtime *runtime)
{
    /* The thread's open work would keep the memory that the other process is waiting for. */
    if (!fault_open_launches)
        share_admit(share, runtime->space.allocated * runtime->settings.block_size,
                    runtime->ledger.begun);
}
