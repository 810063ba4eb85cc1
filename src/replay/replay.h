/* One run of the pager over a source. */
#ifndef REPLAY_REPLAY_H
#define REPLAY_REPLAY_H

#include "replay/source.h"

/* The eviction policy may be belady_policy. There is no placement policy, so misses migrate. */
int replay_run(struct source *source, uint32_t frames, const struct policy_choice *evict,
               const struct policy_choice *prefetch, struct device_counts *counts);

#endif
