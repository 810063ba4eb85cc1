#include "runtime/transfer.h"

int transfers_create(struct table *table, struct arena *arena, const struct space *space,
                     struct queue *queues[TRANSFER_QUEUES], struct transfers **created)
{
    struct backend *backend = table->backend;
    int error = backend->ops->allocate_mapped(backend, sizeof **created, (void **)created);
    if (error)
        return error;
    struct transfers *transfers = *created;
    transfers->ops = backend->ops;
    transfers->table = table;
    transfers->arena = arena;
    transfers->space = space;
    transfers->queues = queues;
    for (size_t index = 0; !error && index < TRANSFER_QUEUES; index++)
        error =
            backend->ops->create_queue(backend, QUEUE_KIND_OWN, NULL, &transfers->queues[index]);
    return error;
}

void transfers_destroy(struct transfers *transfers)
{
    if (!transfers)
        return;
    for (size_t index = 0; index < TRANSFER_QUEUES && transfers->queues[index]; index++) {
        transfers->ops->wait(transfers->queues[index]);
        transfers->ops->destroy_queue(transfers->queues[index]);
    }
    transfers->ops->free_mapped(transfers->table->backend, transfers, sizeof *transfers);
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

static void add_data(const struct transfers *transfers, struct copy_list *list,
                     const struct batch *batch)
{
    const ferry_view *view = &transfers->table->view;
    const size_t size = view->block_size;
    for (const struct step *step = batch->steps; step < batch->steps + batch->count; step++) {
        if (!(step->flags & (STEP_COPY_IN | STEP_COPY_OUT)))
            continue;
        const bool pooled = step->slot != NO_SLOT;
        const size_t offset = (pooled ? step->slot : step->block) * size;
        char *host = (pooled ? transfers->space->tier.window.pool : view->host_frames) + offset;
        char *frame = view->frames + (step->frame + 1) * size; /* past the decoy */
        const size_t used = pooled ? tier_bytes_in_use(transfers->space, step->block) : size;
        /* Checked launches and prefetches pin ahead. If pinning fails, the copy is merely slower.
         */
        if (!pooled)
            (void)arena_pin(transfers->arena, offset, offset + size);
        if (step->flags & STEP_COPY_IN)
            add(list, frame, host, used, offset % ARENA_EXTENT != 0);
        else
            add(list, host, frame, used, offset % ARENA_EXTENT != 0);
    }
}

static void add_table_writes(const struct transfers *transfers, struct copy_list *list,
                             struct transfer *transfer)
{
    const struct batch *batch = &transfer->batch;
    for (uint32_t table = 0; table < batch->lease_tables; table++) {
        uint32_t *leases = table_leases(transfers->table, table);
        for (uint32_t index = 0; index < batch->count; index++) {
            const struct step *step = &batch->steps[index];
            if ((step->flags & STEP_END_LEASES) && (step->lessees >> table & 1))
                add(list, &leases[step->block], &transfers->zeros[index], sizeof *leases, true);
        }
    }
    for (uint32_t index = 0; index < batch->count; index++) {
        const struct step *step = &batch->steps[index];
        uint32_t *order = &transfer->orders[index];
        *order = step->order;
        if (step->flags & STEP_WRITE_ORDER)
            add(list, &transfers->table->view.orders[step->block], order, sizeof *order, true);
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

static int send_batch(struct transfers *transfers, struct transfer *transfer)
{
    const struct batch *batch = &transfer->batch;
    struct copy copies[BATCH_STEPS];
    struct copy_list list = {transfers->ops, transfers->queues[batch->lane], copies,
                             .kind = COPY_DATA};

    add_data(transfers, &list, batch);
    send(&list, COPY_WORDS);
    transfer->data_copies = list.sent;
    add_table_writes(transfers, &list, transfer);
    send(&list, COPY_DATA);
    add_reads(&list, batch, STEP_READ_STATE, transfer->states, transfers->table->view.states,
              sizeof(uint64_t));
    send(&list, COPY_DATA);
    /* After the states: a warp takes its lease before it stops being an occupant. */
    for (uint32_t table = 0; table < batch->lease_tables; table++)
        add_reads(&list, batch, STEP_READ_LEASES, transfer->leases[table],
                  table_leases(transfers->table, table), sizeof(uint32_t));
    send(&list, COPY_DATA);

    if (!list.sent)
        return 0;
    transfers->lanes[batch->lane].marks_made++;
    const int error = list.ops->mark(list.queue);
    return list.error ? list.error : error;
}

struct batch *transfers_vacancy(struct transfers *transfers, enum lane name)
{
    struct transfer_lane *lane = &transfers->lanes[name];
    const bool full = lane->started - lane->finished == LANE_DEPTH;
    return full ? NULL : &lane->ring[lane->started % LANE_DEPTH].batch;
}

int transfers_start(struct transfers *transfers, enum lane name)
{
    struct transfer_lane *lane = &transfers->lanes[name];
    struct transfer *transfer = &lane->ring[lane->started++ % LANE_DEPTH];
    transfer->data_copies = 0;
    const int error = transfer->batch.failed ? 0 : send_batch(transfers, transfer);
    transfer->batch.failed |= error != 0;
    transfer->mark = lane->marks_made;
    return error;
}

int transfers_poll(struct transfers *transfers, bool *any)
{
    int failure = 0;
    for (enum lane name = 0; name < LANE_COUNT; name++) {
        struct transfer_lane *lane = &transfers->lanes[name];
        const int error = lane->marks_passed < lane->marks_made
                              ? transfers->ops->poll(transfers->queues[name], &lane->marks_passed)
                              : 0;
        failure = error ? error : failure;
        for (; lane->completed < lane->started; lane->completed++) {
            struct transfer *transfer = &lane->ring[lane->completed % LANE_DEPTH];
            if (transfer->mark > lane->marks_passed)
                break;
            transfer->batch.failed |= error != 0;
            *any = true;
        }
    }
    return failure;
}

const struct transfer *transfers_take_completed(struct transfers *transfers, enum lane name)
{
    struct transfer_lane *lane = &transfers->lanes[name];
    if (lane->finished == lane->completed)
        return NULL;
    struct transfer *transfer = &lane->ring[lane->finished++ % LANE_DEPTH];
    for (uint32_t index = 0; index < transfer->batch.count; index++) {
        struct step *step = &transfer->batch.steps[index];
        step->state = transfer->states[index];
        if (!(step->flags & STEP_READ_LEASES))
            continue;
        step->lessees = 0;
        for (uint32_t table = 0; table < transfer->batch.lease_tables; table++)
            if (transfer->leases[table][index] & FERRY_LEASE_ACCESS)
                step->lessees |= (uint8_t)(1U << table);
    }
    return transfer;
}

/* ---- Entries rewritten while idle ---- */

int transfers_send_rewritten(struct transfers *transfers)
{
    const ferry_view *view = &transfers->table->view;
    struct queue *queue = transfers->queues[LANE_COUNT];
    struct copy copies[2][BATCH_STEPS];
    struct copy_list states = {transfers->ops, queue, copies[0], .kind = COPY_DATA};
    struct copy_list orders = {transfers->ops, queue, copies[1], .kind = COPY_DATA};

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
    const int wait_error = transfers->ops->wait(queue);
    const int error = states.error ? states.error : orders.error ? orders.error : wait_error;
    transfers->unsent = error ? transfers->unsent : 0;
    return error;
}
