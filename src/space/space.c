#include "space/space.h"

int space_init(struct space *space, size_t block_size, uint32_t capacity,
               struct protection_port port)
{
    *space =
        (struct space){.block_size = block_size, .capacity = capacity, .protection.port = port};
    space->blocks = arrays_add(&space->arrays, capacity, sizeof *space->blocks);
    return space->arrays.error;
}

void space_destroy(struct space *space)
{
    advice_destroy(&space->advice);
    arrays_free(&space->arrays);
}

/* ---- A block's life ---- */

void space_adopt(struct space *space, const struct adoption *adoption)
{
    const ferry_block first = adoption->first;
    for (ferry_block id = first; id < adoption->end; id++) {
        space->blocks[id] = (struct space_block){
            .life = LIFE_LIVE,
            .sharing = (uint8_t)adoption->sharing,
            .content = adoption->zeroed ? CONTENT_ZERO : CONTENT_UNDEFINED,
            .pooled = adoption->pooled,
        };
        tier_adopt(space, id, adoption->file);
    }
    space_group(space, first, first, adoption->end);
    space->allocated += adoption->end - first;
    space->end = MAX(space->end, adoption->end);
    JOURNAL(&space->journal, TRACE_ALLOCATE, .block = first, .count = adoption->end - first,
            .flags = (adoption->sharing ? TRACE_SHARED : 0) |
                     (adoption->extends ? TRACE_RESIZE : 0) | (adoption->file ? TRACE_MAPPED : 0));
}

void space_group(struct space *space, ferry_block start, ferry_block first, ferry_block end)
{
    for (ferry_block id = first; id < end; id++)
        space->blocks[id].allocation_first = start;
    space->blocks[start].allocation_length = end - start;
}

void space_retire(struct space *space, ferry_block first, ferry_block end)
{
    const ferry_block start = space->blocks[first].allocation_first;
    if (start < first)
        space->blocks[start].allocation_length = first - start;
    for (ferry_block id = first; id < end; id++)
        space->blocks[id].life = LIFE_RETIRING;
    (void)advice_set(&space->advice, first * space->block_size, end * space->block_size,
                     ADVICE_FIELDS, 0);
    JOURNAL(&space->journal, TRACE_FREE, .block = first, .count = end - first,
            .flags = start < first ? TRACE_RESIZE : 0);
}

bool space_let_go(struct space *space, ferry_block id)
{
    struct space_block *block = &space->blocks[id];
    if (block->pooled && !tier_let_go(space, id))
        return false;
    protection_set(space, id, 0);
    block->life = LIFE_NONE;
    block->holds = 0;
    block->cpu_request = 0;
    space->allocated--;
    return true;
}

/* ---- The CPU ---- */

bool space_open(struct space *space, ferry_block id)
{
    struct space_block *block = &space->blocks[id];
    if (block->pooled && !tier_open_to_cpu(space, id))
        return false;
    protection_set(space, id, MAX(block->cpu_access, block->cpu_request));
    block->cpu_request = 0;
    block->urgent = false;
    return true;
}

void space_refuse(struct space *space, ferry_block id)
{
    struct space_block *block = &space->blocks[id];
    block->unreachable = block->urgent;
    block->cpu_request = 0;
    block->urgent = false;
}

void space_add_hold(struct space *space, ferry_block id)
{
    struct space_block *block = &space->blocks[id];
    space->tier.held += block->holds++ == 0 && block->pooled;
    block->unreachable = false;
}

bool space_hold(struct space *space, ferry_block first, ferry_block end)
{
    uint32_t more = 0;
    for (ferry_block id = first; id < end; id++)
        more += space->blocks[id].pooled && !space->blocks[id].holds;
    if (more && space->tier.held + more > tier_hold_limit(space))
        return false;
    for (ferry_block id = first; id < end; id++)
        space_add_hold(space, id);
    return true;
}

bool space_release(struct space *space, ferry_block first, ferry_block end)
{
    for (ferry_block id = first; id < end; id++)
        if (!space->blocks[id].holds)
            return false;
    for (ferry_block id = first; id < end; id++) {
        struct space_block *block = &space->blocks[id];
        space->tier.held -= --block->holds == 0 && block->pooled;
        block->unreachable = false;
    }
    return true;
}

/* ---- Advice ---- */

bool space_keeps_on_host(const struct space *space, ferry_block id)
{
    const struct advice advice = space_advice(space, id);
    if (advice.field[ADVICE_READ_MOSTLY])
        return false;
    if (advice.field[ADVICE_PREFERRED])
        return advice.field[ADVICE_PREFERRED] == ADVICE_CPU;
    return advice.field[ADVICE_ACCESSED_BY_DEVICE] && space->blocks[id].content == CONTENT_DATA;
}
