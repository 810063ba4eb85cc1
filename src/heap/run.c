#include "heap/run.h"

#include "base/error.h"
#include "base/size.h"
#include "heap/slab.h"

#include <errno.h>
#include <stdlib.h>

static size_t bookkeeping_bytes(const struct heap *heap, const struct run *run)
{
    return sizeof *run + slab_bookkeeping_bytes(run->slab) +
           (run_is_cached(run) ? heap->block_size / CACHE_GRAIN : 0);
}

/* First fit, which keeps the used part of the arena, and so pinned memory, compact. */
static ferry_block find_room(struct heap *heap, size_t count, size_t alignment)
{
    const size_t capacity = heap->used.capacity;
    heap->lowest_free = bitset_next_absent(&heap->used, heap->lowest_free);
    for (size_t first = MAX(heap->lowest_free, heap->floor);;) {
        first = (round_up(heap->base + first * heap->block_size, alignment) - heap->base) /
                heap->block_size;
        if (first > capacity || count > capacity - first)
            return FERRY_NO_BLOCK;
        const ferry_block obstacle = bitset_next(&heap->used, (uint32_t)first);
        if (obstacle >= first + count)
            return (ferry_block)first;
        first = bitset_next_absent(&heap->used, obstacle);
    }
}

struct run *run_create(struct heap *heap, size_t size, size_t alignment, struct slab *slab,
                       bool zeroed)
{
    const size_t count = (size - 1) / heap->block_size + 1;
    const ferry_block first = find_room(heap, count, alignment);
    if (first == FERRY_NO_BLOCK) {
        error_set(ENOMEM, "cannot allocate %s: it does not fit in what is left of the %s arena",
                  size_format(size).text, size_format(heap->used.capacity * heap->block_size).text);
        return NULL;
    }
    struct run *run = malloc(sizeof *run);
    if (!run) {
        error_no_memory();
        return NULL;
    }

    *run = (struct run){.first = first, .end = first + (uint32_t)count, .size = size, .slab = slab};
    ferry_block id = first;
    do {
        heap->owners[id] = run;
        bitset_add(&heap->used, id);
    } while (++id < run->end);
    heap->top = MAX(heap->top, run->end);
    heap->bookkeeping_bytes += bookkeeping_bytes(heap, run);
    enum sharing sharing = slab ? SHARING_OBJECTS : SHARING_NONE;
    if (slab && slab->size_class < CACHE_FLAG_CLASSES && !heap->flags[slab->size_class]) {
        heap->flags[slab->size_class] = run;
        run->has_flags = true;
        sharing = SHARING_FLAGS;
    }
    heap->port.adopt(heap->port.context, first, run->end, sharing, zeroed);
    return run;
}

void run_retire(struct heap *heap, struct run *run)
{
    run->freed = true;
    run->next = NULL;
    *(heap->freed ? &heap->last_freed->next : &heap->freed) = run;
    heap->last_freed = run;
    run->retirement.first = run->first;
    run->retirement.end = run->end;
    heap->port.retire(heap->port.context, &run->retirement);
}

void run_destroy(struct heap *heap, struct run *run)
{
    for (ferry_block id = run->first; id < run->end; id++) {
        heap->owners[id] = NULL;
        bitset_remove(&heap->used, id);
    }
    ferry_block top = heap->top;
    while (top && !heap->owners[top - 1])
        top--;
    heap->top = top;
    heap->lowest_free = MIN(heap->lowest_free, run->first);
    heap->bookkeeping_bytes -= bookkeeping_bytes(heap, run);
    if (run_is_cached(run))
        caches_forget(&heap->caches, run->first * heap->block_size, run->end * heap->block_size);
    slab_destroy(run->slab);
    free(run);
}
