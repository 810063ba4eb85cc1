/* The host's side of a block's entry in the table. include/ferry/detail/table.h has the layout. */
#ifndef PAGER_ENTRY_H
#define PAGER_ENTRY_H

#include "pager/internal.h"

/* Composes the order, from a place and FERRY_ORDER_* flags. The parity and serial carry over. */
void entry_set_order(struct block *block, uint32_t place_and_flags);
/* Has warps report the block afresh once the next order lands. */
void entry_ask_again(struct pager *pager, ferry_block id);
/* For a new allocation: makes what kernels reported of the last one void. */
void entry_renew(struct pager *pager, ferry_block id);
/* Sends the order, with other step_flags, while kernels may be running. */
void entry_send(struct pager *pager, ferry_block id, enum state state, unsigned step);
/* While idle: makes the entry clean, unused and just as its order says. */
void entry_rewrite(struct pager *pager, ferry_block id);
/* While idle: takes in what kernels reported. entry_rewrite must follow. */
void entry_read_report(struct pager *pager, ferry_block id);
/* While idle: both of those, for a block on the host. */
void entry_refresh(struct pager *pager, ferry_block id);
/* Records a write to the block at `place`, which makes its other copy stale. */
void entry_note_written(struct pager *pager, ferry_block id, uint32_t place);
/* After a snapshot that is dirty and unused: from here on, the table shows any further write. */
void entry_restart_tracking(struct pager *pager, ferry_block id, uint32_t place);

ferry_usage entry_usage(const struct pager *pager, ferry_block id);
uint64_t entry_usage_for_trace(const struct pager *pager, ferry_block id);
uint64_t entry_traffic(const struct pager *pager, ferry_block id);
void entry_restart_traffic(struct pager *pager, ferry_block id);

static inline uint8_t entry_report(const struct pager *pager, ferry_block id)
{
    return __atomic_load_n(&pager->config.reports[id], __ATOMIC_ACQUIRE);
}

/* Exact while idle, and a hint otherwise. */
static inline bool entry_reported_dirty(const struct pager *pager, ferry_block id)
{
    return (entry_report(pager, id) ^ block_at(pager, id)->order) & FERRY_PARITY;
}

static inline bool entry_reported_dirty_on_host(const struct pager *pager, ferry_block id)
{
    return entry_reported_dirty(pager, id) &&
           (entry_report(pager, id) & FERRY_PLACE_MASK) == FERRY_PLACE_HOST;
}

#endif
