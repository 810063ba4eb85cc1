/* What the rows share. Baselines use the backend directly, with no pager in the way. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "backend/backend.h"
#include "kernels.h"

#define SAMPLES 7
#define WARM_PASSES 2
#define NO_GPU "it needs a GPU"
#define BASELINE_QUEUES 4

struct bench {
    ferry_device_info device;
    size_t budget;
    bool has_gpu;

    struct backend *backend;
    struct queue *queues[BASELINE_QUEUES];
    uint32_t *pinned; /* 1.5 times the budget, filled with the pattern */
    uint32_t *raw;    /* device memory of the budget's size */
    uint32_t *sums, *host_sums;
};

struct result {
    double ours, baseline;
    bool correct;
    const char *skipped; /* why the row cannot run here, or NULL */
};

/* ---- support.c ---- */

__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
/* Ends the program if a Ferry call failed. */
void check(int error);
/* FERRY_BUDGET wins over both budgets. */
void bench_open(struct bench *bench, size_t gpu_budget, size_t emulated_budget);
/* Frees every managed allocation. */
void bench_restart(struct bench *bench);
/* These restart Ferry with another setting. A NULL value goes back to the variable. */
int bench_try_to_configure(struct bench *bench, const char *setting, const char *value);
void bench_configure(struct bench *bench, const char *setting, const char *value);
void bench_configure_size(struct bench *bench, const char *setting, size_t size);
/* Restarts Ferry if it is running with another block size. NULL is the default one. */
void bench_use_block_size(struct bench *bench, const char *block_size);

uint32_t pattern(size_t index);
void fill_with_pattern(uint32_t *data, size_t size);
uint32_t pattern_sum(size_t size);
uint32_t *allocate_filled(size_t size);
/* Leaves none of the data in device memory. */
void send_to_cpu(const void *data, size_t size);
/* Leaves the data written by the CPU and pinned, with nothing in device memory. */
void make_cold(uint32_t *data, size_t size);

/* It has no name in any directory, so it goes with the process. */
struct scratch_file {
    int descriptor;
    char path[32];
};

/* In FERRY_SPILL_DIR. */
struct scratch_file open_scratch_file(void);

void raw_copy(struct bench *bench, int queue, void *to, const void *from, size_t size);
void raw_launch(struct bench *bench, int queue, const ferry_kernel *kernel, const void *args);
void raw_wait(struct bench *bench, int queue);
/* The total that kernels have added to bench->sums since the last call. */
uint32_t take_sum(struct bench *bench);

ferry_stats read_stats(void);
size_t resident_bytes(const void *data, size_t size);

double seconds_since(uint64_t start);
double gigabytes_per_second(size_t bytes, uint64_t start);
/* Both sort the samples. */
double median_of(double *samples, size_t count);
double median(double samples[SAMPLES]);

struct result measured(double ours, double baseline, bool correct);
struct result skipped(const char *reason);

/* Why rows that run other programs cannot run here, or NULL. */
const char *obstacle_to_programs(const struct bench *bench);

/* ---- The rows ---- */

struct result row_resident_span(struct bench *bench);
struct result row_resident_element(struct bench *bench);
struct result row_cold_scan(struct bench *bench);
struct result row_cold_scan_fresh(struct bench *bench);
struct result row_cyclic_read(struct bench *bench);
struct result row_cyclic_element(struct bench *bench);
struct result row_cyclic_update(struct bench *bench);
struct result row_cyclic_update_split(struct bench *bench);
struct result row_cpu_readback(struct bench *bench);
struct result row_trace_cost(struct bench *bench);

struct result row_random_uniform(struct bench *bench);
struct result row_random_skewed(struct bench *bench);
struct result row_random_skewed_fine(struct bench *bench);
struct result row_graph_over(struct bench *bench);
struct result row_graph_over_tuned(struct bench *bench);
struct result row_default_vs_best(struct bench *bench);
struct result row_default_vs_belady(struct bench *bench);

struct result row_file_scan(struct bench *bench);
struct result row_staged_scan(struct bench *bench);

struct result row_plain_resident(struct bench *bench);
struct result row_plain_cold(struct bench *bench);
struct result row_plain_first_over(struct bench *bench);
struct result row_plain_cyclic_read(struct bench *bench);
struct result row_plain_stages(struct bench *bench);
struct result row_plain_stages_named(struct bench *bench);

struct result row_plain_launch(struct bench *bench);
struct result row_torch_fits(struct bench *bench);
struct result row_torch_over(struct bench *bench);
struct result row_llm_prefill(struct bench *bench);
struct result row_llm_decode(struct bench *bench);
struct result row_llm_prefill_trusted(struct bench *bench);
struct result row_llm_unpinned(struct bench *bench);
struct result row_llm_decode_trusted(struct bench *bench);
struct result row_llm_near(struct bench *bench);
struct result row_lora(struct bench *bench);
struct result row_matmul_over(struct bench *bench);

struct result row_handover(struct bench *bench);
struct result row_share_idle(struct bench *bench);
struct result row_share_busy(struct bench *bench);

struct result row_rewritten_resident(struct bench *bench);
struct result row_rewritten_over(struct bench *bench);
struct result row_rewritten_skewed(struct bench *bench);
struct result row_rewritten_start(struct bench *bench);

struct result row_gpu_fault(struct bench *bench);
struct result row_cpu_fault(struct bench *bench);
struct result row_fault_scaling(struct bench *bench);
struct result row_bookkeeping(struct bench *bench);

struct result row_malloc(struct bench *bench);
struct result row_malloc_threads(struct bench *bench);
struct result row_malloc_4k(struct bench *bench);
struct result row_malloc_4k_threads(struct bench *bench);
struct result row_malloc_100k(struct bench *bench);
struct result row_malloc_100k_threads(struct bench *bench);
struct result row_malloc_burst_1k(struct bench *bench);
struct result row_malloc_burst_1k_threads(struct bench *bench);
struct result row_malloc_burst_10k(struct bench *bench);
struct result row_malloc_burst_10k_threads(struct bench *bench);
struct result row_malloc_cuda(struct bench *bench);
struct result row_fragmented(struct bench *bench);
struct result row_aligned(struct bench *bench);
struct result row_free_advised(struct bench *bench);
struct result row_realloc(struct bench *bench);

#endif
