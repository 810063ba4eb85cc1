/* The analysis of made-up traces, whose every figure is known. */
#include "analysis/analysis.h"
#include "analysis/json.h"
#include "trace/recording.h"

#include <stdlib.h>
#include <string.h>

static struct trace_reader reader = {
    .header = {.block_size = BLOCK, .blocks = MADE_UP_BLOCKS, .frames = MADE_UP_FRAMES}};
static struct analysis analysis;

#define ADD(text, ...)                                                                             \
    assert_ok(                                                                                     \
        analysis_add(&analysis, &(struct trace_record){.time = reader.time, __VA_ARGS__}, text))

static int start(void **state)
{
    (void)state;
    analysis_destroy(&analysis);
    reader.time = 0;
    reader.truncated = false;
    return analysis_start(&analysis, &reader);
}

static void upload(ferry_block block, ferry_cause cause)
{
    ADD("", .kind = TRACE_UPLOAD, .block = block, .cause = cause, .flags = TRACE_COPY);
    ADD("", .kind = TRACE_UPLOADED, .block = block);
}

static void take_back(ferry_block block, ferry_cause cause)
{
    for (enum trace_kind kind = TRACE_DOWNLOAD; kind <= TRACE_RELEASE; kind++)
        ADD("", .kind = kind, .block = block, .cause = cause);
}

CASE(blocks_that_are_used_again_count_for_their_new_allocation)
{
    ADD("", .kind = TRACE_ALLOCATE, .block = 4, .count = 4);
    ADD("old", .kind = TRACE_LABEL, .block = 4);
    upload(5, FERRY_CAUSE_FAULT);
    ADD("", .kind = TRACE_FREE, .block = 4, .count = 4);
    take_back(5, FERRY_CAUSE_HOST);
    ADD("", .kind = TRACE_ALLOCATE, .block = 5, .count = 2);
    upload(5, FERRY_CAUSE_FAULT);
    upload(6, FERRY_CAUSE_FAULT);

    const struct traced_allocation *both = analysis.allocations;
    assert_string_equal(both[0].name, "old");
    assert_true(both[0].totals.bytes_to_device == BLOCK && both[0].totals.bytes_to_host == BLOCK);
    assert_string_equal(both[1].name, "allocation 2");
    assert_int_equal(both[1].totals.bytes_to_device, 2 * BLOCK);
    assert_int_equal(analysis.peak_allocated_bytes, 4 * BLOCK);
    assert_int_equal(analysis.peak_device_bytes, 2 * BLOCK);
    assert_int_equal(analysis_allocation_at(&analysis, 7), ANALYSIS_NONE);
}

CASE(a_resized_allocation_stays_one)
{
    ADD("", .kind = TRACE_ALLOCATE, .block = 0, .count = 2);
    ADD("", .kind = TRACE_ALLOCATE, .block = 2, .count = 3, .flags = TRACE_RESIZE);
    upload(4, FERRY_CAUSE_FAULT);
    ADD("", .kind = TRACE_FREE, .block = 1, .count = 4, .flags = TRACE_RESIZE);
    ADD("", .kind = TRACE_ALLOCATE, .block = 1, .count = 2);

    assert_int_equal(analysis.allocation_count, 2);
    assert_int_equal(analysis.allocations[0].blocks, 5);
    assert_int_equal(analysis.allocations[0].freed, FOREVER);
    assert_int_equal(analysis.allocations[0].totals.bytes_to_device, BLOCK);
    assert_int_equal(analysis.allocated_bytes, 3 * BLOCK);
    assert_int_equal(analysis.peak_allocated_bytes, 5 * BLOCK);
}

CASE(a_shared_block_lists_each_label_once)
{
    static const char *const labels[] = {"nodes", "node", "nodes", "", "node", "flag"};
    ADD("", .kind = TRACE_ALLOCATE, .count = 1, .flags = TRACE_SHARED);
    for (size_t index = 0; index < LENGTH(labels); index++)
        ADD(labels[index], .kind = TRACE_LABEL);
    assert_string_equal(analysis.allocations[0].name, "nodes, node, flag");
}

CASE(a_kernel_is_charged_for_its_own_faults_and_time)
{
    ADD("first", .kind = TRACE_LAUNCH, .launch = 1, .count = 0);
    ADD("beside", .kind = TRACE_LAUNCH, .launch = 2, .count = 1);
    ADD("behind", .kind = TRACE_LAUNCH, .launch = 3, .count = 0);
    ADD("", .kind = TRACE_MISS, .block = 9, .launch = 2);
    upload(9, FERRY_CAUSE_FAULT);
    reader.time = 10;
    ADD("", .kind = TRACE_LAUNCH_END, .launch = 1);
    take_back(9, FERRY_CAUSE_HOST);
    reader.time = 25;
    assert_ok(analysis_finish(&analysis, &reader));

    const struct traced_kernel *kernels = analysis.kernels;
    assert_true(kernels[0].time == 10 && kernels[1].time == 25 && kernels[2].time == 15);
    assert_true(kernels[1].totals.gpu_faults == 1 && kernels[1].totals.bytes_to_device == BLOCK);
    assert_int_equal(analysis.outside_kernels.bytes_to_host, BLOCK);
}

static void predict(ferry_block block)
{
    ADD("", .kind = TRACE_PREDICT, .block = block, .cause = FERRY_POLICY_PREFETCH);
    upload(block, FERRY_CAUSE_PREDICTION);
}

CASE(a_kernel_is_charged_for_the_moves_that_prepare_it)
{
    predict(0);
    ADD("", .kind = TRACE_CPU_FAULT, .block = 9);
    upload(1, FERRY_CAUSE_REQUEST);

    predict(2);
    take_back(0, FERRY_CAUSE_EVICTION);
    upload(3, FERRY_CAUSE_EARLY_UPLOAD);
    ADD("", .kind = TRACE_UPLOAD, .block = 4, .cause = FERRY_CAUSE_PREDICTION, .flags = TRACE_COPY);
    ADD("prepared", .kind = TRACE_LAUNCH, .launch = 1);
    ADD("", .kind = TRACE_UPLOADED, .block = 4);
    ADD("", .kind = TRACE_LAUNCH_END, .launch = 1);
    predict(5);
    assert_ok(analysis_finish(&analysis, &reader));

    const struct totals expected = {2 * BLOCK, BLOCK, .evictions = 1};
    assert_memory_equal(&analysis.kernels[0].totals, &expected, sizeof expected);
    assert_int_equal(analysis.outside_kernels.bytes_to_device, 4 * BLOCK);
}

CASE(so_is_a_plain_launch_that_waited_for_earlier_ones)
{
    ADD("", .kind = TRACE_LAUNCH, .launch = 1, .flags = TRACE_PLAIN);
    ADD("", .kind = TRACE_LAUNCH, .launch = 2, .flags = TRACE_PLAIN);
    ADD("", .kind = TRACE_LAUNCH_END, .flags = TRACE_PLAIN);
    take_back(0, FERRY_CAUSE_EVICTION);
    upload(1, FERRY_CAUSE_REQUEST);
    ADD("", .kind = TRACE_LAUNCH_END, .flags = TRACE_PLAIN);
    take_back(1, FERRY_CAUSE_HOST);
    ADD("", .kind = TRACE_HINT, .count = 1, .cause = TRACE_HINT_PREFETCH);
    upload(0, FERRY_CAUSE_REQUEST);
    assert_ok(analysis_finish(&analysis, &reader));

    const struct totals expected = {BLOCK, BLOCK, .evictions = 1};
    assert_memory_equal(&analysis.kernels[0].totals, &expected, sizeof expected);
}

static void prefetch_everything(void)
{
    ADD("", .kind = TRACE_ALLOCATE, .count = MADE_UP_FRAMES);
    for (ferry_block block = 0; block < MADE_UP_FRAMES; block++)
        upload(block, FERRY_CAUSE_REQUEST);
}

CASE(a_plain_launch_may_have_used_what_was_prefetched)
{
    prefetch_everything();
    ADD("", .kind = TRACE_LAUNCH, .launch = 1, .flags = TRACE_PLAIN);
    ADD("", .kind = TRACE_LAUNCH, .launch = 2, .flags = TRACE_PLAIN);
    ADD("", .kind = TRACE_LAUNCH_END, .flags = TRACE_PLAIN);
    for (ferry_block block = 0; block < MADE_UP_FRAMES / 2; block++)
        take_back(block, FERRY_CAUSE_HOST);
    assert_ok(analysis_finish(&analysis, &reader));
    assert_int_equal(analysis.finding_count, 0);
    assert_true(analysis.launch_count == 1 && analysis.kernels[0].launches == 2);
}

CASE(so_may_the_part_of_a_run_after_the_cut)
{
    prefetch_everything();
    reader.truncated = true;
    assert_ok(analysis_finish(&analysis, &reader));
    assert_int_equal(analysis.finding_count, 0);
}

CASE(thrashing_keeps_copies_and_remote_uses_apart)
{
    ADD("", .kind = TRACE_ALLOCATE, .count = 2);
    for (int round = 0; round < 3; round++) {
        upload(0, FERRY_CAUSE_FAULT);
        take_back(0, FERRY_CAUSE_EVICTION);
    }
    ADD("", .kind = TRACE_REMOTE);
    for (uint32_t launch = 1; launch <= 5; launch++) {
        ADD("loop", .kind = TRACE_LAUNCH, .launch = launch);
        ADD("", .kind = TRACE_MISS, .launch = launch);
        ADD("", .kind = TRACE_MISS, .launch = launch);
    }
    assert_ok(analysis_finish(&analysis, &reader));
    assert_int_equal(analysis.finding_count, 1);
    /* It came back twice, each time with a copy out and a copy in. */
    assert_int_equal(analysis.findings[0].bytes, 4 * BLOCK);
    assert_int_equal(analysis.findings[0].remote_bytes, 5 * BLOCK);
    assert_non_null(strstr(analysis.findings[0].evidence, "an estimated 320 KiB"));
}

CASE(json_strings_are_safe_in_a_script_element)
{
    char *text;
    size_t length;
    FILE *to = open_memstream(&text, &length);
    json_write_string(to, "</script>&\"\\\n\177é😀\342\200\250\377\342\202");
    assert_int_equal(fclose(to), 0);
    assert_string_equal(text, "\"\\u003c/script\\u003e\\u0026\\u0022\\u005c\\u000a\\u007f\\u00e9"
                              "\\ud83d\\ude00\\u2028\\ufffd\\ufffd\\ufffd\"");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(blocks_that_are_used_again_count_for_their_new_allocation, start),
        cmocka_unit_test_setup(thrashing_keeps_copies_and_remote_uses_apart, start),
        cmocka_unit_test_setup(a_resized_allocation_stays_one, start),
        cmocka_unit_test_setup(a_shared_block_lists_each_label_once, start),
        cmocka_unit_test_setup(a_kernel_is_charged_for_its_own_faults_and_time, start),
        cmocka_unit_test_setup(a_kernel_is_charged_for_the_moves_that_prepare_it, start),
        cmocka_unit_test_setup(so_is_a_plain_launch_that_waited_for_earlier_ones, start),
        cmocka_unit_test_setup(a_plain_launch_may_have_used_what_was_prefetched, start),
        cmocka_unit_test_setup(so_may_the_part_of_a_run_after_the_cut, start),
        cmocka_unit_test(json_strings_are_safe_in_a_script_element),
    };
    return RUN_TESTS(tests);
}
