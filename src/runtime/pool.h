/* The pinned memory and the store behind the host tier, and the files that are mapped into it. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include "host/arena.h"
#include "space/space.h"

#define SYSTEM_LIMITS_PINNING "this system limits pinned memory"

struct runtime;

struct pool {
    atomic_bool open;
    struct arena memory;

    /* Guarded by the heap's lock. */
    uint64_t launches_before;     /* these know nothing of the pool, */
    ferry_block blocks_before;    /* and can reach these blocks */
    struct mapped_file *adopting; /* the allocation that is being made is for this */
};

/* Opens the pool if the settings or the device limit host memory. pool_close is due either way. */
int pool_start(struct runtime *runtime);
/* With the heap's lock. Does nothing if it is open. */
int pool_open(struct runtime *runtime);
/* pool_stop ends the store's threads. pool_close follows, once no copy can be using a slot. */
void pool_stop(struct runtime *runtime);
void pool_close(struct runtime *runtime);

/* With the heap's lock: decides whether new blocks are pooled, and if so pins slots for them. */
void pool_admit(struct runtime *runtime, struct adoption *adoption);
/* With the heap's lock: pins slots for so many more pooled blocks, as far as it can. */
void pool_grow(struct runtime *runtime, uint32_t blocks);
/* With the heap's lock: the first block at which a file can be mapped just now. */
ferry_block pool_floor(struct runtime *runtime);

/* Makes the host frames of a range reachable by the device, apart from the pooled ones. */
int pool_pin_others(struct runtime *runtime, size_t start, size_t end);

/* ---- pool_files.c. These need the heap's lock. ---- */

/* The file that has this block, or NULL. It keeps its blocks until pool_release. */
struct mapped_file *pool_file_at(const struct runtime *runtime, ferry_block id);
/* Failing that, the next one. */
struct mapped_file *pool_file_from(const struct runtime *runtime, ferry_block id);
/* Closes the file that was mapped at a freed allocation, if there is one. */
void pool_release(struct runtime *runtime, ferry_block first);
/* Lets the child of a fork read the files that are mapped read-only. It needs no lock. */
void pool_files_after_fork(const struct runtime *runtime);

#endif
