/*
 * Work that names its ranges runs while other blocks move. If it breaks its promise it should
 * fault, and not find another block's bytes. So while such work is being admitted, a victim loses
 * its mapping before it loses its frame, and so does any block that has left its frame earlier.
 */
#include "pager/internal.h"

void promises_note_leaving(struct pager *pager, ferry_block id)
{
    if (pager->plain.mappings[id] >= MAPPING_FRAME)
        bitset_add(&pager->plain.leavers, id);
}

bool promises_delay_eviction(const struct pager *pager, ferry_block id)
{
    const uint32_t mapping = pager->plain.mappings[id];
    return pager->plain.admits_promise && block_at(pager, id)->evicting &&
           bitset_has(&pager->plain.leavers, id) &&
           (mapping >= MAPPING_FRAME || mapping == MAPPING_CHANGING);
}

ferry_block promises_next_to_unmap(struct pager *pager, ferry_block from)
{
    struct plain *plain = &pager->plain;
    for (ferry_block id = bitset_next(&plain->leavers, from);
         plain->admits_promise && id < pager->space->end;
         id = bitset_next(&plain->leavers, id + 1)) {
        const struct block *block = block_at(pager, id);
        const uint32_t mapping = plain->mappings[id];
        const bool misleads = mapping >= MAPPING_FRAME && block->state != STATE_FREE &&
                              (block->evicting || block->frame != mapping - MAPPING_FRAME);
        if (misleads && !mapping_awaits_work(pager, id))
            return id;
        if (!misleads && mapping != MAPPING_CHANGING)
            bitset_remove(&plain->leavers, id);
    }
    return FERRY_NO_BLOCK;
}
