/*
 * CUDA 11's runtime hands its images to the driver through private tables, where no wrapper sees
 * them. They are still in the program's files, where a kernel can be found by its name.
 */
#ifndef INTERPOSER_EMBEDDED_H
#define INTERPOSER_EMBEDDED_H

#include "interposer/layouts.h"

/* `asker` is the code that asked for the kernel. NULL unless all kernels of that name agree. */
const struct layout *embedded_find_layout(const char *name, const void *asker);

#endif
