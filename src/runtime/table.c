#include "runtime/table.h"

#include "backend/notice.h"
#include "base/error.h"
#include "base/size.h"

#include <errno.h>

#define TICKET_MASK ((UINT64_C(1) << (64 - FERRY_MESSAGE_TICKET_SHIFT)) - 1)
/* Keeps the control words off the cache lines of the states. */
#define CONTROL_BYTES 256

/* With an entry at the end that stays empty. */
static size_t lease_bytes(const struct table *table)
{
    return (table->blocks + 1) * sizeof(uint32_t);
}

/* One allocation has the control words, then states, usage, orders, stamps, traffic, no leases. */
static size_t device_bytes(const struct table *table)
{
    return CONTROL_BYTES + (table->blocks + table->counted_blocks) * sizeof(uint64_t) +
           table->blocks * (3 * sizeof(uint32_t)) + lease_bytes(table);
}

/* Another has the mailbox, then the copies of usage and traffic, and the reports. */
static size_t mapped_bytes(const struct table *table)
{
    return sizeof(struct ferry_mailbox) + table->counted_blocks * sizeof(uint64_t) +
           table->blocks * (sizeof(uint32_t) + sizeof(uint8_t));
}

size_t table_bytes(const struct table *table, uint32_t used)
{
    /* A device that pins nothing pays only for the entries that it touches. */
    const struct table paid = {.blocks = table->backend->ops->pin ? table->blocks : used};
    return device_bytes(&paid) + mapped_bytes(&paid) + table->lease_count * lease_bytes(&paid);
}

/* ---- Device memory ---- */

/* Addresses cost nothing, so there are enough for any later budget, if they can be had. */
static int open_chunks(struct table *table)
{
    struct backend *backend = table->backend;
    const size_t budget = round_up(table->frame_bytes, GRANULE);
    const size_t decoy = DECOY_GRANULES * GRANULE;
    const size_t most =
        MIN(backend->total_bytes, (size_t)(FERRY_MAX_FRAMES - 1) * table->view.block_size);
    if (backend->free_bytes && MIN_FRAMES * (size_t)table->view.block_size >= backend->free_bytes)
        return error_set(ENOMEM, "the device has only %s free",
                         size_format(backend->free_bytes).text);
    void *frames;
    size_t size = MAX(budget, round_down(most, GRANULE));
    int error = backend->chunks->open(backend, decoy + size, &frames);
    if (error == -ENOMEM) {
        size = budget;
        error = backend->chunks->open(backend, decoy + size, &frames);
    }
    if (error)
        return error;
    if ((error = backend->chunks->make(backend, 0, decoy, GRANULE))) {
        backend->chunks->close(backend);
        return error;
    }
    table->view.frames = (char *)frames + decoy - table->view.block_size;
    table->most_frame_bytes = size;
    return error_set(0, "%s", "");
}

static int allocate_frames(struct table *table)
{
    struct backend *backend = table->backend;
    if (backend->chunks) {
        const int error = open_chunks(table);
        if (error != -ENOTSUP)
            return error;
        notice("plain launches will use only host memory: %s", ferry_last_error());
        backend->chunks = NULL;
        table->maps_frames = backend->compresses = false;
    }
    table->most_frame_bytes = table->frame_bytes;
    return backend->ops->allocate_device(backend, table->view.block_size + table->frame_bytes,
                                         (void **)&table->view.frames);
}

static void free_frames(struct table *table)
{
    struct backend *backend = table->backend;
    if (!backend->chunks)
        backend->ops->free_device(backend, table->view.frames,
                                  table->view.block_size + table->frame_bytes);
    else if (table->view.frames)
        backend->chunks->close(backend);
    table->view.frames = NULL;
}

/* Other allocators may take memory at any moment, so only trying tells how much there is. */
static int set_budget_aside(struct table *table, struct settings *settings)
{
    struct backend *backend = table->backend;
    const size_t least = MIN_FRAMES * settings->block_size;
    size_t budget = settings_budget_within_reach(settings, backend);
    int error;
    do {
        table->frame_bytes = MAX(round_down(budget, settings->block_size), least);
        error = allocate_frames(table);
        if (!error && (error = backend->ops->allocate_device(backend, device_bytes(table),
                                                             (void **)&table->view.control)))
            free_frames(table);
        budget = budget / 4 * 3;
    } while (error == -ENOMEM && table->frame_bytes > least);

    if (error)
        return error_set(-error,
                         "cannot set aside a budget (FERRY_BUDGET) of %s, in blocks "
                         "(FERRY_BLOCK_SIZE) of %s: %s",
                         size_format(table->frame_bytes).text,
                         size_format(settings->block_size).text, ferry_last_error());
    if (table->frame_bytes < settings->budget)
        notice("device memory is short, so the budget (FERRY_BUDGET) is %s and not %s",
               size_format(table->frame_bytes).text, size_format(settings->budget).text);
    settings->budget = table->frame_bytes;
    return 0;
}

/* ---- Creating and destroying ---- */

int table_init(struct table *table, const struct arena *arena, struct settings *settings)
{
    struct backend *backend = arena->backend;
    ferry_view *view = &table->view;
    *table = (struct table){
        .backend = backend,
        .blocks = (uint32_t)(arena->size / settings->block_size),
        .adding_leases = PTHREAD_MUTEX_INITIALIZER,
        .next_ticket = 1,
        .view = {.first_block = (uint32_t)((uintptr_t)arena->base / settings->block_size),
                 .arena_blocks = (uint32_t)(arena->size / settings->block_size),
                 .host_frames = arena->frames,
                 .block_shift = (uint32_t)__builtin_ctzll(settings->block_size),
                 .block_size = (uint32_t)settings->block_size,
                 .block_mask = (uint32_t)settings->block_size - 1,
                 .patience = (uint32_t)(backend->patience_ns >> FERRY_CLOCK_SHIFT),
                 .tick_shift = backend->tick_shift},
    };

    const struct backend_ops *ops = backend->ops;
    table->maps_frames =
        backend->mapper && backend->mapper->map_frames && settings->block_size == GRANULE;
    if ((settings->trace && settings->trace_usage) || policy_any_counts(settings->policies))
        table->counted_blocks = table->blocks;
    int error = set_budget_aside(table, settings);
    if (!error)
        error = ops->allocate_mapped(backend, mapped_bytes(table), (void **)&view->mailbox);
    if (!error)
        error = ops->allocate_mapped(backend, settings->block_size, (void **)&view->scratch_frame);
    if (error)
        return error;

    view->states = (uint64_t *)((char *)view->control + CONTROL_BYTES);
    view->orders = (uint32_t *)(view->states + table->blocks + table->counted_blocks);
    view->stamps = view->orders + table->blocks;
    view->traffic = view->stamps + table->blocks;
    table->no_leases = view->traffic + table->blocks;
    view->traffic_copies = (uint32_t *)((uint64_t *)(view->mailbox + 1) + table->counted_blocks);
    view->reports = (uint8_t *)(view->traffic_copies + table->blocks);
    view->usage = table->counted_blocks ? view->states + table->blocks : NULL;
    view->usage_copies = table->counted_blocks ? (uint64_t *)(view->mailbox + 1) : NULL;
    return 0;
}

void table_destroy(struct table *table)
{
    struct backend *backend = table->backend;
    const ferry_view *view = &table->view;
    if (!backend)
        return;
    for (uint32_t index = 0; index < table->lease_count; index++)
        backend->ops->free_device(backend, table_leases(table, index), lease_bytes(table));
    backend->ops->free_mapped(backend, view->scratch_frame, view->block_size);
    backend->ops->free_mapped(backend, view->mailbox, mapped_bytes(table));
    backend->ops->free_device(backend, view->control, device_bytes(table));
    free_frames(table);
}

/* ---- Lease tables ---- */

int table_provide_leases(struct table *table, uint32_t count)
{
    struct backend *backend = table->backend;
    int error = 0;
    pthread_mutex_lock(&table->adding_leases);
    for (void *leases;
         table->lease_count < MIN(count, FERRY_LEASE_TABLES) &&
         !(error = backend->ops->allocate_device(backend, lease_bytes(table), &leases));
         table->lease_count++)
        __atomic_store_n(&table->view.mailbox->lease_tables[table->lease_count], leases,
                         __ATOMIC_RELEASE);
    pthread_mutex_unlock(&table->adding_leases);
    /* A stream without a lease table is only slower. */
    return error == -ENOMEM ? error_set(0, "%s", "") : error;
}

uint32_t *table_leases(const struct table *table, uint32_t index)
{
    return __atomic_load_n(&table->view.mailbox->lease_tables[index], __ATOMIC_ACQUIRE);
}

/* ---- The ring ---- */

/*
 * Whether a ticket's place in the ring has anything but the message of the lap before. After an
 * overflow it holds a later ticket, and the reader skips to that.
 */
static bool peek(const struct table *table, uint64_t *ticket, uint64_t *word)
{
    *word =
        __atomic_load_n(&table->view.mailbox->ring[*ticket % FERRY_RING_LENGTH], __ATOMIC_ACQUIRE);
    const uint64_t lead = ((*word >> FERRY_MESSAGE_TICKET_SHIFT) - *ticket) & TICKET_MASK;
    *ticket += lead;
    return *word != 0 && lead != TICKET_MASK + 1 - FERRY_RING_LENGTH;
}

bool table_has_messages(const struct table *table)
{
    uint64_t ticket = __atomic_load_n(&table->next_ticket, __ATOMIC_RELAXED);
    uint64_t word;
    return peek(table, &ticket, &word);
}

size_t table_take_messages(struct table *table, uint64_t launches, struct message *messages,
                           size_t most)
{
    size_t count = 0;
    uint64_t word;
    for (uint64_t ticket = table->next_ticket; count < most && peek(table, &ticket, &word);) {
        const uint64_t age =
            (launches - (word >> FERRY_MESSAGE_LAUNCH_SHIFT)) & FERRY_MESSAGE_LAUNCH_MASK;
        messages[count++] = (struct message){(ferry_block)(word & (FERRY_MESSAGE_MISS - 1)),
                                             word & FERRY_MESSAGE_MISS, launches - age};
        __atomic_store_n(&table->next_ticket, ++ticket, __ATOMIC_RELAXED);
    }
    return count;
}
