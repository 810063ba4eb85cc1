/*
 * The budget is a ceiling. Device memory is taken as blocks need it and goes back when they do not,
 * in steps that the map lane runs. Every call here needs the runtime's lock. Sizes are in bytes.
 */
#ifndef RUNTIME_BUDGET_H
#define RUNTIME_BUDGET_H

#include "backend/backend.h"
#include "backing/backing.h"

struct runtime;

/* The ceiling is the least of these. */
enum limit {
    LIMIT_BUDGET, /* the program's own */
    LIMIT_SHARE,  /* this process's part of a shared budget */
    LIMIT_DEVICE, /* what the driver could give, or what the program's own memory leaves */
    LIMITS,
};

struct budget {
    _Atomic size_t limits[LIMITS]; /* SIZE_MAX for none; these two may be read without the lock */
    _Atomic size_t ceiling;
    uint64_t retry_at; /* when to see whether the device has more to give, or 0 */
    bool has_warned;
};

struct budget_use {
    size_t ceiling;
    size_t held; /* from before the driver gives it until after the driver has it back */
    size_t in_use, queued, allocated;
};

struct budget_use budget_use(struct runtime *runtime);

/*
 * Does not wait: blocks leave as soon as they can, and then their memory goes back. A ceiling of
 * fewer than MIN_FRAMES blocks counts as 0. Takes time in proportion to the frames.
 */
int budget_limit(struct runtime *runtime, enum limit which, size_t bytes);
/* Uploads wait, for as long as their memory would bring what is held above this. It is quick. */
void budget_allow(struct runtime *runtime, size_t bytes);
/* Sets LIMIT_DEVICE, which rises again when the device is seen to have room. */
int budget_limit_for_now(struct runtime *runtime, size_t bytes);

/* What to leave free on a full device, for CUDA's own needs, such as loading a kernel. */
static inline size_t budget_headroom(size_t held)
{
    return round_down(MIN(held / 16, 256 * MIB), GROUP_GRANULES * GRANULE);
}

/* ---- For the map lane. ---- */

bool budget_is_due(struct runtime *runtime);
/* How long the lane may sleep. */
uint64_t budget_rest(struct runtime *runtime);
/* Drops the lock meanwhile. Returns whether there was a step. */
bool budget_run_step(struct runtime *runtime);

#endif
