/* Draining the queues into batches, and handing each finished step back to its block. */
#include "pager/entry.h"

static struct step begin_step(struct pager *pager, const struct batch *batch, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    if (batch->lane == LANE_UPLOAD)
        upload_begin(pager, id, batch->count);
    else if (batch->lane == LANE_DOWNLOAD)
        JOURNAL(pager->journal, TRACE_DOWNLOAD, .block = id, .cause = leaving_cause(block));
    return (struct step){id,           block->frame, space_slot(pager->space, id),
                         block->order, block->step,  .lessees = block->lessees};
}

bool pager_next_batch(struct pager *pager, enum lane lane, struct batch *batch)
{
    static const uint32_t sources[LANE_COUNT] = {
        [LANE_CONTROL] = 1U << QUEUE_CONTROL,
        [LANE_UPLOAD] = 1U << QUEUE_DUPLICATE | 1U << QUEUE_DEMAND | 1U << QUEUE_BACKGROUND,
        [LANE_DOWNLOAD] = 1U << QUEUE_DOWNLOAD_DEMAND | 1U << QUEUE_DOWNLOAD,
    };
    const uint32_t waiting = pager->occupied & sources[lane];
    batch->count = 0;
    if (!waiting)
        return false;
    /* The queues are numbered from the most urgent. */
    const enum block_queue queue = (enum block_queue)__builtin_ctz(waiting);
    batch->lane = lane;
    batch->lease_tables = pager->lease_tables;
    const uint32_t limit = lane == LANE_CONTROL ? BATCH_STEPS : pager->frames.batch_limit;
    if (lane == LANE_UPLOAD)
        upload_fill_batch(pager, queue, batch);
    else
        while (batch->count < limit && queue_length(pager, queue))
            block_dispatch(pager, queue_head(pager, queue), batch);
    sort_if_needed(batch->steps, batch->count, sizeof *batch->steps, compare_blocks);
    for (struct step *step = batch->steps; step < batch->steps + batch->count; step++)
        *step = begin_step(pager, batch, step->block);

    /* An upload of a block that the CPU can still write would lose those writes. */
    protection_apply(pager->space);
    batch->failed = lane == LANE_UPLOAD && pager->space->protection.failed;
    return batch->count > 0;
}

/* ---- Failure (invariant 7) ---- */

void batch_fail_block(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    if (host_at(pager, id)->pooled)
        tier_end_claim(pager->space, id, false);
    if (block->state == STATE_AWAITS_SLOT || block->state == STATE_DOWNLOADING)
        space_refuse(pager->space, id);
    block_move(pager, id, block_is_on_host(block) ? STATE_HOST_FAILED : STATE_DEVICE_FAILED);
}

static void recover(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    entry_read_report(pager, id);
    block->upload_cause = FERRY_CAUSE_NONE;
    entry_set_order(block, block->frame_is_newer ? block->frame_place : FERRY_PLACE_HOST);
    block_move(pager, id, block->frame_is_newer ? STATE_DEVICE : STATE_HOST);
    if (block->frame_is_newer) {
        /* Only the frame has the data. It stays there until someone asks again. */
        block->frame_is_current = true;
        if (block->evicting)
            eviction_cancel(pager, id, FERRY_CAUSE_IN_USE);
    } else {
        block->may_be_leased = false;
        eviction_release(pager, id);
        entry_set_order(block, FERRY_PLACE_HOST);
    }
    entry_rewrite(pager, id);
    block_settle(pager, id);
}

void batch_recover(struct pager *pager)
{
    if (!queue_length(pager, QUEUE_FAILED))
        return;
    pager->stale_tables = ~0U;
    /* Evictions that fail every time would otherwise be tried for ever. */
    pager_give_up_uploads(pager);
    queue_visit(pager, QUEUE_FAILED, recover);
}

/* ---- Success ---- */

static void finish_step(struct pager *pager, const struct batch *batch, const struct step *step)
{
    const ferry_block id = step->block;
    const enum state state = block_at(pager, id)->state;
    ferry_stats *stats = &pager->journal->stats;
    stats->bytes_to_device += step->flags & STEP_COPY_IN ? pager->space->block_size : 0;
    stats->bytes_to_host += step->flags & STEP_COPY_OUT ? pager->space->block_size : 0;
    if (host_at(pager, id)->pooled)
        tier_end_claim(pager->space, id, true);

    if (state == STATE_UPLOADING) {
        upload_finish(pager, step);
    } else if (state == STATE_REFRESHING) {
        upload_finish_refresh(pager, step);
    } else if (state == STATE_RECALLING || state == STATE_DOWNLOADING) {
        recall_finish_step(pager, batch, step);
    } else {
        block_move(pager, id, state == STATE_HOST_ORDERING ? STATE_HOST : STATE_DEVICE);
        block_settle(pager, id);
    }
}

void pager_finish_batch(struct pager *pager, const struct batch *batch)
{
    if (batch->lane == LANE_UPLOAD)
        pager->uploading -= batch->count;
    for (const struct step *step = batch->steps; step < batch->steps + batch->count; step++) {
        if (batch->failed)
            batch_fail_block(pager, step->block);
        else
            finish_step(pager, batch, step);
    }
}
