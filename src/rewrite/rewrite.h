/* Turns ordinary kernels' PTX into checked kernels. docs/rewriting.md describes the result. */
#ifndef REWRITE_REWRITE_H
#define REWRITE_REWRITE_H

#include "rewrite/module.h"

#include <stdio.h>

/* A twin's first parameter starts with the view. Its size is a multiple of this, so the others keep
 * their layout. */
#define REWRITE_VIEW_UNIT 256
#define REWRITE_REGISTERS_FOR_ANY_BLOCK 64

/*
 * Reads and analyses PTX. On failure the module's error says why; close it in either case. Then a
 * kernel can be rewritten unless it has an obstacle.
 */
bool rewrite_open(struct module *module, struct text ptx, bool is_relocatable);

enum rewrite_choice {
    REWRITE_ALL_KERNELS,
    REWRITE_BOUND_KERNELS, /* those with needs_module set */
};

/* Writes the whole module, and then the twins. These two fail only for lack of memory. */
bool rewrite_module(struct module *module, enum rewrite_choice choice, FILE *to);
/*
 * Writes a module with just the twin of a kernel that does not need its own. That twin uses the
 * original's variables: their addresses follow the view, each at its symbol's slot. `registers`
 * is the most for a thread. 0 keeps the kernel's launch bounds, or else allows any block size.
 */
bool rewrite_kernel(struct module *module, struct symbol *kernel, unsigned registers, FILE *to);
/* Gives a slot to each variable that the kernel uses, and 0 to the others. Returns where they end.
 */
size_t rewrite_assign_slots(struct module *module, struct symbol *kernel);

#endif
