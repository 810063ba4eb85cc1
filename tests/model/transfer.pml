/* src/runtime/transfer.c: the copies of a step, each of which lands at a moment of its own. */

#define STEP_DATA (STEP_COPY_IN | STEP_COPY_OUT)
#define STEP_TABLE_WRITES (STEP_WRITE_ORDER | ALL_STREAMS * STEP_END_LEASES)

/* Whether a copy is still to be made, and those that it must follow have been. */
#define is_next(flag, earlier) \
    (!halted && (step.remaining & (flag)) && !(step.remaining & (earlier)))

#ifdef BUG_LEASES_BEFORE_STATE
#define BEFORE_STATE (STEP_TABLE_WRITES | ALL_STREAMS * STEP_READ_LEASES)
#define BEFORE_LEASES STEP_TABLE_WRITES
#else
#define BEFORE_STATE STEP_TABLE_WRITES
#define BEFORE_LEASES (STEP_TABLE_WRITES | STEP_READ_STATE)
#endif

/* The service thread polls streams after batches, so it knows of launches that ended first. */
inline done(flag)
{
    step.remaining = step.remaining & ~(flag);
#ifndef BUG_POLL_STREAMS_FIRST
    when(!step.remaining, stream_advance_all())
#endif
}

inline copy_data(flag, to, from)
{
    if
    :: !step.copying -> begin_copy(to, from)
    :: else -> end_copy(to); done(flag)
    fi;
    step.copying = !step.copying
}

inline clear_lease(s)
{
    is_next(STEP_END_LEASES << s, STEP_DATA) ->
    table.lease[s] = 0;
    done(STEP_END_LEASES << s)
}

inline read_lease(s)
{
    is_next(STEP_READ_LEASES << s, BEFORE_LEASES) ->
    when(table.lease[s] & LEASE_ACCESS, step.lessees = step.lessees | 1 << s);
    done(STEP_READ_LEASES << s)
}

inline fail_step()
{
    clear_step();
    step.copying = false;
    clear_snapshot();
    current[IN_TRANSIT] = false;
    block.queue = QUEUE_FAILED
}

active proctype lane()
{
end:
    do
    :: d_step { is_next(STEP_COPY_IN, 0) -> copy_data(STEP_COPY_IN, FRAME, HOST) }
    :: d_step { is_next(STEP_COPY_OUT, 0) -> copy_data(STEP_COPY_OUT, HOST, FRAME) }
    :: d_step {
        is_next(STEP_WRITE_ORDER, STEP_DATA) ->
        table.order = block.order;
        done(STEP_WRITE_ORDER)
    }
    :: d_step {
        is_next(STEP_READ_STATE, BEFORE_STATE) ->
        step.state = tag_of(table.state);
        step.visitors = (table.state & STATE_VISITORS) != 0;
        step.occupants = (table.state & STATE_OCCUPANTS) != 0;
        done(STEP_READ_STATE)
    }
#if LEASES
    :: d_step { clear_lease(0) }
    :: d_step { read_lease(0) }
#endif
#if LEASES && STREAMS > 1
    :: d_step { clear_lease(1) }
    :: d_step { read_lease(1) }
#endif
#if FAILURES
    :: d_step { !halted && block.queue == QUEUE_BATCH -> fail_step() }
#endif
    od
}
