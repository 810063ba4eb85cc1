/*
 * Bringing a block to the device. The host copies it while kernels may still use the host frame,
 * then offers the frame. Kernels take the offer only if the block is still clean, so one that they
 * wrote remotely is first refreshed: its parity is flipped, and its last writer seen to leave.
 */
#include "scheduler/internal.h"

#include <assert.h>

static bool is_queued(const struct block *block)
{
    return block->queue != QUEUE_NONE && !block_is_busy(block);
}

static enum queue_name choose_queue(struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    const bool demand = block->device_wish == FERRY_CAUSE_FAULT;
    const enum claim_answer answer =
        block->pooled && !block->frame_current ? tier_claim(s, id, CLAIM_UPLOAD) : CLAIM_READY;
    if (answer == CLAIM_READY && block->frame != NO_FRAME)
        return QUEUE_DUPLICATE;
    if (answer == CLAIM_READY)
        return demand ? QUEUE_DEMAND : QUEUE_BACKGROUND;
    /* The uploads ahead of it may need its stale frame. */
    eviction_release(s, id);
    if (answer == CLAIM_WAITS)
        return QUEUE_STAGING;
    return demand ? QUEUE_UNSTAGED_DEMAND : QUEUE_UNSTAGED;
}

static void enqueue(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    block->phase = PHASE_ON_HOST;
    const enum queue_name queue = choose_queue(s, id);
    if (block->queue != queue)
        directory_enqueue(&s->directory, id, queue);
}

void upload_request(struct scheduler *s, ferry_block id, ferry_cause cause)
{
    struct block *block = block_at(s, id);
    if (!block->allocated || block->freed || block->holds || block->cpu_wish)
        return;
    block->device_wish = (uint8_t)MAX(block->device_wish, cause);
    scheduler_settle(s, id);
}

void upload_start(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    const bool used_remotely =
        block->unproven || (block->order & FERRY_ORDER_REMOTE) || entry_reported_dirty(s, id);
    plain_disturb(s, id);
    if (is_queued(block) || !used_remotely) {
        enqueue(s, id);
        return;
    }
    block->phase = PHASE_REFRESHING;
    block->attempts = 0;
    upload_refresh(s, id);
}

void upload_cancel(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    block->device_wish = FERRY_CAUSE_NONE;
    if (!is_queued(block))
        return;
    directory_enqueue(&s->directory, id, QUEUE_NONE);
    if (block->pooled)
        tier_end_claim(s, id, false);
}

void upload_cancel_queued(struct scheduler *s)
{
    for (enum queue_name queue = QUEUE_DEMAND; queue < QUEUE_CONTROL; queue++) {
        for (uint32_t left = queue_length(s, queue); left; left--) {
            const ferry_block id = queue_head(s, queue);
            upload_cancel(s, id);
            scheduler_settle(s, id);
        }
    }
}

void upload_refuse(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    block->owes_answer = false;
    if (scheduler_is_idle(s) || (block->order & FERRY_ORDER_REMOTE))
        return;
    s->stats.remote_blocks++;
    trace_block(s, TRACE_REMOTE, id, 0, 0, 0);
    bitset_add(&s->refused, id);
    entry_set_order(block, FERRY_PLACE_HOST | FERRY_ORDER_REMOTE);
    entry_send(s, id, 0);
}

/* ---- Refreshing ---- */

void upload_refresh_while_idle(struct scheduler *s, ferry_block id)
{
    entry_read_report(s, id);
    entry_set_order(block_at(s, id), FERRY_PLACE_HOST);
    entry_rewrite(s, id);
}

void upload_refresh(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    if (!block->device_wish || block->attempts >= PATIENT_ATTEMPTS) {
        block->phase = PHASE_ON_HOST;
        block->device_wish = FERRY_CAUSE_NONE;
        block->owes_answer = true;
        scheduler_settle(s, id);
    } else if (scheduler_is_idle(s)) {
        upload_refresh_while_idle(s, id);
        enqueue(s, id);
    } else {
        entry_set_order(block, FERRY_PLACE_HOST);
        entry_send(s, id, STEP_READ_STATE);
    }
}

void upload_finish_refresh(struct scheduler *s, const struct step *step)
{
    struct block *block = block_at(s, step->block);
    const bool quiet = !(step->state & (FERRY_STATE_VISITORS | FERRY_STATE_HOLDERS));
    const bool clean = ferry_state_is_clean(step->state, block->order);

    if (scheduler_is_idle(s) || !block->device_wish) {
        upload_refresh(s, step->block);
    } else if (clean && (quiet || !block->unproven)) {
        block->unproven = false;
        enqueue(s, step->block);
    } else if (quiet) {
        entry_restart_tracking(block, FERRY_PLACE_HOST);
        /* A flip must reach the table, so it does not pass through a step that may give up. */
        block->attempts++;
        entry_send(s, step->block, STEP_READ_STATE);
    } else {
        scheduler_retry(s, step->block);
    }
}

/* ---- Copying and offering ---- */

static uint32_t leasing_of(struct scheduler *s, ferry_block id)
{
    const struct advice advice = block_advice(s, id);
    /* The CPU waits for a lessee's launch to end, so lease nothing that it may need sooner. */
    if (block_at(s, id)->sharing || s->config.usage ||
        advice.field[ADVICE_PREFERRED] == ADVICE_CPU ||
        advice.field[ADVICE_ATTACHMENT] == FERRY_ATTACH_HOST)
        return 0;
    return (scheduler_is_oversubscribed(s) ? 0 : FERRY_ORDER_LEASABLE) |
           (policies_will_keep(s, id) ? FERRY_ORDER_KEPT : 0);
}

static void compose_offer(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    const uint32_t leasing = leasing_of(s, id);
    block->may_be_leased |= leasing != 0;
    entry_set_order(block, block->frame_place | leasing);
    entry_ask_again(s, id);
}

void upload_review_offer(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    if ((block->order & FERRY_ORDER_KEPT) || block->phase != PHASE_ON_DEVICE ||
        block_is_busy(block) || scheduler_is_idle(s) || plain_is_exposed(s, id) ||
        !(leasing_of(s, id) & FERRY_ORDER_KEPT))
        return;
    /* A warp of a launch in flight may yet act on an earlier order to leave. */
    if (!block->order_is_dated) {
        block->order_is_dated = true;
        block->order_date = (uint32_t)s->stats.launches;
    } else if ((int32_t)((uint32_t)s->launches_finished - block->order_date) >= 0) {
        compose_offer(s, id);
        entry_send(s, id, 0);
    }
}

static void begin_upload(struct scheduler *s, struct step *step, bool with_offer)
{
    const ferry_block id = step->block;
    struct block *block = block_at(s, id);
    /* A duplicate with nothing to copy from goes as it is. If it is stale, its offer is void. */
    const bool has_source = !block->pooled || tier_at(s, id)->claim;
    if (has_source && scheduler_is_idle(s) && entry_reported_dirty(s, id))
        upload_refresh_while_idle(s, id);
    assert(has_source || block->frame_current);

    if (block->frame == NO_FRAME)
        block->frame_current =
            directory_take_frame(&s->directory, id) && block->content == CONTENT_ZERO;
    if (!block->frame_current && block->content != CONTENT_UNDEFINED)
        step->flags = STEP_COPY_IN;
    protection_set(s, id, 0);

    const bool preferred = block_advice(s, id).field[ADVICE_PREFERRED] == ADVICE_DEVICE;
    policies_admit(s, id, preferred ? FERRY_CAUSE_REQUEST : block->device_wish);
    trace_block(s, TRACE_UPLOAD, id, block->device_wish, step->flags ? TRACE_COPY : 0,
                block->frame);
    s->uploading++;
    block->phase = PHASE_UPLOADING;
    block->awaits_use = true;
    block->device_wish = FERRY_CAUSE_NONE;
    block->owes_answer = false;

    if (with_offer) {
        compose_offer(s, id);
        step->flags |= STEP_WRITE_ORDER;
    }
    step->frame = block->frame;
    step->slot = slot_of(s, id);
    step->order = block->order;
}

/* Adds a queued block to the batch, if it has room and the block can have a frame. */
static bool take(struct scheduler *s, struct batch *batch, ferry_block id, uint32_t *free_frames)
{
    /* With frames to spare, nothing limits a batch but the delay to other streams' faults. */
    const uint32_t limit =
        scheduler_is_oversubscribed(s) ? s->batch_limit : MIN(2 * s->batch_limit, BATCH_STEPS);
    const bool needs_frame = block_at(s, id)->frame == NO_FRAME;
    if (batch->count == limit || s->uploading + batch->count >= s->requests.upload_limit ||
        (needs_frame && *free_frames == 0))
        return false;
    *free_frames -= needs_frame;
    directory_enqueue(&s->directory, id, QUEUE_BATCH);
    batch->steps[batch->count++] = (struct step){.block = id};
    return true;
}

void upload_fill_batch(struct scheduler *s, struct batch *batch)
{
    /* Predictions do not ride with a few faults, which would have to wait for them. */
    enum queue_name queue = QUEUE_DUPLICATE;
    while (queue < QUEUE_BACKGROUND && !queue_length(s, queue))
        queue++;
    uint32_t free_frames = directory_free_frames(&s->directory);
    for (ferry_block id; queue_length(s, queue);) {
        if (!take(s, batch, id = queue_head(s, queue), &free_frames))
            break;
        /* Misses arrive in any order, so the oldest takes its waiting neighbours along. */
        ferry_block low = id;
        while (low > 0 && block_at(s, low - 1)->queue == queue &&
               take(s, batch, low - 1, &free_frames))
            low--;
        while (++id < s->directory.end && block_at(s, id)->queue == queue &&
               take(s, batch, id, &free_frames))
            continue;
    }

    /* Sorted first, so that neighbouring blocks get neighbouring frames and share a copy. */
    batch_sort(batch);
    /* An offer behind the data is prompt, but leaves a gap on the link: not for a long batch. */
    const bool with_offer = !scheduler_is_idle(s) &&
                            (batch->count <= s->batch_limit / 2 || scheduler_is_oversubscribed(s));
    for (uint32_t index = 0; index < batch->count; index++)
        begin_upload(s, &batch->steps[index], with_offer);
}

void upload_finish(struct scheduler *s, const struct step *step)
{
    const ferry_block id = step->block;
    struct block *block = block_at(s, id);
    block->phase = PHASE_ON_DEVICE;
    block->frame_current = true;
    block->until = block->awaits_use ? s->now + SPARE_NS : 0;
    trace_block(s, TRACE_UPLOADED, id, 0, 0, 0);
    /* A block that was moved, not duplicated, is copied back even if it is clean. */
    if (block->content != CONTENT_UNDEFINED && !may_duplicate(s, id))
        block->unproven = true;

    if (step->flags & STEP_WRITE_ORDER) {
        /* The offer went with the data. */
    } else if (!scheduler_is_idle(s)) {
        compose_offer(s, id);
        entry_send(s, id, 0);
    } else if (entry_reported_dirty(s, id)) {
        /* A whole launch came and went during the copy, and wrote the host frame. */
        recall_start(s, id);
    } else {
        compose_offer(s, id);
        entry_rewrite(s, id);
    }
    scheduler_settle(s, id);
}
