/* Finds the function of a versioned library that a caller would reach without the interposer. */
#ifndef INTERPOSER_SYMBOLS_H
#define INTERPOSER_SYMBOLS_H

#include "interposer/map.h"

/* A process may have several copies of a library, so the answer depends on who asks. */
struct symbol {
    const char *name, *version;
    void *wrapper; /* ours of that name, or NULL */
    struct map by_caller;
};

/* NULL if no loaded library has it. With a NULL caller, from the library that was loaded first. */
void *symbol_find(struct symbol *symbol, const void *caller);

#endif
