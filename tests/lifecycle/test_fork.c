/* fork while another thread starts, configures or shuts down Ferry. The child must not hang. */
#include "runtime/stream.h"
#include "support/workload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Stopping a thread in the middle of a call ---- */

static atomic_bool should_pause, has_paused;

int __real_runtime_create(struct runtime **created);
int __real_settings_override(const char *name, const char *value);

static int pause_and_return(int result)
{
    has_paused = should_pause;
    wait_until(!should_pause);
    return result;
}

int __wrap_runtime_create(struct runtime **created)
{
    return pause_and_return(__real_runtime_create(created));
}

int __wrap_settings_override(const char *name, const char *value)
{
    return pause_and_return(__real_settings_override(name, value));
}

/* ---- Cases ---- */

static void *start(void *unused)
{
    require(ferry_sync() == 0);
    return unused;
}

static void *configure(void *unused)
{
    require(ferry_configure("budget", "1M") == 0);
    return unused;
}

static void *shut_down(void *unused)
{
    require(ferry_shutdown() == 0);
    return unused;
}

static bool is_refused(void)
{
    return !ferry_malloc(1) && strstr(ferry_last_error(), "child of a fork") &&
           ferry_configure("budget", "2M") == -ENOTSUP && ferry_shutdown() == -ENOTSUP;
}

static bool can_configure(void)
{
    return ferry_configure("budget", "2M") == 0 && ferry_shutdown() == 0;
}

static bool holds_in_a_fork(bool (*check)(void))
{
    int status;
    const pid_t child = fork();
    if (child == 0) {
        alarm(30);
        should_pause = false;
        _exit(!check());
    }
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool holds_in_a_fork_during(void *(*call)(void *), bool (*check)(void))
{
    pthread_t thread;
    has_paused = false;
    should_pause = true;
    require(pthread_create(&thread, NULL, call, NULL) == 0);
    wait_until(has_paused);
    const bool holds = holds_in_a_fork(check);
    should_pause = false;
    pthread_join(thread, NULL);
    return holds;
}

CASE(a_fork_during_the_first_call_is_refused)
{
    assert_ok(ferry_configure("budget", "1M"));
    assert_true(holds_in_a_fork_during(start, is_refused));
}

CASE(a_fork_during_configuration_may_use_ferry)
{
    assert_true(holds_in_a_fork_during(configure, can_configure));
}

CASE(a_fork_during_a_shutdown_is_refused_and_a_later_one_is_not)
{
    pthread_t thread;
    assert_ok(ferry_configure("budget", "1M"));
    struct gate *gate = ferry_calloc(1, sizeof *gate);
    hold_at_gate(gate, NULL);
    /*
     * Takes the fault now. The kernel reads the gate through another mapping, so ThreadSanitizer
     * cannot see that a later fault's handler ends before the shutdown can.
     */
    __atomic_store_n(&gate->open, 0, __ATOMIC_RELAXED);
    require(pthread_create(&thread, NULL, shut_down, NULL) == 0);
    /* The outcome must be the same however far the shutdown has got. */
    sleep_ns(50 * MILLISECOND);
    const bool was_refused = holds_in_a_fork(is_refused);
    __atomic_store_n(&gate->open, 1, __ATOMIC_RELEASE);
    pthread_join(thread, NULL);
    assert_true(was_refused);
    assert_true(holds_in_a_fork(can_configure));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(a_fork_during_the_first_call_is_refused),
        RUNTIME_TEST(a_fork_during_configuration_may_use_ferry),
        RUNTIME_TEST(a_fork_during_a_shutdown_is_refused_and_a_later_one_is_not),
    };
    return RUN_RUNTIME_TESTS(tests);
}
