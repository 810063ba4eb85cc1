#include "heap/reservation.h"

#include "base/error.h"
#include "heap/run.h"

#include <stdlib.h>

/*
 * The reservation's own run ends with one more block, and owns only that. The block keeps its runs
 * from joining those of the next reservation.
 */
ferry_block reservation_create(struct heap *heap, size_t count, size_t alignment)
{
    if (count >= heap->gaps.capacity)
        return NO_GAP;
    const uint32_t length = (uint32_t)count + 1;
    struct run *run = malloc(sizeof *run);
    heap->gaps.allowance += length;
    const ferry_block first = run ? gaps_take(&heap->gaps, length, alignment, 0) : NO_GAP;
    if (first == NO_GAP) {
        heap->gaps.allowance -= length;
        free(run);
        return NO_GAP;
    }
    const ferry_block end = first + length;
    *run = (struct run){.first = first, .end = end, .limit = end, .freed = true};
    heap->bookkeeping_bytes += sizeof *run;
    run_own(heap, end - 1, end, run);
    run_vacate(heap, first, end);
    heap->has_reserved = true;
    heap->top = MAX(heap->top, end);
    return first;
}

void reservation_destroy(struct heap *heap, ferry_block end)
{
    struct run *run = heap->owners[end];
    heap->gaps.allowance -= run->end - run->first;
    run_destroy(heap, run);
}

bool reservation_is_empty(const struct heap *heap, ferry_block first, ferry_block end)
{
    return bitset_next_absent(&heap->vacant, first) >= end;
}

static struct run *committed_at(const struct heap *heap, ferry_block id)
{
    struct run *run = heap->owners[id];
    return run && run->is_committed && !run->freed ? run : NULL;
}

static struct run *new_run(struct heap *heap, ferry_block first)
{
    struct run *run = malloc(sizeof *run);
    if (run) {
        *run = (struct run){.first = first, .end = first, .is_committed = true};
        heap->bookkeeping_bytes += sizeof *run;
    }
    return run;
}

static void end_at(struct heap *heap, struct run *run, ferry_block end)
{
    run_own(heap, run->end, end, run);
    run->end = run->limit = end;
    run->size = (end - run->first) * heap->block_size;
}

int reservation_commit(struct heap *heap, ferry_block first, ferry_block end)
{
    struct run *before = first ? committed_at(heap, first - 1) : NULL;
    struct run *after = committed_at(heap, end);
    struct run *run = before ? before : new_run(heap, first);
    if (!run)
        return error_no_memory();
    end_at(heap, run, after ? after->end : end);
    heap->port.adopt(heap->port.context,
                     (struct adoption){.first = first, .end = end, .extends = before});
    if (after) {
        heap->port.regroup(heap->port.context, run->first, run->end);
        heap->bookkeeping_bytes -= sizeof *after;
        free(after);
    }
    return 0;
}

/* Makes a run start at the block. Returns it, or NULL for lack of memory. */
static struct run *split_at(struct heap *heap, ferry_block id)
{
    struct run *run = heap->owners[id];
    struct run *rest = run->first < id ? new_run(heap, id) : run;
    if (!rest || rest == run)
        return rest;
    end_at(heap, rest, run->end);
    end_at(heap, run, id);
    heap->port.regroup(heap->port.context, run->first, run->end);
    heap->port.regroup(heap->port.context, rest->first, rest->end);
    return rest;
}

int reservation_decommit(struct heap *heap, ferry_block first, ferry_block end)
{
    const bool ends_run = heap->owners[first]->end == end || split_at(heap, end);
    struct run *run = ends_run ? split_at(heap, first) : NULL;
    if (!run)
        return error_no_memory();
    run_retire(heap, run);
    return 0;
}
