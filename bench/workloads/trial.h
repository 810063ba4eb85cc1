/* One timed run of a problem on the device. */
#ifndef BENCH_WORKLOADS_TRIAL_H
#define BENCH_WORKLOADS_TRIAL_H

#include "../bench.h"
#include "problem.h"

/* No run may keep a GPU for longer. */
#define LONGEST_TRIAL (120 * SECOND)

enum memory {
    MANAGED,
    ZERO_COPY,
    /* These two are zero-copy with the budget's device memory used by hand. */
    SMALL_ARRAYS_RESIDENT, /* all but the first. They hold no result */
    HEAD_RESIDENT,         /* the start of the first array, for a kernel that reads work.head */
};

enum verdict {
    NOT_RUN,
    CORRECT,
    WRONG,
    STOPPED,
    OUTRUN, /* it ended early, so its result is unchecked and its speed is that of its last passes
             */
};

struct trial {
    enum verdict verdict;
    double speed;      /* in GB/s: the median over each timed pass and the one before it */
    uint64_t duration; /* of all the passes */
    ferry_stats stats; /* since Ferry started */
};

struct terms {
    uint64_t limit;           /* its kernels give up after so long */
    double speed_to_beat;     /* it ends early if it settles below this */
    uint32_t *const *initial; /* the arrays as problem_fill leaves them, to copy from, or NULL */
};

/* The problem has WARM_PASSES and then 1 to SAMPLES more. */
struct trial trial_run(struct bench *bench, const struct problem *problem, enum memory memory,
                       struct terms terms);
/* Prints its speed, and what it moved, to standard error. */
void trial_log(const struct bench *bench, const struct problem *problem, const char *name,
               const struct trial *trial);

#endif
