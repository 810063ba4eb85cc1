/* Two unmodified programs under `ferry run --share`. Each is this test, started again. */
#include "interposer/support/gpu.h"
#include "interposer/support/process.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SHARED "32M"
#define DATA_SIZE (24 * MIB)
#define PIN "cuMemHostRegister_v2"

/* Returns how many passes it made. A busy machine may make it do without memory at first. */
static uint32_t update_until_resident(uint32_t *words)
{
    uint32_t passes = 0;
    for (uint64_t over_the_link = UINT64_MAX;
         over_the_link != test_driver_count().kernel_host_bytes; passes++) {
        over_the_link = test_driver_count().kernel_host_bytes;
        launch_add(words, DATA_SIZE, 1, NULL);
        require_ok(cuCtxSynchronize());
    }
    return passes;
}

/* It works, is idle until SIGUSR1, and works again. */
static int be_a_program(void)
{
    sigset_t resume;
    sigemptyset(&resume);
    sigaddset(&resume, SIGUSR1);
    require(pthread_sigmask(SIG_BLOCK, &resume, NULL) == 0);
    gpu_open();
    uint32_t *words = new_numbers(DATA_SIZE);
    uint32_t passes = update_until_resident(words);
    require(puts("idle") != EOF && fflush(stdout) == 0 && sigwait(&resume, &(int){0}) == 0);

    require(test_driver_count().device_bytes < DATA_SIZE);
    passes += update_until_resident(words);
    require(is_numbered_from(words, DATA_SIZE, passes));
    return 0;
}

/* Its data is all made by a kernel, so nothing but the other program's presence has it pinned. */
static int be_a_newcomer(void)
{
    gpu_open();
    uint32_t *words = new_managed(DATA_SIZE);
    const uint64_t pins = test_driver_calls(PIN);
    update_until_resident(words);
    while (test_driver_calls(PIN) == pins)
        usleep(1000);
    return 0;
}

static char directory[] = "/tmp/ferry-test-share-XXXXXX";
static char setting[64];

static struct process start(const char *role, const char *size)
{
    return process_start(WORDS(setting), WORDS(FERRY_COMMAND, "run", "--share", size, "--",
                                               built("test_shared_budget").text, role));
}

CASE(memory_goes_to_the_program_that_works_and_another_size_is_refused)
{
    struct process programs[2];
    for (size_t index = 0; index < LENGTH(programs); index++) {
        programs[index] = start("program", SHARED);
        process_wait_for_output(programs[index], "idle");
    }
    struct outcome outcome = run(WORDS(setting), WORDS(FERRY_COMMAND, "ps"));
    assert_output_has(&outcome, "GPU-7e570000-0000-0000-0000-000000000000: sharing 32 MiB");
    outcome = process_finish(start("program", "64M"));
    assert_output_has(&outcome, "is 64 MiB here, but 32 MiB in process");

    for (size_t index = 0; index < LENGTH(programs); index++) {
        assert_int_equal(kill(programs[index].id, SIGUSR1), 0);
        outcome = process_finish(programs[index]);
        assert_success(&outcome);
    }
}

CASE(a_program_that_will_have_to_give_way_pins_its_host_memory_ahead)
{
    const struct process first = start("program", SHARED);
    process_wait_for_output(first, "idle");
    struct outcome outcome = process_finish(start("newcomer", SHARED));
    assert_success(&outcome);
    assert_int_equal(kill(first.id, SIGUSR1), 0);
    outcome = process_finish(first);
    assert_success(&outcome);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_goes_to_the_program_that_works_and_another_size_is_refused),
        cmocka_unit_test(a_program_that_will_have_to_give_way_pins_its_host_memory_ahead),
    };
    if (argc > 1) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        return strcmp(argv[1], "program") == 0 ? be_a_program() : be_a_newcomer();
    }
    require(mkdtemp(directory));
    (void)snprintf(setting, sizeof setting, "FERRY_SHARE_DIR=%s", directory);
    const int failed = RUN_TESTS(tests);
    return run(NULL, WORDS("rm", "-r", directory)).exit_code || failed;
}
