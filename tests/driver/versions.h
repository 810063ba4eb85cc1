/* The release of CUDA that the driver plays. It has no later call, and loads no later image. */
#ifndef DRIVER_VERSIONS_H
#define DRIVER_VERSIONS_H

#include "driver/entry.h"

/* Such as 12080. */
int driver_version(void);
/* If the driver must lack the call, takes it out of the library's exports and returns true. */
bool versions_hide(const struct entry *entry);
CUresult versions_check_image(const char *image);

#endif
