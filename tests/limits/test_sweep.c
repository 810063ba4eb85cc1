/* Fails the first call of a kind, then the second, and so on, each in a process of its own. */
#include "limits/failures.h"
#include "limits/stand_in.h"
#include "limits/tour.h"
#include "runtime/settings.h"
#include "support/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_NOTHING_FAILED 3
/* Fewer would mean that the calls are escaping the wrappers. */
#define FEWEST_CALLS 10

static const struct series {
    const char *name;
    enum failure_kind kind;
    bool on_stand_in;
    enum tour_route route;
} sweeps[] = {
    {"allocations_on_the_emulated_device", FAIL_ALLOCATION, false, TOUR_EVERYTHING},
    {"mappings_on_the_emulated_device", FAIL_MAPPING, false, TOUR_EVERYTHING},
    {"mappings_while_spilling", FAIL_MAPPING, false, TOUR_WITH_BALLAST},
    {"allocations_while_spilling", FAIL_ALLOCATION, true, TOUR_WITH_BALLAST},
    {"driver_calls_with_small_blocks", FAIL_DRIVER_CALL, true, TOUR_EVERYTHING},
    {"allocations_with_mapped_frames", FAIL_ALLOCATION, true, TOUR_PLAIN_LAUNCH},
    {"mappings_with_mapped_frames", FAIL_MAPPING, true, TOUR_PLAIN_LAUNCH},
    {"driver_calls_with_mapped_frames", FAIL_DRIVER_CALL, true, TOUR_PLAIN_LAUNCH},
};

static unsigned get_number(const char *variable)
{
    const char *text = getenv(variable);
    require(text);
    return (unsigned)strtoul(text, NULL, 10);
}

static void set_number(const char *variable, size_t number)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%zu", number);
    setenv(variable, text, true);
}

static void take_tour_with_failure(void)
{
    const struct series *sweep = &sweeps[get_number("SWEEP")];
    const bool for_good = get_number("SWEEP_FOR_GOOD");
    setenv("FERRY_BACKEND", "emulated", true);
    setenv("FERRY_ARENA", "32M", true);
    if (sweep->route == TOUR_WITH_BALLAST)
        set_number("FERRY_HOST_BUDGET", TOUR_SLOTS * MIN_BLOCK_SIZE);
    if (sweep->on_stand_in)
        stand_in_use();

    const struct holdings before = failures_holdings();
    failures_arm(sweep->kind, get_number("SWEEP_NTH"), for_good);
    const struct tour tour =
        tour_take(sweep->route == TOUR_PLAIN_LAUNCH ? GRANULE : MIN_BLOCK_SIZE, sweep->route);
    const bool any_failed = failures_disarm();
    const struct holdings after = failures_holdings();

    require(after.allocations == before.allocations);
    require(after.mapped_bytes == before.mapped_bytes);
    require(after.descriptors == before.descriptors);
    require(after.threads == before.threads);
    require(after.driver_objects == before.driver_objects || failures_hit_a_release());
    require(!tour.abandoned || for_good);
    require(any_failed || (!tour.errors && !*tour.plain_refusal));
    if (!any_failed)
        exit(EXIT_NOTHING_FAILED);
}

/* The driver's complaints are in order about what it would not release, or what would not open. */
static bool is_acceptable(const struct outcome *outcome)
{
    const char *output = outcome->output;
    const bool may_complain = strstr(output, "a release failed") || strstr(output, "not writable");
    return outcome->exit_code == 0 && (may_complain || !strstr(output, "broken rule")) &&
           (!strstr(output, "caught SIGBUS") || strstr(output, "could not be served"));
}

/* Returns how many runs had a failure. */
static unsigned fail_each_call(size_t index, bool for_good)
{
    set_number("SWEEP", index);
    set_number("SWEEP_FOR_GOOD", for_good);
    for (unsigned nth = 1;; nth++) {
        set_number("SWEEP_NTH", nth);
        harness_feed_watchdog();
        const struct outcome outcome = child_run("tour");
        if (outcome.exit_code == EXIT_NOTHING_FAILED)
            return nth - 1;
        if (!is_acceptable(&outcome))
            fail_msg(
                "exit code %d, signal %d: SWEEP=%zu SWEEP_FOR_GOOD=%d SWEEP_NTH=%u %s tour\n%s",
                outcome.exit_code, outcome.signal, index, for_good, nth, program_invocation_name,
                outcome.output);
    }
}

static void run_sweep(void **state)
{
    const struct series *sweep = *state;
    if (sweep->on_stand_in && !stand_in_is_built)
        skip_because("the test driver needs the headers of CUDA 13");
    const unsigned once = fail_each_call((size_t)(sweep - sweeps), false);
    const unsigned for_good = fail_each_call((size_t)(sweep - sweeps), true);
    print_message("swept %u calls once and %u for good\n", once, for_good);
    assert_true(once >= FEWEST_CALLS && for_good >= FEWEST_CALLS);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[LENGTH(sweeps)];
    for (size_t index = 0; index < LENGTH(sweeps); index++)
        tests[index] = (struct CMUnitTest){.name = sweeps[index].name,
                                           .test_func = run_sweep,
                                           .initial_state = (void *)&sweeps[index]};
    child_dispatch(argc, argv, &(struct child){"tour", take_tour_with_failure}, 1);
    return RUN_TESTS(tests);
}
