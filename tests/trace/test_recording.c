/* What the trace of a real run holds. */
#include "support/workload.h"
#include "trace/recording.h"

#include <ferry/policy.h>

#include <string.h>
#include <unistd.h>

#define FRAMES 8
#define BLOCKS 12

/* Returns the counters at its end. */
static ferry_stats record_a_varied_run(void)
{
    record_to("run");
    assert_ok(ferry_configure("place", "always"));
    assert_ok(ferry_configure("trace_usage", "on"));
    start_on_demand(FRAMES);
    const struct array array = array_at(ferry_malloc(BLOCKS * BLOCK), BLOCKS * BLOCK);
    assert_ok(ferry_set_label(array.words + 5, "weights"));
    assert_ok(ferry_set_label(ferry_malloc(100), "counter"));
    cpu_fill(array, 1);
    assert_ok(ferry_advise(array.words, BLOCK, FERRY_SET_READ_MOSTLY, 0));
    move_to(blocks_of(array, 0, 2), 0);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1));
    assert_true(cpu_sees(array, 1, 1));
    assert_ok(ferry_free(array.words));
    assert_ok(ferry_sync());
    wait_until(stats().device_bytes == 0);
    const ferry_stats totals = stats();
    stop_recording();
    return totals;
}

static const struct trace_record *find(const struct reading *reading, enum trace_kind kind,
                                       unsigned cause, const char *text)
{
    const struct entry *entry = reading->entries;
    for (; entry < reading->entries + reading->count; entry++)
        if (entry->record.kind == kind && entry->record.cause == cause &&
            strcmp(entry->text, text) == 0)
            break;
    if (entry == reading->entries + reading->count)
        fail_msg("no record of kind %d has cause %u and text '%s'", kind, cause, text);
    return &entry->record;
}

static void assert_tells_the_varied_run(const struct reading *reading)
{
    assert_ok(reading->result);
    assert_false(reading->reader.truncated);
    assert_int_equal(reading->reader.header.block_size, BLOCK);
    assert_int_equal(reading->reader.header.frames, FRAMES);
    find(reading, TRACE_SETTING, 0, "FERRY_PLACE=always");

    const struct trace_record *array = find(reading, TRACE_ALLOCATE, 0, "");
    assert_int_equal(array->count, BLOCKS);
    assert_int_equal(find(reading, TRACE_LABEL, 0, "weights")->block, array->block);
    assert_true(find(reading, TRACE_LABEL, 0, "counter")->count >= 100);
    assert_int_equal(find(reading, TRACE_FREE, 0, "")->block, array->block);
    assert_int_equal(find(reading, TRACE_HINT, FERRY_SET_READ_MOSTLY, "")->count, 1);
    assert_int_equal(find(reading, TRACE_HINT, TRACE_HINT_PREFETCH, "")->count, 2);

    assert_int_equal(find(reading, TRACE_LAUNCH, 0, "update_by_span")->launch, 1);
    assert_int_equal(find(reading, TRACE_ARGUMENT, 0, "")->block, array->block);
    assert_int_equal(count_kind(reading, TRACE_LAUNCH_END), count_kind(reading, TRACE_LAUNCH));
    assert_int_equal(find(reading, TRACE_MISS, 0, "")->launch, 1);
    assert_true(find(reading, TRACE_HIT, 0, "")->flags & TRACE_FIRST_USE);
    assert_true(find(reading, TRACE_CPU_FAULT, 0, "")->flags & TRACE_WRITE);

    assert_int_equal(find(reading, TRACE_UPLOAD, FERRY_CAUSE_REQUEST, "")->block, array->block);
    find(reading, TRACE_UPLOAD, FERRY_CAUSE_FAULT, "");
    find(reading, TRACE_DOWNLOAD, FERRY_CAUSE_EVICTION, "");
    find(reading, TRACE_RECALL, FERRY_CAUSE_HOST, "");
    for (const struct entry *at = reading->entries; at < reading->entries + reading->count; at++)
        if (at->record.kind == TRACE_UPLOAD || at->record.kind == TRACE_DOWNLOAD)
            assert_int_not_equal(at->record.cause, FERRY_CAUSE_NONE);
}

CASE(a_run_is_recorded_whole_and_agrees_with_the_counters)
{
    const ferry_stats totals = record_a_varied_run();
    assert_tells_the_varied_run(read_trace("run"));

    struct analysis analysis = {0};
    analyse_trace("run", &analysis);
    assert_int_equal(analysis.totals.bytes_to_device, totals.bytes_to_device);
    assert_int_equal(analysis.totals.bytes_to_host, totals.bytes_to_host);
    assert_int_equal(analysis.totals.cpu_faults, totals.cpu_faults);
    assert_int_equal(analysis.totals.gpu_faults, totals.gpu_faults);
    assert_int_equal(analysis.totals.evictions, totals.evictions);
    assert_int_equal(analysis.totals.remote_blocks, totals.remote_blocks);
    assert_int_equal(analysis.launch_count, totals.launches);
    analysis_destroy(&analysis);
}

/* The file is that same run, as the first release recorded it. It must never be made again. */
CASE(a_trace_of_version_1_still_opens)
{
    const struct reading *reading = read_trace(VERSION_1_TRACE);
    assert_tells_the_varied_run(reading);
    assert_string_equal(reading->reader.header.backend, "emulated");
}

CASE(the_header_has_the_highest_budget)
{
    record_to("run");
    start_on_demand(FRAMES);
    const struct array array = array_at(ferry_malloc(2 * FRAMES * BLOCK), 2 * FRAMES * BLOCK);
    const int error = ferry_set_budget(0, array.size);
    move_to(array, 0);
    assert_int_equal(ferry_set_budget(0, FRAMES * BLOCK), error);
    stop_recording();

    const struct reading *reading = read_trace("run");
    assert_int_equal(reading->reader.header.frames, error == -ENOTSUP ? FRAMES : 2 * FRAMES);
    assert_true(count_kind(reading, TRACE_UPLOAD) >= reading->reader.header.frames);
}

CASE(a_label_may_be_in_managed_memory)
{
    record_to("run");
    start_on_demand(FRAMES);
    const struct array array = array_at(ferry_malloc(BLOCK), BLOCK);
    assert_ok(ferry_memset(array.words, 'x', BLOCK, NULL));
    assert_ok(ferry_sync());
    assert_ok(ferry_set_label(array.words, (const char *)array.words));
    assert_fails(ferry_set_label(array.words, NULL), EINVAL, "NULL");
    stop_recording();

    char expected[256] = "";
    find(read_trace("run"), TRACE_LABEL, 0, memset(expected, 'x', sizeof expected - 1));
}

CASE(a_mapped_file_is_marked_and_its_clean_blocks_are_seen_to_leave)
{
    FILE *file = fopen("zeros", "we");
    require(file && ftruncate(fileno(file), 128 * BLOCK) == 0 && fclose(file) == 0);
    record_to("run");
    assert_ok(ferry_configure("host_budget", "4M"));
    start_on_demand(FRAMES);
    void *mapped;
    size_t size;
    assert_ok(ferry_map_file("zeros", FERRY_FILE_READ_ONLY, &mapped, &size));
    for (size_t at = 0; at < size; at += BLOCK)
        assert_int_equal(((const char *)mapped)[at], 0);
    stop_recording();
    assert_ok(ferry_configure("host_budget", NULL));

    const struct reading *reading = read_trace("run");
    assert_int_equal(find(reading, TRACE_ALLOCATE, 0, "")->flags, TRACE_MAPPED);
    assert_true(count_kind(reading, TRACE_STORED) >= 128 - 4 * MIB / BLOCK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(a_run_is_recorded_whole_and_agrees_with_the_counters),
        RUNTIME_TEST(a_trace_of_version_1_still_opens),
        RUNTIME_TEST(the_header_has_the_highest_budget),
        RUNTIME_TEST(a_label_may_be_in_managed_memory),
        RUNTIME_TEST(a_mapped_file_is_marked_and_its_clean_blocks_are_seen_to_leave),
    };
    enter_scratch_directory();
    return RUN_RUNTIME_TESTS(tests);
}
