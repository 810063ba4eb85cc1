/* Which units of the spill file are taken. First fit keeps the file short and neighbours close. */
#ifndef STORE_EXTENTS_H
#define STORE_EXTENTS_H

#include "base/bitset.h"

#define EXTENTS_MAX_UNITS 16 /* in one extent */
#define EXTENTS_NONE UINT32_MAX

struct extents {
    struct bitset taken;
    struct bitset full_words; /* of `taken`, for a search to skip */
    uint32_t end;             /* of the last extent */
    /* No gap of the index's length starts before this. */
    uint32_t search_from[EXTENTS_MAX_UNITS + 1];
};

int extents_init(struct extents *extents, uint32_t most);
void extents_destroy(struct extents *extents);

/* Gives the first unit, or EXTENTS_NONE. */
uint32_t extents_take(struct extents *extents, uint32_t units);
void extents_give_back(struct extents *extents, uint32_t first, uint32_t units);

#endif
