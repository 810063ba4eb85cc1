/*
 * Plain work on more memory than the device and the pinned pool can hold between them. On the
 * promise of FERRY_TRUST_ARGUMENTS, a launch *needs* only what its arguments lead to. Any other
 * block may be *shelved*: it is on the host with no mapping, so a kernel that breaks the promise
 * faults. This part finds what a launch needs, and stands in for the plain policy.
 *
 * A launch needs whole allocations if they fit. If they do not, it goes without the *loads* in them
 * that no argument points into. A load is a range that one copy from the host has filled.
 *
 * Offsets are in the arena. Every call needs the runtime's lock.
 */
#ifndef SHELF_SHELF_H
#define SHELF_SHELF_H

#include "base/arrays.h"
#include "work/ledger.h"

struct shelf {
    struct shelf_record *records; /* by block */
    size_t block_size;
    struct bitset needed;
    uint64_t now; /* counts launches and library calls */
    uint32_t ranks_given;
};

/* A launch's arguments, and where the arena starts. */
struct shelf_arguments {
    const char *bytes;
    size_t size;
    uintptr_t base;
};

void shelf_init(struct shelf *shelf, struct arrays *arrays, uint32_t blocks, size_t block_size);
void shelf_note_load(struct shelf *shelf, size_t start, size_t end);
/* Does nothing without shelf_init. */
void shelf_note_free(struct shelf *shelf, ferry_block id);

/* Each sets `needed`. `room` is how many blocks can be mapped at once. */
void shelf_need_arguments(struct shelf *shelf, const ferry_pager *pager,
                          const struct shelf_arguments *arguments, uint32_t room);
void shelf_need_ranges(struct shelf *shelf, const struct reach *ranges, size_t count);

/* As a policy's place_plain and place_operands. No block from `end` on is allocated. */
void shelf_place(struct shelf *shelf, const ferry_pager *pager, ferry_block end);
void shelf_place_operands(struct shelf *shelf, const ferry_pager *pager, ferry_block end,
                          const ferry_operand *operands, size_t count);

#endif
