#include "runtime/pool.h"

#include "base/host_memory.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* For mapped files, when nothing limits host memory. */
#define DEFAULT_POOL GIB
#define SYSTEM_LIMITS_PINNING "this system limits pinned memory"

static size_t block_size(const struct runtime *runtime)
{
    return runtime->settings.block_size;
}

/* ---- Pinning ---- */

/* Slots are used only once they are pinned, so a kernel can be given any of them. */
static int pin_up_to(struct runtime *runtime, size_t wanted)
{
    struct pool *pool = &runtime->pool;
    struct backend *backend = runtime->backend;
    int error = 0;
    while (!error && pool->pinned < MIN(wanted, pool->size)) {
        const size_t size = MIN(ARENA_EXTENT, pool->size - pool->pinned);
        if (backend->ops->pin)
            error = backend->ops->pin(backend, pool->window.pool + pool->pinned, size);
        pool->pinned += error ? 0 : size;
    }
    return error;
}

static void grow(struct runtime *runtime, size_t blocks)
{
    struct space *space = &runtime->space;
    runtime_lock(runtime);
    const size_t slots = MIN(space->tier.slots, space->tier.pooled_blocks + blocks);
    runtime_unlock(runtime);

    /* If no more can be pinned, the pool makes do with what it has. */
    const int error = pin_up_to(runtime, slots * block_size(runtime));
    runtime_lock(runtime);
    tier_grow(space, (uint32_t)(runtime->pool.pinned / block_size(runtime)), error != 0);
    if (error)
        space->tier.bound = SYSTEM_LIMITS_PINNING;
    runtime_unlock(runtime);
}

/* Moves *start past mapped files and vacant blocks, and returns where the next of those begins. */
static size_t find_gap(struct runtime *runtime, size_t *start)
{
    const struct bitset *files = &runtime->pool.file_blocks;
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
    while (!error && !runtime->pool.takes_all && start < end) {
        const size_t gap_end = find_gap(runtime, &start);
        if (start < end)
            error = arena_pin(&runtime->arena, start, MIN(gap_end, end));
        start = gap_end;
    }
    return error;
}

/* ---- Allocations ---- */

bool pool_admit(struct runtime *runtime, ferry_block first, ferry_block end,
                struct pooling *pooling)
{
    struct pool *pool = &runtime->pool;
    struct mapped_file *file = pool->adopting;
    if (!file && !pool->takes_all)
        return false;
    *pooling = (struct pooling){file, file ? file->mode : 0};
    if (file)
        pool_add_file(runtime, file, first, end);
    grow(runtime, end - first);
    return true;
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
        floor = MAX(floor, pager_host_mappings_end(runtime->pager));
    runtime_unlock(runtime);
    return floor;
}

/* ---- Opening and closing ---- */

static bool is_bound_by_pinning(const struct runtime *runtime)
{
    const size_t pin_limit = runtime->backend->pin_limit;
    return pin_limit &&
           (!runtime->settings.host_budget || pin_limit < runtime->settings.host_budget);
}

static const char *name_bound(const struct runtime *runtime)
{
    if (!is_bound_by_pinning(runtime))
        return "FERRY_HOST_BUDGET";
    const bool is_by_choice = runtime->settings.disabled & FEATURE_LARGE_PINNED &&
                              runtime->backend->pin_limit == SMALL_PIN_LIMIT;
    return is_by_choice ? "FERRY_DISABLE=large-pinned limits pinned memory" : SYSTEM_LIMITS_PINNING;
}

static size_t window_bytes(const struct runtime *runtime)
{
    return runtime->table.blocks * (2 * sizeof(uint32_t) + sizeof(uint8_t));
}

static int make_memory(struct runtime *runtime)
{
    struct pool *pool = &runtime->pool;
    struct backend *backend = runtime->backend;
    pool->window.pool = os_reserve(pool->size);
    if (!pool->window.pool)
        return -ENOMEM;
    pool->file = memfd_create("ferry-pool", MFD_CLOEXEC);
    if (pool->file < 0 || ftruncate(pool->file, (off_t)pool->size) != 0)
        return error_from_errno("cannot create the pool's memory file");
    int error = os_map_file(pool->window.pool, pool->size, PROT_READ | PROT_WRITE, pool->file, 0);
    if (!error)
        error = pin_up_to(runtime, MIN_SLOTS * block_size(runtime));
    if (!error)
        error = backend->ops->allocate_mapped(backend, window_bytes(runtime),
                                              (void **)&pool->window.slots);
    if (error)
        return error;
    pool->window.users = pool->window.slots + runtime->table.blocks;
    pool->window.written = (uint8_t *)(pool->window.users + runtime->table.blocks);
    pool->requests = calloc(pool->size / block_size(runtime), sizeof *pool->requests);
    return pool->requests ? pool_files_init(runtime) : error_no_memory();
}

static int start_tier(struct runtime *runtime)
{
    const struct settings *settings = &runtime->settings;
    struct pool *pool = &runtime->pool;
    const struct store_config config = {
        .block_size = settings->block_size,
        .blocks = runtime->table.blocks,
        .pool = pool->window.pool,
        .pool_size = pool->size,
        .directory = settings->host_budget ? settings->spill_directory : NULL,
        .memory = runtime->arena.frames,
        .compress = settings->spill_compress,
        .disabled = settings->disabled,
        .finished = pool_finish_moves,
        .context = runtime,
    };
    int error = store_open(&config, &pool->store);
    if (error)
        return error;

    runtime_lock(runtime);
    error = tier_init(&runtime->space, (uint32_t)(pool->size / settings->block_size), pool->window,
                      pool_port(runtime));
    runtime->space.tier.bound = name_bound(runtime);
    runtime->transfers.pool = pool;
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
    size_t size =
        is_bound_by_pinning(runtime) ? runtime->backend->pin_limit : runtime->settings.host_budget;
    if (!size)
        size = MIN(DEFAULT_POOL, host_memory_usable() / 4);
    const size_t slots = MIN(size / block_size(runtime), runtime->table.blocks);
    pool->size = clamp(slots, MIN_SLOTS, FERRY_MAX_SLOTS) * block_size(runtime);
    pool->file = -1;

    int error = make_memory(runtime);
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
    runtime->pool.takes_all = runtime->settings.host_budget || runtime->backend->pin_limit;
    return runtime->pool.takes_all ? pool_open(runtime) : 0;
}

void pool_stop(struct runtime *runtime)
{
    struct pool *pool = &runtime->pool;
    if (!pool->store)
        return;
    runtime_lock(runtime);
    while (runtime->space.tier.moving)
        runtime_wait(runtime);
    runtime_unlock(runtime);
    store_close(pool->store);
    pool->store = NULL;
}

void pool_close(struct runtime *runtime)
{
    struct pool *pool = &runtime->pool;
    struct backend *backend = runtime->backend;
    if (!pool->size)
        return;
    pool_files_destroy(runtime);
    free(pool->requests);
    backend->ops->free_mapped(backend, pool->window.slots, window_bytes(runtime));
    for (size_t offset = 0; backend->ops->pin && offset < pool->pinned; offset += ARENA_EXTENT)
        backend->ops->unpin(backend, pool->window.pool + offset);
    os_unreserve(pool->window.pool, pool->size);
    if (pool->file >= 0)
        close(pool->file);
    pool->requests = NULL;
    pool->window = (struct ferry_window){0};
    pool->size = pool->pinned = 0;
}
