/* A directory for a case's spill file and mapped files. */
#ifndef TIER_SCRATCH_H
#define TIER_SCRATCH_H

#include "support/workload.h"

#define FRAMES 8
#define SLOTS 16

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

int scratch_setup(void **state);
int scratch_teardown(void **state);

/* A child process has its parent's. */
const char *scratch_directory(void);
const char *scratch_file(void);

/* With FRAMES blocks of device memory, and SLOTS of host memory. */
void start_spilling(void);

/* Gives scratch_file() this many bytes, filled as by cpu_fill. */
void write_scratch_file(size_t size, uint32_t seed);
/* What scratch_file() holds now, in ordinary memory that lasts until the next call. */
struct array read_scratch_file(void);
struct array map_scratch_file(ferry_file_mode mode);

/* Whether a kill may leave this word in a file, between a flushed one and its next update. */
bool may_outlast_a_kill(uint32_t found, uint32_t flushed);

#endif
