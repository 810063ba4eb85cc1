/* A trace or a text, as the steps that a replay takes. */
#ifndef REPLAY_SOURCE_H
#define REPLAY_SOURCE_H

#include "replay/layout.h"
#include "replay/numbers.h"

enum step_kind {
    STEP_ALLOCATE,
    STEP_FREE,
    STEP_LAUNCH,
    STEP_LAUNCH_END,
    STEP_ACCESS,
    STEP_WRITTEN, /* hits do not say whether they write, but a copy back shows it */
    STEP_CPU_FAULT,
    STEP_CPU_TAKE, /* a write that the runtime foresaw */
};

struct replay_step {
    enum step_kind kind;
    ferry_block block, end; /* the end is that of an allocation */
    bool resizes;           /* the blocks join or leave the allocation before them */
    ferry_usage usage;
    uint64_t time;
    uint32_t later_launches;       /* submitted after the one that accesses, or ends */
    const ferry_launch_info *info; /* NULL for a launch that was not announced */
};

struct visitor {
    void (*visit)(void *context, const struct replay_step *step);
    void *context;
};

struct source {
    struct input input;
    bool is_trace;
    bool truncated;
    size_t block_size;
    uint32_t blocks;
    uint32_t frames;   /* of the recorded run, or 0 */
    uint64_t accesses; /* for a trace, with the repeats that a replay passes over */
    uint64_t fates;    /* at least as many as belady.c will find */

    /* Of a text. */
    struct layout layout;
    struct header header;
    FILE *decoded; /* its numbers, in a temporary file; NULL if there was no room */
};

/* Reads the whole file once, to check and measure it. Close it even after a failure. */
int source_open(struct source *source, const char *path, size_t text_block_size, bool prefetching);
void source_close(struct source *source);
int source_walk(struct source *source, const char *task, struct visitor visitor);

/* The parts of those for a trace. Every block that the walk names is below source->blocks. */
int source_survey_trace(struct source *source);
int source_walk_trace(struct source *source, struct visitor visitor);

#endif
