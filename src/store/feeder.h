/*
 * A thread that fills buffers for the device, in order, so that whoever queued them need not wait.
 * It and the device tell each other through words in memory, so it needs no CUDA call to go on.
 */
#ifndef STORE_FEEDER_H
#define STORE_FEEDER_H

#include "store/workers.h"

/* Once *emptied is `previous`: copies, and then sets *filled to `turn`. */
struct feed {
    struct feed *next;
    char *to;
    const char *from;
    size_t size;
    _Atomic uint32_t *emptied, *filled;
    uint32_t previous, turn;
};

struct feeder {
    struct workers *workers;
    pthread_t thread; /* 0 until it is needed */
    struct doorbell bell;
    atomic_bool stopping;
    struct feed *_Atomic newest; /* those that the thread has not taken yet */
};

/* One thread at a time may call these. Starting does nothing if it has started. */
int feeder_start(struct feeder *feeder, struct workers *workers);
/* Takes over the feed, which is from malloc. */
void feeder_add(struct feeder *feeder, struct feed *feed);
/* Drops the feeds that are left. */
void feeder_stop(struct feeder *feeder);

#endif
