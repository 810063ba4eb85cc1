/* Which allocations Ferry serves. */
#ifndef INTERPOSER_MEMORY_H
#define INTERPOSER_MEMORY_H

#include "base/util.h"

/* Whether --all is in force. */
bool memory_takes_all(void);

/* What cuMemGetInfo says is free, with --all. */
size_t memory_room(void);

#endif
