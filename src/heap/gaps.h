/*
 * The arena's free blocks: a tail that runs to the end, and gaps before it. Every call takes time
 * in the logarithm of the arena's size, however many gaps there are.
 */
#ifndef HEAP_GAPS_H
#define HEAP_GAPS_H

#include "base/util.h"

#define NO_GAP UINT32_MAX

struct gaps {
    uint32_t capacity, tail;
    size_t allowance; /* the tail does not pass this either; the owner may change it */
    size_t origin;    /* block 0's address, in blocks; alignment counts from address 0 */
    size_t leaves;    /* the capacity, rounded up to a power of two */
    /*
     * A binary tree for each alignment, with a leaf for each aligned block. The first such block of
     * a gap holds the length from there to the gap's end, and a node holds its longer child's.
     */
    uint32_t *trees;
    uint32_t *length_before; /* for each block: of the gap that ends there, or 0 */
};

/* On failure, gaps_destroy is still due. */
int gaps_init(struct gaps *gaps, uint32_t capacity, size_t origin);
void gaps_destroy(struct gaps *gaps);

/*
 * Takes the lowest `count` free blocks in a row that have the alignment, a power of two in blocks.
 * With a `floor` it looks only in the tail, from there on. Returns the first of them, or NO_GAP.
 */
uint32_t gaps_take(struct gaps *gaps, size_t count, size_t alignment, uint32_t floor);
/* Takes the `count` blocks from `first` on, if they are free. The block before them is taken. */
bool gaps_take_at(struct gaps *gaps, uint32_t first, size_t count);
void gaps_give_back(struct gaps *gaps, uint32_t first, uint32_t end);

#endif
