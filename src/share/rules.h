/*
 * How a shared budget is divided. Nobody is in charge: every member applies these rules to the same
 * board, and so comes to the same answer. They use no threads, clock or system calls.
 */
#ifndef SHARE_RULES_H
#define SHARE_RULES_H

#include "share/board.h"

#define LONGEST_TURN_NS (10 * SECOND)

struct allotment {
    size_t due;  /* the others make room for this much */
    size_t most; /* it may keep or take this much, since nobody else needs it */
    bool runs;   /* it is busy, and need not wait for a turn */
};

/* The least of the capacities that the members have found. */
size_t rules_capacity(const struct board *board, uint64_t now);
/* Whether the members, idle ones too, do not fit together, so that handovers are to be expected. */
bool rules_is_crowded(const struct board *board, uint64_t now);
/* How many members are busy if they do not fit together, or else 0. */
unsigned rules_contenders(const struct board *board, uint64_t now);

/*
 * A stuck member keeps its stake. Busy ones are served next, and idle ones keep what is left, the
 * most recently active first. Under turns, the oldest ticket runs, with any others that fit beside
 * it. Under shares all run, and those that want more than an equal part get equal parts.
 */
void rules_allot(const struct board *board, enum division division, uint64_t now,
                 struct allotment allotments[MOST_MEMBERS]);

/*
 * The plan to follow while there are contenders. They start with turns, try shares now and then,
 * and keep to shares for as long as those get more work done.
 */
struct plan rules_plan(const struct board *board, uint64_t now);

/* Long enough that handovers take at most a fifth of the time. */
uint64_t rules_turn_length(unsigned contenders, uint64_t handover);

#endif
