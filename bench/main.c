/* Runs the rows, each beside its baseline. docs/performance.md gives the method. */
#include "bench.h"
#include "commit.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum goal {
    NO_GOAL,
    AT_LEAST,
    AT_MOST
};

#define ROW(name_, measure_, block_size_, unit_, goal_, target_)                                   \
    {                                                                                              \
        .name = (name_), .measure = (measure_), .block_size = (block_size_), .unit = (unit_),      \
        .goal = (goal_), .target = (target_)                                                       \
    }

/* It takes a minute or more, so it runs only when asked for. */
#define SLOW_ROW(name_, measure_, unit_, goal_, target_)                                           \
    {                                                                                              \
        .name = (name_), .measure = (measure_), .unit = (unit_), .goal = (goal_),                  \
        .target = (target_), .slow = true                                                          \
    }

/* Its target holds without a GPU too. */
#define HOST_ROW(name_, measure_, unit_, goal_, target_)                                           \
    {                                                                                              \
        .name = (name_), .measure = (measure_), .unit = (unit_), .goal = (goal_),                  \
        .target = (target_), .on_host = true                                                       \
    }

static struct row {
    const char *name;
    struct result (*measure)(struct bench *bench);
    const char *block_size;
    const char *unit;
    double target;
    enum goal goal;
    bool on_host;
    bool slow;
    bool chosen;
    struct result result;
} rows[] = {
    ROW("resident-span", row_resident_span, NULL, "GB/s", AT_LEAST, 0.95),
    ROW("resident-element", row_resident_element, NULL, "GB/s", AT_LEAST, 0.8),
    ROW("cold-scan", row_cold_scan, NULL, "GB/s", AT_LEAST, 0.95),
    ROW("cold-scan-fresh", row_cold_scan_fresh, NULL, "ms", AT_MOST, 1.1),
    ROW("cyclic-read", row_cyclic_read, NULL, "GB/s", AT_LEAST, 2.6),
    ROW("cyclic-element", row_cyclic_element, NULL, "GB/s", AT_LEAST, 2.4),
    ROW("cyclic-update", row_cyclic_update, NULL, "GB/s", AT_LEAST, 2.3),
    ROW("cyclic-update-split", row_cyclic_update_split, NULL, "GB/s", AT_LEAST, 0.9),
    ROW("cpu-readback", row_cpu_readback, NULL, "GB/s", AT_LEAST, 0.8),
    ROW("bookkeeping", row_bookkeeping, NULL, "MiB", AT_MOST, 0.002),
    ROW("trace-cost", row_trace_cost, NULL, "ms", AT_MOST, 1.05),
    ROW("random-uniform", row_random_uniform, NULL, "GB/s", AT_LEAST, 0.95),
    ROW("random-skewed", row_random_skewed, NULL, "GB/s", AT_LEAST, 5),
    ROW("random-skewed-fine", row_random_skewed_fine, NULL, "GB/s", AT_LEAST, 0.9),
    SLOW_ROW("graph-over", row_graph_over, "GB/s", AT_LEAST, 1.5),
    SLOW_ROW("graph-over-tuned", row_graph_over_tuned, "GB/s", AT_LEAST, 1.5),
    SLOW_ROW("default-vs-best", row_default_vs_best, "GB/s", AT_LEAST, 0.9),
    HOST_ROW("default-vs-belady", row_default_vs_belady, "miss", AT_MOST, 1.15),
    SLOW_ROW("file-scan", row_file_scan, "GB/s", AT_LEAST, 0.9),
    ROW("staged-scan", row_staged_scan, NULL, "GB/s", AT_LEAST, 2),
    ROW("cold-scan-64k", row_cold_scan, "64K", "GB/s", AT_LEAST, 0.85),
    ROW("gpu-fault", row_gpu_fault, "64K", "us", AT_MOST, 2),
    ROW("cpu-fault", row_cpu_fault, "64K", "us", AT_MOST, 3),
    ROW("fault-scaling", row_fault_scaling, "64K", "us", AT_MOST, 1.1),
    ROW("plain-resident", row_plain_resident, NULL, "GB/s", AT_LEAST, 0.97),
    ROW("plain-cyclic-read", row_plain_cyclic_read, NULL, "GB/s", AT_LEAST, 2.6),
    ROW("plain-cold", row_plain_cold, NULL, "GB/s", AT_LEAST, 0.85),
    ROW("plain-stages", row_plain_stages, NULL, "ms", AT_MOST, 1.5),
    ROW("plain-stages-named", row_plain_stages_named, NULL, "ms", AT_MOST, 1.25),
    ROW("plain-first-over", row_plain_first_over, NULL, "ms", AT_MOST, 3),
    ROW("plain-launch", row_plain_launch, NULL, "us", AT_MOST, 1.5),
    SLOW_ROW("rewritten-resident", row_rewritten_resident, "GB/s", AT_LEAST, 0.7),
    SLOW_ROW("rewritten-over", row_rewritten_over, "GB/s", AT_LEAST, 0.75),
    ROW("rewritten-skewed", row_rewritten_skewed, NULL, "GB/s", AT_LEAST, 3),
    ROW("rewritten-start", row_rewritten_start, NULL, "ms", AT_MOST, 1.5),
    ROW("torch-fits", row_torch_fits, NULL, "ms", AT_MOST, 1.1),
    ROW("torch-over", row_torch_over, NULL, "ms", AT_MOST, 0.7),
    SLOW_ROW("llm-prefill", row_llm_prefill, "ms", AT_MOST, 1.25),
    SLOW_ROW("llm-prefill-trusted", row_llm_prefill_trusted, "ms", AT_MOST, 1.05),
    SLOW_ROW("llm-unpinned", row_llm_unpinned, "ms", AT_MOST, 2),
    SLOW_ROW("llm-decode", row_llm_decode, "ms", AT_MOST, 1.05),
    SLOW_ROW("llm-decode-trusted", row_llm_decode_trusted, "ms", AT_MOST, 1.25),
    SLOW_ROW("llm-near", row_llm_near, "ms", AT_MOST, 1.3),
    SLOW_ROW("lora", row_lora, "ms", AT_MOST, 1.5),
    SLOW_ROW("matmul-over", row_matmul_over, "ms", AT_MOST, 3),
    ROW("handover", row_handover, NULL, "ms", AT_MOST, 1.5),
    ROW("share-idle", row_share_idle, NULL, "GB/s", AT_LEAST, 0.97),
    ROW("share-busy", row_share_busy, NULL, "s", AT_MOST, 1.3),
    /* Last, because they load a second Ferry, whose fault handler would stand before ours. */
    HOST_ROW("malloc", row_malloc, "ns", AT_MOST, 2),
    HOST_ROW("malloc-threads", row_malloc_threads, "ns", AT_MOST, 2),
    HOST_ROW("live-4k", row_malloc_4k, "ns", AT_MOST, 2),
    HOST_ROW("live-4k-threads", row_malloc_4k_threads, "ns", AT_MOST, 2),
    HOST_ROW("live-100k", row_malloc_100k, "ns", AT_MOST, 2),
    HOST_ROW("live-100k-threads", row_malloc_100k_threads, "ns", AT_MOST, 2),
    HOST_ROW("burst-1k", row_malloc_burst_1k, "ns", AT_MOST, 2),
    HOST_ROW("burst-1k-threads", row_malloc_burst_1k_threads, "ns", AT_MOST, 2),
    HOST_ROW("burst-10k", row_malloc_burst_10k, "ns", AT_MOST, 2),
    HOST_ROW("burst-10k-threads", row_malloc_burst_10k_threads, "ns", AT_MOST, 2),
    HOST_ROW("fragmented", row_fragmented, "ns", AT_MOST, 2),
    HOST_ROW("aligned", row_aligned, "ns", AT_MOST, 2),
    HOST_ROW("free-advised", row_free_advised, "ns", AT_MOST, 2),
    HOST_ROW("realloc", row_realloc, "ns", AT_MOST, 2),
    ROW("malloc-cuda", row_malloc_cuda, NULL, "ns", NO_GOAL, 0),
};

static int usage(FILE *stream, int status)
{
    (void)fputs("usage: bench/run [--all | --only NAME,...] [--json FILE]\nrows:", stream);
    for (const struct row *row = rows; row < rows + LENGTH(rows); row++)
        (void)fprintf(stream, " %s", row->name);
    (void)fputc('\n', stream);
    return status;
}

static bool choose(char *names)
{
    for (const char *name; (name = strsep(&names, ","));) {
        struct row *row = rows;
        while (row < rows + LENGTH(rows) && strcmp(row->name, name) != 0)
            row++;
        if (row == rows + LENGTH(rows)) {
            (void)fprintf(stderr, "bench: there is no row named '%s'\n", name);
            return false;
        }
        row->chosen = true;
    }
    return true;
}

/* A program that failed leaves no baseline, and JSON has no way to write that quotient. */
static double ratio_of(const struct result *result)
{
    return result->baseline > 0 ? result->ours / result->baseline : 0;
}

static void print_row(const struct row *row, bool has_targets)
{
    const struct result *result = &row->result;
    if (result->skipped) {
        printf("%-19s skipped: %s\n", row->name, result->skipped);
        return;
    }
    const double ratio = ratio_of(result);
    printf("%-19s %9.2f %9.2f %-5s %7.4g", row->name, result->ours, result->baseline, row->unit,
           ratio);
    if (has_targets && row->goal != NO_GOAL) {
        const bool met = row->goal == AT_LEAST ? ratio >= row->target : ratio <= row->target;
        printf("  %s %g %s", row->goal == AT_LEAST ? ">=" : "<=", row->target,
               met ? "met" : "MISSED");
    }
    puts(result->correct ? "" : "  WRONG RESULT");
    (void)fflush(stdout);
}

#define JSON_END "\n]}\n"

/* Leaves a whole document behind, for a run that is cut short. A pipe gets the end last. */
static void end_json_for_now(FILE *file)
{
    const long end = ftell(file);
    if (end >= 0) {
        (void)fputs(JSON_END, file);
        (void)fseek(file, end, SEEK_SET);
    }
    (void)fflush(file);
}

static void write_json_row(FILE *file, const struct row *row)
{
    static const char *separator = "";
    const struct result *result = &row->result;
    (void)fprintf(file,
                  "%s\n  {\"name\": \"%s\", \"ratio\": %.9g, \"ours\": %.9g, "
                  "\"baseline\": %.9g, \"unit\": \"%s\", \"correct\": %s}",
                  separator, row->name, ratio_of(result), result->ours, result->baseline, row->unit,
                  result->correct ? "true" : "false");
    separator = ",";
    end_json_for_now(file);
}

static bool run_rows(struct bench *bench, bool skips_slow, FILE *json)
{
    const bool has_targets = bench->has_gpu;
    printf("%s, budget %zu MiB, commit %.12s%s\n", bench->device.name, bench->budget / MIB, COMMIT,
           has_targets ? "" : " (these are not a GPU's figures)");
    printf("%-19s %9s %9s %-5s %7s\n", "row", "ours", "baseline", "unit", "ratio");
    bool correct = true;
    for (struct row *row = rows; row < rows + LENGTH(rows); row++) {
        if (!row->chosen)
            continue;
        bench_use_block_size(bench, row->block_size);
        row->result = row->slow && skips_slow ? skipped("it is slow; ask with --only or --all")
                                              : row->measure(bench);
        print_row(row, has_targets || row->on_host);
        if (json && !row->result.skipped)
            write_json_row(json, row);
        correct &= row->result.correct;
    }
    return correct;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"only", required_argument, NULL, 'o'},
                                            {"all", no_argument, NULL, 'a'},
                                            {"json", required_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const char *json_path = NULL;
    bool all = false;
    bool named = false;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h')
            return usage(stdout, 0);
        if (option == 'j')
            json_path = optarg;
        else if (option == 'a')
            all = true;
        else if (option == 'o' && choose(optarg))
            named = true;
        else
            return usage(stderr, 2);
    }
    if (optind < argc)
        return usage(stderr, 2);
    for (struct row *row = rows; row < rows + LENGTH(rows); row++)
        row->chosen |= all || !named;

    /* Opened first, so that a bad path does not cost a whole run. */
    FILE *json = json_path ? fopen(json_path, "we") : NULL;
    if (json_path && !json) {
        perror(json_path);
        return 1;
    }
    static struct bench bench;
    /* The emulated device's figures say nothing about speed, so it gets a quick, small run. */
    bench_open(&bench, 4 * GIB, 64 * MIB);
    if (json) {
        (void)fprintf(
            json, "{\"commit\": \"%s\", \"backend\": \"%s\", \"device\": \"%s\", \"results\": [",
            COMMIT, bench.device.backend, bench.device.name);
        end_json_for_now(json);
    }
    const bool correct = run_rows(&bench, !all && !named, json);
    if (json && (fputs(JSON_END, json) < 0 || ferror(json) || fclose(json) != 0)) {
        perror(json_path);
        return 1;
    }
    return correct ? 0 : 1;
}
