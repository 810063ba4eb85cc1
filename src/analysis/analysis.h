/*
 * What a trace adds up to: allocations, kernels, launches, totals and findings. All texts are
 * printable UTF-8. Arrays are in order of first appearance, and may move until analysis_finish.
 */
#ifndef ANALYSIS_ANALYSIS_H
#define ANALYSIS_ANALYSIS_H

#include "trace/reader.h"

#include <ferry/policy.h>

#define ANALYSIS_NONE UINT32_MAX
#define ANALYSIS_NAME_SIZE 256

/* As in ferry_stats. */
struct totals {
    uint64_t bytes_to_device, bytes_to_host;
    uint64_t gpu_faults, cpu_faults;
    uint64_t evictions, remote_blocks;
};

struct traced_allocation {
    char name[ANALYSIS_NAME_SIZE]; /* its label, those of its small objects, or "allocation N" */
    bool labelled;
    bool shared; /* by small objects */
    bool mapped; /* it is a file */
    ferry_block first;
    uint32_t blocks;           /* the most that it had */
    uint64_t allocated, freed; /* times; FOREVER if it was never freed */
    struct totals totals;
};

/*
 * The launches of one name. The pager knows no names for plain launches, so their moves count for
 * one kernel. Under `ferry run` each name also has a timed kernel, without totals.
 */
struct traced_kernel {
    char name[ANALYSIS_NAME_SIZE];
    uint64_t launches;
    uint64_t time;
    struct totals totals; /* its faults, and what moved to prepare for it or while it ran */
    bool is_timed;
    uint64_t link_bytes; /* an estimate of what it used in host memory */
    uint64_t link_time;  /* of the launches that used any */
};

/* A checked launch, or plain ones from the first until all have ended. */
struct traced_launch {
    uint32_t number, stream;
    uint32_t kernel; /* an index */
    bool plain;
    /* As the host saw it. It is taken to start when its stream's previous launch ends. */
    uint64_t submitted, started, ended;
};

enum finding_kind {
    FINDING_THRASHING,
    FINDING_PING_PONG,
    FINDING_FALSE_SHARING,
    FINDING_WASTED_PREFETCH,
    FINDING_SPARSE_USE,
    FINDING_KINDS,
    FINDING_OVERFLOW = FINDING_KINDS, /* of the whole run, so no allocation has evidence for it */
};

struct finding {
    enum finding_kind kind;
    uint32_t allocation; /* an index, or ANALYSIS_NONE */
    uint64_t bytes;      /* copied because of it */
    /* Not copied, and only an estimate: a whole block for each launch that used one remotely. */
    uint64_t remote_bytes;
    const char *title;
    char evidence[512];
    char advice[512];
};

struct analysis {
    struct trace_header header;
    uint64_t records;
    uint64_t duration;
    bool truncated;
    bool has_usage; /* without it, false sharing and sparse use cannot be found */
    bool has_plain; /* from the first plain launch on, neither can they or wasted prefetch */

    struct totals totals;
    struct totals outside_kernels; /* the part that is in no kernel's totals */
    uint64_t allocated_bytes, peak_allocated_bytes;
    uint64_t device_bytes, peak_device_bytes;

    struct traced_allocation *allocations;
    struct traced_kernel *kernels;
    struct traced_launch *launches;
    struct finding *findings; /* the costliest first */
    uint32_t allocation_count, kernel_count, launch_count, finding_count;

    struct analysis_state *state;
};

/* After trace_reader_start. analysis_destroy is due even if this fails. */
int analysis_start(struct analysis *analysis, const struct trace_reader *reader);
/* Takes each record that trace_read gave, with the reader's text. */
int analysis_add(struct analysis *analysis, const struct trace_record *record, const char *text);
/* Ends the launches that are still running, and makes the findings. */
int analysis_finish(struct analysis *analysis, const struct trace_reader *reader);
/* All three, for a caller that does not need the records itself. */
int analysis_read(struct analysis *analysis, struct trace_reader *reader);
void analysis_destroy(struct analysis *analysis);

/* The index of the latest allocation so far that covers the block, or ANALYSIS_NONE. */
uint32_t analysis_allocation_at(const struct analysis *analysis, ferry_block block);

#endif
