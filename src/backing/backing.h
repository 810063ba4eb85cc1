/*
 * Which frames have device memory behind them, and which of those are free. Memory comes from the
 * driver in chunks, and goes back in chunks. A small chunk is one granule, the least that the
 * driver gives. A large one is a group of 16, and takes no longer to make or to map.
 *
 *     bare --> being made --> open --> shut --> being given back --> bare
 *
 * A shut chunk hands out no frame, and goes back as soon as it is empty. Like the pager, this code
 * makes no driver call: it says which step is next, and hears when that has ended.
 */
#ifndef BACKING_BACKING_H
#define BACKING_BACKING_H

#include "base/arrays.h"

#define NO_FRAME UINT32_MAX
#define GROUP_GRANULES 16
#define SMALL_CHUNKS_AHEAD 4
/* A chunk goes back after one to two of these periods without use. */
#define BACKING_REVIEW_NS (500 * MILLISECOND)

enum chunk_size {
    CHUNK_SMALL,
    CHUNK_LARGE,
    CHUNK_SIZES,
};

/* The masks have a bit for each granule. */
struct group {
    uint16_t backed, shut, used;
    bool is_large;
    uint8_t users[GROUP_GRANULES];
};

/* Counts are of frames. */
struct backing {
    bool is_fixed; /* every frame has memory from the start, and keeps it */
    uint32_t granule;
    uint32_t count;     /* the ceiling */
    uint32_t allowance; /* nothing is made that would bring `held` above this */
    uint32_t held;      /* from before a chunk is made until after it has gone back */

    struct group *groups;
    uint32_t group_count;
    struct bitset taken;
    struct bitset zeroed;  /* only if fixed: to clear a new chunk could mean waiting for a kernel */
    struct bitset surplus; /* taken, and past the ceiling or in a shut chunk */
    struct bitset free[CHUNK_SIZES];
    struct bitset empty; /* the groups that are an open, large chunk with no frame taken */

    /* What the latest block to ask would have liked. More of that is made ahead of need. */
    enum chunk_size favoured;
    bool is_in_demand, is_lacking;

    bool is_busy;     /* a step is under way */
    bool has_leavers; /* a shut chunk may be empty */
    bool has_failed;  /* so nothing is due until a frame is asked for, or the next review */
    bool has_spares;  /* an open chunk may be empty */
    uint64_t review_at;
    uint32_t least_free; /* since the last review */
};

/* Makes, or gives back, the chunks of neighbouring frames in one group. */
struct backing_step {
    uint32_t first, count;
    bool is_large, gives_back;
};

/* In blocks. */
struct demand {
    uint32_t allocated, queued;
};

/* A `granule` of 0 frames makes it fixed. Its sets go when `arrays` does. */
void backing_init(struct backing *backing, struct arrays *arrays, uint32_t granule,
                  uint32_t most_frames);
void backing_destroy(struct backing *backing);
/* Must succeed before the ceiling is raised to `count`. */
int backing_reserve(struct backing *backing, uint32_t count);
void backing_set_ceiling(struct backing *backing, uint32_t count);

/* ---- Frames ---- */

/* These two give NO_FRAME if there is none. */
uint32_t backing_first_free(const struct backing *backing, enum chunk_size size);
uint32_t backing_first_of_empty_chunk(const struct backing *backing);
bool backing_is_free(const struct backing *backing, uint32_t frame);
bool backing_is_large(const struct backing *backing, uint32_t frame);
/* Returns whether the frame holds zeros. */
bool backing_take(struct backing *backing, uint32_t frame);
void backing_release(struct backing *backing, uint32_t frame);

/*
 * Returns whether a chunk of that size is coming. If `may_reshape`, empty chunks of the other size
 * give way to it.
 */
bool backing_ask(struct backing *backing, enum chunk_size size, bool may_reshape);
/* Shuts the large chunk around a frame. */
void backing_shut(struct backing *backing, uint32_t frame);

/* ---- Steps, one at a time ---- */

/* Whether backing_next_step has anything to do before `review_at`. */
bool backing_is_due(const struct backing *backing, struct demand demand);
bool backing_next_step(struct backing *backing, struct demand demand, uint64_t now,
                       struct backing_step *step);
void backing_finish_step(struct backing *backing, const struct backing_step *step, bool is_done);

static inline uint32_t backing_free_count(const struct backing *backing)
{
    return backing->free[CHUNK_SMALL].count + backing->free[CHUNK_LARGE].count;
}

#endif
