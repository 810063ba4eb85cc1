/* Falling back on the pinned pool, in the middle of a run, when the driver will pin no more. */
#ifndef API_PINNING_H
#define API_PINNING_H

#include "runtime/runtime.h"

/*
 * After a call has failed: whether the driver has refused to pin and every block is now pooled, so
 * that the call is worth repeating. Otherwise the call's message is kept. The caller has no lock.
 */
bool pinning_fall_back(struct runtime *runtime, int error);

/* pool_pin_others, which falls back if need be. */
int pinning_pin(struct runtime *runtime, size_t start, size_t end);
/* launch_lock for a checked launch. The device can reach all host frames until launch_unlock. */
int pinning_lock_stream(struct runtime *runtime, ferry_stream *stream);

#endif
