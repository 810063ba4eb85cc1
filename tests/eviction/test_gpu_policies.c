/* The policies that were made for GPU memory, on traces whose answers are known. */
#include "traces.h"

#include <string.h>

/* ---- Chunks ---- */

CASE(migrated_is_refreshed_by_a_migration_and_not_by_a_hit)
{
    start("migrated", 2);
    misses_on(0, CHUNK, 0, 2 * CHUNK);
    assert_int_equal(residents(0), 0);
    assert_int_equal(residents(CHUNK), 1);

    start("migrated", 3);
    misses_on(0, CHUNK, 1, 2 * CHUNK);
    assert_int_equal(residents(0), 3);
    assert_int_equal(residents(CHUNK), 0);
}

CASE(migrated_evicts_whole_chunks_of_an_allocation_and_passes_over_busy_ones)
{
    start_empty("migrated", 3 * CHUNK);
    device_allocate(device, 5, BLOCKS);
    misses_in_pass(5, 3 * CHUNK);
    subject.busy[9] = true;
    misses_on(1000);
    assert_int_equal(residents(5), UINT32_MAX);
    assert_int_equal(residents(5 + CHUNK), 0);
    assert_int_equal(residents(5 + 2 * CHUNK), UINT32_MAX);
}

CASE(sequential_local_takes_the_stalest_leaf_of_the_stalest_chunk)
{
    start("sequential-local", 4);
    misses_on(0, 1, CHUNK + 1, CHUNK, 1, 1000);
    assert_int_equal(residents(0), 3);
    assert_int_equal(residents(CHUNK), 1);
}

CASE(a_reserve_is_freed_ahead_of_need)
{
    start("sequential-local:reserve=3", 8);
    misses_in_pass(0, 20);
    assert_int_equal(residents(0), 0x1fU << 15);
}

/* An allocation of eight leaves, of which `resident` fill the device. */
static void start_tree(uint32_t resident)
{
    start_empty("tree", (uint32_t)__builtin_popcount(resident));
    device_allocate(device, 0, 8);
    device_allocate(device, 100, 200);
    for (ferry_block leaf = 0; leaf < 8; leaf++)
        if (resident >> leaf & 1)
            misses_on(leaf);
}

/* Makes the leaf the stalest, and fills the device from elsewhere until something leaves. */
static uint32_t evicted_with(ferry_block victim)
{
    const uint32_t before = residents(0);
    for (ferry_block leaf = 0; leaf < 8; leaf++)
        if (leaf != victim && before >> leaf & 1)
            misses_on(leaf);
    for (ferry_block other = 100; residents(0) == before; other++)
        misses_on(other);
    return before & ~residents(0);
}

CASE(tree_empties_ranges_that_fall_under_half)
{
    start_tree(0xff);
    assert_int_equal(evicted_with(1), 0x02);
    assert_int_equal(evicted_with(3), 0x08);
    assert_int_equal(evicted_with(4), 0x10);
    assert_int_equal(evicted_with(0), 0xe5);

    start_tree(0xff);
    assert_int_equal(evicted_with(0), 0x01);
    assert_int_equal(evicted_with(1), 0x02);
    assert_int_equal(evicted_with(2), 0x0c);
    assert_int_equal(evicted_with(4), 0xf0);

    start_tree(0xf1);
    assert_int_equal(evicted_with(4), 0xf1);
}

/* ---- HPE ---- */

#define FRAMES 256

/* Fills the device, and returns the victim of one more miss. */
static ferry_block first_victim_of_hpe(uint32_t touched, int uses)
{
    start("hpe", FRAMES);
    for (ferry_block block = 0; block <= FRAMES; block++)
        for (int use = 0; use < uses; use++)
            use_block(block, (ferry_usage){1, touched, false});
    ferry_block victim = 0;
    while (is_resident(victim))
        victim++;
    return victim;
}

CASE(hpe_takes_the_newest_old_block_only_from_a_regular_program)
{
    assert_int_equal(first_victim_of_hpe(UINT32_MAX, 1), FRAMES - 2 * 64 - 1);
    assert_int_equal(first_victim_of_hpe(UINT32_MAX, 3), 0);
    assert_int_equal(first_victim_of_hpe(0x3f, 1), 0);
}

CASE(hpe_prefers_a_block_that_was_used_once)
{
    start("hpe", FRAMES);
    for (ferry_block block = 0; block <= FRAMES; block++)
        for (int use = 0; use < (block == 7 ? 1 : 2); use++)
            misses_on(block);
    assert_int_equal(residents(0), ~(1U << 7));
}

static unsigned misses_in_ten_irregular_passes(const char *policy)
{
    start(policy, FRAMES);
    unsigned misses = 0;
    for (uint32_t step = 0; step < 10 * (FRAMES + 32); step++)
        misses += use_block(step % (FRAMES + 32), (ferry_usage){1, 0x3f, false});
    return misses;
}

CASE(hpe_turns_an_irregular_program_from_lru_when_victims_come_back)
{
    const unsigned all = 10 * (FRAMES + 32);
    assert_int_equal(misses_in_ten_irregular_passes("hpe:refaults=1000"), all);
    assert_in_range(misses_in_ten_irregular_passes("hpe"), 0, all * 3 / 4);
}

/* ---- Cyclic ---- */

static unsigned misses_in_steady_pass(ferry_block first, ferry_block count)
{
    for (int pass = 0; pass < 4; pass++)
        misses_in_pass(first, count);
    return misses_in_pass(first, count);
}

CASE(cyclic_pins_all_but_its_window)
{
    start("lru", 4);
    assert_int_equal(misses_in_steady_pass(0, 5), 5);
    start("cyclic:window=1", 4);
    assert_int_equal(misses_in_steady_pass(0, 5), 2);
    assert_int_equal(misses_in_steady_pass(0, 5), 2);
}

CASE(cyclic_unpins_what_the_program_has_left)
{
    start("cyclic:window=4", 32);
    assert_int_equal(misses_in_steady_pass(0, 48), 20);
    assert_int_equal(misses_in_steady_pass(100, 30), 0);
    assert_int_equal(misses_in_steady_pass(200, 40), 12);
}

/* ---- Reuse distance ---- */

/* Each letter is a launch that names the allocation of one block, and a dot names none. */
static void submit(const char *launches)
{
    for (const char *name = launches; *name; name++) {
        const ferry_block block = (ferry_block)(*name - 'A');
        device_launch(device, &(ferry_launch_info){.identity = block,
                                                   .allocations = &block,
                                                   .allocation_count = *name != '.'});
    }
}

/* The launches are the oldest in flight, and `later` more have been submitted. */
static void use(const char *launches, uint32_t later)
{
    for (const char *name = launches; *name; name++) {
        const uint32_t in_flight = later + (uint32_t)strlen(name);
        const struct device_access access = {(ferry_block)(*name - 'A'),
                                             .later_launches = in_flight - 1};
        device_end_launches(device, in_flight);
        if (*name != '.')
            device_access(device, &access, 1);
    }
}

static uint32_t residents_after(const char *launches, bool all_submitted_first)
{
    start_empty("reuse-distance", 2);
    for (ferry_block block = 0; block < 4; block++)
        device_allocate(device, block, block + 1);
    for (const char *name = launches; *name && !all_submitted_first; name++) {
        submit((char[]){*name, '\0'});
        use((char[]){*name, '\0'}, 0);
    }
    if (all_submitted_first) {
        submit(launches);
        submit("BBAB");
        use(launches, 4);
    }
    return residents(0);
}

CASE(reuse_distance_evicts_what_is_needed_last)
{
    enum {
        A = 1,
        B = 2,
        C = 4
    };
    for (int queued = 0; queued < 2; queued++) {
        assert_int_equal(residents_after("A...BABC", queued), B | C);
        /* LRU would choose otherwise in these two. */
        assert_int_equal(residents_after("A.B..BAC", queued), B | C);
        assert_int_equal(residents_after("B..BAC", queued), B | C);
        /* B was expected long ago. */
        assert_int_equal(residents_after("ABB....AC", queued), A | C);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(migrated_is_refreshed_by_a_migration_and_not_by_a_hit),
        cmocka_unit_test(migrated_evicts_whole_chunks_of_an_allocation_and_passes_over_busy_ones),
        cmocka_unit_test(sequential_local_takes_the_stalest_leaf_of_the_stalest_chunk),
        cmocka_unit_test(a_reserve_is_freed_ahead_of_need),
        cmocka_unit_test(tree_empties_ranges_that_fall_under_half),
        cmocka_unit_test(hpe_takes_the_newest_old_block_only_from_a_regular_program),
        cmocka_unit_test(hpe_prefers_a_block_that_was_used_once),
        cmocka_unit_test(hpe_turns_an_irregular_program_from_lru_when_victims_come_back),
        cmocka_unit_test(cyclic_pins_all_but_its_window),
        cmocka_unit_test(cyclic_unpins_what_the_program_has_left),
        cmocka_unit_test(reuse_distance_evicts_what_is_needed_last),
    };
    return RUN_TESTS(tests);
}
