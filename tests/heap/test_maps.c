/* The map of gaps and the map of advice, each against a plain array. */
#include "heap/gaps.h"
#include "space/advice.h"
#include "support/harness.h"

#include <string.h>

#define BLOCKS 300
#define ORIGIN 37
#define ROUNDS 20000

static uint32_t draw(uint32_t limit)
{
    static uint64_t state;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(state >> 33) % limit;
}

static bool is_free(const bool *taken, uint32_t first, uint32_t count)
{
    return first + count <= BLOCKS && !memchr(taken + first, true, count);
}

static uint32_t first_fit(const bool *taken, uint32_t count, uint32_t alignment)
{
    for (uint32_t first = 0; first < BLOCKS; first++)
        if ((ORIGIN + first) % alignment == 0 && is_free(taken, first, count))
            return first;
    return NO_GAP;
}

CASE(gaps_give_the_first_fit)
{
    struct gaps gaps;
    bool taken[BLOCKS] = {0};
    struct {
        uint32_t first, count;
    } runs[40] = {0}, *run;
    assert_ok(gaps_init(&gaps, BLOCKS, ORIGIN));
    for (int round = 0; round < ROUNDS; round++) {
        run = &runs[draw(LENGTH(runs))];
        const uint32_t count = 1 + draw(16);
        const uint32_t end = run->first + run->count;
        if (!run->count) {
            const uint32_t alignment = draw(2) ? 1 : 1U << draw(11);
            const uint32_t first = gaps_take(&gaps, count, alignment, 0);
            assert_int_equal(first, first_fit(taken, count, alignment));
            run->first = first == NO_GAP ? 0 : first;
            run->count = first == NO_GAP ? 0 : count;
        } else if (draw(2)) {
            assert_int_equal(gaps_take_at(&gaps, end, count), is_free(taken, end, count));
            run->count += is_free(taken, end, count) ? count : 0;
        } else {
            gaps_give_back(&gaps, run->first, end);
            memset(taken + run->first, false, run->count);
            run->count = 0;
        }
        memset(taken + run->first, true, run->count);
        assert_true(is_free(taken, gaps.tail, BLOCKS - gaps.tail));
        assert_true(gaps.tail == 0 || taken[gaps.tail - 1]);
    }
    gaps_destroy(&gaps);
}

CASE(advice_is_kept_by_the_byte_in_the_fewest_runs)
{
    struct advice_map map = {0};
    uint8_t bytes[BLOCKS + 1] = {0};
    for (int round = 0; round < ROUNDS / 4; round++) {
        uint32_t start = draw(BLOCKS);
        uint32_t length = 1 + draw(MIN(BLOCKS - start, 20));
        const uint8_t value = (uint8_t)draw(3);
        assert_ok(advice_set(&map, start, start + length, ADVICE_PREFERRED, value));
        memset(bytes + start, value, length);
        size_t edges = 0;
        for (size_t at = 0; at < BLOCKS; at++)
            edges += bytes[at] != bytes[at + 1];
        assert_int_equal(map.count, edges ? edges + 1 : 0);

        start = draw(BLOCKS);
        length = 1 + draw(MIN(BLOCKS - start, 20));
        uint8_t any = 0;
        uint8_t common = bytes[start];
        for (size_t at = start; at < start + length; at++) {
            any = any ? any : bytes[at];
            common = bytes[at] == common ? common : 0;
        }
        assert_int_equal(advice_any(&map, start, start + length).field[ADVICE_PREFERRED], any);
        assert_int_equal(advice_common(&map, start, start + length).field[ADVICE_PREFERRED],
                         common);
    }
    assert_ok(advice_set(&map, 0, BLOCKS, ADVICE_FIELDS, 0));
    assert_int_equal(map.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaps_give_the_first_fit),
        cmocka_unit_test(advice_is_kept_by_the_byte_in_the_fewest_runs),
    };
    return RUN_TESTS(tests);
}
