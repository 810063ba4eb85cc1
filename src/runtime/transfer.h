/* Carries out the pager's batches as copies on the backend's queues. */
#ifndef RUNTIME_TRANSFER_H
#define RUNTIME_TRANSFER_H

#include "runtime/table.h"

/* Batches in flight on one lane: one running, and the next ready behind it. */
#define LANE_DEPTH 3
#define REWRITE_ENTRIES 8192
/* One for each lane, and the last for rewritten entries. */
#define TRANSFER_QUEUES (LANE_COUNT + 1)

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
    uint64_t started, completed, finished; /* counts of batches; each indexes the ring */
    struct transfer ring[LANE_DEPTH];
};

/* It is in mapped memory, so that copies can begin and end in it. */
struct transfers {
    const struct backend_ops *ops;
    struct table *table;
    struct arena *arena;
    const struct space *space; /* only for what is fixed while a block is allocated */
    struct queue **queues;
    struct transfer_lane lanes[LANE_COUNT];
    uint32_t zeros[BATCH_STEPS];

    /* For the thread that has set `rewriting`, which the runtime's lock guards. */
    bool rewriting;
    size_t unsent; /* of these. After a failure, they go first at the next launch. */
    ferry_block rewritten_blocks[REWRITE_ENTRIES];
    uint32_t rewritten_orders[REWRITE_ENTRIES];
    uint64_t rewritten_states[REWRITE_ENTRIES];
};

/*
 * The caller has room for the queues, since a leak checker does not look in mapped memory. On
 * failure, transfers_destroy is still due. It does nothing for NULL.
 */
int transfers_create(struct table *table, struct arena *arena, const struct space *space,
                     struct queue *queues[TRANSFER_QUEUES], struct transfers **created);
void transfers_destroy(struct transfers *transfers);

/* The batch for the pager to fill next, or NULL if the lane is full. */
struct batch *transfers_vacancy(struct transfers *transfers, enum lane name);
/* Starts that batch. One that fails is marked so, and still completes. */
int transfers_start(struct transfers *transfers, enum lane name);
/* Looks for batches that have completed, and sets *any if there are some. */
int transfers_poll(struct transfers *transfers, bool *any);
/* The oldest completed batch, with its snapshots filled in, or NULL. Each is returned once. */
const struct transfer *transfers_take_completed(struct transfers *transfers, enum lane name);

/* While idle: sends the rewritten entries, and waits for them to land. */
int transfers_send_rewritten(struct transfers *transfers);

#endif
