/* Times each launch with a pair of events, if `--stats` or a trace is on. */
#ifndef INTERPOSER_TIMING_H
#define INTERPOSER_TIMING_H

#include "interposer/driver.h"

#include <stdatomic.h>

struct timing;

extern atomic_bool timing_is_on;

/* When Ferry has started, and before it stops. */
void timing_start(void);
void timing_stop(void);

/*
 * Inside a bracket, just before the work is submitted. `link_bytes` is about how much it will send
 * over the link. Each gives NULL if the work goes untimed.
 */
struct timing *timing_begin(const char *name, size_t link_bytes, CUstream stream);
struct timing *timing_begin_kernel(CUfunction function, const void *args, size_t size,
                                   CUstream stream);
/* Just after. */
void timing_end(struct timing *timing, CUstream stream, bool is_submitted);

#endif
