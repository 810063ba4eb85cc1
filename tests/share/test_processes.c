/*
 * Real processes that share a budget, on the backend that FERRY_BACKEND names or on the test
 * driver. TEST_SEED and TEST_ROUNDS vary the random case.
 */
#include "backend/backend.h"
#include "backing/backing.h"
#include "limits/stand_in.h"
#include "share/worker.h"
#include "support/fixture.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LARGE (48 * MIB)
/* What the driver may take for itself when a process maps more. */
#define PAGE_TABLES (2 * MIB)

/* On a starved machine the owner of the memory may look stuck at first. */
static void make_resident(struct worker *worker, size_t size)
{
    do
        worker_do(worker, JOB_PREFETCH, 0);
    while (worker->stats.device_bytes < size);
}

static struct worker *start_with(unsigned index, size_t size)
{
    struct worker *worker = worker_start(index, "worker");
    worker_do(worker, JOB_ALLOCATE, size);
    make_resident(worker, size);
    return worker;
}

static void assert_holds(const struct worker *worker, size_t least, size_t most)
{
    assert_in_range(is_real_gpu() ? worker->stats.device_bytes : worker_device_memory(worker),
                    least, most);
}

CASE(a_busy_process_takes_from_an_idle_one_which_copies_only_what_is_dirty)
{
    struct worker *first = start_with(0, LARGE);
    assert_holds(first, LARGE, SHARED_SIZE);
    struct worker *second = start_with(1, LARGE);
    worker_do(first, JOB_NONE, 0);
    assert_holds(second, LARGE, LARGE);
    assert_holds(first, 0, SHARED_SIZE - LARGE);
    assert_int_equal(first->stats.bytes_to_host, 0);

    worker_do(second, JOB_UPDATE, LARGE);
    make_resident(first, LARGE);
    worker_do(second, JOB_NONE, 0);
    assert_holds(first, LARGE, LARGE);
    assert_in_range(second->stats.bytes_to_host, 2 * LARGE - SHARED_SIZE, LARGE);
    worker_do(first, JOB_CHECK, 0);
    worker_do(second, JOB_CHECK, 0);
}

CASE(a_plain_launch_waits_for_its_memory_to_be_handed_over)
{
    if (is_emulated())
        skip_because("plain work on the emulated device uses no frames");
    struct worker *pair[] = {start_with(0, LARGE), start_with(1, LARGE)};
    for (int turn = 0; turn < 4; turn++) {
        worker_do(pair[turn % 2], JOB_STAMP, 0);
        assert_holds(pair[turn % 2], LARGE, LARGE);
    }
    worker_do(pair[0], JOB_CHECK, 0);
    worker_do(pair[1], JOB_CHECK, 0);
}

CASE(work_finishes_beside_a_stopped_process_whose_share_comes_back_at_its_death)
{
    const struct worker *stopped = start_with(0, SHARED_SIZE);
    scratch_signal(stopped->id, SIGSTOP);
    struct worker *other = worker_start(1, "worker");
    worker_do(other, JOB_ALLOCATE, 16 * MIB);
    for (enum job job = JOB_READ; job <= JOB_CHECK; job++) {
        worker_do(other, job, 16 * MIB);
        assert_holds(other, 0, 0);
    }
    scratch_signal(stopped->id, SIGKILL);
    make_resident(other, 16 * MIB);
    worker_do(other, JOB_CHECK, 0);
}

CASE(a_process_that_shuts_ferry_down_gives_its_share_back_even_if_it_then_stops)
{
    struct worker *first = start_with(0, SHARED_SIZE);
    worker_do(first, JOB_SHUT_DOWN, 0);
    scratch_signal(first->id, SIGSTOP);
    assert_holds(start_with(1, SHARED_SIZE), SHARED_SIZE, SHARED_SIZE);
}

/* How often they hand over depends on the clock, so test_members.c checks that with its own. */
CASE(busy_processes_both_get_on)
{
    struct worker *pair[] = {start_with(0, LARGE), start_with(1, LARGE)};
    for (size_t index = 0; index < LENGTH(pair); index++)
        worker_order(pair[index], (struct order){.job = JOB_CHURN});
    /* Each is seen to work after the other has. */
    for (int turn = 0; turn < 4; turn++) {
        const uint64_t launches = pair[turn % 2]->launches;
        wait_until(!worker_is_ready(pair[turn % 2]) && pair[turn % 2]->launches > launches + 100);
        harness_feed_watchdog();
    }
    for (size_t index = 0; index < LENGTH(pair); index++)
        worker_order(pair[index], (struct order){.job = JOB_CHECK});
    for (size_t index = 0; index < LENGTH(pair); index++)
        wait_until(worker_is_ready(pair[index]));
}

/* ---- At random ---- */

static struct crowd {
    unsigned seed;
    struct worker *workers[WORKERS];
    bool is_stopped[WORKERS];
    bool may_kill;
    size_t (*measure_total)(void); /* of the device memory that they hold, or NULL */
    size_t highest_total;
    unsigned jobs;
} crowd;

static size_t any_below(size_t limit)
{
    return (size_t)rand_r(&crowd.seed) % limit;
}

/* With all of them stopped, wherever they happen to be. */
static size_t total_of_pages(void)
{
    size_t total = 0;
    for (unsigned index = 0; index < WORKERS; index++)
        if (!crowd.is_stopped[index])
            scratch_signal(crowd.workers[index]->id, SIGSTOP);
    for (unsigned index = 0; index < WORKERS; index++)
        total += worker_device_memory(crowd.workers[index]);
    for (unsigned index = 0; index < WORKERS; index++)
        if (!crowd.is_stopped[index])
            kill(crowd.workers[index]->id, SIGCONT);
    return total;
}

static void damage_meeting_place(void)
{
    glob_t files;
    if (glob(scratch_path("*").text, 0, NULL, &files) != 0)
        return;
    const int file = open(files.gl_pathv[0], O_WRONLY | O_CLOEXEC);
    const off_t at = (off_t)any_below(KIB);
    if (any_below(2))
        assert_int_equal(ftruncate(file, at), 0);
    else
        assert_int_equal(pwrite(file, &crowd.seed, sizeof crowd.seed, at), sizeof crowd.seed);
    close(file);
    globfree(&files);
}

/* The numbers are drawn whether or not they are used, so that a seed always means the same. */
static void offer_job(struct worker *worker)
{
    static const enum job jobs[] = {JOB_ALLOCATE, JOB_READ,     JOB_UPDATE,   JOB_UPDATE,
                                    JOB_STAMP,    JOB_PREFETCH, JOB_PREFETCH, JOB_CHECK};
    struct order order = {.job = jobs[any_below(LENGTH(jobs))]};
    order.array = (unsigned)any_below(WORKER_ARRAYS);
    order.size = any_below(order.array ? 10 * KIB : 40 * KIB) * KIB;
    if (!worker_is_ready(worker))
        return;
    if (worker->stats.allocated_bytes <= GRANULE)
        order = (struct order){JOB_ALLOCATE, 0, 24 * MIB + order.size / 2};
    worker_order(worker, order);
    crowd.jobs++;
}

static void play_round(void)
{
    const unsigned index = (unsigned)any_below(WORKERS);
    const size_t event = any_below(100);
    const pid_t id = crowd.workers[index]->id;
    if (event < 2 && crowd.may_kill) {
        scratch_signal(id, SIGKILL);
        crowd.workers[index] = worker_start(index, "worker");
        crowd.is_stopped[index] = false;
    } else if (event < 5 && !crowd.is_stopped[index]) {
        scratch_signal(id, SIGSTOP);
        crowd.is_stopped[index] = true;
    } else if (event < 12) {
        kill(id, SIGCONT);
        crowd.is_stopped[index] = false;
    } else if (event < 17) {
        damage_meeting_place();
    }
    offer_job(crowd.workers[index]);
    sleep_ns(any_below(20 * MILLISECOND));
    const size_t total = crowd.measure_total ? crowd.measure_total() : 0;
    crowd.highest_total = MAX(crowd.highest_total, total);
    harness_feed_watchdog();
}

static unsigned number_from(const char *variable, unsigned usual)
{
    const char *text = getenv(variable);
    return text ? (unsigned)strtoul(text, NULL, 10) : usual;
}

static void gather_crowd(void)
{
    crowd = (struct crowd){.seed = number_from("TEST_SEED", 1)};
    for (unsigned index = 0; index < WORKERS; index++)
        crowd.workers[index] = worker_start(index, "worker");
}

static void play(void)
{
    const unsigned rounds = number_from("TEST_ROUNDS", is_real_gpu() ? 200 : 400);
    for (unsigned round = 0; round < rounds || crowd.jobs < rounds / 5; round++)
        play_round();

    /* Those that are running must finish while the rest stay stopped. Then the rest go on. */
    for (int stopped = 0; stopped < 2; stopped++) {
        for (unsigned index = 0; index < WORKERS; index++) {
            struct worker *worker = crowd.workers[index];
            if (crowd.is_stopped[index] != stopped)
                continue;
            kill(worker->id, SIGCONT);
            wait_until(worker_is_ready(worker));
            for (unsigned array = 0; array < WORKER_ARRAYS; array++) {
                worker_order(worker, (struct order){JOB_CHECK, array, 0});
                wait_until(worker_is_ready(worker));
            }
        }
    }
    if (crowd.measure_total)
        print_message("%u jobs, and at most %zu MiB held\n", crowd.jobs, crowd.highest_total / MIB);
}

CASE(four_processes_allocate_compute_stop_and_die_at_random)
{
    gather_crowd();
    crowd.may_kill = true;
    crowd.measure_total = is_real_gpu() ? NULL : total_of_pages;
    play();
    if (crowd.measure_total)
        assert_in_range(crowd.highest_total, SHARED_SIZE / 2, SHARED_SIZE);
}

static size_t used_without_frames;

static size_t total_from_driver(void)
{
    const size_t used = device_memory_used();
    return used - MIN(used, used_without_frames);
}

/* Frees the workers' data, and waits until its memory has gone back. */
static size_t measure_without_frames(void)
{
    size_t frames_left = 0;
    for (unsigned index = 0; index < WORKERS; index++) {
        for (unsigned array = 0; array < WORKER_ARRAYS; array++) {
            worker_order(crowd.workers[index], (struct order){JOB_ALLOCATE, array, 0});
            wait_until(worker_is_ready(crowd.workers[index]));
        }
    }
    sleep_ns(3 * BACKING_REVIEW_NS);
    for (unsigned index = 0; index < WORKERS; index++) {
        worker_do(crowd.workers[index], JOB_NONE, 0);
        frames_left += crowd.workers[index]->stats.device_bytes;
    }
    return device_memory_used() - frames_left;
}

/* The driver gives one figure for the whole GPU, so no context may come or go. */
CASE(the_driver_finds_that_four_processes_keep_to_the_size)
{
    if (!is_real_gpu())
        skip_because("it needs a GPU; the case before it counts this device's pages");
    gather_crowd();
    start_as_configured();
    /* So that every kernel is loaded. */
    for (unsigned index = 0; index < WORKERS; index++)
        for (enum job job = JOB_ALLOCATE; job <= JOB_CHECK; job++)
            worker_do(crowd.workers[index], job, LARGE);
    used_without_frames = measure_without_frames();
    crowd.measure_total = total_from_driver;
    play();
    const size_t after = measure_without_frames();
    assert_ok(ferry_shutdown());
    /* Far more than the workers could have failed to give back. */
    if (MAX(after, used_without_frames) - MIN(after, used_without_frames) > WORKERS * SHARED_SIZE)
        skip_because("another program has started or ended on this GPU");
    assert_in_range(crowd.highest_total, SHARED_SIZE / 2, SHARED_SIZE + WORKERS * PAGE_TABLES);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SHARE_TEST(a_busy_process_takes_from_an_idle_one_which_copies_only_what_is_dirty),
        SHARE_TEST(a_plain_launch_waits_for_its_memory_to_be_handed_over),
        SHARE_TEST(work_finishes_beside_a_stopped_process_whose_share_comes_back_at_its_death),
        SHARE_TEST(a_process_that_shuts_ferry_down_gives_its_share_back_even_if_it_then_stops),
        SHARE_TEST(busy_processes_both_get_on),
        SHARE_TEST(four_processes_allocate_compute_stop_and_die_at_random),
        SHARE_TEST(the_driver_finds_that_four_processes_keep_to_the_size),
    };
    worker_dispatch(argc, argv);
    return RUN_RUNTIME_TESTS(tests);
}
