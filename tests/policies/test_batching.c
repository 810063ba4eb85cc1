/* How the pager, stepped by hand, batches misses and obeys a policy that would change that. */
#include "support/stepped.h"

static void start(const ferry_policy *observer, const char *place)
{
    struct pager_config config = {.frames = STEPPED_BLOCKS, .starvation_ns = MILLISECOND};
    const char *const names[] = {"lru", "none", place};
    for (ferry_policy_kind kind = 0; kind < LENGTH(names); kind++)
        assert_ok(policy_choose(kind, names[kind], &config.policies[kind]));
    if (observer)
        config.policies[FERRY_POLICY_PREFETCH].policy = observer;
    stepped_open(config);
    stepped_allocate(0, STEPPED_BLOCKS);
    stepped_launch();
}

/* Returns how many uploads start then. */
static uint32_t after(uint64_t time)
{
    stepped.space.journal.now += time;
    pager_plan(the_pager);
    return pager_next_batch(the_pager, LANE_UPLOAD, &batch) ? batch.count : 0;
}

static uint32_t after_miss(ferry_block block)
{
    pager_hear(the_pager, &(struct message){block, true, 1}, 1);
    return after(MICROSECOND);
}

static ferry_event heard[4];
static size_t heard_count;

static void record_miss(void *state, const ferry_event *event)
{
    (void)state;
    if (event->kind == FERRY_EVENT_MISS && heard_count < LENGTH(heard))
        heard[heard_count++] = *event;
}

CASE(policies_hear_misses_sorted_and_merged_with_the_write_winning)
{
    struct message misses[] = {
        {9, true, 1}, {3 | FERRY_MESSAGE_WRITE, true, 1}, {3, true, 1}, {9, true, 1}};
    static const ferry_policy recorder = {.observe = record_miss};
    start(&recorder, "always");
    pager_hear(the_pager, misses, LENGTH(misses));
    assert_int_equal(heard_count, 2);
    assert_true(heard[0].block == 3 && heard[0].flags == FERRY_EVENT_WRITE);
    assert_true(heard[1].block == 9 && heard[1].flags == 0);
    stepped_close();
}

CASE(batch_aware_holds_misses_until_there_are_enough_or_time_is_up)
{
    start(NULL, "batch-aware:misses=3,wait=50");
    assert_int_equal(after_miss(40) + after_miss(20), 0);
    assert_int_equal(after_miss(30), 3);
    assert_int_equal(after_miss(50) + after(48 * MICROSECOND), 0);
    assert_int_equal(after(MICROSECOND), 1);
    stepped_close();
}

CASE(a_policy_cannot_hold_a_miss_for_long)
{
    start(NULL, "batch-aware:wait=1000000");
    assert_int_equal(after_miss(40), 0);
    assert_int_equal(after(10 * MILLISECOND), 1);
    stepped_close();
}

CASE(a_throttle_limits_the_uploads_in_flight)
{
    struct message misses[] = {{1, true, 1}, {2, true, 1}, {3, true, 1}};
    start(NULL, "always");
    const ferry_pager *view = &the_pager->policies[FERRY_POLICY_PLACE]->view;
    view->limit_faults(view, 2);
    pager_hear(the_pager, misses, LENGTH(misses));
    assert_int_equal(after(0), 2);
    const struct batch first = batch;
    assert_int_equal(after(0), 0);
    pager_finish_batch(the_pager, &first);
    assert_int_equal(after(0), 1);
    stepped_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(policies_hear_misses_sorted_and_merged_with_the_write_winning),
        cmocka_unit_test(batch_aware_holds_misses_until_there_are_enough_or_time_is_up),
        cmocka_unit_test(a_policy_cannot_hold_a_miss_for_long),
        cmocka_unit_test(a_throttle_limits_the_uploads_in_flight),
    };
    return RUN_TESTS(tests);
}
