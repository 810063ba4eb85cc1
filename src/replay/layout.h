/*
 * Where a text's sparse block numbers lie in a small arena. Every 2 MiB chunk that the text touches
 * is there whole, and each run of neighbouring chunks is one allocation. So blocks are neighbours,
 * and aligned, exactly where their numbers are.
 */
#ifndef REPLAY_LAYOUT_H
#define REPLAY_LAYOUT_H

#include "base/util.h"

#include <ferry/policy.h>

struct layout {
    uint32_t width;       /* of a chunk, in blocks */
    struct chunk *chunks; /* a hash table, at most half full */
    size_t count, capacity;

    /* Once it is finished. A block that belongs to nothing follows each allocation. */
    uint32_t blocks, allocations;
    ferry_block *allocation_ends;
};

struct layout layout_empty(size_t block_size);
void layout_destroy(struct layout *layout);

int layout_add(struct layout *layout, const uint64_t *numbers, size_t count);
/* After at least one number. Without prefetching, a lone block needs no more of its chunk. */
int layout_finish(struct layout *layout, bool prefetching);

/* FERRY_NO_BLOCK if the number was not added. */
ferry_block layout_block(const struct layout *layout, uint64_t number);

#endif
