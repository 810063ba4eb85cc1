/* Carries out the pager's batches as copies on the backend's queues. */
#ifndef RUNTIME_TRANSFER_H
#define RUNTIME_TRANSFER_H

#include "pager/batch.h"

#include <ferry/detail/table.h>

/* Batches in flight on one lane: one running, and the next ready behind it. */
#define LANE_DEPTH 3
#define REWRITE_ENTRIES 8192
/* One for each lane, and the last for rewritten entries. */
#define TRANSFER_QUEUES (LANE_COUNT + 1)

struct runtime;

struct transfer {
    struct batch batch;
    uint32_t data_copies;
    uint64_t mark; /* it is complete once its queue has passed this */

    /* The host ends of its table copies, indexed by step. */
    uint64_t states[BATCH_STEPS];
    uint32_t orders[BATCH_STEPS];
    uint32_t leases[FERRY_LEASE_TABLES][BATCH_STEPS];
};

/* Only the service thread uses the lanes. */
struct transfer_lane {
    uint64_t marks_made, marks_passed;
    uint64_t started, finished; /* counts of batches; each indexes the ring */
    bool poll_failed;           /* the latest did, so the batches that it found have too */
    struct transfer ring[LANE_DEPTH];
};

/* It is in mapped memory, so that copies can begin and end in it. */
struct transfers {
    struct transfer_lane lanes[LANE_COUNT];
    uint32_t zeros[BATCH_STEPS];

    /* For the thread that has set `rewriting`, which the runtime's lock guards. */
    bool rewriting;
    size_t unsent; /* of these. After a failure, they go first at the next launch. */
    ferry_block rewritten_blocks[REWRITE_ENTRIES];
    uint32_t rewritten_orders[REWRITE_ENTRIES];
    uint64_t rewritten_states[REWRITE_ENTRIES];
};

/* On failure, transfers_destroy is still due. */
int transfers_create(struct runtime *runtime);
void transfers_destroy(struct runtime *runtime);

/* With the lock, which it drops meanwhile: starts a batch on each lane that has room and work. */
bool transfers_start(struct runtime *runtime);
/* Without it: sets *any if batches are complete. If so, transfers_finish must follow. */
int transfers_poll(struct runtime *runtime, bool *any);
/* With it: hands those to the pager. One that has failed is marked so. */
void transfers_finish(struct runtime *runtime);

/* While idle: sends the rewritten entries, and waits for them to land. */
int transfers_send_rewritten(struct runtime *runtime);

#endif
