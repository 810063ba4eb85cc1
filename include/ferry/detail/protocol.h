/*
 * The kernel's half of the residency protocol; src/pager/recall.c is the host's.
 *
 * An access waits a bounded time for a good moment (ferry_await), then enters the block wherever it
 * is (ferry_enter). Entering never waits for the host, so a kernel finishes even if the host stops.
 *
 * Why it holds under PTX's memory model. The host acts on the table by copies that follow each
 * other in a stream. They count as strong accesses of one more thread of the device, with a
 * fence.sc between one and the next. The argument needs four orderings:
 *
 *  1. Either the host's snapshot shows a visitor, or the visitor sees the host's order. Each side
 *     writes one word and then reads another. Acquiring allows both to read the old value; only a
 *     fence.sc on both sides forbids that. So ferry_enter has one between its visit and its read.
 *  2. An occupant sees the data that was copied before its order, because it acquires the order.
 * Its peers do too, because a warp barrier follows, and causality passes through barriers.
 *  3. A snapshot without occupants follows all their accesses. A release is a fence and a later
 * write by one thread, and only the leader writes the state. So its fence comes after the barrier,
 * where it covers its peers too. After writes to host memory, that fence has the system's scope.
 *  4. Whoever reads a lease sees the data as in 2, because a fence precedes the lease's write. The
 *     host finds the lease, because another precedes the occupant's leaving.
 *
 * A lease that is settled or asleep needs no acquiring. It was written before the kernel started,
 * and its frame stays until the kernel ends, so that frame is ordinary memory and may be cached.
 *
 * One step rests on the hardware: an element's access reads any lease without acquiring it. Its
 * address depends on that word, and it goes past the L1 cache, so it cannot find an older value.
 */
#ifndef FERRY_DETAIL_PROTOCOL_H
#define FERRY_DETAIL_PROTOCOL_H

#include <ferry/detail/platform.h>

/* A grant says where a thread may use a block: a frame or slot, shifted left, and these. */
#define FERRY_GRANT_COUNTED 1U /* the thread is an occupant, and must leave */
#define FERRY_GRANT_REMOTE 2U
#define FERRY_GRANT_SCRATCH 4U /* the block cannot be had, and the launch has failed */
#define FERRY_GRANT_WRITES_HOST 8U
#define FERRY_GRANT_FRAME_SHIFT 4

/* What an access without a lease costs, however small it is, in the bytes that take as long. */
#define FERRY_LEAST_TRAFFIC (FERRY_LANES * FERRY_TRAFFIC_UNIT)

/* What an occupant found on entering. */
struct ferry_entry {
    uint64_t state;
    uint32_t order;
    bool switched; /* it was this occupant that carried out the order */
};

/* ---- Telling the host ---- */

FERRY_INLINE uint32_t ferry_take_ticket(const ferry_view *view)
{
    return FERRY_RMW32(Add, fetch_add, &view->control->tickets, 1) + 1;
}

/*
 * The subject is a block and its flags. The ring may overflow: a lost message costs time only, and
 * is sent again at the next tick.
 */
FERRY_INLINE void ferry_post(const ferry_view *view, uint32_t ticket, uint32_t subject, bool miss)
{
    const uint64_t launch = view->launch & FERRY_MESSAGE_LAUNCH_MASK;
    FERRY_POKE(&view->mailbox->ring[ticket % FERRY_RING_LENGTH],
               (uint64_t)ticket << FERRY_MESSAGE_TICKET_SHIFT |
                   launch << FERRY_MESSAGE_LAUNCH_SHIFT |
                   (miss ? (uint64_t)FERRY_MESSAGE_MISS : 0) | subject);
}

/* Whether a wrapping counter is ahead of another. One far behind counts as ahead. */
FERRY_INLINE bool ferry_is_ahead(uint32_t mine, uint32_t theirs, uint32_t mask)
{
    return ((theirs - mine) & mask) > mask / 8;
}

FERRY_INLINE bool ferry_stamp_is_news(uint32_t mine, uint32_t theirs)
{
    return ((mine ^ theirs) & FERRY_STAMP_SUBJECT) != 0 ||
           ferry_is_ahead(mine >> FERRY_STAMP_TICK_SHIFT, theirs >> FERRY_STAMP_TICK_SHIFT, 1023) ||
           ferry_is_ahead(mine >> FERRY_STAMP_LAUNCH_SHIFT, theirs >> FERRY_STAMP_LAUNCH_SHIFT,
                          FERRY_MESSAGE_LAUNCH_MASK);
}

FERRY_INLINE uint32_t ferry_stamp(const ferry_view *view, uint32_t order, bool miss, uint32_t now)
{
    return view->launch << FERRY_STAMP_LAUNCH_SHIFT |
           (now >> view->tick_shift & 1023U) << FERRY_STAMP_TICK_SHIFT |
           (order & FERRY_ORDER_SERIAL) | FERRY_STAMP_SET | (miss ? FERRY_STAMP_MISS : 0);
}

/* ---- Waiting ---- */

/* About microseconds, in a single register. */
FERRY_INLINE uint32_t ferry_clock(void)
{
    return (uint32_t)(ferry_clock_ns() >> FERRY_CLOCK_SHIFT);
}

/* One warp's wasted wait spares the others theirs, for a while. */
FERRY_INLINE void ferry_note_stall(const ferry_view *view)
{
    FERRY_POKE(&view->control->stalled_at, ferry_clock_ns() >> FERRY_CLOCK_SHIFT);
}

FERRY_INLINE bool ferry_host_is_stalled(const ferry_view *view)
{
    const uint64_t stalled_at = FERRY_PEEK(&view->control->stalled_at);
    return (ferry_clock_ns() >> FERRY_CLOCK_SHIFT) - stalled_at <= UINT64_C(8) * view->patience;
}

/*
 * Reports the hit or miss, and returns when the block is ready or patience has run out. The result
 * says whether another warp has just reported it, and so is about to lease it.
 */
FERRY_INLINE bool ferry_await(const ferry_view *view, uint32_t block, uint32_t message_flags)
{
    const uint32_t start = ferry_clock();
    for (uint32_t waited = 0;; waited = (ferry_clock() - start) | 1) {
        const uint64_t state = FERRY_PEEK(&view->states[block]);
        const uint32_t order = FERRY_PEEK(&view->orders[block]);
        const uint32_t stamp = FERRY_PEEK(&view->stamps[block]);

        const uint32_t place = ferry_state_place(state);
        const uint32_t next = ferry_state_is_clean(state, order) ? order & FERRY_PLACE_MASK : place;
        const bool miss = next == FERRY_PLACE_HOST;
        const bool draining = next != place && (state & FERRY_STATE_OCCUPANTS) != 0;
        const bool needs_host =
            (order & FERRY_ORDER_PAUSE) || (miss && !(order & FERRY_ORDER_REMOTE));
        /* Whichever warp takes up an offer reports that. */
        if (!miss && next != place && !draining && !needs_host)
            return false;

        const uint32_t mine = ferry_stamp(view, order, miss, start);
        const bool news = ferry_stamp_is_news(mine, stamp);
        const bool reporter =
            news && ferry_word_cas_u32(&view->stamps[block], stamp, mine) == stamp;
        if (reporter)
            ferry_post(view, ferry_take_ticket(view), block | message_flags, miss);
        if (!draining && !needs_host)
            return !reporter && !miss && (order & view->lease_flags);
        if (!news && (stamp & FERRY_STAMP_GAVE_UP))
            return false;

        /* The occupants that we wait for may be waiting for us, so give up on them sooner. */
        if (waited >= (needs_host ? view->patience : view->patience / 128)) {
            FERRY_POKE(&view->stamps[block],
                       ferry_stamp(view, order, miss, start + waited) | FERRY_STAMP_GAVE_UP);
            if (needs_host)
                ferry_note_stall(view);
            return false;
        }
        if (waited == 0 && ferry_host_is_stalled(view))
            return false;
        ferry_pause(view, waited);
    }
}

/* Thousands of warps reach a block together. A short wait keeps most of them off its counters. */
FERRY_INLINE uint32_t ferry_await_lease(const ferry_view *view, uint32_t block, ferry_access access)
{
    uint32_t lease = 0;
    for (unsigned look = 0; look < FERRY_LEASE_LOOKS && !(lease & FERRY_LEASE_ACCESS); look++)
        lease = ferry_word_acquire(&view->leases[block]);
    return lease & access ? lease : 0;
}

/* ---- Entering and leaving ---- */

/* Adds `lanes` occupants, after carrying out the host's order if it can still be carried out. */
FERRY_INLINE struct ferry_entry ferry_enter(const ferry_view *view, uint32_t block, unsigned lanes)
{
    const uint64_t become_occupant = lanes * FERRY_STATE_OCCUPANT - FERRY_STATE_VISITOR;
    uint64_t *word = &view->states[block];
    struct ferry_entry entry = {0, 0, false};

    /* Visit first, read second: either the host's snapshot shows us, or we see its order. */
    uint64_t state = ferry_word_add(word, FERRY_STATE_VISITOR) + FERRY_STATE_VISITOR;
    ferry_fence_sequential();
    for (;;) {
        entry.order = ferry_word_acquire(&view->orders[block]);
        const uint64_t change = (ferry_state_tag(state) ^ entry.order) & FERRY_PLACE_MASK;
        if (!change || (state & FERRY_STATE_OCCUPANTS) || !ferry_state_is_clean(state, entry.order))
            break;
        entry.state = (state ^ change << FERRY_STATE_TAG_SHIFT) + become_occupant;
        const uint64_t found = ferry_word_switch(word, state, entry.state);
        entry.switched = found == state;
        if (entry.switched)
            return entry;
        state = found;
    }

    entry.state = ferry_word_add(word, become_occupant);
    if (ferry_state_tag(entry.state) != ferry_state_tag(state))
        entry.order = ferry_word_acquire(&view->orders[block]);
    return entry;
}

/* The caller has fenced the occupants' accesses. */
FERRY_INLINE void ferry_leave(const ferry_view *view, uint32_t block, unsigned lanes)
{
    FERRY_RMW64(Add, fetch_add, &view->states[block], 0 - lanes * FERRY_STATE_OCCUPANT);
}

/* Posts a block's new place and parity, so that an idle host needs no snapshot. */
FERRY_INLINE void ferry_report(const ferry_view *view, uint32_t block, uint32_t tag)
{
    FERRY_POKE(&view->reports[block], (uint8_t)tag);
    ferry_fence_system();
}

/* Makes an occupied block's parity differ from its order's. Of many writers, one reports that. */
FERRY_INLINE void ferry_mark_dirty(const ferry_view *view, uint32_t block, uint32_t order)
{
    const uint64_t bit = (uint64_t)FERRY_PARITY << FERRY_STATE_TAG_SHIFT;
    uint64_t *word = &view->states[block];
    const uint64_t old = order & FERRY_PARITY ? FERRY_RMW64(And, fetch_and, word, ~bit)
                                              : FERRY_RMW64(Or, fetch_or, word, bit);
    if (ferry_state_is_clean(old, order))
        ferry_report(view, block, ferry_state_tag(old) ^ FERRY_PARITY);
}

/* The lease that an occupant may take for its stream, or 0. Writing under it needs a dirty block.
 */
FERRY_INLINE uint32_t ferry_lease_on_offer(const ferry_view *view, struct ferry_entry entry,
                                           bool dirty)
{
    if (!(entry.order & view->lease_flags) ||
        ferry_state_place(entry.state) != (entry.order & FERRY_PLACE_MASK))
        return 0;
    return entry.order >> FERRY_ORDER_FRAME_SHIFT << FERRY_LEASE_FRAME_SHIFT | FERRY_READ |
           (dirty ? FERRY_WRITE : 0);
}

FERRY_INLINE uint32_t ferry_grant_of_lease(uint32_t lease)
{
    return lease >> FERRY_LEASE_FRAME_SHIFT << FERRY_GRANT_FRAME_SHIFT;
}

/* A reader needs only the host's earlier writes; a writer's report must also precede its data. */
FERRY_INLINE uint32_t ferry_grant_on_host(const ferry_view *view, uint32_t block,
                                          ferry_access access)
{
    if (access == FERRY_WRITE) {
        ferry_fence_system();
        return FERRY_GRANT_REMOTE | FERRY_GRANT_COUNTED | FERRY_GRANT_WRITES_HOST;
    }
    ferry_acquire_system(&view->orders[block]);
    return FERRY_GRANT_REMOTE | FERRY_GRANT_COUNTED;
}

FERRY_INLINE uint32_t ferry_grant_as_leader(const ferry_view *view, uint32_t block,
                                            ferry_access access, unsigned lanes,
                                            uint32_t message_flags)
{
    uint32_t lease =
        ferry_await(view, block, message_flags) ? ferry_await_lease(view, block, access) : 0;
    if (lease)
        return ferry_grant_of_lease(lease);

    const struct ferry_entry entry = ferry_enter(view, block, lanes);
    const bool clean = ferry_state_is_clean(entry.state, entry.order);
    if (clean && access == FERRY_WRITE)
        ferry_mark_dirty(view, block, entry.order);
    if (ferry_state_place(entry.state) == FERRY_PLACE_HOST)
        return ferry_grant_on_host(view, block, access);

    /* The ticket is taken early and used late, so that its round trip overlaps the lease's. */
    const uint32_t ticket = entry.switched ? ferry_take_ticket(view) : 0;
    lease = ferry_lease_on_offer(view, entry, !clean || access == FERRY_WRITE);
    if (lease) {
        ferry_fence_device();
        FERRY_RMW32(Or, fetch_or, &view->leases[block], lease | FERRY_LEASE_UNSETTLED);
        ferry_fence_device();
        ferry_leave(view, block, lanes);
    }
    if (entry.switched) {
        FERRY_POKE(&view->stamps[block], ferry_stamp(view, entry.order, false, ferry_clock()));
        ferry_post(view, ticket, block, false);
    }
    return entry.order >> FERRY_ORDER_FRAME_SHIFT << FERRY_GRANT_FRAME_SHIFT |
           (lease ? 0 : FERRY_GRANT_COUNTED);
}

/* ---- Grants. Any set of lanes may call these, for any addresses in the arena. ---- */

/* Whether a reader may use the lease, once it has called ferry_wake_lease. */
FERRY_INLINE bool ferry_lease_is_asleep(uint32_t lease)
{
    return !(lease & FERRY_LEASE_ACCESS) && lease >> FERRY_LEASE_FRAME_SHIFT;
}

/* One warp reports the hit, and no other waits for that. Acquiring drops the cached word. */
FERRY_INLINE uint32_t ferry_wake_lease(const ferry_view *view, uint32_t block, uint32_t lease)
{
    const uint32_t awake = lease ^ (FERRY_LEASE_UNSETTLED | FERRY_READ);
    if (ferry_peers_lead(ferry_peers(block)) && ferry_word_acquire(&view->leases[block]) == lease &&
        ferry_word_cas_u32(&view->leases[block], lease, awake) == lease)
        ferry_post(view, ferry_take_ticket(view), block, false);
    return ferry_grant_of_lease(lease);
}

/* Without a lease. */
FERRY_INLINE uint32_t ferry_grant(const ferry_view *view, const void *ptr, ferry_access access,
                                  uint32_t message_flags)
{
    const uint32_t block = ferry_block_of(view, ptr);
    if (block >= view->blocks) {
        FERRY_POKE(&view->mailbox->bad_address, (uint64_t)(uintptr_t)ptr);
        return FERRY_GRANT_SCRATCH;
    }
    const unsigned peers = ferry_peers(block << 1 | (access == FERRY_WRITE));
    uint32_t grant = 0;
    if (ferry_peers_lead(peers))
        grant = ferry_grant_as_leader(view, block, access, ferry_peers_count(peers), message_flags);
    return ferry_peers_share(peers, grant);
}

FERRY_INLINE char *ferry_granted_address(const ferry_view *view, uint32_t grant, const void *ptr)
{
    if (grant & FERRY_GRANT_SCRATCH)
        return view->scratch_frame + ferry_offset_in_block(view, ptr);
    if (grant & FERRY_GRANT_REMOTE)
        return view->host_frames + ferry_offset_in_block(view, ptr) +
               (uint64_t)ferry_block_of(view, ptr) * view->block_size;
    return ferry_frame_address(view, grant >> FERRY_GRANT_FRAME_SHIFT, ptr);
}

/* The host gets a copy of the count at each eighth of a block. */
FERRY_INLINE void ferry_count_traffic(const ferry_view *view, uint32_t block, uint32_t size)
{
    const uint32_t units =
        (size > FERRY_LEAST_TRAFFIC ? size : FERRY_LEAST_TRAFFIC) / FERRY_TRAFFIC_UNIT;
    const uint32_t before = FERRY_RMW32(Add, fetch_add, &view->traffic[block], units);
    if ((before ^ (before + units)) >= view->block_size / 8 / FERRY_TRAFFIC_UNIT)
        FERRY_POKE(&view->traffic_copies[block], before + units);
}

/* For a counted grant, under which `size` bytes were used. */
FERRY_INLINE void ferry_surrender(const ferry_view *view, uint32_t block, uint32_t grant,
                                  uint32_t size)
{
    const bool wrote_host = grant & FERRY_GRANT_WRITES_HOST;
    const unsigned peers = ferry_peers(block << 1 | wrote_host);
    (void)ferry_peers_share(peers, 0);
    if (ferry_peers_lead(peers)) {
        if (wrote_host)
            ferry_fence_system();
        else
            ferry_fence_device();
        ferry_leave(view, block, ferry_peers_count(peers));
        ferry_count_traffic(view, block, size);
    }
}

/*
 * Whether loads may read the host frame right now, without entering. While the state names the host
 * frame, that is current. If the block moves before a load is done, the frame is only ever given
 * newer values, so the load still gets one that the word held meanwhile. That is no licence to keep
 * the address, as a span does, and it does not hold for a slot, which other blocks reuse.
 */
FERRY_INLINE bool ferry_may_load_remotely(const ferry_view *view, uint32_t block)
{
#ifdef __SANITIZE_THREAD__
    return false; /* it would report that race with a later copy, which is intended */
#endif
    if (block >= view->blocks)
        return false;
    const uint32_t order = FERRY_PEEK(&view->orders[block]);
    const uint32_t stamp = FERRY_PEEK(&view->stamps[block]);
    const uint64_t state = ferry_state_acquire(&view->states[block]);
    const uint32_t wish = order & (FERRY_PLACE_MASK | FERRY_ORDER_REMOTE | FERRY_ORDER_PAUSE);
    if (ferry_state_place(state) != FERRY_PLACE_HOST || wish != FERRY_ORDER_REMOTE ||
        ferry_stamp_is_news(ferry_stamp(view, order, true, ferry_clock()), stamp))
        return false;
    ferry_acquire_system(&view->orders[block]);
    return true;
}

/* Slow paths stay out of line, but only one call deep: each level costs the kernel registers. */
FERRY_OUTLINE uint32_t ferry_grant_slowly(const ferry_view *view, const void *ptr,
                                          ferry_access access, uint32_t lease)
{
    if (access == FERRY_READ && ferry_lease_is_asleep(lease))
        return ferry_wake_lease(view, ferry_block_of(view, ptr), lease);
    return ferry_grant(view, ptr, access, 0);
}

FERRY_OUTLINE void ferry_surrender_slowly(const ferry_view *view, uint32_t block, uint32_t grant,
                                          uint32_t size)
{
    ferry_surrender(view, block, grant, size);
}

#endif
