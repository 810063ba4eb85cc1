/* Getting pooled blocks into host memory, for the CPU, kernels and the link. */
#include "space/tier_slots.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long requests wait for a slot: while writes are failing, and while all slots are in use. */
#define FAILING_WAIT_NS SECOND
#define CROWDED_WAIT_NS (10 * SECOND)
/* Requests that follow a refusal this closely do not wait again. */
#define REFUSAL_NS (200 * MILLISECOND)
#define WRITE_RETRY_NS (100 * MILLISECOND)

int tier_init(struct space *space, uint32_t slots, struct ferry_window window,
              struct tier_port port)
{
    struct tier *tier = &space->tier;
    const uint32_t blocks = space->capacity;
    tier_destroy(space);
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

void tier_destroy(struct space *space)
{
    free(space->tier.blocks);
    bitset_destroy(&space->tier.lost);
    bitset_destroy(&space->tier.free);
    free(space->tier.links);
    free(space->tier.owners);
}

bool tier_has_work(const struct space *space)
{
    return space->tier.wanted.length || space->tier.moving;
}

void tier_note_failure(struct space *space, const char *cause)
{
    (void)snprintf(space->tier.failure, sizeof space->tier.failure, "%s", cause);
    space->tier.failures++;
}

/* ---- Allocation and free ---- */

void tier_adopt(struct space *space, ferry_block id, const struct pooling *pooling)
{
    if (!space->tier.blocks)
        return;
    bitset_remove(&space->tier.lost, id);
    tier_publish(space, id, pooling ? FERRY_SLOT_ABSENT : FERRY_SLOT_FIXED);
    if (!pooling)
        return;
    space->blocks[id].pooled = true;
    if (pooling->file)
        space->blocks[id].content = CONTENT_DATA;
    *tier_at(space, id) = (struct tier_block){.file = pooling->file,
                                              .slot = NO_SLOT,
                                              .mode = (uint8_t)pooling->mode,
                                              .home = pooling->file ? HOME_FILE : HOME_NONE};
    space->tier.pooled_blocks++;
}

bool tier_let_go(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    if (pooled->state == SLOT_LOADING || pooled->writing)
        return false;
    if (pooled->state == SLOT_WANTED)
        list_remove(&space->tier.wanted, id);
    if (pooled->state == SLOT_PRESENT) {
        if (!tier_unmap(space, id))
            return false;
        /* A user can only be a kernel that has strayed into freed memory. */
        (void)tier_withdraw(space, id);
        list_remove(&space->tier.present, id);
        tier_release_slot(space, id);
    }
    if (pooled->home == HOME_SPILL)
        space->tier.port.forget(space->tier.port.context, id);
    tier_publish(space, id, FERRY_SLOT_LOST);
    bitset_remove(&space->tier.lost, id);
    space->tier.held -= space->blocks[id].holds > 0;
    space->tier.pooled_blocks--;
    space->blocks[id].pooled = false;
    return true;
}

/* ---- Requests ---- */

static void want(struct space *space, ferry_block id)
{
    if (tier_at(space, id)->state != SLOT_ABSENT)
        return;
    tier_at(space, id)->state = SLOT_WANTED;
    list_add_newest(&space->tier.wanted, id);
}

static bool cpu_waits(const struct space *space, ferry_block id)
{
    const struct space_block *block = &space->blocks[id];
    return tier_at(space, id)->cpu_waits && block->cpu_request && block->life != LIFE_FREED;
}

static bool is_needed(const struct space *space, ferry_block id)
{
    return tier_at(space, id)->claim || tier_at(space, id)->kernel_waits || cpu_waits(space, id);
}

void tier_serve_kernel(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    if (pooled->state == SLOT_PRESENT) {
        tier_touch(space, id);
        return;
    }
    pooled->kernel_waits = true;
    want(space, id);
}

bool tier_open_to_cpu(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    pooled->cpu_waits = pooled->state != SLOT_PRESENT;
    if (pooled->cpu_waits) {
        want(space, id);
        return false;
    }
    tier_touch(space, id);
    if (!tier_map(space, id)) {
        tier_note_failure(space, ferry_last_error());
        space_refuse(space, id);
        return false;
    }
    pooled->dirty |= space->blocks[id].cpu_request == FERRY_WRITE;
    return true;
}

bool tier_has_claim(const struct space *space, ferry_block id)
{
    return tier_at(space, id)->claim != CLAIM_NONE;
}

bool tier_may_claim(const struct space *space, enum claim claim)
{
    return space->tier.claims[claim] < space->tier.share;
}

bool tier_claim(struct space *space, ferry_block id, enum claim claim, bool urgent)
{
    struct tier_block *pooled = tier_at(space, id);
    pooled->claim_is_urgent = urgent;
    if (!pooled->claim) {
        if (!tier_may_claim(space, claim))
            return false;
        pooled->claim = (uint8_t)claim;
        space->tier.claims[claim]++;
    }
    want(space, id);
    return pooled->state == SLOT_PRESENT || pooled->state == SLOT_BLANK;
}

static void make_present(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    pooled->state = SLOT_PRESENT;
    pooled->kernel_waits = false;
    pooled->kept_until = space->journal.now + SLOT_SPARE_NS;
    list_add_newest(&space->tier.present, id);
    tier_publish(space, id, pooled->slot + FERRY_SLOT_FIRST);
}

void tier_end_claim(struct space *space, ferry_block id, bool copied)
{
    struct tier_block *pooled = tier_at(space, id);
    const enum claim claim = pooled->claim;
    if (!claim)
        return;
    pooled->claim = CLAIM_NONE;
    space->tier.claims[claim]--;
    pooled->dirty |= copied && claim == CLAIM_DOWNLOAD;

    if (pooled->state == SLOT_BLANK && copied) {
        make_present(space, id);
    } else if (pooled->state == SLOT_BLANK) {
        tier_release_slot(space, id);
    } else if (copied && claim == CLAIM_UPLOAD) {
        /* The device has it now, so it is the first that host memory can do without. */
        list_remove(&space->tier.present, id);
        list_add_oldest(&space->tier.present, id);
        pooled->kept_until = 0;
    }
}

/* ---- Answers ---- */

static void tell_change(const struct space *space, ferry_block id)
{
    space->listener.changed(space->listener.context, id);
}

static void arrive(struct space *space, ferry_block id)
{
    make_present(space, id);
    tell_change(space, id);
}

/* The block is absent, and cannot be had. */
static void disappoint(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    space->tier.failures++;
    if (pooled->kernel_waits) {
        pooled->kernel_waits = false;
        tier_publish(space, id, FERRY_SLOT_LOST);
        bitset_add(&space->tier.lost, id);
        memcpy(space->tier.kernel_failure, space->tier.failure, sizeof space->tier.failure);
    }
    if (cpu_waits(space, id))
        space_refuse(space, id);
    pooled->cpu_waits = false;
    if (pooled->claim)
        space->listener.claim_failed(space->listener.context, id);
    tell_change(space, id);
}

void tier_forgive(struct space *space)
{
    struct tier *tier = &space->tier;
    if (!tier->blocks)
        return;
    for (ferry_block id = bitset_next(&tier->lost, 0); id < space->capacity;
         id = bitset_next(&tier->lost, id + 1))
        if (tier_at(space, id)->state != SLOT_PRESENT)
            tier_publish(space, id, FERRY_SLOT_ABSENT);
    bitset_clear(&tier->lost);
    tier->refused_at = 0;
}

/* ---- Moves ---- */

static void fill_slot(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    const struct space_block *block = &space->blocks[id];
    tier_take_slot(space, id);
    if (pooled->claim == CLAIM_DOWNLOAD) {
        pooled->state = SLOT_BLANK;
        tell_change(space, id);
    } else if (pooled->home == HOME_NONE) {
        if (block->content != CONTENT_UNDEFINED)
            space->tier.port.clear(space->tier.port.context, pooled->slot);
        arrive(space, id);
    } else {
        pooled->state = SLOT_LOADING;
        tier_add_move(space, id, false,
                      pooled->kernel_waits || block->urgent ||
                          (pooled->claim && pooled->claim_is_urgent));
    }
}

static void finish_read(struct space *space, ferry_block id, const char *failure)
{
    if (!failure) {
        arrive(space, id);
        return;
    }
    tier_note_failure(space, failure);
    tier_release_slot(space, id);
    if (tier_at(space, id)->claim == CLAIM_DOWNLOAD)
        want(space, id);
    else
        disappoint(space, id);
}

static void finish_write(struct space *space, ferry_block id, const char *failure)
{
    struct tier_block *pooled = tier_at(space, id);
    const bool was_leaving = pooled->state == SLOT_LEAVING;
    pooled->writing = false;
    pooled->write_failed = failure != NULL;
    pooled->dirty |= failure != NULL;
    space->tier.leaving -= was_leaving;
    if (failure) {
        (void)snprintf(space->tier.write_failure, sizeof space->tier.write_failure, "%s", failure);
        space->tier.write_failed = true;
    }

    const bool keeps_slot = pooled->dirty || pooled->only_flushing || is_needed(space, id);
    pooled->only_flushing = false;
    if (was_leaving && keeps_slot)
        arrive(space, id);
    else if (was_leaving)
        tier_release_slot(space, id);
    if (failure)
        pooled->kept_until = space->journal.now + WRITE_RETRY_NS;
    tell_change(space, id);
}

void tier_finish_move(struct space *space, ferry_block id, const char *failure, size_t file_bytes)
{
    const bool was_read = tier_at(space, id)->state == SLOT_LOADING;
    space->tier.moving--;
    *(was_read ? &space->journal.stats.bytes_from_file : &space->journal.stats.bytes_to_file) +=
        file_bytes;
    if (!failure)
        journal_block(&space->journal, was_read ? TRACE_LOADED : TRACE_STORED, id, 0, 0,
                      file_bytes);
    (was_read ? finish_read : finish_write)(space, id, failure);
}

/* ---- Planning ---- */

static ferry_block take_wanted(struct space *space)
{
    const ferry_block id = space->tier.wanted.oldest;
    list_remove(&space->tier.wanted, id);
    tier_at(space, id)->state = SLOT_ABSENT;
    return id;
}

static void refuse_if_starved(struct space *space)
{
    struct tier *tier = &space->tier;
    const bool refusing = space->journal.now - tier->refused_at < REFUSAL_NS;
    if (!tier->starved_since && !refusing)
        tier->write_failed = false;
    if (!tier->starved_since || (tier->moving && !tier->write_failed))
        tier->starved_since = space->journal.now;
    if (!refusing && space->journal.now - tier->starved_since <
                         (tier->write_failed ? FAILING_WAIT_NS : CROWDED_WAIT_NS))
        return;

    (void)snprintf(tier->failure, sizeof tier->failure,
                   "host memory is full (FERRY_HOST_BUDGET): %s",
                   tier->write_failed ? tier->write_failure
                                      : "all of it is held, or in spans that kernels have open");
    tier->refused_at = space->journal.now;
    for (uint32_t left = tier->wanted.length; left && tier->wanted.length; left--)
        disappoint(space, take_wanted(space));
}

void tier_plan(struct space *space)
{
    struct tier *tier = &space->tier;
    while (tier->wanted.length) {
        tier_make_room(space);
        if (!tier->free_count)
            break;
        const ferry_block id = take_wanted(space);
        if (is_needed(space, id))
            fill_slot(space, id);
        tier->starved_since = tier->refused_at = 0;
    }
    if (tier->wanted.length)
        refuse_if_starved(space);
    if (!tier->wanted.length)
        tier->starved_since = 0;
    tier->port.submit(tier->port.context);
}
