/* The pool's slots: handing them out, showing them to kernels and the CPU, and taking them back. */
#include "space/tier_slots.h"

#define LARGEST_SHARE (256 * MIB)
/* Each mapped slot may cost two of the process's mappings. */
#define MOST_MAPPED 8000
#define UNMAPPING_TRIES 64

void tier_grow(struct space *space, uint32_t usable, bool last)
{
    struct tier *tier = &space->tier;
    for (; tier->usable < usable; tier->usable++, tier->free_count++) {
        tier->owners[tier->usable] = FERRY_NO_BLOCK;
        bitset_add(&tier->free, tier->usable);
    }
    if (last)
        tier->slots = usable;
    tier->share = (uint32_t)MIN(tier->slots / 8, LARGEST_SHARE / space->block_size);
}

uint32_t tier_hold_limit(const struct space *space)
{
    return space->tier.slots - 3 * space->tier.share;
}

/* In rotation, so that neighbours wanted together get neighbouring slots and share a copy. */
void tier_take_slot(struct space *space, ferry_block id)
{
    struct tier *tier = &space->tier;
    uint32_t slot = bitset_next(&tier->free, tier->next_free);
    if (slot >= tier->usable)
        slot = bitset_next(&tier->free, 0);
    bitset_remove(&tier->free, slot);
    tier->free_count--;
    tier->next_free = slot;
    tier->owners[slot] = id;
    tier_at(space, id)->slot = slot;
}

void tier_release_slot(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    space->listener.lost_slot(space->listener.context, id);
    bitset_add(&space->tier.free, pooled->slot);
    space->tier.free_count++;
    space->tier.owners[pooled->slot] = FERRY_NO_BLOCK;
    pooled->slot = NO_SLOT;
    pooled->state = SLOT_ABSENT;
    tier_review_twin(space, id);
}

void tier_review_twin(struct space *space, ferry_block id)
{
    if (space_file_mode(space, id) == FERRY_FILE_SHARED && tier_at(space, id)->slot == NO_SLOT &&
        !space->blocks[id].has_frame)
        space->tier.port.forget(space->tier.port.context, id);
}

void tier_touch(struct space *space, ferry_block id)
{
    tier_at(space, id)->kept_until = space->journal.now + SLOT_SPARE_NS;
    list_remove(&space->tier.present, id);
    list_add_newest(&space->tier.present, id);
}

/* ---- Kernels; include/ferry/detail/window.h is their half ---- */

void tier_publish(struct space *space, ferry_block id, uint32_t word)
{
    __atomic_store_n(&space->tier.window.slots[id], word, __ATOMIC_SEQ_CST);
}

bool tier_is_dirty(const struct space *space, ferry_block id)
{
    return tier_at(space, id)->dirty ||
           __atomic_load_n(&space->tier.window.written[id], __ATOMIC_SEQ_CST);
}

bool tier_withdraw(struct space *space, ferry_block id)
{
    tier_publish(space, id, FERRY_SLOT_ABSENT);
    const bool unused = __atomic_load_n(&space->tier.window.users[id], __ATOMIC_SEQ_CST) == 0;
    tier_at(space, id)->dirty = tier_is_dirty(space, id);
    if (unused)
        __atomic_store_n(&space->tier.window.written[id], 0, __ATOMIC_SEQ_CST);
    return unused;
}

/* ---- The CPU ---- */

static bool must_stay_open(const struct space *space, ferry_block id)
{
    return space->blocks[id].holds ||
           space->listener.needs_slot(space->listener.context, id, false);
}

bool tier_unmap(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    if (!pooled->mapped)
        return true;
    protection_set(space, id, 0);
    protection_apply(space);
    pooled->mapped = space->tier.port.map(space->tier.port.context, id, NO_SLOT) != 0;
    space->tier.mapped -= !pooled->mapped;
    return !pooled->mapped;
}

bool tier_map(struct space *space, ferry_block id)
{
    struct tier *tier = &space->tier;
    struct tier_block *pooled = tier_at(space, id);
    if (pooled->mapped)
        return true;
    for (unsigned tries = 0; tier->mapped >= MOST_MAPPED && tries < UNMAPPING_TRIES; tries++) {
        tier->mapped_hand = (tier->mapped_hand + 1) % tier->usable;
        const ferry_block other = tier->owners[tier->mapped_hand];
        if (other != FERRY_NO_BLOCK && !must_stay_open(space, other))
            (void)tier_unmap(space, other);
    }
    pooled->mapped = tier->port.map(tier->port.context, id, pooled->slot) == 0;
    tier->mapped += pooled->mapped;
    return pooled->mapped;
}

/* ---- Making room ---- */

void tier_add_move(struct space *space, ferry_block id, bool write, bool urgent)
{
    struct tier_block *pooled = tier_at(space, id);
    if (write) {
        pooled->writing = true;
        pooled->home = pooled->mode == FERRY_FILE_SHARED ? HOME_FILE : HOME_SPILL;
    }
    space->tier.moving++;
    space->tier.port.add_move(space->tier.port.context,
                              &(struct tier_move){id, pooled->slot,
                                                  pooled->home == HOME_FILE ? pooled->file : NULL,
                                                  write, urgent});
}

void tier_send_home(struct space *space, ferry_block id)
{
    list_remove(&space->tier.present, id);
    tier_at(space, id)->state = SLOT_LEAVING;
    tier_at(space, id)->dirty = false;
    space->tier.leaving++;
    tier_add_move(space, id, true, false);
}

bool tier_detach(struct space *space, ferry_block id)
{
    if (tier_at(space, id)->claim || must_stay_open(space, id))
        return false;
    if (tier_withdraw(space, id) && tier_unmap(space, id)) {
        space->listener.lost_slot(space->listener.context, id);
        return true;
    }
    tier_publish(space, id, tier_at(space, id)->slot + FERRY_SLOT_FIRST);
    return false;
}

static void evict(struct space *space, ferry_block id)
{
    const struct tier_block *pooled = tier_at(space, id);
    if (pooled->writing || space->journal.now < pooled->kept_until || !tier_detach(space, id))
        return;
    if (pooled->dirty) {
        tier_send_home(space, id);
    } else {
        journal_block(&space->journal, TRACE_STORED, id, 0, 0, 0);
        list_remove(&space->tier.present, id);
        tier_release_slot(space, id);
    }
}

void tier_make_room(struct space *space)
{
    struct tier *tier = &space->tier;
    const uint32_t target = tier->pooled_blocks > tier->usable ? tier->share : 0;
    for (ferry_block id = tier->present.oldest, next;
         id != FERRY_NO_BLOCK && tier->free_count + tier->leaving < target; id = next) {
        next = tier->links[id].newer;
        evict(space, id);
    }
}
