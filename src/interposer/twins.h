/*
 * Gets the checked twins of a program's kernels.
 *
 * Most twins are compiled when they are first launched, each in a module of its own, and the
 * program's modules stay as they are. Such a twin is given the addresses of the original's
 * variables. But a function's address means something only in its module, so the twins of kernels
 * that use one are added to that module, when it is loaded.
 */
#ifndef INTERPOSER_TWINS_H
#define INTERPOSER_TWINS_H

#include "interposer/origins.h"

/* The PTX to load in place of an image, to be freed. It is NULL if the image needs no twins added.
 */
char *twins_add_to_image(struct bytes image);
/* The module or library was loaded from that PTX. It is kept, since the driver may read it later.
 */
void twins_note_added(const void *owner, char *ptx);

/* It lasts until the original's module is unloaded. */
struct twin {
    CUfunction function;
    struct bytes first_parameter; /* but for the view, which goes at its start */
};

/*
 * Finds the twin for a launch in Ferry's context, which must be current. Otherwise it says why
 * there is none, in a constant string that completes "the kernel ...". A load waits for host
 * functions, and keeps their faults from being served. So while one is unfinished, a new twin gives
 * twins_not_loaded.
 */
const char *twins_find(const struct origin *origin, const CUlaunchConfig *launch,
                       struct twin *twin);
extern const char twins_not_loaded[];

/* A module or a library has just been loaded with CU_JIT_CACHE_MODE. */
void twins_note_cache_option(const void *owner);

/* Before a module or a library is unloaded. */
void twins_forget(const void *owner);
/* Before Ferry gives up its context. */
void twins_unload_all(void);

#endif
