/* What a policy learns of kernels' accesses. */
#include "pager/internal.h"
#include "policies/programs.h"

#define SECTOR_WORDS (BLOCK_WORDS / FERRY_SECTORS)
#define LINES (BLOCK / 128)

struct counts {
    ferry_usage usage;
    uint64_t traffic;
};

static struct counts counts_of(struct array array)
{
    struct runtime *runtime = the_runtime();
    const ferry_pager *pager = &runtime->pager->policies[FERRY_POLICY_EVICT]->view;
    const ferry_block block = (ferry_block)(((char *)array.words - runtime->arena.base) / BLOCK);
    runtime_lock(runtime);
    const struct counts counts = {pager->usage(pager, block), pager->traffic(pager, block)};
    runtime_unlock(runtime);
    return counts;
}

static void assert_usage(struct array array, uint32_t accesses, uint32_t touched, bool written)
{
    const ferry_usage usage = counts_of(array).usage;
    assert_int_equal(usage.accesses, accesses);
    assert_int_equal(usage.touched, touched);
    assert_int_equal(usage.written, written);
}

static struct array start_counting_remotely(void)
{
    return start_placing("access-counter:threshold=65535", 16, 2);
}

CASE(lines_sectors_and_writes_add_up_over_launches)
{
    const struct array array = start_counting_remotely();
    read_in_order(words_of(array, 3 * SECTOR_WORDS, 2 * SECTOR_WORDS), NULL);
    assert_usage(array, 32, 0x18, false);
    gpu_fill(words_of(array, BLOCK_WORDS - 32, 64), 1, NULL);
    assert_ok(ferry_sync());
    assert_usage(array, 33, 0x80000018, true);
    assert_usage(blocks_of(array, 1, 1), 1, 1, true);
}

CASE(traffic_needs_no_flag_and_restarts_when_a_block_moves)
{
    const struct array block = blocks_of(start_placing("never", 16, 2), 0, 1);
    for (size_t passes = 1; passes <= 3; passes++) {
        read_in_order(block, NULL);
        /* A GPU's warps post their copies of the count in any order, so the last may be older. */
        const size_t lag = is_emulated() ? 0 : BLOCK / 4 * 3;
        assert_in_range(counts_of(block).traffic, passes * BLOCK - lag, passes * BLOCK);
    }
    move_to(block, 0);
    assert_int_equal(counts_of(block).traffic, 0);
}

CASE(elements_are_counted)
{
    const struct array array = start_counting_remotely();
    const struct words_args args = {array.words + SECTOR_WORDS, 1, .seed = 1};
    assert_ok(ferry_launch(&update_by_element, 1, &args, NULL));
    assert_ok(ferry_sync());
    assert_usage(array, 2, 2, true);
}

CASE(a_large_count_lags_by_at_most_half)
{
    const struct array block = blocks_of(start_counting_remotely(), 0, 1);
    for (size_t passes = 1; passes <= 10; passes++) {
        read_in_order(block, NULL);
        assert_in_range(counts_of(block).usage.accesses, passes * LINES / 2, passes * LINES);
    }
    assert_int_equal(counts_of(block).usage.touched, UINT32_MAX);
}

CASE(counting_starts_afresh_at_each_move)
{
    const struct array array = start_counting_remotely();
    read_in_order(line_of(array, 0), NULL);
    move_to(array, 0);
    assert_usage(array, 0, 0, false);
    read_in_order(words_of(array, SECTOR_WORDS, 64), NULL);
    assert_usage(array, 2, 2, false);
    cpu_fill(array, 1);
    assert_usage(array, 0, 0, false);
}

CASE(an_old_count_never_comes_back)
{
    const struct array array = start_counting_remotely();
    read_in_order(line_of(array, 0), NULL);
    for (int moves = 0; moves < 8; moves++) {
        move_to(array, 0);
        assert_usage(array, 0, 0, false);
        cpu_fill(array, 1);
        assert_usage(array, 0, 0, false);
    }

    const struct array first = array_at(ferry_malloc(BLOCK), BLOCK);
    cpu_fill(first, 1);
    read_in_order(line_of(first, 0), NULL);
    assert_usage(first, 1, 1, false);
    assert_ok(ferry_free(first.words));
    wait_until(ferry_sync() == 0 && stats().allocated_bytes == array.size);
    assert_ok(ferry_sync());
    const struct array second = new_array(1);
    cpu_fill(second, 1);
    assert_ptr_equal(second.words, first.words);
    assert_usage(second, 0, 0, false);
    read_in_order(line_of(second, 0), NULL);
    assert_usage(second, 1, 1, false);
}

CASE(nothing_is_counted_unless_a_policy_asks)
{
    const struct array array = start_placing("always", 16, 1);
    read_in_order(array, NULL);
    assert_usage(array, 0, 0, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(lines_sectors_and_writes_add_up_over_launches),
        RUNTIME_TEST(traffic_needs_no_flag_and_restarts_when_a_block_moves),
        RUNTIME_TEST(elements_are_counted),
        RUNTIME_TEST(a_large_count_lags_by_at_most_half),
        RUNTIME_TEST(counting_starts_afresh_at_each_move),
        RUNTIME_TEST(an_old_count_never_comes_back),
        RUNTIME_TEST(nothing_is_counted_unless_a_policy_asks),
    };
    return RUN_RUNTIME_TESTS(tests);
}
