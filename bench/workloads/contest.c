#include "contest.h"

#include "policy/choice.h"
#include "policy/presets.h"

#include <stdio.h>
#include <stdlib.h>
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

struct trial contest_run(struct bench *bench, const struct problem *problem,
                         const struct contender *contender, struct terms terms)
{
    const ferry_device_info usual = bench->device;
    struct trial trial = {.verdict = NOT_RUN};
    if (contender->setting && bench_try_to_configure(bench, contender->setting, contender->value))
        (void)fprintf(stderr, "bench: %s is left out: %s\n", contender->name, ferry_last_error());
    else
        trial = trial_run(bench, problem, contender->memory, terms);
    /* Ferry starts again when it is next used, which may be with another setting. */
    check(ferry_shutdown());
    check(contender->setting ? ferry_configure(contender->setting, NULL) : 0);
    bench->device = usual;
    return trial;
}

/* ---- Every contender on several workloads ---- */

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

/* All at once, because solving takes longer than most runs. */
static void make_columns(const struct contest *contest, const struct workload *const *chosen,
                         double multiple, uint32_t samples)
{
    struct solver solvers[WORKLOADS];
    for (size_t index = 0; index < contest->column_count; index++) {
        solvers[index] = (struct solver){
            contest->bench, chosen[index], multiple, samples, &contest->columns[index].problem, 0};
        check(os_start_thread(&solvers[index].thread, "solver", solve, &solvers[index]));
    }
    for (size_t index = 0; index < contest->column_count; index++)
        pthread_join(solvers[index].thread, NULL);
}

static struct trial run_cell(const struct contest *contest, const struct column *column, size_t row,
                             struct terms terms)
{
    const struct contender *contender = &contest->contenders[row];
    const struct trial trial = contest_run(contest->bench, &column->problem, contender, terms);
    /* So that a contest which is cut short still leaves its figures. */
    trial_log(contest->bench, &column->problem, contender->name, &trial);
    return trial;
}

static struct terms usual_terms(const struct column *column, size_t row)
{
    return (struct terms){.limit = row ? PATIENCE * column->cells[0].duration : FOREVER};
}

static struct terms first_terms(const struct contest *contest, const struct column *column,
                                size_t row)
{
    if (!row || !contest->seeks_only_the_best)
        return usual_terms(column, row);
    const struct trial *cells = column->cells;
    return (struct terms){
        .limit = PATIENCE_FOR_THE_BEST * cells[0].duration,
        .speed_to_beat = MAX(cells[0].speed, cells[contest_best_rival(contest, column)].speed)};
}

/* A kernel's first launch loads it, and that holds up the copies for the launch before. */
static void load_kernels(const struct contest *contest, struct problem problem,
                         uint32_t *const *initial)
{
    problem.passes = WARM_PASSES + 1;
    if (contest->bench->has_gpu && os_now() < contest->deadline)
        (void)contest_run(contest->bench, &problem, &contest->contenders[0],
                          (struct terms){.limit = FOREVER, .initial = initial});
}

static void fill_column(const struct contest *contest, struct column *column)
{
    uint32_t *initial[MOST_ARRAYS];
    for (int array = 0; array < MOST_ARRAYS; array++)
        initial[array] = allocate_words(column->problem.arrays[array].words);
    problem_fill(&column->problem, initial);
    load_kernels(contest, column->problem, initial);
    for (size_t row = 0; row < contest->contender_count && os_now() < contest->deadline; row++) {
        struct terms terms = first_terms(contest, column, row);
        terms.initial = initial;
        if (!row || contest->contenders[row].setting || !contest->seeks_only_the_best)
            column->cells[row] = run_cell(contest, column, row, terms);
        if (column->cells[0].verdict != CORRECT)
            break;
    }
    for (int array = 0; array < MOST_ARRAYS; array++)
        free(initial[array]);
}

/* A run that is stopped counts with a speed of 0, and one that is wrong spoils the cell. */
static void repeat_cell(const struct contest *contest, struct column *column, size_t row)
{
    struct trial *cell = &column->cells[row];
    double speeds[DECIDING_RUNS] = {cell->speed};
    size_t runs = cell->verdict == OUTRUN ? 0 : 1;
    for (; runs < DECIDING_RUNS && os_now() < contest->deadline; runs++) {
        const struct trial trial = run_cell(contest, column, row, usual_terms(column, row));
        speeds[runs] = trial.speed;
        if (trial.verdict == WRONG || (trial.verdict == CORRECT && cell->verdict == OUTRUN))
            cell->verdict = trial.verdict;
    }
    cell->speed = median_of(speeds, MAX(runs, 1));
    column->is_repeated[row] = true;
}

/* False if nothing is left to repeat. */
static bool repeat_a_deciding_cell(const struct contest *contest)
{
    struct column *worst = contest_worst_column(contest);
    if (!worst)
        return false;
    const size_t row = worst->is_repeated[0] ? contest_best_rival(contest, worst) : 0;
    if (worst->is_repeated[row])
        return false;
    repeat_cell(contest, worst, row);
    return true;
}

static bool is_right(const struct contest *contest, const struct column *column)
{
    for (size_t row = 0; row < contest->contender_count; row++)
        if (column->cells[row].verdict == WRONG)
            return false;
    return column->cells[0].verdict != STOPPED;
}

bool contest_hold(const struct contest *contest, const struct workload *const *chosen,
                  double multiple, uint32_t samples)
{
    memset(contest->columns, 0, contest->column_count * sizeof *contest->columns);
    if (os_now() >= contest->deadline)
        return true;
    make_columns(contest, chosen, multiple, samples);
    for (size_t index = 0; index < contest->column_count; index++)
        fill_column(contest, &contest->columns[index]);
    while (repeat_a_deciding_cell(contest))
        continue;
    bool correct = true;
    for (size_t index = 0; index < contest->column_count; index++)
        correct &= is_right(contest, &contest->columns[index]);
    return correct;
}

size_t contest_best_rival(const struct contest *contest, const struct column *column)
{
    size_t best = 0;
    for (size_t row = 0; row < contest->contender_count; row++) {
        const struct trial *cell = &column->cells[row];
        if (contest->contenders[row].setting &&
            (cell->verdict == CORRECT || cell->verdict == OUTRUN) &&
            (!best || cell->speed > column->cells[best].speed))
            best = row;
    }
    return best;
}

struct column *contest_worst_column(const struct contest *contest)
{
    struct column *worst = NULL;
    double worst_ratio = 0;
    for (size_t index = 0; index < contest->column_count; index++) {
        struct column *column = &contest->columns[index];
        const size_t best = contest_best_rival(contest, column);
        const double ratio = best ? column->cells[0].speed / column->cells[best].speed : 0;
        if (best && (!worst || ratio < worst_ratio)) {
            worst = column;
            worst_ratio = ratio;
        }
    }
    return worst;
}
