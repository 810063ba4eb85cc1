/* Finds the PTX in an image, and has the driver compile what the rewriter makes of it. */
#ifndef INTERPOSER_JIT_H
#define INTERPOSER_JIT_H

#include "interposer/driver.h"
#include "interposer/elf_file.h"

/* Such as 90, or 0 if the driver cannot say. */
unsigned jit_architecture(CUdevice device);

/*
 * The PTX of the code that the driver would run on that architecture, or no start if the image
 * lacks it. Afterwards free *buffer, which may be NULL.
 */
struct bytes jit_find_ptx(struct bytes image, unsigned architecture, char **buffer);

/* Into the current context, through the cache. A zero follows the PTX. */
CUresult jit_load(struct bytes ptx, unsigned architecture, CUmodule *module);

#endif
