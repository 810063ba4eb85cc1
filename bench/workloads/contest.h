/* Running one problem under each policy in turn. */
#ifndef BENCH_WORKLOADS_CONTEST_H
#define BENCH_WORKLOADS_CONTEST_H

#include "trial.h"

/* The budget for comparing policies. */
#define CONTEST_BUDGET (256 * MIB)
#define EMULATED_CONTEST_BUDGET (4 * MIB)
/* A run is stopped at this many times the default's duration. */
#define PATIENCE 10
#define PATIENCE_FOR_THE_BEST 2
#define MOST_CONTENDERS 128
#define DECIDING_RUNS 5

struct contender {
    char name[256];              /* "default", "zero-copy", or SETTING=VALUE */
    const char *setting, *value; /* NULL for the first two */
    enum memory memory;
};

/* The default, zero-copy, every other built-in policy and the presets. Returns how many. */
size_t list_contenders(struct contender contenders[MOST_CONTENDERS]);
/* Both strings must outlive the list. */
void add_contender(struct contender *contenders, size_t *count, const char *setting,
                   const char *value);

/* The workload at a multiple of the budget, with WARM_PASSES before the samples. */
struct problem contest_problem(const struct bench *bench, const struct workload *workload,
                               double multiple, uint32_t samples);
bool contest_fits(const struct bench *bench, double multiple);

/* In a new runtime. */
struct trial contest_run(struct bench *bench, const struct problem *problem,
                         const struct contender *contender, struct terms terms);

/* ---- Every contender on several workloads ---- */

struct column {
    struct problem problem;
    struct trial cells[MOST_CONTENDERS];
    bool is_repeated[MOST_CONTENDERS]; /* the cell is the median of DECIDING_RUNS */
};

struct contest {
    struct bench *bench;
    const struct contender *contenders; /* the first is the default */
    size_t contender_count;
    struct column *columns;
    size_t column_count;
    uint64_t deadline; /* no run starts after it */
    /* Only each column's best rival is of interest, so the others may end early. */
    bool seeks_only_the_best;
};

/*
 * Runs each cell once. The best of many single runs is partly luck, so it then repeats the two
 * cells that decide the worst column, until those are cells that it has repeated. Returns whether
 * every result was right.
 */
bool contest_hold(const struct contest *contest, const struct workload *const *chosen,
                  double multiple, uint32_t samples);
/* The quickest policy or preset other than the default, or 0 if none has a speed. */
size_t contest_best_rival(const struct contest *contest, const struct column *column);
/* Where the default is furthest behind its best rival, or NULL if it has none anywhere. */
struct column *contest_worst_column(const struct contest *contest);

#endif
