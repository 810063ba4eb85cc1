#include "runtime/transfer.h"

#include "runtime/runtime.h"

#include <errno.h>

int transfers_create(struct runtime *runtime)
{
    struct backend *backend = runtime->backend;
    int error = backend->ops->allocate_mapped(backend, sizeof *runtime->transfers,
                                              (void **)&runtime->transfers);
    for (size_t index = 0; !error && index < TRANSFER_QUEUES; index++)
        error = backend->ops->create_queue(backend, QUEUE_KIND_OWN, NULL,
                                           &runtime->transfer_queues[index]);
    return error;
}

void transfers_destroy(struct runtime *runtime)
{
    struct backend *backend = runtime->backend;
    for (size_t index = 0; index < TRANSFER_QUEUES && runtime->transfer_queues[index]; index++) {
        backend->ops->wait(runtime->transfer_queues[index]);
        backend->ops->destroy_queue(runtime->transfer_queues[index]);
    }
    if (runtime->transfers)
        backend->ops->free_mapped(backend, runtime->transfers, sizeof *runtime->transfers);
}

/* ---- Merging copies ---- */

/* Copies that may run in any order. After a failure it sends nothing more. */
struct copy_list {
    const struct backend_ops *ops;
    struct queue *queue;
    struct copy *copies; /* room for BATCH_STEPS */
    enum copy_kind kind;
    int error;
    uint32_t sent, count;
};

/* Whatever is added after this follows whatever was added before. */
static void send(struct copy_list *list, enum copy_kind next_kind)
{
    if (list->count && !list->error)
        list->error = list->ops->copy(list->queue, list->kind, list->copies, list->count);
    list->sent += list->count;
    list->count = 0;
    list->kind = next_kind;
}

static void add(struct copy_list *list, void *to, const void *from, size_t size, bool may_merge)
{
    if (may_merge && list->count) {
        struct copy *last = &list->copies[list->count - 1];
        if ((char *)last->to + last->size == to && (const char *)last->from + last->size == from) {
            last->size += size;
            return;
        }
    }
    if (list->count == BATCH_STEPS)
        send(list, list->kind);
    list->copies[list->count++] = (struct copy){to, from, size};
}

/* ---- Batches ---- */

static void add_data(struct runtime *runtime, struct copy_list *list, const struct batch *batch)
{
    const ferry_view *view = &runtime->table.view;
    const size_t size = view->block_size;
    for (const struct step *step = batch->steps; step < batch->steps + batch->count; step++) {
        if (!(step->flags & (STEP_COPY_IN | STEP_COPY_OUT)))
            continue;
        const bool pooled = step->slot != NO_SLOT;
        const size_t offset = (pooled ? step->slot : step->block) * size;
        char *host = (pooled ? runtime->space.tier.window.pool : view->host_frames) + offset;
        char *frame = view->frames + (step->frame + 1) * size; /* past the decoy */
        const size_t used = pooled ? tier_bytes_in_use(&runtime->space, step->block) : size;
        /* Checked launches and prefetches pin ahead. If pinning fails, the copy is merely slower.
         */
        if (!pooled)
            (void)arena_pin(&runtime->arena, offset, offset + size);
        if (step->flags & STEP_COPY_IN)
            add(list, frame, host, used, offset % ARENA_EXTENT != 0);
        else
            add(list, host, frame, used, offset % ARENA_EXTENT != 0);
    }
}

static void add_table_writes(const struct runtime *runtime, struct copy_list *list,
                             struct transfer *transfer)
{
    const struct batch *batch = &transfer->batch;
    for (uint32_t table = 0; table < batch->lease_tables; table++) {
        uint32_t *leases = table_leases(&runtime->table, table);
        for (uint32_t index = 0; index < batch->count; index++) {
            const struct step *step = &batch->steps[index];
            if ((step->flags & STEP_END_LEASES) && (step->lessees >> table & 1))
                add(list, &leases[step->block], &runtime->transfers->zeros[index], sizeof *leases,
                    true);
        }
    }
    for (uint32_t index = 0; index < batch->count; index++) {
        const struct step *step = &batch->steps[index];
        uint32_t *order = &transfer->orders[index];
        *order = step->order;
        if (step->flags & STEP_WRITE_ORDER)
            add(list, &runtime->table.view.orders[step->block], order, sizeof *order, true);
    }
}

static void add_reads(struct copy_list *list, const struct batch *batch, enum step_flags flag,
                      void *staging, const void *words, size_t width)
{
    for (uint32_t index = 0; index < batch->count; index++)
        if (batch->steps[index].flags & flag)
            add(list, (char *)staging + index * width,
                (const char *)words + batch->steps[index].block * width, width, true);
}

static int send_batch(struct runtime *runtime, struct transfer *transfer)
{
    const struct batch *batch = &transfer->batch;
    struct copy copies[BATCH_STEPS];
    struct copy_list list = {runtime->backend->ops, runtime->transfer_queues[batch->lane], copies,
                             .kind = COPY_DATA};

    add_data(runtime, &list, batch);
    send(&list, COPY_WORDS);
    transfer->data_copies = list.sent;
    add_table_writes(runtime, &list, transfer);
    send(&list, COPY_DATA);
    add_reads(&list, batch, STEP_READ_STATE, transfer->states, runtime->table.view.states,
              sizeof(uint64_t));
    send(&list, COPY_DATA);
    /* After the states: a warp takes its lease before it stops being an occupant. */
    for (uint32_t table = 0; table < batch->lease_tables; table++)
        add_reads(&list, batch, STEP_READ_LEASES, transfer->leases[table],
                  table_leases(&runtime->table, table), sizeof(uint32_t));
    send(&list, COPY_DATA);

    if (!list.sent)
        return 0;
    runtime->transfers->lanes[batch->lane].marks_made++;
    const int error = list.ops->mark(list.queue);
    return list.error ? list.error : error;
}

bool transfers_start(struct runtime *runtime)
{
    bool started = false;
    for (enum lane name = 0; name < LANE_COUNT; name++) {
        struct transfer_lane *lane = &runtime->transfers->lanes[name];
        struct transfer *transfer = &lane->ring[lane->started % LANE_DEPTH];
        if (lane->started - lane->finished == LANE_DEPTH ||
            !pager_next_batch(runtime->pager, name, &transfer->batch))
            continue;
        transfer->data_copies = 0;
        runtime_unlock_quietly(runtime);
        const int error = transfer->batch.failed
                              ? error_set(ENOMEM, "cannot protect managed memory")
                              : send_batch(runtime, transfer);
        runtime_lock(runtime);
        runtime_note_failure(runtime, error);
        transfer->batch.failed = error != 0;
        transfer->mark = lane->marks_made;
        lane->started++;
        started = true;
    }
    return started;
}

/* The lane's oldest batch, if that is complete. */
static struct transfer *oldest_complete(struct transfer_lane *lane)
{
    struct transfer *oldest = &lane->ring[lane->finished % LANE_DEPTH];
    return lane->finished < lane->started && oldest->mark <= lane->marks_passed ? oldest : NULL;
}

int transfers_poll(struct runtime *runtime, bool *any)
{
    int failure = 0;
    for (enum lane name = 0; name < LANE_COUNT; name++) {
        struct transfer_lane *lane = &runtime->transfers->lanes[name];
        const int error =
            lane->marks_passed < lane->marks_made
                ? runtime->backend->ops->poll(runtime->transfer_queues[name], &lane->marks_passed)
                : 0;
        failure = error ? error : failure;
        lane->poll_failed = error != 0;
        *any |= oldest_complete(lane) != NULL;
    }
    return failure;
}

static void read_snapshots(struct transfer *transfer)
{
    for (uint32_t index = 0; index < transfer->batch.count; index++) {
        struct step *step = &transfer->batch.steps[index];
        step->state = transfer->states[index];
        if (!(step->flags & STEP_READ_LEASES))
            continue;
        step->lessees = 0;
        for (uint32_t table = 0; table < transfer->batch.lease_tables; table++)
            if (transfer->leases[table][index] & ~FERRY_LEASE_UNSETTLED)
                step->lessees |= (uint8_t)(1U << table);
    }
}

void transfers_finish(struct runtime *runtime)
{
    for (enum lane name = 0; name < LANE_COUNT; name++) {
        struct transfer_lane *lane = &runtime->transfers->lanes[name];
        for (struct transfer *transfer; (transfer = oldest_complete(lane)); lane->finished++) {
            read_snapshots(transfer);
            runtime->space.journal.stats.copies += transfer->data_copies;
            if ((transfer->batch.failed |= lane->poll_failed))
                *runtime->space.tier.failure = '\0';
            pager_finish_batch(runtime->pager, &transfer->batch);
        }
    }
}

/* ---- Entries rewritten while idle ---- */

int transfers_send_rewritten(struct runtime *runtime)
{
    struct transfers *transfers = runtime->transfers;
    const ferry_view *view = &runtime->table.view;
    struct queue *queue = runtime->transfer_queues[LANE_COUNT];
    struct copy copies[2][BATCH_STEPS];
    struct copy_list states = {runtime->backend->ops, queue, copies[0], .kind = COPY_DATA};
    struct copy_list orders = {runtime->backend->ops, queue, copies[1], .kind = COPY_DATA};

    for (size_t index = 0; index < transfers->unsent; index++) {
        const ferry_block id = transfers->rewritten_blocks[index];
        const uint32_t *order = &transfers->rewritten_orders[index];
        uint64_t *state = &transfers->rewritten_states[index];
        *state = (uint64_t)(*order & (FERRY_PLACE_MASK | FERRY_PARITY)) << FERRY_STATE_TAG_SHIFT;
        add(&states, &view->states[id], state, sizeof *state, true);
        add(&orders, &view->orders[id], order, sizeof *order, true);
    }
    send(&states, COPY_DATA);
    send(&orders, COPY_DATA);
    const int wait_error = runtime->backend->ops->wait(queue);
    const int error = states.error ? states.error : orders.error ? orders.error : wait_error;
    transfers->unsent = error ? transfers->unsent : 0;
    return error;
}
