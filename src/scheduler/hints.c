/* Prefetch, discard and advice. */
#include "scheduler/internal.h"

static void prefetch_block(struct scheduler *s, ferry_block id, bool to_device)
{
    struct block *block = block_at(s, id);
    if (!to_device) {
        const bool duplicate = file_mode(s, id) || block_advice(s, id).field[ADVICE_READ_MOSTLY];
        upload_cancel(s, id);
        cpu_wish_for(s, id, duplicate ? FERRY_READ : FERRY_WRITE, false);
        scheduler_settle(s, id);
        return;
    }
    if (block->admitted)
        policies_notify(s, (ferry_event){.kind = FERRY_EVENT_HIT,
                                         .cause = FERRY_CAUSE_REQUEST,
                                         .block = id,
                                         .launch = s->launches_finished + 1});
    upload_request(s, id, FERRY_CAUSE_REQUEST);
}

static bool is_moving(const struct block *block, bool to_device)
{
    if (block->queue == QUEUE_FAILED || block->queue == QUEUE_LEASED)
        return false;
    return to_device ? block->device_wish || block->phase == PHASE_UPLOADING : block->cpu_wish;
}

bool scheduler_prefetch(struct scheduler *s, struct prefetch *prefetch)
{
    /* A few batches at a time, so that a long prefetch does not hold up another stream's. */
    const uint32_t window = 8 * s->batch_limit;
    while (prefetch->unfinished < prefetch->end) {
        while (prefetch->unrequested < MIN(prefetch->end, prefetch->unfinished + window))
            prefetch_block(s, prefetch->unrequested++, prefetch->to_device);
        if (is_moving(block_at(s, prefetch->unfinished), prefetch->to_device))
            return false;
        prefetch->unfinished++;
    }
    return true;
}

/* The ticket is lost at the next write that the host learns of, which must not be discarded. */
uint32_t scheduler_announce_discard(struct scheduler *s, ferry_block first, ferry_block end)
{
    if (++s->discard_tickets == 0)
        s->discard_tickets = 1;
    for (ferry_block id = first; id < end; id++) {
        struct block *block = block_at(s, id);
        /* While a flip is on its way to the table, a later write might not show. */
        if (block->holds || block->unproven || plain_is_exposed(s, id))
            continue;
        plain_disturb(s, id);
        block->discard_ticket = s->discard_tickets;
        protection_set(s, id, MIN(block->cpu_access, FERRY_READ));
    }
    return s->discard_tickets;
}

void scheduler_discard(struct scheduler *s, ferry_block first, ferry_block end, uint32_t ticket)
{
    for (ferry_block id = first; id < end; id++) {
        struct block *block = block_at(s, id);
        if (block->discard_ticket == ticket && !s->protection_failed)
            block->content = CONTENT_UNDEFINED;
    }
}

int scheduler_advise(struct scheduler *s, size_t start, size_t end, enum advice_field field,
                     uint8_t value)
{
    const int error = advice_set(&s->advice, start, end, field, value);
    if (error || field == ADVICE_LAST_PREFETCH)
        return error;

    const size_t size = s->config.block_size;
    for (ferry_block id = (ferry_block)(start / size); id * size < end; id++) {
        struct block *block = block_at(s, id);
        if (block->order & FERRY_ORDER_REMOTE)
            bitset_add(&s->refused, id);
        if (s->plain.clock && block->allocated && field == ADVICE_ATTACHMENT &&
            block->frame != NO_FRAME && plain_leaves_on_host(s, id))
            cpu_wish_for(s, id, FERRY_WRITE, false);
        /* Without the advice, a duplicate collapses to the copy that the CPU is using. */
        if (field == ADVICE_READ_MOSTLY && !value && block->phase == PHASE_ON_HOST &&
            block->queue == QUEUE_NONE)
            eviction_release(s, id);
    }
    return 0;
}

bool scheduler_has_device_copy(const struct scheduler *s, ferry_block id)
{
    return block_at(s, id)->frame_current && !entry_reported_dirty_on_host(s, id);
}

bool scheduler_may_have_data(const struct scheduler *s, ferry_block id)
{
    return block_at(s, id)->content == CONTENT_DATA || !scheduler_is_idle(s) ||
           entry_reported_dirty(s, id);
}
