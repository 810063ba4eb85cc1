/* The layout of include/ferry/detail/table.h in bytes, and the host's record from pager/block.h. */

#define READ 1
#define WRITE 2

#define PLACE_HOST 0
#define PLACE_FRAME_A 1
#define PLACE_FRAME_B 2
#define PLACE_MASK 3
#define PARITY 4

#define STATE_TAG 7
#define STATE_VISITOR 8
#define STATE_VISITORS 24
#define STATE_OCCUPANT 32
#define STATE_OCCUPANTS 96

#define ORDER_PAUSE 8
#define ORDER_LEASABLE 16

/* An empty lease counts as lapsed: renewing it is always allowed. One that is asleep allows READ. */
#define LEASE_ACCESS 3

/* Stands for a frame number in an order or a lease: set if it is the block's present frame. */
#define OUR_FRAME 128

#define place_of(word) ((word) & PLACE_MASK)
#define tag_of(word) ((word) & STATE_TAG)
/* The host asks of a report only whether its place is the host, so one frame name will do. */
#define report_of(word) (((word) & PARITY) | (place_of(word) != PLACE_HOST))
#define is_clean(word, order) ((((word) ^ (order)) & PARITY) == 0)

typedef Table {
    byte state;
    byte order;
    byte report;
    byte lease[STREAMS]
}
Table table;

/* ---- A thread's registers, cleared when dead so that equal states compare equal ---- */

typedef Entry {
    bool live;
    byte state;
    byte order
}
Entry entries[WARPS + STREAMS];

/* ---- Streams ---- */

mtype = { NO_KERNEL, USER_KERNEL, DISCARD_KERNEL };

typedef Stream {
    mtype kernel = (LAUNCHES -> NO_KERNEL : USER_KERNEL);
    byte threads_inside;
    byte cached_lease;    /* the most that the lease has allowed since the kernel started */
    bool overlaps_discard;

    byte ended;           /* launches that have ended, unknown to the host */
    byte unfinished = (LAUNCHES -> 0 : 1); /* as far as the host knows */
    byte predating;       /* of those, how many may have seen an order before the present offer */
    bool stale;
    bool awaited          /* the block waits for the oldest unfinished launch */
}
Stream streams[STREAMS];

#define LAST (STREAMS - 1)
#define block_is_deserted (streams[0].threads_inside + streams[LAST].threads_inside == 0)
#define pager_is_idle (streams[0].unfinished + streams[LAST].unfinished == 0)

/* ---- The host's record ---- */

mtype = { PHASE_ON_HOST, PHASE_REFRESHING, PHASE_UPLOADING, PHASE_ON_DEVICE, PHASE_RECALLING };
mtype = { QUEUE_NONE, QUEUE_UPLOAD, QUEUE_BATCH, QUEUE_RETRY, QUEUE_LEASED, QUEUE_FAILED };

typedef Block {
    mtype phase = PHASE_ON_HOST;
    mtype queue = QUEUE_NONE;
    byte order;
    byte frame_place = PLACE_FRAME_A;
    byte lessees;
    bool cpu_may_write;
    bool has_frame;
    bool frame_current;
    bool unproven;
    bool may_be_leased;
    bool content_undefined;
    bool discard_ticket;
    bool freed;
    bool rewritten
}
Block block;

#define block_is_busy (block.queue != QUEUE_NONE && block.queue != QUEUE_UPLOAD)
#define is_settled(phase_name) (block.phase == phase_name && block.queue == QUEUE_NONE)
#define block_is_on_host (block.phase == PHASE_ON_HOST || block.phase == PHASE_REFRESHING)

/* The host has stopped for good. Warps start no more accesses, and every launch must end. */
bool halted;

/* Rounds of the present recall since a kernel last did anything. Counted only with HALT. */
byte undisturbed_rounds;

/* An index for loops inside one step. */
hidden byte i;
