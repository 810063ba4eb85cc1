/* What the parts of the analysis share. */
#ifndef ANALYSIS_INTERNAL_H
#define ANALYSIS_INTERNAL_H

#include "analysis/analysis.h"
#include "base/error.h"
#include "base/util.h"

#define TRACKED_STREAMS 256
/* In place of a kernel's index: the one that is launched next. */
#define NEXT_KERNEL (ANALYSIS_NONE - 1)

/* From one upload of a block until its next. */
struct stay {
    uint8_t arrived_for; /* a ferry_cause */
    uint8_t left_for;    /* the same; none while kernels may use it */
    bool copied_in, used, cpu_wrote;
    bool shut_out;          /* since its eviction, kernels were told to use it over the link */
    uint32_t remote_launch; /* the latest that did */
    uint32_t copies_out;
    uint32_t accesses, kernel_sectors, cpu_sectors;
};

/* What crossed the link: whole blocks, and launches that used a block where it was. */
struct cost {
    uint64_t copies, remote_uses;
};

struct block_history {
    uint32_t allocation;
    uint32_t missed_by;  /* the kernel of the latest miss */
    uint32_t moving_for; /* the kernel that the copy under way counts for */
    bool has_frame, copying_in, ever_used;
    struct stay stay;
    /* For the findings that take repetition: the times so far, and what is not yet charged. */
    uint8_t repeats[FINDING_KINDS];
    struct cost uncharged[FINDING_KINDS];
};

/* What speaks for each finding in one allocation. */
struct evidence {
    struct cost costs[FINDING_KINDS];
    uint32_t blocks[FINDING_KINDS];
    uint64_t read_only_trips, written_trips;
    uint64_t unused[FERRY_CAUSE_FAULT]; /* by cause */
    bool read_mostly, prefetched_to_cpu, advised_to_host;
    uint64_t sparse_accesses;
    uint64_t cpu_offset; /* an example of false sharing, from the allocation's start */
    bool replaced;       /* it has lost blocks, to a shrink or a later allocation */
};

struct analysis_state {
    bool never_duplicates; /* a read by the CPU takes the only copy */

    /* Blocks are numbered sparsely, so only those that records name have a history. */
    uint32_t *history_numbers; /* by block, from 1 */
    struct block_history *histories;
    uint32_t history_count;

    void *ranges;              /* a search tree of the allocations that are not replaced */
    struct evidence *evidence; /* by allocation */

    void *kernel_names; /* a search tree */
    uint32_t *checked;  /* the indices of checked launches, in order */
    uint32_t checked_count;
    uint32_t oldest_running; /* a position in `checked` */
    uint32_t plain_launch;   /* the one that is running, or ANALYSIS_NONE */
    uint64_t stream_free_at[TRACKED_STREAMS];

    /* A checked launch is recorded after the moves that prepare it, and a plain one before them. */
    bool preparing;         /* a policy has asked for blocks while no kernel ran */
    struct totals prepared; /* what has moved since, which is not yet in a kernel's totals */
    uint32_t
        plain_kernel; /* of the latest launch, unless that was checked or a prefetch followed */
};

/* Makes room for one more element in an array that only this grows. */
#define GROW(array, count) analysis_grow(&(array), count, sizeof *(array))
int analysis_grow(void *array_pointer, uint32_t count, size_t element_size);

/* ---- allocations.c ---- */

int allocations_add(struct analysis *analysis, const struct trace_record *record);
void allocations_free(struct analysis *analysis, const struct trace_record *record);
void allocations_label(struct analysis *analysis, const struct trace_record *record,
                       const char *label);

/* ---- launches.c ---- */

/* Returns the index of the launch's kernel, or an error. */
int launches_add(struct analysis *analysis, const struct trace_record *record, const char *name);
int launches_add_time(struct analysis *analysis, const struct trace_record *record,
                      const char *name);
void launches_end(struct analysis *analysis, const struct trace_record *record);
void launches_end_all(struct analysis *analysis);
/* These return a kernel's index, or ANALYSIS_NONE. */
uint32_t launches_kernel_of(const struct analysis *analysis, uint32_t number);
uint32_t launches_running_kernel(const struct analysis *analysis);
/* The one that is running, or else being prepared for. It may be NEXT_KERNEL. */
uint32_t launches_served_kernel(const struct analysis *analysis);

/* ---- evidence.c ---- */

void evidence_note_hint(struct analysis *analysis, const struct trace_record *hint);
/* The block must belong to an allocation. */
void evidence_observe(struct analysis *analysis, struct block_history *block,
                      const struct trace_record *record);
/* For a block that is still on the device when the program ends. */
void evidence_conclude(struct analysis *analysis, struct block_history *block);

/* ---- findings.c ---- */

int findings_make(struct analysis *analysis);

#endif
