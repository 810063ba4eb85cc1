/*
 * include/ferry/detail/protocol.h and src/kernels/builtin.c. Each d_step makes at most one
 * operation on shared memory. `entry` is the running thread's, and `stream` its stream.
 */

#define entry entries[_pid]
#define stream streams[s]

/* Compare-and-swaps that failed after the halt. Each needs another thread's step, so few can. */
byte failed_swaps;

/* ---- Entering and leaving ---- */

/* Not an order: the thread's next step is to read one. */
#define UNREAD PLACE_MASK
#define has_order (entry.order != UNREAD)

#ifdef BUG_SWITCH_DIRTY
#define may_leave_place true
#else
#define may_leave_place is_clean(entry.state, entry.order)
#endif

#ifdef BUG_SWITCH_UNDER_OCCUPANT
#define is_unoccupied true
#else
#define is_unoccupied !(entry.state & STATE_OCCUPANTS)
#endif

#ifdef BUG_NO_SECOND_READ
#define tag_has_changed false
#else
#define tag_has_changed (tag_of(table.state) != tag_of(entry.state))
#endif

#define must_switch (place_of(entry.state ^ entry.order) && is_unoccupied && may_leave_place)

#define has_turn (!TAKE_TURNS || block_is_deserted)

inline arrive()
{
    entry.live = true;
    stream.threads_inside++;
    undisturbed_rounds = 0
}

inline visit()
{
    table.state = table.state + STATE_VISITOR;
    entry.state = table.state
}

/* The compare-and-swap, if it fails. One that succeeds switches and adds the occupant at once. */
inline fail_to_switch()
{
    entry.state = table.state;
    entry.order = UNREAD;
    failed_swaps = failed_swaps + halted;
    forbid(livelock, failed_swaps > 2 * WARPS)
}

inline become_occupant()
{
    entry.state = tag_of(table.state);
    table.state = table.state + STATE_OCCUPANT - STATE_VISITOR
}

inline ferry_enter(may_start)
{
#ifdef BUG_READ_BEFORE_VISIT
    d_step { may_start && has_turn; arrive(); entry.order = table.order }
    d_step { visit() }
#else
    d_step { may_start && has_turn; arrive(); visit(); entry.order = UNREAD }
#endif
    do
#ifdef BUG_WAIT_FOR_HOST
    :: d_step { !has_order && !(table.order & ORDER_PAUSE) -> entry.order = table.order }
#else
    :: d_step { !has_order -> entry.order = table.order }
#endif
    :: atomic {
            has_order && must_switch && table.state == entry.state ->
            table.state = table.state ^ place_of(entry.state ^ entry.order);
            become_occupant();
            break
        }
    :: d_step { has_order && must_switch && table.state != entry.state -> fail_to_switch() }
    :: atomic { has_order && !must_switch && !tag_has_changed -> become_occupant(); break }
    :: d_step {
            has_order && !must_switch && tag_has_changed ->
            become_occupant();
            entry.order = UNREAD
        }
        atomic { entry.order = table.order; break }
    od
}

inline forget_entry()
{
    entry.live = false;
    entry.state = 0;
    entry.order = 0
}

inline ferry_leave()
{
    table.state = table.state - STATE_OCCUPANT;
    forget_entry();
    stream.threads_inside--
}

/* ferry_mark_dirty, to any parity. The report is a second step. Updates `entry.state`. */
inline ferry_set_parity(may_start, parity)
{
    if
    :: d_step {
        may_start && (table.state & PARITY) == (parity) ->
        entry.state = place_of(entry.state) | (parity)
    }
    :: d_step {
        may_start && (table.state & PARITY) != (parity) ->
        table.state = table.state ^ PARITY;
        entry.state = tag_of(table.state)
    }
#ifndef BUG_NO_REPORT
        table.report = report_of(entry.state)
#endif
    fi
}

/* ---- Leases ---- */

#define entry_is_clean is_clean(entry.state, entry.order)
#define lease_is_on_offer ((entry.order & ORDER_LEASABLE) && !place_of(entry.state ^ entry.order))
#define lease_on_offer ((entry.order & OUR_FRAME) | READ | (entry_is_clean -> 0 : WRITE))

/* Two different frame numbers, ORed together, make a third. */
inline add_lease(word)
{
    if
    :: (word & LEASE_ACCESS) && !(word & OUR_FRAME) -> word = (word | lease_on_offer) & ~OUR_FRAME
    :: else -> word = word | lease_on_offer
    fi
}

/* A hit needs no warp's state: any thread may use any value that the lease had in this kernel. */
inline access_by_lease(access)
{
    (stream.cached_lease & access) && !block.freed ->
    access_frame(stream.cached_lease, access, stream.overlaps_discard)
}

/* ---- A user's kernel: ferry_span_open, any number of accesses, ferry_span_close ---- */

inline access_by_grant(access)
{
    if
    :: place_of(entry.state) != PLACE_HOST ->
        access_frame(entry.order, access, stream.overlaps_discard)
    :: place_of(entry.state) == PLACE_HOST && access == READ -> load(HOST)
    :: else -> store(HOST, stream.overlaps_discard)
    fi
}

/* How a span is opened matters only once the warp has entered, so it is chosen then. */
active [WARPS] proctype warp()
{
    byte s = _pid % STREAMS;
end:
    do
    /* ferry_may_load_remotely. A later copy that set the host frame back would be a lost write. */
    :: d_step {
            stream.kernel == USER_KERNEL && !halted && !block.freed &&
            place_of(table.state) == PLACE_HOST && place_of(table.order) == PLACE_HOST ->
            load(HOST)
        }
    :: ferry_enter(stream.kernel == USER_KERNEL && !halted && !block.freed);
        do
        :: d_step { access_by_grant(READ) }
        :: d_step { !entry_is_clean -> access_by_grant(WRITE) }
        :: ferry_set_parity(entry_is_clean, ~entry.order & PARITY)
        :: atomic { ferry_leave(); break }
#if LEASES
        :: d_step {
                lease_is_on_offer ->
                add_lease(table.lease[s]);
                add_lease(stream.cached_lease);
                forget_entry()
            }
            atomic { ferry_leave(); break }
#endif
        od
    od
}

/* ---- Built-in kernels, one thread each ---- */

inline builtin_renew_leases(may_start)
{
    if
    :: d_step { may_start && table.lease[s] -> table.lease[s] = 0 }
    :: ferry_enter(may_start);
        if
        :: d_step { lease_is_on_offer -> table.lease[s] = lease_on_offer; forget_entry() }
        :: d_step { table.lease[s] = 0; forget_entry() }
        fi;
        d_step { ferry_leave() }
    fi
}

#define may_discard (place_of(entry.state) != PLACE_HOST && place_of(entry.order) != PLACE_HOST && \
                     !(entry.order & ORDER_PAUSE))

#define is_only_occupant (table.state == entry.state + STATE_OCCUPANT)

inline forbid_leased_writes()
{
    table.lease[0] = table.lease[0] & ~WRITE;
#if STREAMS > 1
    table.lease[1] = table.lease[1] & ~WRITE
#endif
}

inline builtin_discard()
{
    ferry_enter(true);
    if
#ifdef BUG_DISCARD_BESIDE_OCCUPANT
    :: may_discard ->
        forbid_leased_writes();
        ferry_set_parity(true, entry.order & PARITY)
#else
    /*
     * Another occupant may be about to take a lease for writing, so the swap must find none. The
     * report goes first, so that it cannot overwrite that of the next writer.
     */
    :: d_step { may_discard && !entry_is_clean -> table.report = report_of(entry.state) ^ PARITY }
        if
        :: d_step { is_only_occupant -> table.state = table.state ^ PARITY }
#ifdef BUG_DISCARD_REPORTS_LATE
            table.report = report_of(entry.state) ^ PARITY;
#endif
            forbid_leased_writes()
        :: !is_only_occupant -> table.report = report_of(entry.state)
        fi
    :: may_discard && entry_is_clean
#endif
    :: !may_discard
    fi;
    d_step { ferry_leave() }
}
