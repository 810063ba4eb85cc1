/* Which allocation a block belongs to. A freed one keeps its blocks until they are used again. */
#include "analysis/internal.h"
#include "trace/text.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct range {
    ferry_block first, end;
    uint32_t allocation;
};

/* Ranges that overlap are equal, and no two in the tree do. */
static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
    return (a->first >= b->end) - (a->end <= b->first);
}

static struct range *find(const struct analysis *analysis, ferry_block first, ferry_block end)
{
    struct range *const *found =
        tfind(&(struct range){first, end, 0}, &analysis->state->ranges, compare_ranges);
    return found ? *found : NULL;
}

uint32_t analysis_allocation_at(const struct analysis *analysis, ferry_block block)
{
    const struct range *range = find(analysis, block, block + 1);
    return range ? range->allocation : ANALYSIS_NONE;
}

static void end_life(struct analysis *analysis, const struct range *range, uint64_t time)
{
    struct traced_allocation *allocation = &analysis->allocations[range->allocation];
    if (allocation->freed != FOREVER)
        return;
    allocation->freed = time;
    analysis->allocated_bytes -=
        (uint64_t)(range->end - range->first) * analysis->header.block_size;
}

/* The live allocation whose end a record moves, or NULL. */
static struct range *resized_by(const struct analysis *analysis, const struct trace_record *record)
{
    struct range *range = record->flags & TRACE_RESIZE && record->block
                              ? find(analysis, record->block - 1, record->block)
                              : NULL;
    return range && analysis->allocations[range->allocation].freed == FOREVER ? range : NULL;
}

static void move_end(struct analysis *analysis, struct range *range, ferry_block end)
{
    struct traced_allocation *allocation = &analysis->allocations[range->allocation];
    analysis->allocated_bytes += ((uint64_t)end - range->end) * analysis->header.block_size;
    analysis->peak_allocated_bytes = MAX(analysis->peak_allocated_bytes, analysis->allocated_bytes);
    allocation->blocks = MAX(allocation->blocks, end - range->first);
    range->end = end;
}

int allocations_add(struct analysis *analysis, const struct trace_record *record)
{
    struct analysis_state *state = analysis->state;
    const uint32_t index = analysis->allocation_count;
    const ferry_block end = record->block + record->count;
    int error;
    if ((error = GROW(analysis->allocations, index)) || (error = GROW(state->evidence, index)))
        return error;

    struct range *range;
    while ((range = find(analysis, record->block, end))) {
        end_life(analysis, range, record->time);
        state->evidence[range->allocation].replaced = true;
        tdelete(range, &state->ranges, compare_ranges);
        free(range);
    }
    if ((range = resized_by(analysis, record))) {
        move_end(analysis, range, end);
        return 0;
    }
    if (!(range = malloc(sizeof *range)))
        return error_no_memory();
    *range = (struct range){record->block, end, index};
    if (!tsearch(range, &state->ranges, compare_ranges)) {
        free(range);
        return error_no_memory();
    }

    struct traced_allocation *allocation = &analysis->allocations[analysis->allocation_count++];
    *allocation = (struct traced_allocation){.shared = record->flags & TRACE_SHARED,
                                             .mapped = record->flags & TRACE_MAPPED,
                                             .first = record->block,
                                             .blocks = record->count,
                                             .allocated = record->time,
                                             .freed = FOREVER};
    (void)snprintf(allocation->name, sizeof allocation->name, "%s %u",
                   allocation->shared ? "small objects" : "allocation", index + 1);
    state->evidence[index] = (struct evidence){0};
    analysis->allocated_bytes += (uint64_t)record->count * analysis->header.block_size;
    analysis->peak_allocated_bytes = MAX(analysis->peak_allocated_bytes, analysis->allocated_bytes);
    return 0;
}

void allocations_free(struct analysis *analysis, const struct trace_record *record)
{
    struct range *range = find(analysis, record->block, record->block + 1);
    if (range && range == resized_by(analysis, record)) {
        move_end(analysis, range, record->block);
        analysis->state->evidence[range->allocation].replaced = true;
    } else if (range) {
        end_life(analysis, range, record->time);
    }
}

static bool lists(const char *list, const char *label)
{
    const size_t length = strlen(label);
    for (const char *item = list; strncmp(item, label, length) != 0 || !strchr(",", item[length]);
         item += 2)
        if (!(item = strstr(item, ", ")))
            return false;
    return true;
}

void allocations_label(struct analysis *analysis, const struct trace_record *record,
                       const char *label)
{
    const uint32_t index = analysis_allocation_at(analysis, record->block);
    if (index == ANALYSIS_NONE || !*label)
        return;
    struct traced_allocation *allocation = &analysis->allocations[index];
    char *name = allocation->name;
    const size_t used = strlen(name);
    if (!allocation->shared || !allocation->labelled)
        text_clean(name, ANALYSIS_NAME_SIZE, label, strlen(label));
    else if (used + 2 + strlen(label) < ANALYSIS_NAME_SIZE && !lists(name, label))
        (void)snprintf(name + used, ANALYSIS_NAME_SIZE - used, ", %s", label);
    allocation->labelled = true;
}
