/* What every test program needs: cmocka, a watchdog and a few more assertions. */
#ifndef SUPPORT_HARNESS_H
#define SUPPORT_HARNESS_H

#include "base/util.h"

#include <ferry/ferry.h>

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* cmocka passes every case a state that few of them need. */
#define CASE(name) static void name(void **state __attribute__((unused)))

/* Runs the cases that match the pattern in TEST_FILTER, or all of them, under the watchdog. */
#define RUN_TESTS(tests) (harness_start(), cmocka_run_group_tests(tests, NULL, NULL) != 0)

void harness_start(void);
/* The program fails if a minute passes without this call. */
void harness_feed_watchdog(void);

/*
 * For a program that starts Ferry many times. The arrays for the emulated device's own arena take
 * over 300 MiB, all of which calloc writes under a sanitizer or meson's MALLOC_PERTURB_.
 */
void use_small_arena(void);

#define skip_because(reason) (print_message("skipped: %s\n", reason), skip())

/* For other threads and child processes, where cmocka's assertions cannot unwind. */
#define require(condition) ((condition) ? (void)0 : harness_die(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void harness_die(const char *file, int line, const char *condition);

#define assert_ok(call) harness_assert_result(call, 0, "", __FILE__, __LINE__)
/* The call returns -code, and its message contains `cause`. */
#define assert_fails(call, code, cause)                                                            \
    harness_assert_result(call, -(code), cause, __FILE__, __LINE__)
#define assert_allocation_fails(call, code, cause) assert_fails((call) ? 0 : -errno, code, cause)
void harness_assert_result(int result, int expected, const char *cause, const char *file, int line);

/* Gives each thread its index, and waits for them all. */
void run_threads(size_t count, void (*run)(size_t index, void *context), void *context);

void sleep_ns(uint64_t duration);

/* Only the watchdog bounds the wait. */
#define wait_until(condition)                                                                      \
    while (!(condition))                                                                           \
    sleep_ns(200 * MICROSECOND)

#endif
