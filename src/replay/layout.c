#include "replay/layout.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>

#define CHUNK_BYTES (2 * MIB)
#define MOST_WIDTH 32
#define MOST_BLOCKS (UINT32_C(1) << 28)
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct chunk {
    uint64_t index;
    uint32_t touched; /* one bit for each block; 0 in a vacant entry */
    ferry_block base; /* plus a number's offset in the chunk, it gives the block */
};

struct layout layout_empty(size_t block_size)
{
    return (struct layout){.width = (uint32_t)clamp(CHUNK_BYTES / block_size, 1, MOST_WIDTH)};
}

void layout_destroy(struct layout *layout)
{
    free(layout->chunks);
    free(layout->allocation_ends);
}

/* The chunk's entry, or the vacant one where it belongs. */
static struct chunk *find(const struct layout *layout, uint64_t index)
{
    size_t at = index * GOLDEN_RATIO >> (64 - __builtin_ctzll(layout->capacity));
    while (layout->chunks[at].touched && layout->chunks[at].index != index)
        at = (at + 1) & (layout->capacity - 1);
    return &layout->chunks[at];
}

static int grow(struct layout *layout)
{
    struct layout grown = *layout;
    grown.capacity = MAX(2 * layout->capacity, 1024);
    if (!(grown.chunks = calloc(grown.capacity, sizeof *grown.chunks)))
        return error_no_memory();
    for (size_t at = 0; at < layout->capacity; at++)
        if (layout->chunks[at].touched)
            *find(&grown, layout->chunks[at].index) = layout->chunks[at];
    free(layout->chunks);
    layout->chunks = grown.chunks;
    layout->capacity = grown.capacity;
    return 0;
}

/* The width is a power of two, and a division would be the slowest step of a look-up. */
static uint64_t chunk_index(const struct layout *layout, uint64_t number)
{
    return number >> __builtin_ctz(layout->width);
}

static uint32_t chunk_offset(const struct layout *layout, uint64_t number)
{
    return (uint32_t)number & (layout->width - 1);
}

int layout_add(struct layout *layout, const uint64_t *numbers, size_t count)
{
    for (const uint64_t *number = numbers; number < numbers + count; number++) {
        if (2 * layout->count == layout->capacity && grow(layout))
            return -ENOMEM;
        struct chunk *chunk = find(layout, chunk_index(layout, *number));
        layout->count += !chunk->touched;
        chunk->index = chunk_index(layout, *number);
        chunk->touched |= 1U << chunk_offset(layout, *number);
    }
    return 0;
}

static int compare_indices(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static int place_chunks(struct layout *layout, const uint64_t *indices, bool prefetching)
{
    for (size_t at = 0; at < layout->count; at++) {
        struct chunk *chunk = find(layout, indices[at]);
        const bool is_first = !at || indices[at - 1] != indices[at] - 1;
        const bool is_last = at + 1 == layout->count || indices[at + 1] != indices[at] + 1;
        const bool trimmed = !prefetching && is_first && is_last && is_power_of_two(chunk->touched);
        chunk->base = layout->blocks - (trimmed ? (uint32_t)__builtin_ctz(chunk->touched) : 0);
        layout->blocks += trimmed ? 1 : layout->width;
        if (is_last)
            layout->allocation_ends[layout->allocations++] = layout->blocks++;
        if (layout->blocks > MOST_BLOCKS)
            return error_set(EFBIG, "the numbers and their neighbours come to over %u blocks",
                             MOST_BLOCKS);
    }
    return 0;
}

int layout_finish(struct layout *layout, bool prefetching)
{
    layout->allocation_ends = calloc(layout->count, sizeof *layout->allocation_ends);
    uint64_t *indices = layout->allocation_ends ? calloc(layout->count, sizeof *indices) : NULL;
    if (!indices)
        return error_no_memory();
    for (size_t at = 0, found = 0; at < layout->capacity; at++)
        if (layout->chunks[at].touched)
            indices[found++] = layout->chunks[at].index;
    qsort(indices, layout->count, sizeof *indices, compare_indices);
    const int error = place_chunks(layout, indices, prefetching);
    free(indices);
    return error;
}

ferry_block layout_block(const struct layout *layout, uint64_t number)
{
    const struct chunk *chunk = find(layout, chunk_index(layout, number));
    const uint32_t offset = chunk_offset(layout, number);
    return chunk->touched >> offset & 1 ? chunk->base + offset : FERRY_NO_BLOCK;
}
