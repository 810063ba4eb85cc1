/*
 * Frames cannot leave before the work that is queued on them has ended, and a program may queue
 * seconds of it in a moment. So a member's launches go in groups that take about 50 ms, and each
 * group waits for the last but one. The device never runs dry. No threads or clock are used here.
 */
#ifndef SHARE_PACE_H
#define SHARE_PACE_H

#include "base/util.h"

/* A wait this long may be for a kernel that spins until the program has launched more. */
#define PACE_LONGEST_WAIT_NS SECOND

/* It starts as zeros. Work is known by its number in the ledger. */
struct pace {
    uint64_t group_length;
    uint64_t awaited; /* before the next group: the last work ahead of the present one */
    uint64_t began_at;
    uint64_t rests_until, stuck_at;
};

/* What must have finished before the next group begins. */
uint64_t pace_awaited(const struct pace *pace, uint64_t finished, uint64_t now);
/* Begins it, whether or not that has. Returns the number of the group's last work. */
uint64_t pace_begin_group(struct pace *pace, uint64_t begun, uint64_t finished, uint64_t now);
/* Launches may be about to get much slower. */
void pace_slow_down(struct pace *pace);

#endif
