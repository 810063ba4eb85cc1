/*
 * One member's own decisions: whether it is busy, when its turn is over, and how long it waits for
 * memory. Like the rules, it uses no threads, clock or system calls. Each step is member_decide,
 * then a change of the stake towards the goal, and then member_settle.
 */
#ifndef SHARE_MEMBER_H
#define SHARE_MEMBER_H

#include "share/rules.h"

/* What a process sees of itself. */
struct sighting {
    size_t wanted;
    size_t held;
    uint64_t work_begun, work_finished; /* running totals */
    bool has_work;                      /* unfinished, or waiting to begin */
    bool is_uploading;
    size_t allocated, resident;
    uint64_t bytes_to_device, bytes_to_host;
};

struct verdict {
    size_t ceiling; /* the device memory to plan with, which may not all have come yet */
    bool may_launch;
    uint64_t nap; /* until the next step, if nothing happens */
};

/* Work finished, while the member's memory stays the same. */
struct meter {
    uint64_t since; /* the first time that any finished, or 0 */
    uint64_t first, latest;
};

/* It starts as zeros, with the card's name. */
struct member {
    struct card card;
    struct allotment allotment;
    unsigned contenders;
    size_t goal, stake, ceiling;
    size_t room_seen; /* the latest reading of the device */

    uint64_t work_begun;
    uint64_t resumed_at, last_pause;
    uint64_t longest_pause; /* that does not make it idle */

    uint64_t turn_since; /* 0 until it has its turn, and the memory for it */
    uint64_t ran_at;     /* the last time that it was not waiting for a turn */
    uint64_t asked_at;   /* when it began to wait for that memory, or 0 */
    uint64_t handover;   /* how long that took */
    uint64_t earlier_handover;

    uint64_t moved_at;    /* when the stake last met the goal, or got nearer */
    size_t most_resident; /* in this turn */
    uint64_t grew_at;     /* when that last rose, or nothing was being uploaded */
    struct meter meter;
};

/* Sets the card's capacity from the budget's size, the device's free memory and others' cards. */
void member_measure_room(struct member *member, const struct board *board, size_t size,
                         size_t free_bytes);
/* Puts the member at its place on the board, and returns the goal for its stake. */
size_t member_decide(struct member *member, struct board *board, unsigned self,
                     const struct sighting *sighting, uint64_t now);
struct verdict member_settle(struct member *member, size_t stake, uint64_t now);

#endif
