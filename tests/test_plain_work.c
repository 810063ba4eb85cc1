/* What the pager moves, maps and frees beside unfinished plain work, stepped by hand. */
#include "plain/all.h"
#include "support/stepped.h"

#define FRAMES 16
#define SIZE 4 /* of each of three allocations, in blocks */

static struct timeline streams[2];
static unsigned remappings;

static void start_with(const ferry_policy *policy)
{
    struct pager_config config = {.frames = FRAMES, .duplicates = true, .maps_frames = true};
    config.policies[FERRY_POLICY_PLAIN].policy = policy;
    stepped_open(config);
    streams[0] = streams[1] = (struct timeline){0};
    for (ferry_block first = 0; first < 3 * SIZE; first += SIZE) {
        stepped_allocate(first, first + SIZE);
        for (ferry_block id = first; id < first + SIZE; id++)
            assert_int_equal(pager_cpu_request(the_pager, id, FERRY_WRITE), CPU_GRANTED);
    }
}

static void run_map_lane(void)
{
    struct remapping changes[SIZE];
    for (size_t count; (count = pager_next_remappings(the_pager, changes, LENGTH(changes)));) {
        for (size_t index = 0; index < count; index++)
            changes[index].done = true;
        pager_finish_remappings(the_pager, changes, count);
        remappings += count;
    }
}

/* It names the allocation of its range, or may need all. It ends at its stream's next mark. */
static void launch_plain(struct timeline *stream, const struct reach *range)
{
    struct work *work = work_create(WORK_PLAIN, range, range != NULL);
    const struct launch launch = {.work = work,
                                  .info = {.allocations = range ? &range->first : NULL,
                                           .allocation_count = range != NULL,
                                           .plain = true,
                                           .may_need_all = !range}};
    pager_place(the_pager, &launch);
    for (int turn = 0; pager_prepare(the_pager, &launch) != 0; turn++) {
        assert_true(turn < 10);
        stepped_run_lanes();
        run_map_lane();
    }
    pager_end_preparing(the_pager);
    ledger_begin(&stepped.ledger, work);
    work_submit(work, stream, stream->marks_passed + 1);
    stepped_catch_up();
}

static void end_work_on(struct timeline *stream)
{
    stream->marks_passed++;
    stepped_catch_up();
}

static bool cpu_gets(ferry_block id, ferry_access access)
{
    pager_cpu_request(the_pager, id, access);
    stepped_run_lanes();
    return pager_cpu_request(the_pager, id, access) == CPU_GRANTED;
}

CASE(a_launch_keeps_every_block_in_place_until_it_ends)
{
    start_with(&policy_plain_default);
    launch_plain(&streams[0], NULL);
    assert_true(pager_is_warm(the_pager));
    assert_false(cpu_gets(5, FERRY_READ));
    assert_true(pager_awaits_plain_work(the_pager) && !pager_is_warm(the_pager));
    end_work_on(&streams[0]);
    assert_true(cpu_gets(5, FERRY_READ));
    assert_int_equal(stepped.space.journal.stats.bytes_to_host, 64 * KIB);
    stepped_close();
}

CASE(blocks_outside_a_copys_range_move_and_are_remapped_beside_it)
{
    start_with(&policy_plain_default);
    launch_plain(&streams[0], NULL);
    end_work_on(&streams[0]);
    launch_plain(&streams[0], &(struct reach){0, SIZE, true});

    assert_true(cpu_gets(SIZE, FERRY_WRITE));
    remappings = 0;
    stepped_allocate(3 * SIZE, 4 * SIZE);
    launch_plain(&streams[1], &(struct reach){3 * SIZE, 4 * SIZE, true});
    assert_int_equal(remappings, SIZE);
    assert_false(cpu_gets(0, FERRY_READ) || cpu_gets(3 * SIZE, FERRY_READ));

    end_work_on(&streams[1]);
    assert_true(cpu_gets(3 * SIZE, FERRY_READ));
    assert_false(cpu_gets(0, FERRY_READ));
    stepped_close();
}

CASE(what_a_copy_only_reads_is_not_copied_back)
{
    start_with(&policy_plain_default);
    launch_plain(&streams[0], &(struct reach){0, SIZE, false});
    assert_true(pager_has_device_copy(the_pager, 0) && !pager_has_device_copy(the_pager, SIZE));
    assert_false(cpu_gets(0, FERRY_WRITE));
    end_work_on(&streams[0]);
    assert_true(cpu_gets(0, FERRY_WRITE));
    assert_int_equal(stepped.space.journal.stats.bytes_to_host, 0);

    /* A launch beside such a copy may write the same blocks. */
    launch_plain(&streams[0], &(struct reach){0, SIZE, false});
    launch_plain(&streams[1], NULL);
    end_work_on(&streams[0]);
    end_work_on(&streams[1]);
    assert_true(cpu_gets(1, FERRY_READ));
    assert_int_equal(stepped.space.journal.stats.bytes_to_host, 64 * KIB);
    stepped_close();
}

CASE(a_free_waits_for_earlier_work_and_not_for_later)
{
    struct retirement retirement = {.first = 0, .end = SIZE};
    start_with(&policy_plain_default);
    launch_plain(&streams[0], NULL);
    pager_retire(the_pager, &retirement);
    launch_plain(&streams[1], NULL);
    stepped_run_lanes();
    assert_false(retirement.done);

    end_work_on(&streams[0]);
    stepped_run_lanes();
    assert_true(retirement.done);
    assert_int_equal(pager_frames_in_use(the_pager), 2 * SIZE);
    stepped_close();
}

CASE(a_launch_gets_the_frames_of_a_free_whose_work_has_just_ended)
{
    struct retirement retirement = {.first = 0, .end = SIZE};
    start_with(&policy_plain_default);
    stepped_allocate(3 * SIZE, FRAMES + SIZE);
    launch_plain(&streams[0], NULL);
    assert_false(pager_has_device_copy(the_pager, FRAMES));
    pager_retire(the_pager, &retirement);
    end_work_on(&streams[0]);

    launch_plain(&streams[0], NULL);
    for (ferry_block id = SIZE; id < FRAMES + SIZE; id++)
        assert_true(pager_has_device_copy(the_pager, id));
    stepped_close();
}

/* ---- A user's policy ---- */

static void *keep_view(const ferry_pager *view, const double *parameters)
{
    (void)parameters;
    return (void *)view;
}

static void give_odd_blocks(void *state, const ferry_launch_info *launch)
{
    const ferry_pager *view = state;
    assert_true(launch->plain);
    for (ferry_block id = 0; (id = view->next_changed(view, id)) != FERRY_NO_BLOCK; id++)
        assert_true(id % 2 == 0 || view->give_frame(view, id));
    assert_false(view->take_frame(view, FERRY_NO_BLOCK) || view->take_frame(view, 0));
    assert_true(view->give_frame(view, FERRY_NO_BLOCK));
    assert_int_equal(view->next_changed(view, FERRY_NO_BLOCK), FERRY_NO_BLOCK);
}

CASE(a_policy_chooses_the_frames_and_only_while_it_is_asked)
{
    static const ferry_policy odd = {.create = keep_view, .place_plain = give_odd_blocks};
    start_with(&odd);
    launch_plain(&streams[0], NULL);
    end_work_on(&streams[0]);
    const ferry_pager *view = &the_pager->policies[FERRY_POLICY_PLAIN]->view;
    view->give_frame(view, 0);
    assert_false(view->take_frame(view, 1));
    stepped_run_lanes();
    for (ferry_block id = 0; id < 3 * SIZE; id++)
        assert_int_equal(the_pager->plain.mappings[id] >= MAPPING_FRAME, id % 2);
    assert_int_equal(pager_frames_in_use(the_pager), 3 * SIZE / 2);
    stepped_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_launch_keeps_every_block_in_place_until_it_ends),
        cmocka_unit_test(blocks_outside_a_copys_range_move_and_are_remapped_beside_it),
        cmocka_unit_test(what_a_copy_only_reads_is_not_copied_back),
        cmocka_unit_test(a_free_waits_for_earlier_work_and_not_for_later),
        cmocka_unit_test(a_launch_gets_the_frames_of_a_free_whose_work_has_just_ended),
        cmocka_unit_test(a_policy_chooses_the_frames_and_only_while_it_is_asked),
    };
    return RUN_TESTS(tests);
}
