#include "interposer/ranges.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

/* Ranges that overlap are equal. */
static int compare(const void *first, const void *second)
{
    const struct extent *one = first, *other = second;
    if (one->start < other->start)
        return other->start - one->start < one->size ? 0 : -1;
    return one->start - other->start < other->size ? 0 : 1;
}

static struct extent *find(const struct ranges *ranges, uint64_t start, size_t size)
{
    struct extent *const *node = tfind(&(struct extent){start, size, NULL}, &ranges->root, compare);
    return node ? *node : NULL;
}

bool ranges_add(struct ranges *ranges, struct extent extent)
{
    struct extent *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = extent;
    take_lock();
    const bool is_added = tsearch(copy, &ranges->root, compare);
    ranges->bytes += is_added ? extent.size : 0;
    drop_lock();
    if (!is_added)
        free(copy);
    return is_added; /* NOLINT(clang-analyzer-unix.Malloc): the tree holds it */
}

void ranges_remove(struct ranges *ranges, uint64_t address)
{
    take_lock();
    struct extent *extent = find(ranges, address, 1);
    if (extent) {
        tdelete(extent, &ranges->root, compare);
        ranges->bytes -= extent->size;
    }
    drop_lock();
    free(extent);
}

void ranges_clear(struct ranges *ranges)
{
    take_lock();
    tdestroy(ranges->root, free);
    ranges->root = NULL;
    ranges->bytes = 0;
    drop_lock();
}

struct extent ranges_find(const struct ranges *ranges, uint64_t start, size_t size)
{
    if (!ranges->bytes)
        return (struct extent){0};
    take_lock();
    const struct extent *node = find(ranges, start, size);
    const struct extent extent = node ? *node : (struct extent){0};
    drop_lock();
    return extent;
}
