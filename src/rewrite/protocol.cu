/*
 * The protocol of ferry/device.h, as the rewriter needs it. nvcc compiles this to PTX only.
 *
 * A PIECE is never called. The rewriter pastes its body into a kernel, and the two exchange values
 * in registers with fixed names, which pieces.c declares.
 */

/* This toolkit may no longer compile for such GPUs, but Ferry's code for them needs nothing old. */
#if defined(BEFORE_VOLTA) && defined(__CUDA_ARCH__)
#undef __CUDA_ARCH__
#define __CUDA_ARCH__ 500
#endif

#include "rewrite/protocol.h"

#include <ferry/detail/table.h>

/* Each level of calls costs a kernel registers, and ferry_ptx_next_turn is one already. */
#undef FERRY_OUTLINE
#define FERRY_OUTLINE FERRY_INLINE

#include <ferry/device.h>

#define PIECE extern "C" __device__ void

#define GET32(name, value) asm volatile("mov.b32 %0, %%ferry_" #name ";" : "=r"(value))
#define GET64(name, value) asm volatile("mov.b64 %0, %%ferry_" #name ";" : "=l"(value))
#define SET32(name, value) asm volatile("mov.b32 %%ferry_" #name ", %0;" ::"r"(value))
#define SET64(name, value) asm volatile("mov.b64 %%ferry_" #name ", %0;" ::"l"(value))

#define DEVICE_FUNCTION static __device__ __forceinline__

/* ---- Grants that a thread holds from one round of a quiet loop to the next ---- */

#define HOLDS 4
/* The host may be waiting for them, so they are let go after this many look-ups. */
#define LOOKS_PER_HOLD 256
/* A grant that is held keeps its block from moving, so it is held only for accesses this close. */
#define NEARBY_SHIFT 13

struct __align__(16) held
{
    uint32_t keys[HOLDS];   /* 0 for a free place */
    uint32_t nearby[HOLDS]; /* where the latest accesses without a lease were */
    uint32_t looks, next_place, next_nearby;
    uint32_t zero; /* or the assembler would keep the first look's values, even on a hit */
    uint32_t grants[HOLDS];
    uint32_t traffic[HOLDS];
    int64_t distances[HOLDS]; /* from an address to where its data is */
};

static_assert(sizeof(struct held) == PROTOCOL_HELD_BYTES, "pieces.c declares it");

DEVICE_FUNCTION uint32_t key_of(uint32_t block, uint32_t access)
{
    return (block + 1) << 1 | (access == FERRY_WRITE);
}

DEVICE_FUNCTION uint32_t block_of_key(uint32_t key)
{
    return (key >> 1) - 1;
}

/* Gives HOLDS if no grant allows the access. The block must be in the arena. */
DEVICE_FUNCTION uint32_t find_held(const struct held *held, uint32_t block, uint32_t access)
{
    uint32_t place = HOLDS;
    for (uint32_t index = 0; index < HOLDS; index++)
        if ((held->keys[index] | (access != FERRY_WRITE)) == key_of(block, FERRY_WRITE))
            place = index;
    return place;
}

/* An address in local memory takes only one register. */
DEVICE_FUNCTION struct held *held_in(uint32_t address)
{
    return (struct held *)__builtin_assume_aligned(__cvta_local_to_generic(address), 16);
}

DEVICE_FUNCTION struct held *get_held(void)
{
    uint32_t address;
    GET32(held, address);
    return held_in(address);
}

DEVICE_FUNCTION void hold_nothing(struct held *held)
{
    for (uint32_t index = 0; index < HOLDS; index++)
        held->keys[index] = held->nearby[index] = 0;
    held->looks = held->next_place = held->next_nearby = held->zero = 0;
}

DEVICE_FUNCTION void surrender_held(const ferry_view *view, struct held *held)
{
#pragma unroll 1
    for (uint32_t index = 0; index < HOLDS; index++)
        if (held->keys[index])
            ferry_surrender(view, block_of_key(held->keys[index]), held->grants[index],
                            held->traffic[index]);
    hold_nothing(held);
}

extern "C" __device__ __noinline__ void ferry_ptx_surrender_held(const ferry_view *view,
                                                                 uint32_t held_at)
{
    surrender_held(view, held_in(held_at));
}

PIECE ferry_ptx_start_holding(void)
{
    hold_nothing(get_held());
}

PIECE ferry_ptx_let_go(void)
{
    const ferry_view *view;
    uint32_t held;
    GET64(view, view);
    GET32(held, held);
    ferry_ptx_surrender_held(view, held);
}

/* ---- Hits ---- */

/*
 * Comes first in a twin. A look-up is shortest if frames lie a whole number of blocks from the
 * arena, which is %ferry_bias. In the rare case that they do not, only turns look at leases.
 */
PIECE ferry_ptx_prepare(void)
{
    uint64_t frames;
    uint32_t first_block, blocks, block_shift;
    GET64(frames, frames);
    GET32(first_block, first_block);
    GET32(blocks, blocks);
    GET32(block_shift, block_shift);
    const int64_t bias = (int64_t)(frames >> block_shift) - first_block;
    const bool is_whole = frames >> block_shift << block_shift == frames;
    SET32(bias, (uint32_t)bias);
    SET32(blocks, is_whole && bias < INT32_MAX / 2 && bias > INT32_MIN / 2 ? blocks : 0);
}

/*
 * Sets %ferry_found to where the bytes at %ferry_first are. Adds nothing to %ferry_lack if they all
 * lie in one block, and loads from there may be cached. Adds FERRY_LEASE_UNSETTLED alone if those
 * must go past the cache, and other bits for a miss. It has no branch.
 */
DEVICE_FUNCTION void look_up(bool among_held)
{
    ferry_view view;
    char *first;
    uint32_t bias, size, access;
    GET32(bias, bias);
    GET64(leases, view.leases);
    GET32(first_block, view.first_block);
    GET32(blocks, view.blocks);
    GET32(block_shift, view.block_shift);
    GET32(block_size, view.block_size);
    GET32(arena_blocks, view.arena_blocks);
    GET64(first, first);
    GET32(size, size);
    GET32(access, access);
    struct held *held = among_held ? get_held() : NULL;
    if (among_held)
        first += held->zero;

    const uint32_t block = ferry_block_of(&view, first);
    const bool is_foreign = block >= view.arena_blocks;
    uint32_t lease = is_foreign ? FERRY_LEASE_ACCESS : 0;
    asm volatile("{ .reg .pred is; setp.lt.u32 is, %1, %2; @is ld.global.ca.u32 %0, [%3]; }"
                 : "+r"(lease)
                 : "r"(block), "r"(view.blocks), "l"(&view.leases[block]));
    const int32_t distance =
        is_foreign ? 0 : (int32_t)((lease >> FERRY_LEASE_FRAME_SHIFT) + (bias - block));
    char *found = first + (int64_t)distance * (int32_t)view.block_size;
    uint32_t lack = (lease ^ access) & (FERRY_LEASE_UNSETTLED | access);
    if (among_held) {
        uint32_t used;
        GET32(used, used);
        const uint32_t place = find_held(held, block, access);
        const bool is_held = (++held->looks < LOOKS_PER_HOLD) & (place < HOLDS) & !is_foreign;
        found = is_held ? first + held->distances[place % HOLDS] : found;
        lack = is_held ? 0 : lack;
        held->traffic[place % HOLDS] += is_held ? used : 0;
    }
    const uint32_t start = (uint32_t)(uintptr_t)first;
    lack |= (start ^ (start + size - 1)) & -view.block_size;
    SET64(found, found);
    asm volatile("or.b32 %%ferry_lack, %%ferry_lack, %0;" ::"r"(lack));
}

PIECE ferry_ptx_look_up(void)
{
    look_up(false);
}

PIECE ferry_ptx_look_again(void)
{
    look_up(true);
}

/* ---- Everything else ---- */

#define ALL_DONE UINT32_MAX

/* In one turn, a lane may use `count` bytes of its range, from offset `from` on. */
struct turn {
    char *found; /* where offset 0 would be, if the whole range were in that block */
    uint32_t from, count;
    uint32_t grant;
    uint32_t polls; /* for a slot; ALL_DONE when no lane has anything left */
};

/* Whether one of the thread's latest accesses without a lease was close to this one. */
DEVICE_FUNCTION bool comes_back(const struct held *held, const char *ptr)
{
    bool found = false;
    for (uint32_t index = 0; index < HOLDS; index++)
        found |= held->nearby[index] == (uint32_t)((uintptr_t)ptr >> NEARBY_SHIFT);
    return found;
}

DEVICE_FUNCTION uint32_t find_grant(const ferry_view *view, struct held *held, const char *ptr,
                                    uint32_t size, uint32_t wish, uint32_t polls)
{
    const uint32_t block = ferry_block_of(view, ptr);
    const auto access = (ferry_access)(wish & FERRY_LEASE_ACCESS);
    const bool may_hold = wish & PROTOCOL_MAY_HOLD;
    const uint32_t place = may_hold ? find_held(held, block, access) : HOLDS;
    if (place < HOLDS)
        return held->grants[place] & ~(FERRY_GRANT_COUNTED | FERRY_GRANT_WRITES_HOST);
    const uint32_t lease =
        block < view->blocks && !polls ? ferry_word_acquire(&view->leases[block]) : 0;
    if (lease & access)
        return ferry_grant_of_lease(lease);
    if (access == FERRY_READ && ferry_lease_is_asleep(lease))
        return ferry_wake_lease(view, block, lease);
    if ((wish & PROTOCOL_ONLY_LOADS) && !view->has_extras && !(may_hold && comes_back(held, ptr)) &&
        ferry_may_load_remotely(view, block))
        return FERRY_GRANT_REMOTE;
    return ferry_try_with_extras(view, ptr, size, access, polls);
}

template <typename T> DEVICE_FUNCTION T exchange(T *place, T value)
{
    const T old = *place;
    *place = value;
    return old;
}

/* A counted grant is surrendered, or else held, and then the oldest is surrendered instead. */
DEVICE_FUNCTION void close_turn(const ferry_view *view, struct held *held, const char *ptr,
                                uint32_t grant, uint32_t wish, uint32_t traffic)
{
    uint32_t block = ferry_block_of(view, ptr);
    const bool may_hold = (wish & PROTOCOL_MAY_HOLD) && !view->has_extras &&
                          (grant & (FERRY_GRANT_COUNTED | FERRY_GRANT_REMOTE));
    if (may_hold && !comes_back(held, ptr)) {
        held->nearby[held->next_nearby++ % HOLDS] = (uint32_t)((uintptr_t)ptr >> NEARBY_SHIFT);
    } else if (may_hold && (grant & FERRY_GRANT_COUNTED)) {
        const uint32_t place = held->next_place++ % HOLDS;
        const uint32_t key = exchange(&held->keys[place], key_of(block, wish & FERRY_LEASE_ACCESS));
        held->distances[place] = ferry_granted_address(view, grant, ptr) - ptr;
        grant = exchange(&held->grants[place], grant);
        traffic = exchange(&held->traffic[place], traffic);
        block = block_of_key(key);
        if (!key)
            return;
    }
    if (grant & FERRY_GRANT_COUNTED)
        ferry_surrender_with_extras(view, block, grant, traffic);
    else if (grant == FERRY_GRANT_REMOTE && ferry_peers_lead(ferry_peers(block)))
        ferry_count_traffic(view, block, traffic);
}

DEVICE_FUNCTION void open_turn(const ferry_view *view, struct held *held, const char *first,
                               uint32_t size, uint32_t wish, struct turn *turn)
{
    const char *ptr = first + turn->from;
    const uint32_t count =
        min(size - turn->from, view->block_size - ferry_offset_in_block(view, ptr));
    turn->found = (char *)first;
    if (ferry_block_of(view, ptr) < view->arena_blocks) {
        turn->grant = find_grant(view, held, ptr, count, wish, turn->polls);
        turn->found = ferry_any_granted_address(view, turn->grant, ptr) - turn->from;
    }
    /* An ordinary program would never ask whether the launch had failed, so it must not go on. */
    if ((turn->grant & FERRY_GRANT_SCRATCH) && turn->grant != FERRY_GRANT_PENDING) {
        ferry_fence_system();
        __trap();
    }
    const bool is_pending = turn->grant == FERRY_GRANT_PENDING;
    turn->polls = is_pending ? turn->polls + 1 : 0;
    turn->count = is_pending ? 0 : count;
}

/*
 * Ends one turn and begins the next. All the lanes call it together, so one that has a slot lets it
 * go without waiting for the others to get theirs. `used` is how many bytes the lanes access.
 */
extern "C" __device__ __noinline__ struct turn
ferry_ptx_next_turn(const ferry_view *view, const char *first, uint32_t held_at, uint32_t size,
                    uint32_t used, uint32_t wish, uint32_t lanes, uint32_t from, uint32_t count,
                    uint32_t grant, uint32_t polls)
{
    struct held *held = held_in(held_at);
    if (count)
        close_turn(view, held, first + from, grant, wish, used);
    if ((wish & PROTOCOL_MAY_HOLD) && held->looks >= LOOKS_PER_HOLD)
        surrender_held(view, held);
    struct turn turn = {NULL, from + count, 0, 0, polls};
    const bool has_more = turn.from < size;
    if (!__any_sync(lanes, has_more))
        turn.polls = ALL_DONE;
    if (has_more)
        open_turn(view, held, first, size, wish, &turn);
    __syncwarp(lanes);
    return turn;
}

/* Takes the next turn. Sets %ferry_done if there is none. */
PIECE ferry_ptx_take_turn(void)
{
    const ferry_view *view;
    const char *first;
    uint32_t held, size, used, access, lanes;
    struct turn turn;
    GET32(held, held);
    GET64(view, view);
    GET64(first, first);
    GET32(size, size);
    GET32(used, used);
    GET32(access, access);
    GET32(lanes, lanes);
    GET32(from, turn.from);
    GET32(count, turn.count);
    GET32(grant, turn.grant);
    GET32(polls, turn.polls);
    turn = ferry_ptx_next_turn(view, first, held, size, used, access, lanes, turn.from, turn.count,
                               turn.grant, turn.polls);
    SET64(found, turn.found);
    SET32(from, turn.from);
    SET32(count, turn.count);
    SET32(grant, turn.grant);
    SET32(polls, turn.polls);
    asm volatile("setp.eq.b32 %%ferry_done, %0, %1;" ::"r"(turn.polls), "n"(ALL_DONE));
}

/* ---- Matrices. A wmma instruction needs all its rows at one address, so they go through a stage.
 * ---- */

#define STAGES 509
#define WHOLE_WARP UINT32_MAX

struct __align__(32) stage
{
    uint32_t words[256];
    uint32_t is_taken;
};

extern "C" {
__device__ struct stage ferry_ptx_stages[STAGES];
}

/* Copies between the stage and the matrix at %ferry_first, if %ferry_access is `access`. */
DEVICE_FUNCTION void copy_matrix(struct stage *stage, ferry_access access)
{
    const ferry_view *view;
    char *first;
    int64_t pitch;
    uint32_t size, row_size, wanted;
    GET64(view, view);
    GET64(first, first);
    GET64(at0, pitch);
    GET32(size, size);
    GET32(used, row_size);
    GET32(access, wanted);
#pragma unroll 1
    for (uint32_t at = 4 * ferry_lane(); wanted == access && at < size; at += 4 * FERRY_LANES) {
        for (struct turn turn = {}; turn.polls != ALL_DONE;) {
            turn = ferry_ptx_next_turn(view, first + at / row_size * pitch + at % row_size, 0, 4,
                                       4 * FERRY_LANES, access, WHOLE_WARP, turn.from, turn.count,
                                       turn.grant, turn.polls);
            if (turn.count && access == FERRY_WRITE)
                FERRY_POKE((uint32_t *)turn.found, stage->words[at / 4]);
            else if (turn.count)
                stage->words[at / 4] = FERRY_PEEK((uint32_t *)turn.found);
        }
    }
}

/* Sets %ferry_found to a stage that the warp has to itself. */
PIECE ferry_ptx_take_stage(void)
{
    uint32_t index = (blockIdx.x + 61 * blockIdx.y) * 32 + threadIdx.x / 32 + threadIdx.y;
    while (ferry_lane() == 0 && atomicExch(&ferry_ptx_stages[index % STAGES].is_taken, 1))
        index++;
    struct stage *stage = &ferry_ptx_stages[__shfl_sync(WHOLE_WARP, index, 0) % STAGES];
    ferry_fence_device();
    copy_matrix(stage, FERRY_READ);
    __syncwarp();
    SET64(found, stage);
}

PIECE ferry_ptx_leave_stage(void)
{
    struct stage *stage;
    GET64(found, stage);
    __syncwarp();
    copy_matrix(stage, FERRY_WRITE);
    ferry_fence_device();
    __syncwarp();
    if (ferry_lane() == 0)
        atomicExch(&stage->is_taken, 0);
}
