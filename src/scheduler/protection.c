/* The CPU's access to blocks. Changes to neighbours are gathered into one call. */
#include "scheduler/internal.h"

#include <string.h>

/* Each edge costs a mapping. This leaves the program half of the default vm.max_map_count. */
#define MAX_EDGES 32000
#define SPARE_EDGES 1024

/* Long enough to be worth a system call, and short enough for a fault to wait behind. */
#define CLOSING_BYTES (4 * MIB)

static int protect(const struct scheduler *s, ferry_block first, ferry_block end, unsigned access)
{
    return s->config.protect(s->config.context, first, end - first, access);
}

static uint32_t edges_around(const struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    return (block->cpu_access != (id ? block[-1].cpu_access : 0)) +
           (block->cpu_access != (id + 1 < s->directory.end ? block[1].cpu_access : 0));
}

static void record_access(struct scheduler *s, ferry_block id, unsigned access)
{
    s->protection_edges -= edges_around(s, id);
    block_at(s, id)->cpu_access = (uint8_t)access;
    s->protection_edges += edges_around(s, id);
}

/* Closing is always safe, and merges mappings when there are too many. */
static bool close_all_but_held(struct scheduler *s)
{
    bool closed = true;
    for (ferry_block first = 0, end; first < s->directory.end; first = end + 1) {
        for (end = first; end < s->directory.end && !block_at(s, end)->holds; end++)
            record_access(s, end, 0);
        if (end > first && protect(s, first, end, 0) != 0)
            closed = false;
    }
    return closed;
}

void scheduler_apply_protections(struct scheduler *s)
{
    const ferry_block first = s->protection.first;
    const ferry_block end = first + s->protection.count;
    const unsigned access = s->protection.access;
    s->protection.count = 0;
    /* Edges around held blocks cannot be closed away, so there is always room for a few more. */
    const bool has_room = s->protection_edges <= MAX(MAX_EDGES, s->held_edges + SPARE_EDGES);
    if (!s->protection_failed && (first == end || (has_room && !protect(s, first, end, access))))
        return;

    s->protection_failed = !close_all_but_held(s);
    s->held_edges = s->protection_edges;
    const bool applied = first < end && protect(s, first, end, access) == 0;
    if (first < end && access && !applied)
        tier_note_failure(s, "mprotect failed; see vm.max_map_count");
    for (ferry_block id = first; id < end; id++) {
        record_access(s, id, applied ? access : 0);
        block_at(s, id)->unreachable = access && !applied;
    }
}

void protection_set(struct scheduler *s, ferry_block id, unsigned access)
{
    const bool in_doubt = id >= s->closing_first && id < s->closing_end;
    if (block_at(s, id)->cpu_access == access && !in_doubt)
        return;
    if (id != s->protection.first + s->protection.count || access != s->protection.access)
        scheduler_apply_protections(s);
    if (s->protection.count++ == 0) {
        s->protection.first = id;
        s->protection.access = access;
    }
    record_access(s, id, access);
}

/* ---- Closing ahead ---- */

static bool is_active(const struct sweep *sweep)
{
    return sweep->low > sweep->first || sweep->high < sweep->end;
}

void protection_sweep_from(struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    struct sweep *vacant = NULL;
    for (struct sweep *sweep = s->sweeps; sweep < s->sweeps + SWEEPS; sweep++) {
        if (!is_active(sweep))
            vacant = sweep;
        else if (sweep->first == block->allocation_first)
            return;
    }
    if (vacant)
        *vacant = (struct sweep){block->allocation_first,
                                 directory_allocation_end(&s->directory, id), id, id + 1, false};
}

bool scheduler_has_sweeps(const struct scheduler *s)
{
    for (const struct sweep *sweep = s->sweeps; sweep < s->sweeps + SWEEPS; sweep++)
        if (is_active(sweep))
            return true;
    return false;
}

static bool may_close(const struct scheduler *s, ferry_block id)
{
    const struct block *block = block_at(s, id);
    return !block->cpu_access ||
           (!block->holds && !is_claimed_during(s, id, s->launches_finished + 1) &&
            !advice_keeps_on_host(s, id));
}

/* The sweep's next stretch, which is longer the more uploads are waiting. */
static void advance_sweep(const struct scheduler *s, struct sweep *sweep, ferry_block *first,
                          ferry_block *end)
{
    const size_t least = CLOSING_BYTES / s->config.block_size;
    const size_t most = clamp(queue_length(s, QUEUE_DEMAND), least, 8 * least);
    sweep->upward = sweep->high < sweep->end && (!sweep->upward || sweep->low == sweep->first);
    *first = *end = sweep->upward ? sweep->high : sweep->low;
    if (sweep->upward) {
        while (*end < sweep->end && *end - *first < most && may_close(s, *end))
            ++*end;
        sweep->high = MAX(*end, sweep->high + 1);
    } else {
        while (*first > sweep->first && *end - *first < most && may_close(s, *first - 1))
            --*first;
        sweep->low = MIN(*first, sweep->low - 1);
    }
}

bool scheduler_begin_closing(struct scheduler *s)
{
    /* After a failure every unlock protects again, which would wait for the closer's own lock. */
    scheduler_apply_protections(s);
    if (s->protection_failed || (scheduler_is_idle(s) && !frames_wanted(s)))
        memset(s->sweeps, 0, sizeof s->sweeps);
    if (!scheduler_has_sweeps(s))
        return false;
    while (!is_active(&s->sweeps[++s->sweep_turn % SWEEPS]))
        continue;

    ferry_block first;
    ferry_block end;
    advance_sweep(s, &s->sweeps[s->sweep_turn % SWEEPS], &first, &end);
    while (first < end && !block_at(s, first)->cpu_access)
        first++;
    for (ferry_block id = first; id < end; id++)
        record_access(s, id, 0);
    s->closing_first = first;
    s->closing_end = end;
    return true;
}

void scheduler_end_closing(struct scheduler *s, bool closed)
{
    for (ferry_block id = s->closing_first; !closed && id < s->closing_end; id++)
        protection_set(s, id, block_at(s, id)->cpu_access);
    s->closing_first = s->closing_end = 0;
}
