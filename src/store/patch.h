/* Writing scattered bytes to a file, and none of those between them. */
#ifndef STORE_PATCH_H
#define STORE_PATCH_H

#include "base/util.h"

#include <sys/types.h>

/*
 * Writes the bytes in which `now` differs from `before`, for a range of a file that is open without
 * O_DIRECT. Each byte that reaches the file is also stored in `before`, even if a later one fails.
 * `now` may change meanwhile. Gives `size`, 0 if the file is too short, or a negative errno value.
 */
ssize_t patch_file(int descriptor, uint64_t offset, const char *now, char *before, size_t size);

#endif
