/* What the program did in a trace, apart from what the recorded policies made of it. */
#include "base/error.h"
#include "replay/progress.h"
#include "replay/source.h"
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
    struct visitor visitor;
    uint32_t limit;
    struct recorded_block *blocks;
    uint64_t time;
    uint32_t submitted, ended;
    bool running;

    uint32_t announced; /* the launch whose arguments are still coming, or 0 */
    ferry_launch_info info;
    ferry_block arguments[MOST_ARGUMENTS];
};

static void emit(const struct walk *walk, struct replay_step step)
{
    step.time = walk->time;
    walk->visitor.visit(walk->visitor.context, &step);
}

static void launch(struct walk *walk, uint32_t number, const ferry_launch_info *info)
{
    if (!info || !info->plain) {
        /* Ferry's own kernels take numbers too, and may leave no record. */
        const uint32_t unheard = number > walk->submitted ? number - walk->submitted - 1 : 0;
        for (uint32_t left = MIN(unheard, MOST_UNHEARD_LAUNCHES); left; left--)
            emit(walk, (struct replay_step){.kind = STEP_LAUNCH});
        walk->submitted = MAX(walk->submitted, number);
        walk->running = true;
    }
    emit(walk, (struct replay_step){.kind = STEP_LAUNCH, .info = info});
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
        emit(walk, (struct replay_step){.kind = STEP_LAUNCH_END, .later_launches = left});
    walk->running &= left > 0;
}

static void host_acts(struct walk *walk, struct replay_step step)
{
    catch_up(walk);
    emit(walk, step);
}

/*
 * One use is heard of several times: each warp's miss while the block is on its way, and then the
 * first use. A remote block's misses stand for its hits, so they all count.
 */
static void use(struct walk *walk, const struct trace_record *record)
{
    struct recorded_block *block = &walk->blocks[record->block];
    const bool written = record->flags & TRACE_WRITE;
    if (record->kind == TRACE_MISS ? !block->remote : record->flags & TRACE_FIRST_USE) {
        const bool counted = block->arriving_in && block->arriving_in == record->launch;
        block->arriving_in = record->launch;
        if (counted)
            return;
    } else if (record->kind == TRACE_MISS) {
        block->arriving_in = record->launch;
    }
    /* Ferry's own kernels are not announced. */
    if (!walk->running || record->launch > walk->submitted)
        launch(walk, MAX(record->launch, 1), NULL);
    const uint32_t touched = (uint32_t)record->value;
    emit(walk, (struct replay_step){.kind = STEP_ACCESS,
                                    .block = record->block,
                                    .usage = {1, touched ? touched : UINT32_MAX, written},
                                    .later_launches = launches_after(walk, record->launch)});
}

static void allocate(struct walk *walk, const struct trace_record *record)
{
    const bool resizes = record->flags & TRACE_RESIZE;
    const ferry_block first = record->block;
    const ferry_block end = MIN(first + record->count, walk->limit);
    for (ferry_block id = first; id < end; id++)
        walk->blocks[id] = (struct recorded_block){.starts_allocation = id == first && !resizes};
    host_acts(walk, (struct replay_step){STEP_ALLOCATE, first, end, .resizes = resizes});
}

static void take_record(struct walk *walk, const struct trace_record *record)
{
    if (walk->announced && record->kind != TRACE_ARGUMENT) {
        launch(walk, walk->announced, &walk->info);
        walk->announced = 0;
    }
    if (record->block >= walk->limit)
        return;
    struct recorded_block *block = &walk->blocks[record->block];
    walk->time = record->time;
    switch (record->kind) {
    case TRACE_MISS:
    case TRACE_HIT:
        use(walk, record);
        break;
    case TRACE_ARGUMENT:
        if (block->starts_allocation && walk->info.allocation_count < MOST_ARGUMENTS)
            walk->arguments[walk->info.allocation_count++] = record->block;
        break;
    case TRACE_LAUNCH_END:
        walk->ended = MAX(walk->ended, record->flags & TRACE_PLAIN ? 0 : record->launch);
        break;
    case TRACE_REMOTE:
    case TRACE_UPLOAD:
        block->remote = record->kind == TRACE_REMOTE;
        break;
    case TRACE_DOWNLOAD:
        emit(walk, (struct replay_step){.kind = STEP_WRITTEN, .block = record->block});
        break;
    case TRACE_RECALLED:
        block->arriving_in = 0;
        break;
    case TRACE_RELEASE:
        if (record->cause == FERRY_CAUSE_HOST)
            host_acts(walk, (struct replay_step){STEP_CPU_TAKE, .block = record->block});
        break;
    case TRACE_ALLOCATE:
        allocate(walk, record);
        break;
    case TRACE_FREE:
        host_acts(walk, (struct replay_step){STEP_FREE, record->block,
                                             .resizes = record->flags & TRACE_RESIZE});
        break;
    case TRACE_CPU_FAULT:
        host_acts(walk, (struct replay_step){STEP_CPU_FAULT, record->block,
                                             .usage.written = record->flags & TRACE_WRITE});
        break;
    case TRACE_LAUNCH:
        catch_up(walk);
        walk->announced = MAX(record->launch, 1);
        walk->info = (ferry_launch_info){.identity = record->value,
                                         .allocations = walk->arguments,
                                         .plain = record->flags & TRACE_PLAIN};
        break;
    default:
        break;
    }
}

/* How many blocks, from the record's own on, its step names. */
static uint32_t blocks_named(const struct trace_record *record)
{
    const unsigned kind = record->kind;
    if (kind == TRACE_ALLOCATE)
        return record->count;
    return kind == TRACE_MISS || kind == TRACE_HIT || kind == TRACE_DOWNLOAD ||
           kind == TRACE_FREE || kind == TRACE_CPU_FAULT ||
           (kind == TRACE_RELEASE && record->cause == FERRY_CAUSE_HOST);
}

int source_survey_trace(struct source *source)
{
    struct input *input = &source->input;
    struct trace_reader reader;
    int result = trace_reader_start(&reader, input->file, input->name);
    if (result)
        return result;
    source->block_size = reader.header.block_size;
    source->frames = reader.header.frames;
    source->blocks = 1;
    for (struct trace_record record; (result = trace_read(&reader, &record)) > 0;) {
        const uint32_t named = blocks_named(&record);
        source->blocks = MAX(source->blocks, named ? record.block + named : 0);
        source->fates += named;
        source->accesses += record.kind == TRACE_MISS || record.kind == TRACE_HIT;
        progress_show(input->task, reader.offset, input->size);
    }
    source->truncated = reader.truncated;
    return result;
}

int source_walk_trace(struct source *source, struct visitor visitor)
{
    struct input *input = &source->input;
    struct trace_reader reader;
    int result = trace_reader_start(&reader, input->file, input->name);
    if (result)
        return result;
    struct walk walk = {.visitor = visitor, .limit = source->blocks};
    if (!(walk.blocks = calloc(walk.limit, sizeof *walk.blocks)))
        return error_no_memory();
    for (struct trace_record record; (result = trace_read(&reader, &record)) > 0;) {
        take_record(&walk, &record);
        progress_show(input->task, reader.offset, input->size);
    }
    free(walk.blocks);
    return result;
}
