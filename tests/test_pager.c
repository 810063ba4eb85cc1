/* The pager alone, stepped by hand through orders of events that are rare on a device. */
#include "evict/all.h"
#include "place/all.h"
#include "prefetch/all.h"
#include "support/stepped.h"

#define BLOCKS 16

/* With every block allocated, and one launch running. */
static void start_evicting_by(const ferry_policy *evict)
{
    stepped_open((struct pager_config){
        .frames = 256,
        .policies = {{.policy = evict},
                     {.policy = &policy_prefetch_none},
                     {.policy = &policy_place_always}},
        .read_ahead = true,
        .duplicates = true,
    });
    stepped_allocate(0, BLOCKS);
    stepped_launch();
}

static void start(void)
{
    start_evicting_by(&policy_evict_lru);
}

CASE(misses_are_sorted_and_merged_into_one_batch)
{
    struct message misses[] = {{9, true, 1}, {3, true, 1}, {3, true, 1}, {9, true, 1}};
    start();
    pager_hear(the_pager, misses, LENGTH(misses));
    assert_true(pager_next_batch(the_pager, LANE_UPLOAD, &batch));
    assert_int_equal(batch.count, 2);
    assert_int_equal(batch.steps[0].block, 3);
    assert_int_equal(batch.steps[1].block, 9);
    assert_false(pager_next_batch(the_pager, LANE_UPLOAD, &batch));
    stepped_close();
}

CASE(a_free_completes_when_its_prediction_is_dropped)
{
    struct retirement retirement = {.first = 0, .end = BLOCKS};
    start();
    /* Written over the link, so the block is busy with a refresh when the free reaches it. */
    stepped.reports[0] = FERRY_PARITY;
    upload_request(the_pager, 0, FERRY_CAUSE_PREDICTION);
    assert_true(pager_next_batch(the_pager, LANE_CONTROL, &batch));
    pager_retire(the_pager, &retirement);
    stepped_launch();
    stepped_end_launches(1);
    pager_plan(the_pager);
    pager_finish_batch(the_pager, &batch);

    stepped_end_launches(2);
    pager_plan(the_pager);
    assert_true(retirement.done);
    stepped_close();
}

static bool try_upload(ferry_block id)
{
    upload_request(the_pager, id, FERRY_CAUSE_REQUEST);
    assert_true(pager_next_batch(the_pager, LANE_UPLOAD, &batch));
    pager_finish_batch(the_pager, &batch);
    pager_plan(the_pager);
    return !batch.failed;
}

/* The upload of block 0 cannot close it, and then the trouble passes. */
static void start_after_a_failed_protection(void)
{
    start();
    stepped_end_launches(1);
    assert_int_equal(pager_cpu_request(the_pager, 0, FERRY_WRITE), CPU_GRANTED);
    stepped.protecting_fails = true;
    assert_false(try_upload(0));
    stepped.protecting_fails = false;
}

static void finish_with_an_upload(void)
{
    assert_true(try_upload(0));
    assert_true(pager_has_device_copy(the_pager, 0));
    assert_int_equal(stepped.protections[0], 0);
    stepped_close();
}

CASE(uploads_resume_once_protecting_works_again)
{
    start_after_a_failed_protection();
    finish_with_an_upload();
}

CASE(uploads_resume_when_a_cpu_access_comes_first)
{
    start_after_a_failed_protection();
    assert_int_equal(pager_cpu_request(the_pager, 2, FERRY_WRITE), CPU_GRANTED);
    finish_with_an_upload();
    assert_int_equal(stepped.protections[2], FERRY_WRITE);
}

static bool keeps;

static bool keep_if_told(void *state, ferry_block block)
{
    (void)state;
    (void)block;
    return keeps;
}

static const ferry_policy told = {.name = "told", .will_keep = keep_if_told};

static bool hit_brings_a_lease(void)
{
    pager_hear(the_pager, &(struct message){0, false, stepped.ledger.launches}, 1);
    if (!pager_next_batch(the_pager, LANE_CONTROL, &batch))
        return false;
    pager_finish_batch(the_pager, &batch);
    return (batch.steps[0].order & FERRY_ORDER_KEPT) && block_at(the_pager, 0)->may_be_leased;
}

static void start_next_launch(void)
{
    stepped_end_launches(stepped_launch() - 1);
}

/* Block 0 is offered, and only then kept. */
static void start_keeping_late(void)
{
    start_evicting_by(&told);
    keeps = false;
    assert_true(try_upload(0));
    assert_false(hit_brings_a_lease());
    keeps = true;
}

CASE(a_block_that_was_never_ordered_to_leave_is_leased_as_soon_as_it_is_kept)
{
    start_keeping_late();
    assert_true(hit_brings_a_lease());
    stepped_close();
}

CASE(a_block_that_comes_to_be_kept_is_leased_once_earlier_orders_are_forgotten)
{
    start_keeping_late();

    /* An eviction finds it in use and gives up. Warps of this launch may have seen its orders. */
    start_next_launch();
    eviction_start(the_pager, 0);
    while (block_is_busy(block_at(the_pager, 0))) {
        stepped.space.journal.now += RETRY_NS;
        pager_plan(the_pager);
        assert_true(pager_next_batch(the_pager, LANE_CONTROL, &batch));
        batch.steps[0].state = FERRY_STATE_VISITOR;
        pager_finish_batch(the_pager, &batch);
    }
    assert_true(pager_has_device_copy(the_pager, 0));
    assert_false(hit_brings_a_lease() || hit_brings_a_lease());

    start_next_launch();
    assert_true(hit_brings_a_lease());
    assert_false(hit_brings_a_lease());
    stepped_close();
}

/* The order that allows a lease is in flight when a kernel writes the frame and its launch ends. */
static void write_under_a_late_lease(bool order_fails)
{
    start_keeping_late();
    start_next_launch();
    pager_hear(the_pager, &(struct message){0, false, stepped.ledger.launches}, 1);
    assert_true(pager_next_batch(the_pager, LANE_CONTROL, &batch));
    stepped.reports[0] = (batch.steps[0].order & (FERRY_PLACE_MASK | FERRY_PARITY)) ^ FERRY_PARITY;
    stepped_end_launches(stepped.ledger.launches);
    pager_lease_terms(the_pager, 0, true);
    assert_int_equal(pager_cpu_request(the_pager, 0, FERRY_READ), CPU_PENDING);

    batch.failed = order_fails;
    pager_finish_batch(the_pager, &batch);
    pager_plan(the_pager);
    assert_true(pager_lease_terms(the_pager, 0, true).is_stale);
    assert_int_equal(pager_cpu_request(the_pager, 0, FERRY_READ), CPU_PENDING);
    assert_true(pager_next_batch(the_pager, LANE_DOWNLOAD, &batch));
    pager_finish_batch(the_pager, &batch);
    assert_int_equal(pager_cpu_request(the_pager, 0, FERRY_READ), CPU_GRANTED);
    stepped_close();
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
    start_evicting_by(&told);
    the_pager->policies[FERRY_POLICY_PLACE]->calls = &to_stay;
    keeps = false;
    stepped_end_launches(1);
    assert_true(try_upload(0));
    assert_int_equal(pager_cpu_request(the_pager, 0, FERRY_READ), CPU_GRANTED);
    assert_true(pager_has_device_copy(the_pager, 0));

    start_next_launch();
    pager_hear(the_pager, &(struct message){0, true, stepped.ledger.launches}, 1);
    assert_int_equal(block_at(the_pager, 0)->queue, QUEUE_DUPLICATE);
    stepped_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(misses_are_sorted_and_merged_into_one_batch),
        cmocka_unit_test(a_free_completes_when_its_prediction_is_dropped),
        cmocka_unit_test(uploads_resume_once_protecting_works_again),
        cmocka_unit_test(uploads_resume_when_a_cpu_access_comes_first),
        cmocka_unit_test(a_block_that_was_never_ordered_to_leave_is_leased_as_soon_as_it_is_kept),
        cmocka_unit_test(a_block_that_comes_to_be_kept_is_leased_once_earlier_orders_are_forgotten),
        cmocka_unit_test(a_write_under_a_late_lease_reaches_the_cpu_even_if_its_order_fails),
        cmocka_unit_test(a_duplicate_goes_back_into_use_even_if_it_is_not_kept),
    };
    return RUN_TESTS(tests);
}
