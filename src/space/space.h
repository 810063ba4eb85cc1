/*
 * The space: what a process knows of each block, whichever device uses it. That is its allocation,
 * the program's advice, the CPU's access, and where its host frame is. It uses no CUDA, signals,
 * threads or clock. The caller serialises all calls, and ends each series with protection_apply.
 */
#ifndef SPACE_SPACE_H
#define SPACE_SPACE_H

#include "base/arrays.h"
#include "space/advice.h"
#include "space/protection.h"
#include "space/tier.h"
#include "trace/journal.h"

#include <stdatomic.h>

enum life {
    LIFE_NONE,
    LIFE_LIVE,
    LIFE_RETIRING, /* the program has freed it, but earlier work may still use it */
    LIFE_FREED,    /* that work has ended, and the block is giving up its memory */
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

struct space_block {
    ferry_block allocation_first;
    ferry_block allocation_length; /* in the first block only */
    uint32_t holds;
    uint32_t discard_ticket; /* the discard that it awaits, unless written since */
    uint8_t life;
    uint8_t sharing;
    uint8_t content;
    uint8_t cpu_access;   /* 0 or a ferry_access */
    uint8_t cpu_request;  /* likewise: what the CPU is to get once the block is on the host */
    uint8_t read_ahead;   /* how far a sequential reader had sped up on reaching it */
    bool urgent : 1;      /* a thread waits for that request, so do not give up */
    bool unreachable : 1; /* the latest request cannot be met */
    bool pooled : 1;      /* its host frame comes and goes; see tier.h */
    bool has_frame : 1;   /* on a device */
};

/* Blocks that are being allocated. */
struct adoption {
    ferry_block first, end;
    enum sharing sharing;
    bool zeroed;
    bool extends; /* they join the allocation that ends at `first` */
    bool pooled;
    struct mapped_file *file; /* NULL for ordinary memory */
};

/* Freed blocks, on their way back to the heap. */
struct retirement {
    struct retirement *next;
    ferry_block first, end;
    uint64_t after;   /* the number of the last work that may use them */
    atomic_bool done; /* once it is set, the retirement is the heap's again */
};

/* What a device's pager must hear from the host tier, or tell it. */
struct space_listener {
    /* A pooled block's host frame has come, has been written out, or cannot be had for a copy. */
    void (*changed)(void *context, ferry_block id, bool claim_failed);
    /* Whether the device's mapping of the host frame stops the slot from going. */
    bool (*needs_slot)(void *context, ferry_block id, bool if_unused);
    /* The host frame is no longer the memory that it was. */
    void (*lost_slot)(void *context, ferry_block id);
    void *context;
};

struct space {
    size_t block_size;
    uint32_t capacity;
    struct arrays arrays; /* its own, and the tier's */
    struct space_block *blocks;
    ferry_block end;            /* no block from here on has ever been allocated */
    _Atomic uint32_t allocated; /* how many blocks are; it may be read without the lock */
    struct advice_map advice;
    struct protection protection;
    struct tier tier;
    struct space_listener listener;
    struct journal journal;
};

/* On failure, space_destroy is still due. */
int space_init(struct space *space, size_t block_size, uint32_t capacity,
               struct protection_port port);
void space_destroy(struct space *space);

/* The pager calls these three, in the order of a block's life. */
void space_adopt(struct space *space, const struct adoption *adoption);
void space_retire(struct space *space, ferry_block first, ferry_block end);
/* If it returns false, the listener will hear when to try again. */
bool space_let_go(struct space *space, ferry_block id);

/* Makes the live blocks from `first` on the end of the allocation that begins at `start`. */
void space_group(struct space *space, ferry_block start, ferry_block first, ferry_block end);

/* Meets the CPU's request for a block that is on the host, now or when its host frame has come. */
bool space_open(struct space *space, ferry_block id);
void space_refuse(struct space *space, ferry_block id);

/* Adds a hold to each block, unless host memory cannot keep that many. */
bool space_hold(struct space *space, ferry_block first, ferry_block end);
void space_add_hold(struct space *space, ferry_block id);
/* Changes nothing, and returns false, unless every block is held. */
bool space_release(struct space *space, ferry_block first, ferry_block end);

/* Whether the program's advice is that kernels use the block over the link. */
bool space_keeps_on_host(const struct space *space, ferry_block id);

static inline bool space_is_allocated(const struct space *space, ferry_block id)
{
    return id < space->end && space->blocks[id].life != LIFE_NONE;
}

/* Whether any work may still use it. */
static inline bool space_is_usable(const struct space *space, ferry_block id)
{
    return space_is_allocated(space, id) && space->blocks[id].life != LIFE_FREED;
}

/* A block that a shrink has cut off belongs to its allocation until it is freed. */
static inline ferry_block space_allocation_end(const struct space *space, ferry_block id)
{
    const ferry_block first = space->blocks[id].allocation_first;
    return MAX(first + space->blocks[first].allocation_length, id + 1);
}

/* A block acts on the advice of any of its pages. */
static inline struct advice space_advice(const struct space *space, ferry_block id)
{
    const size_t size = space->block_size;
    return space->advice.count ? advice_any(&space->advice, id * size, (id + 1) * size)
                               : (struct advice){0};
}

/* A ferry_file_mode, or 0. */
static inline unsigned space_file_mode(const struct space *space, ferry_block id)
{
    const struct mapped_file *file = space->blocks[id].pooled ? space->tier.blocks[id].file : NULL;
    return file ? file->mode : 0;
}

static inline uint32_t space_slot(const struct space *space, ferry_block id)
{
    return space->blocks[id].pooled ? space->tier.blocks[id].slot : NO_SLOT;
}

static inline void space_note_written(struct space *space, ferry_block id)
{
    space->blocks[id].content = CONTENT_DATA;
    space->blocks[id].discard_ticket = 0;
}

#endif
