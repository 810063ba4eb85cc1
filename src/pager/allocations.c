/* A block's allocation and its free. */
#include "pager/entry.h"
#include "pager/policies.h"

void pager_adopt(struct pager *pager, const struct adoption *adoption)
{
    space_adopt(pager->space, adoption);
    for (ferry_block id = adoption->first; id < adoption->end; id++) {
        struct block *block = block_at(pager, id);
        /* The table's entry outlives an allocation, and so does what the host knows of it. */
        *block = (struct block){
            .order = block->order,
            .frame_place = block->frame_place ? block->frame_place : FERRY_PLACE_FRAME_A,
            .writer_may_remain = block->writer_may_remain,
            .frame = NO_FRAME,
            .cpu_launch = (uint32_t)pager->ledger->launches_finished,
        };
        bitset_add(&pager->plain.unready, id);
        if (adoption->pooled)
            mapping_lose_slot(pager, id);
        block_move(pager, id, STATE_HOST);
        entry_renew(pager, id);
    }
    pager->launch_missed = pager->ledger->launches;
    pager->stale_tables = ~0U;

    /* Policies hear of a growth as an allocation, which then joins the old one. */
    policies_notify(pager, &(ferry_event){.kind = FERRY_EVENT_ALLOCATE, .block = adoption->first});
    if (adoption->extends)
        space_group(pager->space, host_at(pager, adoption->first - 1)->allocation_first,
                    adoption->first, adoption->end);
}

void pager_retire(struct pager *pager, struct retirement *retirement)
{
    space_retire(pager->space, retirement->first, retirement->end);
    for (ferry_block id = retirement->first; id < retirement->end; id++)
        block_at(pager, id)->last_launch = (uint32_t)pager->ledger->launches;
    retirement->next = NULL;
    retirement->after = pager->ledger->numbered;
    *(pager->retiring ? &pager->last_retiring->next : &pager->retiring) = retirement;
    pager->last_retiring = retirement;
    pager->unstarted = pager->unstarted ? pager->unstarted : retirement;
    pager->stale_tables = ~0U;
    allocations_advance(pager);
}

bool pager_is_retiring(const struct pager *pager)
{
    return pager->retiring != NULL;
}

/* They start in order, and the heap takes them back in order, so only the oldest is watched. */
void allocations_advance(struct pager *pager)
{
    /* The host tier may have failed to let go of it. */
    if (pager->retiring != pager->unstarted && host_at(pager, pager->retiring->first)->pooled)
        block_settle(pager, pager->retiring->first);
    for (const struct retirement *next;
         (next = pager->unstarted) && next->after <= pager->ledger->finished;
         pager->unstarted = next->next) {
        for (ferry_block id = next->first; id < next->end; id++) {
            host_at(pager, id)->life = LIFE_FREED;
            block_settle(pager, id);
        }
    }
    for (struct retirement *oldest; (oldest = pager->retiring) && oldest != pager->unstarted;) {
        while (oldest->first < oldest->end && !space_is_allocated(pager->space, oldest->first))
            oldest->first++;
        if (oldest->first < oldest->end)
            return;
        pager->retiring = oldest->next;
        protection_apply(pager->space);
        oldest->done = true;
    }
}

void allocations_finish_free(struct pager *pager, ferry_block id)
{
    upload_cancel(pager, id);
    eviction_release(pager, id);
    /* Whoever came to these addresses next could not be mapped before the plain work ended. */
    if (host_at(pager, id)->pooled && pager->plain.mappings[id] == MAPPING_HOST &&
        ledger_has(pager->ledger, WORK_PLAIN)) {
        block_move(pager, id, STATE_HOST_DEFERRED);
        return;
    }
    if (!space_let_go(pager->space, id))
        return;
    plain_disturb(pager, id);
    bitset_remove(&pager->plain.unready, id);
    shelf_note_free(&pager->plain.shelf, id);
    block_move(pager, id, STATE_FREE);
    policies_notify(pager, &(ferry_event){.kind = FERRY_EVENT_FREE, .block = id});
}
