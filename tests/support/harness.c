#include "support/harness.h"

#include "base/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WATCHDOG_NS (60 * SECOND)
#define MAX_THREADS 128

static _Atomic uint64_t last_fed;

#ifdef __SANITIZE_THREAD__
/* A block is copied while kernels may write it, on purpose: a copy that raced is thrown away. */
const char *__tsan_default_suppressions(void)
{
    return "race:run_copy\n";
}
#endif

void harness_feed_watchdog(void)
{
    /* Relaxed, so that it hides no race from a sanitizer. */
    atomic_store_explicit(&last_fed, os_now(), memory_order_relaxed);
}

/* A thread, because a deadlock in the runtime may leave every signal blocked. */
static void *watch(void *unused)
{
    while (os_now() < last_fed + WATCHDOG_NS)
        sleep_ns(SECOND);
    (void)fputs("the test hung\n", stderr);
    _exit(EXIT_FAILURE);
    return unused;
}

void harness_start(void)
{
    pthread_t watchdog;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    harness_feed_watchdog();
    require(os_start_thread(&watchdog, "watchdog", watch, NULL) == 0);
    pthread_detach(watchdog);
    cmocka_set_test_filter(getenv("TEST_FILTER"));
}

void use_small_arena(void)
{
    setenv("FERRY_ARENA", "4G", false);
}

void harness_die(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: not true: %s (last error: '%s')\n", file, line, condition,
                  ferry_last_error());
    _exit(EXIT_FAILURE);
}

void harness_assert_result(int result, int expected, const char *cause, const char *file, int line)
{
    if (result == expected && strstr(ferry_last_error(), cause))
        return;
    print_error("expected %d '%s', got %d '%s'\n", expected, cause, result, ferry_last_error());
    _fail(file, line);
}

struct runner {
    pthread_t thread;
    size_t index;
    void (*run)(size_t index, void *context);
    void *context;
};

static void *start_runner(void *argument)
{
    const struct runner *runner = argument;
    runner->run(runner->index, runner->context);
    return NULL;
}

void run_threads(size_t count, void (*run)(size_t index, void *context), void *context)
{
    struct runner runners[MAX_THREADS];
    require(count <= MAX_THREADS);
    for (size_t index = 0; index < count; index++) {
        runners[index] = (struct runner){.index = index, .run = run, .context = context};
        require(pthread_create(&runners[index].thread, NULL, start_runner, &runners[index]) == 0);
    }
    for (size_t index = 0; index < count; index++)
        pthread_join(runners[index].thread, NULL);
}

void sleep_ns(uint64_t duration)
{
    nanosleep(&(struct timespec){(time_t)(duration / SECOND), (long)(duration % SECOND)}, NULL);
}
