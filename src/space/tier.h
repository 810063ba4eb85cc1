/*
 * The host tier. An ordinary block's host frame is always there, at the block's own offset. A
 * pooled block borrows a slot of a pinned pool while anyone uses its host frame, and otherwise
 * lives at its home: the spill file, unpinned memory or a mapped file. The residency protocol above
 * does not know the difference.
 *
 *     ABSENT --> WANTED --> LOADING --> PRESENT --> LEAVING --> ABSENT
 *                   |                    ^   ^         |
 *                   +------> BLANK ------+   +---------+  the write failed, or it is wanted again
 *
 * Copies over the link may be stuck for as long as a kernel runs, so each direction may claim only
 * a share of the slots, and so may holds. The rest can always be had for kernels (invariant 3).
 */
#ifndef SPACE_TIER_H
#define SPACE_TIER_H

#include "base/bitset.h"
#include "evict/list.h"
#include "store/queue.h"

#include <ferry/detail/table.h>

#include <stdatomic.h>

#define NO_SLOT UINT32_MAX
#define MIN_SLOTS 16

struct space;

enum slot_state {
    SLOT_ABSENT,
    SLOT_WANTED,
    SLOT_LOADING,
    SLOT_BLANK, /* it has a slot for a download to fill */
    SLOT_PRESENT,
    SLOT_LEAVING,
};

/* Where a block's bytes are when it has no slot. */
enum home {
    HOME_NONE, /* it has never been written out */
    HOME_SPILL,
    HOME_FILE,
};

enum claim {
    CLAIM_NONE,
    CLAIM_UPLOAD,
    CLAIM_DOWNLOAD,
    CLAIMS,
};

struct mapped_file {
    struct store_file *file;
    uint64_t length;
    ferry_file_mode mode;
    ferry_block first, end;
    bool loss_reported; /* guarded by the heap's lock */
};

struct tier_block {
    struct mapped_file *file; /* or NULL */
    uint64_t kept_until;      /* it keeps its slot at least this long */
    uint32_t slot;
    uint8_t state;
    uint8_t home;
    uint8_t claim;
    bool dirty : 1; /* besides this, kernels have their own flag in the window */
    bool writing : 1;
    bool write_failed : 1;
    bool flush_requested : 1;
    bool only_flushing : 1; /* it is leaving only to be written, and keeps its slot */
    bool kernel_waits : 1;
    bool cpu_waits : 1;
    bool claim_is_urgent : 1;
};

struct tier {
    struct tier_block *blocks; /* NULL until there is a pool */
    struct store *store;
    struct ferry_window window;
    struct bitset file_blocks; /* guarded by the heap's lock instead; see runtime/pool.h */
    uint32_t pooled_blocks;
    atomic_bool takes_all; /* otherwise only mapped files are pooled */
    const char *bound;     /* what limits the slots, for messages; the runtime sets it */

    uint32_t slots;  /* the most that there will be */
    uint32_t usable; /* those that are pinned so far */
    uint32_t share;  /* what one direction of the link may claim */
    struct bitset free;
    struct bitset mapped; /* blocks whose addresses lead to their slots, for the CPU */
    uint32_t free_hand, mapped_hand;

    struct list wanted, present;
    uint32_t claims[CLAIMS];
    uint32_t held;                  /* blocks under ferry_host_acquire */
    uint32_t moving;                /* reads and writes in flight */
    uint32_t leaving;               /* the writes that will free a slot */
    struct store_request *requests; /* one for each slot */
    struct request_list planned;    /* those that tier_plan is to submit */

    uint64_t starved_since, refused_at;
    const char *obstacle; /* what has failed to free a slot since it began to starve, or NULL */
    struct bitset lost;
    uint32_t failures;
    char write_failure[ERROR_MESSAGE_SIZE];
    /* Why a block could last not be had. A failed batch clears it, being the newer cause. */
    char failure[2 * ERROR_MESSAGE_SIZE];
    /* Why kernels last lost one. A sync reports that later, and clears it once none is running. */
    char kernel_failure[2 * ERROR_MESSAGE_SIZE];
};

struct flush {
    ferry_block requested, recalled, asked, written; /* how far each stage has got */
    ferry_block end;
};

/* The caller has set the store and the window. On failure there is no tier. */
int tier_init(struct space *space, uint32_t slots);
/* For any block. `file` may be NULL. */
void tier_adopt(struct space *space, ferry_block id, struct mapped_file *file);
/* Pools all the other blocks too. None may be held, moving, mapped for the device or in use. */
void tier_take_all(struct space *space);
/* Records why host memory could not be had, for whoever was waiting. */
void tier_note_failure(struct space *space, const char *cause);
/* With no launch in flight: gives the blocks that kernels could not have another chance. */
void tier_forgive(struct space *space);
void tier_plan(struct space *space);
bool tier_has_work(const struct space *space);
void tier_finish_move(struct space *space, const struct store_request *request);
/* More slots can be used. With `last`, no more will follow. */
void tier_grow(struct space *space, uint32_t usable, bool last);
/* The most pooled blocks that holds, or a plain launch, may keep in host memory. */
uint32_t tier_hold_limit(const struct space *space);
/* The largest pool for a limit on pinning, given that a plain launch pins those a second time. */
size_t tier_size_within(size_t pin_limit);
/* Any block has lost a slot or a frame. A shared mapping's twin goes with the last of the two. */
void tier_review_twin(struct space *space, ferry_block id);

/* The rest are for pooled blocks only. */
/* How much of it is worth moving. This needs no lock while the block is allocated. */
size_t tier_bytes_in_use(const struct space *space, ferry_block id);
bool tier_let_go(struct space *space, ferry_block id);
void tier_serve_kernel(struct space *space, ferry_block id);
/* Whether the CPU's request can be met now. If not, it is met or refused later. */
bool tier_open_to_cpu(struct space *space, ferry_block id);
/*
 * Keeps a slot for a copy over the link, until tier_end_claim, and returns whether it is there yet.
 * There is no claim if that direction of the link has its share already.
 */
bool tier_claim(struct space *space, ferry_block id, enum claim claim, bool urgent);
void tier_end_claim(struct space *space, ferry_block id, bool copied);
bool tier_has_claim(const struct space *space, ferry_block id);
bool tier_may_claim(const struct space *space, enum claim claim);
/* The second half of pager_flush, for blocks whose host frames are current. */
int tier_flush(struct space *space, struct flush *flush);

#endif
