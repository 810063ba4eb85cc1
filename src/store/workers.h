/* The threads that do whatever takes CPU time: copies, comparisons, checksums and compression. */
#ifndef STORE_WORKERS_H
#define STORE_WORKERS_H

#include "base/os.h"
#include "store/pace.h"
#include "store/queue.h"

#define MAX_WORKERS 16

/* In the order in which they are served. */
enum chore {
    CHORE_FINISH, /* back from the disk, or with no need of it */
    CHORE_COPY,   /* to or from unpinned memory */
    CHORE_ENCODE, /* on the way to the spill file */
    CHORE_TWIN,   /* to or from a block's twin, and on to its file */
    CHORE_COUNT,
};

struct workers {
    size_t block_size;
    void (*run)(void *context, enum chore chore, struct store_request *requests);
    void *context;
    pthread_t threads[MAX_WORKERS];
    unsigned count;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work_came, helper_left;
    bool stopping;
    struct request_queue queues[CHORE_COUNT];
    size_t encode_room; /* how many more requests CHORE_ENCODE may take */

    unsigned copying; /* threads in CHORE_COPY */
    uint64_t copying_since;
    struct pace block_pace;

    struct shared_copy *shared_copies;
    atomic_uint copies_begun;     /* may be read without the lock */
    unsigned lingering;           /* threads that are watching it */
    struct pace shared_paces[64]; /* by the logarithm of the size */
};

/* The caller has set block_size, run, context and encode_room, and zeroed the rest. */
int workers_start(struct workers *workers);
/* Also after a failed start. The queues are empty. */
void workers_stop(struct workers *workers);

void workers_add(struct workers *workers, enum chore chore, struct store_request *requests);
/* That many of the requests that CHORE_ENCODE took have finished. */
void workers_make_room(struct workers *workers, size_t count);

/* A memcpy that idle workers help with. */
void workers_copy(struct workers *workers, void *to, const void *from, size_t size);
/* The same, when the next will follow at once, into a few buffers that the cache can hold. */
void workers_copy_in_series(struct workers *workers, void *to, const void *from, size_t size);

#endif
