/* Turns ordinary kernels' PTX into checked kernels. docs/rewriting.md describes the result. */
#ifndef REWRITE_REWRITE_H
#define REWRITE_REWRITE_H

#include "rewrite/module.h"

#include <stdio.h>

/* A twin's first parameter has this size and starts with the view. The others keep their layout. */
#define REWRITE_VIEW_BYTES 256
#define REWRITE_REGISTERS_FOR_ANY_BLOCK 64

struct rewrite_options {
    /* The most for a thread. 0 keeps a kernel's launch bounds, or else allows any block size. */
    unsigned registers;
    /* Hits load as the original does. Then no other launch may use leases while this one runs. */
    bool uses_l1;
};

/*
 * Reads and analyses PTX. On failure the module's error says why; close it in either case. Then a
 * kernel can be rewritten unless it has an obstacle.
 */
bool rewrite_open(struct module *module, struct text ptx, bool is_relocatable);

/* Writes the whole module, and then the twins. These two fail only for lack of memory. */
bool rewrite_module(struct module *module, FILE *to);
/* Writes a module with just one kernel's twin. The kernel must not have needs_module set. */
bool rewrite_kernel(struct module *module, struct symbol *kernel, struct rewrite_options options,
                    FILE *to);

#endif
