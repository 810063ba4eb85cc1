#include "base/bitset.h"

#include "base/error.h"

#include <stdlib.h>

static uint64_t bit(uint32_t member)
{
    return UINT64_C(1) << member % 64;
}

int bitset_init(struct bitset *set, uint32_t capacity)
{
    *set = bitset_empty(calloc(BITSET_WORDS(capacity), sizeof(uint64_t)), capacity);
    return set->words ? 0 : error_no_memory();
}

void bitset_destroy(struct bitset *set)
{
    free(set->words);
    set->words = NULL;
}

bool bitset_has(const struct bitset *set, uint32_t member)
{
    return set->words[member / 64] & bit(member);
}

void bitset_add(struct bitset *set, uint32_t member)
{
    set->count += !bitset_has(set, member);
    set->words[member / 64] |= bit(member);
    set->low = MIN(set->low, member);
    set->high = MAX(set->high, member + 1);
}

void bitset_remove(struct bitset *set, uint32_t member)
{
    set->count -= bitset_has(set, member);
    set->words[member / 64] &= ~bit(member);
    /* Or the bounds would come to span everything, and every walk would cross that. */
    set->low += member == set->low;
    if (set->count)
        return;
    set->low = set->capacity;
    set->high = 0;
}

static uint32_t find(const struct bitset *set, uint32_t from, uint32_t end, uint64_t invert)
{
    for (; from < end; from = from / 64 * 64 + 64) {
        const uint64_t word = (set->words[from / 64] ^ invert) >> from % 64;
        if (word)
            return MIN(from + (uint32_t)__builtin_ctzll(word), set->capacity);
    }
    return set->capacity;
}

uint32_t bitset_next(const struct bitset *set, uint32_t from)
{
    if (from <= set->low && set->count && bitset_has(set, set->low))
        return set->low;
    return find(set, MAX(from, set->low), set->high, 0);
}

bool bitset_take(struct bitset *set, uint32_t *member)
{
    if (!set->count)
        return false;
    set->low = *member = bitset_next(set, 0);
    bitset_remove(set, *member);
    return true;
}

uint32_t bitset_next_absent(const struct bitset *set, uint32_t from)
{
    return find(set, from, set->capacity, UINT64_MAX);
}
