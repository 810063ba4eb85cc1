/*
 * The runtime's own traces sample hits, and depend on timing and on the policy in use. Here the
 * kernel's raw twin reports every access instead, and each item's first use of a block is written.
 */
#include "recording.h"

#include "../bench.h"
#include "replay/belady.h"
#include "replay/progress.h"
#include "replay/replay.h"
#include "trace/writer.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

struct recorder {
    struct job job;
    struct listener listener;
    struct trace_writer *writer;
    size_t block_size;
    char *arena;
    uint32_t *used_by; /* the latest item to use each block */
    uint32_t item, launch;
    uint64_t time;
};

static struct recorder *recorder_of(struct listener *listener)
{
    return (struct recorder *)((char *)listener - offsetof(struct recorder, listener));
}

static uint32_t block_of(const struct recorder *recorder, const void *ptr)
{
    return (uint32_t)((size_t)((const char *)ptr - recorder->arena) / recorder->block_size);
}

/* Time is made up, so that every recording is the same. */
static void write_record(struct recorder *recorder, struct trace_record record, const char *text)
{
    record.time = recorder->time += MICROSECOND;
    record.launch = recorder->launch;
    trace_write(recorder->writer, &record, text);
}

static void start_item(struct listener *listener)
{
    recorder_of(listener)->item++;
}

static void note_access(struct listener *listener, const void *ptr, ferry_access access)
{
    struct recorder *recorder = recorder_of(listener);
    const uint32_t block = block_of(recorder, ptr);
    if (recorder->used_by[block] == recorder->item)
        return;
    recorder->used_by[block] = recorder->item;
    write_record(recorder,
                 (struct trace_record){.kind = TRACE_HIT,
                                       .flags = access == FERRY_WRITE ? TRACE_WRITE : 0,
                                       .block = block},
                 NULL);
}

static void launch(struct job *job, const struct twins *kernel, const struct workload_args *work)
{
    struct recorder *recorder = (struct recorder *)job;
    recorder->launch++;
    write_record(recorder, (struct trace_record){.kind = TRACE_LAUNCH, .value = (uintptr_t)kernel},
                 kernel->checked->name);
    kernel->raw->emulate(&(ferry_view){.threads = 1}, work);
}

static void end_launches(struct job *job)
{
    write_record((struct recorder *)job, (struct trace_record){.kind = TRACE_LAUNCH_END}, NULL);
}

static uint32_t blocks_of(const struct problem *problem, int array)
{
    return (uint32_t)(round_up(problem_bytes(problem, array), problem->block_size) /
                      problem->block_size);
}

static void allocate_arrays(struct recorder *recorder, const struct problem *problem)
{
    for (uint32_t array = 0, first = 0; array < MOST_ARRAYS && problem->arrays[array].words;
         array++) {
        const uint32_t count = blocks_of(problem, (int)array);
        recorder->job.work.arrays[array] =
            (uint32_t *)(recorder->arena + first * recorder->block_size);
        write_record(recorder,
                     (struct trace_record){.kind = TRACE_ALLOCATE, .block = first, .count = count},
                     NULL);
        first += count;
    }
}

static void empty_the_device(struct recorder *recorder, uint32_t blocks)
{
    for (uint32_t block = 0; block < blocks; block++)
        write_record(
            recorder,
            (struct trace_record){.kind = TRACE_RELEASE, .cause = FERRY_CAUSE_HOST, .block = block},
            NULL);
}

bool record_problem(const struct problem *problem, uint32_t frames, const char *path)
{
    struct trace_device device = {"emulated", problem->workload->name, problem->block_size, frames,
                                  0};
    for (int array = 0; array < MOST_ARRAYS; array++)
        device.blocks += blocks_of(problem, array);
    struct signals signals = {0};
    uint32_t sum = 0;
    uint32_t stopped = 0;
    struct recorder recorder = {
        .job = {launch, end_launches, {.sums = &sum, .stopped = &stopped, .signals = &signals}},
        .listener = {start_item, note_access},
        .block_size = device.block_size,
        .arena = os_reserve(device.blocks * device.block_size),
        .used_by = allocate_words(device.blocks),
    };
    recorder.job.work.listener = &recorder.listener;
    check(!recorder.arena || trace_open(path, &device, &recorder.writer));
    recorder.time = os_now();

    allocate_arrays(&recorder, problem);
    problem_fill(problem, recorder.job.work.arrays);
    for (uint32_t pass = 0; pass < problem->passes; pass++) {
        if (problem->workload->traits & STARTS_COLD)
            empty_the_device(&recorder, device.blocks);
        job_run_pass(&recorder.job, problem, pass);
    }
    sum += problem_checksum(problem, recorder.job.work.arrays);

    trace_close(recorder.writer);
    free(recorder.used_by);
    os_unreserve(recorder.arena, device.blocks * device.block_size);
    return sum == problem->answer;
}

bool record_workload(const struct workload *workload, double multiple, const char *path)
{
    const size_t size = (size_t)(multiple * RECORDED_FRAMES * RECORDED_BLOCK);
    const struct problem problem = problem_make(workload, size, RECORDED_BLOCK, RECORDED_PASSES);
    return record_problem(&problem, RECORDED_FRAMES, path);
}

uint64_t count_misses(const char *path, const char *policy)
{
    const struct policy_choice no_prefetch = {0};
    struct policy_choice evict = {.policy = &belady_policy};
    if (strcmp(policy, belady_policy.name) != 0)
        check(policy_choose(FERRY_POLICY_EVICT, policy, &evict));

    struct source source;
    struct device_counts counts;
    check(source_open(&source, path, RECORDED_BLOCK, false));
    if (source.truncated)
        die("a workload's trace was cut short");
    check(replay_run(&source, source.frames, &evict, &no_prefetch, &counts));
    source_close(&source);
    progress_clear();
    return counts.misses;
}
