/* Runs programs on the test driver, with a time limit, and collects what they did. */
#ifndef INTERPOSER_SUPPORT_PROCESS_H
#define INTERPOSER_SUPPORT_PROCESS_H

#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>

#include <cmocka.h>

#define CASE(name) static void name(void **state __attribute__((unused)))
#define RUN_TESTS(tests)                                                                           \
    (cmocka_set_test_filter(getenv("TEST_FILTER")), cmocka_run_group_tests(tests, NULL, NULL) != 0)

/* A list that ends in NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct path {
    char text[PATH_MAX];
};

/* Relative to this program, so that a copied build still works. */
struct path built(const char *name);
/* From this build, unless TEST_IMAGES names a directory with another toolkit's. */
struct path compiled_image(const char *name);
/* This build's, unless TEST_FERRY names another's, such as one made with an older toolkit. */
#define FERRY_COMMAND                                                                              \
    (getenv("TEST_FERRY") ? getenv("TEST_FERRY") : built("../../src/cli/ferry").text)

struct process {
    pid_t id;
    int output, record;
};

struct outcome {
    int exit_code; /* -1 if a signal ended it */
    int signal;
    char output[16384]; /* stdout and stderr together */
    char record[4096];  /* the test driver's */
};

/* `settings` may be NULL. It adds NAME=VALUE to an environment with no settings of Ferry's. */
struct process process_start(const char *const *settings, const char *const *command);
void process_wait_for_output(struct process process, const char *text);
struct outcome process_finish(struct process process);

struct outcome run(const char *const *settings, const char *const *command);
/* The arguments are those of `ferry run`. */
#define ferry_run(settings, ...) run(settings, WORDS(FERRY_COMMAND, "run", __VA_ARGS__))

/* Each shows the output if it fails. All but the last also need the driver's record empty. */
void assert_exit_code(const struct outcome *outcome, int exit_code);
void assert_success(const struct outcome *outcome);
void assert_output_has(const struct outcome *outcome, const char *text);

#endif
