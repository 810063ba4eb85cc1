/*
 * Guesses what a launch uses from where its arguments point. Programs keep many arrays in one
 * allocation, so a pointer's *range* is taken to end where the next pointer in use begins.
 */
#ifndef POLICIES_PLAIN_RANGES_H
#define POLICIES_PLAIN_RANGES_H

#include <ferry/policy.h>

#define MOST_RANGES 64

/* Times count launches, from 1. */
struct range {
    ferry_block first, end;
    uint64_t used_before; /* when a launch last pointed there, or 0 */
};

struct range_block {
    uint64_t pointed_at;
    uint64_t pointed_gap;     /* the longest between two launches that pointed into it */
    uint32_t lowest, highest; /* of the bytes that they pointed at */
    uint64_t highest_at;
    uint64_t used_at; /* as part of any range */
    uint64_t gap;     /* about the longest between its recent uses, or 0 */
};

struct ranges {
    const ferry_pager *pager;
    uint64_t now;
    uint64_t all_used_at; /* the latest launch that may have used anything */
    struct range_block *blocks;
};

/*
 * Notes a launch. Gives the ranges that an earlier launch has pointed at too, shortest first: the
 * end of a new one is not known until the program has gone on to its neighbour.
 */
size_t ranges_note_launch(struct ranges *ranges, const ferry_launch_info *launch,
                          struct range found[MOST_RANGES]);
struct range ranges_note_operand(struct ranges *ranges, const ferry_operand *operand);
/* Ranges are made of whole spans. A block that is in none counts as one. */
struct range ranges_span_around(const struct ranges *ranges, ferry_block block);
/* Whether the block has gone unused since `time`, and for much longer than it usually does. */
bool ranges_is_idle(const struct ranges *ranges, ferry_block block, uint64_t time);

#endif
