#include "space/space.h"

/* Each edge costs a mapping. This leaves the program half of the default vm.max_map_count. */
#define MAX_EDGES 32000
#define SPARE_EDGES 1024

static int protect(const struct space *space, ferry_block first, ferry_block end, unsigned access)
{
    const struct protection_port *port = &space->protection.port;
    return port->protect(port->context, first, end - first, access);
}

static uint32_t edges_around(const struct space *space, ferry_block id)
{
    const struct space_block *block = &space->blocks[id];
    return (block->cpu_access != (id ? block[-1].cpu_access : 0)) +
           (block->cpu_access != (id + 1 < space->end ? block[1].cpu_access : 0));
}

static void record_access(struct space *space, ferry_block id, unsigned access)
{
    space->protection.edges -= edges_around(space, id);
    space->blocks[id].cpu_access = (uint8_t)access;
    space->protection.edges += edges_around(space, id);
}

/* Closing is always safe, and merges mappings when there are too many. */
static bool close_all_but_held(struct space *space)
{
    bool closed = true;
    for (ferry_block first = 0, end; first < space->end; first = end + 1) {
        for (end = first; end < space->end && !space->blocks[end].holds; end++)
            record_access(space, end, 0);
        if (end > first && protect(space, first, end, 0) != 0)
            closed = false;
    }
    return closed;
}

void protection_apply(struct space *space)
{
    struct protection *state = &space->protection;
    if (!state->count && !state->failed)
        return;
    const ferry_block first = state->first;
    const ferry_block end = first + state->count;
    const unsigned access = state->access;
    state->count = 0;
    /* Edges around held blocks cannot be closed away, so there is always room for a few more. */
    const bool has_room = state->edges <= MAX(MAX_EDGES, state->held_edges + SPARE_EDGES);
    if (!state->failed && has_room && !protect(space, first, end, access))
        return;

    state->failed = !close_all_but_held(space);
    state->held_edges = state->edges;
    const bool applied = first < end && protect(space, first, end, access) == 0;
    if (first < end && access && !applied)
        tier_note_failure(space, "mprotect failed; see vm.max_map_count");
    for (ferry_block id = first; id < end; id++) {
        record_access(space, id, applied ? access : 0);
        space->blocks[id].unreachable = access && !applied;
    }
}

void protection_set(struct space *space, ferry_block id, unsigned access)
{
    struct protection *state = &space->protection;
    const bool in_doubt = id >= state->closing_first && id < state->closing_end;
    if (space->blocks[id].cpu_access == access && !in_doubt)
        return;
    if (id != state->first + state->count || access != state->access)
        protection_apply(space);
    if (state->count++ == 0) {
        state->first = id;
        state->access = access;
    }
    record_access(space, id, access);
}

void protection_begin_closing(struct space *space, ferry_block first, ferry_block end)
{
    while (first < end && !space->blocks[first].cpu_access)
        first++;
    for (ferry_block id = first; id < end; id++)
        record_access(space, id, 0);
    space->protection.closing_first = first;
    space->protection.closing_end = end;
}

void protection_end_closing(struct space *space, bool closed)
{
    struct protection *state = &space->protection;
    for (ferry_block id = state->closing_first; !closed && id < state->closing_end; id++)
        protection_set(space, id, space->blocks[id].cpu_access);
    state->closing_first = state->closing_end = 0;
}
