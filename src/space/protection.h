/* The CPU's access to blocks. Changes to neighbours are gathered into one call. */
#ifndef SPACE_PROTECTION_H
#define SPACE_PROTECTION_H

#include <ferry/policy.h>

struct space;

struct protection_port {
    /* Gives the CPU `access` (0 or a ferry_access) to blocks. */
    int (*protect)(void *context, ferry_block first, uint32_t count, unsigned access);
    /* Points a pooled block's addresses at a slot, or at none, and closes them to the CPU. */
    int (*map)(void *context, ferry_block id, uint32_t slot);
    void *context;
};

struct protection {
    struct protection_port port;
    /* A run of changes that has not been applied yet. */
    ferry_block first;
    uint32_t count;
    unsigned access;

    uint32_t edges;      /* between neighbours whose access differs */
    uint32_t held_edges; /* those that were left when everything else was last closed */
    bool failed;         /* the CPU may have more access than is recorded */
    ferry_block closing_first, closing_end; /* recorded as closed, but perhaps not closed yet */
};

void protection_set(struct space *space, ferry_block id, unsigned access);
void protection_apply(struct space *space);

/* Another thread closes the blocks between these calls, before any later protect call acts. */
void protection_begin_closing(struct space *space, ferry_block first, ferry_block end);
void protection_end_closing(struct space *space, bool closed);

#endif
