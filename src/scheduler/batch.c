/* Draining the queues into batches, and handing each finished step back to its block. */
#include "scheduler/internal.h"

static int compare_steps(const void *left, const void *right)
{
    const ferry_block a = ((const struct step *)left)->block;
    const ferry_block b = ((const struct step *)right)->block;
    return (a > b) - (a < b);
}

void batch_sort(struct batch *batch)
{
    sort_if_needed(batch->steps, batch->count, sizeof *batch->steps, compare_steps);
}

static void drain(struct scheduler *s, enum queue_name queue, struct batch *batch, uint32_t limit)
{
    while (batch->count < limit && queue_length(s, queue)) {
        const ferry_block id = queue_head(s, queue);
        const struct block *block = block_at(s, id);
        batch->steps[batch->count++] = (struct step){
            .block = id,
            .frame = block->frame,
            .slot = slot_of(s, id),
            .order = block->order,
            .flags = queue == QUEUE_CONTROL ? block->step : STEP_COPY_OUT,
            .lessees = block->lessees,
        };
        if (queue != QUEUE_CONTROL)
            trace_block(s, TRACE_DOWNLOAD, id, leaving_cause(block), 0, 0);
        directory_enqueue(&s->directory, id, QUEUE_BATCH);
    }
    batch_sort(batch);
}

bool scheduler_next_batch(struct scheduler *s, enum lane lane, struct batch *batch)
{
    batch->lane = lane;
    batch->lease_tables = s->lease_tables;
    batch->count = 0;
    if (lane == LANE_UPLOAD)
        upload_fill_batch(s, batch);
    else if (lane == LANE_CONTROL)
        drain(s, QUEUE_CONTROL, batch, BATCH_STEPS);
    else if (queue_length(s, QUEUE_DOWNLOAD_DEMAND))
        drain(s, QUEUE_DOWNLOAD_DEMAND, batch, s->batch_limit);
    else
        drain(s, QUEUE_DOWNLOAD, batch, s->batch_limit);

    /* An upload of a block that the CPU can still write would lose those writes. */
    scheduler_apply_protections(s);
    batch->failed = lane == LANE_UPLOAD && s->protection_failed;
    return batch->count > 0;
}

/* ---- Failure (invariant 7) ---- */

void batch_fail_block(struct scheduler *s, ferry_block id, bool was_download)
{
    if (block_at(s, id)->pooled)
        tier_end_claim(s, id, false);
    if (was_download)
        cpu_refuse(s, id);
    directory_enqueue(&s->directory, id, QUEUE_FAILED);
}

static void recover(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    entry_read_report(s, id);
    block->device_wish = FERRY_CAUSE_NONE;
    if (block->unproven) {
        /* Only the frame has the data. It stays there until someone asks again. */
        block->phase = PHASE_ON_DEVICE;
        block->frame_current = true;
        if (block->evicting)
            eviction_cancel(s, id, FERRY_CAUSE_IN_USE);
        entry_set_order(block, block->frame_place);
    } else {
        block->phase = PHASE_ON_HOST;
        block->may_be_leased = false;
        eviction_release(s, id);
        entry_set_order(block, FERRY_PLACE_HOST);
    }
    entry_rewrite(s, id);
}

void batch_recover(struct scheduler *s)
{
    if (!queue_length(s, QUEUE_FAILED))
        return;
    recall_stale_leases(s);
    /* Evictions that fail every time would otherwise be tried for ever. */
    upload_cancel_queued(s);
    while (queue_length(s, QUEUE_FAILED)) {
        const ferry_block id = queue_head(s, QUEUE_FAILED);
        directory_enqueue(&s->directory, id, QUEUE_NONE);
        recover(s, id);
        scheduler_settle(s, id);
    }
}

/* ---- Success ---- */

static void finish_step(struct scheduler *s, const struct batch *batch, const struct step *step)
{
    s->stats.bytes_to_device += step->flags & STEP_COPY_IN ? s->config.block_size : 0;
    s->stats.bytes_to_host += step->flags & STEP_COPY_OUT ? s->config.block_size : 0;
    directory_enqueue(&s->directory, step->block, QUEUE_NONE);
    if (block_at(s, step->block)->pooled)
        tier_end_claim(s, step->block, true);

    switch (block_at(s, step->block)->phase) {
    case PHASE_UPLOADING:
        upload_finish(s, step);
        break;
    case PHASE_REFRESHING:
        upload_finish_refresh(s, step);
        break;
    case PHASE_RECALLING:
        recall_finish_step(s, batch, step);
        break;
    default:
        scheduler_settle(s, step->block);
    }
}

void scheduler_finish_batch(struct scheduler *s, const struct batch *batch)
{
    if (batch->lane == LANE_UPLOAD)
        s->uploading -= batch->count;
    for (const struct step *step = batch->steps; step < batch->steps + batch->count; step++) {
        if (batch->failed)
            batch_fail_block(s, step->block, step->flags & STEP_COPY_OUT);
        else
            finish_step(s, batch, step);
    }
}
