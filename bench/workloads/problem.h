/* A workload's data and its answer, wherever it runs. */
#ifndef BENCH_WORKLOADS_PROBLEM_H
#define BENCH_WORKLOADS_PROBLEM_H

#include "base/util.h"
#include "workload.h"

/* Below the first some array would be empty, and above the second an index would overflow. */
#define LEAST_PROBLEM (512 * KIB)
#define MOST_PROBLEM (15 * GIB)

/* Plans the problem and solves it on the CPU. The size is also at least four blocks. */
struct problem problem_make(const struct workload *workload, size_t size, size_t block_size,
                            uint32_t passes);
size_t problem_bytes(const struct problem *problem, int array);
void problem_fill(const struct problem *problem, uint32_t *const *arrays);
uint32_t problem_checksum(const struct problem *problem, uint32_t *const *arrays);

/* What runs a problem's launches. It is the first member of something larger. */
struct job {
    void (*launch)(struct job *job, const struct twins *kernel, const struct workload_args *work);
    void (*wait)(struct job *job);
    struct workload_args work;
};

/* Returns once the pass has ended. */
void job_run_pass(struct job *job, const struct problem *problem, uint32_t pass);

#endif
