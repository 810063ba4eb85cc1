/* Finds what each function uses, and whether it can be rewritten. */
#ifndef REWRITE_ANALYSIS_H
#define REWRITE_ANALYSIS_H

#include "rewrite/module.h"

/* Fails with the module's error set. */
bool module_analyse(struct module *module);

/* Whether it is one of the driver's functions that follow no pointer to Ferry's memory. */
bool symbol_is_harmless(const struct symbol *function);

/* Sets is_visited in all that the symbol uses, directly or not, and in itself. */
void symbol_visit_used(struct symbol *symbol);

#endif
