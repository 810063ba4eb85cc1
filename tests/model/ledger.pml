/*
 * The tray and numbers of src/work/ledger.c, and a free that relies on them. Names follow the C
 * code. Each piece of work has a thread of its own, and they end in any order.
 *
 * Left out: the marks that show an end (marks.pml); the retries of a push, which is one step here;
 * and fences. A BUG_ macro plants a bug.
 */
#define WORKS 3

#include "violations.pml"

mtype = { OPEN, SUBMITTED, ON_STREAM, LEFT };

/* In the order of their pushes, so works[w] gets the number w + 1. */
typedef Work {
    mtype place = OPEN;
    bool has_ended;
    bool precedes_free, spins_for_free
}
Work works[WORKS];

byte begun, pushed, numbered, finished;
bool locked, free_is_waiting;

/* An index for loops inside one step. */
hidden byte i;

#define work works[w]

/* ---- Without the lock ---- */

/* ledger_begin counts, and then pushes. */
active proctype counter()
{
end:
    do
    :: d_step { begun < WORKS -> begun++ }
    od
}

#define may_end (!work.has_ended && !(work.spins_for_free && free_is_waiting))

inline leave()
{
    work.place = LEFT;
#ifdef BUG_FINISHED_OUT_OF_ORDER
    when(finished <= w, finished = w + 1)
#else
    finished = numbered;
    for (i : 0 .. WORKS - 1) {
        when(works[i].place != LEFT && i < finished, finished = i)
    }
    skip
#endif
}

active [WORKS] proctype worker()
{
    byte w = _pid - 1;
    atomic {
        pushed == w && begun > w ->
        pushed++;
        if
        :: work.spins_for_free = free_is_waiting
        :: true
        fi
    }
    do
    :: d_step { work.place == OPEN -> work.place = SUBMITTED }
    :: d_step { may_end -> work.has_ended = true; work.precedes_free = false }
    /* ledger_take_ended, which has the lock. */
    :: atomic { !locked && work.place == ON_STREAM && work.has_ended -> d_step { leave() } break }
    od
}

/* ---- With it ---- */

/* Takes the tray and numbers its work. Then it looks at the open work, which may be changing. */
inline ledger_collect(is_due)
{
    d_step { !locked && is_due -> locked = true; numbered = pushed }
    d_step {
        for (i : 0 .. WORKS - 1) {
            when(i < numbered && works[i].place == SUBMITTED, works[i].place = ON_STREAM)
        }
        locked = false
    }
}

#define is_submitted(w) (works[w].place == SUBMITTED)

active proctype service()
{
end:
    do
    :: ledger_collect((pushed > numbered || is_submitted(0) || is_submitted(1) || is_submitted(2)))
    od
}

/* ---- A free ---- */

#ifdef BUG_EMPTY_IGNORES_TRAY
#define work_so_far numbered
#else
#define work_so_far begun
#endif

active proctype allocator()
{
    byte after;
    d_step {
        for (i : 0 .. WORKS - 1) {
            works[i].precedes_free = works[i].place != OPEN && !works[i].has_ended
        }
        skip
    }

    /* ledger_is_empty, without the lock. If it is not, pager_retire. */
    after = work_so_far;
    if
    :: finished >= after
    :: else ->
#ifndef BUG_FREE_BEFORE_COLLECTING
        ledger_collect(true);
#endif
        d_step { !locked -> after = numbered; free_is_waiting = true }
        finished >= after
    fi;

    d_step {
        for (i : 0 .. WORKS - 1) {
            forbid(freed_early, works[i].precedes_free)
        }
        after = 0;
        free_is_waiting = false
    }
}
