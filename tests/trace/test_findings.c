/* Each finding is raised by a program, and cured by its own advice. */
#include "support/workload.h"
#include "trace/recording.h"

#include <string.h>

#define FRAMES 32
#define ROUNDS 8

static struct analysis analysis;

static struct array labelled(size_t size, const char *label)
{
    const struct array array = array_at(ferry_malloc(size), size);
    assert_ok(ferry_set_label(array.words, label));
    return array;
}

static struct array data_of(size_t blocks)
{
    return labelled(blocks * BLOCK, "data");
}

static void advise(struct array array, ferry_advice advice, int location)
{
    assert_ok(ferry_advise(array.words, array.size, advice, location));
}

static void update_and_wait(struct array array)
{
    gpu_update(array, NULL);
    assert_ok(ferry_sync());
}

/* A program starts the runtime. Remedy 0 is none. Returns the bytes moved. */
static uint64_t analyse(void (*program)(int remedy), int remedy)
{
    record_to("run");
    harness_feed_watchdog();
    program(remedy);
    assert_ok(ferry_sync());
    stop_recording();

    analyse_trace("run", &analysis);
    return analysis.totals.bytes_to_device + analysis.totals.bytes_to_host;
}

/* Each remedy is the one that its phrase of the advice asks for. */
static void assert_cured(void (*program)(int remedy), enum finding_kind kind, const char *label,
                         const char *const *phrases)
{
    const uint64_t before = analyse(program, 0);
    assert_int_equal(analysis.finding_count, 1);
    const struct finding finding = analysis.findings[0];
    assert_int_equal(finding.kind, kind);
    assert_string_equal(analysis.allocations[finding.allocation].name, label);
    assert_in_range(finding.bytes, before / 5, before);

    for (int index = 0; phrases[index]; index++) {
        assert_non_null(strstr(finding.advice, phrases[index]));
        const uint64_t after = analyse(program, index + 1);
        print_message("%s: %zu blocks moved, then %zu\n", phrases[index], (size_t)(before / BLOCK),
                      (size_t)(after / BLOCK));
        assert_true(after < before);
        assert_int_equal(analysis.finding_count, 0);
    }
}

#define PHRASES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* ---- Thrashing ---- */

static void loop_over_too_much(int remedy)
{
    start_on_demand(remedy == 2 ? 2 * FRAMES : FRAMES);
    const struct array array = data_of(2 * FRAMES);
    if (remedy == 3)
        advise(blocks_of(array, 0, 3 * FRAMES / 2), FERRY_SET_PREFERRED_LOCATION, FERRY_CPU);
    cpu_fill(array, 1);
    const size_t part = remedy == 1 ? FRAMES / 8 : 2 * FRAMES;
    for (size_t first = 0; first < 2 * FRAMES; first += part)
        for (int round = 0; round < ROUNDS; round++)
            update_and_wait(blocks_of(array, first, part));
    assert_true(cpu_sees(array, 1, ROUNDS));
}

CASE(thrashing)
{
    assert_ok(ferry_configure("place", "always"));
    assert_cured(loop_over_too_much, FINDING_THRASHING, "data",
                 PHRASES("a part that fits", "raise FERRY_BUDGET", "LOCATION, FERRY_CPU"));
}

static void loop_and_then_advise(int remedy)
{
    start_on_demand(FRAMES);
    const struct array array = data_of(2 * FRAMES);
    cpu_fill(array, 1);
    for (int round = 0; round < ROUNDS; round++) {
        update_and_wait(array);
        if (remedy && round == 0)
            advise(array, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU);
    }
}

CASE(thrashing_that_placement_has_turned_into_remote_use)
{
    const uint64_t moved = analyse(loop_and_then_advise, 0);
    assert_in_range(analysis.totals.remote_blocks, FRAMES, UINT64_MAX);
    assert_int_equal(analysis.finding_count, 1);
    assert_int_equal(analysis.findings[0].kind, FINDING_THRASHING);
    assert_in_range(analysis.findings[0].bytes, 0, moved);
    assert_in_range(analysis.findings[0].remote_bytes, BLOCK, 2 * BLOCK * FRAMES * ROUNDS);
    analyse(loop_and_then_advise, 1);
    assert_int_equal(analysis.finding_count, 0);
}

/* ---- Ping-pong ---- */

static void take_turns_writing(int remedy)
{
    start_on_demand(FRAMES);
    const struct array array = data_of(4);
    if (remedy == 3)
        advise(array, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        if (remedy == 2)
            assert_ok(ferry_discard(array.words, array.size, NULL) || ferry_sync());
        if (remedy == 1)
            gpu_fill(array, round, NULL);
        else
            cpu_fill(array, round);
        update_and_wait(array);
    }
    assert_true(cpu_sees(array, ROUNDS - 1, 1));
}

CASE(ping_pong_of_writers)
{
    assert_cured(take_turns_writing, FINDING_PING_PONG, "data",
                 PHRASES("in a kernel", "ferry_discard", "LOCATION, FERRY_CPU"));
}

static void look_between_kernels(int remedy)
{
    assert_ok(ferry_configure("duplicate", "off"));
    start_on_demand(FRAMES);
    const struct array array = data_of(4);
    if (remedy)
        advise(array, FERRY_SET_READ_MOSTLY, 0);
    cpu_fill(array, 1);
    for (int round = 0; round < ROUNDS; round++)
        assert_true(gpu_sees(array, 1, 0) && cpu_sees(array, 1, 0));
}

static void fetch_results_back(int remedy)
{
    start_on_demand(FRAMES);
    const struct array array = data_of(4);
    if (remedy)
        advise(array, FERRY_SET_READ_MOSTLY, 0);
    cpu_fill(array, 1);
    for (unsigned round = 1; round <= ROUNDS; round++) {
        update_and_wait(array);
        move_to(array, FERRY_CPU);
        assert_true(cpu_sees(array, 1, round));
    }
}

CASE(ping_pong_of_readers)
{
    assert_cured(fetch_results_back, FINDING_PING_PONG, "data", PHRASES("READ_MOSTLY"));
    assert_cured(look_between_kernels, FINDING_PING_PONG, "data", PHRASES("READ_MOSTLY"));
}

static void count_beside_a_small_object(int remedy)
{
    start_on_demand(FRAMES);
    const struct array sums = labelled(KIB, "sums");
    const struct array steps =
        remedy == 1 ? array_at(ferry_aligned_alloc(BLOCK, KIB), KIB) : labelled(KIB, "steps");
    if (remedy == 2)
        advise(steps, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU);
    cpu_fill(sums, 1);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        cpu_fill(steps, round);
        update_and_wait(sums);
    }
}

CASE(ping_pong_of_small_objects)
{
    assert_cured(count_beside_a_small_object, FINDING_PING_PONG, "sums, steps",
                 PHRASES("ferry_aligned_alloc(65536, size)", "LOCATION, FERRY_CPU"));
}

/* ---- False sharing ---- */

static void count_beside_a_table(int remedy)
{
    assert_ok(ferry_configure("trace_usage", "on"));
    start_on_demand(FRAMES);
    const struct array whole = data_of(1);
    const struct array table = words_of(whole, 0, BLOCK_WORDS / 2);
    uint32_t *counter = remedy ? ferry_aligned_alloc(BLOCK, 4) : &whole.words[BLOCK_WORDS - 1];
    cpu_fill(table, 1);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        assert_true(gpu_sees(table, 1, 0));
        *(volatile uint32_t *)counter = round;
    }
}

CASE(false_sharing)
{
    assert_cured(count_beside_a_table, FINDING_FALSE_SHARING, "data",
                 PHRASES("ferry_aligned_alloc(65536, size)"));
    analyse(count_beside_a_table, 0);
    assert_non_null(strstr(analysis.findings[0].evidence, "the 2 KiB from byte 63488"));
}

/* ---- Wasted prefetch ---- */

static void prefetch_too_much(int remedy)
{
    start_on_demand(FRAMES);
    const struct array array = data_of(16);
    const struct array used = blocks_of(array, 0, 4);
    cpu_fill(array, 1);
    move_to(remedy ? used : array, 0);
    assert_true(gpu_sees(used, 1, 0));
}

static void stop_scans_short(int remedy)
{
    assert_ok(ferry_configure("early_upload", "off"));
    assert_ok(ferry_configure("prefetch", remedy ? "none" : "tree"));
    start_runtime(8 * FRAMES, BLOCK);
    const struct array array = data_of(4 * FRAMES);
    cpu_fill(array, 1);
    for (size_t first = 0; first < 4 * FRAMES; first += 32) {
        for (size_t block = 0; block < 17; block++)
            assert_true(gpu_sees(blocks_of(array, first + block, 1), 1, 0));
        /* Whatever was predicted has arrived by the end of this. */
        wait_until(remedy || device_bytes(blocks_of(array, first, 32)) == 32 * BLOCK);
    }
}

static void keep_notes_for_the_cpu(int remedy)
{
    assert_ok(ferry_configure("early_upload", remedy == 2 ? "off" : "on"));
    start_runtime(FRAMES, BLOCK);
    const struct array array = data_of(16);
    if (remedy == 1)
        assert_ok(ferry_attach(array.words, FERRY_ATTACH_HOST, NULL));
    cpu_fill(array, 1);
    wait_until(remedy || device_bytes(array) == 14 * BLOCK);
}

CASE(wasted_prefetch)
{
    assert_cured(prefetch_too_much, FINDING_WASTED_PREFETCH, "data", PHRASES("only the range"));
    assert_cured(stop_scans_short, FINDING_WASTED_PREFETCH, "data", PHRASES("FERRY_PREFETCH=none"));
    assert_cured(keep_notes_for_the_cpu, FINDING_WASTED_PREFETCH, "data",
                 PHRASES("FERRY_ATTACH_HOST", "FERRY_EARLY_UPLOAD=off"));
}

/* ---- Sparse use ---- */

static void look_up_a_few_words(int remedy)
{
    assert_ok(ferry_configure("trace_usage", "on"));
    start_on_demand(FRAMES);
    const struct array array = data_of(16);
    if (remedy)
        advise(array, FERRY_SET_ACCESSED_BY, 0);
    cpu_fill(array, 1);
    for (size_t block = 0; block < 16; block++)
        assert_true(gpu_sees(words_of(array, block * BLOCK_WORDS + 640, 64), 1, 0));
    assert_ok(ferry_free(array.words));
}

CASE(sparse_use)
{
    assert_cured(look_up_a_few_words, FINDING_SPARSE_USE, "data", PHRASES("ACCESSED_BY"));
}

/* ---- Healthy programs, with the default policies ---- */

static void behave(int variant)
{
    assert_ok(ferry_configure("trace_usage", variant ? "on" : "off"));
    start_runtime(FRAMES, BLOCK);
    const struct array state = labelled(8 * BLOCK, "state, which the CPU checks");
    const struct array input = labelled(4 * BLOCK, "input, which the CPU refills");
    cpu_fill(state, 1);
    for (uint32_t round = 1; round <= ROUNDS; round++) {
        cpu_fill(input, round);
        move_to(input, 0);
        update_and_wait(state);
        assert_true(gpu_sees(input, round, 0) && cpu_sees(state, 1, round));
    }
    assert_ok(ferry_free(state.words) || ferry_free(input.words));

    const struct array large = labelled(4 * FRAMES * BLOCK, "large, and passed over once");
    gpu_fill(large, 2, NULL);
    assert_ok(ferry_sync());
    assert_true(cpu_sees(large, 2, 0));
    assert_ok(ferry_free(large.words));
}

CASE(healthy_runs_raise_none)
{
    for (int variant = 0; variant < 2; variant++) {
        assert_true(analyse(behave, variant) > 0);
        assert_int_equal(analysis.finding_count, 0);
        assert_int_equal(analysis.has_usage, variant);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNTIME_TEST(thrashing),
        RUNTIME_TEST(thrashing_that_placement_has_turned_into_remote_use),
        RUNTIME_TEST(ping_pong_of_writers),
        RUNTIME_TEST(ping_pong_of_readers),
        RUNTIME_TEST(ping_pong_of_small_objects),
        RUNTIME_TEST(false_sharing),
        RUNTIME_TEST(wasted_prefetch),
        RUNTIME_TEST(sparse_use),
        RUNTIME_TEST(healthy_runs_raise_none),
    };
    enter_scratch_directory();
    return RUN_RUNTIME_TESTS(tests);
}
