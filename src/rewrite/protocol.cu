/*
 * The protocol of ferry/device.h, as the rewriter needs it. nvcc compiles this to PTX only.
 *
 * A PIECE is never called. The rewriter pastes its body into a kernel, and the two exchange values
 * in registers with fixed names, which checks.c declares.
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

/* ---- Hits ---- */

/*
 * Sets %ferry_found to where the bytes at %ferry_first are. Clears %ferry_hit unless they all lie
 * in one block, and that is leased or is not Ferry's. It has no branch.
 */
PIECE ferry_ptx_look_up(void)
{
    ferry_view view;
    char *first;
    char *found;
    uint32_t size, access, hit;
    GET64(frames, view.frames);
    GET64(leases, view.leases);
    GET32(first_block, view.first_block);
    GET32(blocks, view.blocks);
    GET32(block_shift, view.block_shift);
    GET32(block_size, view.block_size);
    GET32(block_mask, view.block_mask);
    GET32(arena_blocks, view.arena_blocks);
    GET64(first, first);
    GET32(size, size);
    GET32(access, access);

    const bool is_leased = ferry_is_leased(&view, first, (ferry_access)access, &found);
    const bool is_foreign = ferry_block_of(&view, first) >= view.arena_blocks;
    const uint32_t start = (uint32_t)(uintptr_t)first;
    hit = (is_leased | is_foreign) & ((start ^ (start + size - 1)) <= view.block_mask);
    SET64(found, is_foreign ? first : found);
    asm volatile("setp.ne.and.b32 %%ferry_hit, %0, 0, %%ferry_hit;" ::"r"(hit));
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

static __device__ __forceinline__ uint32_t find_grant(const ferry_view *view, const char *ptr,
                                                      uint32_t size, uint32_t wish, uint32_t polls)
{
    const uint32_t block = ferry_block_of(view, ptr);
    const auto access = (ferry_access)(wish & ~PROTOCOL_ONLY_LOADS);
    const uint32_t lease =
        block < view->blocks && !polls ? ferry_word_acquire(&view->leases[block]) : 0;
    if (lease & access)
        return ferry_grant_of_lease(lease);
    if ((wish & PROTOCOL_ONLY_LOADS) && !view->has_extras && ferry_may_load_remotely(view, block))
        return FERRY_GRANT_REMOTE;
    return ferry_try_with_extras(view, ptr, size, access, polls);
}

static __device__ __forceinline__ void open_turn(const ferry_view *view, const char *first,
                                                 uint32_t size, uint32_t wish, struct turn *turn)
{
    const char *ptr = first + turn->from;
    const uint32_t count =
        min(size - turn->from, view->block_size - ferry_offset_in_block(view, ptr));
    turn->found = (char *)first;
    if (ferry_block_of(view, ptr) < view->arena_blocks) {
        turn->grant = find_grant(view, ptr, count, wish, turn->polls);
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
 * go without waiting for the others to get theirs. `used` is how many of the bytes a lane accesses.
 */
extern "C" __device__ __noinline__ struct turn
ferry_ptx_next_turn(const ferry_view *view, const char *first, uint32_t size, uint32_t used,
                    uint32_t access, uint32_t lanes, uint32_t from, uint32_t count, uint32_t grant,
                    uint32_t polls)
{
    const uint32_t block = ferry_block_of(view, first + from);
    if (count && (grant & FERRY_GRANT_COUNTED))
        ferry_surrender_with_extras(view, block, grant, used * ferry_peers_count(lanes));
    else if (count && grant == FERRY_GRANT_REMOTE && ferry_peers_lead(ferry_peers(block)))
        ferry_count_traffic(view, block, used * ferry_peers_count(lanes));
    struct turn turn = {NULL, from + count, 0, 0, polls};
    const bool has_more = turn.from < size;
    if (!__any_sync(lanes, has_more))
        turn.polls = ALL_DONE;
    if (has_more)
        open_turn(view, first, size, access, &turn);
    __syncwarp(lanes);
    return turn;
}

/* Takes the next turn. Sets %ferry_done if there is none. */
PIECE ferry_ptx_take_turn(void)
{
    const ferry_view *view;
    const char *first;
    uint32_t size, used, access, lanes;
    struct turn turn;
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
    turn = ferry_ptx_next_turn(view, first, size, used, access, lanes, turn.from, turn.count,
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
static __device__ __forceinline__ void copy_matrix(struct stage *stage, ferry_access access)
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
            turn = ferry_ptx_next_turn(view, first + at / row_size * pitch + at % row_size, 4, 4,
                                       access, WHOLE_WARP, turn.from, turn.count, turn.grant,
                                       turn.polls);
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
