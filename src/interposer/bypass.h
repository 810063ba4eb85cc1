/* With --all, the device memory that the driver still allocates, outside the budget. */
#ifndef INTERPOSER_BYPASS_H
#define INTERPOSER_BYPASS_H

#include "interposer/driver.h"

enum bypass_cause {
    BYPASS_CHUNK,
    BYPASS_ARRAY,
    BYPASS_GRAPH,
    BYPASS_POOL,
    BYPASS_OTHER_DEVICE,
    BYPASS_CAUSES
};

/*
 * Counts an allocation under its address or handle, and warns once if the total is large. It does
 * nothing without --all. The calls below ignore what has not been counted.
 */
void bypass_add(uint64_t name, size_t size, enum bypass_cause cause);
/* Call it before the driver's, which may give the name to another thread at once. */
void bypass_release(uint64_t name);

/* A chunk from cuMemCreate lasts until its handles are released and its mappings are gone. */
void bypass_retain(uint64_t handle);
void bypass_map(CUdeviceptr start, size_t size, uint64_t handle);
void bypass_unmap(CUdeviceptr start, size_t size);

/* Arrays and ordinary allocations end with their context. */
void bypass_end_context(CUcontext context);
void bypass_reset_device(CUdevice device);

struct bypass_peak {
    size_t bytes;
    const char *cause; /* of most of them, for a message */
};

/* The most that this process has had at once. */
struct bypass_peak bypass_peak(void);

#endif
