/*
 * Letting plain launches, copies and host functions into the ledger, and seeing them end.
 *
 * A warm launch takes no lock. It enters the ledger and then looks at the gate. Whoever takes the
 * runtime's lock shuts the gate and then looks at the ledger. So one of the two sees the other.
 */
#ifndef RUNTIME_ADMISSION_H
#define RUNTIME_ADMISSION_H

#include "stopwatch/stopwatch.h"
#include "work/ledger.h"

struct runtime;

struct admission {
    atomic_bool gate_is_open;

    /* Guarded by the runtime's lock. */
    bool preparing;          /* one thread at a time gets blocks ready */
    uint32_t nested_waiters; /* threads with open work that wait their turn at that */
    uint32_t leasing;        /* rewritten launches that may take leases, and are not queued yet */
    bool was_overtaken;      /* since then a host function has stopped waiting for it */
    uint64_t patient_after;  /* a wait for earlier work ran out not long before */
    uint64_t stuck_behind;   /* the number of a host function that a launch gave up waiting for */
    bool may_wait_for_cpu; /* a launch is behind a host function, and could not leave its frames */
    struct stopwatch stopwatch;
};

/* A plain launch or a copy. Nothing here may be in managed memory. */
struct plain_request {
    const void *args;
    size_t args_size;
    const struct reach *ranges; /* none stands for everything */
    size_t range_count;
    const ferry_operand *operands; /* the same ranges, if the program has named them */
    size_t operand_count;
    uint64_t kernel; /* tells kernels apart; 0 for work that is not to be timed */
    bool is_promised;
    bool has_more_args; /* than were copied */
    bool on_host;
    bool is_nested; /* the thread has other plain work open */
};

/* If it succeeds, admission_submit must follow. */
int admission_begin(struct runtime *runtime, const struct plain_request *request,
                    struct work **work);
/* The work is now on this CUDA stream. */
int admission_submit(struct runtime *runtime, struct work *work, void *cuda_stream);
/* After that, if the work was to be timed: waits for it, and tells the policy its time. */
void admission_end_timing(struct runtime *runtime);

/* With the lock: starts the moves that a library call's operands need, unless it returns false. */
bool admission_place_operands(struct runtime *runtime, const ferry_operand *operands, size_t count);

/* With the lock: waits a while for host functions. Returns whether one is still unfinished. */
bool admission_outlast_host_functions(struct runtime *runtime);
/* Before a host function is queued, and after it has run. The first gives NULL on failure. */
struct work *admission_begin_host_function(struct runtime *runtime);
void admission_end_host_function(struct runtime *runtime, struct work *work);

/* Without the lock: asks the device how far plain work has got. Sets *any if some has ended. */
int admission_poll(struct runtime *runtime, bool *any);
/* Waits for the work of a kind so far. Failures stay for stream_take_failure. */
void admission_wait(struct runtime *runtime, enum work_kind kind);

#endif
