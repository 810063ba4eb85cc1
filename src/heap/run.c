#include "heap/run.h"

#include "base/error.h"
#include "base/size.h"
#include "heap/slab.h"

#include <errno.h>
#include <stdlib.h>

/* Headroom is this share of a run, so its moves copy at most five times its final size. */
#define HEADROOM_DIVISOR 4

static size_t bookkeeping_bytes(const struct heap *heap, const struct run *run)
{
    return sizeof *run + slab_bookkeeping_bytes(run->slab) +
           (run_is_cached(run) ? heap->block_size / CACHE_GRAIN : 0);
}

static size_t blocks_for(const struct heap *heap, size_t size)
{
    return (size - 1) / heap->block_size + 1;
}

void run_own(struct heap *heap, ferry_block first, ferry_block end, struct run *run)
{
    for (ferry_block id = first; id < end; id++)
        heap->owners[id] = run;
    for (ferry_block id = first; run && heap->vacant.count && id < end; id++)
        bitset_remove(&heap->vacant, id);
}

void run_vacate(struct heap *heap, ferry_block first, ferry_block end)
{
    for (ferry_block id = first; id < end; id++)
        bitset_add(&heap->vacant, id);
}

/* Launches pin everything below the top, so it leaves out the last run's headroom. */
static void update_top(struct heap *heap)
{
    heap->top = heap->gaps.tail ? heap->owners[heap->gaps.tail - 1]->end : 0;
}

/* ---- Headroom ---- */

static void drop_headroom(struct heap *heap, struct run *run)
{
    if (run->limit == run->end)
        return;
    run_unlink(&heap->with_headroom, run);
    heap->owners[run->limit - 1] = NULL;
    gaps_give_back(&heap->gaps, run->end, run->limit);
    run->limit = run->end;
    update_top(heap);
}

/* First fit, which keeps the used part of the arena, and so pinned memory, compact. */
static bool place(struct heap *heap, struct run *run, size_t alignment, size_t headroom)
{
    const size_t count = blocks_for(heap, run->size);
    run->first =
        gaps_take(&heap->gaps, count + headroom, MAX(alignment / heap->block_size, 1), heap->floor);
    if (run->first == NO_GAP)
        return false;
    run->end = run->first + (uint32_t)count;
    run->limit = run->end + (uint32_t)headroom;
    run_own(heap, run->first, run->end, run);
    heap->owners[run->limit - 1] = run;
    if (headroom)
        run_link(&heap->with_headroom, run);
    update_top(heap);
    return true;
}

static bool find_room(struct heap *heap, struct run *run, size_t alignment, bool growing)
{
    if (place(heap, run, alignment, growing ? blocks_for(heap, run->size) / HEADROOM_DIVISOR : 0) ||
        place(heap, run, alignment, 0))
        return true;
    while (heap->with_headroom)
        drop_headroom(heap, heap->with_headroom);
    return place(heap, run, alignment, 0);
}

/* ---- A run's life ---- */

struct run *run_create(struct heap *heap, size_t size, size_t alignment, struct slab *slab,
                       unsigned flags)
{
    struct run *run = malloc(sizeof *run);
    if (!run) {
        error_no_memory();
        return NULL;
    }
    *run = (struct run){.size = size, .slab = slab, .zeroed = flags & HEAP_ZEROED};
    if (!find_room(heap, run, alignment, flags & HEAP_GROWING)) {
        error_set(
            ENOMEM, "cannot allocate %s: it does not fit in what is left of the %s arena",
            size_format(size).text,
            size_format(MIN(heap->gaps.capacity, heap->gaps.allowance) * heap->block_size).text);
        free(run);
        return NULL;
    }

    heap->bookkeeping_bytes += bookkeeping_bytes(heap, run);
    enum sharing sharing = slab ? SHARING_OBJECTS : SHARING_NONE;
    if (slab && slab->size_class < CACHE_FLAG_CLASSES && !heap->flags[slab->size_class]) {
        heap->flags[slab->size_class] = run;
        run->has_flags = true;
        sharing = SHARING_FLAGS;
    }
    heap->port.adopt(heap->port.context, (struct adoption){.first = run->first,
                                                           .end = run->end,
                                                           .sharing = sharing,
                                                           .zeroed = run->zeroed});
    return run;
}

static bool grow(struct heap *heap, struct run *run, size_t count)
{
    const size_t room = run->limit - run->first;
    if (count > room && !gaps_take_at(&heap->gaps, run->limit, count - room))
        return false;
    if (count >= room && run->limit > run->end)
        run_unlink(&heap->with_headroom, run);
    const ferry_block old_end = run->end;
    run->end = run->first + (uint32_t)count;
    run->limit = MAX(run->limit, run->end);
    run_own(heap, old_end, run->end, run);
    update_top(heap);
    heap->port.adopt(heap->port.context,
                     (struct adoption){.first = old_end, .end = run->end, .extends = true});
    return true;
}

/* Kernels may still be using the blocks that go, so those retire as a run of their own. */
static bool shrink(struct heap *heap, struct run *run, size_t count)
{
    struct run *rest = malloc(sizeof *rest);
    if (!rest)
        return false;
    drop_headroom(heap, run);
    *rest = (struct run){.first = run->first + (uint32_t)count, .end = run->end, .limit = run->end};
    run->end = run->limit = rest->first;
    run_own(heap, rest->first, rest->end, rest);
    heap->bookkeeping_bytes += bookkeeping_bytes(heap, rest);
    run_retire(heap, rest);
    return true;
}

bool run_resize(struct heap *heap, struct run *run, size_t size)
{
    const size_t count = blocks_for(heap, size);
    const size_t old_count = run->end - run->first;
    if ((count > old_count && !grow(heap, run, count)) ||
        (count < old_count && !shrink(heap, run, count)))
        return false;
    run->size = size;
    return true;
}

void run_retire(struct heap *heap, struct run *run)
{
    drop_headroom(heap, run);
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
    drop_headroom(heap, run);
    run_own(heap, run->first, run->end, NULL);
    if (run->is_committed)
        run_vacate(heap, run->first, run->end);
    else
        gaps_give_back(&heap->gaps, run->first, run->end);
    update_top(heap);
    heap->bookkeeping_bytes -= bookkeeping_bytes(heap, run);
    if (run_is_cached(run))
        caches_forget(&heap->caches, run->first * heap->block_size, run->end * heap->block_size);
    slab_destroy(run->slab);
    free(run);
}
