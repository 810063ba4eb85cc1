/* Following each block through the records, and adding up its moves. */
#include "analysis/internal.h"
#include "base/os.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

int analysis_grow(void *array_pointer, uint32_t count, size_t element_size)
{
    if (count && !is_power_of_two(count))
        return 0;
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    if (count > INT32_MAX || !(array = reallocarray(array, count ? 2 * count : 1, element_size)))
        return error_set(ENOMEM, "the trace is too large for this machine's memory");
    memcpy(array_pointer, &array, sizeof array);
    return 0;
}

static size_t numbers_size(const struct analysis *analysis)
{
    return analysis->header.blocks * sizeof(uint32_t);
}

int analysis_start(struct analysis *analysis, const struct trace_reader *reader)
{
    struct analysis_state *state = calloc(1, sizeof *state);
    *analysis = (struct analysis){.header = reader->header, .state = state};
    if (!state || !(state->history_numbers = os_reserve(numbers_size(analysis))))
        return error_no_memory();
    state->plain_launch = state->plain_kernel = ANALYSIS_NONE;
    return 0;
}

void analysis_destroy(struct analysis *analysis)
{
    struct analysis_state *state = analysis->state;
    if (!state)
        return;
    os_unreserve(state->history_numbers, numbers_size(analysis));
    tdestroy(state->ranges, free);
    tdestroy(state->kernel_names, free);
    free(state->histories);
    free(state->evidence);
    free(state->checked);
    free(state);
    free(analysis->allocations);
    free(analysis->kernels);
    free(analysis->launches);
    free(analysis->findings);
    *analysis = (struct analysis){0};
}

/* ---- Blocks ---- */

/* NULL if there is no memory. A history starts afresh with each allocation. */
static struct block_history *history_of(struct analysis *analysis, ferry_block id)
{
    struct analysis_state *state = analysis->state;
    uint32_t *number = &state->history_numbers[id];
    if (!*number) {
        if (GROW(state->histories, state->history_count))
            return NULL;
        state->histories[state->history_count] = (struct block_history){
            .allocation = ANALYSIS_NONE, .missed_by = ANALYSIS_NONE, .moving_for = ANALYSIS_NONE};
        *number = ++state->history_count;
    }
    struct block_history *block = &state->histories[*number - 1];
    if (block->allocation != ANALYSIS_NONE && !state->evidence[block->allocation].replaced)
        return block;
    const uint32_t allocation = analysis_allocation_at(analysis, id);
    if (allocation != block->allocation)
        *block = (struct block_history){.allocation = allocation,
                                        .missed_by = ANALYSIS_NONE,
                                        .moving_for = block->moving_for,
                                        .has_frame = block->has_frame,
                                        .copying_in = block->copying_in};
    return block;
}

static void add_to(struct totals *sum, const struct totals *part)
{
    sum->bytes_to_device += part->bytes_to_device;
    sum->bytes_to_host += part->bytes_to_host;
    sum->gpu_faults += part->gpu_faults;
    sum->cpu_faults += part->cpu_faults;
    sum->evictions += part->evictions;
    sum->remote_blocks += part->remote_blocks;
}

static struct totals *totals_of(struct analysis *analysis, uint32_t kernel)
{
    /* A copy may outlast the preparation that began it. */
    if (kernel == NEXT_KERNEL && (kernel = launches_served_kernel(analysis)) == NEXT_KERNEL)
        return &analysis->state->prepared;
    return kernel == ANALYSIS_NONE ? &analysis->outside_kernels : &analysis->kernels[kernel].totals;
}

/* With ANALYSIS_NONE if the program did something else than launch a kernel. */
static void end_preparation(struct analysis *analysis, uint32_t kernel)
{
    struct analysis_state *state = analysis->state;
    add_to(totals_of(analysis, kernel), &state->prepared);
    state->prepared = (struct totals){0};
    state->preparing = false;
}

static void count(struct analysis *analysis, const struct block_history *block, uint32_t kernel,
                  struct totals part)
{
    add_to(&analysis->totals, &part);
    add_to(totals_of(analysis, kernel), &part);
    if (block->allocation != ANALYSIS_NONE)
        add_to(&analysis->allocations[block->allocation].totals, &part);
}

static uint32_t kernel_behind(const struct analysis *analysis, const struct block_history *block,
                              ferry_cause cause)
{
    if (cause == FERRY_CAUSE_HOST || cause == FERRY_CAUSE_EARLY_UPLOAD)
        return ANALYSIS_NONE;
    return cause == FERRY_CAUSE_FAULT && block->missed_by != ANALYSIS_NONE
               ? block->missed_by
               : launches_served_kernel(analysis);
}

static void set_frame(struct analysis *analysis, struct block_history *block, bool has_frame)
{
    analysis->device_bytes -= block->has_frame ? analysis->header.block_size : 0;
    analysis->device_bytes += has_frame ? analysis->header.block_size : 0;
    analysis->peak_device_bytes = MAX(analysis->peak_device_bytes, analysis->device_bytes);
    block->has_frame = has_frame;
}

static void follow(struct analysis *analysis, struct block_history *block,
                   const struct trace_record *record)
{
    const uint64_t size = analysis->header.block_size;
    switch (record->kind) {
    case TRACE_MISS:
        block->missed_by = launches_kernel_of(analysis, record->launch);
        count(analysis, block, block->missed_by, (struct totals){.gpu_faults = 1});
        break;
    case TRACE_PREDICT:
        analysis->state->preparing |= launches_running_kernel(analysis) == ANALYSIS_NONE;
        break;
    case TRACE_CPU_FAULT:
        end_preparation(analysis, ANALYSIS_NONE);
        count(analysis, block, ANALYSIS_NONE, (struct totals){.cpu_faults = 1});
        break;
    case TRACE_REMOTE:
        count(analysis, block, block->missed_by, (struct totals){.remote_blocks = 1});
        break;
    case TRACE_UPLOAD:
        set_frame(analysis, block, true);
        block->copying_in = record->flags & TRACE_COPY;
        block->moving_for = kernel_behind(analysis, block, record->cause);
        break;
    case TRACE_UPLOADED:
        count(analysis, block, block->moving_for,
              (struct totals){.bytes_to_device = block->copying_in ? size : 0});
        block->copying_in = false;
        break;
    case TRACE_DOWNLOAD:
        block->moving_for = kernel_behind(analysis, block, record->cause);
        break;
    case TRACE_DOWNLOADED:
        count(analysis, block, block->moving_for, (struct totals){.bytes_to_host = size});
        break;
    case TRACE_RELEASE:
        set_frame(analysis, block, false);
        count(analysis, block, launches_served_kernel(analysis),
              (struct totals){.evictions = record->cause == FERRY_CAUSE_EVICTION});
        break;
    default:
        break;
    }
}

/* ---- Records ---- */

static bool switches(const char *setting, const char *prefix, bool on)
{
    const size_t length = strlen(prefix);
    return strncmp(setting, prefix, length) == 0 &&
           (strcasecmp(setting + length, on ? "on" : "off") == 0 ||
            strcmp(setting + length, on ? "1" : "0") == 0);
}

static int add_launch(struct analysis *analysis, const struct trace_record *record,
                      const char *name)
{
    const int kernel = launches_add(analysis, record, name);
    if (kernel < 0)
        return kernel;
    end_preparation(analysis, (uint32_t)kernel);
    return 0;
}

static void add_hint(struct analysis *analysis, const struct trace_record *hint)
{
    evidence_note_hint(analysis, hint);
    end_preparation(analysis, ANALYSIS_NONE);
    if (hint->cause == TRACE_HINT_PREFETCH)
        analysis->state->plain_kernel = ANALYSIS_NONE;
}

int analysis_add(struct analysis *analysis, const struct trace_record *record, const char *text)
{
    analysis->records++;
    switch (record->kind) {
    case TRACE_SETTING:
        analysis->has_usage |= switches(text, "FERRY_TRACE_USAGE=", true);
        analysis->state->never_duplicates |= switches(text, "FERRY_DUPLICATE=", false);
        return 0;
    case TRACE_ALLOCATE:
        end_preparation(analysis, ANALYSIS_NONE);
        return allocations_add(analysis, record);
    case TRACE_FREE:
        allocations_free(analysis, record);
        return 0;
    case TRACE_LABEL:
        allocations_label(analysis, record, text);
        return 0;
    case TRACE_LAUNCH:
        return add_launch(analysis, record, text);
    case TRACE_LAUNCH_END:
        launches_end(analysis, record);
        return 0;
    case TRACE_TIME:
        return launches_add_time(analysis, record, text);
    case TRACE_HINT:
        add_hint(analysis, record);
        return 0;
    case TRACE_ARGUMENT:
    case TRACE_BATCH:
    case TRACE_PROMPT:
        return 0;
    default:
        break;
    }
    struct block_history *block = history_of(analysis, record->block);
    if (!block)
        return -ENOMEM;
    follow(analysis, block, record);
    if (block->allocation != ANALYSIS_NONE)
        evidence_observe(analysis, block, record);
    return 0;
}

int analysis_finish(struct analysis *analysis, const struct trace_reader *reader)
{
    const struct analysis_state *state = analysis->state;
    analysis->duration = reader->time;
    analysis->truncated = reader->truncated;
    end_preparation(analysis, ANALYSIS_NONE);
    launches_end_all(analysis);
    for (uint32_t index = 0; !analysis->truncated && index < state->history_count; index++)
        if (state->histories[index].allocation != ANALYSIS_NONE)
            evidence_conclude(analysis, &state->histories[index]);
    return findings_make(analysis);
}

int analysis_read(struct analysis *analysis, struct trace_reader *reader)
{
    struct trace_record record;
    int result = analysis_start(analysis, reader);
    while (!result && (result = trace_read(reader, &record)) > 0)
        result = analysis_add(analysis, &record, reader->text);
    return result ? result : analysis_finish(analysis, reader);
}
