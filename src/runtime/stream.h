/* Ferry's own streams, and the prefetches that wait in them. */
#ifndef RUNTIME_STREAM_H
#define RUNTIME_STREAM_H

#include "runtime/runtime.h"

#include <sys/queue.h>

#define NO_LEASE_TABLE FERRY_LEASE_TABLES

/* It begins when its stream passes the mark. Later work does not wait for it. */
struct queued_prefetch {
    STAILQ_ENTRY(queued_prefetch) link;
    uint64_t mark;
    struct prefetch prefetch;
};

struct ferry_stream {
    ferry_stream *next;
    struct queue *queue;
    uint32_t number;      /* in order of creation, for the trace */
    uint32_t lease_table; /* its first launch renews it, whoever had it before */
    _Atomic uint64_t marks_made;
    struct timeline timeline;

    pthread_mutex_t submit_lock;
    struct renewal renewed; /* what the lease table was last renewed for */
    uint32_t renewed_flags;

    /* Guarded by the runtime's lock. */
    STAILQ_HEAD(, queued_prefetch) prefetches;
    bool borrows;      /* it stands for a CUDA stream of the program's: the one with this id */
    bool shuns_leases; /* it stands for that one while a host function is unfinished */
    uint64_t borrowed_id;
    unsigned users; /* threads inside ferry_sync, which destruction waits for */
};

int stream_create(struct runtime *runtime, enum queue_kind kind, void *native,
                  ferry_stream **created);
/* The caller has waited for the stream's work and prefetches. */
void stream_destroy(struct runtime *runtime, ferry_stream *stream);
bool stream_exists(struct runtime *runtime, const ferry_stream *stream);

/* With submit_lock, and without the runtime's lock. */
int stream_mark(struct runtime *runtime, ferry_stream *stream);

/* Without locks: asks the device how far each stream has got. Sets *any if one has moved. */
int stream_poll_all(struct runtime *runtime, bool *any);
/* With the runtime's lock: acts on all the work that has ended, and on kernels' messages. */
void stream_advance_all(struct runtime *runtime);
void stream_hear_kernels(struct runtime *runtime);
void stream_run_prefetches(struct runtime *runtime);
/* Checked launches and prefetches count, and plain work does not. */
bool stream_any_has_work(const struct runtime *runtime);
bool stream_any_has_prefetch(const struct runtime *runtime);

/* Waits for one stream, or for all if it is NULL. Failures stay for stream_take_failure. */
void stream_wait(struct runtime *runtime, ferry_stream *only);
int stream_take_failure(struct runtime *runtime);

#endif
