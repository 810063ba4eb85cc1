/* Each eviction policy's misses on each workload, as a multiple of the optimum. */
#include "../workloads/recording.h"
#include "table.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct miss_column {
    uint64_t optimum; /* 0 if it was not run */
    uint64_t misses[MOST_CONTENDERS];
};

/* NULL for a contender that differs from the default in something else. */
static const char *eviction_policy(const struct contender *contender)
{
    if (contender->setting)
        return strcmp(contender->setting, "evict") == 0 ? contender->value : NULL;
    return contender->memory == MANAGED ? "default" : NULL;
}

static bool count_column(const struct request *request, const struct workload *workload,
                         double multiple, struct miss_column *column)
{
    *column = (struct miss_column){0};
    if (os_now() >= request->deadline)
        return true;
    const struct scratch_file scratch = open_scratch_file();
    char kept[PATH_MAX];
    const char *path = request->traces ? kept : scratch.path;
    if (request->traces)
        (void)snprintf(kept, sizeof kept, "%s/%s-%g.trace", request->traces, workload->name,
                       multiple);

    const bool correct = record_workload(workload, multiple, path);
    if (!correct)
        (void)fprintf(stderr, "%s at %g times: WRONG RESULT\n", workload->name, multiple);
    column->optimum = count_misses(path, "belady");
    for (size_t row = 0; row < request->contender_count; row++)
        if (eviction_policy(&request->contenders[row]))
            column->misses[row] = count_misses(path, eviction_policy(&request->contenders[row]));
    close(scratch.descriptor);
    return correct;
}

static void print_row(const struct request *request, const struct miss_column *columns, size_t row)
{
    double product = 1;
    double count = 0;
    printf("| `%s` |", eviction_policy(&request->contenders[row]));
    for (size_t index = 0; index < request->workload_count; index++) {
        if (!columns[index].optimum) {
            printf(" - |");
            continue;
        }
        const double ratio = (double)columns[index].misses[row] / (double)columns[index].optimum;
        printf(" %.2f |", ratio);
        if (request->workloads[index]->traits & PREDICTABLE) {
            product *= ratio;
            count++;
        }
    }
    if (count > 0)
        printf(" %.3f |\n", pow(product, 1 / count));
    else
        printf(" - |\n");
}

bool print_replays(const struct request *request)
{
    static struct miss_column columns[WORKLOADS];
    for (size_t row = 0; request->names_contenders && row < request->contender_count; row++)
        if (!eviction_policy(&request->contenders[row]))
            die("--replay compares eviction policies, and %s is not one",
                request->contenders[row].name);
    printf("Misses over belady's, in replay of %d passes with %d frames and no prefetch.\n",
           RECORDED_PASSES, RECORDED_FRAMES);
    bool correct = true;
    for (size_t at = 0; at < request->multiple_count; at++) {
        for (size_t index = 0; index < request->workload_count; index++)
            correct &= count_column(request, request->workloads[index], request->multiples[at],
                                    &columns[index]);
        print_heading(request, request->multiples[at], "Mean of the predictable");
        printf("| `belady`, in misses |");
        for (size_t index = 0; index < request->workload_count; index++)
            printf(columns[index].optimum ? " %" PRIu64 " |" : " - |", columns[index].optimum);
        printf(" |\n");
        for (size_t row = 0; row < request->contender_count; row++)
            if (eviction_policy(&request->contenders[row]))
                print_row(request, columns, row);
        (void)fflush(stdout);
    }
    return correct;
}
