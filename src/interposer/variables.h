/* Serves a module's __managed__ variables from Ferry's memory. The driver never hears of them. */
#ifndef INTERPOSER_VARIABLES_H
#define INTERPOSER_VARIABLES_H

#include "interposer/driver.h"
#include "interposer/elf_file.h"

struct variables;

/* Allocates an image's variables, or reports why not in the name of `call`. */
CUresult variables_create(const char *call, struct bytes image, bool is_library,
                          struct variables **variables);
/* What to load in the image's place. It has their addresses, and no .managed. */
struct bytes variables_ptx(const struct variables *variables);
/* Fails for lack of memory. */
bool variables_attach(struct variables *variables, const void *owner);
/* Takes those of a module or a library from it. NULL if it has none. */
struct variables *variables_detach(const void *owner);
/* They must not be attached, and may be NULL. */
void variables_destroy(struct variables *variables);

/* A library outlives a reset of the device, and its code would keep their addresses. */
bool variables_are_in_a_library(void);

#endif
