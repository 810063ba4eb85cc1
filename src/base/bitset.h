/* A set of small integers that is quick to walk in order. */
#ifndef BASE_BITSET_H
#define BASE_BITSET_H

#include "base/util.h"

struct bitset {
    uint64_t *words;
    uint32_t capacity, count;
    uint32_t low, high; /* every member is in [low, high) */
};

#define BITSET_WORDS(capacity) ((capacity) / 64 + 1)

/* In so many zeroed words, which stay the caller's. */
static inline struct bitset bitset_empty(uint64_t *words, uint32_t capacity)
{
    return (struct bitset){words, capacity, .low = capacity};
}

int bitset_init(struct bitset *set, uint32_t capacity);
void bitset_destroy(struct bitset *set);

bool bitset_has(const struct bitset *set, uint32_t member);
void bitset_add(struct bitset *set, uint32_t member);
void bitset_remove(struct bitset *set, uint32_t member);
/* Removes the first member, if there is one. */
bool bitset_take(struct bitset *set, uint32_t *member);

/* The first member, or non-member, from `from` on. The capacity if there is none. */
uint32_t bitset_next(const struct bitset *set, uint32_t from);
uint32_t bitset_next_absent(const struct bitset *set, uint32_t from);

#endif
