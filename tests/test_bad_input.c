/* A bad call fails with a message that names the cause, and existing data stays intact. */
#include "support/workload.h"

#include <string.h>

/* With some of its blocks current only on the device. */
static struct array start_with_bystander(void)
{
    start_runtime(8, BLOCK);
    const struct array bystander = new_array(12);
    gpu_fill(bystander, 1, NULL);
    return bystander;
}

static void assert_intact(struct array bystander)
{
    assert_true(gpu_sees(bystander, 1, 0));
    assert_true(cpu_sees(bystander, 1, 0));
}

static void assert_range_is_refused(void *ptr, size_t size, const char *cause)
{
    ferry_range_info info;
    assert_fails(ferry_memset(ptr, 0, size, NULL), EINVAL, cause);
    assert_fails(ferry_prefetch(ptr, size, 0, NULL), EINVAL, cause);
    assert_fails(ferry_discard(ptr, size, NULL), EINVAL, cause);
    assert_fails(ferry_advise(ptr, size, FERRY_SET_READ_MOSTLY, 0), EINVAL, cause);
    assert_fails(ferry_query(ptr, size, &info, sizeof info), EINVAL, cause);
    assert_fails(ferry_host_acquire(ptr, size, FERRY_READ), EINVAL, cause);
    assert_fails(ferry_host_release(ptr, size), EINVAL, cause);
}

static void assert_pointer_is_refused(void *ptr, const char *cause)
{
    assert_fails(ferry_free(ptr), EINVAL, cause);
    assert_allocation_fails(ferry_realloc(ptr, 100), EINVAL, cause);
    assert_fails(ferry_attach(ptr, FERRY_ATTACH_HOST, NULL), EINVAL, cause);
    assert_range_is_refused(ptr, 1, cause);
}

CASE(absurd_sizes)
{
    const struct array bystander = start_with_bystander();
    for (size_t size = SIZE_MAX; size > 1024 * (1024 * GIB); size /= 2) {
        assert_allocation_fails(ferry_malloc(size), ENOMEM, "too large");
        assert_allocation_fails(ferry_calloc(1, size), ENOMEM, "too large");
        assert_allocation_fails(ferry_realloc(bystander.words, size), ENOMEM, "too large");
    }
    assert_allocation_fails(ferry_calloc(SIZE_MAX / 2 + 2, 2), ENOMEM, "overflows");
    assert_allocation_fails(ferry_aligned_alloc(SIZE_MAX / 2 + 1, 1), ENOMEM, "too large");
    assert_allocation_fails(ferry_aligned_alloc(48, 1), EINVAL, "power of two");
    assert_allocation_fails(ferry_aligned_alloc(0, 1), EINVAL, "power of two");
    assert_intact(bystander);
}

CASE(an_empty_allocation_is_not_bad_input)
{
    const struct array bystander = start_with_bystander();
    void *empty = managed(0);
    assert_ok(ferry_memset(empty, 0, 0, NULL));
    assert_ok(ferry_memcpy(bystander.words, empty, 0, NULL));
    assert_ok(ferry_prefetch(empty, 0, 0, NULL));
    assert_ok(ferry_discard(empty, 0, NULL));
    assert_ok(ferry_advise(empty, 0, FERRY_SET_READ_MOSTLY, 0));
    assert_ok(ferry_attach(empty, FERRY_ATTACH_HOST, NULL));
    assert_ok(ferry_set_label(empty, "empty"));
    assert_ok(ferry_host_acquire(empty, 0, FERRY_WRITE));
    assert_ok(ferry_host_release(empty, 0));
    assert_ok(ferry_flush(empty, 0));
    assert_ptr_equal(query(empty, 0).allocation, empty);
    assert_intact(bystander);
}

CASE(ranges_past_the_end)
{
    const struct array bystander = start_with_bystander();
    const struct array next = new_array(24);
    assert_range_is_refused(bystander.words + 1, bystander.size, "past the end");
    assert_range_is_refused(bystander.words, SIZE_MAX, "past the end");
    assert_fails(ferry_memcpy(bystander.words, next.words, bystander.size + 1, NULL), EINVAL,
                 "past the end");
    assert_fails(ferry_memcpy(next.words, bystander.words, bystander.size + 1, NULL), EINVAL,
                 "past the end");
    assert_intact(bystander);
}

CASE(foreign_pointers)
{
    const struct array bystander = start_with_bystander();
    char local[64];
    assert_pointer_is_refused(local, "foreign");
    assert_range_is_refused(NULL, 1, "foreign");
    assert_fails(ferry_memcpy(local, local + 32, 8, NULL), EINVAL, "foreign");
    assert_fails(ferry_memcpy(bystander.words, NULL, 8, NULL), EINVAL, "NULL");
    assert_ok(ferry_free(NULL));
    assert_intact(bystander);
}

CASE(double_and_interior_frees)
{
    const struct array bystander = start_with_bystander();
    for (size_t size = 64; size <= 4 * BLOCK; size *= 64) {
        for (int in_flight = 0; in_flight < 2; in_flight++) {
            struct gate *gate = new_gate();
            char *bytes = ferry_malloc(size);
            if (in_flight)
                hold_at_gate(gate, NULL);
            assert_fails(ferry_free(bytes + 8), EINVAL, "not at its start");
            assert_ok(ferry_free(bytes));
            assert_pointer_is_refused(bytes, "double free");
            open_gate(gate);
        }
    }
    assert_intact(bystander);
}

CASE(unknown_devices)
{
    static const int devices[] = {1, 99, FERRY_NOWHERE, INT32_MIN};
    const struct array bystander = start_with_bystander();
    ferry_stream *stream;
    ferry_device_info info;
    ferry_stats counters;
    for (const int *device = devices; device < devices + LENGTH(devices); device++) {
        const char *cause = "unknown device";
        assert_fails(ferry_prefetch(bystander.words, 1, *device, NULL), ENODEV, cause);
        assert_fails(ferry_advise(bystander.words, 1, FERRY_SET_PREFERRED_LOCATION, *device),
                     ENODEV, cause);
        assert_fails(ferry_advise(bystander.words, 1, FERRY_SET_ACCESSED_BY, *device), ENODEV,
                     cause);
        assert_fails(ferry_stream_create(*device, &stream), ENODEV, cause);
        assert_fails(ferry_stream_wrap(*device, NULL, &stream), ENODEV, cause);
        assert_fails(ferry_get_device_info(*device, &info, sizeof info), ENODEV, cause);
        assert_fails(ferry_get_stats(*device, &counters, sizeof counters), ENODEV, cause);
    }
    assert_intact(bystander);
}

CASE(bad_streams)
{
    const struct array bystander = start_with_bystander();
    const struct words_args args = {.words = bystander.words, .count = bystander.count};
    ferry_stream *streams[] = {NULL, (ferry_stream *)bystander.words};
    assert_ok(ferry_stream_create(0, &streams[0]));
    assert_ok(ferry_stream_destroy(streams[0]));
    for (ferry_stream **stream = streams; stream < streams + LENGTH(streams); stream++) {
        const char *cause = "not a Ferry stream";
        assert_fails(ferry_stream_sync(*stream), EINVAL, cause);
        assert_fails(ferry_stream_destroy(*stream), EINVAL, cause);
        assert_fails(ferry_launch(&fill_by_span, 1, &args, *stream), EINVAL, cause);
        assert_fails(ferry_launch_end(*stream), EINVAL, cause);
        assert_fails(ferry_memset(args.words, 0, 4, *stream), EINVAL, cause);
        assert_fails(ferry_memcpy(args.words, args.words + 1, 4, *stream), EINVAL, cause);
        assert_fails(ferry_prefetch(args.words, 4, 0, *stream), EINVAL, cause);
        assert_fails(ferry_discard(args.words, bystander.size, *stream), EINVAL, cause);
        assert_fails(ferry_attach(args.words, FERRY_ATTACH_SINGLE, *stream), EINVAL, cause);
    }
    assert_intact(bystander);
}

CASE(bad_launches)
{
    const struct array bystander = start_with_bystander();
    const struct words_args args = {.words = bystander.words, .count = bystander.count};
    ferry_kernel outdated = fill_by_span;
    ferry_kernel bloated = fill_by_span;
    outdated.abi++;
    bloated.args_size = MIB;
    assert_fails(ferry_launch(NULL, 1, &args, NULL), EINVAL, "NULL");
    assert_fails(ferry_launch(&fill_by_span, 1, NULL, NULL), EINVAL, "NULL");
    assert_fails(ferry_launch(&outdated, 1, &args, NULL), ENOEXEC, "rebuild");
    assert_fails(ferry_launch(&bloated, 1, &args, NULL), E2BIG, "arguments");
    assert_fails(ferry_launch_end(NULL), EINVAL, "no launch");
    assert_ok(ferry_launch(&fill_by_span, 0, &args, NULL));
    assert_intact(bystander);
}

CASE(other_bad_arguments)
{
    const struct array bystander = start_with_bystander();
    uint32_t *words = bystander.words;
    assert_fails(ferry_advise(words, 4, (ferry_advice)7, 0), EINVAL, "unknown advice");
    assert_fails(ferry_attach(words, (ferry_attachment)3, NULL), EINVAL, "unknown attachment");
    assert_fails(ferry_host_acquire(words, 4, (ferry_access)0), EINVAL, "access");
    assert_fails(ferry_memcpy(words, words + 1, 8, NULL), EINVAL, "overlap");
    assert_fails(ferry_memcpy(words + 1, words, 8, NULL), EINVAL, "overlap");
    assert_fails(ferry_query(words, 4, NULL, sizeof(ferry_range_info)), EINVAL, "NULL");
    assert_fails(ferry_stream_create(0, NULL), EINVAL, "NULL");
    assert_intact(bystander);
}

CASE(a_result_fills_exactly_the_size_that_the_caller_gives)
{
    start_runtime(8, BLOCK);
    ferry_stats pair[2];
    memset(pair, 0xff, sizeof pair);
    assert_ok(ferry_get_stats(0, pair, offsetof(ferry_stats, bytes_to_host)));
    assert_int_equal(pair[0].bytes_to_device, 0);
    assert_int_equal(pair[0].bytes_to_host, UINT64_MAX);
    assert_ok(ferry_get_stats(0, pair, sizeof pair));
    assert_int_equal(pair[1].launches, 0);
}

static void fail_on_a_new_thread(size_t thread, void *foreign)
{
    require(*ferry_last_error() == '\0');
    require(ferry_free((char *)foreign + thread) == -EINVAL);
}

CASE(each_thread_has_its_own_message)
{
    char foreign[2];
    start_runtime(8, BLOCK);
    assert_fails(ferry_configure("budget", "1G"), EBUSY, "running");
    run_threads(LENGTH(foreign), fail_on_a_new_thread, foreign);
    assert_non_null(strstr(ferry_last_error(), "running"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(absurd_sizes),
        RUNTIME_TEST(an_empty_allocation_is_not_bad_input),
        RUNTIME_TEST(ranges_past_the_end),
        RUNTIME_TEST(foreign_pointers),
        RUNTIME_TEST(double_and_interior_frees),
        RUNTIME_TEST(unknown_devices),
        RUNTIME_TEST(bad_streams),
        RUNTIME_TEST(bad_launches),
        RUNTIME_TEST(other_bad_arguments),
        RUNTIME_TEST(a_result_fills_exactly_the_size_that_the_caller_gives),
        RUNTIME_TEST(each_thread_has_its_own_message),
    };
    return RUN_RUNTIME_TESTS(tests);
}
