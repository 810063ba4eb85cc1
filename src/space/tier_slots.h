/* What the host tier's files share. */
#ifndef SPACE_TIER_SLOTS_H
#define SPACE_TIER_SLOTS_H

#include "space/space.h"

/* A block that has just been used keeps its slot for this long. */
#define SLOT_SPARE_NS (2 * MILLISECOND)

static inline struct tier_block *tier_at(const struct space *space, ferry_block id)
{
    return &space->tier.blocks[id];
}

/* A slot must be free. */
void tier_take_slot(struct space *space, ferry_block id);
void tier_release_slot(struct space *space, ferry_block id);
void tier_touch(struct space *space, ferry_block id);
void tier_publish(struct space *space, ferry_block id, uint32_t word);
/* Hides the slot from kernels, and returns whether none is using it. */
bool tier_withdraw(struct space *space, ferry_block id);
bool tier_is_dirty(const struct space *space, ferry_block id);
bool tier_map(struct space *space, ferry_block id);
bool tier_unmap(struct space *space, ferry_block id);
void tier_add_move(struct space *space, ferry_block id, bool write, bool urgent);
/* Withdraws and unmaps a block if nobody is using it, and returns whether it has. */
bool tier_detach(struct space *space, ferry_block id);
/* Starts writing out a block that is detached. */
void tier_send_home(struct space *space, ferry_block id);
void tier_make_room(struct space *space);

#endif
