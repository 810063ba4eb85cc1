/* Ferry's life inside the program: starting it, the allocations that it serves, and resets. */
#ifndef INTERPOSER_SERVING_H
#define INTERPOSER_SERVING_H

#include "interposer/driver.h"

enum memory_kind {
    MEMORY_MANAGED,
    MEMORY_DEVICE
};

struct served {
    CUdeviceptr start;
    size_t size;
    enum memory_kind kind;
    unsigned long long id;
};

/* Starts Ferry on the current context's device, or joins it where the program has started it. */
CUresult serving_start(void);

/* These three are valid after serving_start. */
int serving_device(void);
CUcontext serving_context(void);
ferry_stream *serving_hint_stream(void);

/* Whether Ferry is running on a device other than the current context's. */
bool serving_is_elsewhere(void);
/* The same for any context. Valid while Ferry has memory. */
bool serving_context_is_elsewhere(CUcontext asked);
/* Whether Ferry's memory is the emulated device's, which a GPU cannot reach. */
bool serving_is_emulated(void);
/* Whether any allocation made through a wrapper is live, or kernels use direct memory. */
bool serving_has_memory(void);
size_t serving_bytes_of(enum memory_kind kind);
/* How much of the current context's device Ferry has taken. It does not start Ferry. */
size_t serving_budget(void);

/*
 * Direct memory is what the program gets from libferry itself, as the Python package does. No
 * wrapper sees that, so once libferry has used the driver, kernels' arguments are searched for it.
 */
void serving_note_driver_use(void);
bool serving_may_have_direct_memory(void);
/* Does nothing unless that is so. */
void serving_note_arguments(const void *bytes, size_t size);

CUresult serving_allocate(CUdeviceptr *address, size_t size, enum memory_kind kind);
CUresult serving_free(CUdeviceptr address);
/* Fails silently unless the range is inside one allocation. ferry_malloc's count as managed. */
bool serving_find(CUdeviceptr address, size_t size, struct served *served);

#endif
