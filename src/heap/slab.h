/* Size classes, and the cells of one slab. A cell has room for one object. */
#ifndef HEAP_SLAB_H
#define HEAP_SLAB_H

#include "base/util.h"

struct slab {
    unsigned size_class;
    uint32_t cells, taken;
    uint32_t first_word_with_room;
    uint64_t *freed; /* taken cells that wait for a launch to end; made when first needed */
    uint64_t taken_bits[];
};

/* The smallest class whose objects have this size and alignment. */
unsigned slab_class(size_t size, size_t alignment);
size_t slab_class_size(unsigned size_class);

struct slab *slab_create(unsigned size_class, size_t block_size);
void slab_destroy(struct slab *slab);
size_t slab_bookkeeping_bytes(const struct slab *slab);

static inline bool slab_is_full(const struct slab *slab)
{
    return slab->taken == slab->cells;
}

/* The slab, which lies at `start`, must have room for them all. The lowest offset comes last. */
void slab_take(struct slab *slab, uint32_t count, size_t start, size_t *offsets);
bool slab_is_live(const struct slab *slab, uint32_t cell);
/* The cell is no longer live, but stays taken. */
bool slab_mark_freed(struct slab *slab, uint32_t cell);

static inline uint64_t slab_bit(uint32_t cell)
{
    return UINT64_C(1) << cell % 64;
}

static inline void slab_give_back(struct slab *slab, uint32_t cell)
{
    if (slab->freed)
        slab->freed[cell / 64] &= ~slab_bit(cell);
    slab->taken_bits[cell / 64] &= ~slab_bit(cell);
    slab->first_word_with_room = MIN(slab->first_word_with_room, cell / 64);
    slab->taken--;
}

#endif
