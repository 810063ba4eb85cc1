/*
 * Reaching a host frame that lives in the pool; src/space/tier.c is the host's half. All of it
 * happens in host memory, so the host needs no CUDA call to answer (invariant 3).
 *
 * A warp counts itself as a user and then reads the slot. The host withdraws the slot and then
 * reads the users. So either the warp finds no slot, or the host finds a user and leaves the slot
 * be.
 */
#ifndef FERRY_DETAIL_WINDOW_H
#define FERRY_DETAIL_WINDOW_H

#include <ferry/detail/protocol.h>

/* The thread occupies the block on the host, but has no address for it yet. */
#define FERRY_GRANT_PENDING (FERRY_GRANT_COUNTED | FERRY_GRANT_REMOTE | FERRY_GRANT_SCRATCH)

/* Polling host memory slows the link, so the naps grow to a millisecond. */
#define FERRY_WINDOW_NAP_DOUBLINGS 5U
#define FERRY_WINDOW_SHORTEST_NAP 32U
#define FERRY_WINDOW_POLLS_PER_MESSAGE 16U
/* About two minutes. A host that is alive says far sooner that a block is lost. */
#define FERRY_WINDOW_POLLS 120000U

FERRY_INLINE void ferry_window_nap(const ferry_view *view, uint32_t polls)
{
    const uint32_t nap = FERRY_WINDOW_SHORTEST_NAP
                         << (polls < FERRY_WINDOW_NAP_DOUBLINGS ? polls
                                                                : FERRY_WINDOW_NAP_DOUBLINGS);
    const uint32_t start = ferry_clock();
    for (uint32_t waited = 0; waited < nap; waited = (ferry_clock() - start) | 1)
        ferry_pause(view, waited);
}

/* The CPU only reads the count, so an atomic among kernels will do. PCIe allows no other kind. */
FERRY_INLINE void ferry_window_count(const ferry_view *view, uint32_t block, uint32_t change)
{
    FERRY_RMW32(Add, fetch_add, &view->window.users[block], change);
    ferry_fence_system();
}

/* Returns the block's slot word. If that names a slot, the lanes have become its users. */
FERRY_INLINE uint32_t ferry_window_enter(const ferry_view *view, uint32_t block, unsigned lanes)
{
    uint32_t slot = FERRY_PEEK(&view->window.slots[block]);
    if (slot < FERRY_SLOT_FIRST)
        return slot;
    ferry_window_count(view, block, lanes);
    slot = FERRY_PEEK(&view->window.slots[block]);
    if (slot < FERRY_SLOT_FIRST)
        ferry_window_count(view, block, 0 - lanes);
    return slot;
}

FERRY_INLINE uint32_t ferry_window_try_as_leader(const ferry_view *view, const void *ptr,
                                                 ferry_access access, unsigned lanes,
                                                 uint32_t polls)
{
    const uint32_t block = ferry_block_of(view, ptr);
    const uint32_t slot = ferry_window_enter(view, block, lanes);
    if (slot == FERRY_SLOT_FIXED || slot >= FERRY_SLOT_FIRST) {
        if (slot != FERRY_SLOT_FIXED && access == FERRY_WRITE)
            FERRY_POKE(&view->window.written[block], (uint8_t)1);
        ferry_fence_system();
        return slot << FERRY_GRANT_FRAME_SHIFT | FERRY_GRANT_REMOTE | FERRY_GRANT_COUNTED |
               (access == FERRY_WRITE ? FERRY_GRANT_WRITES_HOST : 0);
    }
    if (slot == FERRY_SLOT_LOST || polls >= FERRY_WINDOW_POLLS) {
        FERRY_POKE(&view->mailbox->lost_address, (uint64_t)(uintptr_t)ptr);
        return FERRY_GRANT_SCRATCH | FERRY_GRANT_COUNTED;
    }
    if (polls % FERRY_WINDOW_POLLS_PER_MESSAGE == 0)
        ferry_post(view, ferry_take_ticket(view), block | FERRY_MESSAGE_WINDOW, false);
    return FERRY_GRANT_PENDING;
}

/* One try at turning a pending grant into one with an address. */
FERRY_INLINE uint32_t ferry_window_try(const ferry_view *view, const void *ptr, ferry_access access,
                                       uint32_t polls)
{
    if (polls)
        ferry_window_nap(view, polls - 1);
    const unsigned peers = ferry_peers(ferry_block_of(view, ptr) << 1 | (access == FERRY_WRITE));
    uint32_t grant = 0;
    if (ferry_peers_lead(peers))
        grant = ferry_window_try_as_leader(view, ptr, access, ferry_peers_count(peers), polls);
    return ferry_peers_share(peers, grant);
}

FERRY_INLINE bool ferry_grant_has_slot(uint32_t grant)
{
    return (grant & FERRY_GRANT_REMOTE) && grant >> FERRY_GRANT_FRAME_SHIFT != FERRY_SLOT_FIXED;
}

FERRY_INLINE char *ferry_window_address(const ferry_view *view, uint32_t grant, const void *ptr)
{
    const uint64_t slot = (grant >> FERRY_GRANT_FRAME_SHIFT) - FERRY_SLOT_FIRST;
    return view->window.pool + slot * view->block_size + ferry_offset_in_block(view, ptr);
}

/* For a grant that has a slot. */
FERRY_INLINE void ferry_window_surrender(const ferry_view *view, uint32_t block)
{
    const unsigned peers = ferry_peers(block);
    (void)ferry_peers_share(peers, 0);
    if (ferry_peers_lead(peers)) {
        ferry_fence_system();
        ferry_window_count(view, block, 0 - ferry_peers_count(peers));
    }
}

#endif
