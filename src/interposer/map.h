/* A hash table from pointers to nonzero words. A zeroed one is empty. The caller locks. */
#ifndef INTERPOSER_MAP_H
#define INTERPOSER_MAP_H

#include "base/util.h"

struct map {
    struct map_node **buckets;
    size_t bucket_count;
    size_t count;
};

/* 0 if the key is absent. */
uintptr_t map_get(const struct map *map, const void *key);
/* Replaces any earlier value. Fails only for lack of memory, and only for a new key. */
bool map_put(struct map *map, const void *key, uintptr_t value);
uintptr_t map_remove(struct map *map, const void *key);
/* Removes the entries of which `doomed` says so. It may release their values. */
void map_remove_if(struct map *map, bool (*doomed)(uintptr_t value, void *data), void *data);
/* Passes each value to `release`, unless that is NULL. */
void map_clear(struct map *map, void (*release)(void *));

#endif
