/*
 * The host frames: one memory file, mapped twice. The program's mapping is protected block by
 * block. Copies and remote accesses use the other, which is always open (invariant 4).
 */
#ifndef HOST_ARENA_H
#define HOST_ARENA_H

#include "backend/backend.h"

/* Host memory is pinned in extents of this size. A copy may not cross from one to the next. */
#define ARENA_EXTENT (32 * MIB)

/* An extent only moves down this list, until arena_unpin. */
enum extent {
    EXTENT_LOOSE,
    EXTENT_KEPT, /* its pages are not given back to the system */
    EXTENT_PINNED,
};

struct arena {
    struct backend *backend;
    char *base;
    char *frames;
    size_t size;
    int file;
    bool driver_reserved;
    bool uses_huge_pages;          /* for untouched memory that is about to be pinned */
    atomic_bool has_pooled_blocks; /* so a write at `base` may not reach `file` */

    pthread_mutex_t pinning;     /* serving a fault may need it, so its holders block signals */
    _Atomic uint8_t *extents;    /* an enum extent for each */
    _Atomic size_t pinned_below; /* every extent before this offset is pinned */
    atomic_bool stays_unpinned;  /* arena_pin then only waits for the lock */
};

/*
 * `size` is a multiple of ARENA_EXTENT. The arena is smaller if so many addresses cannot be had.
 * It has `spare` more, a multiple too, if they are easy to get.
 * On failure, arena_destroy is still due.
 */
int arena_init(struct arena *arena, struct backend *backend, size_t size, size_t spare);
/* The same for the host tier's pool, which has only `frames`, and may have any size. */
int arena_init_pool(struct arena *arena, struct backend *backend, size_t size);
void arena_destroy(struct arena *arena);

/* Offsets are in bytes. `access` is 0 or a ferry_access. */
int arena_protect(const struct arena *arena, size_t start, size_t end, unsigned access);
/*
 * Before the CPU writes at an offset; safe in a signal handler. A writer that goes on into
 * untouched memory will soon have its extent pinned. Its own thread makes the pages, beside the
 * other writers.
 */
void arena_prepare_write(const struct arena *arena, size_t offset);
/* Before the driver pins a range at the program's addresses. */
void arena_keep(struct arena *arena, size_t start, size_t end);
/* Makes a range reachable by the device. May call CUDA, and so may wait for a kernel. */
int arena_pin(struct arena *arena, size_t start, size_t end);
/* With `pinning`, while the device is using none of the arena. */
void arena_unpin(struct arena *arena);
/* The first byte in [start, end) that may have been touched, or `end`. The others hold zeros. */
size_t arena_next_touched(const struct arena *arena, size_t start, size_t end);
/* Gives unpinned memory back to the system. */
void arena_release(struct arena *arena, size_t start, size_t end);
void arena_zero(struct arena *arena, size_t start, size_t end);

#endif
