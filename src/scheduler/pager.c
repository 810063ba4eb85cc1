/* What policies may know and ask. Every request is checked (invariant 6). */
#include "scheduler/internal.h"

static struct scheduler *scheduler_of(const ferry_pager *pager)
{
    return (struct scheduler *)pager;
}

static bool is_allocated(const struct scheduler *s, ferry_block id)
{
    return id < s->directory.end && block_at(s, id)->allocated;
}

static bool pager_is_resident(const ferry_pager *pager, ferry_block id)
{
    const struct scheduler *s = scheduler_of(pager);
    if (!is_allocated(s, id))
        return false;
    const struct block *block = block_at(s, id);
    return block->device_wish || block->phase == PHASE_UPLOADING || block->phase == PHASE_ON_DEVICE;
}

static bool pager_can_evict(const ferry_pager *pager, ferry_block id)
{
    return eviction_allowed(scheduler_of(pager), id);
}

static void pager_allocation(const ferry_pager *pager, ferry_block id, ferry_block *first,
                             ferry_block *end)
{
    const struct scheduler *s = scheduler_of(pager);
    const bool allocated = is_allocated(s, id);
    *first = allocated ? block_at(s, id)->allocation_first : id;
    *end = allocated ? directory_allocation_end(&s->directory, id) : id;
}

static uint32_t pager_free_frames(const ferry_pager *pager)
{
    return directory_free_frames(&scheduler_of(pager)->directory);
}

static ferry_usage pager_usage(const ferry_pager *pager, ferry_block id)
{
    const struct scheduler *s = scheduler_of(pager);
    return is_allocated(s, id) ? entry_usage(s, id) : (ferry_usage){0};
}

static uint64_t pager_traffic(const ferry_pager *pager, ferry_block id)
{
    const struct scheduler *s = scheduler_of(pager);
    return is_allocated(s, id) ? entry_traffic(s, id) : 0;
}

static void pager_fetch(const ferry_pager *pager, ferry_block id)
{
    struct scheduler *s = scheduler_of(pager);
    const struct requests *requests = &s->requests;
    if (requests->fetcher < 0 || !is_allocated(s, id))
        return;
    struct block *block = block_at(s, id);
    if (block->phase != PHASE_ON_HOST || block->device_wish || block_is_busy(block) ||
        is_claimed_during(s, id, s->launches_finished + 1) || advice_keeps_on_host(s, id))
        return;
    /* Or a prefetcher that saw a scan in random accesses would undo what placement decided. */
    if (!scheduler_is_idle(s) && ((block->order & FERRY_ORDER_REMOTE) || !policies_welcome(s, id)))
        return;
    s->requests.fetches++;
    trace_block(s, TRACE_PREDICT, id, (unsigned)requests->fetcher, 0, 0);
    block->wanted_while_idle = scheduler_is_idle(s);
    upload_request(s, id, requests->fetch_cause);
}

static void pager_evict(const ferry_pager *pager, ferry_block id)
{
    struct scheduler *s = scheduler_of(pager);
    if (!eviction_allowed(s, id))
        return;
    bitset_add(&s->requests.victims, id);
    s->requests.has_victims = true;
}

static void pager_keep_free(const ferry_pager *pager, uint32_t frames)
{
    scheduler_of(pager)->requests.free_frames = MIN(frames, pager->frames / 2);
}

static void pager_limit_faults(const ferry_pager *pager, uint32_t blocks)
{
    scheduler_of(pager)->requests.upload_limit = blocks ? blocks : UINT32_MAX;
}

void pager_init(struct scheduler *s)
{
    s->pager = (ferry_pager){
        .struct_size = sizeof s->pager,
        .block_size = s->config.block_size,
        .blocks = s->config.blocks,
        .frames = s->config.frames,
        .is_resident = pager_is_resident,
        .can_evict = pager_can_evict,
        .allocation = pager_allocation,
        .free_frames = pager_free_frames,
        .usage = pager_usage,
        .traffic = pager_traffic,
        .fetch = pager_fetch,
        .evict = pager_evict,
        .keep_free = pager_keep_free,
        .limit_faults = pager_limit_faults,
    };
    s->requests =
        (struct requests){.fetcher = -1, .free_frames = UINT32_MAX, .upload_limit = UINT32_MAX};
}
