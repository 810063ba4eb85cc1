/* What the program did in a trace, apart from what the recorded policies made of it. */
#include "base/error.h"
#include "replay/progress.h"
#include "replay/replay.h"
#include "trace/reader.h"

#include <stdlib.h>

#define MOST_ARGUMENTS 1024
#define MOST_UNHEARD_LAUNCHES 64

struct recorded_block {
    uint32_t arriving_in; /* the launch whose miss or first use has been counted, or 0 */
    bool remote;
    bool starts_allocation;
};

struct walk {
    struct device *device;
    struct belady *belady;
    struct recorded_block *blocks;
    uint64_t time; /* of the latest record */
    uint32_t submitted, ended;
    bool running;

    uint32_t announced; /* the launch whose arguments are still coming, or 0 */
    ferry_launch_info info;
    ferry_block arguments[MOST_ARGUMENTS];
};

/* ---- Fates ---- */

/*
 * One use is heard of several times: each warp's miss while the block is on its way, and then the
 * first use. A remote block's misses stand for its hits, so they all count.
 */
static bool is_new_use(struct recorded_block *block, const struct trace_record *record)
{
    const bool is_miss = record->kind == TRACE_MISS;
    if (!is_miss && !(record->flags & TRACE_FIRST_USE))
        return true;
    const bool is_counted = block->arriving_in && block->arriving_in == record->launch;
    block->arriving_in = record->launch;
    return !is_counted || (is_miss && block->remote);
}

/* A release for the host's sake is a write that the runtime foresaw. */
static bool is_taken_by_cpu(const struct trace_record *record)
{
    return record->kind == TRACE_RELEASE && record->cause == FERRY_CAUSE_HOST;
}

/* Keeps up with what the recorded run did to the blocks. Returns whether the record is an access.
 */
static bool follow(struct walk *walk, const struct trace_record *record)
{
    const enum trace_kind kind = record->kind;
    struct recorded_block *block = &walk->blocks[record->block];
    const bool is_access = (kind == TRACE_MISS || kind == TRACE_HIT) && is_new_use(block, record);
    if (is_access || is_taken_by_cpu(record) ||
        (kind == TRACE_CPU_FAULT && record->flags & TRACE_WRITE))
        belady_meet_fate(walk->belady, record->block, is_access);
    if (kind == TRACE_REMOTE || kind == TRACE_UPLOAD)
        block->remote = kind == TRACE_REMOTE;
    if (kind == TRACE_RECALLED)
        block->arriving_in = 0;
    for (uint32_t index = 0; kind == TRACE_ALLOCATE && index < record->count; index++) {
        block[index] = (struct recorded_block){0};
        block->starts_allocation = !(record->flags & TRACE_RESIZE);
        belady_meet_fate(walk->belady, record->block + index, false);
    }
    return is_access;
}

/* ---- The device ---- */

static void launch(struct walk *walk, uint32_t number, const ferry_launch_info *info)
{
    if (!info || !info->plain) {
        /* Ferry's own kernels take numbers too, and may leave no record. */
        const uint32_t unheard = number > walk->submitted ? number - walk->submitted - 1 : 0;
        for (uint32_t left = MIN(unheard, MOST_UNHEARD_LAUNCHES); left; left--)
            device_launch(walk->device, NULL);
        walk->submitted = MAX(walk->submitted, number);
        walk->running = true;
    }
    device_launch(walk->device, info);
}

static uint32_t launches_after(const struct walk *walk, uint32_t number)
{
    return walk->submitted - MIN(number, walk->submitted);
}

/* A kernel's last messages may follow its end, so this waits for the host's next move. */
static void catch_up(struct walk *walk)
{
    const uint32_t left = launches_after(walk, walk->ended);
    if (walk->running)
        device_end_launches(walk->device, left);
    walk->running &= left > 0;
}

static void use(struct walk *walk, const struct trace_record *record)
{
    /* Ferry's own kernels are not announced. */
    if (!walk->running || record->launch > walk->submitted)
        launch(walk, MAX(record->launch, 1), NULL);
    const uint32_t touched = (uint32_t)record->value;
    const ferry_usage usage = {1, touched ? touched : UINT32_MAX, record->flags & TRACE_WRITE};
    device_access(
        walk->device,
        &(struct device_access){record->block, usage, launches_after(walk, record->launch)}, 1);
}

static void play(struct walk *walk, const struct trace_record *record)
{
    struct device *device = walk->device;
    const enum trace_kind kind = record->kind;
    if (walk->announced && kind != TRACE_ARGUMENT) {
        launch(walk, walk->announced, &walk->info);
        walk->announced = 0;
    }
    device_pass_time(device, record->time - walk->time);
    walk->time = record->time;
    if (kind == TRACE_ALLOCATE || kind == TRACE_FREE || kind == TRACE_CPU_FAULT ||
        kind == TRACE_LAUNCH || is_taken_by_cpu(record))
        catch_up(walk);

    if (follow(walk, record)) {
        use(walk, record);
    } else if (kind == TRACE_LAUNCH) {
        walk->announced = MAX(record->launch, 1);
        walk->info = (ferry_launch_info){.identity = record->value,
                                         .allocations = walk->arguments,
                                         .plain = record->flags & TRACE_PLAIN};
    } else if (kind == TRACE_ARGUMENT && walk->blocks[record->block].starts_allocation &&
               walk->info.allocation_count < MOST_ARGUMENTS) {
        walk->arguments[walk->info.allocation_count++] = record->block;
    } else if (kind == TRACE_LAUNCH_END && !(record->flags & TRACE_PLAIN)) {
        walk->ended = MAX(walk->ended, record->launch);
    } else if (kind == TRACE_DOWNLOAD) {
        /* Hits do not say whether they write, but a copy back shows it. */
        device_note_written(device, record->block);
    } else if (kind == TRACE_ALLOCATE) {
        device_adopt(device, record->block, record->block + record->count,
                     record->flags & TRACE_RESIZE);
    } else if (kind == TRACE_FREE) {
        device_free(device, record->block);
    } else if (kind == TRACE_CPU_FAULT) {
        device_cpu_fault(device, record->block, record->flags & TRACE_WRITE);
    } else if (is_taken_by_cpu(record)) {
        device_prefetch(device, record->block, false);
    }
}

/* ---- Reading ---- */

/* Most records are of these kinds, which say only how the recorded run made its moves. */
static bool is_of_moves(const struct trace_record *record)
{
    const enum trace_kind kind = record->kind;
    return kind == TRACE_BATCH || kind == TRACE_PREDICT || kind == TRACE_EVICT ||
           kind == TRACE_UPLOADED || kind == TRACE_DOWNLOADED || kind == TRACE_RECALL ||
           kind == TRACE_PROMPT;
}

/* The end of the blocks that a record is about. */
static ferry_block end_of(const struct trace_record *record)
{
    return record->block + (record->kind == TRACE_ALLOCATE ? record->count : 1);
}

static void survey(struct source *source, const struct trace_record *record)
{
    const enum trace_kind kind = record->kind;
    source->accesses += kind == TRACE_MISS || kind == TRACE_HIT;
    if (kind == TRACE_MISS || kind == TRACE_HIT || kind == TRACE_ALLOCATE ||
        kind == TRACE_CPU_FAULT || is_taken_by_cpu(record)) {
        source->blocks = MAX(source->blocks, end_of(record));
        source->fates += end_of(record) - record->block;
    }
}

/* Without a walk, it surveys. */
static int read_all(struct source *source, struct walk *walk)
{
    struct input *input = &source->input;
    struct trace_reader reader;
    int result = trace_reader_start(&reader, input->file, input->name);
    if (result)
        return result;
    for (struct trace_record record; (result = trace_read(&reader, &record)) > 0;) {
        if (is_of_moves(&record))
            continue;
        if (!walk)
            survey(source, &record);
        else if (end_of(&record) <= source->blocks && walk->device)
            play(walk, &record);
        else if (end_of(&record) <= source->blocks)
            follow(walk, &record);
        progress_show(input->task, reader.offset, input->size);
    }
    source->block_size = reader.header.block_size;
    source->frames = reader.header.frames;
    source->truncated = reader.truncated;
    return result;
}

int source_survey_trace(struct source *source)
{
    source->blocks = 1;
    return read_all(source, NULL);
}

int source_walk_trace(struct source *source, struct device *device, struct belady *belady)
{
    struct walk walk = {device, belady, .blocks = calloc(source->blocks, sizeof *walk.blocks)};
    const int error = walk.blocks ? read_all(source, &walk) : error_no_memory();
    free(walk.blocks);
    return error;
}
