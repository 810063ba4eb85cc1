/* src/runtime/admission.c, and the device running the work that reaches its streams. */

#define work works[w]
#define is_open(w) (works[w].phase == AT_GATE || works[w].phase == ADMITTED)

/* ---- The gate ---- */

#define is_in_tray(w) works[w].in_tray

#ifdef BUG_COLLECT_BEFORE_SHUTTING
#define may_collect true
#else
#define may_collect (!gate_is_open)
#endif

#ifdef BUG_WARM_BEHIND_HOST_FUNCTION
#define may_open_gate pager_is_warm
#else
#define may_open_gate (pager_is_warm && !has_host_function)
#endif

active proctype gate()
{
end:
    do
    :: d_step { gate_is_open -> gate_is_open = false }
    :: d_step {
        may_collect && (!tray_was_emptied || any_work(is_in_tray)) ->
        for (i : 0 .. WORKS - 1) {
            when(works[i].in_tray, works[i].in_ledger = true);
            works[i].in_tray = false
        }
        tray_was_emptied = true
    }
    :: d_step {
        locked && !winding_down && may_open_gate ->
        gate_is_open = true;
        tray_was_emptied = false
    }
    od
}

/* ---- Spinning ---- */

/* Work 0 spins until work 1, which its thread calls after it, has returned. */
bool spinning;
#define is_awaited_launch (spinning && w == 1)
#define may_spin (SPIN && w == 0 && !is_unfinished(1) && work.kind != HOST_FUNCTION)

inline return_from_launch()
{
    when(is_awaited_launch, spinning = false)
}

#define is_spinning ((spinning && w == 0) || (work.spins_for_free && block.life != LIFE_NONE))

/* ---- From the call to the ledger ---- */

#define may_call (work.phase == UNUSED && (!winding_down || is_awaited_launch))

/* A kernel that spins for a free must not get in front of work that the free waits for. */
#define is_racing_free(w) (works[w].before_free && is_open(w))

inline call(new_kind, first_phase)
{
    work.kind = new_kind;
    work.phase = first_phase;
    work.uses_block = block.life == LIFE_LIVE && new_kind != REACHES_OTHERS;
    work.spins_for_free = SPIN_FOR_FREE && new_kind != HOST_FUNCTION && !any_work(is_racing_free) &&
                          (block.life == LIFE_RETIRING || block.life == LIFE_FREED)
}

inline forget_work()
{
    work.phase = UNUSED;
    work.kind = 0;
    work.in_ledger = false;
    work.uses_block = false;
    work.before_free = false;
    work.spins_for_free = false
}

inline end_work()
{
    for (i : 0 .. WORKS - 1) {
        works[i].behind = works[i].behind & ~(1 << w)
    }
    work.phase = ENDED;
    work.uses_block = false;
    work.spins_for_free = false
}

/* The gate may have shut since the launch first saw it open. */
#define may_try_gate (may_call && (gate_is_open || !winding_down))
#define may_call_cold (may_call && locked && !launch.kind)

#ifdef BUG_FRAMES_BEHIND_HOST_FUNCTION
#define may_use_frames true
#else
#define may_use_frames (!has_host_function)
#endif

/* The wait for host functions to end is bounded, so it is only a delay before this step. */
inline call_cold(new_kind)
{
    call(new_kind, PLACING);
    launch.kind = new_kind;
    if
    :: may_use_frames
#if HOST_FUNCTIONS
    :: true -> place_on_host()
#endif
    fi
}

inline end_preparing()
{
    launch.kind = 0;
    launch.is_preparing = false;
    launch.on_host = false
}

/*
 * A launch on the host waits for the earlier work that keeps the block in its frame. The code gives
 * up after seconds; here that happens only for a kernel that spins. A host function may then be
 * stuck in front of the launch, and its fault is refused: an error, not a hang.
 */
bool may_refuse_faults;

#ifdef BUG_NO_WAIT_FOR_FRAME
#define awaits_frame false
#else
#define awaits_frame (launch.on_host && pager_awaits_plain_work)
#endif

/* Otherwise the driver might find this kernel running, and wait for it. */
#ifdef BUG_CHECKED_LAUNCH_DURING_UNMAP
#define may_launch_checked true
#else
#define may_launch_checked (!lane_undoes_host_mapping)
#endif

/* ---- From the ledger to a stream ---- */

#define is_open_launch(w) (is_plain(w) && is_open(w))

/* The code bounds this wait, so the two bugs also show what happens if it runs out. */
#ifdef BUG_OVERTAKE_OPEN_LAUNCH
#define launch_goes_first launch.kind
#elif defined BUG_OVERTAKE_PREPARATION
#define launch_goes_first any_work(is_open_launch)
#else
#define launch_goes_first (launch.kind || any_work(is_open_launch))
#endif

#define may_enqueue (driver_is_free && (work.kind != HOST_FUNCTION || !launch_goes_first))

/* It goes behind any of the work on the streams, which covers every use of streams and events. */
inline enqueue()
{
#if HOST_FUNCTIONS || SPIN
    if
    :: works[(w + 1) % WORKS].phase == ON_STREAM -> work.behind = 1 << (w + 1) % WORKS
    :: true
    fi;
#if WORKS > 2
    if
    :: works[(w + 2) % WORKS].phase == ON_STREAM -> work.behind = work.behind | 1 << (w + 2) % WORKS
    :: true
    fi;
#endif
#endif
    work.phase = ON_STREAM;
    return_from_launch();
    if
    :: may_spin -> spinning = true
    :: true
    fi
}

/* ---- On the device ---- */

#define may_access (is_running(w) && work.uses_block && !winding_down)
#define is_checked_user(w) (is_running(w) && works[w].uses_block && is_checked(w))

inline access_by_mapping(access)
{
    forbid(wrong_mapping, device_mapping != MAPPING_HOST &&
                          !(block.has_frame && device_mapping == our_frame));
    touch((device_mapping == MAPPING_HOST -> HOST : FRAME), access);
#ifdef SHOW_SHARED_FRAME
    forbid(witness, any_work(is_checked_user) && table_is_dirty && kernels_use_frame)
#endif
#ifdef SHOW_SHARED_HOST_FRAME
    forbid(witness, any_work(is_checked_user) && table_is_dirty && !kernels_use_frame)
#endif
}

inline access_by_table(access)
{
    forbid(frame_reused, kernels_use_frame && !block.has_frame);
    touch((kernels_use_frame -> FRAME : HOST), access);
    when(access == WRITE, table_is_dirty = true)
}

#define plain_may_access (may_access && work.kind <= WRITES_BLOCK)
#define checked_may_access (may_access && work.kind == CHECKED_LAUNCH)
#define host_function_may_access (may_access && work.kind == HOST_FUNCTION && !work.fault)

active [WORKS] proctype worker()
{
    byte w = _pid % WORKS;
end:
    do
    /* A warm launch, which takes no lock. One that withdraws may come again as a cold one. */
#ifdef BUG_READ_GATE_FIRST
    :: d_step { may_call && gate_is_open -> call(REACHES_ALL, AT_GATE) }
    :: d_step { work.phase == AT_GATE -> work.in_tray = true; work.phase = ADMITTED }
#else
    :: d_step { may_try_gate -> call(REACHES_ALL, AT_GATE); work.in_tray = true }
    :: d_step { work.phase == AT_GATE && gate_is_open -> work.phase = ADMITTED }
#ifdef BUG_NO_WITHDRAWAL
    :: d_step { work.phase == AT_GATE -> work.phase = ADMITTED }
#else
    :: d_step { work.phase == AT_GATE && !gate_is_open -> end_work() }
#endif
#endif

    /* A cold launch. */
    :: atomic { may_call_cold -> call_cold(REACHES_ALL) }
#if RANGES
    :: atomic { may_call_cold && block.life == LIFE_LIVE -> call_cold(READS_BLOCK) }
    :: atomic { may_call_cold && block.life == LIFE_LIVE -> call_cold(WRITES_BLOCK) }
    :: atomic { may_call_cold -> call_cold(REACHES_OTHERS) }
#endif
    :: d_step {
        locked && work.phase == PLACING && (!awaits_frame || spinning) ->
        when(awaits_frame, may_refuse_faults = true);
        work.phase = PREPARING;
        launch.is_preparing = true
    }
    :: d_step {
        locked && work.phase == PREPARING && is_prepared ->
        when(launch_needs_block, make_ready());
        end_preparing();
        work.in_ledger = true;
        work.phase = ADMITTED
    }
#if SPIN && (CHECKED || POOLED)
    /* It fails with EBUSY if the kernel that it waits for does not end. */
    :: d_step {
        locked && work.phase == PREPARING && spinning && (awaits_checked_work || awaits_quiet) ->
#ifdef SHOW_REFUSED_LAUNCH
        forbid(witness, true);
#endif
        end_preparing();
        forget_work();
        return_from_launch()
    }
#endif

#if CHECKED
    :: d_step {
        may_call && locked && may_launch_checked ->
        call(CHECKED_LAUNCH, ADMITTED);
        work.in_ledger = true
    }
#endif
#if HOST_FUNCTIONS
    :: d_step { may_call && locked -> call(HOST_FUNCTION, ADMITTED); work.in_ledger = true }
#endif
    :: atomic { work.phase == ADMITTED && may_enqueue -> enqueue() }

    :: d_step { plain_may_access -> access_by_mapping(READ) }
    :: d_step { plain_may_access && work.kind != READS_BLOCK -> access_by_mapping(WRITE) }
#if CHECKED
    :: d_step { checked_may_access -> access_by_table(READ) }
    :: d_step { checked_may_access -> access_by_table(WRITE) }
    :: d_step {
        checked_may_access && block.state == STATE_DEVICE && !table_is_dirty ->
        kernels_use_frame = true
    }
#endif
#if HOST_FUNCTIONS
    :: d_step { host_function_may_access -> work.fault = READ }
    :: d_step { host_function_may_access -> work.fault = WRITE }
    :: d_step {
        locked && work.fault > block.cpu_access && work.fault > block.cpu_request ->
        forbid(freed_early, !block_is_usable);
        request_for_cpu(work.fault)
    }
    :: d_step {
        work.fault && work.fault <= block.cpu_access ->
        touch(HOST, work.fault);
        work.fault = 0
    }
    :: d_step {
        work.fault && may_refuse_faults && pager_awaits_plain_work ->
#ifdef SHOW_REFUSED_FAULT
        forbid(witness, true);
#endif
        work.fault = 0
    }
#endif
    :: d_step { is_running(w) && !work.fault && !is_spinning -> end_work() }

    /* pager_note_end */
    :: d_step {
        locked && work.phase == ENDED && work.in_ledger ->
        forget_work();
        when(!has_plain_work && !launch.kind, may_refuse_faults = false);
        block_settle()
    }
    od
}
