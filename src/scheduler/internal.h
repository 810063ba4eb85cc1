/* What the scheduler's files share. */
#ifndef SCHEDULER_INTERNAL_H
#define SCHEDULER_INTERNAL_H

#include "scheduler/scheduler.h"

#include <stdlib.h>

/* A block in use is asked for this often before an eviction or a refresh gives up. */
#define PATIENT_ATTEMPTS 8
#define RETRY_NS (100 * MICROSECOND)
/* A block that has just arrived, or resisted eviction, is left alone for this long. */
#define SPARE_NS (2 * MILLISECOND)
#define WRITE_RETRY_NS (100 * MILLISECOND)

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

static inline struct block *block_at(const struct scheduler *s, ferry_block id)
{
    return &s->directory.blocks[id];
}

static inline uint32_t queue_length(const struct scheduler *s, enum queue_name queue)
{
    return s->directory.queues[queue].length;
}

static inline ferry_block queue_head(const struct scheduler *s, enum queue_name queue)
{
    return s->directory.queues[queue].head;
}

static inline uint32_t frames_wanted(const struct scheduler *s)
{
    uint32_t wanted = 0;
    for (enum queue_name queue = QUEUE_DEMAND; queue < QUEUE_CONTROL; queue++)
        wanted += queue_length(s, queue);
    return wanted;
}

/* For a pooled block. */
static inline struct tier_block *tier_at(const struct scheduler *s, ferry_block id)
{
    return &s->tier.blocks[id];
}

/* A ferry_file_mode, or 0. */
static inline unsigned file_mode(const struct scheduler *s, ferry_block id)
{
    return block_at(s, id)->pooled ? tier_at(s, id)->mode : 0;
}

static inline uint32_t slot_of(const struct scheduler *s, ferry_block id)
{
    return block_at(s, id)->pooled ? tier_at(s, id)->slot : NO_SLOT;
}

static inline struct advice block_advice(const struct scheduler *s, ferry_block id)
{
    const size_t size = s->config.block_size;
    return s->advice.count ? advice_any(&s->advice, id * size, (id + 1) * size)
                           : (struct advice){0};
}

/* Whether a processor that reads the block leaves the other its copy. */
static inline bool may_duplicate(const struct scheduler *s, ferry_block id)
{
    return s->config.duplicates || file_mode(s, id) ||
           block_advice(s, id).field[ADVICE_READ_MOSTLY];
}

static inline void trace_block(const struct scheduler *s, enum trace_kind kind, ferry_block id,
                               unsigned cause, unsigned flags, uint64_t value)
{
    scheduler_trace(s,
                    (struct trace_record){.kind = (uint8_t)kind,
                                          .cause = (uint8_t)cause,
                                          .flags = (uint16_t)flags,
                                          .block = id,
                                          .value = value},
                    NULL);
}

/* Why a block is leaving the device. */
static inline ferry_cause leaving_cause(const struct block *block)
{
    return block->evicting ? FERRY_CAUSE_EVICTION : FERRY_CAUSE_HOST;
}

/* Whether the CPU faulted on the block while this launch was in flight. */
static inline bool is_claimed_during(const struct scheduler *s, ferry_block id, uint64_t launch)
{
    const uint32_t launches_since = (uint32_t)s->stats.launches - block_at(s, id)->cpu_claim;
    return launches_since + launch <= s->stats.launches;
}

/* ---- scheduler.c ---- */

/* Acts on a block's wishes, unless it is busy. Whatever ends its business calls this again. */
void scheduler_settle(struct scheduler *s, ferry_block id);
/* After a snapshot that found the block in use: tries again, at once or a little later. */
void scheduler_retry(struct scheduler *s, ferry_block id);

/* ---- batch.c ---- */

void batch_sort(struct batch *batch);
/* Leaves the block alone until no kernel runs, because any part of its step may have happened. */
void batch_fail_block(struct scheduler *s, ferry_block id, bool was_download);
/* While idle: puts the blocks of failed batches back where their data is. */
void batch_recover(struct scheduler *s);

/* ---- entry.c: a block's entry in the residency table ---- */

/* Composes the order, from a place and FERRY_ORDER_* flags. The parity and serial carry over. */
void entry_set_order(struct block *block, uint32_t place_and_flags);
/* Has warps report the block afresh once the next order lands. */
void entry_ask_again(struct scheduler *s, ferry_block id);
/* For a new allocation: makes the counts of the last one void. */
void entry_forget_usage(struct scheduler *s, ferry_block id);
/* Sends the order, with other step_flags, while kernels may be running. The block becomes busy. */
void entry_send(struct scheduler *s, ferry_block id, unsigned step);
/* While idle: makes the entry clean, unheld and just as its order says. */
void entry_rewrite(struct scheduler *s, ferry_block id);
/* Exact while idle, and a hint otherwise. */
bool entry_reported_dirty(const struct scheduler *s, ferry_block id);
bool entry_reported_dirty_on_host(const struct scheduler *s, ferry_block id);
ferry_usage entry_usage(const struct scheduler *s, ferry_block id);
uint64_t entry_traffic(const struct scheduler *s, ferry_block id);
void entry_restart_traffic(struct scheduler *s, ferry_block id);
uint64_t entry_usage_for_trace(const struct scheduler *s, ferry_block id);
/* Records a write to the block at `place`, which makes its other copy stale. */
void entry_note_written(struct block *block, uint32_t place);
/* While idle: takes in what kernels reported. entry_rewrite must follow. */
void entry_read_report(struct scheduler *s, ferry_block id);
/* After a snapshot that is dirty and unheld: from here on, the table shows any further write. */
void entry_restart_tracking(struct block *block, uint32_t place);

/* ---- upload.c ---- */

void upload_request(struct scheduler *s, ferry_block id, ferry_cause cause);
/* For a block on the host with a device wish: queues it, after a refresh if it needs one. */
void upload_start(struct scheduler *s, ferry_block id);
void upload_cancel(struct scheduler *s, ferry_block id);
/* Drops every queued upload that has no frame. Kernels that wait for one go remote. */
void upload_cancel_queued(struct scheduler *s);
/* Tells kernels to use the host frame. */
void upload_refuse(struct scheduler *s, ferry_block id);
void upload_refresh(struct scheduler *s, ferry_block id);
void upload_refresh_while_idle(struct scheduler *s, ferry_block id);
void upload_finish_refresh(struct scheduler *s, const struct step *step);
void upload_fill_batch(struct scheduler *s, struct batch *batch);
void upload_finish(struct scheduler *s, const struct step *step);
/* At a hit: lets kernels lease a block that eviction has come to keep since it was offered. */
void upload_review_offer(struct scheduler *s, ferry_block id);

/* ---- recall.c ---- */

void recall_start(struct scheduler *s, ferry_block id);
void recall_continue(struct scheduler *s, ferry_block id);
void recall_download(struct scheduler *s, ferry_block id);
void recall_finish_step(struct scheduler *s, const struct batch *batch, const struct step *step);
void recall_check_leases(struct scheduler *s);
/* Has every lease table checked before its stream's next launch. */
void recall_stale_leases(struct scheduler *s);

/* ---- eviction.c ---- */

bool eviction_allowed(const struct scheduler *s, ferry_block id);
void eviction_make_room(struct scheduler *s);
/* Starts the evictions that policies have asked for. */
void eviction_heed_policies(struct scheduler *s);
void eviction_start(struct scheduler *s, ferry_block id);
/* Ends an eviction that is not going to free its frame. */
void eviction_cancel(struct scheduler *s, ferry_block id, ferry_cause cause);
/* Takes the frame of a block on the host, if it has one. */
void eviction_release(struct scheduler *s, ferry_block id);

/* ---- protection.c ---- */

void protection_set(struct scheduler *s, ferry_block id, unsigned access);
/* Starts closing the allocation around a block that kernels need, outward from that block. */
void protection_sweep_from(struct scheduler *s, ferry_block id);

/* ---- cpu_faults.c ---- */

/* A wish that is not urgent is dropped if kernels are using the block. */
void cpu_wish_for(struct scheduler *s, ferry_block id, ferry_access access, bool urgent);
/* Grants the wish of a block on the host. */
void cpu_grant(struct scheduler *s, ferry_block id);
void cpu_refuse(struct scheduler *s, ferry_block id);

/* ---- gpu_faults.c ---- */

bool advice_keeps_on_host(const struct scheduler *s, ferry_block id);
void gpu_faults_ask_again(struct scheduler *s);

/* ---- plain.c ---- */

/* For an allocated block. */
bool plain_is_exposed(const struct scheduler *s, ferry_block id);
/* Stands in for scheduler_settle while a block is exposed. */
void plain_settle_exposed(struct scheduler *s, ferry_block id);
/* Whether plain launches map it from the host, so that the CPU need not wait for them. */
bool plain_leaves_on_host(const struct scheduler *s, ferry_block id);
void plain_adopt(struct scheduler *s, ferry_block id);
/* The block is about to move or change, so the next plain launch must look at it again. */
void plain_disturb(struct scheduler *s, ferry_block id);
void plain_forget(struct scheduler *s, ferry_block id);
bool plain_maps_host_frame(const struct scheduler *s, ferry_block id);
/* Whether plain work is using that mapping, or is about to. */
bool plain_needs_host_frame(const struct scheduler *s, ferry_block id);
/* The block's host frame is no longer the memory that the device has mapped for it. */
void plain_lose_host_frame(struct scheduler *s, ferry_block id);

/* ---- tier.c. Apart from the first four, for pooled blocks only. ---- */

enum claim_answer {
    CLAIM_REFUSED, /* the link has its share already */
    CLAIM_WAITS,
    CLAIM_READY,
};

void tier_destroy(struct scheduler *s);
/* Records why host memory could not be had, for whoever was waiting. */
void tier_note_failure(struct scheduler *s, const char *cause);
/* `pooling` is NULL for a block with a host frame of its own. */
void tier_adopt(struct scheduler *s, ferry_block id, const struct pooling *pooling);
/* While idle: gives the blocks that kernels could not have another chance. */
void tier_forgive(struct scheduler *s);
/* For a freed block on the host. If it returns false, the block is settled again later. */
bool tier_let_go(struct scheduler *s, ferry_block id);
void tier_serve_kernel(struct scheduler *s, ferry_block id);
/* Whether the CPU's wish can be granted now. If not, it is granted or refused later. */
bool tier_open_to_cpu(struct scheduler *s, ferry_block id);
/* Keeps a slot for a copy over the link, until tier_end_claim. */
enum claim_answer tier_claim(struct scheduler *s, ferry_block id, enum claim claim);
void tier_end_claim(struct scheduler *s, ferry_block id, bool copied);

/* ---- tier_slots.c ---- */

/* A slot must be free. */
void tier_take_slot(struct scheduler *s, ferry_block id);
void tier_release_slot(struct scheduler *s, ferry_block id);
/* Any block has lost a slot or a frame. A shared mapping's twin goes with the last of the two. */
void tier_review_twin(struct scheduler *s, ferry_block id);
void tier_touch(struct scheduler *s, ferry_block id);
void tier_publish(struct scheduler *s, ferry_block id, uint32_t word);
/* Hides the slot from kernels, and returns whether none is using it. */
bool tier_withdraw(struct scheduler *s, ferry_block id);
bool tier_is_dirty(const struct scheduler *s, ferry_block id);
bool tier_map(struct scheduler *s, ferry_block id);
bool tier_unmap(struct scheduler *s, ferry_block id);
void tier_add_move(struct scheduler *s, ferry_block id, bool write, bool urgent);
/* Withdraws and unmaps a block if nobody is using it, and returns whether it has. */
bool tier_detach(struct scheduler *s, ferry_block id);
/* Starts writing out a block that is detached. */
void tier_send_home(struct scheduler *s, ferry_block id);
void tier_make_room(struct scheduler *s);

/* ---- pager.c ---- */

void pager_init(struct scheduler *s);

/* ---- policies.c ---- */

int policies_create(struct scheduler *s);
void policies_destroy(struct scheduler *s);
/* Fills in the time, and the launch if it is 0. */
void policies_notify(struct scheduler *s, ferry_event event);
void policies_prepare(struct scheduler *s, const ferry_launch_info *launch);
/* Tell the policies that a block gained or lost its frame, if they do not know already. */
void policies_admit(struct scheduler *s, ferry_block id, ferry_cause cause);
void policies_remove(struct scheduler *s, ferry_block id, ferry_cause cause);
/* Unchecked. */
ferry_block policies_choose_victim(struct scheduler *s);
bool policies_will_keep(struct scheduler *s, ferry_block id);
void policies_predict(struct scheduler *s, const ferry_block *misses, size_t count);
ferry_placement policies_placement(struct scheduler *s, const ferry_event *miss);
/* Whether placement lets a block be fetched ahead of running kernels. */
bool policies_welcome(struct scheduler *s, ferry_block id);

#endif
