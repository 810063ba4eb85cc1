#include "heap/heap.h"

#include "base/error.h"
#include "heap/run.h"
#include "heap/slab.h"

#include <errno.h>
#include <stdlib.h>

#define BIN_SAMPLES 8

static void give_back_objects(void *context, const size_t *offsets, size_t count);

int heap_init(struct heap *heap, uintptr_t base, size_t block_size, uint32_t blocks,
              struct heap_port port)
{
    *heap = (struct heap){.port = port, .block_size = block_size};
    heap->caches = (struct caches){
        .view = {base, blocks * block_size, .overflows = heap->overflows, .context = port.context},
        .block_size = block_size,
        .give_back = give_back_objects,
        .heap = heap,
        .bookkeeping_bytes = &heap->bookkeeping_bytes,
    };
    const int error =
        gaps_init(&heap->gaps, blocks, base / block_size) || bitset_init(&heap->vacant, blocks);
    /* Not a mapping, where a leak checker would miss the only pointers to live runs. */
    heap->owners = error ? NULL : calloc(blocks, sizeof(struct run *));
    return heap->owners ? caches_init(&heap->caches) : error_no_memory();
}

static struct run *run_at(const struct heap *heap, size_t offset)
{
    return heap->owners[offset >> __builtin_ctzll(heap->block_size)];
}

/* ---- Slabs ---- */

static void link_slab(struct heap *heap, struct run *run)
{
    run_link(&heap->slabs_with_room[run->slab->size_class], run);
}

static void unlink_slab(struct heap *heap, struct run *run)
{
    run_unlink(&heap->slabs_with_room[run->slab->size_class], run);
}

/* Spare objects must not crowd a flag out of its slab. */
static struct run *flag_slab_with_room(struct heap *heap, unsigned size_class)
{
    struct run *run = heap->flags[size_class];
    if (run && slab_is_full(run->slab) && !heap->overflows[size_class]) {
        caches_drain(&heap->caches);
        heap->overflows[size_class] = slab_is_full(run->slab);
    }
    return run && !slab_is_full(run->slab) ? run : NULL;
}

static struct run *slab_with_room(struct heap *heap, unsigned size_class)
{
    struct run *run =
        size_class < CACHE_FLAG_CLASSES ? flag_slab_with_room(heap, size_class) : NULL;
    if (run)
        return run;
    if (heap->slabs_with_room[size_class])
        return heap->slabs_with_room[size_class];
    struct slab *slab = slab_create(size_class, heap->block_size);
    if (!slab) {
        error_no_memory();
        return NULL;
    }
    run = run_create(heap, heap->block_size, 1, slab, 0);
    if (!run) {
        slab_destroy(slab);
        return NULL;
    }
    run->size = slab_class_size(size_class);
    link_slab(heap, run);
    return run;
}

static uint32_t cell_at(const struct heap *heap, const struct run *run, size_t offset)
{
    return (uint32_t)(offset & (heap->block_size - 1)) / (uint32_t)run->size;
}

static inline void give_back_object(struct heap *heap, size_t offset)
{
    struct run *run = run_at(heap, offset);
    if (slab_is_full(run->slab))
        link_slab(heap, run);
    slab_give_back(run->slab, cell_at(heap, run, offset));
    if (run->has_flags && run->slab->taken == run->slab->cells / 2)
        heap->overflows[run->slab->size_class] = false;

    /* The last slab of a class stays, or a loop of malloc and free would fault every time. */
    if (run->slab->taken == 0 && (run->previous || run->next) && !run->has_flags) {
        unlink_slab(heap, run);
        run_retire(heap, run);
    }
}

static void give_back_objects(void *context, const size_t *offsets, size_t count)
{
    for (size_t index = 0; index < count; index++)
        give_back_object(context, offsets[index]);
}

static void take_objects(struct heap *heap, struct run *run, uint32_t count, size_t *offsets)
{
    slab_take(run->slab, count, run->first * heap->block_size, offsets);
    if (count && slab_is_full(run->slab))
        unlink_slab(heap, run);
}

/* ---- The calling thread's bins ---- */

static unsigned bin_of(const struct run *run)
{
    const unsigned size_class = run->slab->size_class;
    return size_class < CACHE_FLAG_CLASSES && !run->has_flags ? size_class + CACHE_CLASSES
                                                              : size_class;
}

/* Lends an object, and makes its neighbours spare, so that half a bin is taken in all. */
static void lend_and_refill(struct heap *heap, struct run *run, size_t offset)
{
    cache_set_state(&heap->caches.view, offset, STATE_LENT + bin_of(run));
    struct cache_bin *bin = caches_own_bin(&heap->caches, bin_of(run));
    if (!bin || bin->count)
        return;
    if (!bin->depth)
        bin->depth = caches_depth(&heap->caches, bin_of(run));
    /* Threads that each took all the room for flags would drain each other for ever. */
    const uint32_t sharers = run->has_flags ? heap->caches.count : 1;
    bin->count = MIN(bin->depth / 2U - 1, (run->slab->cells - run->slab->taken) / sharers);
    take_objects(heap, run, bin->count, bin->offsets);
}

/* Whether one bin could be all that keeps the slab from going back. */
static bool is_nearly_empty(const struct run *run, uint32_t depth)
{
    return run->slab->taken <= depth && !run->has_flags;
}

/* Whether a sample of a full bin is spread over nearly empty slabs, as after frees in no order. */
static bool strands_slabs(const struct heap *heap, const struct cache_bin *bin)
{
    const struct run *previous = NULL;
    unsigned stranded = 0;
    for (uint32_t index = 0; index < bin->count; index += bin->count / BIN_SAMPLES) {
        const struct run *run = run_at(heap, bin->offsets[index]);
        stranded += run != previous && is_nearly_empty(run, bin->depth);
        previous = run;
    }
    return stranded >= BIN_SAMPLES / 2;
}

/*
 * One spare object keeps a whole slab. So a bin that strands slabs closes, until its thread
 * allocates from it again or has moved on to fuller slabs.
 */
static void make_room(struct heap *heap, struct cache_bin *bin, const struct run *run)
{
    const uint16_t depth = caches_depth(&heap->caches, bin_of(run));
    if (bin->depth) {
        bin->depth = strands_slabs(heap, bin) ? 0 : bin->depth;
        bin->harmless_frees = 0;
        caches_flush(&heap->caches, bin, bin->depth / 2);
    } else if (is_nearly_empty(run, depth)) {
        bin->harmless_frees = 0;
    } else if (++bin->harmless_frees == depth) {
        bin->depth = depth;
    }
}

static void keep_spare(struct heap *heap, const struct run *run, size_t offset)
{
    struct cache_bin *bin = run_is_cached(run) ? caches_own_bin(&heap->caches, bin_of(run)) : NULL;
    if (bin && bin->count == bin->depth)
        make_room(heap, bin, run);
    if (bin && bin->depth)
        bin->offsets[bin->count++] = offset;
    else
        give_back_object(heap, offset);
}

/* ---- Allocations ---- */

static bool is_small(const struct heap *heap, size_t size)
{
    return size <= heap->block_size / 4;
}

int heap_allocate(struct heap *heap, size_t size, size_t alignment, unsigned flags,
                  struct allocation *allocation)
{
    const bool shared = is_small(heap, MAX(size, alignment));
    struct run *run = shared ? slab_with_room(heap, slab_class(size, alignment))
                             : run_create(heap, MAX(size, 1), alignment, NULL, flags);
    if (!run) {
        /* The slabs that this empties join heap->freed, for the caller's next try. */
        caches_drain(&heap->caches);
        run = shared ? heap->slabs_with_room[slab_class(size, alignment)] : NULL;
    }
    if (!run)
        return -ENOMEM;
    *allocation =
        (struct allocation){run->first * heap->block_size, run->size, shared, run->zeroed, false};
    if (shared)
        take_objects(heap, run, 1, &allocation->offset);
    if (run_is_cached(run))
        lend_and_refill(heap, run, allocation->offset);
    return 0;
}

bool heap_find(struct heap *heap, size_t offset, struct allocation *allocation)
{
    const struct run *run = offset / heap->block_size < heap->top ? run_at(heap, offset) : NULL;
    if (!run || run->freed)
        return false;
    *allocation = (struct allocation){run->first * heap->block_size, run->size, run->slab != NULL,
                                      run->zeroed, run->is_committed};
    if (!run->slab)
        return offset - allocation->offset < run->size;
    const uint32_t cell = cell_at(heap, run, offset);
    allocation->offset += cell * run->size;
    return slab_is_live(run->slab, cell) &&
           (!run_is_cached(run) || caches_look_up(&heap->caches, allocation->offset));
}

bool heap_resize(struct heap *heap, const struct allocation *allocation, size_t size)
{
    struct run *run = run_at(heap, allocation->offset);
    if (run->slab)
        return size <= run->size;
    return !is_small(heap, size) && run_resize(heap, run, size);
}

int heap_free(struct heap *heap, const struct allocation *allocation, uint64_t after)
{
    struct run *run = run_at(heap, allocation->offset);
    if (!run->slab) {
        run_retire(heap, run);
    } else if (!after) {
        keep_spare(heap, run, allocation->offset);
    } else {
        struct delayed_free *delayed = malloc(sizeof *delayed);
        if (!delayed || !slab_mark_freed(run->slab, cell_at(heap, run, allocation->offset))) {
            free(delayed);
            return error_no_memory();
        }
        *delayed = (struct delayed_free){NULL, allocation->offset, after};
        *(heap->delayed ? &heap->last_delayed->next : &heap->delayed) = delayed;
        heap->last_delayed = delayed;
    }
    if (run_is_cached(run))
        cache_set_state(&heap->caches.view, allocation->offset, STATE_NONE);
    return 0;
}

void heap_reap(struct heap *heap, uint64_t finished)
{
    while (heap->delayed && heap->delayed->after <= finished) {
        struct delayed_free *delayed = heap->delayed;
        heap->delayed = delayed->next;
        give_back_object(heap, delayed->offset);
        free(delayed);
    }
    caches_reap(&heap->caches);
    while (heap->freed && heap->freed->retirement.done) {
        struct run *run = heap->freed;
        heap->freed = run->next;
        heap->port.release(heap->port.context, run->first, run->end);
        run_destroy(heap, run);
    }
}

void heap_destroy(struct heap *heap)
{
    while (heap->delayed) {
        struct delayed_free *next = heap->delayed->next;
        free(heap->delayed);
        heap->delayed = next;
    }
    for (ferry_block id = 0; id < heap->top; id++)
        if (heap->owners[id] && heap->owners[id]->is_committed)
            run_destroy(heap, heap->owners[id]);
    while (heap->top)
        run_destroy(heap, heap->owners[heap->top - 1]);
    caches_destroy(&heap->caches);
    free((void *)heap->owners);
    bitset_destroy(&heap->vacant);
    gaps_destroy(&heap->gaps);
}
