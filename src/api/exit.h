/*
 * Getting the writes to shared files out as the process ends. A thread of Ferry's does it, because
 * the one that exits may be in a signal handler that has interrupted Ferry or malloc.
 */
#ifndef API_EXIT_H
#define API_EXIT_H

#include "api/api.h"

/* How long an exit waits for kernels without a word. Unless a file is shared, that is all. */
#define EXIT_GRACE_NS (2 * SECOND)

int exit_writer_start(struct runtime *runtime);
void exit_writer_stop(void);

/*
 * Waits for the work submitted so far, then writes every shared file, or names it on standard
 * error. Async-signal-safe, and does nothing in a child.
 */
void exit_write_files(void);

#endif
