#include "runtime/runtime.h"

#include "base/descriptors.h"
#include "runtime/stream.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* ---- The lock ---- */

void runtime_lock(struct runtime *runtime)
{
    os_block_signals();
    pthread_mutex_lock(&runtime->lock);
    backend_is_off_limits = true;
    runtime->space.journal.now = os_now();
    if (runtime->admission.gate_is_open)
        runtime->admission.gate_is_open = false;
    ledger_collect(&runtime->ledger);
}

void runtime_unlock_quietly(struct runtime *runtime)
{
    protection_apply(&runtime->space);
    if (pager_is_warm(runtime->pager) && !runtime->admission.preparing &&
        !ledger_has(&runtime->ledger, WORK_HOST_FUNCTION))
        runtime->admission.gate_is_open = true;
    const bool needs_map_lane = budget_is_due(runtime);
    backend_is_off_limits = false;
    pthread_mutex_unlock(&runtime->lock);
    if (needs_map_lane)
        map_lane_wake(runtime);
    os_restore_signals();
}

void runtime_unlock(struct runtime *runtime)
{
    os_block_signals();
    const bool has_work = pager_has_work(runtime->pager) || pager_is_retiring(runtime->pager) ||
                          stream_any_has_work(runtime) || runtime->service.unanswered;
    runtime_unlock_quietly(runtime);
    if (has_work)
        service_wake();
    os_restore_signals();
}

void runtime_note_progress(struct runtime *runtime)
{
    runtime->progress++;
    if (runtime->waiters)
        os_wake(&runtime->progress);
}

void runtime_wait(struct runtime *runtime)
{
    const uint32_t progress = runtime->progress;
    runtime->waiters++;
    runtime_unlock(runtime);
    os_wait(&runtime->progress, progress, 10 * MILLISECOND);
    runtime->waiters--;
    runtime_lock(runtime);
}

void runtime_pause(uint64_t start)
{
    const uint64_t now = os_now();
    const uint64_t nap = MIN((now - start) / 256, MILLISECOND);
    os_restore_signals();
    if (nap >= 100 * MICROSECOND)
        os_sleep(nap);
    while (os_now() - now < clamp(nap / 4, MICROSECOND, 10 * MICROSECOND))
        os_relax();
    os_block_signals();
}

bool runtime_wait_for_copies(struct runtime *runtime, struct patience *patience)
{
    const uint64_t now = runtime_now(runtime);
    const uint64_t copies = runtime->space.journal.stats.copies;
    if (!patience->since || copies != patience->copies)
        *patience = (struct patience){patience->length, now, copies};
    if (now - patience->since > patience->length)
        return false;
    runtime_wait(runtime);
    return true;
}

void runtime_note_failure(struct runtime *runtime, int error)
{
    if (!error || runtime->failure)
        return;
    runtime->failure = error;
    (void)snprintf(runtime->failure_message, sizeof runtime->failure_message, "%s",
                   ferry_last_error());
}

int runtime_take_failure(struct runtime *runtime)
{
    const int error = runtime->failure;
    runtime->failure = 0;
    return error ? error_set(-error, "%s", runtime->failure_message) : 0;
}

void runtime_read_stats(struct runtime *runtime, ferry_stats *stats)
{
    const struct space *space = &runtime->space;
    pthread_mutex_lock(&runtime->heap_lock);
    runtime_lock(runtime);
    *stats = space->journal.stats;
    stats->launches = runtime->ledger.launches + runtime->ledger.plain_launches;
    stats->allocated_bytes = space->allocated * space->block_size;
    stats->device_bytes = pager_frames_in_use(runtime->pager) * space->block_size;
    stats->bookkeeping_bytes = table_bytes(&runtime->table, space->end) + sizeof(struct transfers) +
                               runtime->heap.bookkeeping_bytes + space->end * sizeof(struct run *) +
                               pager_bookkeeping_bytes(runtime->pager);
    runtime_unlock(runtime);
    pthread_mutex_unlock(&runtime->heap_lock);
}

/* ---- How the parts reach each other ---- */

static int protect_blocks(void *context, ferry_block first, uint32_t count, unsigned access)
{
    struct runtime *runtime = context;
    const size_t size = runtime->settings.block_size;
    pthread_mutex_lock(&runtime->protect_lock);
    const int error = arena_protect(&runtime->arena, first * size, (first + count) * size, access);
    pthread_mutex_unlock(&runtime->protect_lock);
    return error;
}

static int map_slot(void *context, ferry_block id, uint32_t slot)
{
    struct runtime *runtime = context;
    const size_t size = runtime->settings.block_size;
    const int file = slot == NO_SLOT ? runtime->arena.file : runtime->pool.memory.file;
    pthread_mutex_lock(&runtime->protect_lock);
    const int error = os_map_file(runtime->arena.base + id * size, size, PROT_NONE, file,
                                  (slot == NO_SLOT ? id : slot) * size);
    pthread_mutex_unlock(&runtime->protect_lock);
    return error;
}

bool runtime_close_ahead(struct runtime *runtime)
{
    if (!pager_begin_closing(runtime->pager))
        return false;
    const size_t start = runtime->space.protection.closing_first * runtime->settings.block_size;
    const size_t end = runtime->space.protection.closing_end * runtime->settings.block_size;
    pthread_mutex_lock(&runtime->protect_lock);
    runtime_unlock_quietly(runtime);
    const int error = start < end ? arena_protect(&runtime->arena, start, end, 0) : 0;
    pthread_mutex_unlock(&runtime->protect_lock);
    runtime_lock(runtime);
    protection_end_closing(&runtime->space, !error);
    return true;
}

static void adopt_blocks(void *context, struct adoption adoption)
{
    struct runtime *runtime = context;
    const size_t size = runtime->settings.block_size;
    pool_admit(runtime, &adoption);
    if (adoption.pooled)
        runtime->arena.has_pooled_blocks = true;
    if (adoption.zeroed && !adoption.pooled)
        arena_zero(&runtime->arena, adoption.first * size, adoption.end * size);
    runtime_lock(runtime);
    pager_adopt(runtime->pager, &adoption);
    runtime_unlock(runtime);
}

static void retire_blocks(void *context, struct retirement *retirement)
{
    struct runtime *runtime = context;
    runtime_lock(runtime);
    stream_advance_all(runtime);
    pager_retire(runtime->pager, retirement);
    runtime_unlock(runtime);
}

static void regroup_blocks(void *context, ferry_block first, ferry_block end)
{
    struct runtime *runtime = context;
    runtime_lock(runtime);
    space_group(&runtime->space, first, first, end);
    runtime_unlock(runtime);
}

static void release_blocks(void *context, ferry_block first, ferry_block end)
{
    struct runtime *runtime = context;
    const size_t size = runtime->settings.block_size;
    pool_release(runtime, first);
    arena_release(&runtime->arena, first * size, end * size);
}

/* ---- Starting and stopping ---- */

static int open_backend(struct runtime *runtime)
{
    const struct settings *settings = &runtime->settings;
    const struct backend_ops *chosen = settings->backend;
    const struct backend_options options = {settings->device, settings->disabled,
                                            settings->compress, service_wake, settings->pin_limit};
    const int error = (chosen ? chosen : &backend_cuda)->open(&runtime->backend, &options);
    if (chosen || error != -ENODEV)
        return error;

    char notice[2 * ERROR_MESSAGE_SIZE];
    (void)snprintf(notice, sizeof notice, "no GPU, so using the emulated device: %s",
                   ferry_last_error());
    error_print(notice);
    error_set(0, "%s", "");
    return backend_emulated.open(&runtime->backend, &options);
}

static int open_trace(struct runtime *runtime, uint32_t frames)
{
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

static int start_pager(struct runtime *runtime)
{
    const struct settings *settings = &runtime->settings;
    struct pager_config config = {
        .frames = (uint32_t)(settings->budget / settings->block_size),
        .granule = runtime->backend->chunks ? (uint32_t)(GRANULE / settings->block_size) : 0,
        .reserve_bytes = USUAL_RESERVE_BYTES,
        .spare_ns = USUAL_SPARE_NS,
        .starvation_ns = runtime->backend->patience_ns / 32,
        .early_upload = settings->early_upload,
        .read_ahead = settings->read_ahead,
        .duplicates = settings->duplicate,
        .maps_frames = runtime->table.maps_frames,
        .may_shelve = settings->trust_arguments,
        .reports = runtime->table.view.reports,
        .traffic = runtime->table.view.traffic_copies,
        .usage = runtime->table.view.usage_copies,
    };
    memcpy(config.policies, settings->policies, sizeof config.policies);
    int error = space_init(&runtime->space, settings->block_size, runtime->table.blocks,
                           (struct protection_port){protect_blocks, map_slot, runtime});
    const size_t budget = settings->budget;
    runtime->budget = (struct budget){.limits = {budget, SIZE_MAX, SIZE_MAX}, .ceiling = budget};
    error = error ? error : ledger_init(&runtime->ledger, runtime->table.blocks);
    if (!error && settings->trace)
        error = open_trace(runtime, config.frames);
    return error ? error
                 : pager_create(&runtime->space, &runtime->ledger, &config, &runtime->pager);
}

static int start_parts(struct runtime *runtime)
{
    struct settings *settings = &runtime->settings;
    const struct heap_port port = {adopt_blocks, retire_blocks, regroup_blocks, release_blocks,
                                   runtime};
    descriptors_fill_standard();
    int error = settings_read(settings);
    if (!error)
        error = open_backend(runtime);
    if (!error)
        error = settings_complete(settings, runtime->backend);
    if (!error)
        error = arena_init(&runtime->arena, runtime->backend, settings->arena,
                           round_down(settings_spare_blocks * settings->block_size, ARENA_EXTENT));
    if (!error)
        error = table_init(&runtime->table, &runtime->arena, settings);
    if (!error)
        error = start_pager(runtime);
    if (!error)
        error = heap_init(&runtime->heap, (uintptr_t)runtime->arena.base, settings->block_size,
                          runtime->table.blocks, port);
    if (!error)
        runtime->heap.gaps.allowance = settings->arena / settings->block_size;
    if (!error)
        error = transfers_create(runtime);
    if (!error)
        error = pool_start(runtime);
    if (!error)
        error = stream_create(runtime, QUEUE_KIND_WRAPPED, NULL, &runtime->default_stream);
    if (!error)
        error = map_lane_start(runtime);
    return error ? error : service_start(runtime);
}

int runtime_create(struct runtime **created)
{
    struct runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return error_no_memory();
    pthread_mutex_init(&runtime->heap_lock, NULL);
    pthread_mutex_init(&runtime->streams_lock, NULL);
    /* Their holders are brief, and going to sleep costs more than serving a fault. */
    runtime->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    runtime->protect_lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

    const int error = start_parts(runtime);
    if (error)
        runtime_destroy(runtime);
    else
        *created = runtime;
    return error;
}

void runtime_destroy(struct runtime *runtime)
{
    service_stop(runtime);
    pool_stop(runtime);
    while (runtime->streams)
        stream_destroy(runtime, runtime->streams);
    transfers_destroy(runtime);
    map_lane_stop(runtime);
    heap_destroy(&runtime->heap);
    pager_destroy(runtime->pager);
    ledger_destroy(&runtime->ledger);
    pool_close(runtime);
    space_destroy(&runtime->space);
    trace_close(runtime->space.journal.trace);
    table_destroy(&runtime->table);
    arena_destroy(&runtime->arena);
    if (runtime->backend)
        runtime->backend->ops->close(runtime->backend);
    free(runtime);
}
