/* Every kind of access in ferry/device.h, mostly with far too few frames. */
#include "kernels/builtin.h"
#include "runtime/runtime.h"
#include "support/access_kernels.h"
#include "support/workload.h"

#include <ferry/device.h>

#include <pthread.h>
#include <unistd.h>

#define ASSERT_INTEGER_RESULTS(type, found, rounds)                                                \
    do {                                                                                           \
        type sum = 0;                                                                              \
        type bits = 0;                                                                             \
        for (uint32_t round = 0; round < (rounds); round++) {                                      \
            sum += (type)atomic_operand(round);                                                    \
            bits |= (type)atomic_operand(round);                                                   \
        }                                                                                          \
        assert_int_equal((found).added, rounds);                                                   \
        assert_int_equal((found).add_results, (rounds) * ((rounds)-1) / 2);                        \
        assert_int_equal((found).least, (type)atomic_operand(0));                                  \
        assert_int_equal((found).most, (type)atomic_operand((rounds)-1));                          \
        assert_int_equal((found).ored, bits);                                                      \
        assert_int_equal((found).anded, (type)~bits);                                              \
        assert_int_equal((found).exchanged + (found).exchange_results, sum);                       \
        assert_int_not_equal((found).swapped, 0);                                                  \
        assert_int_equal((found).swapped, (found).swap_winners);                                   \
    } while (0)

static void check_every_atomic(struct array array)
{
    const struct atomics_args args = {(char *)array.words, array.size / BLOCK, BLOCK, 200};
    for (size_t index = 0; index < args.cell_count; index++)
        *(struct atomic_cell *)(args.cells + index * BLOCK) =
            (struct atomic_cell){.u32 = {.least = UINT32_MAX, .anded = UINT32_MAX},
                                 .u64 = {.least = UINT64_MAX, .anded = UINT64_MAX}};
    assert_ok(ferry_launch(&apply_every_atomic, args.cell_count * args.rounds, &args, NULL));
    assert_ok(ferry_sync());

    for (size_t index = 0; index < args.cell_count; index++) {
        const struct atomic_cell *cell = (struct atomic_cell *)(args.cells + index * BLOCK);
        ASSERT_INTEGER_RESULTS(uint32_t, cell->u32, args.rounds);
        ASSERT_INTEGER_RESULTS(uint64_t, cell->u64, args.rounds);
        assert_true(cell->f32 == 0.5F * (float)args.rounds && cell->f64 == 0.25 * args.rounds);
    }
}

CASE(atomics_work_in_device_memory)
{
    start_runtime(32, BLOCK);
    check_every_atomic(new_array(4));
}

CASE(atomics_work_while_blocks_come_and_go)
{
    start_runtime(8, BLOCK);
    check_every_atomic(new_array(20));
}

CASE(atomics_work_over_the_link)
{
    start_runtime(8, BLOCK);
    const struct array array = new_array(4);
    assert_ok(ferry_advise(array.words, array.size, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU));
    check_every_atomic(array);
    assert_int_equal(stats().bytes_to_device, 0);
}

static struct record record_of(size_t number)
{
    struct record record = {.key = number, .narrow = (uint16_t)number, .tiny = (uint8_t)number};
    for (size_t index = 0; index < LENGTH(record.values); index++)
        record.values[index] = (uint32_t)(number + 1000 * index);
    return record;
}

/* On a made-up table of one block. */
CASE(a_load_skips_the_protocol_only_while_its_block_is_told_to_stay_on_the_host)
{
#ifdef __SANITIZE_THREAD__
    skip_because("loads always enter under the thread sanitizer");
#endif
    uint64_t place = FERRY_PLACE_HOST;
    uint32_t order = FERRY_ORDER_REMOTE;
    uint32_t stamp = 0;
    const ferry_view view = {
        .blocks = 1, .states = &place, .orders = &order, .stamps = &stamp, .tick_shift = 31};
    assert_false(ferry_may_load_remotely(&view, 0)); /* the host has yet to hear of this launch */
    stamp = ferry_stamp(&view, order, true, UINT32_MAX);
    assert_true(ferry_may_load_remotely(&view, 0));
    assert_false(ferry_may_load_remotely(&view, 1));

    place = (uint64_t)FERRY_PLACE_FRAME_A << FERRY_STATE_TAG_SHIFT;
    assert_false(ferry_may_load_remotely(&view, 0));
    place = FERRY_PLACE_HOST;
    const uint32_t others[] = {0, FERRY_PLACE_FRAME_B, FERRY_ORDER_REMOTE | FERRY_ORDER_PAUSE};
    for (size_t index = 0; index < LENGTH(others); index++) {
        order = others[index];
        assert_false(ferry_may_load_remotely(&view, 0));
    }
}

static uint32_t renewed(ferry_view view, struct renewal renewal)
{
    view.threads = 1;
    renewal.ranges[0].end = renewal.count;
    builtin_renew_leases.emulate(&view, &renewal);
    return *view.leases;
}

/* On a made-up table too. */
CASE(a_lease_that_is_renewed_asleep_reports_its_first_use_or_lapses)
{
    static struct ferry_mailbox mailbox;
    struct ferry_control control = {0};
    const uint32_t frame = 5 << FERRY_LEASE_FRAME_SHIFT;
    uint64_t place = (uint64_t)FERRY_PLACE_FRAME_A << FERRY_STATE_TAG_SHIFT;
    uint32_t order = 5 << FERRY_ORDER_FRAME_SHIFT | FERRY_ORDER_KEPT | FERRY_PLACE_FRAME_A;
    uint32_t lease = frame | FERRY_READ | FERRY_LEASE_UNSETTLED;
    const ferry_view view = {.leases = &lease,
                             .blocks = 1,
                             .states = &place,
                             .orders = &order,
                             .control = &control,
                             .mailbox = &mailbox,
                             .lease_flags = FERRY_ORDER_KEPT};
    const struct renewal wanting_hits = {.count = 1, .wants_hits = true};
    if (renewed(view, (struct renewal){.repeats = 1}) != (frame | FERRY_READ))
        fail_msg("the lease is %#x, and not settled", lease);

    const uint32_t asleep = renewed(view, wanting_hits);
    assert_true(ferry_lease_is_asleep(asleep));
    for (int warp = 0; warp < 2; warp++)
        assert_int_equal(ferry_wake_lease(&view, 0, asleep), 5 << FERRY_GRANT_FRAME_SHIFT);
    assert_int_equal(control.tickets, 1);
    assert_int_equal(lease, frame | FERRY_READ);

    assert_int_equal(renewed(view, wanting_hits), asleep);
    assert_int_equal(renewed(view, wanting_hits), FERRY_LEASE_UNSETTLED);
    assert_int_equal(renewed(view, (struct renewal){.count = 1}), frame | FERRY_READ);
    lease = 0; /* as the host clears it */
    ferry_wake_lease(&view, 0, asleep);
    assert_int_equal(lease, 0);
}

static void *clear_word(void *word)
{
    *(volatile uint32_t *)word = 0;
    return NULL;
}

CASE(the_cpu_waits_for_a_lease_that_is_asleep)
{
    start_on_demand(8);
    skip_unless_emulated();
    const struct array array = new_array(1);
    struct gate *gate = new_gate();
    const struct table *table = &the_runtime()->table;
    cpu_fill(array, 1);
    assert_true(gpu_sees(array, 1, 0));
    uint32_t *word = &table_leases(table, 0)[ferry_block_of(&table->view, array.words)];
    const uint32_t asleep = (FERRY_PEEK(word) & ~FERRY_LEASE_ACCESS) | FERRY_LEASE_UNSETTLED;
    assert_true(ferry_lease_is_asleep(asleep));
    hold_at_gate(gate, NULL);
    FERRY_POKE(word, asleep);

    pthread_t writer;
    assert_ok(pthread_create(&writer, NULL, clear_word, array.words));
    usleep(50000);
    const bool has_waited = pthread_tryjoin_np(writer, NULL) != 0;
    open_gate(gate);
    assert_true(has_waited && pthread_join(writer, NULL) == 0);
}

CASE(structs_may_straddle_blocks)
{
    start_runtime(8, BLOCK);
    const struct records_args args = {managed(12 * BLOCK), 12 * BLOCK / sizeof(struct record)};
    assert_int_not_equal(BLOCK % sizeof(struct record), 0);
    for (size_t index = 0; index < args.count; index++)
        args.records[index] = record_of(index);
    assert_ok(ferry_launch(&increment_records, args.count, &args, NULL));
    assert_ok(ferry_sync());

    for (size_t index = 0; index < args.count; index++) {
        const struct record expected = record_of(index + 1);
        assert_memory_equal(&args.records[index], &expected, offsetof(struct record, tiny) + 1);
    }
}

CASE(stored_pointers_lead_to_other_allocations)
{
    enum {
        LISTS = 64,
        LENGTH_OF_EACH = 20
    };
    start_runtime(8, BLOCK);
    const struct lists_args args = {managed(LISTS * sizeof(struct node *)), LISTS, LENGTH_OF_EACH};
    struct node *levels[LENGTH_OF_EACH];
    for (size_t level = 0; level < LENGTH_OF_EACH; level++) {
        levels[level] = managed(level % 2 ? BLOCK : LISTS * sizeof(struct node));
        for (size_t list = 0; list < LISTS; list++) {
            levels[level][list] = (struct node){NULL, pattern_word((uint32_t)level, list)};
            *(level ? &levels[level - 1][list].next : &args.heads[list]) = &levels[level][list];
        }
    }
    assert_ok(ferry_launch(&reverse_lists, LISTS, &args, NULL));
    assert_ok(ferry_sync());

    for (size_t list = 0; list < LISTS; list++) {
        const struct node *node = args.heads[list];
        for (size_t level = LENGTH_OF_EACH; level--; node = node->next) {
            assert_ptr_equal(node, &levels[level][list]);
            assert_int_equal(node->value, pattern_word((uint32_t)level, list) + 1);
        }
        assert_null(node);
    }
}

static void update_elements(struct array array)
{
    const struct words_args args = {
        .words = array.words, .count = array.count, .seed = UPDATE_SEED};
    assert_ok(ferry_launch(&update_by_element, array.count, &args, NULL));
    assert_ok(ferry_sync());
}

CASE(foreign_pointers_pass_through)
{
    start_runtime(8, BLOCK);
    const struct array array = array_at(foreign_memory(), FOREIGN_BYTES);
    gpu_fill(array, 1, NULL);
    update_elements(array);
    assert_true(cpu_sees(array, 1, 1));
    assert_int_equal(stats().gpu_faults, 0);
}

CASE(a_span_for_reading_and_writing_keeps_its_writes)
{
    start_on_demand(8);
    const struct array array = new_array(4);
    const struct counters_args args = {array.words, 4, BLOCK_WORDS};
    cpu_fill(array, 1);
    move_to(array, 0);
    assert_ok(ferry_launch(&increment_counters, array.count, &args, NULL));
    assert_ok(ferry_sync());

    for (size_t index = 0; index < array.count; index += BLOCK_WORDS)
        assert_int_equal(array.words[index], pattern_word(1, index) + 1);
}

CASE(a_warp_may_hold_more_spans_than_there_are_frames)
{
    start_runtime(8, BLOCK);
    const struct array array = new_array(ROWS * (size_t)2);
    const struct rows_args args = {array.words, array.count / ROWS};
    cpu_fill(array, 1);
    assert_ok(ferry_launch(&add_rows, args.row_words, &args, NULL));
    assert_ok(ferry_sync());

    for (size_t index = 0; index < args.row_words; index++) {
        uint32_t sum = 0;
        for (size_t row = 1; row < ROWS; row++)
            sum += pattern_word(1, row * args.row_words + index);
        assert_int_equal(array.words[index], sum);
    }
}

CASE(one_kernel_walks_far_more_than_the_budget)
{
    start_runtime(8, BLOCK);
    const struct array array = new_array(256);
    cpu_fill(array, 1);
    gpu_update(array, NULL);
    assert_true(gpu_sees(array, 1, 1));
    update_elements(blocks_of(array, 0, 32));

    assert_true(stats().evictions > 8);
    assert_device_within_budget();
    assert_true(cpu_sees(blocks_of(array, 0, 32), 1, 2));
    assert_true(cpu_sees(blocks_of(array, 32, 256 - 32), 1, 1));
}

/* On a real GPU the driver rounds, and the first try also pays for loading kernels. */
CASE(the_device_gives_no_more_than_the_budget)
{
    const size_t budget = 16 * MIB, size = 4 * budget, rounding = is_real_gpu() ? 12 * MIB : 0;
    /* Another process may spoil a try, whereas a fault of Ferry's spoils them all. */
    for (int tries = is_real_gpu() ? 8 : 1; tries--;) {
        const size_t before = device_memory_used();
        assert_ok(ferry_configure("arena", "1G"));
        start_runtime(budget / (2 * MIB), 2 * MIB);
        void *bytes = ferry_malloc(size);
        assert_ok(ferry_prefetch(bytes, size, 0, NULL));
        assert_ok(ferry_memset(bytes, 1, size, NULL));
        assert_ok(ferry_sync());
        const size_t taken = device_memory_used() - before;
        const bool fits = taken >= budget / 2 && taken <= device_memory_allowed() + rounding;
        assert_ok(ferry_free(bytes));
        if (fits)
            return;
        print_message("the device gave %zd bytes\n", (ssize_t)taken);
        assert_ok(ferry_shutdown());
    }
    fail_msg("that does not match a budget of %zu", budget);
}

/* The freed blocks lie below live ones. If `hold_up`, earlier work still keeps their memory. */
static void use_after_free(bool hold_up)
{
    start_runtime(8, BLOCK);
    struct gate *gate = new_gate();
    const struct array freed = array_at(ferry_malloc(BLOCK), BLOCK);
    const struct array live = new_array(2);
    gpu_fill(freed, 1, NULL);
    gpu_fill(live, 1, NULL);
    assert_ok(ferry_sync());
    if (hold_up)
        hold_at_gate(gate, NULL);

    gpu_update(freed, NULL);
    assert_ok(ferry_free(freed.words));
    if (!hold_up)
        assert_ok(ferry_sync());
    gpu_update(freed, NULL);
    __atomic_store_n(&gate->open, 1, __ATOMIC_SEQ_CST);
    assert_fails(ferry_sync(), EFAULT, "not allocated");
    assert_ok(ferry_sync());
    assert_true(gpu_sees(live, 1, 0));
}

CASE(freed_memory_between_live_allocations_fails_the_sync)
{
    use_after_free(false);
}

CASE(so_does_freed_memory_that_earlier_work_still_keeps)
{
    use_after_free(true);
}

CASE(an_unallocated_address_fails_the_sync_and_loses_nothing)
{
    start_runtime(8, BLOCK);
    const struct array array = new_array(6);
    gpu_fill(array, 1, NULL);
    gpu_fill(blocks_of(array, 1000, 1), 2, NULL);
    assert_fails(ferry_sync(), EFAULT, "not allocated");

    assert_ok(ferry_sync());
    assert_true(gpu_sees(array, 1, 0));
    assert_true(cpu_sees(array, 1, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(atomics_work_in_device_memory),
        RUNTIME_TEST(atomics_work_while_blocks_come_and_go),
        RUNTIME_TEST(atomics_work_over_the_link),
        RUNTIME_TEST(a_load_skips_the_protocol_only_while_its_block_is_told_to_stay_on_the_host),
        RUNTIME_TEST(a_lease_that_is_renewed_asleep_reports_its_first_use_or_lapses),
        RUNTIME_TEST(the_cpu_waits_for_a_lease_that_is_asleep),
        RUNTIME_TEST(structs_may_straddle_blocks),
        RUNTIME_TEST(stored_pointers_lead_to_other_allocations),
        RUNTIME_TEST(foreign_pointers_pass_through),
        RUNTIME_TEST(a_span_for_reading_and_writing_keeps_its_writes),
        RUNTIME_TEST(a_warp_may_hold_more_spans_than_there_are_frames),
        RUNTIME_TEST(one_kernel_walks_far_more_than_the_budget),
        RUNTIME_TEST(the_device_gives_no_more_than_the_budget),
        RUNTIME_TEST(an_unallocated_address_fails_the_sync_and_loses_nothing),
        RUNTIME_TEST(freed_memory_between_live_allocations_fails_the_sync),
        RUNTIME_TEST(so_does_freed_memory_that_earlier_work_still_keeps),
    };
    return RUN_RUNTIME_TESTS(tests);
}
