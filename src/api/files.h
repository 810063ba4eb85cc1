#ifndef API_FILES_H
#define API_FILES_H

#include "api/api.h"

/* If a shared mapping starts at `ptr`, waits for all streams and writes its dirty blocks. */
int files_prepare_free(struct runtime *runtime, const void *ptr);

/*
 * For a runtime that is about to end: writes every shared mapping's dirty blocks to its file. It
 * gives up on those that kernels keep from it for `stall_limit` nanoseconds. Each file that
 * loses writes is named on standard error, so the caller need not print the error.
 */
int files_write_back(struct runtime *runtime, uint64_t stall_limit);

#endif
