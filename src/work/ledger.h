/*
 * The ledger: all the work that may be using managed memory. Each checked launch, plain launch,
 * copy and host function has a number, a stream, what it may reach, and the mark that shows its
 * end.
 *
 *     ledger_begin --> OPEN -- ledger_submit --> ON ITS STREAM -- its mark is passed --> ENDED
 *
 * Plain work needs no lock: ledger_begin leaves it in a tray, and work_submit only writes to it.
 * All other calls need the runtime's lock, whose taker first catches up on those with
 * ledger_collect.
 */
#ifndef WORK_LEDGER_H
#define WORK_LEDGER_H

#include "base/util.h"

#include <ferry/policy.h>

#include <stdatomic.h>

enum work_kind {
    WORK_CHECKED,       /* reaches memory through the residency table */
    WORK_PLAIN,         /* a launch or copy that reaches it through the device's mappings */
    WORK_HOST_FUNCTION, /* reaches it as the CPU does */
    WORK_KINDS,
};

struct reach {
    ferry_block first, end;
    bool writes;
};

/* One stream's unfinished work, in order. */
struct timeline {
    _Atomic uint64_t marks_passed; /* set by whoever polls the device */
    struct work *oldest, *newest;
    struct timeline *next_busy;
};

struct work {
    enum work_kind kind;
    bool is_launch;   /* for the statistics: it is plain, has run, and is no part of other work */
    bool is_timed;    /* its thread is to wait for it, and tell the policy its time */
    bool is_promised; /* its ranges are the program's word, which may be wrong */
    uint8_t lessee;   /* the bit of its lease table, if it has one */
    uint64_t number;
    uint64_t launch;                 /* its number among the checked launches, if it is one */
    struct timeline *_Atomic stream; /* NULL while it is open */
    uint64_t mark;
    struct reach discards; /* empty, unless it is the kernel of ferry_discard */

    struct work *older, *newer; /* of its kind */
    struct work *outer;         /* while it is open: its thread's previous open work */
    struct work *next;          /* in the tray, among the open, and then on its stream */

    size_t range_count; /* 0 if it may read and write everything */
    struct reach ranges[];
};

struct ledger {
    /* These three need no lock. */
    struct work *_Atomic tray;
    _Atomic uint64_t begun;    /* no work so far will get a higher number */
    _Atomic uint64_t finished; /* all work up to this number has ended */

    uint64_t numbered;
    uint64_t launches, launches_finished; /* the same for checked launches alone */
    struct work *oldest[WORK_KINDS], *newest[WORK_KINDS];
    uint64_t plain_launches;
    struct work *open; /* the plain work that is */
    struct timeline *busy;
    struct timeline no_stream;

    /* How much unfinished plain work may reach everything, and each block by a range. */
    uint32_t reaching_all;
    uint32_t *reaching;
};

/* On failure, ledger_destroy is still due. */
int ledger_init(struct ledger *ledger, uint32_t blocks);
void ledger_destroy(struct ledger *ledger);

/* NULL on failure. Free it with `free`, unless ledger_begin has taken it over. */
struct work *work_create(enum work_kind kind, const struct reach *ranges, size_t range_count);
void ledger_begin(struct ledger *ledger, struct work *work);
/* The work ends when its stream has passed so many marks. &ledger->no_stream has passed 0. */
void work_submit(struct work *work, struct timeline *stream, uint64_t mark);

void ledger_collect(struct ledger *ledger);
/* As work_submit, for work that is not plain. */
void ledger_submit(struct ledger *ledger, struct work *work, struct timeline *stream,
                   uint64_t mark);
/* Removes one piece of work that has ended, for the caller to free. NULL if there is none. */
struct work *ledger_take_ended(struct ledger *ledger);

static inline bool ledger_has(const struct ledger *ledger, enum work_kind kind)
{
    return ledger->oldest[kind] != NULL;
}

/* Needs no lock. */
static inline bool ledger_is_empty(const struct ledger *ledger)
{
    const uint64_t begun = ledger->begun;
    return ledger->finished >= begun;
}

#endif
