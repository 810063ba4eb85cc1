/* What the pager's files share. */
#ifndef PAGER_INTERNAL_H
#define PAGER_INTERNAL_H

#include "evict/list.h"
#include "pager/block.h"

#include <assert.h>
#include <stdlib.h>

/* A block in use is asked for this often before an eviction or a refresh gives up. */
#define PATIENT_ATTEMPTS 8
#define RETRY_NS (100 * MICROSECOND)
#define SWEEPS 8
#define SPAN_BLOCKS GROUP_GRANULES

struct frames {
    uint32_t count;
    uint32_t end;         /* the most that there have ever been */
    uint32_t below_count; /* in use; those past it are left from before a shrink */
    ferry_block *owners;
    struct backing backing;
    bool are_held_up; /* so queued uploads are given up */

    uint32_t batch_limit; /* how many move at once */
    uint32_t reserve;     /* the most that are freed ahead of need */
    uint32_t leaving;     /* by evictions under way */
    uint32_t hand;
    uint64_t starved_since;
    bool eviction_failed; /* since then */
};

/* One instance of a policy. */
struct policy {
    ferry_pager view; /* first, so that it leads back here */
    struct pager *pager;
    const ferry_policy *calls;
    void *state;
};

/* A call in which a policy may ask for blocks. A trace gives what it was told as the cause. */
struct prompt {
    ferry_policy_kind kind;
    uint32_t miss_count;
    const ferry_block *misses; /* it is told one of these three */
    const ferry_event *event;
    const ferry_launch_info *launch;
    bool has_fetched;

    /* The plain policy gives and takes frames instead, for a launch or for operands. */
    bool is_placing;
    const struct launch *placing;
    int64_t spare_frames; /* those free or leaving, less those spoken for */
    uint32_t kept_places; /* free frames that are not spare, because they complete spans */
};

/* What policies have asked for. */
struct requests {
    struct prompt *prompt; /* NULL outside such a call, and in any call that is nested in it */
    struct bitset victims;
    uint32_t free_frames; /* UINT32_MAX leaves that to the pager */
    uint32_t upload_limit;
};

/* The device's mappings. A block is ready if plain work could write it as it stands. */
struct plain {
    uint32_t *mappings; /* they outlive allocations, which often saves remapping */
    struct bitset unready, stale;
    struct bitset joined;  /* blocks that share one mapping with the block before */
    struct bitset leavers; /* may still be mapped to a frame that they are losing, or have lost */
    bool admits_promise;   /* from pager_place to pager_end_preparing, for work that makes one */
    struct bitset shelved; /* these are neither ready nor unready */
    struct shelf shelf;
    bool is_partial; /* the latest launch has only the blocks that the shelf says it needs */
    uint32_t ready_on_host;
    bool remapping;                     /* the map lane has a batch */
    ferry_block unwanted, unwanted_end; /* see pager_unmap_free */
    uint32_t launches;                  /* that were not warm */
    const struct launch *preparing;     /* from pager_prepare to pager_end_preparing */
};

/* An allocation that kernels are reading in, whose CPU access is being closed ahead of them. */
struct sweep {
    ferry_block first, end;
    ferry_block low, high; /* swept so far; it grows in both directions by turns */
    bool upward;
};

/* A miss that the placement policy has not answered yet. */
struct open_miss {
    ferry_block block;
    ferry_event miss;
    uint64_t since;
};

struct pager {
    struct pager_config config;
    struct space *space;
    struct journal *journal;
    const struct ledger *ledger;

    struct arrays arrays; /* all that have an item for each block */
    struct block *blocks;
    struct list queues[QUEUE_COUNT];
    uint32_t occupied; /* one bit for each queue that has a block */
    uint32_t under_way, uploading;
    uint64_t retry_at;
    struct frames frames;
    struct plain plain;

    struct policy *policies[POLICY_KINDS];
    bool policies_prepare;
    unsigned policies_observe; /* one bit for each kind that does */
    struct requests requests;

    uint32_t lease_tables;  /* no launch has had one past these */
    unsigned stale_tables;  /* one bit for each that must be checked before its next launch */
    uint64_t launch_heard;  /* the newest launch that has sent a message */
    uint64_t launch_missed; /* the newest that missed, or that came before an allocation */
    uint64_t launch_silent; /* no message from it, or from an earlier one, is left to hear */
    uint64_t launch_idled;  /* the newest whose end the policies know of */

    struct bitset rewritten; /* entries changed while idle, to be sent before the next launch */
    struct bitset refused;   /* blocks served remotely, to be reconsidered then */
    struct retirement *retiring, *last_retiring;
    struct retirement *unstarted; /* the first of those that still wait for work to end */

    struct sweep sweeps[SWEEPS];
    uint32_t sweep_turn;
    uint32_t open_miss_count;
    struct open_miss open_misses[BATCH_STEPS];
};

static inline struct block *block_at(const struct pager *pager, ferry_block id)
{
    return &pager->blocks[id];
}

static inline struct space_block *host_at(const struct pager *pager, ferry_block id)
{
    return &pager->space->blocks[id];
}

static inline uint32_t queue_length(const struct pager *pager, enum block_queue queue)
{
    return pager->queues[queue].length;
}

static inline ferry_block queue_head(const struct pager *pager, enum block_queue queue)
{
    return pager->queues[queue].oldest;
}

static inline ferry_block queue_next(const struct pager *pager, ferry_block id)
{
    return pager->queues[QUEUE_NONE].links[id].newer;
}

/* With no checked launch in flight, the host alone decides what the table says. */
static inline bool is_idle(const struct pager *pager)
{
    return !ledger_has(pager->ledger, WORK_CHECKED);
}

static inline uint32_t free_frames(const struct pager *pager)
{
    return pager->frames.count - pager->frames.below_count;
}

static inline uint32_t frames_wanted(const struct pager *pager)
{
    uint32_t wanted = 0;
    for (enum block_queue queue = QUEUE_DEMAND; queue <= QUEUE_UNSTAGED; queue++)
        wanted += queue_length(pager, queue);
    return wanted;
}

/* Whether a processor that reads the block leaves the other its copy. */
static inline bool may_duplicate(const struct pager *pager, ferry_block id)
{
    return pager->config.duplicates || space_file_mode(pager->space, id) ||
           space_advice(pager->space, id).field[ADVICE_READ_MOSTLY];
}

/* Why a block is leaving the device. */
static inline ferry_cause leaving_cause(const struct block *block)
{
    return block->evicting ? FERRY_CAUSE_EVICTION : FERRY_CAUSE_HOST;
}

/* Whether the CPU asked for the block while this launch was in flight. */
static inline bool cpu_asked_during(const struct pager *pager, ferry_block id, uint64_t launch)
{
    const uint64_t launches = pager->ledger->launches;
    return (uint32_t)launches - block_at(pager, id)->cpu_launch + launch <= launches;
}

/* Whether unfinished plain work may reach the block. Work after its free does not count. */
static inline bool plain_reaches(const struct pager *pager, ferry_block id)
{
    const struct ledger *ledger = pager->ledger;
    /* A mapping of host memory cannot be undone beside any plain work. */
    return ledger_has(ledger, WORK_PLAIN) && space_is_usable(pager->space, id) &&
           (ledger->reaching[id] ||
            ((ledger->reaching_all || pager->plain.mappings[id] == MAPPING_HOST) &&
             !bitset_has(&pager->plain.unready, id) && !bitset_has(&pager->plain.shelved, id)));
}

/* For records that begin with a block. */
static inline int compare_blocks(const void *left, const void *right)
{
    const ferry_block a = *(const ferry_block *)left;
    const ferry_block b = *(const ferry_block *)right;
    return (a > b) - (a < b);
}

/* A scan's blocks come in order, and qsort takes as long over those as over any. */
static inline void sort_if_needed(void *items, size_t count, size_t size,
                                  int (*compare)(const void *, const void *))
{
    size_t sorted = 1;
    for (const char *item = items; sorted < count && compare(item, item + size) <= 0; item += size)
        sorted++;
    if (sorted < count)
        qsort(items, count, size, compare);
}

/* ---- pager.c ---- */

/* After a snapshot that found the block in use: tries again, at once or a little later. */
void rounds_retry(struct pager *pager, ferry_block id);

/* ---- checked.c ---- */

void launch_trace(const struct pager *pager, const struct launch *launch, uint64_t number);

/* ---- prompt.c ---- */

/* Records that the policy which is being called has asked for a block, and in answer to what. */
void prompt_trace_fetch(const struct journal *journal, struct prompt *prompt, ferry_block id);

/* ---- allocations.c ---- */

void allocations_finish_free(struct pager *pager, ferry_block id);
void allocations_advance(struct pager *pager);

/* ---- frames.c ---- */

/* Returns false if the block has to wait for one, or its upload has been given up. */
bool frames_take(struct pager *pager, ferry_block id);
void frames_release(struct pager *pager, ferry_block id);
/* The first block of the span around a block, or FERRY_NO_BLOCK. */
ferry_block frames_span_of(const struct pager *pager, ferry_block id);
/* Whether the frame is the block's place in a large chunk. */
bool frames_is_in_place(const struct pager *pager, ferry_block id, uint32_t frame);
/* Whether a free frame would be of use to no other block, and how many such frames there are. */
bool frames_keeps_place_for(const struct pager *pager, ferry_block id);
uint32_t frames_count_kept_places(const struct pager *pager);
/* Moves the blocks of a large chunk to other frames, by way of the host. */
void frames_break_up(struct pager *pager, uint32_t frame);

/* ---- batch.c ---- */

/* Leaves the block alone until no kernel runs, because any part of its step may have happened. */
void batch_fail_block(struct pager *pager, ferry_block id);
/* While idle: puts the blocks of failed batches back where their data is. */
void batch_recover(struct pager *pager);

/* ---- upload.c ---- */

/* Returns whether the block may be uploaded now. block_settle must follow if so. */
bool upload_note_request(struct pager *pager, ferry_block id, ferry_cause cause);
/* Both of those. */
void upload_request(struct pager *pager, ferry_block id, ferry_cause cause);
/* For a block on the host that is wanted on the device: queues it, after a refresh if need be. */
void upload_start(struct pager *pager, ferry_block id);
void upload_cancel(struct pager *pager, ferry_block id);
/* The same, and then block_settle. */
void upload_drop(struct pager *pager, ferry_block id);
/* Tells kernels to use the host frame. */
void upload_refuse(struct pager *pager, ferry_block id);
void upload_refresh(struct pager *pager, ferry_block id);
/* Adds the queued blocks that can have frames. upload_begin must follow for each. */
void upload_fill_batch(struct pager *pager, enum block_queue queue, struct batch *batch);
void upload_begin(struct pager *pager, ferry_block id, uint32_t batch_length);
void upload_finish_refresh(struct pager *pager, const struct step *step);
void upload_finish(struct pager *pager, const struct step *step);
/* At a hit: lets kernels lease a block that eviction has come to keep since it was offered. */
void upload_review_offer(struct pager *pager, ferry_block id);

/* ---- recall.c ---- */

void recall_start(struct pager *pager, ferry_block id);
void recall_continue(struct pager *pager, ferry_block id);
void recall_download(struct pager *pager, ferry_block id);
void recall_finish_step(struct pager *pager, const struct batch *batch, const struct step *step);
void recall_check_leases(struct pager *pager, ferry_block id);

/* ---- eviction.c ---- */

bool eviction_allowed(const struct pager *pager, ferry_block id);
/* Leaves a block's frame alone for a while. */
void eviction_spare(struct pager *pager, ferry_block id);
void eviction_make_room(struct pager *pager);
/* Starts the evictions that policies have asked for. */
void eviction_heed_policies(struct pager *pager);
void eviction_start(struct pager *pager, ferry_block id);
/* Ends an eviction that is not going to free its frame. */
void eviction_cancel(struct pager *pager, ferry_block id, ferry_cause cause);
/* Takes the frame of a block on the host, if it has one. */
void eviction_release(struct pager *pager, ferry_block id);

/* ---- cpu_faults.c, gpu_faults.c, hints.c and sweeps.c ---- */

/* A request that is not urgent is dropped if kernels are using the block. */
void cpu_request(struct pager *pager, ferry_block id, ferry_access access, bool urgent);
/* Meets the request for a block on the host. */
void cpu_open(struct pager *pager, ferry_block id);
void gpu_faults_ask_again(struct pager *pager);
void hints_finish_discard(struct pager *pager, const struct work *work);
/* Starts closing the allocation around a block that kernels need, outward from that block. */
void sweeps_start(struct pager *pager, ferry_block id);

/* ---- promises.c ---- */

/* The block is to lose its frame. */
void promises_note_leaving(struct pager *pager, ferry_block id);
bool promises_delay_eviction(const struct pager *pager, ferry_block id);
/* The next block whose mapping must be undone, and can be, or FERRY_NO_BLOCK. */
ferry_block promises_next_to_unmap(struct pager *pager, ferry_block from);

/* ---- shelving.c ---- */

/* Takes what a launch needs off the shelf, and returns whether it is partial. */
bool shelving_begin(struct pager *pager, const struct launch *launch, bool must_shelve);
/* Blocks that advice keeps in the latest launch's way: its own on the host, others in frames. */
struct shelving_advice {
    uint32_t on_host, on_device;
};
struct shelving_advice shelving_count_advised(const struct pager *pager);
/* Whether it needs more than can be mapped. */
bool shelving_is_hopeless(const struct pager *pager, const struct launch *launch);
bool shelving_leaves_out(const struct pager *pager, ferry_block id);
/* Whether the needed blocks that lack frames can be mapped from the host, beside those that are. */
bool shelving_fits_host(const struct pager *pager, bool counts_queued);
/* Those of blocks that are not needed. No plain work may be unfinished. */
void shelving_drop_host_mappings(struct pager *pager);

/* ---- plain.c and mapping.c ---- */

/* Whether plain work maps it from the host, so that the CPU need not wait for that work. */
bool plain_leaves_on_host(const struct pager *pager, ferry_block id);
/* Whether the pool can hold all that the latest launch needs and is getting no frame for. */
bool plain_fits_host(const struct pager *pager);
/* The next unready block that the launch may reach, or FERRY_NO_BLOCK. */
ferry_block plain_next_unready(const struct pager *pager, const struct launch *launch,
                               ferry_block from);
/* The block is about to move or change, so the next plain launch must look at it again. */
void plain_disturb(struct pager *pager, ferry_block id);
/* Whether the block is where its mapping leads. */
bool mapping_is_true(const struct pager *pager, ferry_block id);
/* For the launch that is being prepared. It may start the move that the block needs first. */
uint32_t mapping_choose(struct pager *pager, ferry_block id);
/* Whether plain work is using a mapping that has to go before the block can have another. */
bool mapping_awaits_work(const struct pager *pager, ferry_block id);
/* The space's needs_slot and lost_slot. */
bool mapping_needs_slot(void *context, ferry_block id, bool if_unused);
void mapping_lose_slot(void *context, ferry_block id);

#endif
