/*
 * Paging policies. A policy watches events and gives advice, which the runtime checks: a bad policy
 * costs time, never data. Calls are serialised, and must not call ferry.h or touch Ferry's memory.
 *
 * Blocks are numbered from the start of the arena. Later versions only append fields, events and
 * flags, so ignore those that you do not know.
 */
#ifndef FERRY_POLICY_H
#define FERRY_POLICY_H

#include <ferry/ferry.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FERRY_POLICY_ABI 1U

typedef uint32_t ferry_block;
#define FERRY_NO_BLOCK UINT32_MAX

/*
 * When an allocation grows in place, its new blocks are an allocation of their own during
 * FERRY_EVENT_ALLOCATE, and part of the old one afterwards. When it shrinks, the blocks that go get
 * FERRY_EVENT_FREE.
 */
typedef enum ferry_event_kind {
    FERRY_EVENT_LAUNCH = 1,    /* a checked launch was submitted; there is no block */
    FERRY_EVENT_MISS = 2,      /* a kernel needs a block that is not on its way */
    FERRY_EVENT_HIT = 3,       /* a kernel used one that has a frame; at most once a tick */
    FERRY_EVENT_ADMIT = 4,     /* the block has a frame, and may be named as a victim */
    FERRY_EVENT_REMOVE = 5,    /* it may not be named any more */
    FERRY_EVENT_FREE = 6,      /* its allocation is gone, so its history means nothing */
    FERRY_EVENT_ALLOCATE = 7,  /* an allocation starts at the block */
    FERRY_EVENT_CPU_FAULT = 8, /* the CPU needs the block */
    FERRY_EVENT_IDLE = 9,      /* all checked launches have ended; there is no block */
    FERRY_EVENT_CPU_WAIT = 10, /* the CPU is waiting for plain work to let go of the block */
} ferry_event_kind;

/* Why a block was admitted or removed. */
typedef enum ferry_cause {
    FERRY_CAUSE_NONE = 0,
    FERRY_CAUSE_EARLY_UPLOAD = 1, /* the CPU has finished writing it */
    FERRY_CAUSE_PREDICTION = 2,   /* a policy asked for it */
    FERRY_CAUSE_REQUEST = 3,      /* the program asked for it, or prefers it there */
    FERRY_CAUSE_FAULT = 4,
    FERRY_CAUSE_IN_USE = 5, /* it is back after an eviction that found kernels using it */
    FERRY_CAUSE_EVICTION = 6,
    FERRY_CAUSE_HOST = 7, /* the CPU took it, or it was freed */
} ferry_cause;

/* The flags of an event. */
#define FERRY_EVENT_WRITE 1U     /* it was a write; a miss may not say so unless counts are on */
#define FERRY_EVENT_FIRST_USE 2U /* the hit is the use that the block was admitted for */

typedef struct ferry_event {
    ferry_event_kind kind;
    ferry_cause cause;
    ferry_block block;
    uint32_t flags;
    uint64_t launch; /* checked launches are numbered from 1 */
    uint64_t time;   /* in nanoseconds */
} ferry_event;

/* Memory that a library call, or a launch that names its ranges, is about to use. */
typedef struct ferry_operand {
    size_t start, end;  /* in bytes from the start of the arena */
    uint32_t crossings; /* about how often the work would send it over the link, from the host */
    bool written;
} ferry_operand;

/* A launch that is about to be submitted. */
typedef struct ferry_launch_info {
    uint64_t identity;              /* equal for launches of one kernel on the same allocations */
    const ferry_block *allocations; /* the first block of each that its arguments name */
    size_t allocation_count;
    bool plain;        /* it will report no misses or hits */
    bool may_need_all; /* for place_plain: its arguments are unknown, or host memory is short */
    const size_t *pointers; /* where its arguments point, in bytes from the start of the arena */
    size_t pointer_count;
    /*
     * For wants_time and place_plain: equal for launches of one kernel whose other arguments are of
     * like sizes, wherever they point. It is 0 for copies, graphs and library calls.
     */
    uint64_t shape;
    bool is_timed; /* earlier work has ended, and note_time follows unless the launch fails */
    /* For place_plain: if there are any, the launch uses nothing else, and others may still run. */
    const ferry_operand *operands;
    size_t operand_count;
} ferry_launch_info;

/* Of a plain launch that was timed, in nanoseconds. */
typedef struct ferry_launch_time {
    uint64_t preparing;   /* for the moves and mappings before it */
    uint64_t least, most; /* that it then ran; `most` is UINT64_MAX if it has not ended yet */
} ferry_launch_time;

#define FERRY_SECTORS 32U

/* What checked kernels have done to a block since it last moved. It may lag a little. */
typedef struct ferry_usage {
    uint32_t accesses; /* in 128-byte lines */
    uint32_t touched;  /* one bit for each of the block's FERRY_SECTORS equal parts */
    bool written;
} ferry_usage;

/* What a policy may know and do. It stays valid until the policy is destroyed. */
typedef struct ferry_pager ferry_pager;
struct ferry_pager {
    size_t struct_size;
    size_t block_size;
    uint32_t blocks; /* every block number is below this; calloc an array and touch what is used */
    uint32_t frames; /* it changes only for a policy that has `resize` */
    uint32_t transit_frames; /* how many frames a stream of misses needs to keep the link busy */

    /* True also for a block that is on its way to the device. */
    bool (*is_resident)(const ferry_pager *pager, ferry_block block);
    bool (*can_evict)(const ferry_pager *pager, ferry_block block);
    /* The blocks [*first, *end) of the allocation around a block; empty if there is none. */
    void (*allocation)(const ferry_pager *pager, ferry_block block, ferry_block *first,
                       ferry_block *end);
    uint32_t (*free_frames)(const ferry_pager *pager);
    /* All zero unless some policy has FERRY_POLICY_COUNTS. */
    ferry_usage (*usage)(const ferry_pager *pager, ferry_block block);
    /*
     * The bytes that kernels have used without a lease since the block last came or went, to an
     * eighth of a block. A small access counts for more, as it costs more. It needs no flag.
     */
    uint64_t (*traffic)(const ferry_pager *pager, ferry_block block);

    /*
     * Asks for a block, behind all faults. Heeded in prepare and predict, and on a hit, a launch,
     * an allocation or a CPU fault, unless running kernels have been told to use it remotely.
     * It may call place_ahead and will_keep before it returns.
     */
    void (*fetch)(const ferry_pager *pager, ferry_block block);
    /* Evicts a block soon after the present call, if can_evict is still true for it then. */
    void (*evict)(const ferry_pager *pager, ferry_block block);
    /* While kernels run and data does not fit, frees this many frames ahead of need. */
    void (*keep_free)(const ferry_pager *pager, uint32_t frames);
    /* Moves in at most this many blocks at a time, while other warps wait. 0 lifts the limit. */
    void (*limit_faults)(const ferry_pager *pager, uint32_t blocks);

    /* These two act only within place_plain and place_operands. */

    /* Gives a block a frame, unless advice keeps it on the host. False if no frame is to spare. */
    bool (*give_frame)(const ferry_pager *pager, ferry_block block);
    /* Evicts a block, so that its frame is to spare. False if it has none, or must keep it. */
    bool (*take_frame)(const ferry_pager *pager, ferry_block block);
    /*
     * Within place_plain: the first block from `from` on that the launch may reach, and that is new
     * or has moved since the last plain launch. FERRY_NO_BLOCK if there is none.
     */
    ferry_block (*next_changed)(const ferry_pager *pager, ferry_block from);
    /* Whether the block is on the host, and give_frame would bring it if a frame were to spare. */
    bool (*can_admit)(const ferry_pager *pager, ferry_block block);
    /* Remapping is quickest in whole *spans* of so many blocks, from an allocation's start on. */
    uint32_t span_blocks;
};

typedef enum ferry_policy_kind {
    FERRY_POLICY_EVICT = 0,
    FERRY_POLICY_PREFETCH = 1,
    FERRY_POLICY_PLACE = 2,
    FERRY_POLICY_PLAIN = 3, /* placement for plain launches */
} ferry_policy_kind;

typedef enum ferry_placement {
    FERRY_MIGRATE = 0,
    FERRY_ACCESS_REMOTELY = 1, /* the miss recurs at each tick, and as counted accesses mount */
    FERRY_ASK_AGAIN = 2,       /* the warps wait; if that lasts too long, the block migrates */
    FERRY_MIGRATE_TO_STAY = 3, /* but it is used remotely if will_keep turns it down */
} ferry_placement;

#define FERRY_MAX_PARAMETERS 8

typedef struct ferry_parameter {
    const char *name;
    const char *summary;
    double preset, least, most;
} ferry_parameter;

/* Has kernels count their accesses, for pager->usage. It rules out leases, and so slows them. */
#define FERRY_POLICY_COUNTS 1U

/* Any function may be NULL. */
typedef struct ferry_policy {
    uint32_t abi; /* FERRY_POLICY_ABI */
    ferry_policy_kind kind;
    const char *name;
    const char *summary;
    uint32_t flags;
    ferry_parameter parameters[FERRY_MAX_PARAMETERS]; /* up to the first without a name */

    /* Gets a value for each parameter. Returns the state that the other calls get, or NULL. */
    void *(*create)(const ferry_pager *pager, const double *parameters);
    void (*destroy)(void *state);
    void (*observe)(void *state, const ferry_event *event);
    /* If the device is idle, the launch waits for the blocks that are fetched here. */
    void (*prepare)(void *state, const ferry_launch_info *launch);

    /* Eviction: a block for which can_evict is true, or FERRY_NO_BLOCK to be asked again later. */
    ferry_block (*choose_victim)(void *state);
    /*
     * Eviction: whether a block just admitted should outlast a launch, so kernels may lease it.
     * For FERRY_MIGRATE_TO_STAY, the same of an absent block, which migrates if so.
     */
    bool (*will_keep)(void *state, ferry_block block);
    /* Prefetch: one batch of misses, sorted and distinct. Answer with pager->fetch. */
    void (*predict)(void *state, const ferry_block *misses, size_t count);
    /* Placement: how to serve a miss. */
    ferry_placement (*place)(void *state, const ferry_event *miss);
    /* Placement: the same for a block that is to be fetched ahead of running kernels. */
    ferry_placement (*place_ahead)(void *state, ferry_block block);

    /* Plain: chooses what gets frames. A launch that finds nothing to change may skip this call. */
    void (*place_plain)(void *state, const ferry_launch_info *launch);
    /*
     * The pager's `frames` has changed. A policy without this is made afresh instead, and then
     * hears of each allocation and each admitted block.
     */
    void (*resize)(void *state);
    /* Plain: as place_plain, before the launches of a library call. */
    void (*place_operands)(void *state, const ferry_operand *operands, size_t count);
    /*
     * Plain: whether to time a launch, which stalls the program until the launch has ended. It is
     * asked just before place_plain, while the allocations do not fit. Ferry may decline.
     */
    bool (*wants_time)(void *state, const ferry_launch_info *launch);
    /* Plain: what that launch took. */
    void (*note_time)(void *state, const ferry_launch_time *time);
} ferry_policy;

/* What a shared object exports, as `ferry_policy_plugin`, to be chosen by its path. */
typedef struct ferry_plugin {
    size_t policy_size; /* fields that were appended after it was built count as zero */
    const ferry_policy *policy;
} ferry_plugin;

extern __attribute__((visibility("default"))) const ferry_plugin ferry_policy_plugin;

#define FERRY_EXPORT_POLICY(policy)                                                                \
    const ferry_plugin ferry_policy_plugin = {sizeof(ferry_policy), &(policy)}

#ifdef __cplusplus
}
#endif

#endif
