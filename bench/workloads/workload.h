/* What describes a workload. Kernel files include this, so it is also C++. */
#ifndef BENCH_WORKLOADS_WORKLOAD_H
#define BENCH_WORKLOADS_WORKLOAD_H

#include "../kernels.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MOST_ARRAYS 4
#define TILE_WORDS (TILE_BYTES / 4)
#define WORKLOADS 12

/* ---- What every kernel is given ---- */

/* In host memory that kernels can reach, so that neither side needs a driver call. */
struct signals {
    uint32_t stop;     /* set by the host */
    uint32_t progress; /* set by a kernel that has left work for another launch */
};

/* Hears every access of a kernel that runs on the CPU. */
struct listener {
    void (*start_item)(struct listener *listener);
    void (*access)(struct listener *listener, const void *ptr, ferry_access access);
};

struct workload_args {
    uint32_t *arrays[MOST_ARRAYS];
    uint32_t items; /* a warp takes one at a time */
    uint32_t width; /* each workload has its own meaning for these two */
    uint32_t step;
    uint32_t *sums;    /* device memory, with a word for each thread to add to */
    uint32_t *stopped; /* in device memory: 1 once signals->stop was seen, and even until then */
    struct signals *signals;
    struct listener *listener; /* or NULL */
    const uint32_t *head;      /* a copy in device memory of the first array's start */
    size_t head_words;
};

/* One source, built to check its accesses and to use raw pointers. */
struct twins {
    const ferry_kernel *checked, *raw;
};

/* ---- A workload at one size ---- */

struct problem;

struct array_plan {
    size_t words;
    uint32_t (*initial)(const struct problem *problem, size_t index);
    bool is_result;
};

/* Its answer is what kernels add to work.sums, plus a checksum of each array that is a result. */
struct problem {
    const struct workload *workload;
    size_t size, block_size;
    uint32_t passes;

    uint32_t items, width;
    struct array_plan arrays[MOST_ARRAYS];
    uint32_t answer;
};

struct job;

struct workload {
    const char *name;
    /* Sets the items, the width and the arrays, which together take about problem->size bytes. */
    void (*plan)(struct problem *problem);
    /* work.step is the number of the pass. */
    void (*run_pass)(struct job *job, struct workload_args work);
    /* Does all passes in plain C, with no kernel's code, and returns the total of work.sums. */
    uint32_t (*solve)(const struct problem *problem, uint32_t *const *arrays);
    unsigned traits;
};

#define PREDICTABLE 1U
#define STARTS_COLD 2U /* the CPU takes all the data back before each pass */

extern const struct workload workload_scan, workload_cyclic_read, workload_cyclic_update,
    workload_strided, workload_stencil, workload_matmul, workload_random_uniform,
    workload_random_skewed, workload_bfs, workload_spmv, workload_aggregate, workload_training;
extern const struct workload *const workloads[WORKLOADS];
/* It has a row of its own, and is not among those. */
extern const struct workload workload_random_skewed_fine;

/* ---- For the functions above ---- */

void plan_array(struct problem *problem, int array, size_t words,
                uint32_t (*initial)(const struct problem *problem, size_t index), bool is_result);
uint32_t initial_noise(const struct problem *problem, size_t index);
uint32_t initial_zero(const struct problem *problem, size_t index);
/* Zeroed, for free(). Ends the program if there is no memory. */
uint32_t *allocate_words(size_t words);
/* Splits [0, count) among threads, and adds up what they return. */
typedef uint32_t part_function(const void *context, size_t first, size_t end);
uint32_t sum_in_parts(size_t count, part_function *function, const void *context);

void job_launch(struct job *job, const struct twins *kernel, const struct workload_args *work);
/* Waits for the launches so far, and takes their signal. */
bool job_made_progress(struct job *job);

#ifdef __cplusplus
}
#endif

#endif
