/* The budget and the arena shrink to what can be had. */
#include "api/api.h"
#include "backend/emulated.h"
#include "driver/test_driver.h"
#include "limits/scenario.h"
#include "limits/stand_in.h"
#include "support/fixture.h"

#include <ferry/plain.h>

#include <string.h>
#include <sys/resource.h>

/* Fills more than the budget by a kernel, and reads it back. */
static void require_paging_works(ferry_stream *stream)
{
    ferry_device_info info;
    require(ferry_get_device_info(0, &info, sizeof info) == 0);
    const size_t size = info.budget + 4 * info.block_size;
    uint8_t *bytes = ferry_malloc(size);
    require(bytes && !ferry_memset(bytes, 7, size, stream) && !ferry_sync());
    const size_t given = stand_in_is_in_use() ? stand_in_device_bytes() : emulated_device_bytes();
    require(given >= info.budget && given <= device_memory_allowed());
    require(bytes[0] == 7 && memcmp(bytes, bytes + 1, size - 1) == 0);
    require(ferry_free(bytes) == 0);
}

/* ---- The budget ---- */

static void a_budget_above_the_free_memory_becomes_three_quarters_of_that(void)
{
    stand_in_take_all_but(32 * MIB);
    require(start()->settings.budget == 24 * MIB);
    require_paging_works(NULL);
}

static void a_budget_that_fits_is_kept(void)
{
    stand_in_take_all_but(32 * MIB);
    require(start()->settings.budget == 30 * MIB);
}

static void a_budget_that_is_taken_at_once_leaves_room_for_the_table(void)
{
    stand_in_take_all_but(32 * MIB);
    require(start()->settings.budget == 24 * MIB);
    require(ferry_set_budget(0, 16 * MIB) == -ENOTSUP);
    require(strstr(ferry_last_error(), "virtual memory"));
}

static void memory_that_others_take_later_lowers_the_ceiling(void)
{
    const uint64_t objects = stand_in_objects();
    const struct runtime *runtime = start();
    uint8_t *bytes = ferry_malloc(40 * MIB);
    require(bytes && !ferry_memset(bytes, 7, 40 * MIB, NULL) && !ferry_sync());
    require(!ferry_prefetch(bytes, 40 * MIB, 0, NULL) && !ferry_sync());
    require(stand_in_device_bytes() > 16 * MIB && runtime->settings.budget == 40 * MIB);
    require(bytes[0] == 7 && memcmp(bytes, bytes + 1, 40 * MIB - 1) == 0);
    require(ferry_shutdown() == 0 && stand_in_objects() == objects);
}

static void memory_taken_during_the_start_shrinks_the_budget(void)
{
    const uint64_t objects = stand_in_objects();
    const size_t budget = start()->settings.budget;
    require(budget > 18 * MIB && budget < 24 * MIB);
    require_paging_works(NULL);
    require(ferry_shutdown() == 0 && stand_in_objects() == objects);
}

static void too_little_for_eight_blocks_is_an_error_that_names_the_settings(void)
{
    stand_in_take_all_but(15 * MIB);
    require(ferry_sync() == -ENOMEM);
    require(strstr(ferry_last_error(), "FERRY_BUDGET") &&
            strstr(ferry_last_error(), "FERRY_BLOCK_SIZE"));
}

static void streams_do_without_lease_tables_when_the_device_is_full(void)
{
    ferry_stream *stream;
    const struct runtime *runtime = start();
    stand_in_take_all_but(0);
    require(ferry_stream_create(0, &stream) == 0 && !table_leases(&runtime->table, 1));
    require_paging_works(stream);
}

/* ---- The arena ---- */

static void the_arena_shrinks_to_what_the_driver_reserves(void)
{
    require(start()->arena.size == 2 * GIB);
    require(!ferry_malloc(3 * GIB) && errno == ENOMEM && ferry_shutdown() == 0);
    require_tour(2 * MIB, NULL);
}

static void a_tiny_reservation_costs_plain_launches_and_not_the_arena(void)
{
    require(start()->arena.size == 8 * GIB && ferry_shutdown() == 0);
    require_tour(64 * KIB, "virtual memory");
}

static void large_reservations_can_be_switched_off(void)
{
    require(start()->arena.size == SMALL_ARENA_LIMIT);
}

static void limit(int resource, size_t most)
{
    require(setrlimit(resource, &(struct rlimit){most, most}) == 0);
}

static void the_arena_leaves_the_program_half_of_few_addresses(void)
{
    const size_t most = 4 * GIB;
    limit(RLIMIT_AS, most);
    const size_t size = start()->arena.size;
    require(size >= most / 8 && size <= most / 4);
    require_paging_works(NULL);
    require(os_reserve(most / 8));
}

static void the_arena_stays_within_the_largest_file(void)
{
    limit(RLIMIT_FSIZE, 100 * MIB);
    require(start()->arena.size == 96 * MIB);
    require_paging_works(NULL);
    require(ferry_shutdown() == 0);
    limit(RLIMIT_FSIZE, MIB);
    require(ferry_sync() == -ENOMEM && strstr(ferry_last_error(), "ulimit -f"));
}

int main(int argc, char **argv)
{
    static const char short_of_memory[] = "device memory is short, so the budget (FERRY_BUDGET) is";
    static const char short_of_addresses[] = "addresses are limited, so the arena (FERRY_ARENA) is";
    static const struct scenario scenarios[] = {
        {SCENARIO(a_budget_above_the_free_memory_becomes_three_quarters_of_that),
         .settings = {"FERRY_BUDGET=80G"}, .notice = "is 24 MiB and not 80 GiB"},
        {SCENARIO(a_budget_that_fits_is_kept), .settings = {"FERRY_BUDGET=30M", "FERRY_ARENA=1G"}},
        {SCENARIO(a_budget_that_is_taken_at_once_leaves_room_for_the_table),
         .settings = {"FERRY_BUDGET=32M", "FERRY_DISABLE=virtual-memory"},
         .notice = short_of_memory},
        {SCENARIO(memory_taken_during_the_start_shrinks_the_budget),
         .settings = {TEST_DRIVER_MOST_ALLOCATED "=24", "FERRY_DISABLE=virtual-memory"},
         .notice = short_of_memory},
        {SCENARIO(memory_that_others_take_later_lowers_the_ceiling),
         .settings = {TEST_DRIVER_MOST_ALLOCATED "=24", "FERRY_BUDGET=40M", "FERRY_BLOCK_SIZE=2M"},
         .notice = "holds less than its budget (FERRY_BUDGET) of 40 MiB"},
        {SCENARIO(too_little_for_eight_blocks_is_an_error_that_names_the_settings),
         .settings = {"FERRY_BUDGET=1G"}},
        {SCENARIO(streams_do_without_lease_tables_when_the_device_is_full),
         .settings = {"FERRY_BUDGET=1M", "FERRY_DISABLE=virtual-memory"}},
        {SCENARIO(the_arena_shrinks_to_what_the_driver_reserves),
         .settings = {TEST_DRIVER_MOST_RESERVED "=3000", "FERRY_ARENA=8G"},
         .notice = "is 2 GiB and not 8 GiB"},
        {SCENARIO(a_tiny_reservation_costs_plain_launches_and_not_the_arena),
         .settings = {TEST_DRIVER_MOST_RESERVED "=512", "FERRY_ARENA=8G"}},
        {SCENARIO(large_reservations_can_be_switched_off),
         .settings = {"FERRY_DISABLE=large-reservations", "FERRY_ARENA=64G"},
         .notice = short_of_addresses},
        {SCENARIO(the_arena_leaves_the_program_half_of_few_addresses),
         .settings = {"FERRY_BUDGET=1M"}, .notice = short_of_addresses, .emulated = true},
        {.name = "and_so_does_an_arena_that_the_driver_reserves",
         .run = the_arena_leaves_the_program_half_of_few_addresses,
         .settings = {"FERRY_BUDGET=1M", "FERRY_ARENA=8G"},
         .notice = short_of_addresses},
        {SCENARIO(the_arena_stays_within_the_largest_file), .settings = {"FERRY_BUDGET=1M"},
         .notice = short_of_addresses, .emulated = true},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
