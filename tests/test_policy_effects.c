/* Eviction policies inside the whole runtime: a good one saves copies. */
#include "api/api.h"
#include "support/workload.h"

#define FRAMES 64

/* As few threads as can be, so that the blocks are visited in order on any device. */
static uint64_t blocks_uploaded_by_pass(struct array array)
{
    const struct words_args args = {
        .words = array.words, .count = array.count, .checksum = foreign_memory()};
    const uint64_t before = stats().bytes_to_device;
    assert_ok(ferry_launch(&sum_by_span, 1, &args, NULL));
    assert_ok(ferry_sync());
    return (stats().bytes_to_device - before) / BLOCK;
}

static uint64_t blocks_uploaded_by_steady_pass(size_t blocks)
{
    const struct array array = new_array(blocks);
    cpu_fill(array, 1);
    for (int pass = 0; pass < 5; pass++)
        blocks_uploaded_by_pass(array);
    return blocks_uploaded_by_pass(array);
}

CASE(lru_uploads_nearly_all_of_an_oversized_loop)
{
    assert_ok(ferry_configure("evict", "lru"));
    start_on_demand(FRAMES);
    assert_in_range(blocks_uploaded_by_steady_pass(96), 80, UINT64_MAX);
}

CASE(the_default_uploads_only_the_excess_and_follows_the_program)
{
    assert_ok(ferry_configure("place", "always"));
    start_on_demand(FRAMES);
    assert_in_range(blocks_uploaded_by_steady_pass(96), 96 - FRAMES, 56);
    assert_int_equal(blocks_uploaded_by_steady_pass(FRAMES / 2), 0);
}

CASE(default_placement_uses_the_excess_where_it_is_and_follows_the_program)
{
    start_on_demand(FRAMES);
    if (the_runtime()->space.tier.takes_all)
        skip_because("pooled blocks always migrate");
    assert_in_range(blocks_uploaded_by_steady_pass(96), 0, 8);
    assert_in_range(stats().remote_blocks, 96 - FRAMES, UINT64_MAX);
    const uint64_t uploaded = stats().bytes_to_device;
    assert_int_equal(blocks_uploaded_by_steady_pass(FRAMES / 2), 0);
    assert_in_range((stats().bytes_to_device - uploaded) / BLOCK, FRAMES / 2, UINT64_MAX);
}

CASE(warps_do_not_wait_again_to_hear_that_what_they_only_read_stays_on_the_host)
{
    start_on_demand(FRAMES);
    if (the_runtime()->space.tier.takes_all)
        skip_because("pooled blocks always migrate");
    const struct array array = new_array(96);
    cpu_fill(array, 1);
    for (int pass = 0; pass < 5; pass++)
        blocks_uploaded_by_pass(array);
    const ferry_stats before = stats();
    blocks_uploaded_by_pass(array);
    assert_in_range(stats().remote_blocks - before.remote_blocks, 0, 16);
    /* The policies still hear of each. */
    assert_in_range(stats().gpu_faults - before.gpu_faults, 96 - FRAMES, UINT64_MAX);
}

static void update_in_order(struct array array, int passes)
{
    const struct words_args args = {
        .words = array.words, .count = array.count, .seed = UPDATE_SEED};
    while (passes--) {
        assert_ok(ferry_launch(&update_by_span, 1, &args, NULL));
        assert_ok(ferry_sync());
    }
}

CASE(writers_do_not_wait_again_either_and_a_later_upload_has_their_writes)
{
    start_on_demand(FRAMES);
    if (the_runtime()->space.tier.takes_all)
        skip_because("pooled blocks always migrate");
    const struct array array = new_array(96);
    const struct array tail = blocks_of(array, FRAMES, 96 - FRAMES);
    cpu_fill(array, 1);
    update_in_order(array, 5);
    const ferry_stats before = stats();
    update_in_order(array, 1);
    assert_in_range(stats().remote_blocks - before.remote_blocks, 0, 16);
    move_to(tail, 0);
    assert_true(gpu_sees(array, 1, 6));
    assert_true(cpu_sees(array, 1, 6));
}

CASE(it_streams_the_excess_if_that_has_to_be_staged)
{
    assert_ok(ferry_configure("disable", "large-pinned"));
    start_on_demand(FRAMES);
    assert_in_range(blocks_uploaded_by_steady_pass(96), 96 - FRAMES, 56);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(lru_uploads_nearly_all_of_an_oversized_loop),
        RUNTIME_TEST(the_default_uploads_only_the_excess_and_follows_the_program),
        RUNTIME_TEST(default_placement_uses_the_excess_where_it_is_and_follows_the_program),
        RUNTIME_TEST(warps_do_not_wait_again_to_hear_that_what_they_only_read_stays_on_the_host),
        RUNTIME_TEST(writers_do_not_wait_again_either_and_a_later_upload_has_their_writes),
        RUNTIME_TEST(it_streams_the_excess_if_that_has_to_be_staged),
    };
    return RUN_RUNTIME_TESTS(tests);
}
