/*
 * Where blocks go when they leave host memory: the spill file, unpinned memory, or a mapped file.
 * The store's own threads do the work, and none of them makes a CUDA call (invariant 3).
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "base/error.h"
#include "base/util.h"

struct feed;
struct store;
struct store_file;

enum store_operation {
    STORE_READ,
    STORE_WRITE,
};

/* The store's own notes on a request. The caller need not set them. */
struct store_progress {
    struct store_file *file;
    uint64_t offset;
    char *data;
    size_t size, moved;
    unsigned stalls; /* attempts in a row that moved nothing */
    bool alone;      /* it failed among its neighbours */
    bool buffered;   /* O_DIRECT refused it */
};

/*
 * One block. The caller owns it, and has at most one in flight for a block. The buffer must not
 * change during a write, unless the block has a twin (see twins.h). An error is a negative errno
 * value. A block of the spill file that was never written, or was forgotten, reads as zeros.
 */
struct store_request {
    struct store_request *next;
    enum store_operation operation;
    uint32_t block;          /* names a spilled block */
    struct store_file *file; /* NULL for a spilled block */
    uint64_t offset;         /* in the file, whose last page is filled up with zeros */
    char *buffer;            /* one block, inside the pool */
    size_t unused;           /* so many bytes at its end need not be kept */
    bool urgent;             /* someone is waiting for it */

    /* The result. A failed write of a spilled block leaves the store with no copy of it. */
    int error;
    size_t file_bytes; /* how many were read from a file, or written to one */
    char message[ERROR_MESSAGE_SIZE];

    struct store_progress progress;
};

struct store_config {
    size_t block_size;
    uint32_t blocks;
    char *pool; /* page-aligned */
    size_t pool_size;
    const char *directory; /* for the spill file, or NULL if there is to be none */
    char *memory;          /* without a directory: a block spills to here plus its own offset */
    bool compress;
    unsigned disabled; /* features */

    /* Called on a thread of the store's, with no lock held, for a list of finished requests. */
    void (*finished)(void *context, struct store_request *requests);
    void *context;
};

/*
 * The kernel may keep hold of the pool's pages until store_close. So nothing may punch holes in the
 * pool or map over it: later transfers would use the pages that it had before.
 */
int store_open(const struct store_config *config, struct store **store);
/* Finishes the requests in flight first. */
void store_close(struct store *store);

/* Takes a list of requests. It never blocks for I/O, allocates nothing and cannot fail. */
void store_submit(struct store *store, struct store_request *requests);
/* Gives a spilled block's space back, without blocking for I/O. It has no request in flight. */
void store_forget(struct store *store, uint32_t block);
/* Likewise drops the twin of a file's block, so that the next read is from the file again. */
void store_forget_twin(struct store_file *file, uint64_t offset);

/*
 * A memcpy on several threads, the caller's among them, so it never waits for a busy store. The
 * others block every signal: neither range may be memory that Ferry's fault handler serves.
 */
void store_copy(struct store *store, void *to, const void *from, size_t size);
/* The same later, on the store's own threads: see feeder.h. store_feed follows a start. */
int store_start_feeding(struct store *store);
void store_feed(struct store *store, struct feed *feed);

/* Opens a regular file, and gives its length, which writes never change. */
int store_attach(struct store *store, const char *path, bool writable, struct store_file **file,
                 uint64_t *length);
const char *store_name(const struct store_file *file);
int store_descriptor(const struct store_file *file);
/* Returns once the writes that have finished are durable. */
int store_sync(struct store_file *file);
/* The file has no request in flight. */
void store_detach(struct store_file *file);

/* The features that a store in this directory would have, less the disabled ones. */
unsigned store_probe(const char *directory, unsigned disabled);

#endif
