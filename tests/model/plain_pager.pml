/* src/pager, as plain work sees it, and src/runtime/map_lane.c. */

#define block_is_on_host (block.state == STATE_HOST || block.state == STATE_MAPPING)
#define block_is_resident (block.state == STATE_UPLOADING || block.state == STATE_DEVICE || \
                           block.state == STATE_DEVICE_ORDERING)
#define block_is_busy (block.state != STATE_HOST && block.state != STATE_DEVICE)
#define block_is_usable (block.life == LIFE_LIVE || block.life == LIFE_RETIRING)
#define our_frame (MAPPING_FRAME + block.frame)
#define is_of_host(mapping) (mapping == MAPPING_HOST || mapping == MAPPING_STALE)

#ifdef BUG_READERS_REACH_NOTHING
#define reaches_by_range(w) (works[w].kind == WRITES_BLOCK)
#else
#define reaches_by_range(w) names_block(w)
#endif
#define reaches(w) (works[w].in_ledger && \
                    (reaches_by_range(w) || (works[w].kind == REACHES_ALL && block.ready)))
#define plain_reaches (block_is_usable && any_work(reaches))

/* A request waits in its flag while this is false, as in the states called DEFERRED. */
#ifdef BUG_MOVE_UNDER_PLAIN_WORK
#define may_move true
#else
#define may_move (!plain_reaches)
#endif

mtype = { LANE_UNMAPS, LANE_WAITS_FOR_KERNELS, LANE_MAPS, LANE_IS_DONE };

typedef Lane {
    mtype phase; /* 0 if it has nothing to do */
    byte to
}
Lane lane;

/* While one thread waits in the driver, so do the others' launches and copies. */
#define driver_is_free (lane.phase != LANE_WAITS_FOR_KERNELS)

/* ---- Moves ---- */

inline plain_disturb()
{
#ifdef BUG_READY_AFTER_MOVE
    skip
#else
    block.ready = false
#endif
}

inline entry_read_report()
{
    when(table_is_dirty && kernels_use_frame, block.frame_is_newer = true);
    when(table_is_dirty && !kernels_use_frame, block.frame_is_current = false);
    table_is_dirty = false
}

inline eviction_release()
{
    forbid(lost_write, is_stale(HOST));
    current[FRAME] = false;
    block.has_frame = false;
    block.frame = 0;
    block.frame_is_current = false
}

inline allocations_finish_free()
{
    eviction_release();
    table_is_dirty = false;
    block.cpu_access = 0;
    block.ready = false;
    block.life = LIFE_NONE
}

inline cpu_open()
{
    when(block.cpu_request == WRITE, eviction_release());
    block.cpu_access = block.cpu_request;
    block.cpu_request = 0
}

inline recall_start()
{
    plain_disturb();
    block.state = STATE_RECALLING
}

#define keeps_slot_from_free (POOLED && block.mapping == MAPPING_HOST && has_plain_work)

inline block_settle()
{
    if
    :: block_is_on_host && block.cpu_request -> cpu_open()
    :: block.state == STATE_HOST && block.life == LIFE_FREED && !keeps_slot_from_free ->
        allocations_finish_free()
    :: block.state == STATE_DEVICE && (block.cpu_request || block.life == LIFE_FREED) && may_move ->
        recall_start()
    :: else
    fi
}

inline request_for_cpu(access)
{
    when(block.cpu_access < access && block.cpu_request < access, block.cpu_request = access);
    block_settle()
}

inline begin_upload(number)
{
    plain_disturb();
    entry_read_report();
    when(!block.has_frame, block.frame = number);
    block.has_frame = true;
    block.cpu_access = 0;
    block.state = STATE_UPLOADING;
    when(!block.frame_is_current, begin_copy(FRAME, HOST))
}

/* While checked kernels run, the frame is only offered. A write on the host makes that void. */
inline upload_finish()
{
    when(!block.frame_is_current, end_copy(FRAME));
    block.frame_is_current = true;
    block.state = STATE_DEVICE;
    kernels_use_frame = is_idle && !table_is_dirty
}

inline recall_continue()
{
    entry_read_report();
    if
    :: block.frame_is_newer && block.life != LIFE_FREED ->
        begin_copy(HOST, FRAME);
        block.state = STATE_DOWNLOADING
    :: else ->
        kernels_use_frame = false;
        block.state = STATE_HOST;
        when(!block.frame_is_current, eviction_release())
    fi;
    block.frame_is_newer = false
}

/* Invariant 8, as block_check has it. */
#define mapping_is_true (block_is_on_host -> block.mapping == MAPPING_HOST && !block.has_frame : \
                                             block.mapping == our_frame && block_is_resident)

#define may_start_move (locked && !winding_down && block.life == LIFE_LIVE && may_move)
#define may_upload (may_start_move && block.state == STATE_HOST)

/* A request for a busy block is not deferred yet, so a launch on the host would not wait for it. */
#ifdef BUG_READY_BLOCK_IS_BUSY
#define may_review_offer true
#else
#define may_review_offer (!block.ready)
#endif

active proctype pager()
{
end:
    do
    :: d_step { plain_reaches && !mapping_is_true -> forbid(invariant_broken, true) }
    :: d_step { may_upload -> begin_upload(0) }
#if FRAMES > 1
    :: d_step { may_upload -> begin_upload(1) }
#endif
    :: d_step { may_start_move && block.state == STATE_DEVICE -> recall_start() }
    :: d_step { may_upload && block.has_frame -> eviction_release() }
#if CHECKED
    /* upload_review_offer */
    :: d_step {
        may_start_move && block.state == STATE_DEVICE && !is_idle && may_review_offer ->
        block.state = STATE_DEVICE_ORDERING
    }
#endif
    :: d_step {
        locked && driver_is_free && block_is_busy && block.state != STATE_MAPPING ->
        if
        :: block.state == STATE_UPLOADING -> upload_finish()
        :: block.state == STATE_DEVICE_ORDERING -> block.state = STATE_DEVICE
        :: block.state == STATE_RECALLING -> recall_continue()
        :: block.state == STATE_DOWNLOADING -> end_copy(HOST); block.state = STATE_RECALLING
        fi;
        block_settle()
    }
#if CHECKED
    /* A recall that nobody waits for may give up. */
    :: d_step {
        may_start_move && block.state == STATE_RECALLING && !is_idle && !block.cpu_request ->
        block.state = STATE_DEVICE
    }
#endif
    od
}

/* ---- The CPU ---- */

inline touch(copy, access)
{
    forbid(freed_early, !block_is_usable);
    if
    :: access == READ -> load(copy)
    :: else -> store(copy, false)
    fi
}

#define program_may_touch (!winding_down && block.life == LIFE_LIVE)

active proctype cpu()
{
end:
    do
    :: d_step { program_may_touch && block.cpu_access >= READ -> touch(HOST, READ) }
    :: d_step { program_may_touch && block.cpu_access == WRITE -> touch(HOST, WRITE) }
    :: d_step { program_may_touch && locked -> request_for_cpu(READ) }
    :: d_step { program_may_touch && locked -> request_for_cpu(WRITE) }
    od
}

/* ---- mapping.c ---- */

#define launch_needs_block (launch.is_preparing && launch.kind != REACHES_OTHERS && \
                            block.life == LIFE_LIVE && !block.ready)

#ifdef BUG_INSIST_ON_FRAME
#define keeps_host_mapping false
#else
#define keeps_host_mapping (block.mapping == MAPPING_HOST && has_plain_work)
#endif

#ifdef BUG_MAP_VOID_OFFER
#define offer_is_void false
#else
#define offer_is_void (table_is_dirty && !kernels_use_frame)
#endif

#define may_map_frame (block_is_resident && !launch.on_host && !keeps_host_mapping && \
                       !offer_is_void)
#define may_map_host (block.state == STATE_HOST && block.cpu_access == WRITE)
#define mapping_choice (block.cpu_request -> MAPPING_UNDECIDED : \
                        (may_map_frame -> our_frame : \
                         (may_map_host -> MAPPING_HOST : MAPPING_UNDECIDED)))

/* mapping_choose, when it first has to bring the block to the host. */
#define must_bring_to_host (!block.cpu_request && !may_map_frame && !may_map_host && \
                            (block_is_resident || block.state == STATE_HOST))

#ifdef BUG_UNMAP_BESIDE_PLAIN_WORK
#define is_quiet is_idle
#elif defined BUG_UNMAP_BESIDE_CHECKED_WORK
#define is_quiet (!has_plain_work)
#else
#define is_quiet (is_idle && !has_plain_work)
#endif

#ifdef BUG_SLOT_LOST_UNDER_PLAIN_WORK
#define mapping_needs_slot (launch.is_preparing && block_is_on_host)
#else
#define mapping_needs_slot (has_plain_work || (launch.is_preparing && block_is_on_host))
#endif

inline mapping_lose_slot()
{
    block.ready = false;
    block.mapping = MAPPING_STALE;
    device_mapping = MAPPING_STALE
}

#define must_clear_stale (block.mapping == MAPPING_STALE && is_quiet)
#define lane_is_free (locked && !lane.phase && launch.is_preparing)
#define lane_undoes_host_mapping (lane.phase && lane.phase != LANE_IS_DONE && \
                                  is_of_host(device_mapping))

inline begin_remapping()
{
    lane.phase = LANE_UNMAPS;
    block.mapping = MAPPING_CHANGING;
#ifndef BUG_MOVE_WHILE_MAPPING
    when(lane.to == MAPPING_HOST, block.state = STATE_MAPPING)
#endif
}

#define is_kernel_on_stream(w) (works[w].phase == ON_STREAM && works[w].kind != HOST_FUNCTION)

active proctype map_lane()
{
end:
    do
    :: d_step { lane_is_free && must_clear_stale -> lane.to = MAPPING_NONE; begin_remapping() }
    :: d_step {
        lane_is_free && launch_needs_block && !plain_reaches && must_bring_to_host ->
        request_for_cpu(WRITE)
    }
    :: d_step {
        lane_is_free && launch_needs_block && !plain_reaches && !must_clear_stale &&
        mapping_choice != MAPPING_UNDECIDED && mapping_choice != block.mapping &&
        (is_quiet || !is_of_host(block.mapping)) ->
        lane.to = mapping_choice;
        begin_remapping()
    }

    /* The worker, without the lock. */
    :: d_step {
        lane.phase == LANE_UNMAPS && is_of_host(device_mapping) ->
        lane.phase = LANE_WAITS_FOR_KERNELS
    }
    :: d_step {
        (lane.phase == LANE_UNMAPS && !is_of_host(device_mapping)) ||
        (lane.phase == LANE_WAITS_FOR_KERNELS && !any_work(is_kernel_on_stream)) ->
        device_mapping = MAPPING_NONE;
        lane.phase = LANE_MAPS
    }
    :: d_step {
        lane.phase == LANE_MAPS ->
        forbid(wrong_mapping, lane.to == MAPPING_HOST && block.cpu_access != WRITE);
        device_mapping = lane.to;
        lane.phase = LANE_IS_DONE
    }

    :: d_step {
        locked && lane.phase == LANE_IS_DONE ->
        block.mapping = lane.to;
        lane.to = 0;
        lane.phase = 0;
        when(block.state == STATE_MAPPING, block.state = STATE_HOST);
        block_settle()
    }
#if POOLED
    :: d_step {
        locked && !winding_down && block.mapping == MAPPING_HOST && !mapping_needs_slot ->
        mapping_lose_slot()
    }
#endif
    od
}

/* ---- plain.c ---- */

#ifdef BUG_PREPARE_BESIDE_CHECKED_WORK
#define awaits_checked_work false
#else
#define awaits_checked_work (launch_needs_block && !is_idle)
#endif

#define awaits_quiet (launch_needs_block && block.mapping == MAPPING_STALE && !is_quiet)

#ifdef BUG_ANY_FRAME_WILL_DO
#define is_mapped_as_chosen (mapping_choice == block.mapping || \
                             (mapping_choice == our_frame && block.mapping >= MAPPING_FRAME))
#else
#define is_mapped_as_chosen (mapping_choice == block.mapping)
#endif

#define is_prepared (!lane.phase && !must_clear_stale && !awaits_checked_work && \
                     (!launch_needs_block || plain_reaches || \
                      (is_mapped_as_chosen && !block_is_busy)))

inline make_ready()
{
    if
    :: block_is_on_host -> block.ready = true
    :: else ->
        /* entry_rewrite, which only later launches see. */
        when(is_idle, entry_read_report());
#ifndef BUG_FRAME_ONLY_OFFERED
        when(is_idle, kernels_use_frame = true);
#endif
#ifdef BUG_READER_MAKES_READY
        block.ready = true;
#else
        block.ready = launch.kind != READS_BLOCK;
#endif
#ifndef BUG_FRAME_NOT_NEWER
        when(launch.kind != READS_BLOCK, block.frame_is_newer = true)
#endif
    fi
}

inline place_on_host()
{
    launch.on_host = true;
#ifndef BUG_READY_FRAME_STAYS
    when(block_is_usable && block.has_frame, request_for_cpu(WRITE))
#endif
}

#define pager_awaits_plain_work (plain_reaches && block.state == STATE_DEVICE && block.cpu_request)

#ifdef BUG_WARM_THOUGH_UNREADY
#define pager_is_warm true
#else
#define pager_is_warm ((block.ready || block.life == LIFE_NONE) && !lane.phase && \
                       block.mapping != MAPPING_STALE)
#endif

/* ---- allocations.c ---- */

#if FREE

#if defined BUG_FREE_IGNORES_PLAIN_WORK
#define counts_for_free(w) (works[w].in_ledger && !is_plain(w))
#elif defined BUG_FREE_IGNORES_CHECKED_WORK
#define counts_for_free(w) (works[w].in_ledger && !is_checked(w))
#elif defined BUG_FREE_IGNORES_HOST_FUNCTIONS
#define counts_for_free(w) (works[w].in_ledger && !is_host_function(w))
#else
#define counts_for_free(w) works[w].in_ledger
#endif

#ifdef BUG_FREE_AWAITS_LATER_WORK
#define holds_up_free(w) works[w].in_ledger
#else
#define holds_up_free(w) works[w].before_free
#endif

/* A program does not free a range while it is passing that range to a launch. */
#define is_naming_block(w) (names_block(w) && !works[w].in_ledger)

active proctype allocations()
{
end:
    do
    :: d_step {
        locked && program_may_touch && !any_work(is_naming_block) ->
        for (i : 0 .. WORKS - 1) {
            works[i].before_free = counts_for_free(i);
            when(works[i].phase != ON_STREAM, works[i].uses_block = false)
        }
        block.life = LIFE_RETIRING
    }
    :: d_step {
        locked && block.life == LIFE_RETIRING && !any_work(holds_up_free) ->
        block.life = LIFE_FREED;
        block.cpu_request = 0;
        forget_contents();
        block_settle()
    }
    :: d_step {
        locked && !winding_down && block.life == LIFE_NONE ->
        for (i : 0 .. WORKS - 1) {
            works[i].spins_for_free = false
        }
        when(POOLED && block.mapping == MAPPING_HOST, mapping_lose_slot());
        block.life = LIFE_LIVE;
        defined = true;
        current[HOST] = true
    }
    od
}

#endif
