/*
 * Taking a block back from the device, for the CPU, an eviction or a free.
 *
 * While kernels run, the host can only write an order and then read a snapshot of the state. A warp
 * visits before it reads the order, so a snapshot without visitors or holders proves that every
 * later warp will see that order. A recall is a series of such rounds:
 *
 *  1. If the block could be leased: forbid that, clear its leases, and let their launches end.
 *  2. Order kernels to the host frame. They obey only while the block is clean, so a quiet, clean
 *     snapshot ends the recall.
 *  3. If it is dirty: flip the parity, see a quiet snapshot, copy the frame out, and go to 2. A
 *     write during the copy makes it dirty again.
 *
 * Kernels have somewhere to go after every step, so the host may stop at any of them. On an idle
 * device the reports say all that a snapshot would, and a recall needs no rounds.
 */
#include "scheduler/internal.h"

static bool is_urgent(const struct block *block)
{
    return block->urgent || block->freed;
}

void recall_stale_leases(struct scheduler *s)
{
    for (uint32_t table = 0; table < s->lease_tables; table++)
        s->lessees[table].stale = true;
}

static void conclude(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    block->phase = PHASE_ON_HOST;
    trace_block(s, TRACE_RECALLED, id, leaving_cause(block), block->awaits_use ? TRACE_UNUSED : 0,
                0);
    if (!block->frame_current)
        eviction_release(s, id);
    scheduler_settle(s, id);
}

/* The block stays, but is not leasable yet: a slow warp may yet act on the order to leave. */
static void give_up(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    block->phase = PHASE_ON_DEVICE;
    block->cpu_wish = 0;
    block->until = s->now + SPARE_NS;
    if (block->evicting)
        eviction_cancel(s, id, FERRY_CAUSE_IN_USE);
    entry_set_order(block, block->frame_place);
    entry_send(s, id, 0);
}

void recall_download(struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    const enum claim_answer answer =
        block->pooled ? tier_claim(s, id, CLAIM_DOWNLOAD) : CLAIM_READY;
    enum queue_name queue = block->urgent ? QUEUE_DOWNLOAD_DEMAND : QUEUE_DOWNLOAD;
    if (answer != CLAIM_READY)
        queue = answer == CLAIM_WAITS ? QUEUE_AWAITS_SLOT : QUEUE_AWAITS_CLAIM;
    directory_enqueue(&s->directory, id, queue);
}

static void recall_while_idle(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    entry_read_report(s, id);
    if (block->may_be_leased)
        recall_stale_leases(s);
    block->may_be_leased = false;
    block->unproven &= !block->freed;

    entry_set_order(block,
                    block->unproven ? block->frame_place | FERRY_ORDER_PAUSE : FERRY_PLACE_HOST);
    entry_ask_again(s, id);
    entry_rewrite(s, id);
    if (block->unproven)
        recall_download(s, id);
    else
        conclude(s, id);
}

void recall_start(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    plain_disturb(s, id);
    trace_block(s, TRACE_RECALL, id, leaving_cause(block), 0, entry_usage_for_trace(s, id));
    block->phase = PHASE_RECALLING;
    block->attempts = 0;
    recall_continue(s, id);
}

void recall_continue(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    if (scheduler_is_idle(s)) {
        recall_while_idle(s, id);
    } else if (block->attempts >= PATIENT_ATTEMPTS && !is_urgent(block)) {
        give_up(s, id);
    } else if (block->may_be_leased || block->unproven) {
        /* A holder may be waiting for a paused warp, so a long pause comes and goes. */
        const bool pause = block->attempts / PATIENT_ATTEMPTS % 2 == 0;
        entry_set_order(block, block->frame_place | (pause ? FERRY_ORDER_PAUSE : 0));
        entry_send(s, id, STEP_READ_STATE | (block->may_be_leased ? STEP_READ_LEASES : 0));
    } else {
        if ((block->order & FERRY_PLACE_MASK) != FERRY_PLACE_HOST)
            entry_ask_again(s, id);
        entry_set_order(block, FERRY_PLACE_HOST);
        entry_send(s, id, STEP_READ_STATE);
    }
}

/* ---- Leases ---- */

/* Returns whether the leases that a quiet snapshot found are in the way. */
static bool end_leases(struct scheduler *s, const struct step *step)
{
    struct block *block = block_at(s, step->block);
    block->lessees = 0;
    for (uint32_t table = 0; table < s->lease_tables; table++) {
        if (!(step->lessees >> table & 1))
            continue;
        s->lessees[table].stale = true;
        if (s->lessees[table].running)
            block->lessees |= (uint8_t)(1U << table);
    }

    if (!block->lessees) {
        block->may_be_leased = false;
    } else if (is_urgent(block)) {
        entry_set_order(block, block->frame_place);
        entry_send(s, step->block, STEP_END_LEASES);
    } else {
        give_up(s, step->block);
    }
    return block->lessees != 0;
}

/* The tables are cleared, but a launch that had already started may remember its lease. */
static void await_lessees(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    block->until = 0;
    for (uint32_t table = 0; table < s->lease_tables; table++)
        if (block->lessees >> table & 1)
            block->until = MAX(block->until, s->lessees[table].running);
    directory_enqueue(&s->directory, id, QUEUE_LEASED);
}

static bool lessees_have_ended(const struct scheduler *s, const struct block *block)
{
    for (uint32_t table = 0; table < s->lease_tables; table++) {
        const uint64_t running = s->lessees[table].running;
        if ((block->lessees >> table & 1) && running && running <= block->until)
            return false;
    }
    return true;
}

void recall_check_leases(struct scheduler *s)
{
    for (ferry_block id = queue_head(s, QUEUE_LEASED), next; id != FERRY_NO_BLOCK; id = next) {
        struct block *block = block_at(s, id);
        next = block->next;
        if (!lessees_have_ended(s, block))
            continue;
        block->may_be_leased = false;
        block->until = 0;
        directory_enqueue(&s->directory, id, QUEUE_NONE);
        recall_continue(s, id);
    }
}

/* ---- Rounds ---- */

static void act_on_snapshot(struct scheduler *s, const struct batch *batch, const struct step *step)
{
    const ferry_block id = step->block;
    struct block *block = block_at(s, id);
    const uint32_t place = ferry_state_place(step->state);
    const bool in_frame = place != FERRY_PLACE_HOST;
    const bool clean = ferry_state_is_clean(step->state, block->order);

    if ((step->state & FERRY_STATE_VISITORS) || (in_frame && (step->state & FERRY_STATE_HOLDERS)) ||
        (block->may_be_leased && batch->lease_tables != s->lease_tables)) {
        scheduler_retry(s, id);
        return;
    }
    if (block->may_be_leased && end_leases(s, step))
        return;

    if (in_frame && !clean) {
        entry_restart_tracking(block, place);
        /* Attempts count, so that a block which is written again and again is given up. */
        block->attempts++;
        recall_continue(s, id);
    } else if (in_frame && block->unproven && !block->freed) {
        recall_download(s, id);
    } else if (block->unproven || (block->order & FERRY_PLACE_MASK) != FERRY_PLACE_HOST) {
        block->unproven = false;
        recall_continue(s, id);
    } else {
        if (!clean)
            entry_note_written(block, place);
        block->frame_place =
            place == FERRY_PLACE_FRAME_A ? FERRY_PLACE_FRAME_B : FERRY_PLACE_FRAME_A;
        conclude(s, id);
    }
}

void recall_finish_step(struct scheduler *s, const struct batch *batch, const struct step *step)
{
    struct block *block = block_at(s, step->block);
    if (step->flags & STEP_COPY_OUT) {
        trace_block(s, TRACE_DOWNLOADED, step->block, 0, 0, 0);
        block->unproven = false;
        recall_continue(s, step->block);
    } else if (scheduler_is_idle(s)) {
        recall_while_idle(s, step->block);
    } else if (step->flags & STEP_END_LEASES) {
        await_lessees(s, step->block);
    } else {
        act_on_snapshot(s, batch, step);
    }
}
