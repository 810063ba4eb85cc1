/* Each workload comes out right wherever it runs, and a run that does not is never reported so. */
#include "contest.h"
#include "recording.h"
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_SKIPPED 77
#define FRAMES 16

static struct bench bench;

static struct problem oversized(const struct workload *workload)
{
    harness_feed_watchdog();
    /* Each case starts with cmocka's fault handler in the place of Ferry's. */
    bench_restart(&bench);
    return contest_problem(&bench, workload, 1.5, 1);
}

static enum verdict verdict_of(const struct problem *problem, enum memory memory, uint64_t limit)
{
    return trial_run(&bench, problem, memory, (struct terms){.limit = limit}).verdict;
}

static void is_right_everywhere(void **state)
{
    const struct problem problem = oversized(*state);
    size_t size = 0;
    for (int array = 0; array < MOST_ARRAYS; array++)
        size += problem_bytes(&problem, array);
    assert_in_range(size, problem.size / 10 * 9, problem.size / 10 * 11);

    assert_int_equal(verdict_of(&problem, ZERO_COPY, FOREVER), CORRECT);
    assert_int_equal(read_stats().launches, 0);
    assert_int_equal(verdict_of(&problem, MANAGED, FOREVER), CORRECT);
    assert_true(read_stats().gpu_faults > 0);

    const struct scratch_file trace = open_scratch_file();
    assert_true(record_problem(&problem, FRAMES, trace.path));
    assert_in_range(count_misses(trace.path, "belady"), size / problem.block_size,
                    count_misses(trace.path, "default"));
    close(trace.descriptor);
}

CASE(placement_by_hand_gives_the_same_answers)
{
    struct problem problem = oversized(&workload_bfs);
    assert_int_equal(verdict_of(&problem, SMALL_ARRAYS_RESIDENT, FOREVER), CORRECT);
    problem = oversized(&workload_random_skewed_fine);
    assert_int_equal(verdict_of(&problem, HEAD_RESIDENT, FOREVER), CORRECT);
    assert_int_equal(verdict_of(&problem, MANAGED, FOREVER), CORRECT);
}

static uint32_t (*sound_data)(const struct problem *problem, size_t index);

/* Its second block has the first's contents. */
static uint32_t damaged_data(const struct problem *problem, size_t index)
{
    const size_t words = problem->block_size / sizeof(uint32_t);
    return sound_data(problem, index / words == 1 ? index - words : index);
}

CASE(a_misplaced_block_gives_a_wrong_answer)
{
    for (size_t index = 0; index < WORKLOADS; index++) {
        struct problem problem = oversized(workloads[index]);
        sound_data = problem.arrays[0].initial;
        problem.arrays[0].initial = damaged_data;
        assert_int_equal(verdict_of(&problem, ZERO_COPY, FOREVER), WRONG);
    }
}

/* Only the flag ends this. */
static void search_for_ever(struct job *job, struct workload_args work)
{
    while (!__atomic_load_n(&work.signals->stop, __ATOMIC_SEQ_CST))
        workload_bfs.run_pass(job, work);
}

CASE(a_late_run_is_stopped_and_the_next_is_sound)
{
    struct problem problem = oversized(&workload_bfs);
    problem.workload = &(struct workload){.run_pass = search_for_ever};
    assert_int_equal(verdict_of(&problem, MANAGED, 20 * MILLISECOND), STOPPED);
    problem.workload = &workload_bfs;
    assert_int_equal(verdict_of(&problem, MANAGED, FOREVER), CORRECT);
}

static void run_pass_ever_slower(struct job *job, struct workload_args work)
{
    os_sleep(work.step * (100 * MILLISECOND));
    workload_cyclic_read.run_pass(job, work);
}

CASE(a_run_ends_early_only_if_it_has_settled_below_the_speed_to_beat)
{
    struct problem problem = contest_problem(&bench, &workload_cyclic_read, 1.5, 2);
    problem.workload = &(struct workload){.run_pass = run_pass_ever_slower};
    struct terms terms = {.limit = FOREVER, .speed_to_beat = 1};
    const struct trial outrun = trial_run(&bench, &problem, ZERO_COPY, terms);
    assert_int_equal(outrun.verdict, OUTRUN);
    assert_true(outrun.speed > 0 && outrun.speed < terms.speed_to_beat);
    terms.speed_to_beat = outrun.speed / 1000;
    assert_int_equal(trial_run(&bench, &problem, ZERO_COPY, terms).verdict, CORRECT);
}

static struct problem to_stop;

static void run_pass_stopped(struct job *job, struct workload_args work)
{
    __atomic_store_n(&work.signals->stop, 1, __ATOMIC_SEQ_CST);
    to_stop.workload->run_pass(job, work);
    job->wait(job);
    uint32_t *heard = bench.pinned;
    raw_copy(&bench, 0, heard, work.stopped, sizeof *heard);
    raw_wait(&bench, 0);
    assert_int_equal(*heard, 1);
    /* Some warps may have started before the news was passed on, but none can now. */
    (void)take_sum(&bench);
    const uint32_t before = problem_checksum(&to_stop, work.arrays);
    to_stop.workload->run_pass(job, work);
    job->wait(job);
    assert_int_equal(take_sum(&bench), 0);
    assert_int_equal(problem_checksum(&to_stop, work.arrays), before);
}

CASE(every_kernel_heeds_the_flag)
{
    for (size_t index = 0; index < WORKLOADS; index++) {
        to_stop = oversized(workloads[index]);
        struct problem problem = to_stop;
        problem.workload = &(struct workload){.run_pass = run_pass_stopped};
        assert_int_equal(verdict_of(&problem, ZERO_COPY, FOREVER), STOPPED);
    }
}

static void assert_misses(const struct workload *workload, const char *policy, uint64_t misses)
{
    const struct problem problem = oversized(workload);
    const struct scratch_file trace = open_scratch_file();
    assert_true(record_problem(&problem, FRAMES, trace.path));
    assert_int_equal(count_misses(trace.path, policy), misses);
    close(trace.descriptor);
}

/* Three passes over 24 blocks. */
CASE(recordings_hold_every_use)
{
    assert_misses(&workload_scan, "belady", 3 * 24);
    assert_misses(&workload_cyclic_read, "lru", 3 * 24);
    assert_misses(&workload_cyclic_read, "belady", 24 + 2 * (24 - FRAMES));
    assert_misses(&workload_strided, "lru", 3 * 4 * 24);
}

CASE(a_scan_starts_each_pass_cold)
{
    const struct problem problem = oversized(&workload_scan);
    bench_configure(&bench, "early_upload", "off");
    assert_int_equal(verdict_of(&problem, MANAGED, FOREVER), CORRECT);
    const ferry_stats stats = read_stats();
    assert_true(stats.bytes_to_device + stats.remote_blocks * problem.block_size >=
                problem.passes * problem.size);
    bench_configure(&bench, "early_upload", NULL);
}

/* Under a trace, scattered loads split a GPU's warps into groups, which then mix in slow paths. */
CASE(lanes_that_part_and_mix_all_finish)
{
    const size_t budget = bench.budget;
    const struct scratch_file trace = open_scratch_file();
    bench_configure_size(&bench, "budget", bench.has_gpu ? CONTEST_BUDGET : budget);
    const struct problem problem = oversized(&workload_spmv);
    bench_configure(&bench, "trace", trace.path);
    assert_int_equal(verdict_of(&problem, MANAGED, FOREVER), CORRECT);
    bench_configure(&bench, "trace", NULL);
    bench_configure_size(&bench, "budget", budget);
    close(trace.descriptor);
}

CASE(every_contender_runs)
{
    struct contender contenders[MOST_CONTENDERS];
    const size_t count = list_contenders(contenders);
    const struct problem problem = oversized(&workload_cyclic_update);
    /* A preset's own blocks may be too large for so small a budget. */
    bench_use_block_size(&bench, "64K");
    for (size_t index = 0; index < count; index++) {
        harness_feed_watchdog();
        assert_int_equal(
            contest_run(&bench, &problem, &contenders[index], (struct terms){.limit = FOREVER})
                .verdict,
            CORRECT);
    }
}

CASE(the_cells_that_decide_a_contest_are_repeated)
{
    static struct column columns[2];
    struct contender contenders[MOST_CONTENDERS] = {{.name = "default"}};
    size_t count = 1;
    add_contender(contenders, &count, "evict", "lru");
    add_contender(contenders, &count, "prefetch", "none");
    const struct contest contest = {
        &bench, contenders, count, columns, LENGTH(columns), FOREVER, .seeks_only_the_best = false};
    bench_restart(&bench);
    assert_true(contest_hold(&contest, workloads, 1.5, 1));
    const struct column *worst = contest_worst_column(&contest);
    assert_non_null(worst);
    assert_true(worst->is_repeated[0] && worst->is_repeated[contest_best_rival(&contest, worst)]);
}

int main(void)
{
    ferry_device_info device;
    setenv("FERRY_BUDGET", "1M", true);
    if (ferry_get_device_info(0, &device, sizeof device) == -ENODEV) {
        printf("skipped: %s\n", ferry_last_error());
        return EXIT_SKIPPED;
    }
    bench_open(&bench, 0, 0);
    if (!bench.has_gpu)
        use_small_arena();

    struct CMUnitTest tests[WORKLOADS + 10] = {
        [WORKLOADS] = cmocka_unit_test(a_misplaced_block_gives_a_wrong_answer),
        cmocka_unit_test(placement_by_hand_gives_the_same_answers),
        cmocka_unit_test(the_cells_that_decide_a_contest_are_repeated),
        cmocka_unit_test(a_late_run_is_stopped_and_the_next_is_sound),
        cmocka_unit_test(a_run_ends_early_only_if_it_has_settled_below_the_speed_to_beat),
        cmocka_unit_test(every_kernel_heeds_the_flag),
        cmocka_unit_test(recordings_hold_every_use),
        cmocka_unit_test(a_scan_starts_each_pass_cold),
        cmocka_unit_test(lanes_that_part_and_mix_all_finish),
        cmocka_unit_test(every_contender_runs),
    };
    for (size_t index = 0; index < WORKLOADS; index++)
        tests[index] = (struct CMUnitTest){.name = workloads[index]->name,
                                           .test_func = is_right_everywhere,
                                           .initial_state = (void *)workloads[index]};
    return RUN_TESTS(tests);
}
