/* Launching a checked kernel. */
#ifndef RUNTIME_LAUNCH_H
#define RUNTIME_LAUNCH_H

#include "runtime/stream.h"

/* CUDA's limit for a kernel's parameters, less the view. */
#define LAUNCH_MAX_ARGS (4096 - sizeof(ferry_view))

/* With the runtime's lock: finds the live allocations that words of `args` point into. */
void launch_describe(const struct runtime *runtime, const char *name, const void *args,
                     size_t args_size, struct launch *launch);

/*
 * Takes the stream's submit_lock, or fails if this thread is inside a launch on it. Signals wait
 * until the unlock, because a handler's fault might wait for the work that is being submitted.
 */
int launch_lock(ferry_stream *stream);
void launch_unlock(ferry_stream *stream);

/*
 * With submit_lock: readies the table and the view. If it succeeds, stream_mark must follow. Here
 * and below, `args` must not be in managed memory.
 */
int launch_begin(struct runtime *runtime, ferry_stream *stream, const char *name, const void *args,
                 size_t args_size, ferry_view *view);

/* With submit_lock. */
int launch_kernel(struct runtime *runtime, ferry_stream *stream, const ferry_kernel *kernel,
                  size_t max_threads, const void *args);

#endif
