/*
 * Each thread's bins of spare small objects, which it allocates from and frees to without a lock.
 * The heap refills and flushes them in batches. To the slabs, a spare object is live.
 *
 * Which objects the program has is told by a state for each grain of the arena. The states outlive
 * every slab, so a free may look up any pointer. Only the start of an object that the program has
 * gets a state other than STATE_NONE, and the one thread that takes that state away has freed it.
 *
 * A thread has one cache, so only one heap may be in use at a time.
 */
#ifndef HEAP_CACHE_H
#define HEAP_CACHE_H

#include "base/util.h"

#include <stdatomic.h>

#define CACHE_CLASSES 10
#define CACHE_LARGEST 4096   /* the size of the last of them */
#define CACHE_FLAG_CLASSES 3 /* up to 256 bytes */
#define CACHE_GRAIN 64       /* every object's address and size are multiples of it */
#define CACHE_DEPTH 512      /* of the deepest bins */

/* A bin for each class, then one for each tiny class's strays: objects outside its flag slab. */
#define CACHE_BINS (CACHE_CLASSES + CACHE_FLAG_CLASSES)

enum object_state {
    STATE_NONE,
    STATE_LOOKED_UP, /* it may have advice to forget, so only the heap may free it */
    STATE_LENT,      /* plus its bin: any thread may free it to its own cache */
};

struct cache_bin {
    uint32_t count;
    uint16_t depth;          /* 0 while the bin is closed */
    uint16_t harmless_frees; /* in a row, since it closed */
    size_t offsets[CACHE_DEPTH];
};

/* What the quick way needs to know of the heap. Each cache has a copy. */
struct cache_view {
    uintptr_t base;
    size_t size;
    _Atomic uint8_t *states;
    const atomic_bool *overflows; /* for each tiny class: whether strays may be lent */
    void *context;
};

struct cache {
    /* A lock that is free for the thread, and dear for the heap: see caches_drain. */
    atomic_bool in_use, open;
    struct cache_view view;
    uint8_t class_of_grains[CACHE_LARGEST / CACHE_GRAIN + 1];
    struct cache_bin bins[CACHE_BINS];
    struct cache *next;
    atomic_bool half_released; /* by its thread or by the heap; the other one frees it */
};

struct caches {
    struct cache_view view;
    struct cache *first;
    uint32_t count;
    size_t block_size;
    uint64_t exits_seen;
    void (*give_back)(void *heap, const size_t *offsets, size_t count);
    void *heap;
    size_t *bookkeeping_bytes;
};

/* ---- With the heap's lock ---- */

/* Reserves the states. The rest is the caller's to fill in first. */
int caches_init(struct caches *caches);
/* A bin of the calling thread, or NULL if it cannot have a cache. */
struct cache_bin *caches_own_bin(struct caches *caches, unsigned bin);
/* The depth of a bin that is open. */
uint16_t caches_depth(const struct caches *caches, unsigned bin);
/* Gives back all but `kept` of a bin's objects. */
void caches_flush(struct caches *caches, struct cache_bin *bin, uint32_t kept);
/* Returns whether the program has the object. If so, only the heap can free it from now on. */
bool caches_look_up(struct caches *caches, size_t offset);
/* Returns the memory of the states of a range that has no objects. */
void caches_forget(struct caches *caches, size_t start, size_t end);
/* Gives back the spare objects of threads that have exited. */
void caches_reap(struct caches *caches);
/* Gives back every spare object. If the kernel has no membarrier, other threads keep theirs. */
void caches_drain(struct caches *caches);
void caches_destroy(struct caches *caches);

/* ---- Without it ---- */

extern _Thread_local struct cache *cache_of_thread __attribute__((tls_model("initial-exec")));

static inline void cache_leave(struct cache *cache)
{
    atomic_store_explicit(&cache->in_use, false, memory_order_release);
}

/* The calling thread's cache, which it must then leave, or NULL. */
static inline struct cache *cache_enter(void)
{
    struct cache *cache = cache_of_thread;
    if (!cache)
        return NULL;
    atomic_store_explicit(&cache->in_use, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&cache->open, memory_order_acquire))
        return cache;
    cache_leave(cache);
    return NULL;
}

/* For an object that no other thread can free: one that is not lent. */
static inline void cache_set_state(const struct cache_view *view, size_t offset, unsigned state)
{
    atomic_store_explicit(&view->states[offset / CACHE_GRAIN], (uint8_t)state,
                          memory_order_release);
}

/* The address of a spare object of at least this size, up to CACHE_LARGEST, or 0. */
static inline uintptr_t cache_lend(struct cache *cache, size_t size)
{
    unsigned bin = cache->class_of_grains[(size + CACHE_GRAIN - 1) / CACHE_GRAIN];
    if (!cache->bins[bin].count && bin < CACHE_FLAG_CLASSES && cache->view.overflows[bin])
        bin += CACHE_CLASSES;
    struct cache_bin *spare = &cache->bins[bin];
    if (!spare->count)
        return 0;
    const size_t offset = spare->offsets[--spare->count];
    cache_set_state(&cache->view, offset, STATE_LENT + bin);
    return cache->view.base + offset;
}

/* Makes a lent object a spare one of this cache, if there is room. */
static inline bool cache_take_back(struct cache *cache, uintptr_t address)
{
    const size_t offset = address - cache->view.base;
    if (offset >= cache->view.size || offset % CACHE_GRAIN)
        return false;
    _Atomic uint8_t *state = &cache->view.states[offset / CACHE_GRAIN];
    uint8_t lent = atomic_load_explicit(state, memory_order_relaxed);
    if (lent < STATE_LENT)
        return false;
    struct cache_bin *spare = &cache->bins[lent - STATE_LENT];
    const uint32_t count = spare->count;
    /* Of two threads that free an object at once, only one may succeed. */
    if (count == spare->depth || !atomic_compare_exchange_strong(state, &lent, STATE_NONE))
        return false;
    spare->offsets[count] = offset;
    spare->count = count + 1;
    return true;
}

#endif
