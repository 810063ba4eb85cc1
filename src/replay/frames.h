/* The simulator's lower half: its frames, and what policies see of them. */
#ifndef REPLAY_FRAMES_H
#define REPLAY_FRAMES_H

#include "replay/simulator.h"

static inline const ferry_policy *policy_of(const struct simulator *sim, int kind)
{
    return sim->config.policies[kind].policy;
}

void frames_init_pager(struct simulator *sim);
bool frames_is_allocated(const struct simulator *sim, ferry_block id);
/* The launch that is running, or else the next one. */
uint64_t frames_launch(const struct simulator *sim);
void frames_notify(struct simulator *sim, ferry_event event);

/* Whether a placement policy's final answer means that the block migrates. */
bool frames_lets_in(struct simulator *sim, ferry_block id, ferry_placement placement);
/* Evicts if need be. Returns false if no frame can be had. */
bool frames_admit(struct simulator *sim, ferry_block id, ferry_cause cause);
void frames_write_back(struct simulator *sim, ferry_block id);
void frames_release(struct simulator *sim, ferry_block id, ferry_cause cause);
/* Does what policies have asked for: evictions, fetches, and frames to keep free. */
void frames_settle(struct simulator *sim);

#endif
