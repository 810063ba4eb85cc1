/*
 * The threads that serve faults. The service thread drives the pager and makes the copies. It
 * can be stuck in a CUDA call for as long as a kernel runs, so a standby thread, which makes none,
 * answers the CPU faults that need no copy. It also closes CPU access ahead of the uploads,
 * and hears the kernels that are waiting for a pooled host frame.
 */
#ifndef RUNTIME_SERVICE_H
#define RUNTIME_SERVICE_H

#include "base/os.h"

struct runtime;
struct waiter;

struct service {
    pthread_t thread, standby_thread;
    atomic_bool stopping;
    uint64_t unanswered;      /* fault seats; guarded by the runtime's lock */
    uint64_t were_unanswered; /* at the service thread's last step */
};

/* On failure, service_stop is still due. */
int service_start(struct runtime *runtime);
void service_stop(struct runtime *runtime);
void service_wake(void);
void service_wake_standby(void);

/* With the runtime's lock: whether it has waited long for a launch that may be waiting for it. */
bool service_is_deadlocked(const struct runtime *runtime, const struct waiter *waiter);

#endif
