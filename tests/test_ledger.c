/* The ledger alone: numbers, streams and reach, and its trays under many threads. */
#include "support/harness.h"
#include "work/ledger.h"

#include <stdlib.h>

#define BLOCKS 16
#define THREADS 4
#define EACH 20000

static struct ledger ledger;
static struct timeline streams[THREADS];

static int set_up(void **state)
{
    (void)state;
    for (size_t index = 0; index < LENGTH(streams); index++)
        streams[index] = (struct timeline){0};
    return ledger_init(&ledger, BLOCKS);
}

static int tear_down(void **state)
{
    (void)state;
    ledger_destroy(&ledger);
    return 0;
}

static struct work *begin(enum work_kind kind, const struct reach *range)
{
    struct work *work = work_create(kind, range, range != NULL);
    require(work);
    ledger_begin(&ledger, work);
    return work;
}

static void submit(struct work *work, struct timeline *stream, uint64_t mark)
{
    if (work->kind == WORK_PLAIN)
        work_submit(work, stream, mark);
    else
        ledger_submit(&ledger, work, stream, mark);
}

static size_t take_ended(void)
{
    size_t count = 0;
    ledger_collect(&ledger);
    for (struct work *work; (work = ledger_take_ended(&ledger)); count++)
        free(work);
    return count;
}

CASE(work_of_every_kind_holds_back_the_finished_number)
{
    for (enum work_kind slow = 0; slow < WORK_KINDS; slow++) {
        const uint64_t before = ledger.finished;
        struct work *first = begin(slow, NULL);
        for (enum work_kind quick = 0; quick < WORK_KINDS; quick++)
            submit(begin(quick, NULL), &ledger.no_stream, 0);
        assert_int_equal(take_ended(), WORK_KINDS);
        assert_int_equal(ledger.finished, before);

        submit(first, &streams[0], slow + 1);
        assert_int_equal(take_ended(), 0);
        assert_false(ledger_is_empty(&ledger));
        streams[0].marks_passed++;
        assert_int_equal(take_ended(), 1);
        assert_int_equal(ledger.finished, before + 1 + WORK_KINDS);
        assert_true(ledger_is_empty(&ledger));
    }
    assert_int_equal(ledger.launches, WORK_KINDS + 1);
    assert_int_equal(ledger.launches_finished, ledger.launches);
}

CASE(a_range_is_let_go_while_an_older_stream_still_runs)
{
    submit(begin(WORK_PLAIN, &(struct reach){0, 4, true}), &streams[0], 1);
    submit(begin(WORK_PLAIN, &(struct reach){3, 8, false}), &streams[1], 1);
    assert_int_equal(take_ended(), 0);
    assert_true(ledger.reaching[3] == 2 && ledger.reaching[7] && !ledger.reaching[8]);
    assert_int_equal(ledger.reaching_all, 0);

    streams[1].marks_passed = 1;
    assert_int_equal(take_ended(), 1);
    assert_true(ledger.reaching[3] && !ledger.reaching[4]);
    assert_int_equal(ledger.finished, 0);
}

/* One thread collects. The others launch, and check that a free's number would cover their work. */
static void launch_or_collect(size_t index, void *context)
{
    size_t *ended = context;
    while (index == 0 && *ended < (size_t)(THREADS - 1) * EACH)
        *ended += take_ended();
    for (uint64_t mark = 1; index && mark <= EACH; mark++) {
        struct work *work = begin(WORK_PLAIN, NULL);
        const uint64_t free_after = ledger.begun;
        submit(work, &streams[index], mark);
        require(ledger.finished < free_after);
        streams[index].marks_passed = mark;
    }
}

CASE(work_that_many_threads_enter_without_a_lock_is_all_counted)
{
    size_t ended = 0;
    run_threads(THREADS, launch_or_collect, &ended);
    assert_int_equal(ledger.finished, (THREADS - 1) * EACH);
    assert_true(ledger_is_empty(&ledger) && !ledger.reaching_all && !ledger.open);
}

int main(void)
{
#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(work_of_every_kind_holds_back_the_finished_number),
        LEDGER_TEST(a_range_is_let_go_while_an_older_stream_still_runs),
        LEDGER_TEST(work_that_many_threads_enter_without_a_lock_is_all_counted),
    };
    return RUN_TESTS(tests);
}
