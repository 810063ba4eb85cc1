#include "interposer/map.h"

#include <stdlib.h>

struct map_node {
    struct map_node *next;
    const void *key;
    uintptr_t value;
};

/* The link that leads to the key, or the empty one at the end of its chain. */
static struct map_node **find(const struct map *map, const void *key)
{
    const uint64_t hash = (uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    struct map_node **link = &map->buckets[hash & (map->bucket_count - 1)];
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static bool grow(struct map *map)
{
    struct map larger = {.bucket_count = MAX(64, 2 * map->bucket_count), .count = map->count};
    larger.buckets = calloc(larger.bucket_count, sizeof *larger.buckets);
    if (!larger.buckets)
        return false;
    for (size_t index = 0; index < map->bucket_count; index++)
        for (struct map_node *node = map->buckets[index], *next; node; node = next) {
            next = node->next;
            node->next = NULL;
            *find(&larger, node->key) = node;
        }
    free(map->buckets);
    *map = larger;
    return true;
}

uintptr_t map_get(const struct map *map, const void *key)
{
    const struct map_node *node = map->count ? *find(map, key) : NULL;
    return node ? node->value : 0;
}

bool map_put(struct map *map, const void *key, uintptr_t value)
{
    if (map->count == map->bucket_count && !map_get(map, key) && !grow(map))
        return false;
    struct map_node **link = find(map, key);
    if (!*link) {
        *link = calloc(1, sizeof **link);
        if (!*link)
            return false;
        map->count++;
    }
    (*link)->key = key;
    (*link)->value = value;
    return true;
}

uintptr_t map_remove(struct map *map, const void *key)
{
    struct map_node **link = map->count ? find(map, key) : NULL;
    if (!link || !*link)
        return 0;
    struct map_node *node = *link;
    const uintptr_t value = node->value;
    *link = node->next;
    map->count--;
    free(node);
    return value;
}

void map_remove_if(struct map *map, bool (*doomed)(uintptr_t value, void *data), void *data)
{
    for (size_t index = 0; index < map->bucket_count; index++)
        for (struct map_node *node = map->buckets[index], *next; node; node = next) {
            next = node->next;
            if (doomed(node->value, data))
                map_remove(map, node->key);
        }
}

void map_clear(struct map *map, void (*release)(void *))
{
    for (size_t index = 0; index < map->bucket_count; index++)
        for (struct map_node *node = map->buckets[index], *next; node; node = next) {
            next = node->next;
            if (release)
                release((void *)node->value);
            free(node);
        }
    free(map->buckets);
    *map = (struct map){0};
}
