/*
 * One device's runtime: the parts, and the locks between them.
 *
 * Locks are taken in this order:
 *
 *   a stream's submit_lock   keeps a launch and its mark together
 *   heap_lock                the heap; the service threads never take it
 *   streams_lock             keeps streams alive while they are polled
 *   lock                     the space, the ledger, the pager, and the fields marked below
 *   protect_lock             keeps changes of protection in the order that they were decided
 *
 * Serving a fault needs the last three, so their holders block signals and touch no managed memory.
 * A driver call may wait for a kernel, so none is made with `lock` (invariant 10).
 */
#ifndef RUNTIME_RUNTIME_H
#define RUNTIME_RUNTIME_H

#include "base/error.h"
#include "heap/heap.h"
#include "host/arena.h"
#include "kernels/builtin.h"
#include "pager/pager.h"
#include "runtime/admission.h"
#include "runtime/budget.h"
#include "runtime/map_lane.h"
#include "runtime/operands.h"
#include "runtime/pool.h"
#include "runtime/service.h"
#include "runtime/settings.h"
#include "runtime/table.h"
#include "runtime/transfer.h"

struct runtime {
    struct settings settings;
    struct backend *backend;
    struct arena arena;
    struct table table;
    struct transfers *transfers;
    struct queue *transfer_queues[TRANSFER_QUEUES]; /* leak checkers do not see mapped memory */
    struct service service;
    struct map_lane map_lane;
    struct admission admission;
    struct pool pool;
    ferry_stream *default_stream;
    _Atomic uint32_t stream_count;

    pthread_mutex_t heap_lock;
    struct heap heap;
    struct operand_buffer operand_buffers[OPERAND_BUFFERS];

    pthread_mutex_t streams_lock;
    ferry_stream *streams; /* changing the list takes `lock` too, so either lock lets one read it */

    pthread_mutex_t protect_lock;

    pthread_mutex_t lock;
    struct space space;
    struct ledger ledger;
    struct pager *pager;
    struct budget budget;
    uint32_t streams_made;
    int failure; /* of asynchronous work, until a sync reports it */
    char failure_message[ERROR_MESSAGE_SIZE];

    /* Counts the changes that a waiting thread may be waiting for. */
    _Atomic uint32_t progress;
    _Atomic uint32_t waiters;
};

/* A wait that ends if no copy finishes for so long. It starts afresh when `since` is 0. */
struct patience {
    uint64_t length, since, copies;
};

/* On failure, leaves nothing behind. */
int runtime_create(struct runtime **created);
void runtime_destroy(struct runtime *runtime);

/* It blocks signals. Unlocking wakes the service thread if there is work for it, unless quietly. */
void runtime_lock(struct runtime *runtime);
void runtime_unlock(struct runtime *runtime);
void runtime_unlock_quietly(struct runtime *runtime);
/* Drops the lock until there is progress, or a short while has passed. */
void runtime_wait(struct runtime *runtime);
/* The same, but returns false instead of waiting once patience has run out. */
bool runtime_wait_for_copies(struct runtime *runtime, struct patience *patience);
void runtime_note_progress(struct runtime *runtime);
/*
 * Between two polls of a wait that began at `start`: lets signals in, then blocks them again. To
 * wait inside the driver would let a handler fault while the driver's lock is held.
 */
void runtime_pause(uint64_t start);

/* With the lock, which it drops meanwhile: closes one run of blocks ahead of the uploads. */
bool runtime_close_ahead(struct runtime *runtime);

/* With the lock: keeps this thread's latest error for the next sync, unless one is waiting. */
void runtime_note_failure(struct runtime *runtime, int error);
int runtime_take_failure(struct runtime *runtime);

/* Takes the heap's lock, then the runtime's. */
void runtime_read_stats(struct runtime *runtime, ferry_stats *stats);

static inline bool runtime_may_shelve(const struct runtime *runtime)
{
    return runtime->settings.trust_arguments && runtime->space.tier.takes_all;
}

/* With the lock: when it was taken. */
static inline uint64_t runtime_now(const struct runtime *runtime)
{
    return runtime->space.journal.now;
}

static inline struct block_range runtime_blocks_around(const struct runtime *runtime, size_t offset,
                                                       size_t size)
{
    const size_t block_size = runtime->settings.block_size;
    return (struct block_range){(uint32_t)(offset / block_size),
                                (uint32_t)((offset + size - 1) / block_size + 1)};
}

#endif
