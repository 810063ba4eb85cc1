/*
 * One block under plain work, checked launches, host functions, the CPU and frees. Names follow
 * the C code.
 *
 *   memory.pml       the block's bytes
 *   plain_pager.pml  the block's moves and mappings
 *   plain_work.pml   the gate, and each piece of work from its call to its end
 *
 * Runs have no bound on launches, accesses or moves, and what depends on a policy or a clock is a
 * free choice. At any step the program may begin to wind down: it starts nothing new, except a
 * launch that a kernel spins for. Everything must then come to its end, or there is a deadlock.
 *
 * Taken from the other models: a checked kernel finds its place, and marks it dirty, in one step
 * (ferry.pml), and the ledger hears of work's end some time after it (ledger.pml and
 * marks.pml). Left out: failures, discards, leases and fences.
 *
 * A BUG_ macro plants a bug, and a SHOW_ macro looks for a state that must be reachable. `run`
 * lists them, and the combinations of these options:
 */
#ifndef WORKS /* unfinished at once */
#define WORKS 2
#endif
#ifndef FRAMES
#define FRAMES 1
#endif
#ifndef RANGES /* plain work may promise to read the block, to write it, or to leave it alone */
#define RANGES 0
#endif
#ifndef CHECKED
#define CHECKED 0
#endif
#ifndef HOST_FUNCTIONS
#define HOST_FUNCTIONS 0
#endif
#ifndef SPIN /* work 0 may spin until its thread's next launch, work 1, has returned */
#define SPIN 0
#endif
#ifndef FREE /* the block may be freed and allocated again */
#define FREE 0
#endif
#ifndef SPIN_FOR_FREE /* kernels that are launched during a free spin until it is done */
#define SPIN_FOR_FREE 0
#endif
#ifndef POOLED /* its host frame is a slot, which the host tier may take away */
#define POOLED 0
#endif

#include "violations.pml"

#define READ 1
#define WRITE 2

/* ---- Work ---- */

/* The first four are plain, and say what it may reach. */
#define REACHES_ALL 1
#define READS_BLOCK 2
#define WRITES_BLOCK 3
#define REACHES_OTHERS 4
#define CHECKED_LAUNCH 5
#define HOST_FUNCTION 6

mtype = { UNUSED, AT_GATE, PLACING, PREPARING, ADMITTED, ON_STREAM, ENDED };

typedef Work {
    mtype phase = UNUSED;
    byte kind;
    byte behind;      /* a bit for each work that must end before it starts */
    byte fault;       /* the access that a host function is stopped at */
    bool in_tray;
    bool in_ledger;
    bool uses_block;  /* the block was live from its call until it reached its stream */
    bool before_free; /* its number is no higher than the free's */
    bool spins_for_free
}
Work works[WORKS];

#if WORKS == 2
#define any_work(test) (test(0) || test(1))
#else
#define any_work(test) (test(0) || test(1) || test(2))
#endif

#define is_plain(w) (works[w].in_ledger && works[w].kind <= REACHES_OTHERS)
#define is_checked(w) (works[w].in_ledger && works[w].kind == CHECKED_LAUNCH)
#define is_host_function(w) (works[w].in_ledger && works[w].kind == HOST_FUNCTION)
#define is_running(w) (works[w].phase == ON_STREAM && !works[w].behind)
#define is_unfinished(w) (works[w].phase != UNUSED)
#define names_block(w) (works[w].kind == READS_BLOCK || works[w].kind == WRITES_BLOCK)

#define has_plain_work any_work(is_plain)
#define has_host_function any_work(is_host_function)
#define is_idle (!any_work(is_checked))

/* The one launch that is being placed or prepared. */
typedef Launch {
    byte kind; /* 0 if there is none */
    bool is_preparing;
    bool on_host
}
Launch launch;

/* ---- The lock ---- */

/*
 * Taking the runtime's lock is two steps: shut the gate, and empty the tray. Each decision under
 * the lock is then one step, and any number may follow before the gate opens.
 */
bool gate_is_open, tray_was_emptied;
#define locked (!gate_is_open && tray_was_emptied)

/* ---- The block ---- */

mtype = { STATE_HOST, STATE_MAPPING, STATE_UPLOADING, STATE_DEVICE, STATE_DEVICE_ORDERING,
          STATE_RECALLING, STATE_DOWNLOADING };
mtype = { LIFE_NONE, LIFE_LIVE, LIFE_RETIRING, LIFE_FREED };

#define MAPPING_NONE 0
#define MAPPING_CHANGING 1
#define MAPPING_STALE 2
#define MAPPING_HOST 3
#define MAPPING_FRAME 4 /* plus the frame's number */
#define MAPPING_UNDECIDED 255

typedef Block {
    mtype state = STATE_HOST;
    mtype life = LIFE_LIVE;
    byte cpu_access, cpu_request;
    byte mapping; /* as the pager has it */
    bool frame;
    bool has_frame, frame_is_current, frame_is_newer;
    bool ready
}
Block block;

/* What the device really has: its page table's entry, and the residency table's. */
byte device_mapping;
bool kernels_use_frame, table_is_dirty;

bool winding_down;

/* An index for loops inside one step. */
hidden byte i;

#include "memory.pml"
#include "plain_pager.pml"
#include "plain_work.pml"

active proctype program()
{
    winding_down = true;
    !any_work(is_unfinished) && !block.cpu_request && !lane.phase && !block_is_busy &&
        (block.life == LIFE_LIVE || block.life == LIFE_NONE)
}
