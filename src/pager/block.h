/*
 * A block's record on one device. It is in one state, which only block_move changes.
 *
 *                          kernels use the host frame
 *
 *   FREE <--> HOST <--> HOST_ORDERING, HOST_DEFERRED, MAPPING
 *             ^  |
 *             |  +---> REFRESHING <--> REFRESH_DELAYED      only if kernels wrote the host frame
 *             |  |          |
 *             |  +---> STAGING <--> QUEUED                  any of these four may return to HOST
 *   ..........|.......................|......................................................
 *             |                       v
 *             |                   UPLOADING                 the block has a frame, and the CPU
 *             |                       |                     has no access
 *             |                       v
 *             +------------------- DEVICE <--> DEVICE_ORDERING, DEVICE_DEFERRED
 *             |                       |               ^
 *             |                       v               | the recall gives up
 *             +---- RECALLING, RECALL_DELAYED, LEASED, AWAITS_SLOT, DOWNLOADING
 *
 * A failed batch leaves its blocks in HOST_FAILED or DEVICE_FAILED until no checked launch runs.
 * A block on the host may keep its frame as a duplicate. Going back is then free of any copy.
 *
 * Invariants, which block_check, assertions and tests cite by number:
 *
 *  1. One value. The CPU has access only while kernels are sent to the host frame too, so no
 *     processor can read a copy that another has made stale.
 *  2. No reuse under a reader. A frame is released only when no kernel, lease or copy has it.
 *  3. A kernel never needs a CUDA call in order to finish: every state has a place to go.
 *  4. Data lands before access opens. Copies use a second mapping of the host frame.
 *  5. The fault handler is async-signal-safe.
 *  6. Policies only advise.
 *  7. A failed move loses nothing: the source stays current until the destination is.
 *  8. No move under plain work. A live block that unfinished plain work may reach stays where its
 *     mapping leads, and keeps that mapping.
 *  9. No free under any work. A block is freed only when all work before its free has ended.
 * 10. No driver call under the runtime's lock.
 */
#ifndef PAGER_BLOCK_H
#define PAGER_BLOCK_H

#include "pager/pager.h"

/* Each says what the block is waiting for. */
enum state {
    STATE_FREE,
    STATE_HOST,            /* nothing */
    STATE_HOST_DEFERRED,   /* plain work to end */
    STATE_STAGING,         /* its pooled host frame, to upload from */
    STATE_QUEUED,          /* a frame, and room on the upload lane */
    STATE_HOST_ORDERING,   /* an order to land */
    STATE_REFRESHING,      /* a snapshot that shows no writer on the host */
    STATE_REFRESH_DELAYED, /* the time to ask for another */
    STATE_MAPPING,         /* the device to map its host frame */
    STATE_HOST_FAILED,     /* checked launches to end */

    STATE_UPLOADING,       /* the copy */
    STATE_DEVICE,          /* nothing */
    STATE_DEVICE_DEFERRED, /* plain work to end, or its mapping to go: see promises.c */
    STATE_DEVICE_ORDERING, /* an order to land */
    STATE_RECALLING,       /* a snapshot that shows no kernel in the frame */
    STATE_RECALL_DELAYED,  /* the time to ask for another */
    STATE_LEASED,          /* the launches that leased it to end */
    STATE_AWAITS_SLOT,     /* host memory to download into */
    STATE_DOWNLOADING,     /* the copy */
    STATE_DEVICE_FAILED,   /* checked launches to end */
    STATE_COUNT,
};

/* The lists in which blocks wait their turn. The state, and how urgent it is, choose the queue. */
enum block_queue {
    QUEUE_NONE,
    QUEUE_UNDER_WAY,  /* a lane or the host tier has it; these are only counted */
    QUEUE_DUPLICATE,  /* uploads that have their frames, and so never wait behind the next two */
    QUEUE_DEMAND,     /* uploads that a kernel is waiting for */
    QUEUE_BACKGROUND, /* other uploads */
    QUEUE_STAGING,    /* uploads that have claimed a slot */
    QUEUE_UNSTAGED_DEMAND, /* uploads that have not */
    QUEUE_UNSTAGED,
    QUEUE_CONTROL,
    QUEUE_DOWNLOAD_DEMAND,
    QUEUE_DOWNLOAD,
    QUEUE_UNCLAIMED, /* downloads that have not claimed a slot */
    QUEUE_DELAYED,
    QUEUE_LEASED,
    QUEUE_DEFERRED,
    QUEUE_FAILED,
    QUEUE_COUNT,
};

struct block {
    uint8_t state;
    uint8_t queue;

    /* What others have asked for, which block_settle acts on. The CPU's request is in the space. */
    uint8_t upload_cause; /* a ferry_cause, or 0 if nobody wants it on the device */
    bool evicting : 1;
    bool owes_answer : 1;  /* warps are waiting for a frame, or to hear that none is coming */
    bool miss_is_open : 1; /* the placement policy has put off its answer */
    bool wanted_ahead : 1; /* a policy asked for it while no launch ran */
    bool is_for_plain : 1; /* its next frame must be one that can be mapped */
    bool comes_back : 1;   /* it is evicted only to get such a frame */

    /* What is known of its copies. */
    bool frame_is_current : 1;  /* unless kernels wrote the host frame since */
    bool frame_is_newer : 1;    /* than the host frame, though the table may say clean */
    bool writer_may_remain : 1; /* in the host frame, though the table may say clean */
    bool may_be_leased : 1;
    bool admitted : 1;       /* the eviction policy knows of its frame */
    bool awaits_use : 1;     /* no kernel has reported a hit since its upload */
    bool uploaded_early : 1; /* it has had its one chance of that */
    bool order_is_dated : 1;
    bool is_spared : 1;
    bool was_input : 1; /* of the latest library call that covered it */

    /* The move that is under way. */
    uint8_t step;     /* the step_flags of its next or latest step */
    uint8_t attempts; /* snapshots that found the block in use */
    uint8_t lessees;  /* one bit for each lease table that names it */

    uint8_t frame_place; /* FERRY_PLACE_FRAME_A or B: the name of this or the next stay */
    uint32_t frame;
    uint32_t order;         /* the host's copy of the table's word */
    uint32_t traffic_start; /* the table's count when it last came or went */
    uint32_t spared_at;     /* if is_spared: when that began, in wrapping nanoseconds */

    /* The low halves of checked launches' numbers. */
    uint32_t cpu_launch;    /* launches up to this one leave it to the CPU */
    uint32_t order_date;    /* if order_is_dated: later ones have seen no earlier order */
    uint32_t lessee_launch; /* in STATE_LEASED: the newest that may remember a lease */
    uint32_t last_launch;   /* once it is not live: the last that may use it */
};

/* Asserts that the diagram has the step. A block that stays in its queue keeps its place there. */
void block_move(struct pager *pager, ferry_block id, enum state state);
/* Takes a block out of its queue, into a batch. The next block_move ends that. */
void block_dispatch(struct pager *pager, ferry_block id, struct batch *batch);
/* Acts on what others have asked for, unless the block is busy. It is called again after that. */
void block_settle(struct pager *pager, ferry_block id);
/* Makes a call for each block that is in the queue now. The call may move that block. */
void queue_visit(struct pager *pager, enum block_queue queue,
                 void (*visit)(struct pager *pager, ferry_block id));
/* NULL, or the invariant that the block breaks. */
const char *block_check(const struct pager *pager, ferry_block id);

static inline bool block_is_on_host(const struct block *block)
{
    return block->state < STATE_UPLOADING;
}

/* Whether it has a frame that kernels are offered, or soon will be. */
static inline bool block_is_resident(const struct block *block)
{
    return block->state >= STATE_UPLOADING && block->state <= STATE_DEVICE_ORDERING;
}

static inline bool block_is_at_rest(const struct block *block)
{
    return block->state == STATE_HOST || block->state == STATE_DEVICE;
}

static inline bool block_is_queued(const struct block *block)
{
    return block->state == STATE_STAGING || block->state == STATE_QUEUED;
}

/* Whether a move is under way, which must end before another begins. */
static inline bool block_is_busy(const struct block *block)
{
    return block->state > STATE_QUEUED && block->state != STATE_DEVICE &&
           block->state != STATE_DEVICE_DEFERRED;
}

#endif
