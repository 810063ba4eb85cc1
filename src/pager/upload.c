/*
 * Bringing a block to the device. The host copies it while kernels may still use the host frame,
 * then offers the frame. Kernels take the offer only if the block is still clean, so one that they
 * wrote remotely is first refreshed: its parity is flipped, and its last writer seen to leave.
 */
#include "pager/entry.h"
#include "pager/policies.h"

/* In one batch. While blocks are being closed to the CPU, longer batches are slower. */
#define MOST_UPLOADS (BATCH_STEPS / 2)

static void enqueue(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    const bool has_source =
        !host_at(pager, id)->pooled || block->frame_is_current ||
        tier_claim(pager->space, id, CLAIM_UPLOAD, block->upload_cause == FERRY_CAUSE_FAULT);
    /* The uploads ahead of it may need its stale frame. */
    if (!has_source)
        eviction_release(pager, id);
    block_move(pager, id, has_source ? STATE_QUEUED : STATE_STAGING);
}

bool upload_note_request(struct pager *pager, ferry_block id, ferry_cause cause)
{
    struct block *block = block_at(pager, id);
    const struct space_block *host = host_at(pager, id);
    if (!space_is_usable(pager->space, id) || host->holds || host->cpu_request)
        return false;
    block->upload_cause = (uint8_t)MAX(block->upload_cause, cause);
    return true;
}

void upload_request(struct pager *pager, ferry_block id, ferry_cause cause)
{
    if (upload_note_request(pager, id, cause))
        block_settle(pager, id);
}

void upload_start(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    const bool used_remotely = block->writer_may_remain || (block->order & FERRY_ORDER_REMOTE) ||
                               entry_reported_dirty(pager, id);
    plain_disturb(pager, id);
    block->attempts = 0;
    (block_is_queued(block) || !used_remotely ? enqueue : upload_refresh)(pager, id);
}

void upload_cancel(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    block->upload_cause = FERRY_CAUSE_NONE;
    if (!block_is_queued(block))
        return;
    block_move(pager, id, STATE_HOST);
    if (host_at(pager, id)->pooled)
        tier_end_claim(pager->space, id, false);
}

void upload_drop(struct pager *pager, ferry_block id)
{
    upload_cancel(pager, id);
    block_settle(pager, id);
}

void pager_give_up_uploads(struct pager *pager)
{
    for (enum block_queue queue = QUEUE_DEMAND; queue <= QUEUE_UNSTAGED; queue++)
        queue_visit(pager, queue, upload_drop);
}

void upload_refuse(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    block->owes_answer = false;
    if (is_idle(pager) || (block->order & FERRY_ORDER_REMOTE))
        return;
    pager->journal->stats.remote_blocks++;
    JOURNAL(pager->journal, TRACE_REMOTE, .block = id);
    bitset_add(&pager->refused, id);
    entry_set_order(block, FERRY_PLACE_HOST | FERRY_ORDER_REMOTE);
    entry_send(pager, id, STATE_HOST_ORDERING, 0);
}

/* ---- Refreshing ---- */

void upload_refresh(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    if (!block->upload_cause || block->attempts >= PATIENT_ATTEMPTS) {
        block->upload_cause = FERRY_CAUSE_NONE;
        block->owes_answer = true;
        block_move(pager, id, STATE_HOST);
        block_settle(pager, id);
    } else if (is_idle(pager)) {
        entry_refresh(pager, id);
        enqueue(pager, id);
    } else {
        entry_set_order(block, FERRY_PLACE_HOST);
        entry_send(pager, id, STATE_REFRESHING, STEP_READ_STATE);
    }
}

void upload_finish_refresh(struct pager *pager, const struct step *step)
{
    const ferry_block id = step->block;
    struct block *block = block_at(pager, id);
    const bool quiet = !(step->state & (FERRY_STATE_VISITORS | FERRY_STATE_OCCUPANTS));
    const bool clean = ferry_state_is_clean(step->state, block->order);

    if (is_idle(pager) || !block->upload_cause) {
        upload_refresh(pager, id);
    } else if (clean && (quiet || !block->writer_may_remain)) {
        block->writer_may_remain = false;
        enqueue(pager, id);
    } else if (quiet) {
        entry_restart_tracking(pager, id, FERRY_PLACE_HOST);
        /* A flip must reach the table, so it does not pass through a step that may give up. */
        block->attempts++;
        entry_send(pager, id, STATE_REFRESHING, STEP_READ_STATE);
    } else {
        rounds_retry(pager, id);
    }
}

/* ---- Copying and offering ---- */

static uint32_t leasing_of(struct pager *pager, ferry_block id)
{
    const struct advice advice = space_advice(pager->space, id);
    /* The CPU waits for a lessee's launch to end, so lease nothing that it may need sooner. */
    if (host_at(pager, id)->sharing || pager->config.usage ||
        advice.field[ADVICE_PREFERRED] == ADVICE_CPU ||
        advice.field[ADVICE_ATTACHMENT] == FERRY_ATTACH_HOST)
        return 0;
    return (pager_is_oversubscribed(pager) ? 0 : FERRY_ORDER_LEASABLE) |
           (policies_will_keep(pager, id) ? FERRY_ORDER_KEPT : 0);
}

static void compose_offer(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    /* A frame that is left from before a shrink has to be easy to take back. */
    const uint32_t leasing = block->frame < pager->frames.count ? leasing_of(pager, id) : 0;
    block->may_be_leased |= leasing != 0;
    entry_set_order(block, block->frame_place | leasing);
    block->order_is_dated = true;
    block->order_date = (uint32_t)pager->ledger->launches_finished;
    entry_ask_again(pager, id);
}

void upload_review_offer(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    /* A block that is ready for plain work has to stay at rest. */
    if ((block->order & FERRY_ORDER_KEPT) || block->state != STATE_DEVICE || is_idle(pager) ||
        !policies_will_keep(pager, id) || !bitset_has(&pager->plain.unready, id) ||
        plain_reaches(pager, id) || !(leasing_of(pager, id) & FERRY_ORDER_KEPT))
        return;
    /* A warp of a launch in flight may yet act on an earlier order to leave. */
    if (!block->order_is_dated) {
        block->order_is_dated = true;
        block->order_date = (uint32_t)pager->ledger->launches;
    } else if ((int32_t)((uint32_t)pager->ledger->launches_finished - block->order_date) >= 0) {
        compose_offer(pager, id);
        entry_send(pager, id, STATE_DEVICE_ORDERING, 0);
    }
}

void upload_begin(struct pager *pager, ferry_block id, uint32_t batch_length)
{
    struct block *block = block_at(pager, id);
    const struct space_block *host = host_at(pager, id);
    /* A duplicate with nothing to copy from goes as it is. If it is stale, its offer is void. */
    const bool has_source = !host->pooled || tier_has_claim(pager->space, id);
    if (has_source && is_idle(pager) && entry_reported_dirty(pager, id))
        entry_refresh(pager, id);
    assert(has_source || block->frame_is_current);

    block->step = !block->frame_is_current && host->content != CONTENT_UNDEFINED ? STEP_COPY_IN : 0;
    protection_set(pager->space, id, 0);

    const bool preferred = space_advice(pager->space, id).field[ADVICE_PREFERRED] == ADVICE_DEVICE;
    policies_set_admitted(pager, id, true, preferred ? FERRY_CAUSE_REQUEST : block->upload_cause);
    JOURNAL(pager->journal, TRACE_UPLOAD, .block = id, .cause = block->upload_cause,
            .flags = block->step ? TRACE_COPY : 0, .value = block->frame);
    pager->uploading++;
    block_move(pager, id, STATE_UPLOADING);
    block->awaits_use = true;
    block->upload_cause = FERRY_CAUSE_NONE;
    block->owes_answer = false;

    /* An offer behind the data is prompt, but leaves a gap on the link: not for a long batch. */
    if (!is_idle(pager) &&
        (batch_length <= pager->frames.batch_limit / 2 || pager_is_oversubscribed(pager))) {
        compose_offer(pager, id);
        block->step |= STEP_WRITE_ORDER;
    }
}

/* From one queue only, so that a few faults do not have to wait for predictions. */
void upload_fill_batch(struct pager *pager, enum block_queue queue, struct batch *batch)
{
    /* With frames to spare, nothing limits a batch but the delay to other streams' faults. */
    const uint32_t usual = pager->frames.batch_limit;
    uint32_t limit = pager_is_oversubscribed(pager) ? usual : MIN(2 * usual, MOST_UPLOADS);
    limit = MIN(limit, MAX(pager->requests.upload_limit, pager->uploading) - pager->uploading);
    limit = queue == QUEUE_DUPLICATE ? limit : MIN(limit, free_frames(pager));
    while (batch->count < limit && queue_length(pager, queue)) {
        /* Misses arrive in any order, so the oldest takes its waiting neighbours along. */
        ferry_block id = queue_head(pager, queue);
        for (uint32_t room = limit - batch->count;
             --room && id > 0 && block_at(pager, id - 1)->queue == queue;)
            id--;
        /* Upwards, so that neighbouring blocks get neighbouring frames and share a copy. */
        for (;
             batch->count < limit && id < pager->space->end && block_at(pager, id)->queue == queue;
             id++) {
            if (block_at(pager, id)->frame == NO_FRAME && !frames_take(pager, id))
                return;
            block_dispatch(pager, id, batch);
        }
    }
}

void upload_finish(struct pager *pager, const struct step *step)
{
    const ferry_block id = step->block;
    struct block *block = block_at(pager, id);
    block_move(pager, id, STATE_DEVICE);
    block->frame_is_current = true;
    block->is_spared = false;
    if (block->awaits_use)
        eviction_spare(pager, id);
    JOURNAL(pager->journal, TRACE_UPLOADED, .block = id);
    /* A block that was moved, not duplicated, is copied back even if it is clean. */
    block->frame_is_newer =
        host_at(pager, id)->content != CONTENT_UNDEFINED && !may_duplicate(pager, id);

    if (step->flags & STEP_WRITE_ORDER) {
        /* The offer went with the data. */
    } else if (!is_idle(pager)) {
        compose_offer(pager, id);
        entry_send(pager, id, STATE_DEVICE_ORDERING, 0);
    } else if (entry_reported_dirty(pager, id)) {
        /* A whole launch came and went during the copy, and wrote the host frame. */
        recall_start(pager, id);
    } else {
        compose_offer(pager, id);
        entry_rewrite(pager, id);
    }
    block_settle(pager, id);
}
