/*
 * Taking a block back from the device, for the CPU, an eviction or a free.
 *
 * While kernels run, the host can only write an order and then read a snapshot of the state. A warp
 * visits before it reads the order, so a snapshot without visitors or occupants proves that every
 * later warp will see that order. A recall is a series of such rounds:
 *
 *  1. If the block could be leased: forbid that, clear its leases, and let their launches end.
 *  2. Order kernels to the host frame. They obey only while the block is clean, so a quiet, clean
 *     snapshot ends the recall.
 *  3. If it is dirty: flip the parity, see a quiet snapshot, copy the frame out, and go to 2. A
 *     write during the copy makes it dirty again.
 *
 * Kernels have somewhere to go after every step, so the host may stop at any of them. On an idle
 * device the reports say all that a snapshot would, and a recall needs no rounds. The same goes for
 * a device that runs no kernel while the pager is at work.
 */
#include "pager/entry.h"

static bool is_freed(const struct pager *pager, ferry_block id)
{
    return host_at(pager, id)->life == LIFE_FREED;
}

static bool is_urgent(const struct pager *pager, ferry_block id)
{
    return host_at(pager, id)->urgent || is_freed(pager, id);
}

static void conclude(struct pager *pager, ferry_block id)
{
    const struct block *block = block_at(pager, id);
    block_move(pager, id, STATE_HOST);
    JOURNAL(pager->journal, TRACE_RECALLED, .block = id, .cause = leaving_cause(block),
            .flags = block->awaits_use ? TRACE_UNUSED : 0);
    if (!block->frame_is_current)
        eviction_release(pager, id);
    block_settle(pager, id);
}

/* The block stays, but is not leasable yet: a slow warp may yet act on the order to leave. */
static void give_up(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    host_at(pager, id)->cpu_request = 0;
    eviction_spare(pager, id);
    entry_set_order(block, block->frame_place);
    entry_send(pager, id, STATE_DEVICE_ORDERING, 0);
    if (block->evicting)
        eviction_cancel(pager, id, FERRY_CAUSE_IN_USE);
}

void recall_download(struct pager *pager, ferry_block id)
{
    const bool has_target =
        !host_at(pager, id)->pooled || tier_claim(pager->space, id, CLAIM_DOWNLOAD, false);
    block_at(pager, id)->step = STEP_COPY_OUT;
    block_move(pager, id, has_target ? STATE_DOWNLOADING : STATE_AWAITS_SLOT);
}

static void recall_while_idle(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    entry_read_report(pager, id);
    if (block->may_be_leased)
        pager->stale_tables = ~0U;
    block->may_be_leased = false;
    block->frame_is_newer &= !is_freed(pager, id);

    entry_set_order(block, block->frame_is_newer ? block->frame_place | FERRY_ORDER_PAUSE
                                                 : FERRY_PLACE_HOST);
    entry_ask_again(pager, id);
    entry_rewrite(pager, id);
    (block->frame_is_newer ? recall_download : conclude)(pager, id);
}

void recall_start(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    plain_disturb(pager, id);
    JOURNAL(pager->journal, TRACE_RECALL, .block = id, .cause = leaving_cause(block),
            .value = entry_usage_for_trace(pager, id));
    block->attempts = 0;
    recall_continue(pager, id);
}

void recall_continue(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    if (is_idle(pager) || pager->config.orders) {
        recall_while_idle(pager, id);
    } else if (block->attempts >= PATIENT_ATTEMPTS && !is_urgent(pager, id)) {
        give_up(pager, id);
    } else if (block->may_be_leased || block->frame_is_newer) {
        /* An occupant may be waiting for a paused warp, so a long pause comes and goes. */
        const bool pause = block->attempts / PATIENT_ATTEMPTS % 2 == 0;
        entry_set_order(block, block->frame_place | (pause ? FERRY_ORDER_PAUSE : 0));
        entry_send(pager, id, STATE_RECALLING,
                   STEP_READ_STATE | (block->may_be_leased ? STEP_READ_LEASES : 0));
    } else {
        if ((block->order & FERRY_PLACE_MASK) != FERRY_PLACE_HOST)
            entry_ask_again(pager, id);
        entry_set_order(block, FERRY_PLACE_HOST);
        entry_send(pager, id, STATE_RECALLING, STEP_READ_STATE);
    }
}

/* ---- Leases ---- */

/* Those of the lease tables whose streams are running a launch up to this one. */
static uint8_t running_lessees(const struct pager *pager, unsigned tables, uint32_t last)
{
    unsigned found = 0;
    for (const struct timeline *stream = pager->ledger->busy; stream; stream = stream->next_busy)
        if ((int32_t)((uint32_t)stream->oldest->launch - last) <= 0)
            found |= stream->oldest->lessee;
    return (uint8_t)(found & tables);
}

/* Returns whether the leases that a quiet snapshot found are in the way. */
static bool end_leases(struct pager *pager, const struct step *step)
{
    struct block *block = block_at(pager, step->block);
    pager->stale_tables |= step->lessees;
    block->lessees = running_lessees(pager, step->lessees, (uint32_t)pager->ledger->launches);
    if (!block->lessees) {
        block->may_be_leased = false;
    } else if (is_urgent(pager, step->block)) {
        entry_set_order(block, block->frame_place);
        entry_send(pager, step->block, STATE_RECALLING, STEP_END_LEASES);
    } else {
        give_up(pager, step->block);
    }
    return block->lessees != 0;
}

/* The tables are cleared, but a launch that had already started may remember its lease. */
static void await_lessees(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    uint64_t newest = pager->ledger->launches_finished;
    for (const struct timeline *stream = pager->ledger->busy; stream; stream = stream->next_busy)
        if (stream->oldest->lessee & block->lessees)
            newest = MAX(newest, stream->oldest->launch);
    block->lessee_launch = (uint32_t)newest;
    block_move(pager, id, STATE_LEASED);
}

void recall_check_leases(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    if (running_lessees(pager, block->lessees, block->lessee_launch))
        return;
    block->may_be_leased = false;
    recall_continue(pager, id);
}

/* ---- Rounds ---- */

static void act_on_snapshot(struct pager *pager, const struct batch *batch, const struct step *step)
{
    const ferry_block id = step->block;
    struct block *block = block_at(pager, id);
    const uint32_t place = ferry_state_place(step->state);
    const bool in_frame = place != FERRY_PLACE_HOST;
    const bool clean = ferry_state_is_clean(step->state, block->order);

    if ((step->state & FERRY_STATE_VISITORS) ||
        (in_frame && (step->state & FERRY_STATE_OCCUPANTS)) ||
        (block->may_be_leased && batch->lease_tables != pager->lease_tables)) {
        rounds_retry(pager, id);
        return;
    }
    if (block->may_be_leased && end_leases(pager, step))
        return;

    if (in_frame && !clean) {
        entry_restart_tracking(pager, id, place);
        /* Attempts count, so that a block which is written again and again is given up. */
        block->attempts++;
        recall_continue(pager, id);
    } else if (in_frame && block->frame_is_newer && !is_freed(pager, id)) {
        recall_download(pager, id);
    } else if (block->frame_is_newer || (block->order & FERRY_PLACE_MASK) != FERRY_PLACE_HOST) {
        block->frame_is_newer = false;
        recall_continue(pager, id);
    } else {
        if (!clean)
            entry_note_written(pager, id, place);
        block->frame_place =
            place == FERRY_PLACE_FRAME_A ? FERRY_PLACE_FRAME_B : FERRY_PLACE_FRAME_A;
        conclude(pager, id);
    }
}

void recall_finish_step(struct pager *pager, const struct batch *batch, const struct step *step)
{
    if (step->flags & STEP_COPY_OUT) {
        JOURNAL(pager->journal, TRACE_DOWNLOADED, .block = step->block);
        block_at(pager, step->block)->frame_is_newer = false;
        recall_continue(pager, step->block);
    } else if (is_idle(pager)) {
        recall_while_idle(pager, step->block);
    } else if (step->flags & STEP_END_LEASES) {
        await_lessees(pager, step->block);
    } else {
        act_on_snapshot(pager, batch, step);
    }
}
