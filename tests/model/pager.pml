/* src/pager. Every decision is made under the runtime's lock, and so is one step. */

/* The copies of a step, in the order that transfer.pml makes them. */
#define STEP_COPY_IN 1
#define STEP_COPY_OUT 2
#define STEP_END_LEASES 4 /* a bit for each stream */
#define STEP_WRITE_ORDER 16
#define STEP_READ_STATE 32
#define STEP_READ_LEASES 64 /* a bit for each stream */
#define ALL_STREAMS ((1 << STREAMS) - 1)

typedef Step {
    byte flags;
    byte remaining;
    bool copying;
    byte state; /* the snapshot's place and parity */
    bool visitors;
    bool occupants;
    byte lessees
}
Step step;

inline send(step_flags)
{
    block.queue = QUEUE_BATCH;
    step.flags = step_flags;
    step.remaining = step.flags
}

/* ---- entry.c ---- */

#define entry_reported_dirty (!is_clean(table.report, block.order))

inline entry_set_order(place_and_flags)
{
    block.order = (block.order & PARITY) | (place_and_flags) | block.has_frame * OUR_FRAME
}

inline entry_send(step_flags)
{
    assert(!pager_is_idle);
    send((step_flags) | STEP_WRITE_ORDER)
}

inline entry_rewrite()
{
    table.report = report_of(block.order);
    block.rewritten = true
}

inline entry_note_written(place)
{
    block.content_undefined = false;
    block.discard_ticket = false;
    when(place == PLACE_HOST, block.frame_current = false)
}

inline entry_read_report()
{
    if
    :: entry_reported_dirty ->
        entry_note_written(place_of(table.report));
        block.unproven = place_of(table.report) != PLACE_HOST
    :: else
    fi;
    when(block_is_on_host, block.unproven = false)
}

inline entry_restart_tracking(place)
{
    entry_note_written(place);
#ifndef BUG_NO_FLIP
    block.order = block.order ^ PARITY;
#endif
    block.unproven = true
}

inline eviction_release()
{
    when(block.has_frame, frames_release())
}

/* ---- recall.c ---- */

/* A call to recall_continue or upload_refresh. It is a step of its own, to keep the model small. */
inline resume_soon()
{
    block.queue = QUEUE_RETRY
}

/* A pause only holds warps and discards back, so the larger searches do without it. */
#if HALT || TICKETS
#define PAUSE ORDER_PAUSE
#else
#define PAUSE 0
#endif

/* A launch may always renew, so there is no need to force it where there is no lease. */
inline recall_stale_leases()
{
    for (i : 0 .. LAST) {
        when(table.lease[i] & LEASE_ACCESS, streams[i].stale = true)
    }
}

inline conclude()
{
    undisturbed_rounds = 0;
    block.phase = PHASE_ON_HOST;
    when(!block.frame_current, eviction_release())
}

inline give_up()
{
    undisturbed_rounds = 0;
    block.phase = PHASE_ON_DEVICE;
#ifdef BUG_LEASE_AFTER_GIVING_UP
    block.may_be_leased = true;
    entry_set_order(block.frame_place | ORDER_LEASABLE);
#else
    entry_set_order(block.frame_place);
#endif
    entry_send(0)
}

inline recall_while_idle()
{
    entry_read_report();
#ifndef BUG_NO_RENEWAL
    when(block.may_be_leased, recall_stale_leases());
#endif
    block.may_be_leased = false;
    block.unproven = block.unproven && !block.freed;

    if
    :: block.unproven ->
        entry_set_order(block.frame_place | PAUSE);
        entry_rewrite();
        send(STEP_COPY_OUT)
    :: else ->
        entry_set_order(PLACE_HOST);
        entry_rewrite();
        conclude()
    fi
}

/* Left alone, a recall ends: leases, a flip, a copy and the order to leave take a few rounds. */
#define MOST_ROUNDS 6

inline recall_continue()
{
#if HALT
    undisturbed_rounds = undisturbed_rounds + block_is_deserted;
    forbid(livelock, undisturbed_rounds > MOST_ROUNDS);
#endif
    block.queue = QUEUE_NONE;
    if
#if LAUNCHES
    :: pager_is_idle -> recall_while_idle()
#endif
    :: !pager_is_idle && !block.freed -> give_up()
    :: !pager_is_idle && (block.may_be_leased || block.unproven) ->
        if
        :: entry_set_order(block.frame_place | PAUSE)
        :: entry_set_order(block.frame_place)
        fi;
        entry_send(STEP_READ_STATE | block.may_be_leased * ALL_STREAMS * STEP_READ_LEASES)
    :: !pager_is_idle && !block.may_be_leased && !block.unproven ->
        entry_set_order(PLACE_HOST);
        entry_send(STEP_READ_STATE)
    fi
}

inline end_leases()
{
    for (i : 0 .. LAST) {
        if
        :: step.lessees >> i & 1 ->
            streams[i].stale = true;
            when(streams[i].unfinished, block.lessees = block.lessees | 1 << i)
        :: else
        fi
    }
    if
    :: !block.lessees -> block.may_be_leased = false
    :: block.lessees ->
        entry_set_order(block.frame_place);
        entry_send(block.lessees * STEP_END_LEASES)
    :: block.lessees && !block.freed -> give_up()
    fi
}

inline await_lessees()
{
#ifndef BUG_NO_WAIT_FOR_LESSEE
    for (i : 0 .. LAST) {
        streams[i].awaited = (finished / STEP_END_LEASES >> i & 1) && streams[i].unfinished
    }
#endif
    block.queue = QUEUE_LEASED
}

#define lessees_have_ended (!streams[0].awaited && !streams[LAST].awaited)

#define in_frame (place_of(step.state) != PLACE_HOST)
#define snapshot_is_clean is_clean(step.state, block.order)

#ifdef BUG_IGNORE_VISITORS
#define has_visitors false
#else
#define has_visitors step.visitors
#endif

inline act_on_quiet_snapshot()
{
    if
    :: in_frame && !snapshot_is_clean ->
        entry_restart_tracking(place_of(step.state));
#ifdef BUG_COPY_BEFORE_FLIP_IS_SEEN
        send(STEP_COPY_OUT)
#else
        resume_soon()
#endif
    :: in_frame && snapshot_is_clean && block.unproven && !block.freed -> send(STEP_COPY_OUT)
    :: else ->
        if
        :: block.unproven || place_of(block.order) != PLACE_HOST ->
            block.unproven = false;
            resume_soon()
        :: else ->
            when(!snapshot_is_clean, entry_note_written(PLACE_HOST));
#ifndef BUG_ONE_FRAME_NAME
            if
            :: place_of(step.state) != PLACE_FRAME_A -> block.frame_place = PLACE_FRAME_A
            :: place_of(step.state) != PLACE_FRAME_B -> block.frame_place = PLACE_FRAME_B
            fi;
#endif
            conclude()
        fi
    fi
}

inline act_on_snapshot()
{
    if
    :: has_visitors || (in_frame && step.occupants) -> resume_soon()
    :: else ->
        when(block.may_be_leased, end_leases());
        when(!block.may_be_leased, act_on_quiet_snapshot());
        block.lessees = 0
    fi
}

inline recall_finish_step()
{
    if
    :: finished & STEP_COPY_OUT ->
        block.unproven = false;
        resume_soon()
    :: !(finished & STEP_COPY_OUT) && pager_is_idle -> resume_soon()
    :: (finished & ALL_STREAMS * STEP_END_LEASES) && !pager_is_idle -> await_lessees()
    :: else -> act_on_snapshot()
    fi
}

/* ---- upload.c ---- */

inline enqueue()
{
    block.phase = PHASE_ON_HOST;
    block.queue = QUEUE_UPLOAD
}

inline upload_cancel()
{
    when(block.queue == QUEUE_UPLOAD, block.queue = QUEUE_NONE)
}

inline upload_refresh_while_idle()
{
    entry_read_report();
    entry_set_order(PLACE_HOST);
    entry_rewrite()
}

inline upload_refresh()
{
    block.queue = QUEUE_NONE;
    if
    :: block.phase = PHASE_ON_HOST
    :: pager_is_idle ->
        upload_refresh_while_idle();
        enqueue()
    :: !pager_is_idle ->
        entry_set_order(PLACE_HOST);
        entry_send(STEP_READ_STATE)
    fi
}

inline upload_start()
{
    if
#ifdef BUG_UPLOAD_UNPROVEN
    :: !entry_reported_dirty -> enqueue()
#else
    :: !block.unproven && !entry_reported_dirty -> enqueue()
#endif
    :: block.phase = PHASE_REFRESHING; upload_refresh()
    fi
}

#define snapshot_is_quiet (!step.visitors && !step.occupants)

inline upload_finish_refresh()
{
    if
    :: resume_soon()
    :: !pager_is_idle && snapshot_is_clean && (snapshot_is_quiet || !block.unproven) ->
        block.unproven = false;
        enqueue()
    :: !pager_is_idle && !snapshot_is_clean && snapshot_is_quiet ->
        entry_restart_tracking(PLACE_HOST);
        entry_send(STEP_READ_STATE)
    fi
}

inline compose_offer()
{
    if
    :: entry_set_order(block.frame_place)
    :: entry_set_order(block.frame_place | LEASES * ORDER_LEASABLE)
    fi;
#ifdef BUG_REVIEW_FORGETS_LEASES
    block.may_be_leased = false;
#endif
    when(block.order & ORDER_LEASABLE, block.may_be_leased = true)
}

/*
 * The code dates an order at some hit after it has landed, and the earliest date allows the most.
 * A block that is not settled on the device has no date.
 */
inline date_order()
{
    for (i : 0 .. LAST) {
        streams[i].predating = is_settled(PHASE_ON_DEVICE) * streams[i].unfinished
    }
}

#ifdef BUG_REVIEW_AT_ONCE
#define date_has_passed true
#else
#define date_has_passed (!streams[0].predating && !streams[LAST].predating)
#endif

inline upload_review_offer()
{
    compose_offer();
    entry_send(0)
}

inline begin_upload()
{
    when(pager_is_idle && entry_reported_dirty, upload_refresh_while_idle());
    block.has_frame = true;
    send(0);
    when(!block.frame_current && !block.content_undefined, send(STEP_COPY_IN));
    block.cpu_may_write = false;
    block.phase = PHASE_UPLOADING;
    when(!pager_is_idle, compose_offer(); entry_send(step.flags))
}

inline upload_finish()
{
    block.phase = PHASE_ON_DEVICE;
    block.frame_current = true;
    if
    :: finished & STEP_WRITE_ORDER
    :: !(finished & STEP_WRITE_ORDER) && !pager_is_idle ->
        compose_offer();
        entry_send(0)
#ifndef BUG_OFFER_AFTER_LAUNCH
    :: !(finished & STEP_WRITE_ORDER) && pager_is_idle && entry_reported_dirty ->
        block.phase = PHASE_RECALLING;
        recall_while_idle()
#endif
    :: else ->
        compose_offer();
        entry_rewrite()
    fi
}

/* ---- batch.c ---- */

inline clear_step()
{
    step.flags = 0;
    step.remaining = 0;
    block.queue = QUEUE_NONE
}

inline clear_snapshot()
{
    step.state = 0;
    step.visitors = false;
    step.occupants = false;
    step.lessees = 0
}

inline finish_step()
{
    finished = step.flags;
    clear_step();
    if
    :: block.phase == PHASE_UPLOADING -> upload_finish()
    :: block.phase == PHASE_REFRESHING -> upload_finish_refresh()
    :: block.phase == PHASE_RECALLING -> recall_finish_step()
    :: else
    fi;
    finished = 0;
    clear_snapshot();
#if LEASES
    d_step { date_order() }
#endif
    d_step { normalise() }
}

inline recover()
{
    recall_stale_leases();
    block.queue = QUEUE_NONE;
    entry_read_report();
    if
    :: block.unproven ->
        block.phase = PHASE_ON_DEVICE;
        block.frame_current = true;
        entry_set_order(block.frame_place)
    :: else ->
        block.phase = PHASE_ON_HOST;
        block.may_be_leased = false;
        eviction_release();
        entry_set_order(PLACE_HOST)
    fi;
    entry_rewrite()
}

/* ---- cpu_faults.c ---- */

/* Granting a read changes nothing else, so the CPU may read whenever the block is on the host. */
inline cpu_grant_write()
{
    upload_cancel();
    entry_note_written(PLACE_HOST);
#ifdef BUG_KEEP_DUPLICATE
    block.frame_current = block.has_frame;
#else
    eviction_release();
#endif
    block.cpu_may_write = true
}

active proctype cpu()
{
end:
    do
    :: d_step { !halted && block_is_on_host -> load(HOST) }
    :: d_step { !halted && block.cpu_may_write && !block.freed -> store(HOST, discarding) }
    od
}

/* ---- pager.c: any move that some request could ask for ---- */

/* The program has finished with the block, though later launches may still renew leases on it. */
inline pager_retire()
{
    block.freed = true;
    forget_contents();
    recall_stale_leases()
}

inline finish_free_and_adopt()
{
    upload_cancel();
    eviction_release();
    block.cpu_may_write = false;
    block.freed = false;
    block.content_undefined = true;
    when(pager_is_idle && entry_reported_dirty, entry_rewrite());
    recall_stale_leases()
}

#define block_is_in_use (entries[0].live || entries[WARPS - 1].live)
#define is_due(phase_name) (block.phase == phase_name && block.queue == QUEUE_RETRY)

active proctype pager()
{
    byte finished; /* the flags of the step that is being finished */
end:
    do
    :: atomic {
        if
        :: !halted && is_settled(PHASE_ON_HOST) -> upload_start()
        :: !halted && is_due(PHASE_REFRESHING) -> upload_refresh()
        :: !halted && block.queue == QUEUE_UPLOAD -> upload_cancel()
        :: !halted && block.queue == QUEUE_UPLOAD -> begin_upload()
        :: !halted && (is_settled(PHASE_ON_DEVICE) || is_due(PHASE_RECALLING)) ->
            block.phase = PHASE_RECALLING;
            date_order();
            recall_continue()
#if LEASES
        :: !halted && is_settled(PHASE_ON_DEVICE) && !pager_is_idle && date_has_passed ->
            upload_review_offer()
#endif
        :: !halted && block.queue == QUEUE_LEASED && lessees_have_ended ->
            block.may_be_leased = false;
            resume_soon()
        :: !halted && block.queue == QUEUE_BATCH && !step.remaining -> finish_step()
        :: !halted && block_is_on_host && !block.cpu_may_write -> cpu_grant_write()
        :: !halted && block.phase == PHASE_ON_HOST && !block_is_busy -> eviction_release()
#if LAUNCHES
        /* pager_take_rewritten */
        :: !halted && block.phase == PHASE_ON_HOST && !block_is_busy && pager_is_idle ->
            upload_refresh_while_idle()
#endif
#if FREE
        :: !halted && !block.freed && !block_is_in_use -> pager_retire()
        :: !halted && block.freed && block.phase == PHASE_ON_HOST && !block_is_busy ->
            finish_free_and_adopt()
#endif
#if FAILURES
        :: !halted && block.queue == QUEUE_FAILED && pager_is_idle -> recover()
#endif
#if HALT
        :: !halted -> halted = true
#endif
        fi
    }
    od
}
