/*
 * The residency protocol for one block. Names follow the C code.
 *
 *   violations.pml what a search looks for
 *   table.pml      the words that the host and kernels share
 *   memory.pml     the block's bytes, and what counts as a violation
 *   kernel.pml     warps, and the built-in kernels
 *   launch.pml     streams, and what the host knows of them
 *   symmetry.pml   a renaming that saves states
 *   pager.pml      the host's decisions
 *   transfer.pml   the copies that carry them out
 *
 * Runs have no bound on accesses, moves or launches. Whatever depends on a request, a policy, a
 * clock or a count of attempts is a free choice, so the model allows more than the code does.
 *
 * Left out: waiting (a bounded delay) and the messages, stamps and flags that serve it; the
 * lanes of a warp; blocks known to be zero; new streams; and fences, since steps are
 * sequentially consistent.
 *
 * A BUG_ macro plants a bug. `run` lists them, and the combinations of these options:
 */
#ifndef STREAMS
#define STREAMS 1
#endif
#ifndef WARPS /* in all, dealt out among the streams */
#define WARPS 2
#endif
#ifndef LAUNCHES /* unfinished at once in a stream; 0 for a single launch that never ends */
#define LAUNCHES 0
#endif
#ifndef TAKE_TURNS /* only one thread at a time enters the block; leases still overlap */
#define TAKE_TURNS 0
#endif
#ifndef LEASES
#define LEASES 0
#endif
#ifndef DISCARD /* the last stream may discard the block */
#define DISCARD 0
#endif
#ifndef TICKETS /* the host too acts on a discard */
#define TICKETS 0
#endif
#ifndef FREE /* the block may be freed and allocated again */
#define FREE 0
#endif
#ifndef FAILURES /* a batch may fail at any step */
#define FAILURES 0
#endif
#ifndef HALT /* the host may stop for good at any step */
#define HALT 0
#endif

#if !LAUNCHES && (LEASES || DISCARD || FAILURES)
#error "these options need launches that end"
#endif

#include "violations.pml"
#include "table.pml"
#include "memory.pml"
#include "kernel.pml"
#include "launch.pml"
#include "symmetry.pml"
#include "pager.pml"
#include "transfer.pml"
