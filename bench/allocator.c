/*
 * The rows for a small allocation with its free. Every allocator is called through its shared
 * library, by the same loop, and is timed by the CPU time of the threads that call it.
 */
#include "bench.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FEW_LIVE 64
#define MANY_LIVE 4096
#define MOST_LIVE 100000
#define SHORT_BURST 1000
#define LONG_BURST 10000
#define THREADS 4
#define PAIRS 2000000
#define FEWER_PAIRS 400000
#define CUDA_PAIRS 2000

/* All within glibc's per-thread cache, where it is quickest. */
static const size_t sizes[] = {24, 1000, 64, 200, 500, 100, 700, 256};

/* The program's own copy of Ferry is linked statically, so this is a second one. */
static struct {
    __typeof__(ferry_configure) *ferry_configure;
    __typeof__(ferry_sync) *ferry_sync;
    __typeof__(ferry_last_error) *ferry_last_error;
    __typeof__(ferry_malloc) *ferry_malloc;
    __typeof__(ferry_free) *ferry_free;
    __typeof__(ferry_shutdown) *ferry_shutdown;
    __typeof__(malloc) *malloc;
    __typeof__(free) *free;
    int (*cuDevicePrimaryCtxRetain)(void **context, int device);
    int (*cuCtxSetCurrent)(void *context);
    int (*cuMemAlloc_v2)(void **ptr, size_t size);
    int (*cuMemFree_v2)(void *ptr);
} shared;

#define LOAD(library, name) (*(void **)&shared.name = load(library, #name))

static void give_up(const char *message)
{
    (void)fprintf(stderr, "bench: %s\n", message);
    exit(1);
}

static void *load(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW);
    void *function = handle ? dlsym(handle, name) : NULL;
    if (!function)
        give_up(dlerror());
    return function;
}

/* ---- One thread's part of a sample ---- */

struct churning {
    unsigned threads;
    size_t live, pairs;
    bool bursts; /* it allocates all and then frees all, instead of replacing each in turn */
};

struct worker {
    struct churning churning;
    pthread_t thread;
    pthread_barrier_t *warm;
    double nanoseconds_each;
    bool correct;
};

static double thread_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Inlined with an allocator's two calls. The first pass warms up. */
__attribute__((always_inline)) static inline void *
churn(struct worker *worker, void *(*allocate)(size_t size), bool (*release)(void *object))
{
    const size_t live = worker->churning.live;
    const size_t rounds = worker->churning.pairs / live;
    const bool bursts = worker->churning.bursts;
    void **objects = (void **)calloc(live, sizeof *objects);
    bool correct = true;
    if (!objects)
        give_up("out of memory");
    for (int pass = 0; pass < 2; pass++) {
        pthread_barrier_wait(worker->warm);
        const double start = thread_nanoseconds();
        for (size_t round = 0; round < rounds; round++) {
            for (size_t index = 0; index < live; index++) {
                correct &= bursts || release(objects[index]);
                objects[index] = allocate(sizes[(round + index) % LENGTH(sizes)]);
                correct &= objects[index] != NULL;
            }
            for (size_t index = 0; bursts && index < live; index++)
                correct &= release(objects[index]);
        }
        worker->nanoseconds_each = (thread_nanoseconds() - start) / (double)(rounds * live);
    }
    for (size_t index = 0; !bursts && index < live; index++)
        correct &= release(objects[index]);
    free((void *)objects);
    worker->correct = correct;
    return NULL;
}

static bool free_in_ferry(void *object)
{
    return shared.ferry_free(object) == 0;
}

static bool free_in_glibc(void *object)
{
    shared.free(object);
    return true;
}

static void *allocate_in_cuda(size_t size)
{
    void *object;
    return shared.cuMemAlloc_v2(&object, size) == 0 ? object : NULL;
}

static bool free_in_cuda(void *object)
{
    return !object || shared.cuMemFree_v2(object) == 0;
}

static void *churn_ferry(void *worker)
{
    return churn(worker, shared.ferry_malloc, free_in_ferry);
}

static void *churn_glibc(void *worker)
{
    return churn(worker, shared.malloc, free_in_glibc);
}

/* Without a context, every allocation fails and so does the row. */
static void *churn_cuda(void *argument)
{
    struct worker *worker = argument;
    void *context;
    worker->churning.pairs = CUDA_PAIRS;
    if (shared.cuDevicePrimaryCtxRetain(&context, 0) == 0)
        shared.cuCtxSetCurrent(context);
    return churn(worker, allocate_in_cuda, free_in_cuda);
}

/* ---- The rows ---- */

static double sample_with(void *(*run)(void *worker), struct churning churning, bool *correct)
{
    const unsigned threads = churning.threads;
    struct worker workers[THREADS];
    pthread_barrier_t warm;
    double total = 0;
    pthread_barrier_init(&warm, NULL, threads);
    for (struct worker *worker = workers; worker < workers + threads; worker++) {
        *worker = (struct worker){.churning = churning, .warm = &warm};
        check(os_start_thread(&worker->thread, "bench-churn", run, worker));
    }
    for (struct worker *worker = workers; worker < workers + threads; worker++) {
        pthread_join(worker->thread, NULL);
        total += worker->nanoseconds_each;
        *correct &= worker->correct;
    }
    pthread_barrier_destroy(&warm);
    return total / threads;
}

static struct result compare(const struct bench *bench, void *(*churn_baseline)(void *worker),
                             struct churning churning)
{
    static const char ferry[] = "$ORIGIN/../src/libferry.so";
    LOAD(ferry, ferry_configure);
    LOAD(ferry, ferry_sync);
    LOAD(ferry, ferry_last_error);
    LOAD(ferry, ferry_malloc);
    LOAD(ferry, ferry_free);
    LOAD(ferry, ferry_shutdown);
    LOAD(NULL, malloc);
    LOAD(NULL, free);
    /* No more than it takes to get the same block size, since both budgets must fit. */
    char budget[32];
    (void)snprintf(budget, sizeof budget, "%zu", MIN(bench->budget, 128 * MIB));
    if (shared.ferry_configure("budget", budget) ||
        shared.ferry_configure("backend", bench->device.backend) || shared.ferry_sync())
        give_up(shared.ferry_last_error());

    bool correct = true;
    double ours[SAMPLES];
    double baseline[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        ours[sample] = sample_with(churn_ferry, churning, &correct);
        baseline[sample] = sample_with(churn_baseline, churning, &correct);
    }
    correct &= shared.ferry_shutdown() == 0;
    return measured(median(ours), median(baseline), correct);
}

struct result row_malloc(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){1, FEW_LIVE, PAIRS, false});
}

struct result row_malloc_threads(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){THREADS, FEW_LIVE, PAIRS, false});
}

struct result row_malloc_4k(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){1, MANY_LIVE, FEWER_PAIRS, false});
}

struct result row_malloc_4k_threads(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){THREADS, MANY_LIVE, FEWER_PAIRS, false});
}

struct result row_malloc_100k(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){1, MOST_LIVE, FEWER_PAIRS, false});
}

struct result row_malloc_100k_threads(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){THREADS, MOST_LIVE, FEWER_PAIRS, false});
}

struct result row_malloc_burst_1k(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){1, SHORT_BURST, FEWER_PAIRS, true});
}

struct result row_malloc_burst_1k_threads(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){THREADS, SHORT_BURST, FEWER_PAIRS, true});
}

struct result row_malloc_burst_10k(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){1, LONG_BURST, FEWER_PAIRS, true});
}

struct result row_malloc_burst_10k_threads(struct bench *bench)
{
    return compare(bench, churn_glibc, (struct churning){THREADS, LONG_BURST, FEWER_PAIRS, true});
}

struct result row_malloc_cuda(struct bench *bench)
{
    static const char driver[] = "libcuda.so.1";
    if (!bench->has_gpu)
        return skipped(NO_GPU);
    LOAD(driver, cuDevicePrimaryCtxRetain);
    LOAD(driver, cuCtxSetCurrent);
    LOAD(driver, cuMemAlloc_v2);
    LOAD(driver, cuMemFree_v2);
    return compare(bench, churn_cuda, (struct churning){1, FEW_LIVE, PAIRS, false});
}

/* ---- The cost of one call among many objects, against its cost among a tenth as many ---- */

#define SMALL_BLOCK (64 * KIB)
#define CROWD 10000

static void *allocated(void *object)
{
    if (!object)
        give_up(ferry_last_error());
    return object;
}

/* These get room for twice `count` objects, and return the time of `count` calls. */
static double allocate_past_holes(void **objects, size_t count, size_t alignment, size_t size)
{
    for (size_t index = 0; index < 2 * count; index++)
        objects[index] = allocated(ferry_malloc(SMALL_BLOCK));
    for (size_t index = 1; index < 2 * count; index += 2)
        check(ferry_free(objects[index]));
    const double start = thread_nanoseconds();
    for (size_t index = 0; index < count; index++)
        allocated(ferry_aligned_alloc(alignment, size));
    return thread_nanoseconds() - start;
}

static double allocate_too_large_for_holes(void **objects, size_t count)
{
    return allocate_past_holes(objects, count, 1, 2 * SMALL_BLOCK);
}

static double allocate_too_aligned_for_holes(void **objects, size_t count)
{
    return allocate_past_holes(objects, count, 2 * SMALL_BLOCK, SMALL_BLOCK);
}

static double free_advised(void **objects, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        objects[index] = allocated(ferry_malloc(8 * KIB));
        check(ferry_advise(objects[index], 1, FERRY_SET_READ_MOSTLY, 0));
        check(ferry_attach(objects[index], FERRY_ATTACH_HOST, NULL));
    }
    const double start = thread_nanoseconds();
    for (size_t index = 0; index < count; index++)
        check(ferry_free(objects[index]));
    return thread_nanoseconds() - start;
}

static double grow_by_turns(void **objects, size_t count)
{
    objects[0] = objects[1] = NULL;
    const double start = thread_nanoseconds();
    for (size_t index = 0; index < count; index++)
        objects[index % 2] = allocated(ferry_realloc(objects[index % 2], (index + 1) * 8 * KIB));
    return thread_nanoseconds() - start;
}

static struct result scale(struct bench *bench, double (*run)(void **objects, size_t count))
{
    static void *objects[2 * CROWD];
    double many[SAMPLES];
    double few[SAMPLES];
    bench_use_block_size(bench, "64K");
    for (int sample = 0; sample < SAMPLES; sample++) {
        bench_restart(bench);
        many[sample] = run(objects, CROWD) / CROWD;
        bench_restart(bench);
        few[sample] = run(objects, CROWD / 10) * 10 / CROWD;
    }
    bench_restart(bench);
    return measured(median(many), median(few), true);
}

struct result row_fragmented(struct bench *bench)
{
    return scale(bench, allocate_too_large_for_holes);
}

struct result row_aligned(struct bench *bench)
{
    return scale(bench, allocate_too_aligned_for_holes);
}

struct result row_free_advised(struct bench *bench)
{
    return scale(bench, free_advised);
}

struct result row_realloc(struct bench *bench)
{
    return scale(bench, grow_by_turns);
}
