/* Changing the pager's number of frames, stepped by hand. */
#include "evict/all.h"
#include "support/stepped.h"

#define FRAMES 32

static void start(const ferry_policy *evict)
{
    struct pager_config config = {.frames = FRAMES, .duplicates = true};
    config.policies[FERRY_POLICY_EVICT].policy = evict;
    for (size_t index = 0; index < FERRY_MAX_PARAMETERS; index++)
        config.policies[FERRY_POLICY_EVICT].parameters[index] = evict->parameters[index].preset;
    stepped_open(config);
    stepped_allocate(0, STEPPED_BLOCKS);
}

static void prefetch_blocks(ferry_block end)
{
    struct prefetch prefetch = {0, 0, end, true};
    for (int turn = 0; !pager_prefetch(the_pager, &prefetch); turn++) {
        assert_true(turn < 1000);
        stepped.space.journal.now += MILLISECOND;
        stepped_run_lanes();
    }
}

CASE(every_eviction_policy_goes_on_through_a_shrink_and_a_growth)
{
    for (const ferry_policy *const *policy = policies_evict; *policy; policy++) {
        start(*policy);
        prefetch_blocks(STEPPED_BLOCKS);
        assert_ok(pager_resize(the_pager, 8));
        stepped_run_lanes();
        assert_int_equal(pager_frames_in_use(the_pager), 8);
        prefetch_blocks(STEPPED_BLOCKS);
        assert_true(pager_frames_in_use(the_pager) <= 8);
        assert_null(pager_check(the_pager));

        assert_ok(pager_resize(the_pager, STEPPED_BLOCKS));
        prefetch_blocks(STEPPED_BLOCKS);
        assert_int_equal(pager_frames_in_use(the_pager), STEPPED_BLOCKS);
        stepped_close();
    }
}

/* A kernel has written the last frame, and is still in it. */
static ferry_block start_with_a_written_frame(void)
{
    start(&policy_evict_lru);
    prefetch_blocks(FRAMES);
    const ferry_block id = the_pager->frames.owners[FRAMES - 1];
    stepped_launch();
    stepped.reports[id] ^= FERRY_PARITY;
    return id;
}

CASE(a_shrink_waits_for_kernels_and_copies_back_what_they_wrote)
{
    const ferry_block id = start_with_a_written_frame();
    assert_ok(pager_resize(the_pager, FRAMES - 1));
    for (int turn = 0; turn < 100; turn++) {
        stepped.space.journal.now += MILLISECOND;
        pager_plan(the_pager);
        if (!pager_next_batch(the_pager, LANE_CONTROL, &batch))
            continue;
        assert_int_equal(batch.steps[0].block, id);
        batch.steps[0].state = FERRY_STATE_VISITOR;
        pager_finish_batch(the_pager, &batch);
    }
    assert_int_equal(pager_frames_in_use(the_pager), FRAMES);

    stepped_end_launches(1);
    stepped.space.journal.now += MILLISECOND;
    stepped_run_lanes();
    assert_int_equal(pager_frames_in_use(the_pager), FRAMES - 1);
    assert_int_equal(stepped.space.journal.stats.bytes_to_host, 64 * KIB);
    stepped_close();
}

/* ---- What policies see ---- */

struct watcher {
    const ferry_pager *view;
    uint32_t frames, allocations, admitted;
};

static struct watcher watchers[3];
static size_t created, destroyed;

static void *create(const ferry_pager *view, const double *parameters)
{
    (void)parameters;
    if (created == LENGTH(watchers))
        return NULL;
    watchers[created] = (struct watcher){.view = view, .frames = view->frames};
    return &watchers[created++];
}

static void destroy(void *state)
{
    const struct watcher *watcher = state;
    assert_int_equal(watcher->view->frames, watcher->frames);
    destroyed++;
}

static void observe(void *state, const ferry_event *event)
{
    struct watcher *watcher = state;
    watcher->allocations += event->kind == FERRY_EVENT_ALLOCATE;
    watcher->admitted += (event->kind == FERRY_EVENT_ADMIT) - (event->kind == FERRY_EVENT_REMOVE);
    assert_true(watcher->view->frames == watcher->frames && watcher->admitted <= watcher->frames);
}

static void resize(void *state)
{
    struct watcher *watcher = state;
    watcher->frames = watcher->view->frames;
}

static void start_watching(bool opts_in)
{
    static ferry_policy policy = {
        .name = "watcher", .create = create, .destroy = destroy, .observe = observe};
    policy.resize = opts_in ? resize : NULL;
    created = destroyed = 0;
    start(&policy);
    prefetch_blocks(FRAMES);
    assert_ok(pager_resize(the_pager, 10));
}

CASE(a_policy_is_made_afresh_and_told_what_is_resident)
{
    start_watching(false);
    assert_true(created == 2 && destroyed == 1);
    assert_true(watchers[1].frames == 10 && watchers[1].allocations == 1);
    assert_int_equal(watchers[1].admitted, 10);

    /* Before any block has left. */
    assert_ok(pager_resize(the_pager, FRAMES));
    assert_int_equal(watchers[2].admitted, FRAMES);

    assert_fails(pager_resize(the_pager, 10), ENOMEM, "watcher");
    stepped_run_lanes();
    assert_true(pager_frames_in_use(the_pager) == FRAMES && destroyed == 2);
    stepped_close();
}

CASE(a_policy_that_opts_in_keeps_its_state)
{
    start_watching(true);
    assert_true(created == 1 && destroyed == 0);
    assert_true(watchers[0].frames == 10 && watchers[0].admitted == 10);
    stepped_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_eviction_policy_goes_on_through_a_shrink_and_a_growth),
        cmocka_unit_test(a_shrink_waits_for_kernels_and_copies_back_what_they_wrote),
        cmocka_unit_test(a_policy_is_made_afresh_and_told_what_is_resident),
        cmocka_unit_test(a_policy_that_opts_in_keeps_its_state),
    };
    return RUN_TESTS(tests);
}
