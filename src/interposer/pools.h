/* Memory pools: managed ones are refused, and Ferry can stand in for ordinary ones. */
#ifndef INTERPOSER_POOLS_H
#define INTERPOSER_POOLS_H

#include "interposer/driver.h"

/* Whether the pool gives that device's memory, and cannot be shared with other processes. */
bool pools_is_ordinary(CUmemoryPool pool, CUdevice device);

#endif
