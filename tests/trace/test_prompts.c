/* What a trace gives as the cause of each block that a policy asks for. */
#include "evict/all.h"
#include "pager/policies.h"
#include "support/stepped.h"
#include "trace/recording.h"

#include <stdio.h>
#include <string.h>

#define IDENTITY 77

static const ferry_pager *pager;
/* At its next call that is heeded, the policy asks for so many blocks from `next` on. */
static ferry_block next;
static unsigned wanted;

static void ask(void)
{
    for (; wanted; wanted--, next++) {
        pager->fetch(pager, next);
        if (!pager->is_resident(pager, next))
            return;
    }
}

static void *create(const ferry_pager *given, const double *parameters)
{
    (void)parameters;
    pager = given;
    return &next;
}

static void observe(void *state, const ferry_event *event)
{
    (void)state;
    if (event->kind != FERRY_EVENT_ADMIT)
        ask();
}

static void prepare(void *state, const ferry_launch_info *launch)
{
    (void)state, (void)launch;
    ask();
}

static void predict(void *state, const ferry_block *misses, size_t count)
{
    (void)state, (void)misses, (void)count;
    ask();
}

static ferry_placement place(void *state, const ferry_event *miss)
{
    (void)state;
    return miss->block == 7 ? FERRY_ACCESS_REMOTELY : FERRY_MIGRATE;
}

/* Blocks 0 to 31 are allocated, and block 0 is on the device. */
static void start(void)
{
    static const ferry_policy asker = {
        .create = create, .observe = observe, .prepare = prepare, .predict = predict};
    static const ferry_policy placer = {.place = place};
    stepped_open((struct pager_config){
        .frames = MADE_UP_FRAMES,
        .policies = {{.policy = &policy_evict_lru}, {.policy = &asker}, {.policy = &placer}}});
    stepped.space.journal.trace = start_made_up("run");
    stepped_allocate(0, 32);
    upload_request(the_pager, 0, FERRY_CAUSE_REQUEST);
    stepped_run_lanes();
    next = 20;
}

static int describe(char *to, size_t size, const struct trace_record *record)
{
    static const char *const causes[] = {"unknown",    "miss",    "hit",    "CPU fault",
                                         "allocation", "request", "launch", "prepare"};
    if (record->kind == TRACE_PREDICT)
        return snprintf(to, size, "%u for %u; ", record->block, record->count);
    return snprintf(to, size, "%s%s %u/%u/%u, ", causes[record->cause],
                    record->flags & TRACE_PLAIN ? " plain" : "", record->block, record->launch,
                    (unsigned)record->value);
}

/* A prompt is "cause block/launch/value, " and a prediction is "block for count; ". */
static void assert_traced(const char *expected)
{
    trace_close(stepped.space.journal.trace);
    stepped.space.journal.trace = NULL;
    stepped_close();
    const struct reading *reading = read_trace("run");
    assert_ok(reading->result);
    assert_int_equal(reading->reader.header.revision, 1);
    char text[512] = "";
    for (const struct entry *at = reading->entries; at < reading->entries + reading->count; at++)
        if (at->record.kind == TRACE_PROMPT || at->record.kind == TRACE_PREDICT)
            describe(strchr(text, '\0'), sizeof text - strlen(text), &at->record);
    assert_string_equal(text, expected);
}

CASE(a_batch_is_traced_once_and_holds_only_the_misses_that_the_policy_was_given)
{
    struct message misses[] = {{9, true, 1}, {7, true, 1}, {3, true, 1}, {3, true, 1}};
    start();
    stepped_launch();
    wanted = 2;
    pager_hear(the_pager, misses, LENGTH(misses));
    assert_traced("miss 3/0/0, miss 9/0/0, 20 for 2; 21 for 2; ");
}

CASE(a_hit_is_the_cause_whatever_else_is_in_its_batch)
{
    struct message messages[] = {{0, false, 1}, {9, true, 1}};
    start();
    stepped_launch();
    wanted = 1;
    pager_hear(the_pager, messages, LENGTH(messages));
    assert_traced("hit 0/1/0, 20 for 1; ");
}

CASE(what_the_host_does_is_a_cause)
{
    start();
    wanted = 1;
    stepped_allocate(40, 44);
    wanted = 1;
    pager_cpu_fault(the_pager, 5 * BLOCK, FERRY_READ);
    stepped_launch();
    wanted = 1;
    pager_prefetch(the_pager, &(struct prefetch){0, 0, 1, true});
    assert_traced("allocation 40/0/0, 20 for 1; CPU fault 5/0/0, 21 for 1; "
                  "request 0/0/0, 22 for 1; ");
}

CASE(a_launch_is_a_cause_before_and_after_it_is_submitted)
{
    start();
    wanted = 1;
    pager_announce(the_pager, &(struct launch){.info = {.identity = IDENTITY, .plain = true}});
    wanted = 1;
    pager_announce(the_pager, &(struct launch){.info.identity = IDENTITY});
    wanted = 1;
    stepped_launch();
    assert_traced("prepare plain 0/0/77, 20 for 1; prepare 0/0/77, 21 for 1; "
                  "launch 0/1/0, 22 for 1; ");
}

/* Fetching a block whose eviction has begun admits it again, which the policies hear of. */
CASE(an_event_inside_a_fetch_does_not_end_the_call)
{
    start();
    the_pager->config.duplicates = true;
    assert_int_equal(pager_cpu_request(the_pager, 0, FERRY_READ), CPU_GRANTED);
    policies_set_admitted(the_pager, 0, false, FERRY_CAUSE_EVICTION);
    block_at(the_pager, 0)->evicting = true;
    the_pager->frames.leaving++;
    next = 0;
    wanted = 2;
    pager_announce(the_pager, &(struct launch){.info.identity = IDENTITY});
    assert_true(block_at(the_pager, 0)->admitted);
    assert_traced("prepare 0/0/77, 0 for 1; 1 for 1; ");
}

CASE(a_trace_of_the_first_release_has_no_revision)
{
    const struct reading *reading = read_trace(VERSION_1_TRACE);
    assert_ok(reading->result);
    assert_int_equal(reading->reader.header.revision, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_batch_is_traced_once_and_holds_only_the_misses_that_the_policy_was_given),
        cmocka_unit_test(a_hit_is_the_cause_whatever_else_is_in_its_batch),
        cmocka_unit_test(what_the_host_does_is_a_cause),
        cmocka_unit_test(a_launch_is_a_cause_before_and_after_it_is_submitted),
        cmocka_unit_test(an_event_inside_a_fetch_does_not_end_the_call),
        cmocka_unit_test(a_trace_of_the_first_release_has_no_revision),
    };
    enter_scratch_directory();
    return RUN_TESTS(tests);
}
