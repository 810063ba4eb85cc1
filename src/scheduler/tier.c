/* Getting pooled blocks into host memory, for the CPU, kernels and the link. */
#include "scheduler/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long wishes wait for a slot: while writes are failing, and while all slots are in use. */
#define FAILING_WAIT_NS SECOND
#define CROWDED_WAIT_NS (10 * SECOND)
/* Wishes that follow a refusal this closely do not wait again. */
#define REFUSAL_NS (200 * MILLISECOND)

int tier_init(struct scheduler *s, uint32_t slots, struct ferry_window window,
              struct tier_port port)
{
    struct tier *tier = &s->tier;
    const uint32_t blocks = s->config.blocks;
    tier_destroy(s);
    *tier = (struct tier){.port = port,
                          .window = window,
                          .slots = slots,
                          .owners = calloc(slots, sizeof *tier->owners),
                          .links = calloc(blocks, sizeof *tier->links)};
    tier->wanted = tier->present = list_empty(tier->links);
    if (tier->owners && tier->links && !bitset_init(&tier->free, slots) &&
        !bitset_init(&tier->lost, blocks))
        tier->blocks = calloc(blocks, sizeof *tier->blocks);
    return tier->blocks ? 0 : error_no_memory();
}

void tier_destroy(struct scheduler *s)
{
    free(s->tier.blocks);
    bitset_destroy(&s->tier.lost);
    bitset_destroy(&s->tier.free);
    free(s->tier.links);
    free(s->tier.owners);
}

bool tier_has_work(const struct scheduler *s)
{
    return s->tier.wanted.length || s->tier.moving;
}

void tier_note_failure(struct scheduler *s, const char *cause)
{
    (void)snprintf(s->tier.failure, sizeof s->tier.failure, "%s", cause);
    s->tier.failures++;
}

/* ---- Allocation and free ---- */

void tier_adopt(struct scheduler *s, ferry_block id, const struct pooling *pooling)
{
    if (!s->tier.blocks)
        return;
    bitset_remove(&s->tier.lost, id);
    tier_publish(s, id, pooling ? FERRY_SLOT_ABSENT : FERRY_SLOT_FIXED);
    if (!pooling)
        return;
    block_at(s, id)->pooled = true;
    if (pooling->file)
        block_at(s, id)->content = CONTENT_DATA;
    *tier_at(s, id) = (struct tier_block){.file = pooling->file,
                                          .slot = NO_SLOT,
                                          .mode = (uint8_t)pooling->mode,
                                          .home = pooling->file ? HOME_FILE : HOME_NONE};
    s->tier.pooled_blocks++;
    plain_lose_host_frame(s, id);
}

bool tier_let_go(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    if (pooled->state == SLOT_LOADING || pooled->writing)
        return false;
    if (pooled->state == SLOT_WANTED)
        list_remove(&s->tier.wanted, id);
    if (pooled->state == SLOT_PRESENT) {
        if (!tier_unmap(s, id))
            return false;
        /* A user can only be a kernel that has strayed into freed memory. */
        (void)tier_withdraw(s, id);
        list_remove(&s->tier.present, id);
        tier_release_slot(s, id);
    }
    if (pooled->home == HOME_SPILL)
        s->tier.port.forget(s->tier.port.context, id);
    tier_publish(s, id, FERRY_SLOT_LOST);
    bitset_remove(&s->tier.lost, id);
    s->tier.held -= block_at(s, id)->holds > 0;
    s->tier.pooled_blocks--;
    block_at(s, id)->pooled = false;
    return true;
}

/* ---- Wishes ---- */

static void want(struct scheduler *s, ferry_block id)
{
    if (tier_at(s, id)->state != SLOT_ABSENT)
        return;
    tier_at(s, id)->state = SLOT_WANTED;
    list_add_newest(&s->tier.wanted, id);
}

static bool cpu_waits(const struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    return block->cpu_wish && block_is_on_host(block) && !block->freed;
}

static bool is_needed(const struct scheduler *s, ferry_block id)
{
    return tier_at(s, id)->claim || tier_at(s, id)->kernel_waits || cpu_waits(s, id);
}

void tier_serve_kernel(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    if (pooled->state == SLOT_PRESENT) {
        tier_touch(s, id);
        return;
    }
    pooled->kernel_waits = true;
    want(s, id);
}

bool tier_open_to_cpu(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    if (pooled->state != SLOT_PRESENT) {
        want(s, id);
        return false;
    }
    tier_touch(s, id);
    if (!tier_map(s, id)) {
        tier_note_failure(s, ferry_last_error());
        cpu_refuse(s, id);
        return false;
    }
    pooled->dirty |= block_at(s, id)->cpu_wish == FERRY_WRITE;
    return true;
}

enum claim_answer tier_claim(struct scheduler *s, ferry_block id, enum claim claim)
{
    struct tier_block *pooled = tier_at(s, id);
    if (!pooled->claim) {
        if (s->tier.claims[claim] >= s->tier.share)
            return CLAIM_REFUSED;
        pooled->claim = (uint8_t)claim;
        s->tier.claims[claim]++;
    }
    /* A discard must not save the upload: what the frame held before would count as changes. */
    if (pooled->mode == FERRY_FILE_SHARED) {
        block_at(s, id)->content = CONTENT_DATA;
        block_at(s, id)->discard_ticket = 0;
    }
    want(s, id);
    return pooled->state == SLOT_PRESENT || pooled->state == SLOT_BLANK ? CLAIM_READY : CLAIM_WAITS;
}

static void make_present(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    pooled->state = SLOT_PRESENT;
    pooled->kernel_waits = false;
    pooled->until = s->now + SPARE_NS;
    list_add_newest(&s->tier.present, id);
    tier_publish(s, id, pooled->slot + FERRY_SLOT_FIRST);
}

void tier_end_claim(struct scheduler *s, ferry_block id, bool copied)
{
    struct tier_block *pooled = tier_at(s, id);
    const enum claim claim = pooled->claim;
    if (!claim)
        return;
    pooled->claim = CLAIM_NONE;
    s->tier.claims[claim]--;
    pooled->dirty |= copied && claim == CLAIM_DOWNLOAD;

    if (pooled->state == SLOT_BLANK && copied) {
        make_present(s, id);
    } else if (pooled->state == SLOT_BLANK) {
        tier_release_slot(s, id);
    } else if (copied && claim == CLAIM_UPLOAD) {
        /* The device has it now, so it is the first that host memory can do without. */
        list_remove(&s->tier.present, id);
        list_add_oldest(&s->tier.present, id);
        pooled->until = 0;
    }
}

/* ---- Answers ---- */

static void resume_claim(struct scheduler *s, ferry_block id)
{
    if (block_at(s, id)->queue == QUEUE_STAGING)
        upload_start(s, id);
    else if (block_at(s, id)->queue == QUEUE_AWAITS_SLOT)
        recall_download(s, id);
}

static void arrive(struct scheduler *s, ferry_block id)
{
    make_present(s, id);
    if (cpu_waits(s, id))
        cpu_grant(s, id);
    resume_claim(s, id);
    scheduler_settle(s, id);
}

/* The block is absent, and cannot be had. */
static void disappoint(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    s->tier.failures++;
    if (pooled->kernel_waits) {
        pooled->kernel_waits = false;
        tier_publish(s, id, FERRY_SLOT_LOST);
        bitset_add(&s->tier.lost, id);
        memcpy(s->tier.kernel_failure, s->tier.failure, sizeof s->tier.failure);
    }
    if (cpu_waits(s, id))
        cpu_refuse(s, id);
    if (pooled->claim == CLAIM_UPLOAD)
        upload_cancel(s, id);
    else if (pooled->claim == CLAIM_DOWNLOAD)
        batch_fail_block(s, id, true);
    scheduler_settle(s, id);
}

void tier_forgive(struct scheduler *s)
{
    struct tier *tier = &s->tier;
    if (!tier->blocks)
        return;
    for (ferry_block id = bitset_next(&tier->lost, 0); id < s->config.blocks;
         id = bitset_next(&tier->lost, id + 1))
        if (tier_at(s, id)->state != SLOT_PRESENT)
            tier_publish(s, id, FERRY_SLOT_ABSENT);
    bitset_clear(&tier->lost);
    tier->refused_at = 0;
}

/* ---- Moves ---- */

static void fill_slot(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    const struct block *block = block_at(s, id);
    tier_take_slot(s, id);
    if (pooled->claim == CLAIM_DOWNLOAD) {
        pooled->state = SLOT_BLANK;
        resume_claim(s, id);
    } else if (pooled->home == HOME_NONE) {
        if (block->content != CONTENT_UNDEFINED)
            s->tier.port.clear(s->tier.port.context, pooled->slot);
        arrive(s, id);
    } else {
        pooled->state = SLOT_LOADING;
        tier_add_move(s, id, false,
                      pooled->kernel_waits || block->urgent ||
                          block->device_wish == FERRY_CAUSE_FAULT);
    }
}

static void finish_read(struct scheduler *s, ferry_block id, const char *failure)
{
    if (!failure) {
        arrive(s, id);
        return;
    }
    tier_note_failure(s, failure);
    tier_release_slot(s, id);
    if (tier_at(s, id)->claim == CLAIM_DOWNLOAD)
        want(s, id);
    else
        disappoint(s, id);
}

static void finish_write(struct scheduler *s, ferry_block id, const char *failure)
{
    struct tier_block *pooled = tier_at(s, id);
    const bool was_leaving = pooled->state == SLOT_LEAVING;
    pooled->writing = false;
    pooled->write_failed = failure != NULL;
    pooled->dirty |= failure != NULL;
    s->tier.leaving -= was_leaving;
    if (failure) {
        (void)snprintf(s->tier.write_failure, sizeof s->tier.write_failure, "%s", failure);
        s->tier.write_failed = true;
    }

    const bool stays = pooled->dirty || pooled->stays || is_needed(s, id);
    pooled->stays = false;
    if (was_leaving && stays)
        arrive(s, id);
    else if (was_leaving)
        tier_release_slot(s, id);
    if (failure)
        pooled->until = s->now + WRITE_RETRY_NS;
    scheduler_settle(s, id);
}

void tier_finish_move(struct scheduler *s, ferry_block id, const char *failure, size_t file_bytes)
{
    const bool was_read = tier_at(s, id)->state == SLOT_LOADING;
    s->tier.moving--;
    *(was_read ? &s->stats.bytes_from_file : &s->stats.bytes_to_file) += file_bytes;
    if (!failure)
        trace_block(s, was_read ? TRACE_LOADED : TRACE_STORED, id, 0, 0, file_bytes);
    (was_read ? finish_read : finish_write)(s, id, failure);
}

/* ---- Planning ---- */

static void grant_claims(struct scheduler *s)
{
    const struct tier *tier = &s->tier;
    for (enum queue_name queue = QUEUE_UNSTAGED_DEMAND; queue <= QUEUE_UNSTAGED; queue++)
        while (queue_length(s, queue) && tier->claims[CLAIM_UPLOAD] < tier->share)
            upload_start(s, queue_head(s, queue));
    while (queue_length(s, QUEUE_AWAITS_CLAIM) && tier->claims[CLAIM_DOWNLOAD] < tier->share)
        recall_download(s, queue_head(s, QUEUE_AWAITS_CLAIM));
}

static ferry_block take_wish(struct scheduler *s)
{
    const ferry_block id = s->tier.wanted.oldest;
    list_remove(&s->tier.wanted, id);
    tier_at(s, id)->state = SLOT_ABSENT;
    return id;
}

static void refuse_if_starved(struct scheduler *s)
{
    struct tier *tier = &s->tier;
    const bool refusing = s->now - tier->refused_at < REFUSAL_NS;
    if (!tier->starved_since && !refusing)
        tier->write_failed = false;
    if (!tier->starved_since || (tier->moving && !tier->write_failed))
        tier->starved_since = s->now;
    if (!refusing &&
        s->now - tier->starved_since < (tier->write_failed ? FAILING_WAIT_NS : CROWDED_WAIT_NS))
        return;

    (void)snprintf(tier->failure, sizeof tier->failure,
                   "host memory is full (FERRY_HOST_BUDGET): %s",
                   tier->write_failed ? tier->write_failure
                                      : "all of it is held, or in spans that kernels have open");
    tier->refused_at = s->now;
    for (uint32_t left = tier->wanted.length; left && tier->wanted.length; left--)
        disappoint(s, take_wish(s));
}

void tier_plan(struct scheduler *s)
{
    struct tier *tier = &s->tier;
    if (!tier->blocks)
        return;
    grant_claims(s);
    while (tier->wanted.length) {
        tier_make_room(s);
        if (!tier->free_count)
            break;
        const ferry_block id = take_wish(s);
        if (is_needed(s, id))
            fill_slot(s, id);
        tier->starved_since = tier->refused_at = 0;
    }
    if (tier->wanted.length)
        refuse_if_starved(s);
    if (!tier->wanted.length)
        tier->starved_since = 0;
    tier->port.submit(tier->port.context);
}
