/* The states of a block, and the choice of its next move. */
#include "pager/entry.h"

#define TO(name) (1U << STATE_##name)
#define TO_UPLOAD (TO(HOST) | TO(STAGING) | TO(QUEUED))
#define TO_RECALL (TO(HOST) | TO(RECALLING) | TO(AWAITS_SLOT) | TO(DOWNLOADING))
#define TO_NEXT_ROUND (TO_RECALL | TO(DEVICE_ORDERING))

static const struct {
    enum block_queue queue;
    uint32_t next;
} states[STATE_COUNT] = {
    [STATE_FREE] = {QUEUE_NONE, TO(HOST)},
    [STATE_HOST] = {QUEUE_NONE, TO_UPLOAD | TO(FREE) | TO(HOST_DEFERRED) | TO(HOST_ORDERING) |
                                    TO(REFRESHING) | TO(MAPPING)},
    [STATE_HOST_DEFERRED] = {QUEUE_DEFERRED, TO(HOST) | TO(HOST_DEFERRED) | TO(HOST_ORDERING)},
    [STATE_STAGING] = {QUEUE_STAGING, TO_UPLOAD},
    [STATE_QUEUED] = {QUEUE_DUPLICATE, TO_UPLOAD | TO(UPLOADING)},
    [STATE_HOST_ORDERING] = {QUEUE_CONTROL, TO(HOST) | TO(HOST_FAILED)},
    [STATE_REFRESHING] = {QUEUE_CONTROL,
                          TO_UPLOAD | TO(REFRESHING) | TO(REFRESH_DELAYED) | TO(HOST_FAILED)},
    [STATE_REFRESH_DELAYED] = {QUEUE_DELAYED, TO_UPLOAD | TO(REFRESHING)},
    [STATE_MAPPING] = {QUEUE_UNDER_WAY, TO(HOST)},
    [STATE_HOST_FAILED] = {QUEUE_FAILED, TO(HOST)},

    [STATE_UPLOADING] = {QUEUE_UNDER_WAY, TO(DEVICE) | TO(DEVICE_FAILED)},
    [STATE_DEVICE] = {QUEUE_NONE, TO_NEXT_ROUND | TO(DEVICE) | TO(DEVICE_DEFERRED)},
    [STATE_DEVICE_DEFERRED] = {QUEUE_DEFERRED, TO(DEVICE) | TO(DEVICE_DEFERRED)},
    [STATE_DEVICE_ORDERING] = {QUEUE_CONTROL, TO(DEVICE) | TO(DEVICE_FAILED)},
    [STATE_RECALLING] = {QUEUE_CONTROL,
                         TO_NEXT_ROUND | TO(RECALL_DELAYED) | TO(LEASED) | TO(DEVICE_FAILED)},
    [STATE_RECALL_DELAYED] = {QUEUE_DELAYED, TO_NEXT_ROUND},
    [STATE_LEASED] = {QUEUE_LEASED, TO_NEXT_ROUND},
    [STATE_AWAITS_SLOT] = {QUEUE_UNDER_WAY, TO(AWAITS_SLOT) | TO(DOWNLOADING) | TO(DEVICE_FAILED)},
    [STATE_DOWNLOADING] = {QUEUE_DOWNLOAD, TO_NEXT_ROUND | TO(DEVICE_FAILED)},
    [STATE_DEVICE_FAILED] = {QUEUE_FAILED, TO(HOST) | TO(DEVICE)},
};

static enum block_queue queue_for(const struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    const bool is_demanded = block->upload_cause == FERRY_CAUSE_FAULT;
    if (block->state == STATE_QUEUED && block->frame == NO_FRAME)
        return is_demanded ? QUEUE_DEMAND : QUEUE_BACKGROUND;
    if (block->state == STATE_STAGING && !tier_has_claim(pager->space, id))
        return is_demanded ? QUEUE_UNSTAGED_DEMAND : QUEUE_UNSTAGED;
    if (block->state == STATE_AWAITS_SLOT && !tier_has_claim(pager->space, id))
        return QUEUE_UNCLAIMED;
    if (block->state == STATE_DOWNLOADING && host_at(pager, id)->urgent)
        return QUEUE_DOWNLOAD_DEMAND;
    return states[block->state].queue;
}

static void join_queue(struct pager *pager, ferry_block id, enum block_queue queue)
{
    struct block *block = block_at(pager, id);
    if (block->queue == queue)
        return;
    pager->under_way += (queue == QUEUE_UNDER_WAY) - (block->queue == QUEUE_UNDER_WAY);
    if (block->queue > QUEUE_UNDER_WAY) {
        list_remove(&pager->queues[block->queue], id);
        pager->occupied &= ~((unsigned)!queue_length(pager, block->queue) << block->queue);
    }
    block->queue = (uint8_t)queue;
    if (queue > QUEUE_UNDER_WAY) {
        list_add_newest(&pager->queues[queue], id);
        pager->occupied |= 1U << queue;
    }
}

void block_move(struct pager *pager, ferry_block id, enum state state)
{
    struct block *block = block_at(pager, id);
    assert(states[block->state].next >> state & 1);
    block->state = (uint8_t)state;
    join_queue(pager, id, queue_for(pager, id));
    assert(!block_check(pager, id));
}

void block_dispatch(struct pager *pager, ferry_block id, struct batch *batch)
{
    batch->steps[batch->count++].block = id;
    join_queue(pager, id, QUEUE_UNDER_WAY);
}

void queue_visit(struct pager *pager, enum block_queue queue,
                 void (*visit)(struct pager *pager, ferry_block id))
{
    ferry_block id = queue_head(pager, queue);
    for (ferry_block left = queue_length(pager, queue), next; left; left--, id = next) {
        next = queue_next(pager, id);
        visit(pager, id);
    }
}

const char *block_check(const struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    const struct space_block *host = host_at(pager, id);
    const bool sent_to_host = (block->order & FERRY_PLACE_MASK) == FERRY_PLACE_HOST;
    if ((block->state == STATE_FREE) != (host->life == LIFE_NONE))
        return "invariant 9: a block is free in only one of its records";
    if (host->cpu_access && !(block_is_on_host(block) && sent_to_host && host->life))
        return "invariant 1: the CPU has access to a block that is free, or in use elsewhere";
    if (block->state == STATE_FREE)
        return NULL;
    if (host->cpu_access == FERRY_WRITE && block->frame_is_current)
        return "invariant 1: the CPU may write a block that has a duplicate";
    if (block->frame == NO_FRAME ? !block_is_on_host(block)
                                 : pager->frames.owners[block->frame] != id)
        return "invariant 2: a block's frame is missing, or has another owner";
    if (plain_reaches(pager, id) && !mapping_is_true(pager, id))
        return "invariant 8: plain work may reach a block that is not where its mapping leads";
    return NULL;
}

/* ---- The next move ---- */

static void settle_on_device(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    const struct space_block *host = host_at(pager, id);
    const bool offer_is_void =
        (block->upload_cause || block->owes_answer) && entry_reported_dirty_on_host(pager, id);
    if (host->cpu_request || block->evicting || host->life == LIFE_FREED || offer_is_void) {
        recall_start(pager, id);
        return;
    }
    block->upload_cause = FERRY_CAUSE_NONE;
    block->owes_answer = false;
}

static void settle_on_host(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    if (host_at(pager, id)->life == LIFE_FREED) {
        allocations_finish_free(pager, id);
        return;
    }
    if (block->evicting && block->upload_cause)
        eviction_cancel(pager, id, block->upload_cause);
    else if (block->evicting)
        eviction_release(pager, id);
    if (block->comes_back && block->frame == NO_FRAME) {
        block->comes_back = false;
        block->is_for_plain = upload_note_request(pager, id, FERRY_CAUSE_REQUEST);
    }

    if (block->upload_cause)
        upload_start(pager, id);
    else if (block->owes_answer)
        upload_refuse(pager, id);
}

/* Invariant 8. Whatever needs no move is done at once, and the rest when the plain work ends. */
static void defer(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    const bool on_host = block_is_on_host(block);
    /* A checked kernel cannot wait that long, and can use the host frame. */
    if (!on_host || block->upload_cause != FERRY_CAUSE_REQUEST)
        block->upload_cause = FERRY_CAUSE_NONE;
    if (on_host && block->owes_answer)
        upload_refuse(pager, id);
    block->owes_answer = false;
    if (block_is_busy(block))
        return;

    if (host_at(pager, id)->cpu_request || block->upload_cause || block->evicting)
        block_move(pager, id, on_host ? STATE_HOST_DEFERRED : STATE_DEVICE_DEFERRED);
    else if (!block_is_at_rest(block))
        block_move(pager, id, on_host ? STATE_HOST : STATE_DEVICE);
}

void block_settle(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    /* Kernels and the CPU can share the host frame, whatever the table is being told. */
    if (host_at(pager, id)->cpu_request && block_is_on_host(block) &&
        space_is_usable(pager->space, id))
        cpu_open(pager, id);
    if (block->state == STATE_FREE || block_is_busy(block))
        return;
    if (plain_reaches(pager, id) || promises_delay_eviction(pager, id)) {
        defer(pager, id);
        return;
    }
    if (block->queue == QUEUE_DEFERRED)
        block_move(pager, id, block_is_on_host(block) ? STATE_HOST : STATE_DEVICE);
    (block_is_on_host(block) ? settle_on_host : settle_on_device)(pager, id);
}
