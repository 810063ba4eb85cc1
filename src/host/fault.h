/*
 * The SIGSEGV handler. It posts each fault in the arena for a service thread, and waits for the
 * answer without a lock, an allocation or a CUDA call (invariant 5). Other faults go to the
 * program's own action, in chain.c.
 */
#ifndef HOST_FAULT_H
#define HOST_FAULT_H

#include "base/os.h"

/* A faulting thread waits for its answer in a seat. Threads beyond this many wait for a seat. */
#define FAULT_SEATS 64
#define FAULT_ALL_SEATS UINT64_MAX

enum fault_answer {
    FAULT_SERVED,
    FAULT_FOREIGN,  /* nothing is allocated there */
    FAULT_UNSERVED, /* the access raises SIGBUS */
};

/* A thread that is waiting for memory. */
struct waiter {
    bool inside_launch, has_launched;
    uint64_t since;
};

struct fault {
    size_t offset;
    unsigned access; /* a ferry_access, or 0 where the processor does not say */
    struct waiter waiter;
};

/* Launches that this thread has begun and not ended. Its faults may be waiting for those. */
extern _Thread_local unsigned fault_open_launches __attribute__((tls_model("initial-exec")));

/* A thread that ended inside a launch would leave it open for ever, so its cancellation waits. */
void fault_open_launch(void);
void fault_close_launch(void);

/* A thread that makes plain launches is not the one that runs host functions. */
extern _Thread_local bool fault_has_launched __attribute__((tls_model("initial-exec")));

/* The calling thread, from now on. */
static inline struct waiter fault_waiter(void)
{
    return (struct waiter){fault_open_launches > 0, fault_has_launched, os_now()};
}

struct fault_config {
    const struct arena *arena;
    char *base;
    size_t size;
    struct doorbell *service;
    struct doorbell *standby; /* rung if the service thread is slow to answer */
    uint64_t spin_ns;         /* how long a faulting thread spins before it sleeps */
};

int fault_install(const struct fault_config *config);
void fault_uninstall(void);
/* In the child of a fork: says why an access to the arena fails, where it would wait for ever. */
void fault_orphan(void);

/* One bit for each seat that has been posted and not yet taken. */
uint64_t fault_posted(void);
/* Takes the posted seats among `wanted`, and returns those. Each goes to one caller. */
uint64_t fault_take(uint64_t wanted);
/* Valid from taking the seat until answering it, which frees it for the next fault. */
struct fault *fault_at(unsigned seat);
void fault_answer(unsigned seat, enum fault_answer answer);

#endif
