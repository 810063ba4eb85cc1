/*
 * The allocator. It hands out offsets in the arena and keeps all its records elsewhere, so it never
 * touches managed memory. A large allocation is a run of whole blocks; small ones share a slab of
 * one block. The caller serialises all calls; cache.h has the quick way round them.
 */
#ifndef HEAP_HEAP_H
#define HEAP_HEAP_H

#include "base/bitset.h"
#include "heap/cache.h"
#include "heap/gaps.h"
#include "space/space.h"

#define HEAP_SIZE_CLASSES 26

/* They apply to large allocations. A small one is the caller's to clear. */
enum heap_flags {
    HEAP_ZEROED = 1,
    HEAP_GROWING = 2, /* give it headroom, which it keeps until the arena has no other room */
};

struct run {
    ferry_block first, end;
    ferry_block limit; /* [end, limit) is its headroom: addresses to grow into, without memory */
    size_t size;       /* of the allocation, or of each object in a slab */
    struct slab *slab; /* NULL for a large allocation */
    bool zeroed, freed;
    bool is_committed; /* it lies in a reservation, which keeps its addresses */
    bool has_flags;    /* it is the first slab of a tiny class, and is never retired */
    struct run *previous,
        *next; /* among the slabs with room, or the runs with headroom, or the freed */
    struct retirement retirement;
};

/* How the heap tells the rest of the runtime about blocks. */
struct heap_port {
    void (*adopt)(void *context, struct adoption adoption);
    void (*retire)(void *context, struct retirement *retirement);
    /* These live blocks are now one allocation. */
    void (*regroup)(void *context, ferry_block first, ferry_block end);
    /* The retirement is done, and the contents may go. */
    void (*release)(void *context, ferry_block first, ferry_block end);
    void *context;
};

/* A small object that was freed while launches that may use it were in flight. */
struct delayed_free {
    struct delayed_free *next;
    size_t offset;
    uint64_t after; /* the number of the last work that may use it */
};

struct heap {
    struct heap_port port;
    size_t block_size;
    struct run **owners; /* for each block in a run, and the last of its headroom */
    struct gaps gaps;
    struct bitset vacant; /* blocks that were reserved, and have had no run since */
    atomic_bool has_reserved;
    struct run *with_headroom;
    ferry_block floor;       /* new runs start here or later */
    _Atomic ferry_block top; /* no block from here on is used; may be read without the lock */
    struct run *slabs_with_room[HEAP_SIZE_CLASSES];
    /* The first slab of each tiny class. All its new objects are there, unless it overflows. */
    struct run *flags[CACHE_FLAG_CLASSES];
    atomic_bool overflows[CACHE_FLAG_CLASSES]; /* from when live objects fill it until half empty */
    struct caches caches;
    struct run *freed, *last_freed;
    struct delayed_free *delayed, *last_delayed;
    size_t bookkeeping_bytes; /* of runs, slabs, states and caches */
};

struct allocation {
    size_t offset, size;
    bool shared;
    bool zeroed; /* its run began as zeros */
    bool is_committed;
};

int heap_init(struct heap *heap, uintptr_t base, size_t block_size, uint32_t blocks,
              struct heap_port port);
void heap_destroy(struct heap *heap);

int heap_allocate(struct heap *heap, size_t size, size_t alignment, unsigned flags,
                  struct allocation *allocation);
/*
 * Finds the live allocation around an offset. A small one has the size of its class, and from now
 * on only heap_free can free it.
 */
bool heap_find(struct heap *heap, size_t offset, struct allocation *allocation);
/* Changes the size if that needs no move. */
bool heap_resize(struct heap *heap, const struct allocation *allocation, size_t size);
/* A small object is not reused before the work numbered `after` has ended. 0 stands for none. */
int heap_free(struct heap *heap, const struct allocation *allocation, uint64_t after);
/* Takes back the freed memory that nothing can be using any more. */
void heap_reap(struct heap *heap, uint64_t finished);

#endif
