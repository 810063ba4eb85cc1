/* A trace or a text, and running the pager over it. */
#ifndef REPLAY_REPLAY_H
#define REPLAY_REPLAY_H

#include "replay/belady.h"
#include "replay/device.h"
#include "replay/input.h"
#include "replay/layout.h"

/* What was passed over before a text's first number. */
struct header {
    uint64_t lines;
    char last[48];
};

struct source {
    struct input input;
    bool is_trace;
    bool truncated;
    size_t block_size;
    uint32_t blocks;
    uint32_t frames;   /* of the recorded run, or 0 */
    uint64_t accesses; /* for a trace, with the repeats that a replay passes over */
    uint64_t fates;    /* at least as many as a walk tells belady of */

    /* Of a text. */
    struct layout layout;
    struct header header;
    bool is_decoded; /* the input has been replaced with a file of its numbers */
};

/* Reads the whole file once, to check and measure it. Close it even after a failure. */
int source_open(struct source *source, const char *path, size_t text_block_size, bool prefetching);
void source_close(struct source *source);

/* The eviction policy may be belady_policy. There is no placement policy, so misses migrate. */
int replay_run(struct source *source, uint32_t frames, const struct policy_choice *evict,
               const struct policy_choice *prefetch, struct device_counts *counts);

/*
 * The parts of those for each kind of file. The survey comes first, and finds how many blocks there
 * are. A walk plays it all on the device, and tells belady of each fate. Either may be NULL.
 */
int source_survey_trace(struct source *source);
int source_survey_text(struct source *source, bool prefetching);
int source_walk_trace(struct source *source, struct device *device, struct belady *belady);
int source_walk_text(struct source *source, struct device *device, struct belady *belady);

#endif
