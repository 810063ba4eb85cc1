/* What the random tests share: a seed, and managed memory beside a shadow copy of it. */
#ifndef SUPPORT_SHADOW_H
#define SUPPORT_SHADOW_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define WORD sizeof(uint32_t)

struct region {
    uint32_t *words, *shadow;
    size_t count;
    bool in_flight; /* the stream may be using it, so the CPU must not */
};

/* Part of a region. */
struct piece {
    struct region *region;
    uint32_t *words, *shadow;
    size_t count, size;
};

/* Leaves the number alone if there is no text. */
static inline bool read_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    if (text)
        *number = strtoull(text, &end, 0);
    return !text || (end != text && !*end);
}

static inline size_t below(uint64_t *random, size_t limit)
{
    *random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)((*random >> 32) * limit >> 32);
}

static inline struct piece piece_of(struct region *region, size_t first, size_t count)
{
    return (struct piece){region, region->words + first, region->shadow + first, count,
                          count * WORD};
}

static inline struct piece whole(struct region *region)
{
    return piece_of(region, 0, region->count);
}

static inline struct piece random_piece(uint64_t *random, struct region *region, size_t most)
{
    most = most < region->count ? most : region->count;
    const size_t count = below(random, 3) ? 1 + below(random, most) : most;
    return piece_of(region, below(random, region->count - count + 1), count);
}

/* Prints the first word that differs. */
static inline bool matches_shadow(const uint32_t *found, struct piece piece)
{
    for (size_t index = 0; index < piece.count; index++) {
        const uint32_t word = found[index];
        if (word != piece.shadow[index]) {
            (void)fprintf(stderr, "%p, word %zu of %zu, is %08x and not %08x\n",
                          (void *)&piece.words[index], index, piece.count, word,
                          piece.shadow[index]);
            return false;
        }
    }
    return true;
}

#endif
