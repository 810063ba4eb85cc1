/* Members' decisions over time, with a model of programs and a device, and a clock of its own. */
#include "share/member.h"
#include "support/harness.h"

#define SIZE (4 * GIB)
#define PROGRAMS 4
#define TICK (500 * MICROSECOND)
#define LINK_BYTES_PER_TICK (20 * MIB)
/* Of a pass whose data is all resident. */
#define PASS_TICKS 4

/* It makes passes over its data. What it uses and is not resident crosses the link each time. */
struct program {
    size_t allocated, in_use;
    uint64_t passes_left;
    uint64_t pause; /* after each pass */
    bool is_stopped;
    bool is_stuck; /* its memory cannot leave */
    bool is_clean; /* so it leaves at once */
    bool is_uploading;

    struct member member;
    struct verdict verdict;
    size_t stake, held;
    uint64_t passes;
    double part_done;
    uint64_t resumes_at, progressed_at, longest_wait;
    size_t bytes_moved;
};

static struct program programs[PROGRAMS];
static struct board board;
static uint64_t now;
static size_t link_speed; /* in bytes per tick */

static int begin(void **state __attribute__((unused)))
{
    for (size_t index = 0; index < PROGRAMS; index++)
        programs[index] = (struct program){.member.card.capacity = SIZE};
    board = (struct board){0};
    now = 1000 * SECOND;
    link_speed = LINK_BYTES_PER_TICK;
    return 0;
}

static struct program *start(size_t index, size_t allocated, uint64_t passes)
{
    struct program *program = &programs[index];
    program->allocated = program->in_use = allocated;
    program->passes_left = passes;
    program->progressed_at = now;
    return program;
}

static bool has_work(const struct program *program)
{
    return program->passes_left && now >= program->resumes_at && !program->is_stopped;
}

static void decide(unsigned index)
{
    struct program *program = &programs[index];
    const struct sighting sighting = {.wanted = program->allocated,
                                      .held = program->held,
                                      .resident = program->held,
                                      .is_uploading = program->is_uploading,
                                      .work_begun = program->passes,
                                      .work_finished = program->passes,
                                      .has_work = has_work(program)};
    const size_t goal = member_decide(&program->member, &board, index, &sighting, now);
    size_t room = SIZE;
    for (unsigned other = 0; other < PROGRAMS; other++)
        room -= other == index ? 0 : programs[other].stake;
    program->stake = MAX(MIN(goal, room), program->held);
    program->verdict = member_settle(&program->member, program->stake, now);
    board.peers[index].card = program->member.card;
    board.peers[index].stake = program->stake;
}

/* Returns whether its next pass can run. */
static bool move_data(struct program *program)
{
    const size_t needed = MIN(program->verdict.ceiling, program->allocated);
    const bool launches = has_work(program) && program->verdict.may_launch;
    const size_t before = program->held;
    if (program->held > needed && !program->is_stuck)
        program->held -= MIN(program->held - needed, program->is_clean ? SIZE : link_speed);
    else if (program->held < needed && launches)
        program->held = MIN(MIN(needed, program->stake), program->held + link_speed);
    program->is_uploading = launches && program->held < needed;
    program->bytes_moved += MAX(before, program->held) - MIN(before, program->held);
    return launches && program->held >= needed;
}

static void compute(struct program *program, unsigned running)
{
    const size_t remote = program->in_use - MIN(program->in_use, program->held);
    program->part_done += 1 / (running * (PASS_TICKS + (double)remote / (double)link_speed));
    if (program->part_done < 1)
        return;
    program->part_done = 0;
    program->passes++;
    program->passes_left--;
    program->longest_wait = MAX(program->longest_wait, now - program->progressed_at);
    program->progressed_at = now;
    program->resumes_at = now + program->pause;
}

static void tick(void)
{
    bool runs[PROGRAMS] = {0};
    unsigned running = 0;
    now += TICK;
    for (unsigned index = 0; index < PROGRAMS; index++) {
        if (!programs[index].allocated || programs[index].is_stopped)
            continue;
        decide(index);
        runs[index] = move_data(&programs[index]);
        running += runs[index];
    }
    for (unsigned index = 0; index < PROGRAMS; index++)
        if (runs[index])
            compute(&programs[index], running);
}

static void run_for(uint64_t duration)
{
    for (const uint64_t end = now + duration; now < end;)
        tick();
}

/* Returns how long it took. */
static uint64_t finish(const struct program *program)
{
    const uint64_t began = now;
    while (program->passes_left && now - began < 100 * SECOND)
        tick();
    return now - began;
}

CASE(programs_that_alternate_hand_over_at_the_speed_of_the_link)
{
    const uint64_t on_the_link = 2 * GIB / LINK_BYTES_PER_TICK * TICK;
    finish(start(0, 3 * GIB, 1));
    finish(start(1, 3 * GIB, 1));
    for (size_t turn = 0; turn < 20; turn++) {
        const uint64_t passes = turn < 10 ? 1 : 20;
        assert_in_range(finish(start(turn % 2, 3 * GIB, passes)) - passes * PASS_TICKS * TICK,
                        on_the_link, on_the_link + 5 * MILLISECOND);
    }
}

CASE(programs_that_use_all_their_data_take_turns)
{
    start(0, 3 * GIB, 5000);
    start(1, 3 * GIB, 5000);
    const uint64_t one_after_the_other = 10000 * PASS_TICKS * TICK;
    uint64_t took = finish(&programs[0]);
    took += finish(&programs[1]);
    assert_in_range(took, one_after_the_other, one_after_the_other / 100 * 115);
    assert_in_range(MAX(programs[0].longest_wait, programs[1].longest_wait), SECOND,
                    1200 * MILLISECOND);
}

/* The stake then comes at once, and the data only 1.5 s later. */
CASE(a_turn_outlasts_a_slow_upload_even_if_the_other_had_nothing_to_copy)
{
    link_speed = 700 * KIB;
    start(0, 3 * GIB, UINT64_MAX)->is_clean = true;
    start(1, 3 * GIB, UINT64_MAX)->is_clean = true;
    /* The first turns are short, and shares are tried twice. */
    run_for(30 * SECOND);
    programs[0].passes = programs[1].passes = 0;
    run_for(25 * SECOND);
    const uint64_t most = 25 * SECOND / (PASS_TICKS * TICK);
    assert_in_range(programs[0].passes + programs[1].passes, most / 3 * 2, most);
    assert_in_range(MIN(programs[0].passes, programs[1].passes), most / 4, most);
}

/* As the first is, for which host memory has to be pinned. */
CASE(one_slow_handover_does_not_lengthen_a_turn)
{
    finish(start(0, 3 * GIB, 1));
    link_speed /= 12;
    finish(start(1, 3 * GIB, 1));
    link_speed = LINK_BYTES_PER_TICK;
    start(0, 3 * GIB, UINT64_MAX);
    start(1, 3 * GIB, UINT64_MAX);
    run_for(4 * SECOND);
    assert_in_range(programs[0].longest_wait, SECOND, 1200 * MILLISECOND);
}

CASE(none_of_four_starves_whatever_its_size)
{
    const size_t sizes[PROGRAMS] = {4 * GIB, 3 * GIB, 2 * GIB, 512 * MIB};
    for (size_t index = 0; index < PROGRAMS; index++)
        start(index, sizes[index], UINT64_MAX);
    run_for(15 * SECOND);
    for (size_t index = 0; index < PROGRAMS; index++) {
        /* A third of the time, beside the smallest, less handovers and a turn that is cut off. */
        assert_in_range(programs[index].passes, 800, 7500);
        assert_in_range(programs[index].longest_wait, 0, 2 * SECOND);
    }
}

CASE(programs_whose_hot_data_fits_keep_to_shares_until_that_changes)
{
    start(0, 3 * GIB, UINT64_MAX)->in_use = GIB;
    start(1, 3 * GIB, UINT64_MAX)->in_use = GIB;
    run_for(5 * SECOND);
    const size_t moved = programs[0].bytes_moved;
    run_for(10 * SECOND);
    assert_int_equal(programs[0].bytes_moved, moved);
    assert_int_equal(programs[0].held, 2 * GIB);
    assert_int_equal(programs[1].held, 2 * GIB);

    programs[0].in_use = programs[1].in_use = 3 * GIB;
    run_for(2 * SECOND);
    assert_int_equal(programs[0].member.card.plan.division, DIVISION_TURNS);
}

CASE(programs_that_pause_for_less_than_a_handover_do_not_thrash)
{
    const uint64_t pauses[] = {5 * MILLISECOND, 20 * MILLISECOND, 40 * MILLISECOND};
    for (size_t index = 0; index < LENGTH(pauses); index++) {
        begin(NULL);
        start(0, 3 * GIB, UINT64_MAX)->pause = pauses[index];
        start(1, 3 * GIB, UINT64_MAX)->pause = pauses[index] + 3 * MILLISECOND;
        run_for(10 * SECOND);
        /* Each handover moves 2 GiB, and the link has time for 200 of them. */
        assert_in_range(programs[0].bytes_moved, 0, 16 * 2 * GIB);
        assert_in_range(programs[0].passes, 4 * SECOND / (pauses[index] + 5 * MILLISECOND), 5000);
    }
}

CASE(the_others_go_on_beside_a_stopped_member_which_then_catches_up)
{
    start(0, 4 * GIB, UINT64_MAX);
    run_for(100 * MILLISECOND);
    programs[0].is_stopped = true;
    assert_in_range(finish(start(1, GIB, 10)), SECOND, 1500 * MILLISECOND);
    assert_int_equal(programs[1].held, 0);

    start(1, GIB, UINT64_MAX);
    run_for(10 * SECOND);
    programs[0].is_stopped = false;
    const uint64_t passes = programs[0].passes;
    run_for(3 * SECOND);
    assert_in_range(programs[0].passes - passes, 400, 1500);
}

CASE(the_others_go_on_beside_a_stuck_member_which_launches_in_the_end)
{
    start(0, 3 * GIB, UINT64_MAX);
    run_for(2 * SECOND);
    programs[0].is_stuck = true;
    start(1, 3 * GIB, UINT64_MAX);
    run_for(8 * SECOND);
    assert_int_equal(programs[1].held, GIB);
    assert_in_range(programs[1].longest_wait, 0, 700 * MILLISECOND);
    assert_in_range(programs[0].longest_wait, SECOND, 3100 * MILLISECOND);
    assert_in_range(now - programs[0].progressed_at, 0, 10 * MILLISECOND);
}

/* As when each of its launches takes longer than a turn. */
CASE(a_member_that_had_to_do_without_gets_a_whole_turn_when_the_memory_comes)
{
    start(0, 3 * GIB, UINT64_MAX);
    run_for(2 * SECOND);
    programs[0].is_stuck = true;
    start(1, 3 * GIB, UINT64_MAX);
    run_for(2 * SECOND);
    programs[0].is_stuck = false;
    const uint64_t passes = programs[1].passes;
    run_for(SECOND);
    assert_in_range(programs[1].passes - passes, 400, 500);
}

/* It may not be able to read this one's card. */
CASE(a_member_that_never_ends_its_turn_holds_nobody_up_for_long)
{
    programs[0].stake = 4 * GIB;
    const struct program *program = start(1, GIB, UINT64_MAX);
    for (const uint64_t end = now + 55 * SECOND; now < end; tick())
        board.peers[0] = (struct peer){.is_present = true,
                                       .stake = 4 * GIB,
                                       .card = {.activity = ACTIVITY_WORKING,
                                                .wanted = 4 * GIB,
                                                .capacity = SIZE,
                                                .ticket = 1,
                                                .turn_rate = 1,
                                                .posted_at = now}};
    assert_in_range(MAX(program->longest_wait, now - program->progressed_at), SECOND,
                    2 * LONGEST_TURN_NS + SECOND);
}

CASE(a_member_that_responds_but_gives_nothing_is_waited_for_briefly)
{
    programs[0].stake = 4 * GIB;
    const struct program *program = start(1, GIB, 1);
    while (program->passes_left) {
        board.peers[0] =
            (struct peer){.is_present = true,
                          .stake = 4 * GIB,
                          .card = {.activity = ACTIVITY_IDLE, .capacity = SIZE, .posted_at = now}};
        tick();
    }
    assert_in_range(program->longest_wait, SECOND, 1100 * MILLISECOND);
}

#define TEST(test) cmocka_unit_test_setup(test, begin)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(programs_that_alternate_hand_over_at_the_speed_of_the_link),
        TEST(programs_that_use_all_their_data_take_turns),
        TEST(a_turn_outlasts_a_slow_upload_even_if_the_other_had_nothing_to_copy),
        TEST(one_slow_handover_does_not_lengthen_a_turn),
        TEST(none_of_four_starves_whatever_its_size),
        TEST(programs_whose_hot_data_fits_keep_to_shares_until_that_changes),
        TEST(programs_that_pause_for_less_than_a_handover_do_not_thrash),
        TEST(the_others_go_on_beside_a_stopped_member_which_then_catches_up),
        TEST(the_others_go_on_beside_a_stuck_member_which_launches_in_the_end),
        TEST(a_member_that_had_to_do_without_gets_a_whole_turn_when_the_memory_comes),
        TEST(a_member_that_never_ends_its_turn_holds_nobody_up_for_long),
        TEST(a_member_that_responds_but_gives_nothing_is_waited_for_briefly),
    };
    return RUN_TESTS(tests);
}
