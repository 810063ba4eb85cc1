/* The scheduler alone, stepped by hand through orders of events that are rare on a device. */
#include "evict/all.h"
#include "place/all.h"
#include "prefetch/all.h"
#include "scheduler/internal.h"
#include "support/harness.h"

#define BLOCKS 16

static uint8_t reports[BLOCKS];
static const uint32_t traffic[BLOCKS];
static struct batch batch;
static unsigned protections[BLOCKS];
static bool protecting_fails;

static int record_protection(void *context, ferry_block first, uint32_t count, unsigned access)
{
    (void)context;
    assert_true(first + count <= BLOCKS && access <= FERRY_WRITE);
    if (protecting_fails)
        return -ENOMEM;
    for (ferry_block id = first; id < first + count; id++)
        protections[id] = access;
    return 0;
}

/* With every block allocated, and one launch running. */
static void start_evicting_by(struct scheduler *s, const ferry_policy *evict)
{
    const struct scheduler_config config = {
        .block_size = 64 * KIB,
        .blocks = BLOCKS,
        .frames = 256,
        .policies = {{.policy = evict},
                     {.policy = &policy_prefetch_none},
                     {.policy = &policy_place_always}},
        .read_ahead = true,
        .duplicates = true,
        .reports = reports,
        .traffic = traffic,
        .protect = record_protection,
    };
    for (ferry_block id = 0; id < BLOCKS; id++)
        protections[id] = reports[id] = 0;
    protecting_fails = false;
    assert_ok(scheduler_init(s, &config));
    scheduler_adopt(s, 0, BLOCKS, SHARING_NONE, false, NULL);
    scheduler_launch(s, NULL);
}

static void start(struct scheduler *s)
{
    start_evicting_by(s, &policy_evict_lru);
}

CASE(misses_are_sorted_and_merged_into_one_batch)
{
    struct scheduler s;
    struct message misses[] = {{9, true, 1}, {3, true, 1}, {3, true, 1}, {9, true, 1}};
    start(&s);
    scheduler_hear(&s, misses, LENGTH(misses));
    assert_true(scheduler_next_batch(&s, LANE_UPLOAD, &batch));
    assert_int_equal(batch.count, 2);
    assert_int_equal(batch.steps[0].block, 3);
    assert_int_equal(batch.steps[1].block, 9);
    assert_false(scheduler_next_batch(&s, LANE_UPLOAD, &batch));
    scheduler_destroy(&s);
}

CASE(a_free_completes_when_its_prediction_is_dropped)
{
    struct scheduler s;
    struct retirement retirement = {.first = 0, .end = BLOCKS};
    start(&s);
    /* Written over the link, so the block is busy with a refresh when the free reaches it. */
    reports[0] = FERRY_PARITY;
    upload_request(&s, 0, FERRY_CAUSE_PREDICTION);
    assert_true(scheduler_next_batch(&s, LANE_CONTROL, &batch));
    scheduler_retire(&s, &retirement);
    scheduler_launch(&s, NULL);
    s.launches_finished = 1;
    scheduler_plan(&s);
    scheduler_finish_batch(&s, &batch);

    s.launches_finished = 2;
    scheduler_plan(&s);
    assert_true(retirement.done);
    assert_null(directory_check(&s.directory));
    scheduler_destroy(&s);
}

static bool try_upload(struct scheduler *s, ferry_block id)
{
    upload_request(s, id, FERRY_CAUSE_REQUEST);
    assert_true(scheduler_next_batch(s, LANE_UPLOAD, &batch));
    scheduler_finish_batch(s, &batch);
    scheduler_plan(s);
    return !batch.failed;
}

/* The upload of block 0 cannot close it, and then the trouble passes. */
static void start_after_a_failed_protection(struct scheduler *s)
{
    start(s);
    s->launches_finished = 1;
    assert_int_equal(scheduler_cpu_request(s, 0, FERRY_WRITE), CPU_GRANTED);
    protecting_fails = true;
    assert_false(try_upload(s, 0));
    protecting_fails = false;
}

static void finish_with_an_upload(struct scheduler *s)
{
    assert_true(try_upload(s, 0));
    assert_true(scheduler_has_device_copy(s, 0));
    assert_int_equal(protections[0], 0);
    assert_null(directory_check(&s->directory));
    scheduler_destroy(s);
}

CASE(uploads_resume_once_protecting_works_again)
{
    struct scheduler s;
    start_after_a_failed_protection(&s);
    finish_with_an_upload(&s);
}

CASE(uploads_resume_when_a_cpu_access_comes_first)
{
    struct scheduler s;
    start_after_a_failed_protection(&s);
    assert_int_equal(scheduler_cpu_request(&s, 2, FERRY_WRITE), CPU_GRANTED);
    finish_with_an_upload(&s);
    assert_int_equal(protections[2], FERRY_WRITE);
}

static bool keeps;

static bool keep_if_told(void *state, ferry_block block)
{
    (void)state;
    (void)block;
    return keeps;
}

static const ferry_policy told = {.name = "told", .will_keep = keep_if_told};

static bool hit_brings_a_lease(struct scheduler *s)
{
    scheduler_hear(s, &(struct message){0, false, s->stats.launches}, 1);
    if (!scheduler_next_batch(s, LANE_CONTROL, &batch))
        return false;
    scheduler_finish_batch(s, &batch);
    return (batch.steps[0].order & FERRY_ORDER_KEPT) && block_at(s, 0)->may_be_leased;
}

static void start_next_launch(struct scheduler *s)
{
    s->launches_finished = scheduler_launch(s, NULL) - 1;
}

/* Block 0 is offered, and only then kept. */
static void start_keeping_late(struct scheduler *s)
{
    start_evicting_by(s, &told);
    keeps = false;
    assert_true(try_upload(s, 0));
    assert_false(hit_brings_a_lease(s));
    keeps = true;
    assert_false(hit_brings_a_lease(s) || hit_brings_a_lease(s));
}

CASE(a_block_that_comes_to_be_kept_is_leased_once_earlier_orders_are_forgotten)
{
    struct scheduler s;
    start_keeping_late(&s);

    /* An eviction finds it in use and gives up. Warps of this launch may have seen its orders. */
    start_next_launch(&s);
    eviction_start(&s, 0);
    while (block_is_busy(block_at(&s, 0))) {
        s.now += RETRY_NS;
        scheduler_plan(&s);
        assert_true(scheduler_next_batch(&s, LANE_CONTROL, &batch));
        batch.steps[0].state = FERRY_STATE_VISITOR;
        scheduler_finish_batch(&s, &batch);
    }
    assert_true(scheduler_has_device_copy(&s, 0));
    assert_false(hit_brings_a_lease(&s) || hit_brings_a_lease(&s));

    start_next_launch(&s);
    assert_true(hit_brings_a_lease(&s));
    assert_false(hit_brings_a_lease(&s));
    scheduler_destroy(&s);
}

/* The order that allows a lease is in flight when a kernel writes the frame and its launch ends. */
static void write_under_a_late_lease(bool order_fails)
{
    struct scheduler s;
    start_keeping_late(&s);
    start_next_launch(&s);
    scheduler_hear(&s, &(struct message){0, false, s.stats.launches}, 1);
    assert_true(scheduler_next_batch(&s, LANE_CONTROL, &batch));
    reports[0] = (batch.steps[0].order & (FERRY_PLACE_MASK | FERRY_PARITY)) ^ FERRY_PARITY;
    s.launches_finished = s.stats.launches;
    s.lease_tables = 1;
    assert_int_equal(scheduler_cpu_request(&s, 0, FERRY_READ), CPU_PENDING);

    batch.failed = order_fails;
    scheduler_finish_batch(&s, &batch);
    scheduler_plan(&s);
    assert_true(s.lessees[0].stale);
    assert_int_equal(scheduler_cpu_request(&s, 0, FERRY_READ), CPU_PENDING);
    assert_true(scheduler_next_batch(&s, LANE_DOWNLOAD, &batch));
    scheduler_finish_batch(&s, &batch);
    assert_int_equal(scheduler_cpu_request(&s, 0, FERRY_READ), CPU_GRANTED);
    assert_null(directory_check(&s.directory));
    scheduler_destroy(&s);
}

CASE(a_write_under_a_late_lease_reaches_the_cpu_even_if_its_order_fails)
{
    write_under_a_late_lease(false);
    write_under_a_late_lease(true);
}

static ferry_placement place_to_stay(void *state, const ferry_event *miss)
{
    (void)state;
    (void)miss;
    return FERRY_MIGRATE_TO_STAY;
}

CASE(a_duplicate_goes_back_into_use_even_if_it_is_not_kept)
{
    static const ferry_policy to_stay = {.name = "to stay", .place = place_to_stay};
    struct scheduler s;
    start_evicting_by(&s, &told);
    s.config.policies[FERRY_POLICY_PLACE].policy = &to_stay;
    keeps = false;
    s.launches_finished = 1;
    assert_true(try_upload(&s, 0));
    assert_int_equal(scheduler_cpu_request(&s, 0, FERRY_READ), CPU_GRANTED);
    assert_true(scheduler_has_device_copy(&s, 0));

    start_next_launch(&s);
    scheduler_hear(&s, &(struct message){0, true, s.stats.launches}, 1);
    assert_int_equal(block_at(&s, 0)->queue, QUEUE_DUPLICATE);
    scheduler_destroy(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(misses_are_sorted_and_merged_into_one_batch),
        cmocka_unit_test(a_free_completes_when_its_prediction_is_dropped),
        cmocka_unit_test(uploads_resume_once_protecting_works_again),
        cmocka_unit_test(uploads_resume_when_a_cpu_access_comes_first),
        cmocka_unit_test(a_block_that_comes_to_be_kept_is_leased_once_earlier_orders_are_forgotten),
        cmocka_unit_test(a_write_under_a_late_lease_reaches_the_cpu_even_if_its_order_fails),
        cmocka_unit_test(a_duplicate_goes_back_into_use_even_if_it_is_not_kept),
    };
    return RUN_TESTS(tests);
}
