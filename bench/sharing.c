/* The rows in which two unmodified programs share the budget. Each has three quarters of it. */
#include "bench.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PASSES_PER_TURN 10
#define PASSES_PER_SAMPLE 200
#define BUSY_PASSES 2000
#define LONGEST_WAIT_SECONDS 2

/* A run of passes.cu. */
struct program {
    pid_t id;
    int input;
    FILE *output;
};

struct timing {
    double seconds, longest_wait;
};

static void request(const struct program *program, unsigned passes)
{
    (void)dprintf(program->input, "%u\n", passes);
}

static struct timing await_reply(const struct program *program)
{
    char line[64];
    char *next;
    if (!fgets(line, sizeof line, program->output))
        die("a program that shares the budget has failed");
    const double seconds = strtod(line, &next);
    return (struct timing){seconds, strtod(next, NULL)};
}

static double time_passes(const struct program *program, unsigned passes)
{
    request(program, passes);
    return await_reply(program).seconds;
}

/* Without Ferry if `shared` is 0. It has made one pass when this returns. */
static struct program start(size_t size, size_t shared)
{
    char ferry[PATH_MAX];
    char passes[PATH_MAX];
    char size_text[24];
    char shared_text[24];
    (void)snprintf(ferry, sizeof ferry, "%s/src/cli/ferry", getenv("BENCH_BUILD_DIR"));
    (void)snprintf(passes, sizeof passes, "%s/bench/passes", getenv("BENCH_BUILD_DIR"));
    (void)snprintf(size_text, sizeof size_text, "%zu", size);
    (void)snprintf(shared_text, sizeof shared_text, "%zu", shared);
    char *const *command =
        shared ? (char *[]){ferry, "run", "--all", "--share", shared_text, passes, size_text, NULL}
               : (char *[]){passes, size_text, NULL};

    int input[2];
    int output[2];
    struct program program;
    posix_spawn_file_actions_t actions;
    if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO) ||
        posix_spawn(&program.id, command[0], &actions, NULL, command, environ) ||
        !(program.output = fdopen(output[0], "r")))
        die("cannot start %s", command[0]);
    posix_spawn_file_actions_destroy(&actions);
    program.input = input[1];
    request(&program, 1);
    close(input[0]);
    close(output[1]);
    await_reply(&program);
    return program;
}

/* Returns whether its data was right. */
static bool finish(const struct program *program)
{
    int status;
    close(program->input);
    (void)fclose(program->output);
    return waitpid(program->id, &status, 0) == program->id && status == 0;
}

static size_t program_size(const struct bench *bench)
{
    return bench->budget / 4 * 3;
}

static double median_time(const struct program *program, unsigned passes)
{
    double samples[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++)
        samples[sample] = time_passes(program, passes);
    return median(samples);
}

static double time_both_ways(struct bench *bench, size_t size)
{
    double samples[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        const uint64_t began = os_now();
        raw_copy(bench, 0, bench->raw, bench->pinned, size);
        raw_copy(bench, 1, (char *)bench->pinned + size, (char *)bench->raw + size, size);
        raw_wait(bench, 0);
        raw_wait(bench, 1);
        samples[sample] = seconds_since(began);
    }
    return median(samples);
}

/* A turn's time beyond that of its passes without Ferry, so data that is left out counts too. */
struct result row_handover(struct bench *bench)
{
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    const size_t moved = bench->budget / 2;
    /* So that what comes back is the pattern that the pinned buffer must keep. */
    raw_copy(bench, 0, bench->raw, bench->pinned, 2 * moved);
    raw_wait(bench, 0);
    const double baseline = time_both_ways(bench, moved);
    const struct program native = start(program_size(bench), 0);
    const double resident = median_time(&native, PASSES_PER_TURN);
    bool correct = finish(&native);

    struct program programs[2];
    double samples[WARM_PASSES + SAMPLES];
    for (size_t index = 0; index < LENGTH(programs); index++)
        programs[index] = start(program_size(bench), bench->budget);
    for (size_t turn = 0; turn < LENGTH(samples); turn++)
        samples[turn] = time_passes(&programs[turn % 2], PASSES_PER_TURN) - resident;
    for (size_t index = 0; index < LENGTH(programs); index++)
        correct &= finish(&programs[index]);
    return measured(median(samples + WARM_PASSES) * 1e3, baseline * 1e3, correct);
}

struct result row_share_idle(struct bench *bench)
{
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    const double gigabytes = 2.0 * (double)program_size(bench) * PASSES_PER_SAMPLE / 1e9;
    const struct program native = start(program_size(bench), 0);
    const double baseline = median_time(&native, PASSES_PER_SAMPLE);
    bool correct = finish(&native);

    const struct program idle = start(bench->budget, bench->budget);
    const struct program busy = start(program_size(bench), bench->budget);
    const double ours = median_time(&busy, PASSES_PER_SAMPLE);
    correct &= finish(&busy);
    correct &= finish(&idle);
    return measured(gigabytes / ours, gigabytes / baseline, correct);
}

struct result row_share_busy(struct bench *bench)
{
    if (obstacle_to_programs(bench))
        return skipped(obstacle_to_programs(bench));
    const struct program native = start(program_size(bench), 0);
    const double baseline = 2 * time_passes(&native, BUSY_PASSES);
    bool correct = finish(&native);

    struct program programs[2];
    double longest_wait = 0;
    for (size_t index = 0; index < LENGTH(programs); index++)
        programs[index] = start(program_size(bench), bench->budget);
    const uint64_t began = os_now();
    for (size_t index = 0; index < LENGTH(programs); index++)
        request(&programs[index], BUSY_PASSES);
    for (size_t index = 0; index < LENGTH(programs); index++) {
        const struct timing timing = await_reply(&programs[index]);
        longest_wait = MAX(longest_wait, timing.longest_wait);
    }
    const double ours = seconds_since(began);
    for (size_t index = 0; index < LENGTH(programs); index++)
        correct &= finish(&programs[index]);
    (void)fprintf(stderr, "share-busy: the longest wait was %.2f s\n", longest_wait);
    return measured(ours, baseline, correct && longest_wait <= LONGEST_WAIT_SECONDS);
}
