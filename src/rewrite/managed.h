/* Takes the __managed__ variables out of PTX, so that they can live in memory of the caller's. */
#ifndef REWRITE_MANAGED_H
#define REWRITE_MANAGED_H

#include "rewrite/module.h"

#include <stdio.h>

struct managed_variable {
    size_t size, alignment;
    size_t element_size;
    bool is_float;
    struct text initial_value; /* empty if it has none */
};

bool symbol_is_managed(const struct symbol *symbol);
/* Says why it cannot be taken out, in words that complete "the variable ...", or gives NULL. */
const char *managed_describe(const struct symbol *symbol, struct managed_variable *variable);
/* `memory` has the size of a variable that was described. */
void managed_initialize(const struct managed_variable *variable, void *memory);

/*
 * Writes the module without their declarations. Set each one's slot to its address first. A
 * function that names one gets a register of that name, which holds the address. Fails for lack of
 * memory.
 */
bool managed_write(const struct module *module, FILE *to);

#endif
