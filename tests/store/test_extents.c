/* The spill file's allocator, against a plain first fit. */
#include "store/extents.h"
#include "support/harness.h"

#include <stdlib.h>
#include <string.h>

#define EXTENTS 200
#define UNITS (EXTENTS * 2 * EXTENTS_MAX_UNITS)

static bool taken[UNITS];

static uint32_t first_fit(uint32_t units)
{
    uint32_t first = 0;
    while (memchr(&taken[first], true, units))
        first++;
    return first;
}

CASE(each_extent_takes_the_first_gap_that_fits)
{
    static uint32_t firsts[EXTENTS];
    static uint32_t lengths[EXTENTS];
    struct extents extents;
    unsigned seed = 1;
    assert_ok(extents_init(&extents, EXTENTS));
    for (int step = 0; step < 20000; step++) {
        const int extent = rand_r(&seed) % EXTENTS;
        if (lengths[extent]) {
            extents_give_back(&extents, firsts[extent], lengths[extent]);
            memset(&taken[firsts[extent]], false, lengths[extent]);
            lengths[extent] = 0;
        } else {
            const uint32_t wanted = (uint32_t)rand_r(&seed) % (2 * EXTENTS_MAX_UNITS) + 1;
            lengths[extent] = MIN(wanted, EXTENTS_MAX_UNITS);
            firsts[extent] = extents_take(&extents, lengths[extent]);
            assert_int_equal(firsts[extent], first_fit(lengths[extent]));
            memset(&taken[firsts[extent]], true, lengths[extent]);
        }
        const bool *last = memrchr(taken, true, UNITS);
        assert_int_equal(extents.end, last ? last + 1 - taken : 0);
    }
    extents_destroy(&extents);
}

CASE(a_full_space_says_so)
{
    struct extents extents;
    assert_ok(extents_init(&extents, 1));
    for (uint32_t unit = 0; unit < extents.taken.capacity; unit++)
        assert_int_equal(extents_take(&extents, 1), unit);
    assert_int_equal(extents_take(&extents, 1), EXTENTS_NONE);
    assert_int_equal(extents_take(&extents, EXTENTS_MAX_UNITS), EXTENTS_NONE);
    extents_destroy(&extents);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_extent_takes_the_first_gap_that_fits),
        cmocka_unit_test(a_full_space_says_so),
    };
    return RUN_TESTS(tests);
}
