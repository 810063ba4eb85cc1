/* The fault handler beside the rest of the process: other handlers, real crashes and forks. */
#include "backend/emulated.h"
#include "host/fault.h"
#include "runtime/launch.h"
#include "support/child.h"
#include "support/workload.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static struct array written_on_the_device(void)
{
    const struct array array = new_array(4);
    move_to(array, 0);
    gpu_fill(array, 1, NULL);
    assert_ok(ferry_sync());
    return array;
}

static volatile char *forbidden_page(void)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(page != MAP_FAILED);
    return page;
}

CASE(errno_survives_a_fault)
{
    start_runtime(8, BLOCK);
    volatile uint32_t *words = written_on_the_device().words;
    volatile int *error = &errno;
    *error = EXDEV;
    words[0] = words[BLOCK_WORDS];
    assert_int_equal(*error, EXDEV);
    assert_int_equal(stats().cpu_faults, 2);
}

static struct {
    volatile char *volatile page;
    void *volatile address;
    volatile int code, calls;
} foreign_fault;

static void open_foreign_page(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    foreign_fault.address = info->si_addr;
    foreign_fault.code = info->si_code;
    foreign_fault.calls++;
    mprotect((void *)foreign_fault.page, 1, PROT_READ | PROT_WRITE);
}

CASE(foreign_faults_reach_the_earlier_handler)
{
    struct sigaction action = {.sa_sigaction = open_foreign_page, .sa_flags = SA_SIGINFO};
    assert_int_equal(sigaction(SIGSEGV, &action, NULL), 0);
    start_runtime(8, BLOCK);
    const struct array array = written_on_the_device();

    foreign_fault.page = forbidden_page();
    foreign_fault.page[123] = 1;
    assert_true(cpu_sees(array, 1, 0));
    assert_int_equal(foreign_fault.calls, 1);
    assert_ptr_equal(foreign_fault.address, &foreign_fault.page[123]);
    assert_int_equal(foreign_fault.code, SEGV_ACCERR);
    munmap((void *)foreign_fault.page, 1);
}

CASE(shutdown_restores_the_earlier_handler)
{
    struct sigaction action = {.sa_sigaction = open_foreign_page, .sa_flags = SA_SIGINFO};
    assert_int_equal(sigaction(SIGSEGV, &action, NULL), 0);
    start_runtime(8, BLOCK);
    sigaction(SIGSEGV, NULL, &action);
    assert_true(action.sa_sigaction != open_foreign_page && (action.sa_flags & SA_ONSTACK));

    assert_ok(ferry_shutdown());
    sigaction(SIGSEGV, NULL, &action);
    assert_true(action.sa_sigaction == open_foreign_page);
}

static struct {
    const volatile uint32_t *word;
    uint32_t expected;
    _Atomic unsigned reads, wrong_reads;
} ticker;

static void read_on_tick(int number)
{
    (void)number;
    ticker.wrong_reads += *ticker.word != ticker.expected;
    ticker.reads++;
}

/* Aimed at this thread, so that none of the CUDA driver's threads gets the signal. */
static timer_t start_ticking(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
    event._sigev_un._tid = gettid();
    const struct timespec period = {0, MILLISECOND};
    timer_t timer;
    require(signal(SIGALRM, read_on_tick) != SIG_ERR);
    require(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    require(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0);
    return timer;
}

CASE(a_signal_handler_may_read_during_launches_and_syncs)
{
#ifdef __SANITIZE_THREAD__
    print_message("skipped: the thread sanitizer runs handlers with SIGSEGV blocked\n");
    skip();
#endif
    start_runtime(8, BLOCK);
    const struct array array = written_on_the_device();
    /* Kernels keep taking the block away, but leave the handler's word as it is. */
    const struct array updated = words_of(array, 1, 32);
    ticker.word = array.words;
    ticker.expected = pattern_word(1, 0);

    unsigned updates = 0;
    timer_t timer = start_ticking();
    for (; ticker.reads < 1000; updates++) {
        gpu_update(updated, NULL);
        require(ferry_sync() == 0);
    }
    assert_int_equal(timer_delete(timer), 0);
    assert_int_equal(ticker.wrong_reads, 0);
    assert_true(cpu_sees(updated, 1, updates));
}

static sigjmp_buf way_out;

static void jump_away(int number)
{
    siglongjmp(way_out, number);
}

static void end_thread(int number)
{
    (void)number;
    pthread_exit(NULL);
}

static void *read_until_stopped(void *word)
{
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
    if (!sigsetjmp(way_out, true))
        require(*(volatile uint32_t *)word && !"the read was served");
    return NULL;
}

/* Stops a thread that waits in a fault: by the handler if there is one, and else by cancelling. */
static void abandon_faults(void (*handler)(int))
{
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    skip_because("the sanitizers lose track of a thread that leaves nested handlers");
#endif
    skip_unless_emulated();
    start_on_demand(8);
    const struct array array = new_array(1);
    require(signal(SIGUSR1, handler) != SIG_ERR);
    for (uint32_t round = 0; round <= FAULT_SEATS; round++) {
        move_to(array, 0);
        gpu_fill(array, round, NULL);
        assert_ok(ferry_sync());

        pthread_t thread;
        const uint64_t faults = stats().cpu_faults;
        emulated_stall_copies(true);
        require(pthread_create(&thread, NULL, read_until_stopped, array.words) == 0);
        wait_until(stats().cpu_faults > faults);
        require((handler ? pthread_kill(thread, SIGUSR1) : pthread_cancel(thread)) == 0);
        pthread_join(thread, NULL);
        emulated_stall_copies(false);
        assert_true(cpu_sees(array, round, 0));
    }
}

CASE(jumping_out_of_a_fault_leaks_no_seat)
{
    abandon_faults(jump_away);
}

CASE(exiting_in_a_fault_leaks_no_seat)
{
    abandon_faults(end_thread);
}

CASE(cancellation_in_a_fault_leaks_no_seat)
{
    abandon_faults(NULL);
}

static void write_to_a_forbidden_page(void)
{
    *(volatile char *)managed(1) = 1;
    *forbidden_page() = 1;
}

CASE(a_real_crash_still_crashes)
{
    assert_int_equal(child_run("crash").signal, SIGSEGV);
}

static void write_after_free(void)
{
    volatile char *bytes = managed(4 * BLOCK);
    bytes[0] = 1;
    require(ferry_free((void *)bytes) == 0);
    bytes[0] = 2;
}

CASE(a_use_after_free_crashes)
{
    assert_int_equal(child_run("use-after-free").signal, SIGSEGV);
}

static void read_while_copies_fail(void)
{
    const struct array array = written_on_the_device();
    emulated_fail_copies(0, UINT32_MAX);
    require(cpu_sees(array, 1, 0));
}

CASE(a_fault_that_cannot_be_served_is_a_bus_error)
{
    skip_unless_emulated();
    const struct outcome outcome = child_run("failed-copy");
    assert_int_equal(outcome.signal, SIGBUS);
    assert_non_null(strstr(outcome.output, "could not be served"));
}

static void begin_launch(const void *args, size_t size)
{
    ferry_view view;
    void *cuda_stream;
    const int error = ferry_launch_begin(&view, &cuda_stream, args, size, NULL);
    if (!error)
        return;

    /* The emulated device refuses the call, but can take the same steps. */
    struct runtime *runtime = the_runtime();
    require(error == -ENOTSUP && launch_lock(runtime->default_stream) == 0);
    require(launch_begin(runtime, runtime->default_stream, NULL, args, size, &view) == 0);
    os_restore_signals();
}

static void read_inside_a_launch(void)
{
    start_runtime(16, BLOCK);
    const struct array array = written_on_the_device();
    begin_launch(&array.words, sizeof array.words);
    require(ferry_host_acquire(array.words, array.size, FERRY_READ) == -EDEADLK);
    require(cpu_sees(array, 1, 0));
}

CASE(a_fault_that_waits_for_its_own_launch_is_a_bus_error)
{
    const uint64_t start = os_now();
    const struct outcome outcome = child_run("open-launch");
    assert_int_equal(outcome.signal, SIGBUS);
    assert_non_null(strstr(outcome.output, "between a launch's begin and its end"));
    assert_true(os_now() - start >= 5 * SECOND);
}

static void write_from_a_fork(void)
{
    const struct array array = new_array(1);
    cpu_fill(array, 1);
    const pid_t forked = fork();
    if (forked == 0) {
        require(!ferry_malloc(1) && strstr(ferry_last_error(), "fork"));
        cpu_fill(array, 2);
        _exit(0);
    }
    int status;
    require(waitpid(forked, &status, 0) == forked && WIFSIGNALED(status));
    require(cpu_sees(array, 1, 0) && gpu_sees(array, 1, 0));
}

CASE(a_fork_cannot_corrupt_its_parent)
{
    const struct outcome outcome = child_run("fork");
    assert_int_equal(outcome.exit_code, 0);
    assert_non_null(strstr(outcome.output, "child of a fork"));
}

int main(int argc, char **argv)
{
    const struct child children[] = {
        {"crash", write_to_a_forbidden_page},
        {"use-after-free", write_after_free},
        {"failed-copy", read_while_copies_fail},
        {"open-launch", read_inside_a_launch},
        {"fork", write_from_a_fork},
    };
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(errno_survives_a_fault),
        RUNTIME_TEST(foreign_faults_reach_the_earlier_handler),
        RUNTIME_TEST(shutdown_restores_the_earlier_handler),
        RUNTIME_TEST(a_signal_handler_may_read_during_launches_and_syncs),
        RUNTIME_TEST(jumping_out_of_a_fault_leaks_no_seat),
        RUNTIME_TEST(exiting_in_a_fault_leaks_no_seat),
        RUNTIME_TEST(cancellation_in_a_fault_leaks_no_seat),
        RUNTIME_TEST(a_real_crash_still_crashes),
        RUNTIME_TEST(a_use_after_free_crashes),
        RUNTIME_TEST(a_fault_that_cannot_be_served_is_a_bus_error),
        RUNTIME_TEST(a_fault_that_waits_for_its_own_launch_is_a_bus_error),
        RUNTIME_TEST(a_fork_cannot_corrupt_its_parent),
    };
    child_dispatch(argc, argv, children, LENGTH(children));
    return RUN_RUNTIME_TESTS(tests);
}
