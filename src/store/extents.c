#include "store/extents.h"

#define WORD_BITS 64

int extents_init(struct extents *extents, uint32_t most)
{
    /* Enough even if each extent follows a gap that is just too short. */
    const uint64_t wanted = ((uint64_t)most + 1) * 2 * EXTENTS_MAX_UNITS;
    const uint32_t units = (uint32_t)round_up(MIN(wanted, INT32_MAX), WORD_BITS);
    *extents = (struct extents){0};
    const int error = bitset_init(&extents->taken, units);
    return error ? error : bitset_init(&extents->full_words, units / WORD_BITS);
}

void extents_destroy(struct extents *extents)
{
    bitset_destroy(&extents->taken);
    bitset_destroy(&extents->full_words);
}

static uint32_t find_gap(const struct extents *extents, uint32_t units)
{
    uint32_t gap = 0;
    for (uint32_t unit = extents->search_from[units]; unit < extents->taken.capacity; unit++) {
        if (bitset_has(&extents->full_words, unit / WORD_BITS))
            unit = bitset_next_absent(&extents->full_words, unit / WORD_BITS) * WORD_BITS - 1;
        gap = bitset_has(&extents->taken, unit) ? 0 : gap + 1;
        if (gap == units)
            return unit + 1 - units;
    }
    return EXTENTS_NONE;
}

uint32_t extents_take(struct extents *extents, uint32_t units)
{
    const uint32_t first = find_gap(extents, units);
    if (first == EXTENTS_NONE)
        return first;
    for (uint32_t unit = first; unit < first + units; unit++) {
        bitset_add(&extents->taken, unit);
        if (extents->taken.words[unit / WORD_BITS] == UINT64_MAX)
            bitset_add(&extents->full_words, unit / WORD_BITS);
    }
    extents->search_from[units] = first + units;
    extents->end = MAX(extents->end, first + units);
    return first;
}

void extents_give_back(struct extents *extents, uint32_t first, uint32_t units)
{
    for (uint32_t unit = first; unit < first + units; unit++) {
        bitset_remove(&extents->taken, unit);
        bitset_remove(&extents->full_words, unit / WORD_BITS);
    }
    for (uint32_t length = 1; length <= EXTENTS_MAX_UNITS; length++)
        extents->search_from[length] =
            MIN(extents->search_from[length], first - MIN(first, length - 1));
    while (extents->end && !bitset_has(&extents->taken, extents->end - 1))
        extents->end--;
}
