/* Prefetch, discard and advice. */
#include "pager/policies.h"

/* Tells discards apart. It is never 0, which stands for none. */
#define TICKET(work) ((uint32_t)((work)->launch % UINT32_MAX + 1))

static void prefetch_block(struct pager *pager, ferry_block id, bool to_device)
{
    if (!to_device) {
        const bool duplicate = space_file_mode(pager->space, id) ||
                               space_advice(pager->space, id).field[ADVICE_READ_MOSTLY];
        upload_cancel(pager, id);
        cpu_request(pager, id, duplicate ? FERRY_READ : FERRY_WRITE, false);
        block_settle(pager, id);
        return;
    }
    if (block_at(pager, id)->admitted)
        policies_notify(pager, &(ferry_event){.kind = FERRY_EVENT_HIT,
                                              .cause = FERRY_CAUSE_REQUEST,
                                              .block = id,
                                              .launch = pager->ledger->launches_finished + 1});
    upload_request(pager, id, FERRY_CAUSE_REQUEST);
}

static bool is_moving(const struct pager *pager, ferry_block id, bool to_device)
{
    const struct block *block = block_at(pager, id);
    if (block->queue == QUEUE_FAILED || block->state == STATE_LEASED)
        return false;
    return to_device ? block->upload_cause || block->state == STATE_UPLOADING
                     : host_at(pager, id)->cpu_request;
}

bool pager_prefetch(struct pager *pager, struct prefetch *prefetch)
{
    /* A few batches at a time, so that a long prefetch does not hold up another stream's. */
    const uint32_t lead = 8 * pager->frames.batch_limit;
    while (prefetch->unfinished < prefetch->end) {
        while (prefetch->unrequested < MIN(prefetch->end, prefetch->unfinished + lead))
            prefetch_block(pager, prefetch->unrequested++, prefetch->to_device);
        if (is_moving(pager, prefetch->unfinished, prefetch->to_device))
            return false;
        prefetch->unfinished++;
    }
    return true;
}

/* The ticket is lost at the next write that the host learns of, which must not be discarded. */
void pager_announce_discard(struct pager *pager, struct work *work, ferry_block first,
                            ferry_block end)
{
    struct space *space = pager->space;
    work->discards = (struct reach){first, end, false};
    for (ferry_block id = first; id < end; id++) {
        const struct block *block = block_at(pager, id);
        struct space_block *host = host_at(pager, id);
        /* While a flip is on its way to the table, a later write might not show. */
        const bool may_hide_write = block->frame_is_newer || block->writer_may_remain;
        /* In a shared mapping, the frame's old bytes would count as changes. */
        if (!space_is_usable(space, id) || host->holds || may_hide_write ||
            plain_reaches(pager, id) || space_file_mode(space, id) == FERRY_FILE_SHARED)
            continue;
        plain_disturb(pager, id);
        host->discard_ticket = TICKET(work);
        protection_set(space, id, MIN(host->cpu_access, FERRY_READ));
    }
}

void hints_finish_discard(struct pager *pager, const struct work *work)
{
    for (ferry_block id = work->discards.first; id < work->discards.end; id++)
        if (host_at(pager, id)->discard_ticket == TICKET(work) && !pager->space->protection.failed)
            host_at(pager, id)->content = CONTENT_UNDEFINED;
}

int pager_advise(struct pager *pager, size_t start, size_t end, enum advice_field field,
                 uint8_t value)
{
    const int error = advice_set(&pager->space->advice, start, end, field, value);
    if (error || field == ADVICE_LAST_PREFETCH)
        return error;

    const size_t size = pager->space->block_size;
    for (ferry_block id = (ferry_block)(start / size); id * size < end; id++) {
        const struct block *block = block_at(pager, id);
        if (block->order & FERRY_ORDER_REMOTE)
            bitset_add(&pager->refused, id);
        if (pager->plain.launches && field == ADVICE_ATTACHMENT && block->frame != NO_FRAME &&
            plain_leaves_on_host(pager, id))
            cpu_request(pager, id, FERRY_WRITE, false);
        /* Without the advice, a duplicate collapses to the copy that the CPU is using. */
        if (field == ADVICE_READ_MOSTLY && !value && block->state == STATE_HOST)
            eviction_release(pager, id);
    }
    return 0;
}
