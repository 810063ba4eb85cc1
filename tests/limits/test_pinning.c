/* A driver that refuses to pin more, on a system that nothing marks as having a limit. */
#include "api/api.h"
#include "driver/test_driver.h"
#include "limits/scenario.h"
#include "limits/stand_in.h"

#include <ferry/plain.h>

#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIMIT .settings = {TEST_DRIVER_MOST_PINNED "=100"}
#define TOO_MUCH (104 * MIB)
#define SOME (8 * MIB)

static void start_with_budget(const char *budget)
{
    require(!ferry_configure("budget", budget) && !ferry_configure("block_size", "2M"));
    start();
}

static bool has_fallen_back(void)
{
    return api_running()->space.tier.takes_all;
}

static char *new_filled(size_t size, char value)
{
    char *bytes = ferry_malloc(size);
    require(bytes);
    return memset(bytes, value, size);
}

static bool holds_only(const char *bytes, size_t size, char value)
{
    return *bytes == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* It writes one word of each block. */
static int stamp(void *start, size_t size, uint32_t seed)
{
    const struct stamp_job job = {start, MIB / 2, (uint32_t)(size / (2 * MIB)), seed};
    const int error = ferry_plain_begin(&job, sizeof job, 0);
    require(error || (stand_in_stamp(job) == 0 && ferry_plain_end(NULL) == 0));
    return error;
}

static bool is_stamped(const void *start, size_t size, uint32_t seed)
{
    for (uint32_t index = 0; index < size / (2 * MIB); index++)
        if (((const uint32_t *)start)[index * MIB / 2] != seed + index)
            return false;
    return true;
}

static void a_checked_launch_falls_back_and_every_byte_stays(void)
{
    const uint64_t objects = stand_in_objects();
    start_with_budget("16M");
    char *on_device = ferry_malloc(SOME);
    char *on_host = new_filled(SOME, 2);
    char *zeros = ferry_calloc(1, SOME);
    char *small = new_filled(100, 3);
    require(!stamp(on_device, SOME, 7) && !ferry_memset(on_host, 4, MIB, NULL));
    require(!has_fallen_back());

    char *large = new_filled(TOO_MUCH, 5);
    require(!ferry_memset(large + TOO_MUCH - SOME, 6, SOME, NULL) && has_fallen_back());
    require(!*ferry_last_error() && !ferry_sync());
    require(is_stamped(on_device, SOME, 7) && holds_only(zeros, SOME, 0));
    require(holds_only(on_host, MIB, 4) && holds_only(on_host + MIB, SOME - MIB, 2));
    require(holds_only(small, 100, 3) && holds_only(large, TOO_MUCH - SOME, 5));
    require(holds_only(large + TOO_MUCH - SOME, SOME, 6));

    /* The limit is known now, and plain launches work within it. */
    require(stamp(on_device, SOME, 8) == -ENOMEM);
    require(strstr(ferry_last_error(), "this system limits pinned memory"));
    require(!ferry_free(large) && !stamp(on_device, SOME, 9) && !ferry_sync());
    require(is_stamped(on_device, SOME, 9) && !ferry_shutdown() && stand_in_objects() == objects);
}

static void a_prefetch_falls_back(void)
{
    start_with_budget("16M");
    char *large = new_filled(TOO_MUCH, 1);
    require(!ferry_prefetch(large, TOO_MUCH, 0, NULL) && has_fallen_back());
    require(!ferry_sync() && holds_only(large, TOO_MUCH, 1));
}

/* The uploads pin all that there is, and a large chunk cannot hold pooled blocks. */
static void a_plain_launch_falls_back(void)
{
    start_with_budget("96M");
    char *first = new_filled(96 * MIB, 1);
    require(!stamp(first, 96 * MIB, 7) && !has_fallen_back());
    char *second = new_filled(16 * MIB, 2);
    require(!stamp(second, 16 * MIB, 8) && has_fallen_back() && !ferry_sync());
    require(is_stamped(first, 96 * MIB, 7) && holds_only(first + 4, 2 * MIB - 4, 1));
    require(is_stamped(second, 16 * MIB, 8) && holds_only(second + 4, 2 * MIB - 4, 2));
}

static char *map_zeros(int file)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    char *mapped;
    size_t size;
    require(!ftruncate(file, SOME) &&
            !ferry_map_file(path, FERRY_FILE_SHARED, (void **)&mapped, &size));
    return mapped;
}

/* The arena has left too little for the pool that a file needs. */
static void mapping_a_file_falls_back(void)
{
    start_with_budget("16M");
    char *large = new_filled(80 * MIB, 1);
    require(!ferry_memset(large, 2, MIB, NULL) && !ferry_sync() && !has_fallen_back());
    char *mapped = map_zeros(memfd_create("data", MFD_CLOEXEC));
    require(has_fallen_back() && !ferry_memset(mapped, 3, MIB, NULL) && !ferry_sync());
    require(holds_only(mapped, MIB, 3) && holds_only(mapped + MIB, SOME - MIB, 0));
    require(holds_only(large, MIB, 2) && holds_only(large + MIB, 79 * MIB, 1));
}

static void a_mapped_file_may_have_opened_the_pool(void)
{
    start_with_budget("16M");
    const int file = memfd_create("data", MFD_CLOEXEC);
    char *mapped = map_zeros(file);
    char stored;
    memset(mapped, 1, SOME);
    char *large = new_filled(TOO_MUCH, 2);
    require(!ferry_memset(mapped, 3, MIB, NULL) && has_fallen_back() && !ferry_sync());
    require(holds_only(large, TOO_MUCH, 2) && holds_only(mapped + MIB, SOME - MIB, 1));
    require(!ferry_shutdown() && pread(file, &stored, 1, 0) == 1 && stored == 3);
}

static void require_obstacle(int result, const char *cause)
{
    const char *message = ferry_last_error();
    require(result == -ENOMEM && strstr(message, "failed to pin host memory"));
    require(strstr(message, cause) && strstr(message, "FERRY_DISABLE=large-pinned"));
}

static void a_hold_or_an_open_launch_puts_it_off(void)
{
    start_with_budget("16M");
    char *held = new_filled(SOME, 1);
    require(!ferry_plain_begin(NULL, 0, 0));
    char *large = new_filled(TOO_MUCH, 2);
    require_obstacle(ferry_prefetch(large, TOO_MUCH, 0, NULL), "inside another launch");
    require(!ferry_plain_end(NULL) && !ferry_host_acquire(held, SOME, FERRY_WRITE));
    require_obstacle(ferry_memset(large, 3, MIB, NULL), "ferry_host_acquire");
    require(!ferry_host_release(held, SOME) && !ferry_memset(large, 3, MIB, NULL) && !ferry_sync());
    require(holds_only(held, SOME, 1) && holds_only(large, MIB, 3));
    require(holds_only(large + MIB, TOO_MUCH - MIB, 2));
}

/* ---- Other threads ---- */

static atomic_bool must_stop;

static void *count_on_the_cpu(void *bytes)
{
    for (char value = 0; !must_stop; usleep(100)) {
        require(holds_only(bytes, SOME, value));
        memset(bytes, ++value, SOME);
    }
    return NULL;
}

static void *count_on_the_device(void *bytes)
{
    ferry_stream *stream;
    require(!ferry_stream_create(0, &stream));
    for (char value = 1; !must_stop; value++) {
        require(!ferry_memset(bytes, value, 64 * KIB, stream) && !ferry_stream_sync(stream));
        require(holds_only(bytes, 64 * KIB, value));
    }
    return NULL;
}

static void other_threads_go_on_meanwhile(void)
{
    start_with_budget("16M");
    pthread_t threads[3];
    for (size_t index = 0; index < LENGTH(threads); index++)
        require(!pthread_create(&threads[index], NULL,
                                index ? count_on_the_device : count_on_the_cpu,
                                new_filled(SOME, 0)));
    char *large = new_filled(TOO_MUCH, 1);
    require(!ferry_memset(large, 2, MIB, NULL) && has_fallen_back() && !ferry_sync());
    require(holds_only(large, MIB, 2) && holds_only(large + MIB, TOO_MUCH - MIB, 1));
    must_stop = true;
    for (size_t index = 0; index < LENGTH(threads); index++)
        pthread_join(threads[index], NULL);
}

static char *elsewhere;
static sem_t has_begun, may_go_on;
static _Thread_local bool is_hooked;

static bool is_first_call(const char *symbol, const char *wanted, atomic_flag *was_seen)
{
    return is_hooked && strstr(symbol, wanted) && !atomic_flag_test_and_set(was_seen);
}

static void fall_back_beside(void (*hook)(const char *symbol))
{
    char *large = new_filled(TOO_MUCH, 1);
    is_hooked = true;
    test_driver_before_calls(hook);
    require(!ferry_prefetch(large, TOO_MUCH, 0, NULL) && has_fallen_back() && !ferry_sync());
}

static void start_with_other_thread(void *(*run)(void *), pthread_t *thread)
{
    start_with_budget("16M");
    elsewhere = new_filled(SOME, 2);
    require(!sem_init(&has_begun, 0, 0) && !sem_init(&may_go_on, 0, 0));
    require(!pthread_create(thread, NULL, run, NULL));
}

static void *hold_briefly(void *unused)
{
    require(!sem_wait(&may_go_on) && !ferry_host_acquire(elsewhere, SOME, FERRY_WRITE));
    require(!sem_post(&has_begun) && !sem_wait(&may_go_on));
    require(!ferry_host_release(elsewhere, SOME));
    return unused;
}

static void hold_from_unpinning_to_the_pool(const char *symbol)
{
    static atomic_flag has_unpinned = ATOMIC_FLAG_INIT, has_opened = ATOMIC_FLAG_INIT;
    if (is_first_call(symbol, "cuMemHostUnregister", &has_unpinned))
        require(!sem_post(&may_go_on) && !sem_wait(&has_begun));
    if (is_first_call(symbol, "cuMemHostAlloc", &has_opened))
        require(!sem_post(&may_go_on));
}

static void a_hold_that_begins_meanwhile_can_end(void)
{
    pthread_t thread;
    start_with_other_thread(hold_briefly, &thread);
    fall_back_beside(hold_from_unpinning_to_the_pool);
    require(!pthread_join(thread, NULL) && holds_only(elsewhere, SOME, 2));
}

static void *be_refused_inside_a_launch(void *unused)
{
    char *large;
    require(!ferry_plain_begin(NULL, 0, 0) && (large = ferry_malloc(TOO_MUCH)));
    require(!sem_post(&has_begun));
    while (!api_running()->backend->has_refused_pinning)
        usleep(1000);
    usleep(50000); /* by when the other thread is waiting for this launch */
    require_obstacle(ferry_prefetch(large, TOO_MUCH, 0, NULL), "inside another launch");
    require(!ferry_plain_end(NULL));
    return unused;
}

static void a_thread_inside_a_launch_does_not_wait_for_it(void)
{
    pthread_t thread;
    start_with_other_thread(be_refused_inside_a_launch, &thread);
    require(!sem_wait(&has_begun));
    fall_back_beside(NULL);
    require(!pthread_join(thread, NULL));
}

/* ---- Signal handlers that need a block from the device ---- */

static volatile sig_atomic_t has_read;

static void read_stamps(int number)
{
    has_read = number && is_stamped(elsewhere, SOME, 7);
}

static void start_with_handler(void)
{
    start_with_budget("16M");
    elsewhere = ferry_malloc(SOME);
    require(!stamp(elsewhere, SOME, 7) && !ferry_sync() && signal(SIGUSR1, read_stamps) != SIG_ERR);
}

static void signal_at_pinning(const char *symbol)
{
    static atomic_flag was_seen = ATOMIC_FLAG_INIT;
    if (is_first_call(symbol, "cuMemHostRegister", &was_seen))
        require(!raise(SIGUSR1));
}

static void signal_at_unpinning(const char *symbol)
{
    static atomic_flag was_seen = ATOMIC_FLAG_INIT;
    if (is_first_call(symbol, "cuMemHostUnregister", &was_seen))
        require(!raise(SIGUSR1));
}

static void a_handler_may_interrupt_pinning(void)
{
    start_with_handler();
    is_hooked = true;
    test_driver_before_calls(signal_at_pinning);
    require(!ferry_prefetch(elsewhere, SOME, 0, NULL) && has_read);
}

static void a_handler_may_interrupt_unpinning(void)
{
    start_with_handler();
    fall_back_beside(signal_at_unpinning);
    require(has_read);
}

/* ---- Other refusals ---- */

static _Thread_local bool is_pinning;

static void note_call(const char *symbol)
{
    is_pinning = strstr(symbol, "cuMemHostRegister");
}

static bool refuse_first_pin(bool releases)
{
    static atomic_flag has_refused = ATOMIC_FLAG_INIT;
    return is_pinning && !releases && !atomic_flag_test_and_set(&has_refused);
}

static void one_refusal_is_no_limit(void)
{
    start_with_budget("16M");
    char *bytes = new_filled(MIB, 1);
    test_driver_before_calls(note_call);
    test_driver_fail_when(refuse_first_pin);
    require(ferry_memset(bytes, 2, MIB, NULL) && strstr(ferry_last_error(), "pin host memory"));
    require(!ferry_memset(bytes, 2, MIB, NULL) && !has_fallen_back());
}

static void too_little_for_a_pool_loses_nothing(void)
{
    start_with_budget("16M");
    char *bytes = new_filled(SOME, 1);
    require(ferry_memset(bytes, 2, MIB, NULL) == -ENOMEM && !has_fallen_back());
    require(ferry_memset(bytes, 2, MIB, NULL) == -ENOMEM && holds_only(bytes, SOME, 1));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_checked_launch_falls_back_and_every_byte_stays), LIMIT},
        {SCENARIO(a_prefetch_falls_back), LIMIT},
        {SCENARIO(a_plain_launch_falls_back), LIMIT},
        {SCENARIO(mapping_a_file_falls_back), LIMIT},
        {SCENARIO(a_mapped_file_may_have_opened_the_pool), LIMIT},
        {SCENARIO(a_hold_or_an_open_launch_puts_it_off), LIMIT},
        {SCENARIO(other_threads_go_on_meanwhile), LIMIT},
        {SCENARIO(a_hold_that_begins_meanwhile_can_end), LIMIT},
        {SCENARIO(a_thread_inside_a_launch_does_not_wait_for_it), LIMIT},
        {SCENARIO(a_handler_may_interrupt_pinning), LIMIT},
        {SCENARIO(a_handler_may_interrupt_unpinning), LIMIT},
        {SCENARIO(one_refusal_is_no_limit)},
        {SCENARIO(too_little_for_a_pool_loses_nothing),
         .settings = {TEST_DRIVER_MOST_PINNED "=20"}},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
