#include "contest.h"

#include "policy/choice.h"
#include "policy/presets.h"

#include <stdio.h>
#include <string.h>

void add_contender(struct contender *contenders, size_t *count, const char *setting,
                   const char *value)
{
    if (*count == MOST_CONTENDERS)
        die("there are more policies than MOST_CONTENDERS");
    struct contender *contender = &contenders[(*count)++];
    *contender = (struct contender){.setting = setting, .value = value};
    (void)snprintf(contender->name, sizeof contender->name, "%s=%s", setting, value);
}

size_t list_contenders(struct contender contenders[MOST_CONTENDERS])
{
    static const char *const settings[] = {"evict", "prefetch", "place"};
    size_t count = 0;
    contenders[count++] = (struct contender){.name = "default"};
    contenders[count++] = (struct contender){.name = "zero-copy", .memory = ZERO_COPY};
    /* The workloads make no plain launches. */
    for (int kind = 0; kind < FERRY_POLICY_PLAIN; kind++)
        for (const ferry_policy *const *policy = policy_list(kind); *policy; policy++)
            if (strcmp((*policy)->name, "default") != 0)
                add_contender(contenders, &count, settings[kind], (*policy)->name);
    for (const struct preset *preset = presets; preset->name; preset++)
        add_contender(contenders, &count, "preset", preset->name);
    return count;
}

bool contest_fits(const struct bench *bench, double multiple)
{
    const double size = (double)bench->budget * multiple;
    return size >= (double)MAX(LEAST_PROBLEM, 4 * bench->device.block_size) &&
           size <= (double)MOST_PROBLEM;
}

struct problem contest_problem(const struct bench *bench, const struct workload *workload,
                               double multiple, uint32_t samples)
{
    return problem_make(workload, (size_t)((double)bench->budget * multiple),
                        bench->device.block_size, WARM_PASSES + samples);
}

struct solver {
    const struct bench *bench;
    const struct workload *workload;
    double multiple;
    uint32_t samples;
    struct problem *problem;
    pthread_t thread;
};

static void *solve(void *argument)
{
    const struct solver *solver = argument;
    *solver->problem =
        contest_problem(solver->bench, solver->workload, solver->multiple, solver->samples);
    return NULL;
}

void contest_problems(const struct bench *bench, const struct workload *const *chosen, size_t count,
                      double multiple, uint32_t samples, struct problem *problems)
{
    struct solver solvers[WORKLOADS];
    for (size_t index = 0; index < count; index++) {
        solvers[index] =
            (struct solver){bench, chosen[index], multiple, samples, &problems[index], 0};
        check(os_start_thread(&solvers[index].thread, "solver", solve, &solvers[index]));
    }
    for (size_t index = 0; index < count; index++)
        pthread_join(solvers[index].thread, NULL);
}

struct trial contest_run(struct bench *bench, const struct problem *problem,
                         const struct contender *contender, const struct trial *standard)
{
    const ferry_device_info usual = bench->device;
    struct trial trial = {.verdict = NOT_RUN};
    if (contender->setting && bench_try_to_configure(bench, contender->setting, contender->value))
        (void)fprintf(stderr, "bench: %s is left out: %s\n", contender->name, ferry_last_error());
    else
        trial = trial_run(bench, problem, contender->memory,
                          standard ? PATIENCE * standard->duration : FOREVER);
    /* Ferry starts again when it is next used, which may be with another setting. */
    check(ferry_shutdown());
    check(contender->setting ? ferry_configure(contender->setting, NULL) : 0);
    bench->device = usual;
    return trial;
}

size_t best_rival(const struct contender *contenders, const struct trial *trials, size_t count)
{
    size_t best = 0;
    for (size_t index = 0; index < count; index++)
        if (contenders[index].setting && trials[index].verdict == CORRECT &&
            (!best || trials[index].speed > trials[best].speed))
            best = index;
    return best;
}
