/* What the pager asks of a device. src/runtime/transfer.c turns a batch into copies. */
#ifndef PAGER_BATCH_H
#define PAGER_BATCH_H

#include <ferry/policy.h>

#define BATCH_STEPS 256

/* Lanes run side by side, with the map lane below. A block is in at most one batch at a time. */
enum lane {
    LANE_CONTROL,
    LANE_UPLOAD,
    LANE_DOWNLOAD,
    LANE_COUNT,
};

/* A step's parts take effect in this order. */
enum step_flags {
    STEP_COPY_IN = 1,
    STEP_COPY_OUT = 2,
    STEP_END_LEASES = 4,
    STEP_WRITE_ORDER = 8,
    STEP_READ_STATE = 16,
    STEP_READ_LEASES = 32,
};

struct step {
    ferry_block block;
    uint32_t frame;
    uint32_t slot; /* of a pooled host frame, or NO_SLOT */
    uint32_t order;
    uint8_t flags;
    uint8_t lessees; /* the lease tables to clear, or those found to name the block */
    uint64_t state;  /* the snapshot */
};

struct batch {
    enum lane lane;
    uint32_t lease_tables; /* how many had been used when it was made */
    bool failed;
    uint32_t count;
    struct step steps[BATCH_STEPS]; /* sorted by block */
};

/* What the device finds at a block's address: one of these, or MAPPING_FRAME plus a frame. */
enum {
    MAPPING_NONE,
    MAPPING_HOST,
    MAPPING_STALE,     /* host memory that is no longer the block's */
    MAPPING_CHANGING,  /* the map lane has it */
    MAPPING_UNDECIDED, /* only as a choice: the block has to move first */
    MAPPING_FRAME,
};

/* A step of the map lane. It makes one mapping of neighbouring blocks, or undoes one. */
struct remapping {
    ferry_block block;
    uint32_t count;
    uint32_t from, to; /* for the first block; one of them is MAPPING_NONE */
    bool done;
};

#endif
