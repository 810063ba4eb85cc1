/* A meeting place of the test's own, and the processes that it starts. */
#ifndef SHARE_SCRATCH_H
#define SHARE_SCRATCH_H

#include "support/harness.h"

#include <limits.h>
#include <sys/types.h>

#define SHARE_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_make, scratch_remove)

/* FERRY_SHARE_DIR names it. It does not exist yet, but its parent does. */
extern char scratch_directory[PATH_MAX];

int scratch_make(void **state);
/* Kills what scratch_fork has started, too. */
int scratch_remove(void **state);

struct scratch_path {
    char text[2 * PATH_MAX];
};

struct scratch_path scratch_path(const char *name);

/* As fork. The child dies with the test. */
pid_t scratch_fork(void);
/* Sends the signal, and waits until the child has stopped, or has ended and been reaped. */
void scratch_signal(pid_t child, int signal);
/* Waits for the child's end, and returns its status. */
int scratch_wait(pid_t child);

/* Zeroed memory that children share, whether or not they exec. */
void *scratch_shared_memory(size_t size);

#endif
