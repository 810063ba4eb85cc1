/* Running one problem under each policy in turn. */
#ifndef BENCH_WORKLOADS_CONTEST_H
#define BENCH_WORKLOADS_CONTEST_H

#include "trial.h"

/* The budget for comparing policies. */
#define CONTEST_BUDGET (256 * MIB)
#define EMULATED_CONTEST_BUDGET (4 * MIB)
/* A run is stopped at this many times the default's duration. */
#define PATIENCE 10
#define MOST_CONTENDERS 128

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
/* The same for several at once: solving takes longer than most runs. */
void contest_problems(const struct bench *bench, const struct workload *const *chosen, size_t count,
                      double multiple, uint32_t samples, struct problem *problems);
bool contest_fits(const struct bench *bench, double multiple);

/* In a new runtime. `standard` is the default's trial, or NULL for no limit but LONGEST_TRIAL. */
struct trial contest_run(struct bench *bench, const struct problem *problem,
                         const struct contender *contender, const struct trial *standard);

/* The quickest policy or preset other than the default, or 0 if none finished correctly. */
size_t best_rival(const struct contender *contenders, const struct trial *trials, size_t count);

#endif
