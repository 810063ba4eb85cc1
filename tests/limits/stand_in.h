/* The CUDA backend on the test driver, with Ferry's own checked kernels run as C code. */
#ifndef LIMITS_STAND_IN_H
#define LIMITS_STAND_IN_H

#include "base/util.h"

#include <ferry/detail/table.h>

/* False in a build without the headers of CUDA 13, where nothing else here may be called. */
extern const bool stand_in_is_built;

/* Before Ferry starts. */
void stand_in_use(void);
bool stand_in_is_in_use(void);
void stand_in_fail_when(bool (*fails)(bool releases));
uint64_t stand_in_objects(void);
/* The device memory in use, less what stand_in_take_all_but took. */
size_t stand_in_device_bytes(void);
/* As another allocator would, takes all but this much of the free device memory. */
void stand_in_take_all_but(size_t size);

/* Runs a checked kernel on this thread alone. */
void stand_in_play(const ferry_kernel *kernel, ferry_view view, const void *args);

struct stamp_job {
    uint32_t *words;
    size_t stride;
    uint32_t count, seed;
};

/* A plain kernel on the default stream. It writes seed, seed + 1 and so on, a stride apart. */
int stand_in_stamp(struct stamp_job job);

#endif
