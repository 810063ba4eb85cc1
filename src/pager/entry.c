#include "pager/entry.h"

void entry_set_order(struct block *block, uint32_t place_and_flags)
{
    /* Kernels count from the decoy, which comes before the first frame. */
    const uint32_t frame = block->frame == NO_FRAME ? 0 : block->frame + 1;
    block->order_is_dated = false;
    block->order = (block->order & (FERRY_PARITY | FERRY_ORDER_SERIAL)) | place_and_flags |
                   frame << FERRY_ORDER_FRAME_SHIFT;
}

/* 0 unless kernels have counted something under the present order. */
static uint64_t usage_word(const struct pager *pager, ferry_block id)
{
    if (!pager->config.usage)
        return 0;
    const uint64_t word = __atomic_load_n(&pager->config.usage[id], __ATOMIC_ACQUIRE);
    const uint64_t changes = word >> FERRY_USAGE_SERIAL_SHIFT ^ block_at(pager, id)->order;
    return changes & FERRY_ORDER_SERIAL ? 0 : word;
}

void entry_ask_again(struct pager *pager, ferry_block id)
{
    struct block *block = block_at(pager, id);
    /* Coming round to the serial of an old count would bring that back. */
    for (int step = 0; step == 0 || (step == 1 && usage_word(pager, id)); step++) {
        const uint32_t serial = (block->order + FERRY_ORDER_SERIAL_ONE) & FERRY_ORDER_SERIAL;
        block->order = (block->order & ~FERRY_ORDER_SERIAL) | serial;
    }
}

void entry_renew(struct pager *pager, ferry_block id)
{
    const bool has_usage = usage_word(pager, id);
    if (has_usage)
        entry_ask_again(pager, id);
    if (is_idle(pager) && (has_usage || entry_reported_dirty(pager, id)))
        entry_rewrite(pager, id);
    else if (has_usage)
        entry_send(pager, id, STATE_HOST_ORDERING, 0);
    entry_restart_traffic(pager, id);
    if (block_at(pager, id)->order & FERRY_ORDER_REMOTE)
        bitset_add(&pager->refused, id);
}

void entry_send(struct pager *pager, ferry_block id, enum state state, unsigned step)
{
    assert(!is_idle(pager));
    block_at(pager, id)->step = (uint8_t)(step | STEP_WRITE_ORDER);
    block_move(pager, id, state);
}

void entry_rewrite(struct pager *pager, ferry_block id)
{
    assert(is_idle(pager) || pager->config.orders);
    pager->config.reports[id] = block_at(pager, id)->order & (FERRY_PLACE_MASK | FERRY_PARITY);
    if (pager->config.orders)
        pager->config.orders[id] = block_at(pager, id)->order;
    else
        bitset_add(&pager->rewritten, id);
}

/* ---- Writes ---- */

void entry_note_written(struct pager *pager, ferry_block id, uint32_t place)
{
    struct block *block = block_at(pager, id);
    space_note_written(pager->space, id);
    block->frame_is_newer = place != FERRY_PLACE_HOST && !block_is_on_host(block);
    block->frame_is_current &= place != FERRY_PLACE_HOST;
}

void entry_read_report(struct pager *pager, ferry_block id)
{
    if (entry_reported_dirty(pager, id))
        entry_note_written(pager, id, entry_report(pager, id) & FERRY_PLACE_MASK);
    block_at(pager, id)->writer_may_remain = false;
}

void entry_refresh(struct pager *pager, ferry_block id)
{
    entry_read_report(pager, id);
    entry_set_order(block_at(pager, id), FERRY_PLACE_HOST);
    entry_rewrite(pager, id);
}

void entry_restart_tracking(struct pager *pager, ferry_block id, uint32_t place)
{
    entry_note_written(pager, id, place);
    block_at(pager, id)->order ^= FERRY_PARITY;
    block_at(pager, id)->writer_may_remain = place == FERRY_PLACE_HOST;
}

/* ---- Counts ---- */

ferry_usage entry_usage(const struct pager *pager, ferry_block id)
{
    const uint64_t word = usage_word(pager, id);
    return (ferry_usage){(uint32_t)(word >> FERRY_USAGE_COUNT_SHIFT) & FERRY_USAGE_COUNT_MASK,
                         (uint32_t)word, word & FERRY_USAGE_WRITTEN};
}

uint64_t entry_usage_for_trace(const struct pager *pager, ferry_block id)
{
    const ferry_usage usage = entry_usage(pager, id);
    return (uint64_t)usage.accesses << TRACE_USAGE_ACCESSES_SHIFT | usage.touched;
}

uint64_t entry_traffic(const struct pager *pager, ferry_block id)
{
    const uint32_t count = __atomic_load_n(&pager->config.traffic[id], __ATOMIC_RELAXED);
    /* Copies of the count may arrive out of order. */
    const int32_t units = (int32_t)(count - block_at(pager, id)->traffic_start);
    return units > 0 ? (uint64_t)units * FERRY_TRAFFIC_UNIT : 0;
}

void entry_restart_traffic(struct pager *pager, ferry_block id)
{
    block_at(pager, id)->traffic_start =
        __atomic_load_n(&pager->config.traffic[id], __ATOMIC_RELAXED);
}
