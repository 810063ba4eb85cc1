/* Paths that differ between the processes of one job. */
#ifndef BASE_PATTERN_H
#define BASE_PATTERN_H

#include <stddef.h>

/*
 * In the pattern, %p is the process, %h the host and %% a percent sign. `variable` is the setting
 * that gave it, for the message.
 */
int pattern_expand(const char *variable, const char *pattern, char *path, size_t size);

#endif
