/* Launches, and the kernels that they are grouped into. */
#include "analysis/internal.h"
#include "trace/text.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct kernel_name {
    uint32_t kernel;
    char text[ANALYSIS_NAME_SIZE];
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct kernel_name *)left)->text,
                  ((const struct kernel_name *)right)->text);
}

/* Returns the kernel's index, or an error. */
static int find_kernel(struct analysis *analysis, const char *text)
{
    struct kernel_name sought = {.kernel = analysis->kernel_count};
    text_clean(sought.text, sizeof sought.text, text, strlen(text));
    struct kernel_name *const *found =
        tfind(&sought, &analysis->state->kernel_names, compare_names);
    if (found)
        return (int)(*found)->kernel;

    const int error = GROW(analysis->kernels, analysis->kernel_count);
    if (error)
        return error;
    struct kernel_name *name = malloc(sizeof *name);
    if (name)
        *name = sought;
    if (!name || !tsearch(name, &analysis->state->kernel_names, compare_names)) {
        free(name);
        return error_no_memory();
    }
    struct traced_kernel *kernel = &analysis->kernels[analysis->kernel_count++];
    *kernel = (struct traced_kernel){0};
    memcpy(kernel->name, sought.text, sizeof kernel->name);
    return (int)sought.kernel;
}

int launches_add(struct analysis *analysis, const struct trace_record *record, const char *name)
{
    struct analysis_state *state = analysis->state;
    const bool plain = record->flags & TRACE_PLAIN;
    const int kernel = find_kernel(analysis, *name ? name : plain ? "plain launches" : "unnamed");
    if (kernel < 0)
        return kernel;
    analysis->kernels[kernel].launches++;
    state->plain_kernel = plain ? (uint32_t)kernel : ANALYSIS_NONE;
    if (plain && state->plain_launch != ANALYSIS_NONE)
        return kernel;

    int error;
    if ((error = GROW(analysis->launches, analysis->launch_count)) ||
        (error = GROW(state->checked, state->checked_count)))
        return error;
    *(plain ? &state->plain_launch : &state->checked[state->checked_count++]) =
        analysis->launch_count;
    analysis->has_plain |= plain;
    analysis->launches[analysis->launch_count++] =
        (struct traced_launch){record->launch, record->count, (uint32_t)kernel, plain,
                               record->time,   record->time,  FOREVER};
    return kernel;
}

int launches_add_time(struct analysis *analysis, const struct trace_record *record,
                      const char *name)
{
    const int index = find_kernel(analysis, name);
    if (index < 0)
        return index;
    struct traced_kernel *kernel = &analysis->kernels[index];
    kernel->is_timed = true;
    kernel->launches++;
    kernel->time += record->value;
    kernel->link_bytes += record->count * KIB;
    kernel->link_time += record->count ? record->value : 0;
    return 0;
}

static struct traced_launch *checked_at(const struct analysis *analysis, uint32_t position)
{
    const struct analysis_state *state = analysis->state;
    return position < state->checked_count ? &analysis->launches[state->checked[position]] : NULL;
}

/* Checked launches are numbered in order, from 1. */
static struct traced_launch *find_checked(const struct analysis *analysis, uint32_t number)
{
    const struct traced_launch *first = checked_at(analysis, 0);
    struct traced_launch *launch = first ? checked_at(analysis, number - first->number) : NULL;
    return launch && launch->number == number ? launch : NULL;
}

static void end(struct analysis *analysis, struct traced_launch *launch, uint64_t time)
{
    if (launch->ended != FOREVER)
        return;
    if (!launch->plain) {
        uint64_t *free_at = &analysis->state->stream_free_at[launch->stream % TRACKED_STREAMS];
        launch->started = MAX(launch->submitted, *free_at);
        *free_at = time;
    }
    launch->ended = time;
    analysis->kernels[launch->kernel].time += time - launch->started;
}

void launches_end(struct analysis *analysis, const struct trace_record *record)
{
    struct analysis_state *state = analysis->state;
    struct traced_launch *launch;
    if (!(record->flags & TRACE_PLAIN)) {
        if ((launch = find_checked(analysis, record->launch)))
            end(analysis, launch, record->time);
        while ((launch = checked_at(analysis, state->oldest_running)) && launch->ended != FOREVER)
            state->oldest_running++;
    } else if (state->plain_launch != ANALYSIS_NONE) {
        end(analysis, &analysis->launches[state->plain_launch], record->time);
        state->plain_launch = ANALYSIS_NONE;
    }
}

void launches_end_all(struct analysis *analysis)
{
    for (uint32_t index = 0; index < analysis->launch_count; index++)
        end(analysis, &analysis->launches[index], analysis->duration);
}

uint32_t launches_kernel_of(const struct analysis *analysis, uint32_t number)
{
    const struct traced_launch *launch = find_checked(analysis, number);
    return launch ? launch->kernel : ANALYSIS_NONE;
}

uint32_t launches_running_kernel(const struct analysis *analysis)
{
    const struct analysis_state *state = analysis->state;
    const struct traced_launch *launch = state->plain_launch == ANALYSIS_NONE
                                             ? checked_at(analysis, state->oldest_running)
                                             : &analysis->launches[state->plain_launch];
    return launch ? launch->kernel : ANALYSIS_NONE;
}

/* A plain launch may wait for the end of earlier ones, which the trace shows as its own end too. */
uint32_t launches_served_kernel(const struct analysis *analysis)
{
    const uint32_t running = launches_running_kernel(analysis);
    if (running != ANALYSIS_NONE)
        return running;
    return analysis->state->preparing ? NEXT_KERNEL : analysis->state->plain_kernel;
}
