#include "trial.h"

#include <stdio.h>
#include <string.h>

/* A run has settled once it gains less than this from one pass to the next. */
#define SETTLED_GAIN 1.03
/* Ending a run sooner than this would save little. */
#define LEAST_RUN (50 * MILLISECOND)

struct device_job {
    struct job job;
    struct bench *bench;
    const struct problem *problem;
    enum memory memory;
    uint32_t *arrays[MOST_ARRAYS]; /* as allocated; kernels may be given copies instead */

    uint64_t deadline;
    _Atomic uint32_t finished;
};

/* ---- Launches ---- */

static void launch(struct job *job, const struct twins *kernel, const struct workload_args *work)
{
    const struct device_job *run = (struct device_job *)job;
    if (run->memory == MANAGED)
        check(ferry_launch(kernel->checked, MOST_THREADS, work, NULL));
    else
        raw_launch(run->bench, 0, kernel->raw, work);
}

static void wait_for_launches(struct job *job)
{
    const struct device_job *run = (struct device_job *)job;
    if (run->memory == MANAGED)
        check(ferry_sync());
    else
        raw_wait(run->bench, 0);
}

/* ---- Memory ---- */

static size_t total_bytes(const struct problem *problem)
{
    size_t size = 0;
    for (int array = 0; array < MOST_ARRAYS; array++)
        size += problem_bytes(problem, array);
    return size;
}

static void allocate(struct device_job *run)
{
    struct backend *backend = run->bench->backend;
    struct workload_args *work = &run->job.work;
    work->sums = run->bench->sums;
    check(backend->ops->allocate_device(backend, sizeof *work->stopped, (void **)&work->stopped));
    check(backend->ops->allocate_mapped(backend, sizeof *work->signals, (void **)&work->signals));
    for (int array = 0; array < MOST_ARRAYS && run->problem->arrays[array].words; array++) {
        const size_t size = problem_bytes(run->problem, array);
        if (run->memory == MANAGED)
            check(!(run->arrays[array] = ferry_aligned_alloc(run->problem->block_size, size)));
        else
            check(backend->ops->allocate_mapped(backend, size, (void **)&run->arrays[array]));
        work->arrays[array] = run->arrays[array];
    }
}

static void release(const struct device_job *run)
{
    struct backend *backend = run->bench->backend;
    const struct workload_args *work = &run->job.work;
    for (int array = 0; array < MOST_ARRAYS && run->arrays[array]; array++) {
        if (run->memory == MANAGED)
            check(ferry_free(run->arrays[array]));
        else
            backend->ops->free_mapped(backend, run->arrays[array],
                                      problem_bytes(run->problem, array));
    }
    backend->ops->free_mapped(backend, work->signals, sizeof *work->signals);
    backend->ops->free_device(backend, work->stopped, sizeof *work->stopped);
}

struct arrays_copy {
    const struct device_job *run;
    uint32_t *const *from;
};

/* The arrays count as one, so that small ones keep every thread busy too. */
static uint32_t copy_part(const void *context, size_t first, size_t end)
{
    const struct arrays_copy *copy = context;
    for (int array = 0; array < MOST_ARRAYS; array++) {
        const size_t words = copy->run->problem->arrays[array].words;
        if (first < MIN(end, words))
            memcpy(copy->run->arrays[array] + first, copy->from[array] + first,
                   (MIN(end, words) - first) * sizeof(uint32_t));
        first -= MIN(first, words);
        end -= MIN(end, words);
    }
    return 0;
}

static void fill(const struct device_job *run, uint32_t *const *initial)
{
    if (initial)
        sum_in_parts(total_bytes(run->problem) / sizeof(uint32_t), copy_part,
                     &(struct arrays_copy){run, initial});
    else
        problem_fill(run->problem, run->arrays);
}

static void copy_small_arrays(struct device_job *run)
{
    size_t used = 0;
    for (int array = 1; array < MOST_ARRAYS && run->arrays[array]; array++) {
        const size_t size = problem_bytes(run->problem, array);
        if (used + size > run->bench->budget)
            die("the small arrays of %s do not fit in the budget", run->problem->workload->name);
        run->job.work.arrays[array] = run->bench->raw + used / sizeof(uint32_t);
        raw_copy(run->bench, 0, run->job.work.arrays[array], run->arrays[array], size);
        used += round_up(size, TILE_BYTES);
    }
    raw_wait(run->bench, 0);
}

static void copy_head(struct device_job *run)
{
    const size_t size = MIN(problem_bytes(run->problem, 0), run->bench->budget);
    raw_copy(run->bench, 0, run->bench->raw, run->arrays[0], size);
    raw_wait(run->bench, 0);
    run->job.work.head = run->bench->raw;
    run->job.work.head_words = size / sizeof(uint32_t);
}

static void empty_the_device(const struct device_job *run)
{
    uint32_t *const *arrays = run->job.work.arrays;
    for (int array = 0; run->memory == MANAGED && array < MOST_ARRAYS && arrays[array]; array++)
        send_to_cpu(arrays[array], problem_bytes(run->problem, array));
}

/* The first launch pins all that is allocated, which is no policy's doing. */
static void pin(const struct device_job *run)
{
    if (run->memory != MANAGED)
        return;
    check(ferry_launch(&probe, 1, &(struct probe_args){.sums = run->bench->sums}, NULL));
    check(ferry_sync());
}

/* ---- Stopping: kernels end themselves, because the GPU may be shared. ---- */

static bool is_stopped(const struct device_job *run)
{
    return __atomic_load_n(&run->job.work.signals->stop, __ATOMIC_SEQ_CST);
}

static void *watch(void *argument)
{
    struct device_job *run = argument;
    uint64_t now;
    while ((now = os_now()) < run->deadline && !run->finished)
        os_wait(&run->finished, false, run->deadline - now);
    if (now >= run->deadline)
        __atomic_store_n(&run->job.work.signals->stop, 1, __ATOMIC_SEQ_CST);
    return NULL;
}

/* ---- Timing ---- */

/* Its verdict is OUTRUN, or else NOT_RUN. */
static struct trial time_passes(struct device_job *run, double speed_to_beat)
{
    const struct problem *problem = run->problem;
    const uint64_t first_start = os_now();
    double speeds[WARM_PASSES + SAMPLES] = {0};
    double last_seconds = 0;
    const size_t size = total_bytes(problem);
    for (uint32_t pass = 0; pass < problem->passes && !is_stopped(run); pass++) {
        if (problem->workload->traits & STARTS_COLD)
            empty_the_device(run);
        const uint64_t start = os_now();
        job_run_pass(&run->job, problem, pass);
        /* Where two arrays take turns, single passes can be quick and slow by turns. */
        const double seconds = seconds_since(start);
        speeds[pass] = 2 * (double)size / (last_seconds + seconds) / 1e9;
        last_seconds = seconds;
        if (pass >= WARM_PASSES && pass + 1 < problem->passes && speeds[pass] < speed_to_beat &&
            speeds[pass] < SETTLED_GAIN * speeds[pass - 1] && os_now() - first_start > LEAST_RUN)
            return (struct trial){.verdict = OUTRUN, .speed = speeds[pass]};
    }
    return (struct trial){.speed = median_of(speeds + WARM_PASSES, problem->passes - WARM_PASSES)};
}

struct trial trial_run(struct bench *bench, const struct problem *problem, enum memory memory,
                       struct terms terms)
{
    struct device_job run = {.job = {.launch = launch, .wait = wait_for_launches},
                             .bench = bench,
                             .problem = problem,
                             .memory = memory};
    allocate(&run);
    fill(&run, terms.initial);
    if (memory == SMALL_ARRAYS_RESIDENT)
        copy_small_arrays(&run);
    if (memory == HEAD_RESIDENT)
        copy_head(&run);
    pin(&run);
    empty_the_device(&run);

    pthread_t watchdog;
    const uint64_t start = os_now();
    run.deadline = start + MIN(terms.limit, LONGEST_TRIAL);
    check(os_start_thread(&watchdog, "watchdog", watch, &run));
    struct trial trial = time_passes(&run, terms.speed_to_beat);
    trial.duration = os_now() - start;
    trial.stats = read_stats();
    run.finished = true;
    os_wake(&run.finished);
    pthread_join(watchdog, NULL);

    const uint32_t sum = take_sum(bench);
    if (is_stopped(&run))
        trial = (struct trial){STOPPED, 0, trial.duration, trial.stats};
    else if (trial.verdict != OUTRUN)
        trial.verdict =
            sum + problem_checksum(problem, run.arrays) == problem->answer ? CORRECT : WRONG;
    release(&run);
    return trial;
}

void trial_log(const struct bench *bench, const struct problem *problem, const char *name,
               const struct trial *trial)
{
    static const char *const remarks[] = {[NOT_RUN] = ", not run",
                                          [CORRECT] = "",
                                          [WRONG] = ", WRONG RESULT",
                                          [STOPPED] = ", stopped",
                                          [OUTRUN] = ", outrun"};
    (void)fprintf(stderr,
                  "%s at %.3g times, %s: %.2f GB/s%s%s; %.0f ms, %zu MiB in, %zu MiB out, "
                  "%zu remote\n",
                  problem->workload->name, (double)problem->size / (double)bench->budget, name,
                  trial->speed, bench->has_gpu ? "" : " (emulated)", remarks[trial->verdict],
                  (double)trial->duration / (double)MILLISECOND,
                  (size_t)trial->stats.bytes_to_device / MIB,
                  (size_t)trial->stats.bytes_to_host / MIB, (size_t)trial->stats.remote_blocks);
}
