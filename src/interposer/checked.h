/* Launches checked twins in place of a program's kernels. */
#ifndef INTERPOSER_CHECKED_H
#define INTERPOSER_CHECKED_H

#include "api/private.h"
#include "interposer/twins.h"

#include <stdatomic.h>

/* Set by `ferry run --checked`, or once a twin has run because a plain launch was refused. */
extern atomic_bool checked_is_on;

/*
 * Does some work with twins, and sets the result. Or else it launches nothing, and returns the
 * obstacle: a constant string that completes "the kernel ...".
 */
typedef const char *checked_attempt(const void *work, bool is_last_resort, CUresult *result);

/* While checked_is_on. Returns false, having launched nothing, if the work must be plain. */
bool checked_launch(checked_attempt *attempt, const void *work, CUresult *result);
/* After a bracket has failed to open with `refusal`. Returns that again if no twin can stand in. */
CUresult checked_launch_instead(checked_attempt *attempt, const void *work, CUresult refusal);

/* A launch that would be bracketed. Nothing that it points to is in managed memory. */
struct kernel_launch {
    CUfunction function;
    const CUlaunchConfig *config;
    const void *args;
    size_t args_size;
};

/* The attempt for one of those. */
const char *checked_kernel(const void *launch, bool is_last_resort, CUresult *result);

/* ---- The steps of an attempt. Each returns an obstacle, or NULL. ---- */

extern const char checked_wrong_context[];

const char *checked_find_origin(CUfunction function, struct origin *origin);
/* Before any twin is looked for. It fills in the stream and its id. */
const char *checked_admit(CUstream stream, struct rewritten_launch *launch);
/* Calls `submit` inside a checked launch. If that fails, it must have launched nothing. */
const char *checked_run(struct rewritten_launch *launch,
                        CUresult (*submit)(const void *work, const ferry_view *view),
                        const void *work, CUresult *result);

#endif
