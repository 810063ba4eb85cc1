/*
 * While a batch takes turns, its operands wait in local memory. Otherwise they would be live across
 * a call, and a kernel that is short of registers would spill them on every hit too.
 */
#ifndef REWRITE_STASH_H
#define REWRITE_STASH_H

#include "rewrite/writer.h"

#define STASH_SLOTS 32

struct stash {
    struct slot {
        struct text name;
        unsigned bits;
    } slots[STASH_SLOTS];
    unsigned count;
};

/* Comes in a twin's prologue. */
void stash_write_declaration(struct writer *writer);
/* Chooses the registers, and stores those that have a value. */
void stash_open(struct writer *writer, struct stash *stash, const struct batch *batch);
/* These two pass over registers that have no slot. */
void stash_load(struct writer *writer, const struct stash *stash, const struct names *names);
void stash_store(struct writer *writer, const struct stash *stash, const struct names *names);
/* Loads them all. */
void stash_close(struct writer *writer, const struct stash *stash);

#endif
