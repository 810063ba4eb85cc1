/*
 * What one system call borrows in order to reach managed memory: holds, ordinary memory to copy
 * through, and sockets. All of it goes back at the end, even if the thread is cancelled or jumps
 * out of a signal handler. It is safe in a handler too, where it only copies.
 */
#ifndef PROCESS_STAGING_H
#define PROCESS_STAGING_H

#include "base/util.h"
#include "process/contract.h"

#include <pthread.h>

/* The most that Linux moves in one call. */
#define LARGEST_TRANSFER (2 * GIB)

struct staging {
    struct _pthread_cleanup_buffer cleanup;
    struct loan *volatile loans;
    char *spare;
    size_t spare_size;
    int error; /* an errno value, after which nothing more is done */
    _Alignas(16) char first[512];
};

void staging_begin(struct staging *staging);
/* Keeps errno, unless the staging has failed: then it sets errno and returns false. */
bool staging_end(struct staging *staging);

/* NULL on failure. */
void *staging_allocate(struct staging *staging, size_t size);
void *staging_duplicate(struct staging *staging, const void *from, size_t size);
/* Does nothing if both are the same. */
void staging_copy(struct staging *staging, void *to, const void *from, size_t size);

/* Whether the kernel can use the buffer where it is, until the end. */
bool staging_hold(struct staging *staging, const void *buffer, size_t size, ferry_access access);
/* An ordinary buffer in its place. What the kernel writes there is the caller's to copy back. */
void *staging_bounce(struct staging *staging, const void *buffer, size_t size, ferry_access access);
/* The buffer if it can be held, and otherwise one in its place. */
void *staging_lend(struct staging *staging, void *buffer, size_t size, ferry_access access);

/* A socket that is shut down and closed at the end. -1 on failure. */
int staging_socket(struct staging *staging, int domain, int type);

#endif
