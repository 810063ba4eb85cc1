/*
 * The pager decides which blocks move to and from one device, and when. It uses no CUDA, signals,
 * threads or clock: its driver tells it what happened, and carries out the batches that it makes.
 * The driver serialises all calls, here and to the space and the ledger. block.h has the states of
 * a block, and the invariants.
 */
#ifndef PAGER_PAGER_H
#define PAGER_PAGER_H

#include "backing/backing.h"
#include "pager/batch.h"
#include "policy/choice.h"
#include "shelf/shelf.h"
#include "space/space.h"
#include "work/ledger.h"

#define MAX_NAMED 64

/* What suits a device whose moves take time. */
#define USUAL_RESERVE_BYTES (32 * MIB)
#define USUAL_SPARE_NS (2 * MILLISECOND)

struct pager;

struct pager_config {
    uint32_t frames;
    uint32_t granule;       /* the frames in a small chunk, or 0 if all have memory for good */
    size_t reserve_bytes;   /* the most that is freed ahead of need, unless a policy says */
    uint32_t spare_ns;      /* how long a block that arrives, or resists eviction, is left alone */
    uint64_t starvation_ns; /* how long misses wait for a frame before they are served remotely */
    bool early_upload;
    bool read_ahead;
    bool duplicates;  /* otherwise a read moves the block, unless it is read-mostly */
    bool maps_frames; /* plain work can use frames, and not only host memory */
    bool may_shelve;  /* see shelf/shelf.h */
    struct policy_choice policies[POLICY_KINDS]; /* any may be left out */
    /* Only for a device that runs no kernel during the pager's calls, and whose states are its
     * reports. */
    uint32_t *orders;
    uint8_t *reports;        /* see ferry_view */
    const uint32_t *traffic; /* likewise */
    const uint64_t *usage;   /* NULL unless accesses are counted */
};

/* What the pager is told of a launch or a copy before it is submitted. */
struct launch {
    const char *name;
    uint32_t stream;
    ferry_launch_info info;
    ferry_block allocations[MAX_NAMED];
    size_t pointers[MAX_NAMED];
    /* For plain work. */
    const struct work *work;
    struct shelf_arguments arguments; /* empty unless they are all known */
    bool on_host;                     /* it must use no frames */
    bool is_nested;                   /* it is part of a launch that the pager has heard of */
};

/* ---- pager.c ---- */

int pager_create(struct space *space, const struct ledger *ledger,
                 const struct pager_config *config, struct pager **created);
void pager_destroy(struct pager *pager);

/* Does whatever has become possible: retries, frees and evictions. */
void pager_plan(struct pager *pager);
/* Only the part that needs no device: it hands out the slots of the host tier. */
void pager_plan_host(struct pager *pager);
/* Whether any block is queued or moving, apart from those that wait for a checked launch to end. */
bool pager_has_work(const struct pager *pager);
/* Whether pager_plan may evict even so, because a policy has asked for free frames. */
bool pager_keeps_frames_free(const struct pager *pager);
/* Whether blocks are queued for the device, or on their way. */
bool pager_is_uploading(const struct pager *pager);
bool pager_has_device_copy(const struct pager *pager, ferry_block id);
/* False only if nothing has written the block since it was allocated or discarded. */
bool pager_may_have_data(const struct pager *pager, ferry_block id);
/* On the host, with the space's records. */
size_t pager_bookkeeping_bytes(const struct pager *pager);
/* NULL, or the invariant that is broken. Takes time in proportion to the arena in use. */
const char *pager_check(const struct pager *pager);

/* ---- frames.c ---- */

/*
 * Changes the number of frames, which may be 0. Blocks leave those past a lower number as soon as
 * they can. A failure changes nothing.
 */
int pager_resize(struct pager *pager, uint32_t count);
uint32_t pager_frames_in_use(const struct pager *pager);
bool pager_is_oversubscribed(const struct pager *pager);
/* The driver carries out its steps. */
struct backing *pager_backing(struct pager *pager);
struct demand pager_demand(const struct pager *pager);

/* ---- upload.c ---- */

/* Drops every queued upload that has no frame. Kernels that wait for one go remote. */
void pager_give_up_uploads(struct pager *pager);

/* ---- allocations.c ---- */

void pager_adopt(struct pager *pager, const struct adoption *adoption);
/* Frees an allocation, or its last blocks, once all the work in the ledger has ended. */
void pager_retire(struct pager *pager, struct retirement *retirement);
bool pager_is_retiring(const struct pager *pager);

/* ---- checked.c: checked launches ---- */

struct lease_terms {
    uint32_t flags;  /* see lease_flags in ferry_view */
    bool wants_hits; /* so the launch reports its first use of each lease */
    bool is_stale;   /* the table must be checked, even if the launch is like the last */
};

/* For a launch that can reach all blocks so far or, unless `sees_all`, not the newest. */
struct lease_terms pager_lease_terms(struct pager *pager, uint32_t table, bool sees_all);

/* Whether anything wants to hear of each launch and its arguments. */
bool pager_follows_launches(const struct pager *pager);
/*
 * Before a launch on an idle device: takes some of the entries that were changed meanwhile, for the
 * caller to send. The launch may go ahead once there are none.
 */
size_t pager_take_rewritten(struct pager *pager, ferry_block *blocks, uint32_t *orders,
                            size_t most);
/* After the ledger has numbered a checked launch. `launch` may be NULL if nothing follows them. */
void pager_launch(struct pager *pager, const struct launch *launch);
/* For each piece of work that the ledger gives up. */
void pager_note_end(struct pager *pager, const struct work *work);

/* ---- gpu_faults.c ---- */

struct message {
    uint32_t subject; /* the block, and for a miss the FERRY_MESSAGE_* flags */
    bool miss;
    uint64_t launch;
};

/* Sorts them in place. Returns a block that a kernel used after its free, or FERRY_NO_BLOCK. */
ferry_block pager_hear(struct pager *pager, struct message *messages, size_t count);

/* ---- cpu_faults.c ---- */

enum cpu_answer {
    CPU_GRANTED,
    CPU_PENDING, /* ask again */
    CPU_NOT_ALLOCATED,
    CPU_READ_ONLY,
    CPU_UNREACHABLE,
};

/* Counts a new fault and looks ahead of it. An `access` of 0 is one of unknown kind. */
ferry_access pager_cpu_fault(struct pager *pager, size_t offset, unsigned access);
enum cpu_answer pager_cpu_request(struct pager *pager, ferry_block id, ferry_access access);
/* For a fault that is pending, if the ledger has been brought up to date since it came. */
void pager_note_cpu_wait(struct pager *pager, ferry_block id);
/* For a shared mapping. Returns 0 once its file has the range, -EAGAIN until then, or -EIO. */
int pager_flush(struct pager *pager, struct flush *flush);

/* ---- sweeps.c ---- */

/* Calls protection_begin_closing for the next blocks to close ahead of uploads, if any. */
bool pager_begin_closing(struct pager *pager);
bool pager_has_sweeps(const struct pager *pager);

/* ---- hints.c ---- */

struct prefetch {
    ferry_block unfinished, unrequested, end;
    bool to_device;
};

/* Keeps a prefetch going, and returns whether it is complete. */
bool pager_prefetch(struct pager *pager, struct prefetch *prefetch);
/* For the checked launch that discards these blocks. It takes effect when that has ended. */
void pager_announce_discard(struct pager *pager, struct work *work, ferry_block first,
                            ferry_block end);
/* Offsets are in bytes from the start of the arena. */
int pager_advise(struct pager *pager, size_t start, size_t end, enum advice_field field,
                 uint8_t value);

/* ---- plain.c: plain launches and copies, one at a time ---- */

/* Whether any plain work could go ahead with nothing asked of the pager. */
bool pager_is_warm(const struct pager *pager);
/* Whether a move is waiting for plain work to end. */
bool pager_awaits_plain_work(const struct pager *pager);
/* Has the policies choose what gets device memory, and starts those moves. */
void pager_place(struct pager *pager, const struct launch *launch);
/* The same for the operands of a library call, ahead of its launches. */
void pager_place_operands(struct pager *pager, const ferry_operand *operands, size_t count);
/* How much of a range the next plain launch is likely to find on the host, with or without the
 * blocks that have been inputs of library calls. */
size_t pager_bytes_left_on_host(const struct pager *pager, size_t start, size_t end,
                                bool with_inputs);
/*
 * Gets the blocks that it may reach mapped where their data is. Returns 0 once the work may enter
 * the ledger. Until then it returns -EAGAIN, or -EBUSY if other work has to end first. Whatever it
 * returns, pager_end_preparing must follow.
 */
int pager_prepare(struct pager *pager, const struct launch *launch);
void pager_end_preparing(struct pager *pager);

/* ---- shelving.c ---- */

struct shelf *pager_shelf(struct pager *pager);
/* The most pooled blocks that can be mapped at once, and whether more than that may be allocated.
 */
uint32_t pager_plain_room(const struct pager *pager);
bool pager_must_shelve(const struct pager *pager);
/* Whether the block is on the host, where no unfinished work of the device's can reach it. */
bool pager_is_out_of_reach(const struct pager *pager, ferry_block id);

/* ---- mapping.c ---- */

/* The map lane's batches. */
size_t pager_next_remappings(struct pager *pager, struct remapping *remappings, size_t most);
/* Likewise, to undo every mapping of frames that are going back to the driver. */
size_t pager_next_unmappings(struct pager *pager, const struct backing_step *frames,
                             struct remapping *remappings, size_t most);
void pager_finish_remappings(struct pager *pager, const struct remapping *remappings, size_t count);
/* Has the lane undo what freed blocks have left in one range. Returns whether none is left. */
bool pager_unmap_free(struct pager *pager, ferry_block first, ferry_block end);
/* The step that would undo the mapping that covers a block. */
struct remapping pager_undoing_of(const struct pager *pager, ferry_block id);

/* ---- batch.c ---- */

/* Fills in the lane's next batch, if there is work for it. One marked failed must not be run. */
bool pager_next_batch(struct pager *pager, enum lane lane, struct batch *batch);
/* The ledger must have been brought up to date after the batch completed. */
void pager_finish_batch(struct pager *pager, const struct batch *batch);

/* ---- policies.c ---- */

/* Lets them prepare for a launch. Returns whether they have asked for blocks. */
bool pager_announce(struct pager *pager, const struct launch *launch);
void *pager_policy_state(const struct pager *pager, ferry_policy_kind kind);

#endif
