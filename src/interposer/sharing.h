/* A handle for another process or device names physical memory, and Ferry's data moves. */
#ifndef INTERPOSER_SHARING_H
#define INTERPOSER_SHARING_H

#include "interposer/driver.h"

/* For an address of Ferry's. `purpose` is what the handle was for, such as "RDMA". */
CUresult sharing_refuse(const char *call, CUdeviceptr address, const char *purpose);

#endif
