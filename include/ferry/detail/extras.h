/*
 * Access without a lease when the runtime wants more of it: counts, a trace, or pooled host frames.
 * This is apart from the ordinary path so that a kernel can be built without its registers.
 */
#ifndef FERRY_DETAIL_EXTRAS_H
#define FERRY_DETAIL_EXTRAS_H

#include <ferry/detail/usage.h>
#include <ferry/detail/window.h>

FERRY_INLINE bool ferry_needs_extras(ferry_view_ref view, const void *ptr)
{
    return ferry_has_extras(view) && ferry_block_of(view, ptr) < view->arena_blocks;
}

FERRY_INLINE char *ferry_any_granted_address(ferry_view_ref view, uint32_t grant, const void *ptr)
{
    return ferry_has_extras(view) && ferry_grant_has_slot(grant)
               ? ferry_window_address(view, grant, ptr)
               : ferry_granted_address(view, grant, ptr);
}

/* While the result is FERRY_GRANT_PENDING, call it again with one more poll. */
FERRY_OUTLINE uint32_t ferry_try_with_extras(const ferry_view *view, const void *ptr, uint32_t size,
                                             ferry_access access, uint32_t polls)
{
    if (polls == 0) {
        const uint32_t grant = ferry_grant(view, ptr, access, ferry_message_flags(access));
        ferry_count_usage(view, grant, ptr, size, access);
        if (!view->window.slots || !(grant & FERRY_GRANT_REMOTE))
            return grant;
    }
    return ferry_window_try(view, ptr, access, polls);
}

FERRY_OUTLINE void ferry_surrender_with_extras(const ferry_view *view, uint32_t block,
                                               uint32_t grant, uint32_t size)
{
    if (ferry_grant_has_slot(grant))
        ferry_window_surrender(view, block);
    if (grant & FERRY_GRANT_COUNTED)
        ferry_surrender(view, block, grant, size);
}

FERRY_INLINE uint32_t ferry_grant_with_extras(const ferry_view *view, const void *ptr,
                                              uint32_t size, ferry_access access)
{
    uint32_t grant = FERRY_GRANT_PENDING;
    for (uint32_t polls = 0; grant == FERRY_GRANT_PENDING; polls++)
        grant = ferry_try_with_extras(view, ptr, size, access, polls);
    return grant;
}

/* Whether an access may have to wait for a slot. */
FERRY_INLINE bool ferry_may_need_slot(ferry_view_ref view, const void *ptr, ferry_access access)
{
    if (!ferry_has_extras(view) || !view->window.slots)
        return false;
    const uint32_t block = ferry_block_of(view, ptr);
    return block < view->blocks && !(ferry_word_acquire(&view->leases[block]) & access);
}

/*
 * Runs a statement with `address` set. Lanes that have a slot use it and let go inside the loop: if
 * they kept it until their whole warp had theirs, warps could hold the pool between them. The lanes
 * rejoin at each turn, and the empty asm stops the compiler from moving the statement out.
 */
#define FERRY_ACCESS_WITH_EXTRAS(view, ptr, size, access, address, statement)                      \
    for (uint32_t polls = 0, served = 0; !served; polls++) {                                       \
        const unsigned together = ferry_peers(0);                                                  \
        const uint32_t grant = ferry_try_with_extras(view, ptr, size, access, polls);              \
        if (grant != FERRY_GRANT_PENDING) {                                                        \
            address = ferry_any_granted_address(view, grant, ptr);                                 \
            statement;                                                                             \
            ferry_surrender_with_extras(view, ferry_block_of(view, ptr), grant, size);             \
            served = 1;                                                                            \
        }                                                                                          \
        (void)ferry_peers_share(together, 0);                                                      \
        __asm__ volatile("" : "+r"(served));                                                       \
    }

/* Copies from or to a thread's own variables, up to the end of a block. Returns how much. */
FERRY_INLINE size_t ferry_copy_with_extras(const ferry_view *view, const char *ptr, char *own,
                                           size_t size, ferry_access access)
{
    const uint32_t room = view->block_size - ferry_offset_in_block(view, ptr);
    const uint32_t piece = size < room ? (uint32_t)size : room;
    char *address;
    FERRY_ACCESS_WITH_EXTRAS(view, ptr, piece, access, address,
                             access == FERRY_WRITE ? memcpy(address, own, piece)
                                                   : memcpy(own, address, piece));
    return piece;
}

#endif
