/* The caller's side of process/peers.h. All of it is safe in a signal handler. */
#ifndef PROCESS_BORROWING_H
#define PROCESS_BORROWING_H

#include "process/peers.h"
#include "process/staging.h"

/* The process that a call is aimed at, which may be this one. */
struct owner {
    pid_t id;
    bool is_self;
    uintptr_t arena_base;
    size_t arena_size; /* 0 if it has no arena that can be reached */
    struct sockaddr_un address;
};

void owner_find(struct owner *owner, pid_t id);

static inline bool owner_manages(const struct owner *owner, const void *ptr)
{
    return (uintptr_t)ptr - owner->arena_base < owner->arena_size;
}

/* A piece of the owner's memory that the kernel can use at `loan.start`. */
struct borrowing {
    const struct owner *owner;
    struct peer_request request;
    struct peer_loan loan;
    int connection; /* -1 if the owner was not asked */
};

/* Both report a failure through the staging, which also ends the connection. */
void borrowing_begin(struct staging *staging, struct borrowing *borrowing);
void borrowing_end(struct staging *staging, const struct borrowing *borrowing, size_t moved);

#endif
