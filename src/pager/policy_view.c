/* What policies may know and ask. Every request is checked (invariant 6). */
#include "pager/entry.h"
#include "pager/policies.h"

#define TRANSIT_BYTES (96 * MIB)

static struct pager *pager_of(const ferry_pager *view)
{
    return ((const struct policy *)view)->pager;
}

static bool is_allocated(const ferry_pager *view, ferry_block id)
{
    return space_is_allocated(pager_of(view)->space, id);
}

/* ---- Questions ---- */

static bool is_resident(const ferry_pager *view, ferry_block id)
{
    if (!is_allocated(view, id))
        return false;
    const struct block *block = block_at(pager_of(view), id);
    return block->upload_cause || block_is_resident(block);
}

static bool can_evict(const ferry_pager *view, ferry_block id)
{
    return eviction_allowed(pager_of(view), id);
}

static void allocation(const ferry_pager *view, ferry_block id, ferry_block *first,
                       ferry_block *end)
{
    const struct pager *pager = pager_of(view);
    const bool allocated = is_allocated(view, id);
    *first = allocated ? host_at(pager, id)->allocation_first : id;
    *end = allocated ? space_allocation_end(pager->space, id) : id;
}

static uint32_t count_free_frames(const ferry_pager *view)
{
    /* The first policies are made before the frames are. */
    return pager_of(view)->frames.end ? free_frames(pager_of(view)) : view->frames;
}

static ferry_usage usage(const ferry_pager *view, ferry_block id)
{
    return is_allocated(view, id) ? entry_usage(pager_of(view), id) : (ferry_usage){0};
}

static uint64_t traffic(const ferry_pager *view, ferry_block id)
{
    return is_allocated(view, id) ? entry_traffic(pager_of(view), id) : 0;
}

/* ---- Requests ---- */

static void fetch(const ferry_pager *view, ferry_block id)
{
    struct pager *pager = pager_of(view);
    struct prompt *prompt = pager->requests.prompt;
    if (!prompt || prompt->is_placing || !is_allocated(view, id))
        return;
    struct block *block = block_at(pager, id);
    if (block->state != STATE_HOST ||
        cpu_asked_during(pager, id, pager->ledger->launches_finished + 1) ||
        space_keeps_on_host(pager->space, id))
        return;
    /* Or a prefetcher that saw a scan in random accesses would undo what placement decided. */
    if (!is_idle(pager) && ((block->order & FERRY_ORDER_REMOTE) || !policies_welcome(pager, id)))
        return;
    prompt_trace_fetch(pager->journal, prompt, id);
    block->wanted_ahead = is_idle(pager);
    /* Nothing less than a request moves a block that plain work has been using. */
    const bool is_for_plain = prompt->launch && prompt->launch->plain;
    upload_request(pager, id, is_for_plain ? FERRY_CAUSE_REQUEST : FERRY_CAUSE_PREDICTION);
}

static void evict(const ferry_pager *view, ferry_block id)
{
    struct pager *pager = pager_of(view);
    if (eviction_allowed(pager, id))
        bitset_add(&pager->requests.victims, id);
}

static void keep_free(const ferry_pager *view, uint32_t frames)
{
    pager_of(view)->requests.free_frames = MIN(frames, view->frames / 2);
}

static void limit_faults(const ferry_pager *view, uint32_t blocks)
{
    pager_of(view)->requests.upload_limit = blocks ? blocks : UINT32_MAX;
}

/* ---- Plain placement ---- */

static ferry_block next_changed(const ferry_pager *view, ferry_block from)
{
    const struct pager *pager = pager_of(view);
    const struct launch *launch = pager->requests.prompt ? pager->requests.prompt->placing : NULL;
    return launch && from < view->blocks ? plain_next_unready(pager, launch, from) : FERRY_NO_BLOCK;
}

static bool can_admit(const ferry_pager *view, ferry_block id)
{
    const struct pager *pager = pager_of(view);
    return id < pager->space->end && block_is_on_host(block_at(pager, id)) &&
           !block_at(pager, id)->upload_cause && host_at(pager, id)->life == LIFE_LIVE &&
           !host_at(pager, id)->holds && !space_keeps_on_host(pager->space, id) &&
           !plain_leaves_on_host(pager, id);
}

static bool give_frame(const ferry_pager *view, ferry_block id)
{
    struct pager *pager = pager_of(view);
    struct prompt *prompt = pager->requests.prompt;
    if (!prompt || !prompt->is_placing || !can_admit(view, id))
        return true;
    const struct block *block = block_at(pager, id);
    if (prompt->kept_places && frames_keeps_place_for(pager, id))
        prompt->kept_places--;
    else if (block->frame == NO_FRAME && prompt->spare_frames <= 0)
        return false;
    else
        prompt->spare_frames -= block->frame == NO_FRAME;
    if (host_at(pager, id)->cpu_access)
        sweeps_start(pager, id);
    block_at(pager, id)->is_for_plain = true;
    upload_request(pager, id, FERRY_CAUSE_REQUEST);
    return true;
}

static bool take_frame(const ferry_pager *view, ferry_block id)
{
    struct pager *pager = pager_of(view);
    struct prompt *prompt = pager->requests.prompt;
    if (!prompt || !prompt->is_placing || id >= pager->space->end ||
        !block_at(pager, id)->admitted || !block_is_at_rest(block_at(pager, id)) ||
        space_advice(pager->space, id).field[ADVICE_PREFERRED] == ADVICE_DEVICE)
        return false;
    prompt->spare_frames++;
    eviction_start(pager, id);
    return true;
}

ferry_pager policy_view(const struct pager *pager, uint32_t frames)
{
    const size_t block_size = pager->space->block_size;
    const size_t transit = MAX(MIN(TRANSIT_BYTES / block_size, frames / 6), 4);
    return (ferry_pager){
        .struct_size = sizeof(ferry_pager),
        .block_size = block_size,
        .blocks = pager->space->capacity,
        .frames = frames,
        .transit_frames = (uint32_t)MIN(transit, frames),
        .is_resident = is_resident,
        .can_evict = can_evict,
        .allocation = allocation,
        .free_frames = count_free_frames,
        .usage = usage,
        .traffic = traffic,
        .fetch = fetch,
        .evict = evict,
        .keep_free = keep_free,
        .limit_faults = limit_faults,
        .give_frame = give_frame,
        .take_frame = take_frame,
        .next_changed = next_changed,
        .can_admit = can_admit,
        .span_blocks = SPAN_BLOCKS,
    };
}
