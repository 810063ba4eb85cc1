/*
 * The two events by which src/backend/cuda_plain_marks.c follows one stream. Names follow the C
 * code, and each d_step is one turn with marks_lock. Each launch has a thread of its own.
 *
 * Left out: failed driver calls, and the reuse of an idle stream's record.
 *
 * A BUG_ macro plants a bug. `run` lists them, and the combinations of these options:
 */
#ifndef LAUNCHES /* in all */
#define LAUNCHES 3
#endif
#ifndef POLLERS
#define POLLERS 1
#endif
#ifndef BACKLOG /* if not 0, the stream never drains: this many kernels are always unfinished */
#define BACKLOG 0
#endif
#ifndef SPIN /* the last kernel spins until all the others are seen to have ended */
#define SPIN 0
#endif

#include "violations.pml"

/* Kernels count from 1. An event holds the last kernel before its latest record. */
byte enqueued, completed, seen_to_end;
byte events[2];

/* struct plain_stream */
byte marks[2], marks_made, marks_passed, recording;
bool open;

/* With a backlog, the poller catches up before each launch, as it would sooner or later. */
#define may_launch (enqueued == _pid && (!BACKLOG || timeout))
#define kernel (_pid + 1)

/* cuda_mark_plain, and then the ledger's wait for that mark. */
active [LAUNCHES] proctype launch()
{
    bool index;
    byte mark;
    atomic { may_launch -> enqueued++ }
    d_step { recording++; index = open }
    events[index] = enqueued;
    d_step { recording--; marks_made++; marks[index] = marks_made; mark = marks_made; index = 0 }
    if
    :: d_step {
        mark <= marks_passed ->
        forbid(ended_early, kernel > completed);
        mark = 0;
        seen_to_end++
    }
#if BACKLOG
    /* The last kernels never end, and the marks may be as many again behind the device. */
    :: atomic {
        enqueued == LAUNCHES && timeout ->
        forbid(livelock, kernel + 2 * BACKLOG <= LAUNCHES)
    }
#endif
    fi
}

#define is_spinning (SPIN && completed + 1 == LAUNCHES && seen_to_end < completed)

active proctype device()
{
end:
    do
    :: d_step { completed + BACKLOG < enqueued && !is_spinning -> completed++ }
    od
}

#define closed_is_passed (marks[!open] <= marks_passed)
#define event_to_ask (closed_is_passed -> open : !open)

#ifdef BUG_SWAP_DURING_RECORD
#define may_swap closed_is_passed
#elif defined BUG_SWAP_BEFORE_PASSING
#define may_swap (!recording && marks[open] > marks[!open])
#elif defined BUG_ONE_EVENT
#define may_swap false
#else
#define may_swap (closed_is_passed && !recording)
#endif

/* A poll that would change nothing is left out, so that a search can tell when all is stuck. */
#define is_worth_polling (marks_passed < marks_made && \
                          (may_swap || events[event_to_ask] <= completed))

#ifdef BUG_MARK_READ_AFTER_QUERY
#define mark_asked_for marks[index]
#else
#define mark_asked_for mark
#endif

/* poll_event */
active [POLLERS] proctype poller()
{
    bool index, is_ready;
    byte mark;
end:
    do
    :: d_step {
            is_worth_polling ->
            index = event_to_ask;
            mark = marks[index];
            when(may_swap, open = !open)
        }
        is_ready = events[index] <= completed;
        d_step {
            when(is_ready && mark_asked_for > marks_passed, marks_passed = mark_asked_for);
            index = 0;
            mark = 0;
            is_ready = false
        }
    od
}
