/* The rows that judge the default policies. docs/workloads.md gives the method. */
#include "workloads/contest.h"
#include "workloads/recording.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#define MULTIPLE 1.5
/* A search through zero-copy memory takes seconds. */
#define GRAPH_SAMPLES 3
#define UNFIT "the budget is too small or too large for the workloads"

/* Restarts Ferry, and returns the budget to go back to. */
static size_t limit_budget(struct bench *bench, size_t gpu_limit)
{
    const size_t budget = bench->budget;
    bench_configure_size(bench, "budget",
                         MIN(budget, bench->has_gpu ? gpu_limit : EMULATED_CONTEST_BUDGET));
    return budget;
}

static struct result against_zero_copy(struct bench *bench, const struct workload *workload,
                                       double multiple, uint32_t samples)
{
    const size_t budget = limit_budget(bench, SIZE_MAX);
    if (!contest_fits(bench, multiple)) {
        bench_configure_size(bench, "budget", budget);
        return skipped(UNFIT);
    }
    const struct problem problem = contest_problem(bench, workload, multiple, samples);
    const struct trial baseline = trial_run(bench, &problem, ZERO_COPY, FOREVER);
    trial_log(bench, &problem, "zero-copy", &baseline);
    const struct trial ours = trial_run(bench, &problem, MANAGED, FOREVER);
    trial_log(bench, &problem, "default", &ours);
    bench_configure_size(bench, "budget", budget);
    return measured(ours.speed, baseline.speed,
                    ours.verdict == CORRECT && baseline.verdict == CORRECT);
}

struct result row_random_uniform(struct bench *bench)
{
    return against_zero_copy(bench, &workload_random_uniform, 3, SAMPLES);
}

struct result row_random_skewed(struct bench *bench)
{
    return against_zero_copy(bench, &workload_random_skewed, MULTIPLE, SAMPLES);
}

struct result row_graph_over(struct bench *bench)
{
    return against_zero_copy(bench, &workload_bfs, MULTIPLE, GRAPH_SAMPLES);
}

static struct result against_best(struct bench *bench, const struct problem *problem)
{
    struct contender contenders[MOST_CONTENDERS];
    struct trial trials[MOST_CONTENDERS] = {0};
    const size_t count = list_contenders(contenders);
    trials[0] = contest_run(bench, problem, &contenders[0], NULL);
    bool correct = trials[0].verdict == CORRECT;
    for (size_t index = 1; index < count; index++) {
        if (contenders[index].setting)
            trials[index] = contest_run(bench, problem, &contenders[index], &trials[0]);
        correct &= trials[index].verdict != WRONG;
    }
    const size_t best = best_rival(contenders, trials, count);
    (void)fprintf(stderr, "  %-15s %9.2f %9.2f GB/s  %s\n", problem->workload->name,
                  trials[0].speed, trials[best].speed, contenders[best].name);
    return measured(trials[0].speed, trials[best].speed, correct);
}

struct result row_default_vs_best(struct bench *bench)
{
    const size_t budget = limit_budget(bench, CONTEST_BUDGET);
    struct result worst = skipped(UNFIT);
    bool correct = true;
    struct problem problems[WORKLOADS];
    const size_t count = contest_fits(bench, MULTIPLE) ? WORKLOADS : 0;
    contest_problems(bench, workloads, count, MULTIPLE, SAMPLES, problems);
    for (size_t index = 0; index < count; index++) {
        const struct result result = against_best(bench, &problems[index]);
        if (worst.skipped || result.ours * worst.baseline < worst.ours * result.baseline)
            worst = result;
        correct &= result.correct;
    }
    worst.correct = correct;
    bench_configure_size(bench, "budget", budget);
    return worst;
}

/* Both figures are geometric means, so their ratio is the geometric mean of the ratios. */
struct result row_default_vs_belady(struct bench *bench)
{
    (void)bench;
    double ours = 1;
    double optimum = 1;
    double count = 0;
    bool correct = true;
    for (size_t index = 0; index < WORKLOADS; index++) {
        if (!(workloads[index]->traits & PREDICTABLE))
            continue;
        const struct scratch_file trace = open_scratch_file();
        correct &= record_workload(workloads[index], MULTIPLE, trace.path);
        ours *= (double)count_misses(trace.path, "default");
        optimum *= (double)count_misses(trace.path, "belady");
        count++;
        close(trace.descriptor);
    }
    return measured(pow(ours, 1 / count), pow(optimum, 1 / count), correct);
}
