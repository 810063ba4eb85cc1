/* Writing a shared mapping's dirty host frames to its file. */
#include "space/tier_slots.h"

#include <errno.h>

/* A block that someone is using is written as it stands, and stays dirty. */
static void write_and_keep(struct space *space, ferry_block id)
{
    if (!space->listener.needs_slot(space->listener.context, id, true) && tier_detach(space, id)) {
        tier_at(space, id)->only_flushing = true;
        tier_send_home(space, id);
    } else {
        tier_add_move(space, id, true, false);
    }
}

/* A write that began before the request may have missed something, so another follows it. */
static void write_if_requested(struct space *space, ferry_block id)
{
    struct tier_block *pooled = tier_at(space, id);
    if (!pooled->flush_requested || pooled->writing || pooled->claim == CLAIM_DOWNLOAD)
        return;
    pooled->flush_requested = false;
    if (pooled->state == SLOT_PRESENT && tier_is_dirty(space, id))
        write_and_keep(space, id);
}

int tier_flush(struct space *space, struct flush *flush)
{
    for (; flush->asked < flush->end; flush->asked++) {
        tier_at(space, flush->asked)->flush_requested = true;
        write_if_requested(space, flush->asked);
    }
    for (; flush->written < flush->end; flush->written++) {
        const struct tier_block *pooled = tier_at(space, flush->written);
        write_if_requested(space, flush->written);
        if (pooled->flush_requested || pooled->writing)
            return -EAGAIN;
        if (pooled->write_failed)
            return error_set(EIO, "%s", space->tier.write_failure);
    }
    return 0;
}
