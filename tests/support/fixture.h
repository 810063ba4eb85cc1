/*
 * A fresh runtime for each case, on the backend that FERRY_BACKEND names. A case starts it itself,
 * because cmocka replaces the SIGSEGV handler between a set-up function and its case.
 */
#ifndef SUPPORT_FIXTURE_H
#define SUPPORT_FIXTURE_H

#include "support/harness.h"

#define BLOCK (64 * KIB)
#define BLOCK_WORDS (BLOCK / sizeof(uint32_t))
#define FOREIGN_BYTES (4 * BLOCK)

#define RUNTIME_TEST(test) cmocka_unit_test_teardown(test, fixture_teardown)
/* Exits with 77 if the backend is not available. */
#define RUN_RUNTIME_TESTS(tests) (fixture_choose_backend(), RUN_TESTS(tests))

void fixture_choose_backend(void);
/* Checks that blocks, frames, holds, descriptors and threads all came back. */
int fixture_teardown(void **state);

/* With the settings as they stand. The teardown withdraws any that a case has configured. */
void start_as_configured(void);
void start_runtime(size_t frames, size_t block_size);
/* The same with the smallest blocks, and with nothing moved before a kernel or a hint asks. */
void start_on_demand(size_t frames);

bool is_emulated(void);
void skip_unless_emulated(void);

/* The teardown frees it. */
void *managed(size_t size);
/* FOREIGN_BYTES that kernels can reach but Ferry does not manage, so no counter sees them. */
void *foreign_memory(void);
/* The teardown destroys it. */
ferry_stream *new_stream(void);

/* In use on the device, by its own count. On a real GPU that includes other processes' memory. */
size_t device_memory_used(void);
/* What the running Ferry may take of that: its budget, and a few words for each arena block. */
size_t device_memory_allowed(void);
/* Compares the two, except on a real GPU, where one reading proves nothing. */
void assert_device_within_budget(void);
bool is_real_gpu(void);

struct runtime *the_runtime(void);
ferry_stats stats(void);
ferry_range_info query(const void *ptr, size_t size);
/* NULL, or the invariant that the pager breaks just now. */
const char *broken_invariant(void);

#endif
