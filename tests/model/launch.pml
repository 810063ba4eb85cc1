/* src/runtime/launch.c and stream.c, and the device running each stream's launches in order. */

#if LAUNCHES

/* A launch: its kernel, and whether its leases must be renewed first. */
chan launches[STREAMS] = [LAUNCHES] of { mtype, bool };

/* While a discard is unfinished, 1 + its stream, and its place among that stream's launches. */
byte discard_stream, discard_position;

/* ---- The host's side ---- */

inline transfers_send_rewritten()
{
    if
    :: block.rewritten ->
        table.state = tag_of(block.order);
        table.order = block.order;
        block.rewritten = false
    :: else
    fi
}

inline launch_begin(s, kind)
{
    transfers_send_rewritten();
    undisturbed_rounds = 0;
    launches[s] ! kind, stream.stale;
    stream.stale = false;
    stream.unfinished++
}

inline pager_announce_discard(s)
{
    discard_stream = 1 + s;
    discard_position = stream.unfinished;
#ifdef BUG_DISCARD_UNPROVEN
    block.discard_ticket = true;
#else
    /* Until a flip reaches the table, a write leaves no trace that would cancel the ticket. */
    block.discard_ticket = !block.unproven;
#endif
    when(block.discard_ticket, block.cpu_may_write = false)
}

inline pager_discard()
{
    when(block.discard_ticket, block.content_undefined = true);
    block.discard_ticket = false;
    discard_stream = 0
}

/* The host learns that the stream's oldest launch has ended. */
inline advance(s)
{
    stream.ended--;
    stream.unfinished--;
    when(stream.predating, stream.predating--);
    stream.awaited = false;
    if
    :: discard_stream == 1 + s ->
        discard_position--;
        when(discard_position == 0, pager_discard())
    :: else
    fi
}

inline stream_advance_all()
{
    for (i : 0 .. LAST) {
        do
        :: streams[i].ended -> advance(i)
        :: else -> break
        od
    }
}

/* ---- The device's side ---- */

inline start_next_kernel()
{
    launches[s] ? stream.kernel, _;
    if
    :: stream.kernel == DISCARD_KERNEL ->
        forget_contents();
        discarding = true;
        streams[LAST - s].overlaps_discard = streams[LAST - s].kernel == USER_KERNEL
    :: else ->
        stream.cached_lease = table.lease[s];
        stream.overlaps_discard = discarding
    fi
}

inline end_kernel()
{
    when(stream.kernel == DISCARD_KERNEL, discarding = false);
    stream.kernel = NO_KERNEL;
    stream.cached_lease = 0;
    stream.overlaps_discard = false;
    stream.ended++
}

#define only_discards (DISCARD && s >= WARPS)
#define launch_is_next (stream.kernel == NO_KERNEL && len(launches[s]))
/* Renewing a table without a lease does nothing. */
#define leases_are_ready (launches[s] ? [_, false] || !table.lease[s])

active [STREAMS] proctype device()
{
    byte s = _pid - WARPS;
end:
    do
    :: atomic { launch_is_next && leases_are_ready -> start_next_kernel() }
#if LEASES
    :: builtin_renew_leases(launch_is_next && !only_discards);
        atomic { start_next_kernel() }
    :: d_step { access_by_lease(READ) }
    :: d_step { access_by_lease(WRITE) }
#endif
    :: d_step { stream.kernel == USER_KERNEL && !stream.threads_inside -> end_kernel() }
#if DISCARD
    :: stream.kernel == DISCARD_KERNEL -> builtin_discard(); d_step { end_kernel() }
#endif
    od
}

#define may_launch (!halted && stream.unfinished < LAUNCHES)

active [STREAMS] proctype submitter()
{
    byte s = _pid - WARPS - STREAMS;
end:
    do
    :: d_step { may_launch && !only_discards -> launch_begin(s, USER_KERNEL) }
#if DISCARD
    :: d_step {
        may_launch && s == LAST && !discard_stream ->
        launch_begin(s, DISCARD_KERNEL);
        when(TICKETS, pager_announce_discard(s))
    }
#endif
    :: d_step { !halted && stream.ended -> advance(s) }
    od
}

#else

inline stream_advance_all()
{
    skip
}

#endif
