/*
 * Processes that share a budget on the test's orders. Each is the test program, started again. It
 * keeps a copy of its data outside Ferry, and fails if the two ever differ.
 */
#ifndef SHARE_WORKER_H
#define SHARE_WORKER_H

#include "share/scratch.h"

#include <stdatomic.h>

#define WORKERS 4
#define WORKER_ARRAYS 3
#define SHARED_SIZE (64 * MIB)
#define SHARED_SIZE_TEXT "64M"

enum job {
    JOB_NONE,
    JOB_ALLOCATE, /* in place of the array's present memory; a size of 0 only frees */
    JOB_READ,     /* a checked kernel, on all of the array */
    JOB_UPDATE,   /* a checked kernel, on its first `size` bytes */
    JOB_STAMP,    /* a plain kernel, on a few words of each block */
    JOB_PREFETCH,
    JOB_CHECK, /* by the CPU */
    JOB_CHURN, /* launches until it is given another order */
    JOB_SHUT_DOWN,
};

struct order {
    enum job job;
    unsigned array;
    size_t size;
};

/* In memory that the test shares with it. */
struct worker {
    pid_t id;
    struct order order;
    _Atomic uint32_t given, done;
    _Atomic uint64_t launches;
    ferry_stats stats;        /* after its latest order */
    _Atomic uintptr_t frames; /* where the device's memory is in its address space */
};

/* First in main. In a worker it does not return. */
void worker_dispatch(int argc, char **argv);

/* `name` is its argv[0]. */
struct worker *worker_start(unsigned index, const char *name);
/* Does not wait. The worker must be ready, or churning. */
void worker_order(struct worker *worker, struct order order);
/* Whether it has carried its orders out. Fails the test if it has ended. */
bool worker_is_ready(const struct worker *worker);
/* Gives an order, and waits until it is carried out. */
void worker_do(struct worker *worker, enum job job, size_t size);

/*
 * The frames that have memory behind them, as Linux counts the pages. That is all of the emulated
 * device's memory and the test driver's. It says nothing of a real GPU.
 */
size_t worker_device_memory(const struct worker *worker);

#endif
