/* A thread-safe set of address ranges that do not overlap. A zeroed one is empty. */
#ifndef INTERPOSER_RANGES_H
#define INTERPOSER_RANGES_H

#include "base/util.h"

#include <stdatomic.h>

struct extent {
    uint64_t start;
    size_t size;
    void *value;
};

struct ranges {
    void *root;
    atomic_size_t bytes;
};

/* Fails only for lack of memory. */
bool ranges_add(struct ranges *ranges, struct extent extent);
/* Removes the range around the address, if there is one. */
void ranges_remove(struct ranges *ranges, uint64_t address);
void ranges_clear(struct ranges *ranges);
/* Any one range that overlaps this one. Its size is 0 if there is none. */
struct extent ranges_find(const struct ranges *ranges, uint64_t start, size_t size);

#endif
