/* No request for managed memory reaches the driver, and each one would without the interposer. */
#include "driver/test_driver.h"
#include "interposer/support/process.h"

#include <stdlib.h>
#include <string.h>

#define SMALL "4096"

/* programs/ask_managed.c explains the routes. */
static const struct request {
    const char *program, *route;
} requests[] = {
    {"ask_managed_linked", "linked"},   {"ask_managed_linked", "linked/4"},
    {"ask_managed_linked", "linked/5"}, {"ask_managed_linked", "linked/5t"},
    {"ask_managed_linked", "default"},  {"ask_managed_linked", "default/5"},
    {"ask_managed_linked", "next"},     {"ask_managed_linked", "next/5"},
    {"ask_managed_linked", "dlsym"},    {"ask_managed", "dlsym"},
    {"ask_managed", "dlsym/4"},         {"ask_managed", "dlsym/4t"},
    {"ask_managed", "dlsym/5"},         {"ask_managed", "dlsym/5t"},
    {"ask_managed", "dlsym/4/4"},       {"ask_managed", "dlsym/4/5"},
    {"ask_managed", "dlsym/5/4"},       {"ask_managed", "dlsym/5/5"},
    {"ask_managed", "dlsym/5t/5t"},     {"ask_managed", "dlsym/5/5/5t"},
};

/* The second form of cuGetProcAddress came with CUDA 12. */
static bool driver_has(const char *route)
{
    const char *release = getenv(TEST_DRIVER_VERSION);
    return !release || strncmp(release, "11.", 3) != 0 || !strchr(route, '5');
}

#define FOR_EACH_REQUEST(request)                                                                  \
    for (const struct request *request = requests;                                                 \
         request < requests + sizeof requests / sizeof *requests; request++)                       \
        if (driver_has(request->route))

static void assert_all_contained(const char *const *settings, const char *size, const char *answer,
                                 const char *cause)
{
    FOR_EACH_REQUEST(request)
    {
        const struct outcome outcome =
            ferry_run(settings, "--", built(request->program).text, request->route, size);
        if (*outcome.record || outcome.exit_code)
            print_error("%s, by the route %s:\n", request->program, request->route);
        assert_success(&outcome);
        assert_output_has(&outcome, answer);
        assert_output_has(&outcome, cause);
    }
}

CASE(without_the_interposer_every_route_reaches_the_driver)
{
    FOR_EACH_REQUEST(request)
    {
        const struct outcome outcome =
            run(NULL, WORDS(built(request->program).text, request->route, SMALL));
        assert_output_has(&outcome, "granted");
        assert_string_equal(outcome.record, "managed allocation\n");
    }
}

CASE(ferry_serves_every_route)
{
    assert_all_contained(WORDS("FERRY_BUDGET=16M"), SMALL, "granted", "");
}

CASE(a_budget_beyond_the_device_lets_nothing_through)
{
    assert_all_contained(WORDS("FERRY_BUDGET=1G"), SMALL, "granted", "memory is short");
}

CASE(a_full_device_lets_nothing_through)
{
    assert_all_contained(WORDS(TEST_DRIVER_MOST_ALLOCATED "=0"), SMALL, "refused", "FERRY_BUDGET");
}

CASE(a_bad_setting_lets_nothing_through)
{
    assert_all_contained(WORDS("FERRY_BLOCK_SIZE=3"), SMALL, "refused", "FERRY_BLOCK_SIZE");
}

/* The CPU can use the memory, and the first launch fails. */
CASE(a_device_without_virtual_memory_lets_nothing_through)
{
    assert_all_contained(WORDS("FERRY_BUDGET=16M", TEST_DRIVER_NO_VIRTUAL_MEMORY "=1"), SMALL,
                         "granted", "");
}

CASE(an_absurd_size_lets_nothing_through)
{
    assert_all_contained(WORDS("FERRY_BUDGET=16M"), "0xffffffffffffff00", "refused", "");
}

CASE(a_size_of_zero_lets_nothing_through)
{
    assert_all_contained(WORDS("FERRY_BUDGET=16M"), "0", "refused", "");
}

CASE(the_emulated_backend_lets_nothing_through)
{
    assert_all_contained(WORDS("FERRY_BACKEND=emulated"), SMALL, "granted", "");
}

CASE(a_program_started_by_the_program_is_contained_too)
{
    const struct outcome outcome =
        ferry_run(NULL, "--budget", "16M", "--", "sh", "-c",
                  "cd / && \"$0\" dlsym/4 4096; :", built("ask_managed").text);
    assert_success(&outcome);
    assert_output_has(&outcome, "granted");
}

static void assert_runtime_contained(const char *program)
{
    struct outcome outcome = run(NULL, WORDS(built(program).text));
    assert_output_has(&outcome, "the runtime holds the driver's allocator");
    outcome = ferry_run(NULL, "--", built(program).text);
    assert_success(&outcome);
    assert_output_has(&outcome, "the runtime holds only a replacement");
}

CASE(static_cudart_is_handed_ferrys_allocator)
{
    assert_runtime_contained("ask_static_runtime");
}

CASE(shared_cudart_is_handed_ferrys_allocator)
{
    assert_runtime_contained("ask_shared_runtime");
}

/* The test driver cannot read a fatbin, so test_refusals.c has those. */
CASE(a_managed_variable_reaches_the_driver_only_without_the_interposer)
{
    const struct path program = built("use_variables"), image = built("variables.ptx");
    for (const char *const *how = WORDS("module", "library"); *how; how++) {
        struct outcome outcome = run(NULL, WORDS(program.text, *how, image.text));
        assert_string_equal(outcome.record, **how == 'm' ? "managed module\n"
                                                         : "managed module\nmanaged variable\n");
        for (const char *const *setting = WORDS("FERRY_RUN_CHECKED=0", "FERRY_RUN_CHECKED=1",
                                                "FERRY_DISABLE=all", "FERRY_BACKEND=emulated");
             *setting; setting++) {
            outcome = ferry_run(WORDS(*setting, "XDG_CACHE_HOME=/dev/null"), "--budget", "16M",
                                "--", program.text, *how, image.text);
            assert_success(&outcome);
            assert_output_has(&outcome, "served");
        }
        outcome = ferry_run(WORDS("FERRY_BLOCK_SIZE=3"), "--", program.text, *how, image.text);
        assert_exit_code(&outcome, 1);
        assert_output_has(&outcome, "FERRY_BLOCK_SIZE");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_the_interposer_every_route_reaches_the_driver),
        cmocka_unit_test(ferry_serves_every_route),
        cmocka_unit_test(a_budget_beyond_the_device_lets_nothing_through),
        cmocka_unit_test(a_full_device_lets_nothing_through),
        cmocka_unit_test(a_bad_setting_lets_nothing_through),
        cmocka_unit_test(a_device_without_virtual_memory_lets_nothing_through),
        cmocka_unit_test(an_absurd_size_lets_nothing_through),
        cmocka_unit_test(a_size_of_zero_lets_nothing_through),
        cmocka_unit_test(the_emulated_backend_lets_nothing_through),
        cmocka_unit_test(a_program_started_by_the_program_is_contained_too),
        cmocka_unit_test(static_cudart_is_handed_ferrys_allocator),
        cmocka_unit_test(shared_cudart_is_handed_ferrys_allocator),
        cmocka_unit_test(a_managed_variable_reaches_the_driver_only_without_the_interposer),
    };
    return RUN_TESTS(tests);
}
