/* How the scheduler, stepped by hand, batches misses and obeys a policy that would change that. */
#include "scheduler/internal.h"
#include "support/harness.h"

#define BLOCKS 1024

static struct scheduler s;
static struct batch batch;

static int protect(void *context, ferry_block first, uint32_t count, unsigned access)
{
    (void)context;
    assert_true(first + count <= BLOCKS && access <= FERRY_WRITE);
    return 0;
}

static void start(const ferry_policy *observer, const char *place)
{
    static uint8_t reports[BLOCKS];
    static const uint32_t traffic[BLOCKS];
    struct scheduler_config config = {.block_size = 64 * KIB,
                                      .blocks = BLOCKS,
                                      .frames = BLOCKS,
                                      .starvation_ns = MILLISECOND,
                                      .reports = reports,
                                      .traffic = traffic,
                                      .protect = protect};
    const char *const names[] = {"lru", "none", place};
    for (ferry_policy_kind kind = 0; kind < POLICY_KINDS; kind++)
        assert_ok(policy_choose(kind, names[kind], &config.policies[kind]));
    if (observer)
        config.policies[FERRY_POLICY_PREFETCH].policy = observer;
    assert_ok(scheduler_init(&s, &config));
    scheduler_adopt(&s, 0, BLOCKS, SHARING_NONE, false, NULL);
    scheduler_launch(&s, NULL);
}

/* Returns how many uploads start then. */
static uint32_t after(uint64_t time)
{
    s.now += time;
    scheduler_plan(&s);
    return scheduler_next_batch(&s, LANE_UPLOAD, &batch) ? batch.count : 0;
}

static uint32_t after_miss(ferry_block block)
{
    scheduler_hear(&s, &(struct message){block, true, 1}, 1);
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
    scheduler_hear(&s, misses, LENGTH(misses));
    assert_int_equal(heard_count, 2);
    assert_true(heard[0].block == 3 && heard[0].flags == FERRY_EVENT_WRITE);
    assert_true(heard[1].block == 9 && heard[1].flags == 0);
    scheduler_destroy(&s);
}

CASE(batch_aware_holds_misses_until_there_are_enough_or_time_is_up)
{
    start(NULL, "batch-aware:misses=3,wait=50");
    assert_int_equal(after_miss(40) + after_miss(20), 0);
    assert_int_equal(after_miss(30), 3);
    assert_int_equal(after_miss(50) + after(48 * MICROSECOND), 0);
    assert_int_equal(after(MICROSECOND), 1);
    scheduler_destroy(&s);
}

CASE(a_policy_cannot_hold_a_miss_for_long)
{
    start(NULL, "batch-aware:wait=1000000");
    assert_int_equal(after_miss(40), 0);
    assert_int_equal(after(10 * MILLISECOND), 1);
    scheduler_destroy(&s);
}

CASE(a_throttle_limits_the_uploads_in_flight)
{
    struct message misses[] = {{1, true, 1}, {2, true, 1}, {3, true, 1}};
    start(NULL, "always");
    s.pager.limit_faults(&s.pager, 2);
    scheduler_hear(&s, misses, LENGTH(misses));
    assert_int_equal(after(0), 2);
    const struct batch first = batch;
    assert_int_equal(after(0), 0);
    scheduler_finish_batch(&s, &first);
    assert_int_equal(after(0), 1);
    scheduler_destroy(&s);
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
