/* How many threads there are, and how many of them may copy at once. */
#include "store/workers.h"
#include "support/harness.h"

#include <sched.h>

static int cpus;
static struct workers workers;
static atomic_uint begun[CHORE_COUNT];
static atomic_bool released;

int __wrap_sched_getaffinity(pid_t thread __attribute__((unused)), size_t size, cpu_set_t *set)
{
    CPU_ZERO_S(size, set);
    for (int cpu = 0; cpu < cpus; cpu++)
        CPU_SET_S(cpu, size, set);
    return cpus > CPU_SETSIZE ? -1 : 0;
}

static void stall_copies(void *context __attribute__((unused)), enum chore chore,
                         struct store_request *requests)
{
    begun[chore] += (unsigned)requests_count(requests);
    wait_until(chore != CHORE_COPY || released);
}

static void start_on(int cpu_count)
{
    cpus = cpu_count;
    workers = (struct workers){.block_size = 2 * MIB, .run = stall_copies, .encode_room = 2};
    assert_ok(workers_start(&workers));
}

CASE(there_is_a_thread_for_each_cpu_within_limits)
{
    static const struct {
        int cpus;
        unsigned threads;
    } machines[] = {{1, 2}, {5, 5}, {100, MAX_WORKERS}, {CPU_SETSIZE + 1, MAX_WORKERS}};
    for (size_t index = 0; index < LENGTH(machines); index++) {
        start_on(machines[index].cpus);
        assert_int_equal(workers.count, machines[index].threads);
        workers_stop(&workers);
    }
}

/* Encoding is served last, so a thread that takes it has passed over every copy that is left. */
static void assert_copies_stop_at(unsigned count)
{
    static struct store_request marker;
    const unsigned before = begun[CHORE_ENCODE];
    workers_add(&workers, CHORE_ENCODE, &marker);
    wait_until(begun[CHORE_ENCODE] > before || begun[CHORE_COPY] > count);
    pthread_mutex_lock(&workers.lock);
    const unsigned copying = workers.copying;
    pthread_mutex_unlock(&workers.lock);
    assert_int_equal(copying, count);
}

CASE(half_of_the_threads_copy_at_first_and_one_more_if_it_is_urgent)
{
    static struct store_request ordinary[8];
    static struct store_request urgent[] = {{.urgent = true}, {.urgent = true}};
    start_on(8);
    for (size_t index = 0; index < LENGTH(ordinary); index++)
        workers_add(&workers, CHORE_COPY, &ordinary[index]);
    assert_copies_stop_at(4);
    for (size_t index = 0; index < LENGTH(urgent); index++)
        workers_add(&workers, CHORE_COPY, &urgent[index]);
    assert_copies_stop_at(5);

    released = true;
    wait_until(begun[CHORE_COPY] == LENGTH(ordinary) + LENGTH(urgent));
    workers_stop(&workers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_is_a_thread_for_each_cpu_within_limits),
        cmocka_unit_test(half_of_the_threads_copy_at_first_and_one_more_if_it_is_urgent),
    };
    return RUN_TESTS(tests);
}
