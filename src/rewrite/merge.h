/* Joins the PTX of files that were compiled separately and then linked. */
#ifndef REWRITE_MERGE_H
#define REWRITE_MERGE_H

#include "rewrite/tokens.h"

#include <stdio.h>

/*
 * Writes one module, which is fit for rewrite_kernel and not for an assembler. Private names that
 * clash are changed. Fails if a file is malformed, they have different targets, it is unclear which
 * definition the linker took, or there is no memory.
 */
bool merge_modules(const struct text *files, size_t count, FILE *to);

#endif
