/* The rows that run other programs, with and without `ferry run`. bench/run says where they are. */
#include "bench.h"

#include "base/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#define SKIP_STATUS 77
#define FERRY_COMMAND "\"$BENCH_BUILD_DIR/src/cli/ferry\""
#define LAUNCH_TIME "\"$BENCH_BUILD_DIR/bench/launch-time\""
#define REWRITTEN_ROW(options, name)                                                               \
    FERRY_COMMAND " run " options " -- \"$BENCH_BUILD_DIR/bench/rewritten-work\" " name
#define THRUST_SORT(options)                                                                       \
    FERRY_COMMAND " run --all --budget 1G " options " -- \"$BENCH_BUILD_DIR/bench/thrust-sort\""
#define STARTS 3
#define TORCH_ROW(name) "python3 \"$BENCH_SOURCE_DIR/torch_rows.py\" " name " " FERRY_COMMAND
#define MATRIX_ROW(name) "python3 \"$BENCH_SOURCE_DIR/matrix_rows.py\" " FERRY_COMMAND " " name

/* Reads the numbers on the command's first line, and returns its exit status. */
static int run(const char *command, double *numbers, size_t count)
{
    char line[256] = "";
    FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): the commands are constants */
    if (!output)
        return 1;
    char *next = fgets(line, sizeof line, output);
    for (size_t index = 0; index < count; index++)
        numbers[index] = next ? strtod(next, &next) : 0;
    const int status = pclose(output);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

const char *obstacle_to_programs(const struct bench *bench)
{
    if (!bench->has_gpu)
        return NO_GPU;
    return getenv("BENCH_BUILD_DIR") ? NULL : "it needs to be started by bench/run";
}

struct result row_plain_launch(struct bench *bench)
{
    double ours = 0;
    double baseline = 0;
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    const int our_status = run(FERRY_COMMAND " run --all --budget 4G -- " LAUNCH_TIME, &ours, 1);
    const int baseline_status = run(LAUNCH_TIME, &baseline, 1);
    return measured(ours, baseline, our_status == 0 && baseline_status == 0);
}

static struct result compare_workloads(const struct bench *bench, const char *command)
{
    double numbers[3] = {0};
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    const int status = run(command, numbers, LENGTH(numbers));
    return measured(numbers[0], numbers[1], status == 0 && numbers[2] == 1);
}

struct result row_rewritten_resident(struct bench *bench)
{
    return compare_workloads(bench, REWRITTEN_ROW("--checked --budget 512M", "resident"));
}

struct result row_rewritten_over(struct bench *bench)
{
    return compare_workloads(bench, REWRITTEN_ROW("--checked --budget 256M", "over"));
}

struct result row_rewritten_skewed(struct bench *bench)
{
    double ours[2] = {0};
    double baseline[2] = {0};
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    const bool has_failed = run(REWRITTEN_ROW("--checked --budget 320M", "skewed"), ours, 2) ||
                            run(REWRITTEN_ROW("--budget 320M", "skewed"), baseline, 2);
    return measured(ours[0], baseline[0], !has_failed && ours[1] == 1 && baseline[1] == 1);
}

static double time_program(const char *command, bool *has_failed)
{
    const uint64_t start = os_now();
    *has_failed |= run(command, NULL, 0) != 0;
    return 1000 * seconds_since(start);
}

struct result row_rewritten_start(struct bench *bench)
{
    double ours[STARTS];
    double baseline[STARTS];
    bool has_failed = false;
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    /* This one fills the cache. */
    time_program(THRUST_SORT("--checked"), &has_failed);
    for (size_t index = 0; index < STARTS; index++) {
        ours[index] = time_program(THRUST_SORT("--checked"), &has_failed);
        baseline[index] = time_program(THRUST_SORT(""), &has_failed);
    }
    return measured(median_of(ours, STARTS), median_of(baseline, STARTS), !has_failed);
}

static struct result torch_row(const struct bench *bench, const char *command)
{
    double numbers[3] = {0};
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    const int status = run(command, numbers, LENGTH(numbers));
    if (status == SKIP_STATUS)
        return skipped("it needs PyTorch, and for a Llama, transformers and accelerate");
    return measured(numbers[0], numbers[1], status == 0 && numbers[2] == 1);
}

struct result row_torch_fits(struct bench *bench)
{
    return torch_row(bench, TORCH_ROW("torch-fits"));
}

struct result row_torch_over(struct bench *bench)
{
    return torch_row(bench, TORCH_ROW("torch-over"));
}

struct result row_llm_prefill(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("llm-prefill"));
}

struct result row_llm_decode(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("llm-decode"));
}

struct result row_llm_prefill_trusted(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("llm-prefill-trusted"));
}

struct result row_llm_unpinned(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("llm-unpinned"));
}

struct result row_llm_decode_trusted(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("llm-decode-trusted"));
}

struct result row_llm_near(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("llm-near"));
}

struct result row_lora(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("lora"));
}

struct result row_matmul_over(struct bench *bench)
{
    return torch_row(bench, MATRIX_ROW("matmul-over"));
}
