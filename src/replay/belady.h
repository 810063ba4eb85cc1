/*
 * Belady's optimum: evict the block that is needed furthest ahead. A block's fates are its
 * accesses, and the writes and allocations that start it afresh. The policy is told of them all
 * twice: once to look ahead, and again as they are replayed.
 */
#ifndef REPLAY_BELADY_H
#define REPLAY_BELADY_H

#include <ferry/policy.h>

/* The policy's state. */
struct belady;

extern const ferry_policy belady_policy;

int belady_start_looking(struct belady *belady, uint64_t fates);
void belady_stop_looking(struct belady *belady);
/* Does nothing for NULL. */
void belady_meet_fate(struct belady *belady, ferry_block id, bool is_access);

#endif
