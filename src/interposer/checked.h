/* Launches a kernel's checked twin in its place. */
#ifndef INTERPOSER_CHECKED_H
#define INTERPOSER_CHECKED_H

#include "interposer/driver.h"

#include <stdatomic.h>

/* Set by `ferry run --checked`, or once a twin has run because a plain launch was refused. */
extern atomic_bool checked_is_on;

/* A launch that would be bracketed. Nothing that it points to is in managed memory. */
struct kernel_launch {
    CUfunction function;
    const CUlaunchConfig *config;
    const void *args;
    size_t args_size;
};

/* While checked_is_on. Returns false, having launched nothing, if the launch must be a plain one.
 */
bool checked_launch(const struct kernel_launch *launch, CUresult *result);
/* After a bracket has failed to open with `refusal`. Returns that again if no twin can stand in. */
CUresult checked_launch_instead(const struct kernel_launch *launch, CUresult refusal);

#endif
