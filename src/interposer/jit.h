/* Finds the PTX in an image, and has the driver compile what the rewriter makes of it. */
#ifndef INTERPOSER_JIT_H
#define INTERPOSER_JIT_H

#include "interposer/cache.h"
#include "interposer/driver.h"

/* Such as 90, or 0 if the driver cannot say. */
unsigned jit_architecture(CUdevice device);

/*
 * The PTX of the code that the driver would run on that architecture, or no start if the image
 * lacks it. Afterwards free *buffer, which may be NULL.
 */
struct bytes jit_find_ptx(struct bytes image, unsigned architecture, char **buffer);

/* Whether ptxas was told how its loads use the caches, as by -dlcm=cg. The PTX does not show it. */
bool jit_has_cache_option(struct bytes image);

/*
 * Has the driver load all of a module's or library's kernels. Otherwise it loads each when the
 * program first names it, which would stall a twin that is running then.
 */
void jit_load_originals(const void *owner, bool is_library);

/* Both load into the current context, and give NULL if they fail. */
CUmodule jit_load_cached(struct cache_key key);
/* A zero follows the PTX. The result is also kept in the cache. */
CUmodule jit_compile(struct bytes ptx, struct cache_key key);

#endif
