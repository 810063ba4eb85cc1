#include "heap/slab.h"

#include <stdlib.h>

/* 64, 128 and 256, then two classes to each power of two: 512, 768, 1024, 1536 and so on. */
size_t slab_class_size(unsigned size_class)
{
    if (size_class < 3)
        return (size_t)64 << size_class;
    return (size_t)(size_class % 2 ? 512 : 768) << (size_class - 3) / 2;
}

unsigned slab_class(size_t size, size_t alignment)
{
    /* Starts from the last power of two below the size. */
    unsigned size_class =
        size <= 512 ? 0 : 3 + 2 * (63 - (unsigned)__builtin_clzll((size - 1) / 512));
    while (slab_class_size(size_class) < size || (slab_class_size(size_class) & (alignment - 1)))
        size_class++;
    return size_class;
}

static size_t bitmap_bytes(uint32_t cells)
{
    return round_up(cells, 64) / 8;
}

struct slab *slab_create(unsigned size_class, size_t block_size)
{
    const uint32_t cells = (uint32_t)(block_size / slab_class_size(size_class));
    struct slab *slab = calloc(1, sizeof *slab + bitmap_bytes(cells));
    if (slab) {
        slab->size_class = size_class;
        slab->cells = cells;
    }
    return slab;
}

void slab_destroy(struct slab *slab)
{
    if (slab)
        free(slab->freed);
    free(slab);
}

size_t slab_bookkeeping_bytes(const struct slab *slab)
{
    return slab ? sizeof *slab + bitmap_bytes(slab->cells) : 0;
}

void slab_take(struct slab *slab, uint32_t count, size_t start, size_t *offsets)
{
    const size_t size = slab_class_size(slab->size_class);
    slab->taken += count;
    while (count) {
        const uint32_t word = slab->first_word_with_room;
        uint64_t room = ~slab->taken_bits[word];
        for (; room && count; room &= room - 1)
            offsets[--count] = start + (word * 64 + (uint32_t)__builtin_ctzll(room)) * size;
        slab->taken_bits[word] = ~room;
        slab->first_word_with_room += !room;
    }
}

bool slab_is_live(const struct slab *slab, uint32_t cell)
{
    return cell < slab->cells && (slab->taken_bits[cell / 64] & slab_bit(cell)) &&
           !(slab->freed && (slab->freed[cell / 64] & slab_bit(cell)));
}

bool slab_mark_freed(struct slab *slab, uint32_t cell)
{
    if (!slab->freed)
        slab->freed = calloc(1, bitmap_bytes(slab->cells));
    if (slab->freed)
        slab->freed[cell / 64] |= slab_bit(cell);
    return slab->freed != NULL;
}
