/* Closing a block to the CPU takes half as long as copying it, so that is done ahead of uploads. */
#include "pager/internal.h"

#include <string.h>

/* Long enough to be worth a system call, and short enough for a fault to wait behind. */
#define CLOSING_BYTES (4 * MIB)

static bool is_active(const struct sweep *sweep)
{
    return sweep->low > sweep->first || sweep->high < sweep->end;
}

void sweeps_start(struct pager *pager, ferry_block id)
{
    const ferry_block first = host_at(pager, id)->allocation_first;
    struct sweep *vacant = NULL;
    for (struct sweep *sweep = pager->sweeps; sweep < pager->sweeps + SWEEPS; sweep++) {
        if (!is_active(sweep))
            vacant = sweep;
        else if (sweep->first == first)
            return;
    }
    if (vacant)
        *vacant = (struct sweep){first, space_allocation_end(pager->space, id), id, id + 1, false};
}

bool pager_has_sweeps(const struct pager *pager)
{
    for (const struct sweep *sweep = pager->sweeps; sweep < pager->sweeps + SWEEPS; sweep++)
        if (is_active(sweep))
            return true;
    return false;
}

/* With no checked launch to miss on it, a block that is not queued is not going to move. */
static bool stays_put(const struct pager *pager, ferry_block id)
{
    return is_idle(pager) && !block_at(pager, id)->upload_cause;
}

static bool may_close(const struct pager *pager, ferry_block id)
{
    const struct space_block *host = host_at(pager, id);
    return !host->cpu_access ||
           (!stays_put(pager, id) && !host->holds &&
            !cpu_asked_during(pager, id, pager->ledger->launches_finished + 1) &&
            !space_keeps_on_host(pager->space, id));
}

/* The sweep's next stretch is longer the more uploads are waiting. */
static void close_next_stretch(struct pager *pager, struct sweep *sweep)
{
    const size_t least = CLOSING_BYTES / pager->space->block_size;
    const size_t most = clamp(queue_length(pager, QUEUE_DEMAND), least, 8 * least);
    while (sweep->high < sweep->end && stays_put(pager, sweep->high))
        sweep->high++;
    while (sweep->low > sweep->first && stays_put(pager, sweep->low - 1))
        sweep->low--;
    sweep->upward = sweep->high < sweep->end && (!sweep->upward || sweep->low == sweep->first);
    ferry_block first = sweep->upward ? sweep->high : sweep->low;
    ferry_block end = first;
    if (sweep->upward) {
        while (end < sweep->end && end - first < most && may_close(pager, end))
            end++;
        sweep->high = MAX(end, sweep->high + 1);
    } else {
        while (first > sweep->first && end - first < most && may_close(pager, first - 1))
            first--;
        sweep->low = MIN(first, MAX(sweep->low, sweep->first + 1) - 1);
    }
    protection_begin_closing(pager->space, first, end);
}

bool pager_begin_closing(struct pager *pager)
{
    /* After a failure every unlock protects again, which would wait for the closer's own lock. */
    protection_apply(pager->space);
    if (pager->space->protection.failed || (is_idle(pager) && !frames_wanted(pager)))
        memset(pager->sweeps, 0, sizeof pager->sweeps);
    if (!pager_has_sweeps(pager))
        return false;
    while (!is_active(&pager->sweeps[++pager->sweep_turn % SWEEPS]))
        continue;
    close_next_stretch(pager, &pager->sweeps[pager->sweep_turn % SWEEPS]);
    return true;
}
