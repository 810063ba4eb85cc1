#include "runtime/pool.h"

#include "base/host_memory.h"
#include "runtime/runtime.h"

/* For mapped files, when nothing limits host memory. */
#define DEFAULT_POOL GIB

static size_t block_size(const struct runtime *runtime)
{
    return runtime->settings.block_size;
}

/* ---- Pinning ---- */

/* Moves *start past mapped files and vacant blocks, and returns where the next of those begins. */
static size_t find_gap(struct runtime *runtime, size_t *start)
{
    const struct bitset *files = &runtime->space.tier.file_blocks;
    const struct bitset *vacant = &runtime->heap.vacant;
    const size_t size = block_size(runtime);
    pthread_mutex_lock(&runtime->heap_lock);
    ferry_block first = bitset_next_absent(vacant, (ferry_block)(*start / size));
    first = runtime->pool.open ? bitset_next_absent(files, first) : first;
    const ferry_block end = MIN(bitset_next(vacant, first),
                                runtime->pool.open ? bitset_next(files, first) : UINT32_MAX);
    pthread_mutex_unlock(&runtime->heap_lock);
    *start = MAX(*start, first * size);
    return end * size;
}

int pool_pin_others(struct runtime *runtime, size_t start, size_t end)
{
    if (!runtime->pool.open && !runtime->heap.has_reserved)
        return arena_pin(&runtime->arena, start, end);
    int error = 0;
    while (!error && !runtime->space.tier.takes_all && start < end) {
        const size_t gap_end = find_gap(runtime, &start);
        if (start < end)
            error = arena_pin(&runtime->arena, start, MIN(gap_end, end));
        start = gap_end;
    }
    return error;
}

/* ---- Allocations ---- */

void pool_admit(struct runtime *runtime, struct adoption *adoption)
{
    struct pool *pool = &runtime->pool;
    adoption->file = pool->adopting;
    adoption->pooled = adoption->file || runtime->space.tier.takes_all;
    if (adoption->file) {
        adoption->file->first = adoption->first;
        adoption->file->end = adoption->end;
    }
    if (adoption->pooled)
        pool_grow(runtime, adoption->end - adoption->first);
}

void pool_grow(struct runtime *runtime, uint32_t blocks)
{
    struct pool *pool = &runtime->pool;
    struct tier *tier = &runtime->space.tier;
    runtime_lock(runtime);
    const size_t slots = MIN(tier->slots, tier->pooled_blocks + blocks);
    runtime_unlock(runtime);
    /* Slots are used only once they are pinned, so a kernel can be given any of them. */
    const size_t wanted =
        MIN(round_up(slots * block_size(runtime), ARENA_EXTENT), pool->memory.size);
    const int error = arena_pin(&pool->memory, 0, wanted);
    /* If no more can be pinned, the pool makes do with what it has. */
    const size_t usable = (error ? pool->memory.pinned_below : wanted) / block_size(runtime);
    runtime_lock(runtime);
    tier_grow(&runtime->space, (uint32_t)usable, error != 0);
    if (error)
        tier->bound = SYSTEM_LIMITS_PINNING;
    runtime_unlock(runtime);
}

ferry_block pool_floor(struct runtime *runtime)
{
    const struct pool *pool = &runtime->pool;
    const struct ledger *ledger = &runtime->ledger;
    runtime_lock(runtime);
    /* A kernel that is older than the pool would take a file for ordinary memory. */
    ferry_block floor = ledger->launches_finished < pool->launches_before ? pool->blocks_before : 0;
    /* A mapping that a freed allocation has left cannot be undone while plain work runs. */
    if (ledger_has(ledger, WORK_PLAIN))
        floor = MAX(floor, runtime->map_lane.host_mappings_end);
    runtime_unlock(runtime);
    return floor;
}

/* ---- Opening and closing ---- */

static bool is_bound_by_pinning(const struct runtime *runtime)
{
    const size_t pin_limit = runtime->backend->pin_limit;
    return pin_limit && (!runtime->settings.host_budget ||
                         tier_size_within(pin_limit) < runtime->settings.host_budget);
}

static const char *name_bound(const struct runtime *runtime)
{
    if (!is_bound_by_pinning(runtime))
        return "FERRY_HOST_BUDGET";
    const size_t given = round_down(runtime->settings.pin_limit, ARENA_EXTENT);
    return given && runtime->backend->pin_limit >= given ? "FERRY_PIN_LIMIT"
                                                         : SYSTEM_LIMITS_PINNING;
}

static size_t window_bytes(const struct runtime *runtime)
{
    return runtime->table.blocks * (2 * sizeof(uint32_t) + sizeof(uint8_t));
}

/* The store's callback. */
static void finish_moves(void *context, struct store_request *requests)
{
    struct runtime *runtime = context;
    runtime_lock(runtime);
    while (requests)
        tier_finish_move(&runtime->space, requests_pop(&requests));
    if (!runtime->service.stopping)
        pager_plan_host(runtime->pager);
    const bool faults_wait = runtime->service.unanswered;
    runtime_unlock_quietly(runtime);
    service_wake();
    if (faults_wait)
        service_wake_standby();
}

static int start_tier(struct runtime *runtime)
{
    const struct settings *settings = &runtime->settings;
    struct pool *pool = &runtime->pool;
    struct tier *tier = &runtime->space.tier;
    const struct store_config config = {
        .block_size = settings->block_size,
        .blocks = runtime->table.blocks,
        .pool = pool->memory.frames,
        .pool_size = pool->memory.size,
        .directory = settings->host_budget ? settings->spill_directory : NULL,
        .memory = runtime->arena.frames,
        .compress = settings->spill_compress,
        .disabled = settings->disabled,
        .finished = finish_moves,
        .context = runtime,
    };
    struct ferry_window *window = &tier->window;
    int error = runtime->backend->ops->allocate_mapped(runtime->backend, window_bytes(runtime),
                                                       (void **)&window->slots);
    if (error || (error = store_open(&config, &tier->store)))
        return error;
    window->users = window->slots + runtime->table.blocks;
    window->written = (uint8_t *)(window->users + runtime->table.blocks);
    window->pool = pool->memory.frames;

    runtime_lock(runtime);
    error = tier_init(&runtime->space, (uint32_t)(pool->memory.size / settings->block_size));
    tier->bound = name_bound(runtime);
    pool->open = !error;
    pool->launches_before = runtime->ledger.launches;
    pool->blocks_before = runtime->space.end;
    runtime_unlock(runtime);
    return error;
}

int pool_open(struct runtime *runtime)
{
    struct pool *pool = &runtime->pool;
    if (pool->open)
        return 0;
    size_t size = is_bound_by_pinning(runtime) ? tier_size_within(runtime->backend->pin_limit)
                                               : runtime->settings.host_budget;
    if (!size)
        size = MIN(DEFAULT_POOL, host_memory_usable() / 4);
    const size_t slots = MIN(size / block_size(runtime), runtime->table.blocks);
    size = clamp(slots, MIN_SLOTS, FERRY_MAX_SLOTS) * block_size(runtime);

    int error = arena_init_pool(&pool->memory, runtime->backend, size);
    if (!error)
        error = arena_pin(&pool->memory, 0, MIN_SLOTS * block_size(runtime));
    if (!error)
        error = start_tier(runtime);
    if (error) {
        pool_stop(runtime);
        pool_close(runtime);
    }
    return error;
}

int pool_start(struct runtime *runtime)
{
    runtime->space.tier.takes_all = runtime->settings.host_budget || runtime->backend->pin_limit;
    return runtime->space.tier.takes_all ? pool_open(runtime) : 0;
}

void pool_stop(struct runtime *runtime)
{
    struct tier *tier = &runtime->space.tier;
    if (!tier->store)
        return;
    runtime_lock(runtime);
    while (tier->moving)
        runtime_wait(runtime);
    runtime_unlock(runtime);
    store_close(tier->store);
    tier->store = NULL;
}

void pool_close(struct runtime *runtime)
{
    struct ferry_window *window = &runtime->space.tier.window;
    for (ferry_block id = 0; pool_file_from(runtime, id); pool_release(runtime, id))
        id = pool_file_from(runtime, id)->first;
    if (window->slots)
        runtime->backend->ops->free_mapped(runtime->backend, window->slots, window_bytes(runtime));
    window->slots = NULL;
    arena_destroy(&runtime->pool.memory);
    runtime->pool.memory.backend = NULL;
}
