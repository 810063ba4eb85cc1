/* The rules of a shared budget, on boards made by hand, and the pacing of launches. */
#include "share/member.h"
#include "share/pace.h"
#include "support/harness.h"

#include <stdlib.h>

#define NOW (1000 * SECOND)
#define SIZE (4 * GIB)

static struct board board;
static struct allotment allotments[MOST_MEMBERS];

static int clear_board(void **state __attribute__((unused)))
{
    board = (struct board){0};
    return 0;
}

/* `time` is a busy member's ticket, or when an idle one was last active. */
static struct card *add(unsigned member, enum activity activity, size_t wanted, size_t stake,
                        uint64_t time)
{
    board.peers[member] = (struct peer){.is_present = true,
                                        .stake = stake,
                                        .card = {.activity = activity,
                                                 .wanted = wanted,
                                                 .capacity = SIZE,
                                                 .ticket = time,
                                                 .active_at = time,
                                                 .posted_at = NOW}};
    return &board.peers[member].card;
}

#define assert_allotted(member, due_, most_, runs_)                                                \
    (assert_int_equal(allotments[member].due, due_),                                               \
     assert_int_equal(allotments[member].most, most_),                                             \
     assert_int_equal(allotments[member].runs, runs_))

CASE(a_busy_member_takes_only_what_it_lacks_from_the_longest_idle)
{
    add(0, ACTIVITY_IDLE, 2 * GIB, 2 * GIB, 1);
    add(1, ACTIVITY_IDLE, 2 * GIB, 2 * GIB, 2);
    add(5, ACTIVITY_WORKING, GIB, 0, 3);
    rules_allot(&board, DIVISION_TURNS, NOW, allotments);
    assert_allotted(0, 0, GIB, false);
    assert_allotted(1, 0, 2 * GIB, false);
    assert_allotted(5, GIB, GIB, true);
    assert_int_equal(rules_contenders(&board, NOW), 0);
}

CASE(spare_room_gives_slack_which_goes_back_before_any_data)
{
    add(0, ACTIVITY_WORKING, 2 * GIB, 0, 1);
    rules_allot(&board, DIVISION_TURNS, NOW, allotments);
    assert_allotted(0, 2 * GIB, 2560 * MIB, true);

    add(0, ACTIVITY_WORKING, 2 * GIB, 2560 * MIB, 1);
    add(1, ACTIVITY_IDLE, 2 * GIB, 2 * GIB, 2);
    rules_allot(&board, DIVISION_TURNS, NOW, allotments);
    assert_allotted(0, 2 * GIB, 2 * GIB, true);
    assert_allotted(1, 0, 2 * GIB, false);
}

CASE(a_member_that_has_freed_everything_keeps_nothing)
{
    add(0, ACTIVITY_IDLE, 0, 3 * GIB, 1);
    rules_allot(&board, DIVISION_TURNS, NOW, allotments);
    assert_allotted(0, 0, 0, false);
}

CASE(the_oldest_ticket_runs_with_any_that_fit_beside_it)
{
    add(0, ACTIVITY_WORKING, 3 * GIB, 3 * GIB, 2);
    add(1, ACTIVITY_WAITING, 3 * GIB, 0, 1);
    add(2, ACTIVITY_WAITING, 256 * MIB, 0, 3);
    rules_allot(&board, DIVISION_TURNS, NOW, allotments);
    assert_allotted(0, 0, 768 * MIB, false);
    assert_allotted(1, 3 * GIB, 3 * GIB, true);
    assert_allotted(2, 256 * MIB, 256 * MIB, true);
    assert_int_equal(rules_contenders(&board, NOW), 3);
}

CASE(shares_are_equal_but_for_what_the_modest_leave)
{
    add(0, ACTIVITY_WORKING, 8 * GIB, 3 * GIB, 1);
    add(1, ACTIVITY_WORKING, GIB, 0, 2);
    add(2, ACTIVITY_WORKING, 3 * GIB, 0, 3);
    rules_allot(&board, DIVISION_SHARES, NOW, allotments);
    assert_allotted(0, 1536 * MIB, 1536 * MIB, true);
    assert_allotted(1, GIB, GIB, true);
    assert_allotted(2, 1536 * MIB, 1536 * MIB, true);
}

CASE(a_stuck_member_keeps_its_stake_and_nobody_waits_for_it)
{
    const uint64_t posted[] = {NOW - STALE_NS, NOW + 1, 0};
    for (size_t index = 0; index <= LENGTH(posted); index++) {
        struct card *card = add(0, ACTIVITY_WORKING, 3 * GIB, 3 * GIB, 1);
        if (index < LENGTH(posted))
            card->posted_at = posted[index];
        else
            card->activity = ACTIVITY_STUCK;
        add(1, ACTIVITY_WORKING, 3 * GIB, 0, 2);
        rules_allot(&board, DIVISION_TURNS, NOW, allotments);
        assert_allotted(0, 0, 3 * GIB, false);
        assert_allotted(1, GIB, GIB, true);
    }
}

static uint64_t any_of(unsigned *seed, uint64_t usual)
{
    return rand_r(seed) % 16 ? usual * (uint64_t)(rand_r(seed) % 1025) / 1024
                             : UINT64_MAX - (uint64_t)(rand_r(seed) % 2);
}

CASE(whatever_the_cards_say_the_allotments_fit_and_somebody_runs)
{
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        bool any_is_busy = false;
        board = (struct board){0};
        for (int count = rand_r(&seed) % 8; count >= 0; count--)
            add((unsigned)rand_r(&seed) % MOST_MEMBERS, (enum activity)(rand_r(&seed) % 4),
                any_of(&seed, SIZE), (size_t)(rand_r(&seed) % 512) * MIB, any_of(&seed, NOW));
        rules_allot(&board, (enum division)(round % 2), NOW, allotments);
        size_t total = 0;
        bool any_runs = false;
        for (unsigned member = 0; member < MOST_MEMBERS; member++) {
            assert_in_range(allotments[member].most, allotments[member].due, SIZE);
            total += allotments[member].most;
            any_runs |= allotments[member].runs;
            any_is_busy |= peer_is_busy(&board.peers[member], NOW);
        }
        assert_in_range(total, 0, SIZE);
        assert_int_equal(any_runs, any_is_busy);
    }
}

CASE(the_capacity_follows_the_device_once_a_reading_repeats)
{
    struct member member = {0};
    add(1, ACTIVITY_IDLE, 6 * GIB, 6 * GIB, 1)->held = 6 * GIB;
    member_measure_room(&member, &board, 80 * GIB, 4 * GIB);
    assert_int_equal(member.card.capacity, 9 * GIB);

    member.card.posted_at = NOW;
    member_measure_room(&member, &board, 80 * GIB, 2 * GIB);
    assert_int_equal(member.card.capacity, 9 * GIB);
    member_measure_room(&member, &board, 80 * GIB, 2 * GIB);
    assert_int_equal(member.card.capacity, 7 * GIB);
    for (int reading = 0; reading < 2; reading++)
        member_measure_room(&member, &board, 80 * GIB, 2 * GIB - 2 * MIB);
    assert_int_equal(member.card.capacity, 7 * GIB);
    for (int reading = 0; reading < 2; reading++)
        member_measure_room(&member, &board, 8 * GIB, 70 * GIB);
    assert_int_equal(member.card.capacity, 8 * GIB);
}

/* Launches as fast as the pace allows, and returns the most time that was ever queued. */
static uint64_t longest_queue(uint64_t kernel_time)
{
    struct pace pace = {0};
    uint64_t longest = 0;
    for (uint64_t begun = 0, now = NOW; begun < 10000;) {
        now = MAX(now, NOW + pace.awaited * kernel_time);
        const uint64_t finished = (now - NOW) / kernel_time;
        /* The device has work left while the next group is launched. */
        assert_true(!begun || finished < begun);
        begun = pace_begin_group(&pace, begun, finished, now);
        longest = MAX(longest, (begun - finished) * kernel_time);
    }
    return longest;
}

CASE(a_short_while_of_work_is_queued_whatever_a_kernel_takes)
{
    assert_in_range(longest_queue(10 * MICROSECOND), 20 * MILLISECOND, 200 * MILLISECOND);
    assert_in_range(longest_queue(2 * MILLISECOND), 50 * MILLISECOND, 200 * MILLISECOND);
    assert_in_range(longest_queue(30 * MILLISECOND), 50 * MILLISECOND, 300 * MILLISECOND);
}

CASE(a_kernel_that_never_ends_is_waited_for_once)
{
    struct pace pace = {0};
    pace_begin_group(&pace, 10, 0, NOW);
    assert_int_equal(pace_awaited(&pace, 0, NOW), 10);
    pace_begin_group(&pace, 20, 0, NOW + PACE_LONGEST_WAIT_NS);
    assert_int_equal(pace_awaited(&pace, 0, 2 * NOW), 0);
    assert_int_equal(pace_awaited(&pace, 1, 2 * NOW), 20);
}

#define TEST(test) cmocka_unit_test_setup(test, clear_board)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_busy_member_takes_only_what_it_lacks_from_the_longest_idle),
        TEST(spare_room_gives_slack_which_goes_back_before_any_data),
        TEST(a_member_that_has_freed_everything_keeps_nothing),
        TEST(the_oldest_ticket_runs_with_any_that_fit_beside_it),
        TEST(shares_are_equal_but_for_what_the_modest_leave),
        TEST(a_stuck_member_keeps_its_stake_and_nobody_waits_for_it),
        TEST(whatever_the_cards_say_the_allotments_fit_and_somebody_runs),
        TEST(the_capacity_follows_the_device_once_a_reading_repeats),
        TEST(a_short_while_of_work_is_queued_whatever_a_kernel_takes),
        TEST(a_kernel_that_never_ends_is_waited_for_once),
    };
    return RUN_TESTS(tests);
}
