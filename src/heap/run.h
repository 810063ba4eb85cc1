/* Runs of whole blocks: placing them in the arena, and taking them out again. */
#ifndef HEAP_RUN_H
#define HEAP_RUN_H

#include "heap/heap.h"
#include "heap/slab.h"

/* Whether its objects have states, and pass through the threads' caches. */
static inline bool run_is_cached(const struct run *run)
{
    return run->slab && run->slab->size_class < CACHE_CLASSES;
}

static inline void run_link(struct run **head, struct run *run)
{
    run->previous = NULL;
    run->next = *head;
    if (*head)
        (*head)->previous = run;
    *head = run;
}

static inline void run_unlink(struct run **head, struct run *run)
{
    *(run->previous ? &run->previous->next : head) = run->next;
    if (run->next)
        run->next->previous = run->previous;
}

/* `run` may be NULL. */
void run_own(struct heap *heap, ferry_block first, ferry_block end, struct run *run);
void run_vacate(struct heap *heap, ferry_block first, ferry_block end);

/* It owns the slab, if there is one. NULL on failure. */
struct run *run_create(struct heap *heap, size_t size, size_t alignment, struct slab *slab,
                       unsigned flags);
/* For a large allocation. Returns false, and changes nothing, if it would have to move. */
bool run_resize(struct heap *heap, struct run *run, size_t size);
/* Queues it in heap->freed, until the pager is done with its blocks. */
void run_retire(struct heap *heap, struct run *run);
void run_destroy(struct heap *heap, struct run *run);

#endif
