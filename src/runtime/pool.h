/* The pinned pool behind the host tier, and what connects that tier to the store. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include "scheduler/tier.h"
#include "store/store.h"

#include <stdatomic.h>

struct runtime;

struct mapped_file {
    struct mapped_file *next; /* in order of address */
    struct store_file *file;
    ferry_file_mode mode;
    ferry_block first, end;
};

struct pool {
    atomic_bool open;
    bool takes_all; /* otherwise only mapped files are pooled */
    int file;
    size_t size;
    struct ferry_window window;
    struct store *store;

    /* Guarded by the heap's lock. */
    size_t pinned;
    uint64_t launches_before;  /* these know nothing of the pool, */
    ferry_block blocks_before; /* and can reach these blocks */
    struct mapped_file *files;
    struct mapped_file *adopting; /* the allocation that is being made is for this */

    /* Guarded by the runtime's lock. */
    struct store_request *requests; /* one for each slot */
    struct store_request *gathered, **gathered_end;
};

/* Opens the pool if the settings or the device limit host memory. pool_close is due either way. */
int pool_start(struct runtime *runtime);
/* With the heap's lock. Does nothing if it is open. */
int pool_open(struct runtime *runtime);
/* Before the scheduler goes: ends the store's threads. */
void pool_stop(struct runtime *runtime);
void pool_close(struct runtime *runtime);

/* With the heap's lock. Returns whether new blocks are pooled, and if so pins slots for them. */
bool pool_admit(struct runtime *runtime, ferry_block first, ferry_block end,
                struct pooling *pooling);
/* With the heap's lock. */
bool pool_has_file_at(struct runtime *runtime, size_t offset);
/* With the heap's lock: closes the file that was mapped at a freed allocation, if there is one. */
void pool_release(struct runtime *runtime, ferry_block first);

/* Makes the host frames of a range reachable by the device, apart from the pooled ones. */
int pool_pin_others(struct runtime *runtime, size_t start, size_t end);

/* ---- pool_port.c ---- */

struct tier_port pool_port(struct runtime *runtime);
/* The store's callback, whose context is the runtime. */
void pool_finish_moves(void *context, struct store_request *requests);

#endif
