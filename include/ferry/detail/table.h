/*
 * The layout of the residency table, shared by kernels and the runtime. Nothing under ferry/detail
 * is API. docs/architecture.md explains the protocol, and tests/model proves it.
 */
#ifndef FERRY_DETAIL_TABLE_H
#define FERRY_DETAIL_TABLE_H

#include <ferry/ferry.h>

#include <stdbool.h>

#ifdef __CUDACC__
#define FERRY_INLINE static __host__ __device__ __forceinline__
#define FERRY_OUTLINE static __host__ __device__ __noinline__ __attribute__((unused))
#else
#define FERRY_INLINE static inline __attribute__((always_inline, unused))
#define FERRY_OUTLINE static __attribute__((noinline, unused))
#endif

/* Changes when older kernels could no longer use the table. They are then refused at launch. */
#define FERRY_KERNEL_ABI 1U

/*
 * Where kernels find a block. Successive stays in a frame alternate between two names, so that a
 * warp which was slow to act on one stay cannot disturb the next. 3 is unused.
 */
#define FERRY_PLACE_HOST 0U
#define FERRY_PLACE_FRAME_A 1U
#define FERRY_PLACE_FRAME_B 2U
#define FERRY_PLACE_MASK 3U
/* A block is dirty while this bit differs between its state and its order. */
#define FERRY_PARITY 4U

/*
 * The state, written by kernels. A visitor is a warp that is still reading the order; an occupant
 * is a thread that has the block's address. The place and parity sit in the top byte.
 */
#define FERRY_STATE_VISITOR UINT64_C(1)
#define FERRY_STATE_VISITORS UINT64_C(0xffffff)
#define FERRY_STATE_OCCUPANT (UINT64_C(1) << 24)
#define FERRY_STATE_OCCUPANTS (UINT64_C(0xffffffff) << 24)
#define FERRY_STATE_TAG_SHIFT 56

/* The order, written by the host: the place to switch to if clean, the parity, and these. */
#define FERRY_ORDER_PAUSE (1U << 3)    /* the host needs a moment without occupants */
#define FERRY_ORDER_REMOTE (1U << 4)   /* no frame is coming, so do not wait for one */
#define FERRY_ORDER_LEASABLE (1U << 5) /* may be leased while all data fits the budget */
#define FERRY_ORDER_KEPT (1U << 6)     /* may be leased at any time */
#define FERRY_ORDER_SERIAL_ONE (1U << 7)
#define FERRY_ORDER_SERIAL (7U << 7) /* changes when the host wants to hear of the block again */
#define FERRY_ORDER_FRAME_SHIFT 10
#define FERRY_MAX_FRAMES (1U << 22)

/*
 * A lease lets one stream use a frame without counting occupants, until its launch ends. The low
 * bits are the ferry_access values that it allows. Unless it is 0, its word is one of these:
 *
 *     frame, access              settled: it is older than the running kernel
 *     frame, access, UNSETTLED   the running kernel may have taken it
 *     frame, UNSETTLED           asleep: it allows reading, but its first use is to be reported
 *     UNSETTLED                  lapsed: it allows nothing, but is worth renewing
 */
#define FERRY_LEASE_ACCESS 3U
#define FERRY_LEASE_UNSETTLED 4U
#define FERRY_LEASE_FRAME_SHIFT 3
#define FERRY_LEASE_TABLES 8

/* The stamp says what the host last heard about a block, so that only one warp tells it. */
#define FERRY_STAMP_MISS 1U
#define FERRY_STAMP_SET 2U
#define FERRY_STAMP_GAVE_UP 4U
#define FERRY_STAMP_SUBJECT (FERRY_STAMP_MISS | FERRY_STAMP_SET | FERRY_ORDER_SERIAL)
#define FERRY_STAMP_TICK_SHIFT 10
#define FERRY_STAMP_LAUNCH_SHIFT 20

/* A message: its ticket in the top 20 bits, then 12 of the launch, three flags and the block. */
#define FERRY_RING_LENGTH (1U << 16)
#define FERRY_MESSAGE_MISS (1U << 31)
#define FERRY_MESSAGE_WRITE (1U << 30)
#define FERRY_MESSAGE_WINDOW (1U << 29) /* a warp is waiting for the block's host frame */
#define FERRY_MAX_BLOCKS (1U << 29)
#define FERRY_MESSAGE_LAUNCH_SHIFT 32
#define FERRY_MESSAGE_LAUNCH_MASK 0xfffU
#define FERRY_MESSAGE_TICKET_SHIFT 44

/* A usage word: the order's serial, a written bit, a count of accesses and the touched sectors. */
#define FERRY_USAGE_SECTORS_SHIFT 5
#define FERRY_USAGE_COUNT_SHIFT 32
#define FERRY_USAGE_COUNT_MASK 0xfffffffU
#define FERRY_USAGE_COUNT_LIMIT (1U << 24)
#define FERRY_USAGE_WRITTEN (UINT64_C(1) << 60)
#define FERRY_USAGE_SERIAL_SHIFT 54
#define FERRY_USAGE_SERIAL ((uint64_t)FERRY_ORDER_SERIAL << FERRY_USAGE_SERIAL_SHIFT)

/* Traffic is counted in this many bytes. */
#define FERRY_TRAFFIC_UNIT 16U

/* Kernels count time in nanoseconds shifted right by this much. */
#define FERRY_CLOCK_SHIFT 10

/* In host memory that kernels write and never poll. */
struct ferry_mailbox {
    uint64_t ring[FERRY_RING_LENGTH];
    uint64_t bad_address; /* an address in the arena but in no allocation; fails the launch */
    uint32_t *lease_tables[FERRY_LEASE_TABLES];
    uint64_t lost_address; /* one whose host frame did not come; fails the launch too */
};

/* In device memory. */
struct ferry_control {
    uint64_t stalled_at; /* when a wait for the host last ran out */
    uint32_t tickets;
};

/* Where a block's host frame is: at the block's own offset, or for now in one slot of a pool. */
#define FERRY_SLOT_FIXED 0U
#define FERRY_SLOT_ABSENT 1U
#define FERRY_SLOT_LOST 2U /* it cannot be read, so the launch fails */
#define FERRY_SLOT_FIRST 3U
#define FERRY_MAX_SLOTS (1U << 27)

/* The pool, and three arrays in host memory with an entry for each block. All NULL without one. */
struct ferry_window {
    char *pool;
    uint32_t *slots;  /* written by the host */
    uint32_t *users;  /* written by kernels */
    uint8_t *written; /* set by kernels; cleared by the host while the block is absent */
};

/* What a launch knows about Ferry's memory. */
typedef struct ferry_view {
    char *frames;
    uint32_t *leases;
    uint32_t first_block; /* the arena's address, in blocks */
    uint32_t blocks;      /* how many of the arena's blocks this launch can reach */
    uint32_t block_shift;
    uint32_t block_size;
    uint32_t block_mask;
    uint32_t arena_blocks;

    uint64_t *states;
    uint32_t *orders;
    uint32_t *stamps;
    uint32_t *traffic;        /* what accesses without a lease have used; it wraps */
    uint32_t *traffic_copies; /* in host memory */
    uint8_t *reports; /* in host memory: each state's top byte, posted when its parity changes */
    struct ferry_control *control;
    struct ferry_mailbox *mailbox;
    char *host_frames;
    char *scratch_frame; /* where accesses to a bad address go */
    uint32_t patience;   /* how long a warp waits for the host */
    uint32_t launch;
    uint32_t lease_flags; /* the order flags that let this launch take a lease */
    uint32_t tick_shift;  /* a block in use is reported once a tick: this power of two of time */

    uint32_t has_extras;    /* accesses without a lease go through ferry/detail/extras.h */
    uint64_t *usage;        /* NULL unless accesses are counted */
    uint64_t *usage_copies; /* in host memory */
    struct ferry_window window;

    /* For the emulated device. */
    uint32_t thread;
    uint32_t threads;
    void (*wake_host)(void);
} ferry_view;

struct ferry_kernel {
    uint32_t abi;
    const char *name;
    size_t args_size;
    void (*emulate)(const ferry_view *view, const void *args);
    /* NULL unless built by nvcc. Returns a cudaError_t. */
    int (*launch_cuda)(const ferry_view *view, const void *args, size_t max_threads,
                       unsigned multiprocessors, void *cuda_stream);
};

/*
 * A pointer to a view. Under nvcc it also carries a constant: whether this is a kernel's lean twin,
 * which is launched only without extras and so is built without their code.
 */
#ifdef __CUDACC__
struct ferry_view_ref {
    const ferry_view *view;
    bool lean;

    __host__ __device__ __forceinline__ ferry_view_ref(const ferry_view *view, bool lean = false)
        : view(view), lean(lean)
    {
    }
    __host__ __device__ __forceinline__ operator const ferry_view *() const
    {
        return view;
    }
    __host__ __device__ __forceinline__ const ferry_view *operator->() const
    {
        return view;
    }
};
#else
typedef const ferry_view *ferry_view_ref;
#endif

FERRY_INLINE bool ferry_has_extras(ferry_view_ref view)
{
#ifdef __CUDACC__
    if (view.lean)
        return false;
#endif
    return view->has_extras;
}

/* The block of an address; not below arena_blocks for a foreign one in a 48-bit address space. */
FERRY_INLINE uint32_t ferry_block_of(const ferry_view *view, const void *ptr)
{
    return (uint32_t)((uintptr_t)ptr >> view->block_shift) - view->first_block;
}

FERRY_INLINE uint32_t ferry_offset_in_block(const ferry_view *view, const void *ptr)
{
    return (uint32_t)(uintptr_t)ptr & view->block_mask;
}

FERRY_INLINE char *ferry_frame_address(const ferry_view *view, uint32_t frame, const void *ptr)
{
    char *address = view->frames + ferry_offset_in_block(view, ptr);
#ifdef __CUDA_ARCH__
    /* Spelt out, or the compiler reorders the sum and more of it waits for the frame's number. */
    asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(address) : "r"(frame), "r"(view->block_size));
    __builtin_assume(__isGlobal(address));
    return address;
#else
    return address + (uint64_t)frame * view->block_size;
#endif
}

FERRY_INLINE uint32_t ferry_state_tag(uint64_t state)
{
    return (uint32_t)(state >> FERRY_STATE_TAG_SHIFT);
}

FERRY_INLINE uint32_t ferry_state_place(uint64_t state)
{
    return ferry_state_tag(state) & FERRY_PLACE_MASK;
}

FERRY_INLINE bool ferry_state_is_clean(uint64_t state, uint32_t order)
{
    return ((ferry_state_tag(state) ^ order) & FERRY_PARITY) == 0;
}

#endif
