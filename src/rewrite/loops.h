/*
 * Finds the quiet loops of a function: those in which a thread cannot wait for anyone, because they
 * only compute, branch and make accesses without an ordering. There a thread may hold a grant from
 * one round to the next, as a hand-written kernel holds a span.
 */
#ifndef REWRITE_LOOPS_H
#define REWRITE_LOOPS_H

#include "rewrite/statements.h"

#define LOOP_LABELS 32

/* Loops that are nested, or follow each other with only quiet code between, count as one. */
struct loops {
    struct body_reader reader; /* it runs ahead of the caller's */
    bool has_ended;
    const char *start, *end; /* the next loop's first label and last branch */
    struct text labels[LOOP_LABELS];
    unsigned label_count;
};

/* Whether a quiet loop goes on after the statement. Ask in the order of the text. */
bool loops_go_on(struct loops *loops, const struct statement *statement);
/* Whether a statement in the loop is a branch to somewhere else. */
bool loops_branches_out(const struct loops *loops, const struct statement *statement);

#endif
