/* The rows that judge the default policies. docs/workloads.md gives the method. */
#include "workloads/contest.h"
#include "workloads/recording.h"

#include <math.h>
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

static struct result against(struct bench *bench, enum memory rival,
                             const struct workload *workload, double multiple, uint32_t samples)
{
    const size_t budget = limit_budget(bench, SIZE_MAX);
    if (!contest_fits(bench, multiple)) {
        bench_configure_size(bench, "budget", budget);
        return skipped(UNFIT);
    }
    const struct problem problem = contest_problem(bench, workload, multiple, samples);
    const struct terms unlimited = {.limit = FOREVER};
    const struct trial baseline = trial_run(bench, &problem, rival, unlimited);
    trial_log(bench, &problem, rival == ZERO_COPY ? "zero-copy" : "placed by hand", &baseline);
    const struct trial ours = trial_run(bench, &problem, MANAGED, unlimited);
    trial_log(bench, &problem, "default", &ours);
    bench_configure_size(bench, "budget", budget);
    return measured(ours.speed, baseline.speed,
                    ours.verdict == CORRECT && baseline.verdict == CORRECT);
}

struct result row_random_uniform(struct bench *bench)
{
    return against(bench, ZERO_COPY, &workload_random_uniform, 3, SAMPLES);
}

struct result row_random_skewed(struct bench *bench)
{
    return against(bench, ZERO_COPY, &workload_random_skewed, MULTIPLE, SAMPLES);
}

struct result row_random_skewed_fine(struct bench *bench)
{
    return against(bench, HEAD_RESIDENT, &workload_random_skewed_fine, MULTIPLE, SAMPLES);
}

struct result row_graph_over(struct bench *bench)
{
    return against(bench, ZERO_COPY, &workload_bfs, MULTIPLE, GRAPH_SAMPLES);
}

struct result row_graph_over_tuned(struct bench *bench)
{
    return against(bench, SMALL_ARRAYS_RESIDENT, &workload_bfs, MULTIPLE, GRAPH_SAMPLES);
}

struct result row_default_vs_best(struct bench *bench)
{
    static struct contender contenders[MOST_CONTENDERS];
    static struct column columns[WORKLOADS];
    const size_t budget = limit_budget(bench, CONTEST_BUDGET);
    struct result result = skipped(UNFIT);
    if (contest_fits(bench, MULTIPLE)) {
        const struct contest contest = {bench,     contenders, list_contenders(contenders), columns,
                                        WORKLOADS, FOREVER,    .seeks_only_the_best = true};
        const bool correct = contest_hold(&contest, workloads, MULTIPLE, SAMPLES);
        const struct column *worst = contest_worst_column(&contest);
        result = worst ? measured(worst->cells[0].speed,
                                  worst->cells[contest_best_rival(&contest, worst)].speed, correct)
                       : measured(0, 0, false);
    }
    bench_configure_size(bench, "budget", budget);
    return result;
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
