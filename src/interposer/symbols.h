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

/*
 * NULL if no loaded library has it. The first answer for a NULL caller stands for all callers that
 * are not linked to the library, such as those that got a pointer from dlsym.
 */
void *symbol_find(struct symbol *symbol, const void *caller);
/* The wrapper among those that dlsym should give instead of the library's function, or NULL. */
void *symbols_look_up(struct symbol *const *wrapped, size_t count, void *handle, const char *name,
                      const void *caller);
/* cuBLAS calls cuBLASLt, and what it passes there may mean more than the manual says. */
bool symbol_is_cublas_code(const void *caller);

#endif
