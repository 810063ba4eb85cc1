/* The memory that kernels see: frames, the residency table, the mailbox and counts of accesses. */
#ifndef RUNTIME_TABLE_H
#define RUNTIME_TABLE_H

#include "host/arena.h"
#include "runtime/settings.h"

/*
 * A kernel that has no lease still loads from what it knows as frame 0, and drops the value. So
 * that is a decoy, which holds no block and always has memory. With chunks, it ends the first
 * granule.
 */
#define DECOY_GRANULES 1

struct table {
    struct backend *backend;
    uint32_t blocks;
    uint32_t counted_blocks; /* all of them if accesses are counted, or else 0 */
    size_t frame_bytes;      /* the budget at the start */
    size_t most_frame_bytes; /* what there are addresses for */
    bool maps_frames;        /* plain launches can use frames */
    ferry_view view;         /* what every launch's view starts from */
    uint32_t *no_leases;     /* the empty lease table of streams that have none of their own */
    pthread_mutex_t adding_leases;
    _Atomic uint32_t lease_count;
    uint64_t next_ticket;
};

/* Lowers the budget if the device has less to give. On failure, table_destroy is still due. */
int table_init(struct table *table, const struct arena *arena, struct settings *settings);
void table_destroy(struct table *table);
/* What it costs, with the first `used` blocks in use. */
size_t table_bytes(const struct table *table, uint32_t used);

/* Makes lease tables until there are `count`, or no more fit. They last as long as the table. */
int table_provide_leases(struct table *table, uint32_t count);
uint32_t *table_leases(const struct table *table, uint32_t index);

/* Needs no lock. */
bool table_has_messages(const struct table *table);
/* Takes messages off the ring, with the runtime's lock. `launches` is how many were submitted. */
size_t table_take_messages(struct table *table, uint64_t launches, struct message *messages,
                           size_t most);

#endif
