/* Built twice: as C for the emulated device, and by nvcc into the image that the driver loads. */
#include "kernels/builtin.h"

#include <ferry/device.h>

/* ---- Fill and copy ---- */

/* The widest access that a lane can make. */
struct __attribute__((aligned(16), may_alias)) chunk {
    uint64_t low, high;
};

typedef uint32_t __attribute__((may_alias)) word;

FERRY_FUNCTION size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Tiles are aligned in the destination, so only the first and last have ragged ends. */
FERRY_FUNCTION size_t tile_count(const char *to, size_t size)
{
    return ((uintptr_t)to % BUILTIN_TILE_BYTES + size - 1) / BUILTIN_TILE_BYTES + 1;
}

FERRY_FUNCTION size_t tile_start(const char *to, size_t size, size_t tile)
{
    return tile ? smaller(size, tile * BUILTIN_TILE_BYTES - (uintptr_t)to % BUILTIN_TILE_BYTES) : 0;
}

FERRY_KERNEL(builtin_fill, struct fill_args, view, args)
{
    const uint64_t pattern = args.byte * UINT64_C(0x0101010101010101);
    const struct chunk chunk = {pattern, pattern};
    FERRY_FOR_EACH_WARP(view, tile, tile_count(args.to, args.size)) {
        const size_t start = tile_start(args.to, args.size, tile);
        const size_t size = tile_start(args.to, args.size, tile + 1) - start;
        const ferry_span span = ferry_span_open(view, args.to + start, size, FERRY_WRITE);
        if (size == BUILTIN_TILE_BYTES) {
            FERRY_FOR_EACH_LANE(index, BUILTIN_TILE_BYTES / sizeof chunk)
                ((struct chunk *)span.data)[index] = chunk;
        } else {
            FERRY_FOR_EACH_LANE(index, size)
                ((uint8_t *)span.data)[index] = args.byte;
        }
        ferry_span_close(view, span);
    }
}

FERRY_FUNCTION void copy_across_lanes(void *to, const void *from, size_t size)
{
    const uintptr_t alignment = (uintptr_t)to | (uintptr_t)from | size;
    if (alignment % sizeof(struct chunk) == 0) {
        FERRY_FOR_EACH_LANE(index, size / sizeof(struct chunk))
            ((struct chunk *)to)[index] = ((const struct chunk *)from)[index];
    } else if (alignment % sizeof(word) == 0) {
        FERRY_FOR_EACH_LANE(index, size / sizeof(word))
            ((word *)to)[index] = ((const word *)from)[index];
    } else {
        FERRY_FOR_EACH_LANE(index, size)
            ((char *)to)[index] = ((const char *)from)[index];
    }
}

FERRY_KERNEL(builtin_copy, struct copy_args, view, args)
{
    FERRY_FOR_EACH_WARP(view, tile, tile_count(args.to, args.size)) {
        const size_t end = tile_start(args.to, args.size, tile + 1);
        for (size_t done = tile_start(args.to, args.size, tile); done < end;) {
            const ferry_span from = ferry_span_open(view, args.from + done, end - done, FERRY_READ);
            const ferry_span to = ferry_span_open(view, args.to + done, from.size, FERRY_WRITE);
            copy_across_lanes(to.data, from.data, to.size);
            ferry_span_close(view, to);
            ferry_span_close(view, from);
            done += to.size;
        }
    }
}

/* ---- Upkeep of the table ---- */

/* Marks a dirty block clean, unless it has another occupant, who may be about to lease it to write.
 */
FERRY_FUNCTION void forget_writes(const ferry_view *view, uint32_t block, uint32_t tag)
{
    const uint64_t alone = (uint64_t)tag << FERRY_STATE_TAG_SHIFT | FERRY_STATE_OCCUPANT;
    const uint64_t cleaned = alone ^ (uint64_t)FERRY_PARITY << FERRY_STATE_TAG_SHIFT;
    /* The report goes first, so that it cannot overwrite the next writer's. */
    ferry_report(view, block, tag ^ FERRY_PARITY);
    if (ferry_word_switch(&view->states[block], alone, cleaned) != alone) {
        ferry_report(view, block, tag);
        return;
    }
    for (unsigned table = 0; table < FERRY_LEASE_TABLES; table++) {
        uint32_t *leases = FERRY_PEEK(&view->mailbox->lease_tables[table]);
        if (leases)
            FERRY_RMW32(And, fetch_and, &leases[block], ~(uint32_t)FERRY_WRITE);
    }
}

/* Makes resident blocks clean, so that evicting them copies nothing. */
FERRY_KERNEL(builtin_discard, struct block_range, view, blocks)
{
    FERRY_FOR_EACH(view, index, blocks.end - blocks.first) {
        const uint32_t block = blocks.first + (uint32_t)index;
        const struct ferry_entry entry = ferry_enter(view, block, 1);
        /* Not during a recall: the host may have seen it dirty, and be about to copy. */
        if (ferry_state_place(entry.state) != FERRY_PLACE_HOST &&
            (entry.order & FERRY_PLACE_MASK) != FERRY_PLACE_HOST &&
            !(entry.order & FERRY_ORDER_PAUSE) && !ferry_state_is_clean(entry.state, entry.order))
            forget_writes(view, block, ferry_state_tag(entry.state));
        ferry_fence_device();
        ferry_leave(view, block, 1);
    }
}

FERRY_FUNCTION void renew_lease(const ferry_view *view, uint32_t block, bool asleep)
{
    const struct ferry_entry entry = ferry_enter(view, block, 1);
    const bool dirty = !ferry_state_is_clean(entry.state, entry.order);
    const uint32_t lease = ferry_lease_on_offer(view, entry, dirty);
    FERRY_POKE(&view->leases[block],
               lease && !asleep ? lease : (lease & ~FERRY_LEASE_ACCESS) | FERRY_LEASE_UNSETTLED);
    ferry_fence_device();
    ferry_leave(view, block, 1);
}

/*
 * Runs before a launch. It renews the stream's leases on the allocations that the launch names, and
 * lets the others lapse, so that the CPU never waits for a launch over data it has no use for. If
 * the last launch had the same terms, it only marks the leases taken since then as settled.
 */
FERRY_KERNEL(builtin_renew_leases, struct renewal, view, renewal)
{
    FERRY_FOR_EACH(view, index, view->blocks) {
        const uint32_t block = (uint32_t)index;
        uint32_t *word = &view->leases[block];
        const uint32_t lease = FERRY_PEEK(word);
        const bool was_used = lease & FERRY_LEASE_ACCESS;
        bool named = false;
        for (uint32_t range = 0; range < LEASE_RANGES; range++)
            named |= block >= renewal.ranges[range].first && block < renewal.ranges[range].end;
        if (renewal.repeats && was_used)
            FERRY_RMW32(And, fetch_and, word, ~FERRY_LEASE_UNSETTLED);
        else if (renewal.repeats || !lease)
            continue;
        else if (named && (was_used || !renewal.wants_hits))
            renew_lease(view, block, renewal.wants_hits);
        else
            FERRY_POKE(word, FERRY_LEASE_UNSETTLED);
    }
}

#ifndef __CUDACC__
const ferry_kernel *const builtin_kernels[BUILTIN_KERNELS] = {
    &builtin_fill,
    &builtin_copy,
    &builtin_discard,
    &builtin_renew_leases,
};
#endif
