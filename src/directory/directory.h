/*
 * The directory: where each block is current, and who may touch it.
 *
 * Invariants, which assertions and tests cite by number:
 *
 *  1. One value. The CPU has access only while kernels are sent to the host frame too, so no
 *     processor can read a copy that another has made stale.
 *  2. No reuse under a reader. A frame is released only when no holder, lease or copy has it.
 *  3. A kernel never needs a CUDA call in order to finish: every state has a place to go.
 *  4. Data lands before access opens. Copies use a second mapping of the host frame.
 *  5. The fault handler is async-signal-safe.
 *  6. Policies only advise.
 *  7. A failed move loses nothing: the source stays current until the destination is.
 *
 * A block's phases, and the files that move it between them:
 *
 *                  REFRESHING
 *                    ^    |  upload.c: only after kernels have used the host frame
 *                    |    v
 *      CPU open -->  ON_HOST ----- upload.c ----> UPLOADING
 *                       ^                             |
 *                       |                             v
 *                   RECALLING <---- recall.c ----> ON_DEVICE
 *
 * A block ON_HOST may keep its frame as a duplicate. Going back is then free of any copy.
 */
#ifndef DIRECTORY_DIRECTORY_H
#define DIRECTORY_DIRECTORY_H

#include "base/util.h"

#include <ferry/policy.h>

#define NO_FRAME UINT32_MAX

enum phase {
    PHASE_ON_HOST,
    PHASE_REFRESHING,
    PHASE_UPLOADING,
    PHASE_ON_DEVICE,
    PHASE_RECALLING,
};

enum sharing {
    SHARING_NONE,
    SHARING_OBJECTS, /* small allocations */
    SHARING_FLAGS,   /* the program's first few tiny ones, which is where its flags will be */
};

enum content {
    CONTENT_UNDEFINED, /* untouched or discarded: not worth a copy */
    CONTENT_ZERO,
    CONTENT_DATA,
};

/* What a block is waiting for. From QUEUE_CONTROL on it is busy, and wishes must wait. */
enum queue_name {
    QUEUE_NONE,
    QUEUE_DUPLICATE,  /* an upload that has its frame, and must not wait behind one that wants it */
    QUEUE_DEMAND,     /* an upload that a kernel is waiting for */
    QUEUE_BACKGROUND, /* any other upload */
    QUEUE_STAGING,    /* an upload's host frame to be loaded */
    QUEUE_UNSTAGED_DEMAND, /* its turn to have that loaded */
    QUEUE_UNSTAGED,
    QUEUE_CONTROL, /* a write or read of its table entry */
    QUEUE_DOWNLOAD_DEMAND,
    QUEUE_DOWNLOAD,
    QUEUE_AWAITS_SLOT,  /* host memory to download into */
    QUEUE_AWAITS_CLAIM, /* its turn to ask for that */
    QUEUE_RETRY,        /* kernels to let go of it */
    QUEUE_LEASED,       /* the launches that leased it to end */
    QUEUE_EXPOSED,      /* plain work to end */
    QUEUE_MAPPING,      /* its host memory to be mapped for plain launches */
    QUEUE_FAILED,       /* the device to fall idle, after a failed transfer */
    QUEUE_BATCH,        /* its batch to complete */
    QUEUE_COUNT,
};

struct block {
    ferry_block previous, next; /* in its queue */
    ferry_block allocation_first;
    ferry_block allocation_length; /* in the first block only; see directory_allocation_end */
    uint32_t frame;
    uint32_t order;          /* the host's copy of the table's word */
    uint32_t holds;          /* by ferry_host_acquire */
    uint32_t discard_ticket; /* the discard that it awaits, unless written since */
    uint32_t cpu_claim;      /* launches up to this one leave it to the CPU */
    uint32_t traffic_start;  /* the table's count when it last came or went */
    uint32_t order_date;     /* if order_is_dated, later launches have seen no earlier order */
    uint64_t until; /* spared from eviction before this time; in QUEUE_LEASED, a launch number */

    uint8_t phase;
    uint8_t content;
    uint8_t sharing;
    uint8_t queue;
    uint8_t step;        /* the step_flags that it waits for in QUEUE_CONTROL */
    uint8_t frame_place; /* FERRY_PLACE_FRAME_A or B: the name of this or the next stay */
    uint8_t attempts;    /* snapshots that found it in use */
    uint8_t lessees;     /* one bit for each lease table that names it */
    uint8_t cpu_access;  /* 0 or a ferry_access */
    uint8_t read_ahead;  /* how far a sequential CPU reader had sped up on reaching it */

    /* Wishes, which scheduler_settle acts on when the block is not busy. */
    uint8_t cpu_wish;    /* 0 or a ferry_access */
    uint8_t device_wish; /* a ferry_cause */
    bool urgent : 1;     /* someone waits for cpu_wish, so do not give up */
    bool evicting : 1;
    bool freed : 1;
    bool owes_answer : 1; /* warps are waiting for a frame, or to hear that none is coming */

    bool allocated : 1;
    bool pooled : 1;        /* its host frame comes and goes; see scheduler/tier.h */
    bool admitted : 1;      /* the eviction policy knows of its frame */
    bool frame_current : 1; /* the frame has the data, unless kernels wrote the host frame since */
    bool unproven : 1;      /* the table says clean, but no copy has made that true yet */
    bool may_be_leased : 1;
    bool order_is_dated : 1;
    bool awaits_use : 1; /* no kernel has reported a hit since its upload */
    bool uploaded_early : 1;
    bool wanted_while_idle : 1; /* a policy asked for it ahead of any launch */
    bool undecided : 1;         /* its miss waits for the placement policy */
    bool unreachable : 1;       /* the CPU's latest wish cannot be met */
};

struct block_queue {
    ferry_block head, tail;
    uint32_t length;
};

struct directory {
    struct block *blocks;
    uint32_t capacity;
    uint32_t end; /* no block from here on has ever been allocated */
    uint32_t allocated;
    struct block_queue queues[QUEUE_COUNT];

    uint32_t frames;
    uint32_t first_pristine; /* frames from here on have never been used, and hold zeros */
    ferry_block *owners;
    /* First in, first out, so that neighbours released together are reused as neighbours. */
    uint32_t *recycled;
    uint32_t recycled_head, recycled_count;
};

int directory_init(struct directory *directory, uint32_t capacity, uint32_t frames);
void directory_destroy(struct directory *directory);

/* Moves a block to the tail of a queue, out of the one it is in. */
void directory_enqueue(struct directory *directory, ferry_block id, enum queue_name queue);

uint32_t directory_free_frames(const struct directory *directory);
/* A frame must be free. Returns whether the block got one that holds zeros. */
bool directory_take_frame(struct directory *directory, ferry_block id);
void directory_release_frame(struct directory *directory, ferry_block id);

/* NULL, or the rule that the directory breaks. Takes time in proportion to the arena in use. */
const char *directory_check(const struct directory *directory);

/* A block that a shrink has cut off belongs to its allocation until it is freed. */
static inline ferry_block directory_allocation_end(const struct directory *directory,
                                                   ferry_block id)
{
    const ferry_block first = directory->blocks[id].allocation_first;
    return MAX(first + directory->blocks[first].allocation_length, id + 1);
}

static inline bool block_is_busy(const struct block *block)
{
    return block->queue >= QUEUE_CONTROL;
}

static inline bool block_is_on_host(const struct block *block)
{
    return block->phase == PHASE_ON_HOST || block->phase == PHASE_REFRESHING;
}

#endif
