/* What policies hear and achieve when the pager runs on replay's device. */
#include "eviction/subject.h"

#include <stdio.h>
#include <string.h>

static char heard[512];
static ferry_block fetch_on_event;
static ferry_placement placement;

/* One word an event: its initial, its block, and ! for a first use. */
static void observe(void *state, const ferry_event *event)
{
    (void)state;
    const size_t length = strlen(heard);
    char block[16] = "";
    if (event->block != FERRY_NO_BLOCK)
        (void)snprintf(block, sizeof block, "%u", event->block);
    (void)snprintf(heard + length, sizeof heard - length, "%c%s%s ", " LMHARFNCI"[event->kind],
                   block, event -> flags &FERRY_EVENT_FIRST_USE ? "!" : "");
    pager->fetch(pager, fetch_on_event);
}

static ferry_placement place(void *state, const ferry_event *miss)
{
    (void)state;
    (void)miss;
    return placement;
}

static void assert_heard(const char *expected)
{
    assert_string_equal(heard, expected);
    heard[0] = '\0';
}

static void start(uint32_t frames)
{
    static const ferry_policy listener = {
        .flags = FERRY_POLICY_COUNTS, .observe = observe, .place = place};
    struct device_config config = {.blocks = 16, .frames = frames};
    config.policies[FERRY_POLICY_PLACE].policy = &listener;
    assert_ok(policy_choose(FERRY_POLICY_EVICT, "lru", &config.policies[FERRY_POLICY_EVICT]));
    fetch_on_event = FERRY_NO_BLOCK;
    placement = FERRY_MIGRATE;
    open_device(config, 0);
    heard[0] = '\0';
    device_allocate(device, 0, 8);
    next_launch(NULL);
    assert_heard("N0 L ");
}

CASE(a_miss_is_followed_by_an_admission_and_a_first_use)
{
    start(1);
    assert_true(read_block(3));
    assert_false(read_block(3));
    assert_true(read_block(4));
    go_idle();
    assert_heard("M3 A3 H3! H3 M4 R3 A4 H4! I ");
}

CASE(a_batch_is_sorted_and_merged_and_only_written_blocks_are_copied_back)
{
    start(2);
    struct device_access batch[] = {{.block = 5}, {.block = 3}, {3, .usage = {.written = true}}};
    assert_int_equal(device_access(device, batch, LENGTH(batch)), 2);
    read_block(0);
    read_block(1);
    assert_heard("M3 M5 A3 A5 H3! H3 H5! M0 R3 A0 H0! M1 R5 A1 H1! ");
    assert_int_equal(device_counts(device).bytes_to_device, 4 * pager->block_size);
    assert_int_equal(device_counts(device).bytes_to_host, pager->block_size);
}

CASE(a_fetch_is_heeded_on_a_hit_but_not_on_a_miss)
{
    start(4);
    fetch_on_event = 7;
    placement = FERRY_ACCESS_REMOTELY;
    read_block(0);
    read_block(0);
    assert_heard("M0 M0 ");
    assert_int_equal(device_counts(device).remote, 2);
    assert_int_equal(pager->usage(pager, 0).accesses, 2);
    placement = FERRY_MIGRATE;
    read_block(0);
    assert_false(read_block(7));
    assert_heard("M0 A0 H0! A7 H7! ");
}

CASE(an_answer_that_is_put_off_for_ever_migrates)
{
    start(4);
    placement = FERRY_ASK_AGAIN;
    read_block(0);
    assert_heard("M0 A0 H0! ");
    assert_true(device_now(device) > 0);
}

CASE(what_the_cpu_takes_stays_remote_until_the_next_launch)
{
    start(4);
    read_block(0);
    device_cpu_fault(device, 0, true);
    read_block(0);
    next_launch(NULL);
    read_block(0);
    assert_heard("M0 A0 H0! C0 R0 M0 L M0 A0 H0! ");
}

CASE(evictions_are_deferred_and_frames_are_kept_free)
{
    start(4);
    for (ferry_block block = 0; block < 4; block++)
        read_block(block);
    heard[0] = '\0';
    pager->evict(pager, 2);
    assert_heard("");
    pager->keep_free(pager, 100);
    subject.busy[0] = true;
    read_block(3);
    assert_heard("H3 R1 R2 ");
}

CASE(a_limit_on_faults_brings_a_batch_in_one_block_at_a_time)
{
    start(8);
    const struct device_access batch[] = {{.block = 1}, {.block = 2}};
    pager->limit_faults(pager, 1);
    assert_int_equal(device_access(device, batch, LENGTH(batch)), 2);
    assert_heard("M1 M2 A1 H1! A2 H2! ");
}

CASE(a_block_that_running_kernels_use_remotely_is_not_fetched)
{
    start(4);
    placement = FERRY_ACCESS_REMOTELY;
    read_block(7);
    placement = FERRY_MIGRATE;
    fetch_on_event = 7;
    read_block(0);
    assert_heard("M7 M0 A0 H0! ");
    go_idle();
    next_launch(NULL);
    assert_heard("I L A7 ");
}

CASE(a_fetch_that_finds_no_frame_waits_for_one)
{
    start(1);
    fetch_on_event = 6;
    next_launch(NULL);
    assert_heard("L A6 ");
    subject.busy[6] = true;
    fetch_on_event = 7;
    next_launch(NULL);
    assert_heard("L ");
    subject.busy[6] = false;
    read_block(6);
    assert_heard("H6! R6 A7 ");
    assert_int_equal(device_counts(device).prefetches, 2);
}

CASE(a_cpu_read_copies_back_and_leaves_a_copy_that_does_not_miss)
{
    start(4);
    use_block(0, (ferry_usage){.written = true});
    go_idle();
    device_cpu_fault(device, 0, false);
    assert_false(read_block(0));
    const struct device_counts counts = device_counts(device);
    assert_int_equal(counts.bytes_to_host, pager->block_size);
    assert_int_equal(counts.bytes_to_device, pager->block_size);
    assert_int_equal(counts.remote + counts.prefetches, 0);
}

CASE(a_free_waits_for_its_launches_and_not_for_later_ones)
{
    start(4);
    device_free(device, 0);
    device_launch(device, NULL);
    assert_true(read_block(0));
    assert_heard("L M0 A0 H0! ");
    device_end_launches(device, 1);
    assert_false(read_block(0));
    assert_heard("R0 F0 F1 F2 F3 F4 F5 F6 F7 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_miss_is_followed_by_an_admission_and_a_first_use),
        cmocka_unit_test(a_batch_is_sorted_and_merged_and_only_written_blocks_are_copied_back),
        cmocka_unit_test(a_fetch_is_heeded_on_a_hit_but_not_on_a_miss),
        cmocka_unit_test(an_answer_that_is_put_off_for_ever_migrates),
        cmocka_unit_test(what_the_cpu_takes_stays_remote_until_the_next_launch),
        cmocka_unit_test(evictions_are_deferred_and_frames_are_kept_free),
        cmocka_unit_test(a_limit_on_faults_brings_a_batch_in_one_block_at_a_time),
        cmocka_unit_test(a_block_that_running_kernels_use_remotely_is_not_fetched),
        cmocka_unit_test(a_fetch_that_finds_no_frame_waits_for_one),
        cmocka_unit_test(a_cpu_read_copies_back_and_leaves_a_copy_that_does_not_miss),
        cmocka_unit_test(a_free_waits_for_its_launches_and_not_for_later_ones),
    };
    return RUN_TESTS(tests);
}
