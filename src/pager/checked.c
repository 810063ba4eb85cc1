/* What happens before a checked launch, and when any work ends. */
#include "pager/entry.h"
#include "pager/policies.h"

/* Launches without a miss after which an oversubscribed program counts as settled. */
#define CALM_LAUNCHES 2

/* ---- Lease tables ---- */

struct lease_terms pager_lease_terms(struct pager *pager, uint32_t table, bool sees_all)
{
    const bool fits = !pager_is_oversubscribed(pager);
    const bool is_stale = pager->stale_tables >> table & 1;
    pager->lease_tables = MAX(pager->lease_tables, table + 1);
    pager->stale_tables &= ~(1U << table);
    pager->stale_tables |= (unsigned)!sees_all << table;
    /* A lease hides its hits, which the eviction policy needs while frames are scarce. */
    return (struct lease_terms){
        FERRY_ORDER_KEPT | (fits ? FERRY_ORDER_LEASABLE : 0),
        !fits && pager->ledger->launches_finished < pager->launch_missed + CALM_LAUNCHES, is_stale};
}

/* ---- Launches ---- */

bool pager_follows_launches(const struct pager *pager)
{
    return pager->policies_prepare || pager->journal->trace;
}

void launch_trace(const struct pager *pager, const struct launch *launch, uint64_t number)
{
    const unsigned flags = launch->info.plain ? TRACE_PLAIN : 0;
    journal_write(pager->journal,
                  (struct trace_record){.kind = TRACE_LAUNCH,
                                        .flags = (uint16_t)flags,
                                        .count = launch->stream,
                                        .launch = (uint32_t)number,
                                        .value = launch->info.identity},
                  launch->name);
    for (size_t index = 0; index < launch->info.allocation_count; index++)
        JOURNAL(pager->journal, TRACE_ARGUMENT, .block = launch->info.allocations[index],
                .flags = flags);
}

size_t pager_take_rewritten(struct pager *pager, ferry_block *blocks, uint32_t *orders, size_t most)
{
    if (!is_idle(pager))
        return 0;
    batch_recover(pager);
    tier_forgive(pager->space);
    /* Warps wait for a refused block again, unless it is unlikely to come. */
    for (ferry_block id = 0; (id = bitset_next(&pager->refused, id)) < pager->refused.capacity;
         id++) {
        const struct block *block = block_at(pager, id);
        if (block->state == STATE_HOST && policies_discourage(pager, id))
            continue;
        bitset_remove(&pager->refused, id);
        if (block->state != STATE_FREE && (block->order & FERRY_ORDER_REMOTE) &&
            !block_is_busy(block) && !space_keeps_on_host(pager->space, id))
            entry_refresh(pager, id);
    }
    size_t count = 0;
    for (; count < most && bitset_take(&pager->rewritten, &blocks[count]); count++)
        orders[count] = block_at(pager, blocks[count])->order;
    return count;
}

void pager_launch(struct pager *pager, const struct launch *launch)
{
    const uint64_t number = pager->ledger->launches;
    if (launch)
        launch_trace(pager, launch, number);
    policies_notify(
        pager,
        &(ferry_event){.kind = FERRY_EVENT_LAUNCH, .block = FERRY_NO_BLOCK, .launch = number});
}

void pager_note_end(struct pager *pager, const struct work *work)
{
    hints_finish_discard(pager, work);
    if (work->kind == WORK_CHECKED)
        JOURNAL(pager->journal, TRACE_LAUNCH_END, .launch = (uint32_t)work->launch);
    if (work->kind != WORK_PLAIN)
        return;
    if (!ledger_has(pager->ledger, WORK_PLAIN))
        JOURNAL(pager->journal, TRACE_LAUNCH_END, .flags = TRACE_PLAIN);
    if (!pager->ledger->reaching_all || work->range_count)
        queue_visit(pager, QUEUE_DEFERRED, block_settle);
}
