/*
 * A run of instructions with no branch or barrier, in which accesses are gathered into batches.
 *
 * A check ends in a branch, and the assembler moves no load across that. With a check for each, a
 * thread would wait for its loads one by one. So independent accesses move up, with the code that
 * computes their addresses, and share one branch.
 */
#ifndef REWRITE_WINDOW_H
#define REWRITE_WINDOW_H

#include "rewrite/instructions.h"

#define WINDOW_STEPS 160
#define MOST_NAMES 12
#define BATCH_GROUPS 8
/* Less than a block, so that a group lies in two at most. */
#define GROUP_SPAN 8192

struct names {
    struct text all[MOST_NAMES];
    unsigned bits[MOST_NAMES]; /* as body_register_bits gives them; only in a checked step */
    unsigned count;
    uint64_t summary; /* a bit for each name's hash */
};

struct step {
    struct instruction instruction;
    struct names read, written;
    bool has_too_many_names;
    unsigned copied_bits;

    /* Batches have the odd numbers, and the code between them has the even ones. */
    unsigned phase;
    struct step *next_in_group;
};

/* Accesses near one base address, which share a look-up. They may run in any order. */
struct group {
    struct step *first;
    int64_t start, end; /* offsets from the base */
};

struct batch {
    struct group groups[BATCH_GROUPS];
    unsigned count;
    unsigned result_bits;
};

struct window {
    unsigned registers; /* that a thread has */
    struct step steps[WINDOW_STEPS];
    unsigned count;
    struct batch batches[WINDOW_STEPS]; /* that of phase p is at p / 2 */
    unsigned batch_count;
};

/* For the roles PURE, PRIVATE and CHECKED. The window must have room. */
void window_add(struct window *window, const struct instruction *instruction,
                const struct body_reader *reader);
/* Settles every step's phase. Steps of an even phase keep their order. */
void window_close(struct window *window);
void window_clear(struct window *window);

bool names_have(const struct names *names, struct text name);

#endif
