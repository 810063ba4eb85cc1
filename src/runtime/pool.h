/* The pinned pool behind the host tier, and what connects that tier to the store. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include "space/tier.h"
#include "store/store.h"

#include <stdatomic.h>

struct runtime;

struct mapped_file {
    struct store_file *file;
    uint64_t length;
    ferry_file_mode mode;
    ferry_block first, end;
    bool loss_reported; /* guarded by the heap's lock */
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
    uint64_t launches_before;           /* these know nothing of the pool, */
    ferry_block blocks_before;          /* and can reach these blocks */
    struct mapped_file *_Atomic *files; /* by block; an allocated block's entry needs no lock */
    struct bitset file_blocks;
    struct mapped_file *adopting; /* the allocation that is being made is for this */

    /* Guarded by the runtime's lock. */
    struct store_request *requests; /* one for each slot */
};

/* Opens the pool if the settings or the device limit host memory. pool_close is due either way. */
int pool_start(struct runtime *runtime);
/* With the heap's lock. Does nothing if it is open. */
int pool_open(struct runtime *runtime);
/* Before the space goes: ends the store's threads. */
void pool_stop(struct runtime *runtime);
void pool_close(struct runtime *runtime);

/* With the heap's lock. Returns whether new blocks are pooled, and if so pins slots for them. */
bool pool_admit(struct runtime *runtime, ferry_block first, ferry_block end,
                struct pooling *pooling);

/* With the heap's lock: the first block at which a file can be mapped just now. */
ferry_block pool_floor(struct runtime *runtime);

/* Makes the host frames of a range reachable by the device, apart from the pooled ones. */
int pool_pin_others(struct runtime *runtime, size_t start, size_t end);

/* ---- pool_files.c ---- */

/* pool_files_destroy closes the files, and is due even after a failure. */
int pool_files_init(struct runtime *runtime);
void pool_files_destroy(struct runtime *runtime);

/* These five need the heap's lock. */
void pool_add_file(struct runtime *runtime, struct mapped_file *file, ferry_block first,
                   ferry_block end);
/* Closes the file that was mapped at a freed allocation, if there is one. */
void pool_release(struct runtime *runtime, ferry_block first);
/* The file that has this block, or NULL. */
struct mapped_file *pool_file_at(const struct pool *pool, ferry_block id);
/* Failing that, the next one. */
struct mapped_file *pool_file_from(const struct pool *pool, ferry_block id);
bool pool_has_file_at(struct runtime *runtime, size_t offset);

/* How much of a pooled block is worth moving. A file's last block ends with its last page. */
size_t pool_bytes_in_use(const struct pool *pool, ferry_block id, size_t block_size);
/* For pthread_atfork: lets the child read the files that are mapped read-only. */
void pool_files_after_fork(void);

/* ---- pool_port.c ---- */

struct tier_port pool_port(struct runtime *runtime);
/* The store's callback, whose context is the runtime. */
void pool_finish_moves(void *context, struct store_request *requests);

#endif
