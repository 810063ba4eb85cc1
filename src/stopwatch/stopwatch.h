/*
 * Times the plain launches that the plain policy asks about. Such a launch waits for earlier work,
 * and its thread then waits for it. So the host's clock is enough, and no other launch pays.
 */
#ifndef STOPWATCH_STOPWATCH_H
#define STOPWATCH_STOPWATCH_H

#include "base/util.h"

#include <ferry/policy.h>

/* The caller serialises calls. Times are in nanoseconds. */
struct stopwatch {
    bool is_running;        /* it times one launch at a time */
    uint64_t patient_after; /* a wait for earlier work ran out not long before */
    uint64_t impatience;
    uint64_t preparing, ready_at; /* how long the work took to get ready, and until when */
};

/* See ferry_launch_info. `kernel` is any number that tells kernels apart, or 0 for no shape. */
uint64_t stopwatch_shape(uint64_t kernel, const void *args, size_t size, const void *arena,
                         size_t arena_size);

/* The longest that a launch is waited for, while `overflow` bytes are on the host. */
uint64_t stopwatch_limit(size_t overflow);
/* The same for the work before it. It is 0 for a while after such a wait has run out. */
uint64_t stopwatch_patience(const struct stopwatch *watch, uint64_t now, size_t overflow);
void stopwatch_lose_patience(struct stopwatch *watch, uint64_t now, uint64_t waited);

#endif
