/* The host's side of a table entry. include/ferry/detail/table.h has the layout. */
#include "scheduler/internal.h"

#include <assert.h>

void entry_set_order(struct block *block, uint32_t place_and_flags)
{
    const uint32_t frame = block->frame == NO_FRAME ? 0 : block->frame;
    block->order_is_dated = false;
    block->order = (block->order & (FERRY_PARITY | FERRY_ORDER_SERIAL)) | place_and_flags |
                   frame << FERRY_ORDER_FRAME_SHIFT;
}

static uint64_t usage_word(const struct scheduler *s, ferry_block id)
{
    return s->config.usage ? __atomic_load_n(&s->config.usage[id], __ATOMIC_ACQUIRE) : 0;
}

static bool has_usage(const struct scheduler *s, ferry_block id)
{
    const uint64_t word = usage_word(s, id);
    return word &&
           !((word >> FERRY_USAGE_SERIAL_SHIFT ^ block_at(s, id)->order) & FERRY_ORDER_SERIAL);
}

void entry_ask_again(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    /* Coming round to the serial of an old count would bring that back. */
    for (int step = 0; step == 0 || (step == 1 && has_usage(s, id)); step++) {
        const uint32_t serial = (block->order + FERRY_ORDER_SERIAL_ONE) & FERRY_ORDER_SERIAL;
        block->order = (block->order & ~FERRY_ORDER_SERIAL) | serial;
    }
}

void entry_forget_usage(struct scheduler *s, ferry_block id)
{
    if (!has_usage(s, id))
        return;
    entry_ask_again(s, id);
    if (scheduler_is_idle(s))
        entry_rewrite(s, id);
    else
        entry_send(s, id, 0);
}

void entry_send(struct scheduler *s, ferry_block id, unsigned step)
{
    assert(!scheduler_is_idle(s));
    block_at(s, id)->step = (uint8_t)(step | STEP_WRITE_ORDER);
    directory_enqueue(&s->directory, id, QUEUE_CONTROL);
}

void entry_rewrite(struct scheduler *s, ferry_block id)
{
    assert(scheduler_is_idle(s));
    s->config.reports[id] = block_at(s, id)->order & (FERRY_PLACE_MASK | FERRY_PARITY);
    bitset_add(&s->rewritten, id);
}

static uint8_t report(const struct scheduler *s, ferry_block id)
{
    return __atomic_load_n(&s->config.reports[id], __ATOMIC_ACQUIRE);
}

bool entry_reported_dirty(const struct scheduler *s, ferry_block id)
{
    return (report(s, id) ^ block_at(s, id)->order) & FERRY_PARITY;
}

bool entry_reported_dirty_on_host(const struct scheduler *s, ferry_block id)
{
    return entry_reported_dirty(s, id) && (report(s, id) & FERRY_PLACE_MASK) == FERRY_PLACE_HOST;
}

ferry_usage entry_usage(const struct scheduler *s, ferry_block id)
{
    const uint64_t word = usage_word(s, id);
    if (!has_usage(s, id))
        return (ferry_usage){0};
    return (ferry_usage){(uint32_t)(word >> FERRY_USAGE_COUNT_SHIFT) & FERRY_USAGE_COUNT_MASK,
                         (uint32_t)word, word & FERRY_USAGE_WRITTEN};
}

uint64_t entry_traffic(const struct scheduler *s, ferry_block id)
{
    const uint32_t count = __atomic_load_n(&s->config.traffic[id], __ATOMIC_RELAXED);
    /* Copies of the count may arrive out of order. */
    const int32_t units = (int32_t)(count - block_at(s, id)->traffic_start);
    return units > 0 ? (uint64_t)units * FERRY_TRAFFIC_UNIT : 0;
}

void entry_restart_traffic(struct scheduler *s, ferry_block id)
{
    block_at(s, id)->traffic_start = __atomic_load_n(&s->config.traffic[id], __ATOMIC_RELAXED);
}

uint64_t entry_usage_for_trace(const struct scheduler *s, ferry_block id)
{
    const ferry_usage usage = entry_usage(s, id);
    return (uint64_t)usage.accesses << TRACE_USAGE_ACCESSES_SHIFT | usage.touched;
}

void entry_note_written(struct block *block, uint32_t place)
{
    block->content = CONTENT_DATA;
    block->discard_ticket = 0;
    if (place == FERRY_PLACE_HOST)
        block->frame_current = false;
}

void entry_read_report(struct scheduler *s, ferry_block id)
{
    struct block *block = block_at(s, id);
    if (entry_reported_dirty(s, id)) {
        const uint32_t place = report(s, id) & FERRY_PLACE_MASK;
        entry_note_written(block, place);
        block->unproven = place != FERRY_PLACE_HOST;
    }
    /* On the host, all that was in doubt was whether a writer had finished. */
    if (block_is_on_host(block))
        block->unproven = false;
}

void entry_restart_tracking(struct block *block, uint32_t place)
{
    entry_note_written(block, place);
    block->order ^= FERRY_PARITY;
    block->unproven = true;
}
