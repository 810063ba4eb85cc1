/*
 * Reservations: addresses without memory, in which the program commits ranges of whole blocks.
 * Neighbouring committed blocks are one run, because an object may lie across them.
 */
#ifndef HEAP_RESERVATION_H
#define HEAP_RESERVATION_H

#include "heap/heap.h"

/* `alignment` is in blocks. Returns the first block, or NO_GAP. */
ferry_block reservation_create(struct heap *heap, size_t count, size_t alignment);
/* It must be empty. */
void reservation_destroy(struct heap *heap, ferry_block end);

/* Whether no block is committed, or still on its way back from that. */
bool reservation_is_empty(const struct heap *heap, ferry_block first, ferry_block end);
/* The range must be empty. */
int reservation_commit(struct heap *heap, ferry_block first, ferry_block end);
/* The range must be committed. Work that has begun may go on using it. */
int reservation_decommit(struct heap *heap, ferry_block first, ferry_block end);

#endif
