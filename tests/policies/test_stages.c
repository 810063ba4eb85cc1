/* When the default plain policy trades frames, and whose it takes. */
#include "policies/plain_model.h"

#include <string.h>

#define STAGES 12
#define STAGE_BLOCKS 32
#define STAGE (STAGE_BLOCKS * MODEL_BLOCK)
#define FRAMES (8 * STAGE_BLOCKS)
#define PAYOFF 1.25
#define MANY 16

enum shape {
    PRODUCT = 2,
    SCAN,
    FILL
};

static size_t weights;

static void open_with(uint32_t frames, double payoff)
{
    model_open(frames, payoff);
    weights = model_allocate(STAGES * STAGE);
}

static struct access stage(size_t index, uint32_t reads)
{
    return (struct access){weights + index * STAGE, STAGE, reads};
}

static void start_counting(void)
{
    model.counts = (struct model_counts){0};
    memset(model.has_moved, 0, sizeof model.has_moved);
}

/* The counts are then those of these passes. */
static void loop(int passes, enum shape shape, size_t first, size_t end, uint32_t reads)
{
    start_counting();
    while (passes--)
        for (size_t index = first; index < end; index++)
            LAUNCH(shape, stage(index, reads));
}

static void assert_streams_through_one_stage(enum shape shape)
{
    loop(10, shape, 0, STAGES, MANY);
    assert_int_equal(model.counts.crossings, 0);
    assert_int_equal(model.counts.brought, 10 * 5 * STAGE_BLOCKS);
    size_t fixed = 0;
    for (size_t block = 0; block < STAGES * STAGE_BLOCKS; block++)
        fixed += model.is_resident[block] && !model.has_moved[block];
    assert_int_equal(fixed, FRAMES - STAGE_BLOCKS);
}

static void assert_stays_put(enum shape shape, uint32_t reads)
{
    loop(100, shape, 0, STAGES, reads);
    assert_int_equal(model.counts.brought, 0);
    assert_in_range(model.counts.timed, 0, 3);
}

/* ---- What pays ---- */

CASE(after_two_passes_a_fixed_part_stays_and_the_rest_takes_turns)
{
    open_with(FRAMES, PAYOFF);
    loop(2, PRODUCT, 0, STAGES, MANY);
    assert_streams_through_one_stage(PRODUCT);
}

CASE(data_that_is_read_once_stays_where_it_is)
{
    open_with(FRAMES, PAYOFF);
    loop(1, SCAN, 0, STAGES, 1);
    assert_stays_put(SCAN, 1);
    assert_int_equal(model.counts.crossings, 100 * 4 * STAGE_BLOCKS);
}

CASE(a_range_that_cannot_fit_is_not_even_timed)
{
    open_with(FRAMES, PAYOFF);
    for (int pass = 0; pass < 100; pass++)
        LAUNCH(PRODUCT, {weights, STAGES * STAGE, MANY});
    assert_int_equal(model.counts.timed, 0);
    assert_int_equal(model.counts.brought, FRAMES);
}

CASE(a_kernel_that_is_slow_for_other_reasons_gets_one_trade)
{
    open_with(FRAMES, PAYOFF);
    model.compute_time = 100 * MILLISECOND;
    loop(1, PRODUCT, 0, STAGES, 1);
    loop(1, PRODUCT, 0, STAGES, 1);
    assert_int_equal(model.counts.brought, STAGE_BLOCKS);
    assert_stays_put(PRODUCT, 1);
}

CASE(trades_stop_when_they_cost_more_than_they_save)
{
    open_with(FRAMES, PAYOFF);
    model.trade_time = 2 * MANY * CROSSING;
    loop(1, PRODUCT, 0, STAGES, MANY);
    loop(100, PRODUCT, 0, STAGES, MANY);
    assert_in_range(model.counts.brought, STAGE_BLOCKS, 6 * STAGE_BLOCKS);
}

CASE(pinning_memory_for_its_first_trade_does_not_put_the_policy_off)
{
    open_with(FRAMES, PAYOFF);
    model.trade_time = 6 * CROSSING;
    model.pinning_time = 12 * CROSSING;
    loop(2, PRODUCT, 0, STAGES, MANY);
    assert_streams_through_one_stage(PRODUCT);
}

CASE(trades_start_again_once_they_are_quicker)
{
    open_with(FRAMES, PAYOFF);
    model.trade_time = 100 * CROSSING;
    loop(2, PRODUCT, 0, STAGES, MANY);
    model.trade_time = 3 * CROSSING;
    loop(4, PRODUCT, 0, STAGES, MANY);
    loop(10, PRODUCT, 0, STAGES, MANY);
    assert_int_equal(model.counts.crossings, 0);
}

CASE(a_payoff_of_0_means_no_trades_and_no_timing)
{
    open_with(FRAMES, 0);
    loop(10, PRODUCT, 0, STAGES, MANY);
    assert_int_equal(model.counts.brought, FRAMES);
    assert_int_equal(model.counts.timed, 0);
}

CASE(launches_that_never_repeat_are_seldom_timed)
{
    open_with(FRAMES, PAYOFF);
    for (uint64_t launch = 0; launch < 20000; launch++)
        LAUNCH(FILL + launch, stage(launch % STAGES, 1));
    assert_in_range(model.counts.timed, 1, 300);
}

/* ---- Whose frames ---- */

CASE(what_is_read_often_replaces_what_is_read_once_for_good)
{
    open_with(FRAMES, PAYOFF);
    for (int pass = 0; pass < 14; pass++) {
        if (pass == 4)
            start_counting();
        for (size_t index = 0; index < STAGES; index++)
            LAUNCH(index < 8 ? SCAN : PRODUCT, stage(index, index < 8 ? 1 : MANY));
    }
    assert_int_equal(model.counts.brought, 0);
    assert_int_equal(model.counts.crossings, 10 * 4 * STAGE_BLOCKS);
}

CASE(activations_stay_while_weights_in_their_own_allocations_take_turns)
{
    size_t layers[STAGES];
    model_open(FRAMES + STAGE_BLOCKS, PAYOFF);
    for (size_t index = 0; index < STAGES; index++)
        layers[index] = model_allocate(STAGE);
    const size_t activations = model_allocate(STAGE);
    for (int pass = 0; pass < 82; pass++) {
        if (pass == 2)
            start_counting();
        for (size_t index = 0; index < STAGES; index++) {
            LAUNCH(SCAN, {activations, STAGE / 2, 1}, {activations + STAGE / 2, STAGE / 2, 1});
            LAUNCH(PRODUCT, {layers[index], STAGE, MANY}, {activations, STAGE / 2, MANY});
        }
    }
    /* The shape is timed on the host once more. */
    assert_in_range(model.counts.crossings, 0, MANY * STAGE_BLOCKS);
    assert_in_range(model.counts.brought, 1, 80 * 5 * STAGE_BLOCKS);
    assert_false(model.has_moved[activations / MODEL_BLOCK]);
}

CASE(advice_wins_in_both_directions)
{
    open_with(FRAMES, PAYOFF);
    loop(1, PRODUCT, 0, STAGES, MANY);
    memset(&model.stays_put[7 * STAGE_BLOCKS], true, 2 * STAGE_BLOCKS);
    loop(2, PRODUCT, 0, STAGES, MANY);
    loop(10, PRODUCT, 0, STAGES, MANY);
    assert_int_equal(model.counts.crossings, 10 * MANY * STAGE_BLOCKS);
    assert_int_equal(model.counts.brought, 10 * 4 * STAGE_BLOCKS);
}

/* ---- Ranges ---- */

CASE(ranges_may_be_uneven_and_share_blocks)
{
    open_with(FRAMES, PAYOFF);
    for (int pass = 0; pass < 12; pass++) {
        if (pass == 2)
            start_counting();
        for (size_t index = 0, start = 0; index < STAGES; index++) {
            const size_t size = index % 2 ? STAGE / 2 * 3 - 4 * KIB : STAGE / 2 - 4 * KIB;
            LAUNCH(SCAN, {weights + start, 4 * KIB, 1});
            LAUNCH(PRODUCT, {weights + start + 4 * KIB, size, MANY});
            start += 4 * KIB + size + (index < STAGES - 1 ? 256 : 0);
        }
    }
    /* Without trades it would be four whole stages. */
    assert_in_range(model.counts.crossings, 0, 10 * (MANY * 2 + STAGES));
    assert_in_range(model.counts.brought, 1, 10 * 6 * STAGE_BLOCKS);
}

CASE(pointers_that_only_filled_the_memory_end_no_range)
{
    open_with(FRAMES, PAYOFF);
    for (size_t start = 0; start < STAGES * STAGE; start += STAGE / 3 + 1)
        LAUNCH(FILL, {weights + start, MODEL_BLOCK, 1});
    loop(2, PRODUCT, 0, STAGES, MANY);
    assert_streams_through_one_stage(PRODUCT);
}

CASE(a_pointer_that_the_kernel_never_follows_costs_only_time)
{
    open_with(FRAMES, PAYOFF);
    for (int pass = 0; pass < 12; pass++) {
        if (pass == 2)
            start_counting();
        for (size_t index = 0; index < STAGES; index++)
            LAUNCH(PRODUCT, stage(index, MANY), stage((index + STAGES - 1) % STAGES, 0));
    }
    assert_int_equal(model.counts.crossings, 0);
    assert_in_range(model.counts.brought, 1, 10 * 6 * STAGE_BLOCKS);
}

static void assert_spans_are_whole(void)
{
    for (size_t block = 0; block < STAGES * STAGE_BLOCKS; block++)
        assert_int_equal(model.is_resident[block], model.is_resident[block - block % MODEL_SPAN]);
}

/* Its ends are inside spans. */
static struct access ragged_stage(size_t index)
{
    const size_t size = STAGE - 3 * MIB;
    return (struct access){weights + index * size, size, MANY};
}

CASE(frames_are_traded_in_whole_spans)
{
    open_with(FRAMES, PAYOFF);
    model_use_spans();
    for (size_t turn = 0; turn < 6 * STAGES; turn++) {
        if (turn == 2 * STAGES)
            start_counting();
        LAUNCH(PRODUCT, ragged_stage(turn % STAGES));
        assert_spans_are_whole();
    }
    assert_int_equal(model.counts.crossings, 0);
    assert_in_range(model.counts.brought, 1, 4 * 6 * STAGE_BLOCKS);
}

/* ---- Named ranges ---- */

static void named_loop(int passes, size_t first, size_t end, uint32_t reads)
{
    start_counting();
    while (passes--)
        for (size_t index = first; index < end; index++)
            model_launch_named(stage(index, reads));
}

CASE(named_ranges_come_at_once_and_never_wait_for_the_running_launch)
{
    open_with(FRAMES, PAYOFF);
    named_loop(20, 0, STAGES, MANY);
    assert_int_equal(model.counts.crossings + model.counts.awaited + model.counts.timed, 0);
    assert_in_range(model.counts.brought, 1, FRAMES + 20 * 5 * STAGE_BLOCKS);
}

CASE(a_span_that_the_running_launch_partly_uses_is_left_alone)
{
    open_with(FRAMES, PAYOFF);
    model_use_spans();
    for (size_t turn = 0; turn < 6 * STAGES; turn++) {
        model_launch_named(ragged_stage(turn % STAGES));
        assert_spans_are_whole();
    }
    assert_int_equal(model.counts.crossings + model.counts.awaited, 0);
}

CASE(with_room_for_one_named_range_each_waits_for_the_last)
{
    open_with(STAGE_BLOCKS, PAYOFF);
    named_loop(2, 0, STAGES, MANY);
    assert_int_equal(model.counts.crossings, 0);
    assert_int_equal(model.counts.awaited, (2 * STAGES - 1) * STAGE_BLOCKS);
}

CASE(named_ranges_that_are_read_once_take_only_idle_frames)
{
    open_with(FRAMES, PAYOFF);
    named_loop(50, 0, STAGES, 1);
    assert_int_equal(model.counts.brought, FRAMES);
    named_loop(30, 6, STAGES, 1);
    named_loop(30, 6, STAGES, 1);
    assert_int_equal(model.counts.crossings + model.counts.brought, 0);
}

/* ---- Phases ---- */

CASE(trades_stop_and_start_with_the_phase)
{
    open_with(FRAMES, PAYOFF);
    loop(2, PRODUCT, 0, STAGES, MANY);
    assert_stays_put(SCAN, 1);
    loop(1, PRODUCT, 0, STAGES, MANY);
    assert_int_equal(model.counts.crossings, 0);
    assert_int_equal(model.counts.brought, 5 * STAGE_BLOCKS);
}

CASE(a_change_that_no_argument_shows_is_noticed_too)
{
    open_with(FRAMES, PAYOFF);
    loop(3, PRODUCT, 0, STAGES, MANY);
    loop(1, PRODUCT, 0, STAGES, 1);
    loop(10, PRODUCT, 0, STAGES, 1);
    assert_int_equal(model.counts.brought, 0);
    loop(10, PRODUCT, 0, STAGES, MANY);
    assert_streams_through_one_stage(PRODUCT);
}

CASE(nothing_moves_once_the_ranges_in_use_fit)
{
    open_with(FRAMES, PAYOFF);
    loop(3, PRODUCT, 0, STAGES, MANY);
    loop(3, PRODUCT, 5, STAGES, MANY);
    loop(100, PRODUCT, 5, STAGES, MANY);
    assert_int_equal(model.counts.crossings + model.counts.brought + model.counts.timed, 0);
}

CASE(what_is_read_once_gets_the_frames_of_idle_ranges_in_the_end)
{
    open_with(FRAMES, PAYOFF);
    loop(3, SCAN, 0, 6, 1);
    loop(20, SCAN, 6, STAGES, 1);
    loop(100, SCAN, 6, STAGES, 1);
    assert_int_equal(model.counts.crossings + model.counts.brought + model.counts.timed, 0);
}

#define MODEL_CASE(name) cmocka_unit_test_teardown(name, model_close)

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_CASE(after_two_passes_a_fixed_part_stays_and_the_rest_takes_turns),
        MODEL_CASE(data_that_is_read_once_stays_where_it_is),
        MODEL_CASE(a_range_that_cannot_fit_is_not_even_timed),
        MODEL_CASE(a_kernel_that_is_slow_for_other_reasons_gets_one_trade),
        MODEL_CASE(trades_stop_when_they_cost_more_than_they_save),
        MODEL_CASE(pinning_memory_for_its_first_trade_does_not_put_the_policy_off),
        MODEL_CASE(trades_start_again_once_they_are_quicker),
        MODEL_CASE(a_payoff_of_0_means_no_trades_and_no_timing),
        MODEL_CASE(launches_that_never_repeat_are_seldom_timed),
        MODEL_CASE(what_is_read_often_replaces_what_is_read_once_for_good),
        MODEL_CASE(activations_stay_while_weights_in_their_own_allocations_take_turns),
        MODEL_CASE(advice_wins_in_both_directions),
        MODEL_CASE(ranges_may_be_uneven_and_share_blocks),
        MODEL_CASE(pointers_that_only_filled_the_memory_end_no_range),
        MODEL_CASE(a_pointer_that_the_kernel_never_follows_costs_only_time),
        MODEL_CASE(frames_are_traded_in_whole_spans),
        MODEL_CASE(named_ranges_come_at_once_and_never_wait_for_the_running_launch),
        MODEL_CASE(a_span_that_the_running_launch_partly_uses_is_left_alone),
        MODEL_CASE(with_room_for_one_named_range_each_waits_for_the_last),
        MODEL_CASE(named_ranges_that_are_read_once_take_only_idle_frames),
        MODEL_CASE(trades_stop_and_start_with_the_phase),
        MODEL_CASE(a_change_that_no_argument_shows_is_noticed_too),
        MODEL_CASE(nothing_moves_once_the_ranges_in_use_fit),
        MODEL_CASE(what_is_read_once_gets_the_frames_of_idle_ranges_in_the_end),
    };
    return RUN_TESTS(tests);
}
