/*
 * Others may write an attached file too, so only the bytes that a block has changed go back to it.
 * To tell which those are, each block that is read from a writable file gets a twin: a copy of the
 * block as it was read, or as it was last written. A block that has a twin is also read from it, so
 * that all of its copies differ from the twin only by their own writes.
 */
#ifndef STORE_TWINS_H
#define STORE_TWINS_H

#include "store/queue.h"

struct twins {
    char *bytes; /* laid out as the file is, and paid for only where a twin is kept */
    bool *kept;  /* for each block, or NULL if the file is read-only */
    size_t size; /* of `bytes` */
    size_t block_size;
};

int twins_init(struct twins *twins, uint64_t length, size_t block_size);
void twins_destroy(struct twins *twins);

/* These take a request for an attached file, whose progress is planned. */
bool twin_exists(const struct store_request *request);
/* After a read that went well. */
void twin_keep(const struct store_request *request);
/* Carries out a request whose block has a twin. A write may wait for the disk. */
void twin_serve(struct store_request *request);

#endif
