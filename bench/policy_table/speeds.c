/* Each policy's speed on each workload, as a multiple of the default's. */
#include "base/size.h"
#include "commit.h"
#include "table.h"

#include <stdio.h>
#include <string.h>

static void print_cell(const struct trial *trial, double unit)
{
    static const char *const marks[] = {
        [NOT_RUN] = "-", [WRONG] = "**WRONG**", [STOPPED] = "stopped"};
    if (trial->verdict == CORRECT)
        printf(" %.2f |", trial->speed / unit);
    else
        printf(" %s |", marks[trial->verdict]);
}

static void print_row(const struct request *request, const struct column *columns, size_t row)
{
    const char *name = request->contenders[row].name;
    const bool is_nvidia = strcmp(name, "preset=nvidia") == 0;
    printf("| `%s`%s |", name,
           row == 0    ? ", in GB/s"
           : is_nvidia ? " (Ferry running the driver's policies)"
                       : "");
    for (size_t index = 0; index < request->workload_count; index++)
        print_cell(&columns[index].cells[row], row ? columns[index].cells[0].speed : 1);
    putchar('\n');
}

static void print_default_over_best(const struct contest *contest)
{
    printf("| The default over the best other policy |");
    for (size_t index = 0; index < contest->column_count; index++) {
        const struct trial *cells = contest->columns[index].cells;
        const size_t best = contest_best_rival(contest, &contest->columns[index]);
        print_cell(best ? &cells[0] : &(struct trial){0}, cells[best].speed);
    }
    putchar('\n');
}

bool print_speeds(const struct request *request)
{
    static struct bench bench;
    static struct column columns[WORKLOADS];
    bench_open(&bench, CONTEST_BUDGET, EMULATED_CONTEST_BUDGET);
    for (size_t at = 0; at < request->multiple_count; at++)
        if (!contest_fits(&bench, request->multiples[at]))
            die("%g times the budget of %s must be four blocks or more, and from %s to %s",
                request->multiples[at], size_format(bench.budget).text,
                size_format(LEAST_PROBLEM).text, size_format(MOST_PROBLEM).text);

    printf("%s, budget %s, commit %.12s%s.\n"
           "Figures are speeds over the default's. A run is stopped at %d times its time.\n",
           bench.device.name, size_format(bench.budget).text, COMMIT,
           bench.has_gpu ? "" : " (these are not a GPU's figures)", PATIENCE);
    const struct contest contest = {&bench,
                                    request->contenders,
                                    request->contender_count,
                                    columns,
                                    request->workload_count,
                                    request->deadline,
                                    .seeks_only_the_best = false};
    bool correct = true;
    for (size_t at = 0; at < request->multiple_count; at++) {
        correct &=
            contest_hold(&contest, request->workloads, request->multiples[at], request->samples);
        print_heading(request, request->multiples[at], NULL);
        for (size_t row = 0; row < request->contender_count; row++)
            print_row(request, columns, row);
        print_default_over_best(&contest);
        (void)fflush(stdout);
    }
    return correct;
}
