/* Which allocations Ferry serves. */
#ifndef INTERPOSER_MEMORY_H
#define INTERPOSER_MEMORY_H

#include "interposer/driver.h"

/* Whether --all is in force. */
bool memory_takes_all(void);

/* What cuMemGetInfo says is free, with --all. */
size_t memory_room(void);

/* Takes the driver's answer to a request. Returns whether Ferry has given memory back for it. */
bool memory_make_way(CUresult result, size_t size);

/* A driver call that allocates. It is made once more if it failed for want of what Ferry held. */
#define WITH_ROOM(size, call)                                                                      \
    __extension__({                                                                                \
        const CUresult first_try = (call);                                                         \
        memory_make_way(first_try, size) ? (call) : first_try;                                     \
    })

#endif
