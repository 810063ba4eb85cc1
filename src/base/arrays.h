/* Zeroed arrays that are made together, checked once, and freed together. All zeros is none. */
#ifndef BASE_ARRAYS_H
#define BASE_ARRAYS_H

#include "base/bitset.h"

struct arrays {
    struct array *newest;
    int error; /* set once any could not be made */
};

/* NULL on failure. */
void *arrays_add(struct arrays *arrays, size_t count, size_t size);
/* An empty set, which needs no bitset_destroy. */
struct bitset arrays_add_bitset(struct arrays *arrays, uint32_t capacity);
void arrays_free(struct arrays *arrays);

#endif
