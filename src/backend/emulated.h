/* Ways for tests to watch the emulated device, and make it misbehave as a real one can. */
#ifndef BACKEND_EMULATED_H
#define BACKEND_EMULATED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* While set, asking for a copy blocks, as a CUDA call does behind another thread's cuMemFree. */
void emulated_stall_copies(bool stalled);

/* After `successes` more requests for copies, the next `failures` fail and copy nothing. */
void emulated_fail_copies(uint32_t successes, uint32_t failures);

/* The device memory that has been asked for and not given back. */
size_t emulated_device_bytes(void);

#endif
