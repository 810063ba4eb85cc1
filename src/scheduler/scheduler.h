/*
 * The scheduler decides which blocks move, and when. It uses no CUDA, signals, threads or clock:
 * the runtime tells it what happened, and carries out the batches that it makes. The caller
 * serialises all calls, and ends each series with scheduler_apply_protections.
 */
#ifndef SCHEDULER_SCHEDULER_H
#define SCHEDULER_SCHEDULER_H

#include "base/bitset.h"
#include "directory/advice.h"
#include "directory/directory.h"
#include "policy/choice.h"
#include "scheduler/batch.h"
#include "scheduler/plain.h"
#include "scheduler/tier.h"
#include "trace/writer.h"

#include <ferry/detail/table.h>

#include <stdatomic.h>

#define SWEEPS 8
#define MAX_NAMED 64

struct scheduler_config {
    size_t block_size;
    uint32_t blocks;
    uint32_t frames;
    uint64_t starvation_ns; /* how long misses wait for a frame before they are served remotely */
    bool early_upload;
    bool read_ahead;
    bool duplicates;  /* otherwise a read moves the block, unless it is read-mostly */
    bool maps_frames; /* plain launches can use frames, and not only host memory */
    struct policy_choice policies[POLICY_KINDS];
    uint8_t *reports;        /* see ferry_view */
    const uint32_t *traffic; /* likewise */
    const uint64_t *usage;   /* NULL unless accesses are counted */
    struct trace_writer *trace;

    /* Gives the CPU `access` (0 or a ferry_access) to blocks. */
    int (*protect)(void *context, ferry_block first, uint32_t count, unsigned access);
    void *context;
};

/* The stream behind one lease table. */
struct lessee {
    uint64_t running; /* its oldest unfinished launch, or 0 */
    bool stale;       /* its table must be checked before its next launch */
};

/* Freed blocks, on their way back to the heap. */
struct retirement {
    struct retirement *next;
    ferry_block first, end;
    uint64_t after_launch;
    atomic_bool done; /* once set, the scheduler does not touch this again */
};

struct prefetch {
    ferry_block unfinished, unrequested, end;
    bool to_device;
};

/* An allocation that kernels are reading in, whose CPU access is being closed ahead of them. */
struct sweep {
    ferry_block first, end;
    ferry_block low, high; /* swept so far; it grows in both directions by turns */
    bool upward;
};

struct message {
    uint32_t subject; /* the block, and for a miss the FERRY_MESSAGE_* flags */
    bool miss;
    uint64_t launch;
};

/* A miss that the placement policy has not decided yet. */
struct undecided {
    ferry_event miss;
    uint64_t since;
};

/* What the scheduler is told of a launch before it is submitted. */
struct announcement {
    const char *name;
    uint32_t stream;
    ferry_launch_info info;
    ferry_block allocations[MAX_NAMED];
};

/* What policies have asked for, through the pager. */
struct requests {
    int fetcher;             /* the kind of the policy that may ask for blocks now, or -1 */
    ferry_cause fetch_cause; /* what it asks with */
    uint32_t fetches;
    struct bitset victims;
    bool has_victims;
    uint32_t free_frames; /* UINT32_MAX leaves that to the scheduler */
    uint32_t upload_limit;
};

struct scheduler {
    ferry_pager pager; /* first, so that a policy's pager leads back here */
    struct scheduler_config config;
    void *policy_states[POLICY_KINDS];
    bool policies_prepare;
    struct requests requests;
    struct directory directory;
    struct advice_map advice;
    struct plain plain;
    struct tier tier;
    ferry_stats stats;

    /* In blocks. */
    uint32_t batch_limit;
    uint32_t reserve; /* the most frames that are freed ahead of need */

    /* Kept up to date by the runtime. */
    uint64_t now;
    uint64_t launches_finished; /* every launch up to this one has ended */
    uint32_t lease_tables;
    struct lessee lessees[FERRY_LEASE_TABLES];

    uint64_t launch_heard;  /* the newest launch that has sent a message */
    uint64_t launch_missed; /* the newest that missed, or that came before an allocation */

    uint64_t launch_idled; /* the newest whose end the policies know of */

    struct undecided undecided[BATCH_STEPS];
    uint32_t undecided_count;

    uint32_t uploading;
    uint32_t frames_leaving; /* by evictions under way */
    uint32_t eviction_hand;
    uint64_t starved_since;
    bool eviction_failed; /* since then */
    uint64_t retry_at;

    struct bitset rewritten; /* entries changed while idle, to be sent before the next launch */
    struct bitset refused;   /* blocks served remotely, to be reconsidered then */
    struct retirement *retiring, *last_retiring;
    struct retirement *unstarted; /* the first of those that still wait for a launch to end */
    uint32_t discard_tickets;

    struct {
        ferry_block first;
        uint32_t count;
        unsigned access;
    } protection;              /* a run of changes that has not been applied yet */
    uint32_t protection_edges; /* between neighbours whose access differs */
    uint32_t held_edges;       /* those that were left when everything else was last closed */
    bool protection_failed;
    struct sweep sweeps[SWEEPS];
    uint32_t sweep_turn;
    ferry_block closing_first, closing_end; /* recorded as closed, but perhaps not closed yet */
};

/* On failure, scheduler_destroy is still due. */
int scheduler_init(struct scheduler *s, const struct scheduler_config *config);
void scheduler_destroy(struct scheduler *s);

/* With no launch in flight, nothing holds a block and the host alone decides what the table says.
 */
static inline bool scheduler_is_idle(const struct scheduler *s)
{
    return s->launches_finished == s->stats.launches;
}

static inline bool scheduler_is_oversubscribed(const struct scheduler *s)
{
    return s->directory.allocated > s->directory.frames;
}

static inline void scheduler_trace(const struct scheduler *s, struct trace_record record,
                                   const char *text)
{
    if (!s->config.trace)
        return;
    record.time = s->now;
    trace_write(s->config.trace, &record, text);
}

/* Whether anything wants to hear of each launch and its arguments. */
static inline bool scheduler_follows_launches(const struct scheduler *s)
{
    return s->policies_prepare || s->config.trace;
}

/* ---- scheduler.c ---- */

/* `pooling` is NULL for blocks with host frames of their own. */
void scheduler_adopt(struct scheduler *s, ferry_block first, ferry_block end, enum sharing sharing,
                     bool zeroed, const struct pooling *pooling);
/* Adds blocks to the allocation that ends at `first`. */
void scheduler_extend(struct scheduler *s, ferry_block first, ferry_block end,
                      const struct pooling *pooling);
/* Frees an allocation, or its last blocks, once every launch submitted so far has ended. */
void scheduler_retire(struct scheduler *s, struct retirement *retirement);

/* Readies an idle table for a launch. The caller then sends every entry in s->rewritten. */
void scheduler_prepare_table(struct scheduler *s);
/* Lets the policies prepare. Returns whether they have asked for blocks. */
bool scheduler_announce(struct scheduler *s, const struct announcement *launch);
/* Returns the launch's number. The announcement may be NULL. */
uint64_t scheduler_launch(struct scheduler *s, const struct announcement *launch);
void scheduler_trace_launch(const struct scheduler *s, const struct announcement *launch,
                            uint64_t number);
/* Whether blocks are queued for the device, or on their way. */
bool scheduler_is_uploading(const struct scheduler *s);

/* Does whatever has become possible: retries, frees and evictions. */
void scheduler_plan(struct scheduler *s);
/* Whether any block is queued or moving, apart from those that wait for a launch to end. */
bool scheduler_has_work(const struct scheduler *s);

/* ---- batch.c ---- */

/* Fills in the lane's next batch, if there is work for it. One marked failed must not be run. */
bool scheduler_next_batch(struct scheduler *s, enum lane lane, struct batch *batch);
/* The lessees must have been brought up to date after the batch completed. */
void scheduler_finish_batch(struct scheduler *s, const struct batch *batch);

/* ---- gpu_faults.c ---- */

/* Sorts the messages in place. */
void scheduler_hear(struct scheduler *s, struct message *messages, size_t count);

/* ---- cpu_faults.c ---- */

enum cpu_answer {
    CPU_GRANTED,
    CPU_PENDING, /* ask again */
    CPU_NOT_ALLOCATED,
    CPU_READ_ONLY,
    CPU_UNREACHABLE,
};

/* Counts a new fault and looks ahead of it. An `access` of 0 is one of unknown kind. */
ferry_access scheduler_cpu_fault(struct scheduler *s, size_t offset, unsigned access);
enum cpu_answer scheduler_cpu_request(struct scheduler *s, ferry_block id, ferry_access access);
/* Adds a hold to each block, unless host memory cannot keep that many. */
bool scheduler_hold(struct scheduler *s, ferry_block first, ferry_block end);
void scheduler_unhold(struct scheduler *s, ferry_block first, ferry_block end);

/* ---- protection.c ---- */

void scheduler_apply_protections(struct scheduler *s);
/*
 * Closing takes half as long as copying, so another thread does it ahead of the uploads. That
 * thread closes [s->closing_first, s->closing_end) between these calls, before any later protect
 * call acts.
 */
bool scheduler_begin_closing(struct scheduler *s);
void scheduler_end_closing(struct scheduler *s, bool closed);
bool scheduler_has_sweeps(const struct scheduler *s);

/* ---- hints.c ---- */

/* Keeps a prefetch going, and returns whether it is complete. */
bool scheduler_prefetch(struct scheduler *s, struct prefetch *prefetch);
/* A discard is announced when it is submitted, and takes effect when its stream reaches it. */
uint32_t scheduler_announce_discard(struct scheduler *s, ferry_block first, ferry_block end);
void scheduler_discard(struct scheduler *s, ferry_block first, ferry_block end, uint32_t ticket);
bool scheduler_has_device_copy(const struct scheduler *s, ferry_block id);
/* False only if nothing has written the block since it was allocated or discarded. */
bool scheduler_may_have_data(const struct scheduler *s, ferry_block id);
/* Offsets are in bytes from the start of the arena. */
int scheduler_advise(struct scheduler *s, size_t start, size_t end, enum advice_field field,
                     uint8_t value);

#endif
