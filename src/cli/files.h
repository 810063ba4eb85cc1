/* The files of the commands that turn a trace into something else. Errors are the library's. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdio.h>

/* A path of - is standard input. Sets *name to what messages should call the file. */
int files_open_trace(const char *path, FILE **file, const char **name);

/* Refuses to overwrite a trace. */
int files_create(const char *path, FILE **file);
/* Closes it, and discards it after `error` or a failed write. Returns the first error. */
int files_finish(const char *path, FILE *file, int error);

#endif
