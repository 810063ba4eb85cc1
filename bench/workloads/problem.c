#include "problem.h"

#include "port.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_PARTS 12
#define LEAST_PART (4 * MIB)

const struct workload *const workloads[WORKLOADS] = {
    &workload_scan,    &workload_cyclic_read, &workload_cyclic_update,  &workload_strided,
    &workload_stencil, &workload_matmul,      &workload_random_uniform, &workload_random_skewed,
    &workload_bfs,     &workload_spmv,        &workload_aggregate,      &workload_training,
};

/* ---- Threads, because on a GPU the CPU's share takes far longer than the passes do ---- */

struct part {
    part_function *function;
    const void *context;
    size_t first, end;
    pthread_t thread;
    uint32_t sum;
    bool has_thread;
};

static void *run_part(void *argument)
{
    struct part *part = argument;
    part->sum = part->function(part->context, part->first, part->end);
    return NULL;
}

uint32_t sum_in_parts(size_t count, part_function *function, const void *context)
{
    struct part parts[MOST_PARTS];
    const size_t used = clamp(count / LEAST_PART, 1, MOST_PARTS);
    for (size_t index = 0; index < used; index++) {
        struct part *part = &parts[index];
        *part = (struct part){.function = function,
                              .context = context,
                              .first = count * index / used,
                              .end = count * (index + 1) / used};
        part->has_thread = index && !pthread_create(&part->thread, NULL, run_part, part);
    }
    uint32_t sum = 0;
    for (struct part *part = parts; part < parts + used; part++) {
        if (part->has_thread)
            pthread_join(part->thread, NULL);
        else
            run_part(part);
        sum += part->sum;
    }
    return sum;
}

/* ---- Data ---- */

void plan_array(struct problem *problem, int array, size_t words,
                uint32_t (*initial)(const struct problem *problem, size_t index), bool is_result)
{
    problem->arrays[array] = (struct array_plan){words, initial, is_result};
}

uint32_t initial_noise(const struct problem *problem, size_t index)
{
    (void)problem;
    return noise((uint32_t)index);
}

uint32_t initial_zero(const struct problem *problem, size_t index)
{
    (void)problem;
    (void)index;
    return 0;
}

uint32_t *allocate_words(size_t words)
{
    uint32_t *memory = calloc(MAX(words, 1), sizeof *memory);
    if (!memory) {
        perror("bench: cannot allocate a workload's data");
        exit(1);
    }
    /* Huge pages spare page faults and TLB misses, in gigabytes of random accesses. */
    const size_t into_page = (uintptr_t)memory % (size_t)getpagesize();
    madvise((char *)memory - into_page, into_page + words * sizeof *memory, MADV_HUGEPAGE);
    return memory;
}

size_t problem_bytes(const struct problem *problem, int array)
{
    return problem->arrays[array].words * sizeof(uint32_t);
}

struct array_job {
    const struct problem *problem;
    const struct array_plan *plan;
    uint32_t *words;
};

static uint32_t fill_part(const void *context, size_t first, size_t end)
{
    const struct array_job *job = context;
    for (size_t index = first; index < end; index++)
        job->words[index] = job->plan->initial(job->problem, index);
    return 0;
}

void problem_fill(const struct problem *problem, uint32_t *const *arrays)
{
    for (int array = 0; array < MOST_ARRAYS; array++) {
        const struct array_job job = {problem, &problem->arrays[array], arrays[array]};
        sum_in_parts(job.plan->words, fill_part, &job);
    }
}

/* ---- Answers ---- */

static uint32_t checksum_part(const void *context, size_t first, size_t end)
{
    const uint32_t *words = context;
    uint32_t checksum = 0;
    for (size_t index = first; index < end; index++)
        checksum += words[index] * weight_of(index);
    return checksum;
}

uint32_t problem_checksum(const struct problem *problem, uint32_t *const *arrays)
{
    uint32_t checksum = 0;
    for (int array = 0; array < MOST_ARRAYS; array++) {
        const size_t words = problem->arrays[array].is_result ? problem->arrays[array].words : 0;
        checksum += sum_in_parts(words, checksum_part, arrays[array]);
    }
    return checksum;
}

struct problem problem_make(const struct workload *workload, size_t size, size_t block_size,
                            uint32_t passes)
{
    struct problem problem = {
        .workload = workload, .size = size, .block_size = block_size, .passes = passes};
    workload->plan(&problem);

    uint32_t *arrays[MOST_ARRAYS];
    for (int array = 0; array < MOST_ARRAYS; array++)
        arrays[array] = allocate_words(problem.arrays[array].words);
    problem_fill(&problem, arrays);
    problem.answer = workload->solve(&problem, arrays);
    problem.answer += problem_checksum(&problem, arrays);
    for (int array = 0; array < MOST_ARRAYS; array++)
        free(arrays[array]);
    return problem;
}

/* ---- Passes ---- */

void job_launch(struct job *job, const struct twins *kernel, const struct workload_args *work)
{
    job->launch(job, kernel, work);
}

bool job_made_progress(struct job *job)
{
    job->wait(job);
    return __atomic_exchange_n(&job->work.signals->progress, 0, __ATOMIC_SEQ_CST);
}

void job_run_pass(struct job *job, const struct problem *problem, uint32_t pass)
{
    job->work.items = problem->items;
    job->work.width = problem->width;
    job->work.step = pass;
    problem->workload->run_pass(job, job->work);
    job->wait(job);
}
