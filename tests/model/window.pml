/*
 * The window of pooled slots: include/ferry/detail/window.h against src/space/tier.c. Names
 * follow the C code, and each d_step makes at most one operation on the window.
 *
 * Warps use any block, for ever. The host loads, evicts and flushes whatever and whenever it likes,
 * and any read or write of a home may fail. As in memory.pml, bits stand in for values.
 *
 * Left out: waiting and messages; the lanes of a warp; the CPU, plain launches and copies over the
 * link; and fences, since steps are sequentially consistent. A BUG_ macro plants a bug, and some
 * are what a missing fence would allow.
 */
#ifndef WARPS
#define WARPS 2
#endif
#ifndef BLOCKS
#define BLOCKS 2
#endif
#ifndef SLOTS
#define SLOTS 1
#endif
#ifndef FLUSH /* the first block may be flushed */
#define FLUSH 0
#endif

#include "violations.pml"

/* Slots count from 1, and so do their owners. */
#define NONE 0
#define NAME(block) (block + 1)

#define ABSENT 0
#define LOADING 1
#define PRESENT 2
#define LEAVING 3

typedef window_entry {
    byte slot, users;
    bool written
}

typedef tier_block {
    byte slot, state;
    bool dirty, writing, stays
}

/* Whether each copy of a block has every write so far. */
typedef copies {
    bool in_slot, in_transit;
    bool at_home = true
}

window_entry window[BLOCKS];
tier_block pooled[BLOCKS];
copies current[BLOCKS];
byte owners[SLOTS + 1];

/* The last two say whether a copy has every write from before the flush began. */
bool flushing, flush_wish, flush_in_transit, flush_at_home;

/* ---- Warps ---- */

inline access()
{
    forbid(slot_reused, owners[slot] != NAME(block));
    forbid(stale_read, !writes && !current[block].in_slot);
    forbid(lost_write, writes && !current[block].in_slot);
    current[block].in_transit = current[block].in_transit && !writes;
    current[block].at_home = current[block].at_home && !writes
}

inline leave()
{
    window[block].users--
}

inline forget_access()
{
    block = 0;
    slot = NONE;
    writes = false
}

active [WARPS] proctype warp()
{
    byte block, slot;
    bool writes;
    do
    :: atomic {
           select(block : 0 .. BLOCKS - 1);
           slot = window[block].slot;
           if
           :: slot == NONE -> forget_access(); goto next
           :: else
           fi
       };
#ifdef BUG_NO_SECOND_LOOK
       window[block].users++;
#else
       d_step { window[block].users++; slot = NONE };
       slot = window[block].slot;
#endif
       if
       :: d_step { slot == NONE -> leave(); forget_access() }; goto next
       :: d_step { slot != NONE -> window[block].written = true; writes = true }
       :: slot != NONE
       fi;
#ifdef BUG_LEAVE_BEFORE_ACCESS
       leave();
       d_step { access(); forget_access() };
#else
       d_step { access(); slot = NONE; writes = false };
       d_step { leave(); forget_access() };
#endif
next:
    od
}

/* ---- The host. `id` is the block that it is working on. ---- */

#define is_dirty (pooled[id].dirty || window[id].written)
#define is_flushed (FLUSH && id == 0)

inline make_present()
{
    pooled[id].state = PRESENT;
    window[id].slot = pooled[id].slot
}

inline release_slot()
{
    owners[pooled[id].slot] = NONE;
    pooled[id].slot = NONE;
    pooled[id].state = ABSENT;
    current[id].in_slot = false
}

inline fill_slot(free_slot)
{
    owners[free_slot] = NAME(id);
    pooled[id].slot = free_slot;
    pooled[id].state = LOADING;
#ifdef BUG_PUBLISH_BEFORE_LOAD
    window[id].slot = free_slot
#endif
}

inline add_write()
{
    pooled[id].writing = true;
    current[id].in_transit = current[id].in_slot;
    flush_in_transit = (is_flushed -> flushing && current[id].in_slot : flush_in_transit)
}

inline send_home()
{
    pooled[id].state = LEAVING;
    pooled[id].dirty = false;
    add_write()
}

/* Sets `unused` if it succeeds. */
inline detach()
{
#if defined(BUG_USERS_BEFORE_WITHDRAWAL)
    unused = window[id].users == 0;
    window[id].slot = NONE;
    pooled[id].dirty = is_dirty;
#elif defined(BUG_WRITTEN_BEFORE_USERS)
    window[id].slot = NONE;
    pooled[id].dirty = is_dirty;
    unused = window[id].users == 0;
#else
    window[id].slot = NONE;
    unused = window[id].users == 0;
    pooled[id].dirty = is_dirty;
#endif
    if
    :: d_step { unused -> window[id].written = false }
    :: d_step { !unused -> make_present() }
    fi
}

inline evict()
{
    detach();
    d_step {
        if
        :: unused && pooled[id].dirty -> send_home()
        :: unused && !pooled[id].dirty ->
            forbid(lost_write, !current[id].at_home);
            release_slot()
        :: else
        fi;
        unused = false
    }
}

/* A failed write leaves nothing at home, and fails the flush. */
inline finish_write(succeeded)
{
    current[id].at_home = succeeded && current[id].in_transit;
    current[id].in_transit = false;
    pooled[id].writing = false;
#ifndef BUG_FORGET_FAILED_WRITE
    pooled[id].dirty = pooled[id].dirty || !succeeded;
#endif
    if
    :: is_flushed ->
        flushing = flushing && (succeeded || flush_wish);
        flush_at_home = succeeded && flush_in_transit;
        flush_in_transit = false
    :: else
    fi;
    if
    :: pooled[id].state != LEAVING
    :: pooled[id].state == LEAVING -> make_present() /* someone wants it again */
    :: pooled[id].state == LEAVING && !pooled[id].dirty && !pooled[id].stays ->
        forbid(lost_write, !current[id].at_home);
        release_slot()
    fi;
    pooled[id].stays = false
}

inline begin_flush()
{
    flushing = true;
    flush_at_home = current[id].at_home;
    flush_in_transit = current[id].in_transit;
#ifdef BUG_FLUSH_TRUSTS_OLD_WRITE
    flush_wish = !pooled[id].writing
#else
    flush_wish = true
#endif
}

inline write_and_keep()
{
    detach();
    d_step {
        if
        :: unused -> pooled[id].stays = true; send_home()
        :: else ->
#ifdef BUG_FLUSH_CLEANS_UNDER_USER
            pooled[id].dirty = false;
            window[id].written = false;
#endif
            add_write()
        fi;
        unused = false
    }
}

inline end_flush()
{
    forbid(lost_write, !flush_at_home);
    flushing = false;
    flush_at_home = false
}

#define may_load(free_slot) (pooled[id].state == ABSENT && owners[free_slot] == NONE)
#define is_at_rest (pooled[id].state == PRESENT && !pooled[id].writing)
#define may_act_on_wish (is_flushed && flush_wish && !pooled[id].writing)

active proctype host()
{
    byte id;
    bool unused;
    do
    :: d_step { id = (id + 1) % BLOCKS }
    :: d_step { may_load(1) -> fill_slot(1) }
    :: d_step { may_load(SLOTS) -> fill_slot(SLOTS) }
    :: d_step {
           pooled[id].state == LOADING ->
           current[id].in_slot = current[id].at_home;
           make_present()
       }
    :: d_step { pooled[id].state == LOADING -> release_slot() } /* the read failed */
    :: is_at_rest -> evict()
    :: atomic { pooled[id].writing -> finish_write(true) }
    :: atomic { pooled[id].writing -> finish_write(false) }
    :: d_step { is_flushed -> begin_flush() } /* of flushes that overlap, the last is checked */
    :: d_step { may_act_on_wish && is_at_rest && is_dirty -> flush_wish = false };
       write_and_keep()
    :: d_step { may_act_on_wish && !(is_at_rest && is_dirty) -> flush_wish = false }
    :: d_step { is_flushed && flushing && !flush_wish && !pooled[id].writing -> end_flush() }
    od
}
