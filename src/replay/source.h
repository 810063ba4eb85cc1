/* A trace or a text, and playing it on a device. */
#ifndef REPLAY_SOURCE_H
#define REPLAY_SOURCE_H

#include "replay/belady.h"
#include "replay/device.h"
#include "replay/layout.h"
#include "replay/numbers.h"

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
    FILE *decoded; /* its numbers, in a temporary file; NULL if there was no room */
};

/* Reads the whole file once, to check and measure it. Close it even after a failure. */
int source_open(struct source *source, const char *path, size_t text_block_size, bool prefetching);
void source_close(struct source *source);
/* Plays it all on the device, and tells belady of each fate. Either may be NULL. */
int source_walk(struct source *source, const char *task, struct device *device,
                struct belady *belady);

/* The parts of those for a trace. The survey comes first, and finds how many blocks there are. */
int source_survey_trace(struct source *source);
int source_walk_trace(struct source *source, struct device *device, struct belady *belady);

#endif
