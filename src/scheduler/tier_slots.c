/* The pool's slots: handing them out, showing them to kernels and the CPU, and taking them back. */
#include "scheduler/internal.h"

#define LARGEST_SHARE (256 * MIB)
/* Each mapped slot may cost two of the process's mappings. */
#define MOST_MAPPED 8000
#define UNMAPPING_TRIES 64

void tier_grow(struct scheduler *s, uint32_t usable, bool last)
{
    struct tier *tier = &s->tier;
    for (; tier->usable < usable; tier->usable++, tier->free_count++) {
        tier->owners[tier->usable] = FERRY_NO_BLOCK;
        bitset_add(&tier->free, tier->usable);
    }
    if (last)
        tier->slots = usable;
    tier->share = (uint32_t)MIN(tier->slots / 8, LARGEST_SHARE / s->config.block_size);
}

uint32_t tier_hold_limit(const struct scheduler *s)
{
    return s->tier.slots - 3 * s->tier.share;
}

/* In rotation, so that neighbours wanted together get neighbouring slots and share a copy. */
void tier_take_slot(struct scheduler *s, ferry_block id)
{
    struct tier *tier = &s->tier;
    uint32_t slot = bitset_next(&tier->free, tier->next_free);
    if (slot >= tier->usable)
        slot = bitset_next(&tier->free, 0);
    bitset_remove(&tier->free, slot);
    tier->free_count--;
    tier->next_free = slot;
    tier->owners[slot] = id;
    tier_at(s, id)->slot = slot;
}

void tier_release_slot(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    plain_lose_host_frame(s, id);
    bitset_add(&s->tier.free, pooled->slot);
    s->tier.free_count++;
    s->tier.owners[pooled->slot] = FERRY_NO_BLOCK;
    pooled->slot = NO_SLOT;
    pooled->state = SLOT_ABSENT;
    tier_review_twin(s, id);
}

void tier_review_twin(struct scheduler *s, ferry_block id)
{
    if (file_mode(s, id) == FERRY_FILE_SHARED && tier_at(s, id)->slot == NO_SLOT &&
        block_at(s, id)->frame == NO_FRAME)
        s->tier.port.forget(s->tier.port.context, id);
}

void tier_touch(struct scheduler *s, ferry_block id)
{
    tier_at(s, id)->until = s->now + SPARE_NS;
    list_remove(&s->tier.present, id);
    list_add_newest(&s->tier.present, id);
}

/* ---- Kernels; include/ferry/detail/window.h is their half ---- */

void tier_publish(struct scheduler *s, ferry_block id, uint32_t word)
{
    __atomic_store_n(&s->tier.window.slots[id], word, __ATOMIC_SEQ_CST);
}

bool tier_is_dirty(const struct scheduler *s, ferry_block id)
{
    return tier_at(s, id)->dirty || __atomic_load_n(&s->tier.window.written[id], __ATOMIC_SEQ_CST);
}

bool tier_withdraw(struct scheduler *s, ferry_block id)
{
    tier_publish(s, id, FERRY_SLOT_ABSENT);
    const bool unused = __atomic_load_n(&s->tier.window.users[id], __ATOMIC_SEQ_CST) == 0;
    tier_at(s, id)->dirty = tier_is_dirty(s, id);
    if (unused)
        __atomic_store_n(&s->tier.window.written[id], 0, __ATOMIC_SEQ_CST);
    return unused;
}

/* ---- The CPU ---- */

static bool must_stay_open(const struct scheduler *s, ferry_block id)
{
    return block_at(s, id)->holds || plain_needs_host_frame(s, id);
}

bool tier_unmap(struct scheduler *s, ferry_block id)
{
    struct tier_block *pooled = tier_at(s, id);
    if (!pooled->mapped)
        return true;
    protection_set(s, id, 0);
    scheduler_apply_protections(s);
    pooled->mapped = s->tier.port.map(s->tier.port.context, id, NO_SLOT) != 0;
    s->tier.mapped -= !pooled->mapped;
    return !pooled->mapped;
}

bool tier_map(struct scheduler *s, ferry_block id)
{
    struct tier *tier = &s->tier;
    struct tier_block *pooled = tier_at(s, id);
    if (pooled->mapped)
        return true;
    for (unsigned tries = 0; tier->mapped >= MOST_MAPPED && tries < UNMAPPING_TRIES; tries++) {
        tier->mapped_hand = (tier->mapped_hand + 1) % tier->usable;
        const ferry_block other = tier->owners[tier->mapped_hand];
        if (other != FERRY_NO_BLOCK && !must_stay_open(s, other))
            (void)tier_unmap(s, other);
    }
    pooled->mapped = tier->port.map(tier->port.context, id, pooled->slot) == 0;
    tier->mapped += pooled->mapped;
    return pooled->mapped;
}

/* ---- Making room ---- */

void tier_add_move(struct scheduler *s, ferry_block id, bool write, bool urgent)
{
    struct tier_block *pooled = tier_at(s, id);
    if (write) {
        pooled->writing = true;
        pooled->home = pooled->mode == FERRY_FILE_SHARED ? HOME_FILE : HOME_SPILL;
    }
    s->tier.moving++;
    s->tier.port.add_move(s->tier.port.context,
                          &(struct tier_move){id, pooled->slot,
                                              pooled->home == HOME_FILE ? pooled->file : NULL,
                                              write, urgent});
}

void tier_send_home(struct scheduler *s, ferry_block id)
{
    list_remove(&s->tier.present, id);
    tier_at(s, id)->state = SLOT_LEAVING;
    tier_at(s, id)->dirty = false;
    s->tier.leaving++;
    tier_add_move(s, id, true, false);
}

bool tier_detach(struct scheduler *s, ferry_block id)
{
    if (tier_at(s, id)->claim || must_stay_open(s, id))
        return false;
    if (tier_withdraw(s, id) && tier_unmap(s, id)) {
        plain_lose_host_frame(s, id);
        return true;
    }
    tier_publish(s, id, tier_at(s, id)->slot + FERRY_SLOT_FIRST);
    return false;
}

static void evict(struct scheduler *s, ferry_block id)
{
    const struct tier_block *pooled = tier_at(s, id);
    if (pooled->writing || s->now < pooled->until || !tier_detach(s, id))
        return;
    if (pooled->dirty) {
        tier_send_home(s, id);
    } else {
        trace_block(s, TRACE_STORED, id, 0, 0, 0);
        list_remove(&s->tier.present, id);
        tier_release_slot(s, id);
    }
}

void tier_make_room(struct scheduler *s)
{
    struct tier *tier = &s->tier;
    const uint32_t target = tier->pooled_blocks > tier->usable ? tier->share : 0;
    for (ferry_block id = tier->present.oldest, next;
         id != FERRY_NO_BLOCK && tier->free_count + tier->leaving < target; id = next) {
        next = tier->links[id].newer;
        evict(s, id);
    }
}
