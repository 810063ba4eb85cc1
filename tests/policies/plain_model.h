/* The default plain policy on a made-up device, whose times are worked out and not measured. */
#ifndef POLICIES_PLAIN_MODEL_H
#define POLICIES_PLAIN_MODEL_H

#include "support/harness.h"

#include <ferry/policy.h>

#define MODEL_BLOCK (2 * MIB)
#define MODEL_BLOCKS 1024
#define MODEL_SPAN 16
/* The time for one block to cross the link. */
#define CROSSING (40 * MICROSECOND)

/* An argument, and what the kernel really does there. */
struct access {
    size_t start, size;
    uint32_t reads;
};

struct model_counts {
    uint64_t crossings; /* of kernels, in blocks */
    uint64_t brought;   /* blocks that were given frames */
    uint64_t timed;     /* launches */
    uint64_t awaited;   /* frames that were taken from running work */
};

extern struct model {
    uint64_t trade_time;   /* for each block */
    uint64_t pinning_time; /* more, the first time that it comes */
    uint64_t compute_time; /* of each launch */
    struct model_counts counts;
    bool is_resident[MODEL_BLOCKS];
    bool has_moved[MODEL_BLOCKS];
    bool is_pinned[MODEL_BLOCKS];
    bool is_busy[MODEL_BLOCKS];
    bool stays_put[MODEL_BLOCKS]; /* as by advice */
} model;

void model_open(uint32_t frames, double payoff);
void model_use_spans(void);
int model_close(void **state);
/* Returns its offset in the arena. */
size_t model_allocate(size_t size);
void model_launch(uint64_t shape, const struct access *accesses, size_t count);
#define LAUNCH(shape, ...)                                                                         \
    model_launch(shape, (struct access[]){__VA_ARGS__},                                            \
                 sizeof((struct access[]){__VA_ARGS__}) / sizeof(struct access))
/* It names its range, and runs until the next such launch has been placed. */
void model_launch_named(struct access access);

#endif
