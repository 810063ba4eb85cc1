/* Large chunks and runs of host memory under plain launches, on the test driver. */
#include "api/api.h"
#include "driver/test_driver.h"
#include "limits/scenario.h"
#include "limits/stand_in.h"

#include <ferry/plain.h>

#include <cuda.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLOCK GRANULE
#define BLOCK_WORDS (BLOCK / sizeof(uint32_t))
#define SPAN 16
#define HANG_SECONDS 40
#define MOST_BLOCKS (3 * SPAN)
#define IN_LARGE_BLOCKS "FERRY_BLOCK_SIZE=2M", "FERRY_EARLY_UPLOAD=off"

/* Only the first word of each block is used. */
struct array {
    uint32_t *words;
    uint32_t blocks;
    uint32_t expected[MOST_BLOCKS];
};

static atomic_bool may_end = true;
static CUfunction increment_function;
static size_t table_bytes_at_start;

static void increment_blocks(const void *parameters)
{
    const struct stamp_job *job = parameters;
    for (uint32_t index = 0, word; index < job->count; index++) {
        test_driver_read(&word, (uintptr_t)(job->words + index * job->stride), sizeof word);
        word++;
        test_driver_write((uintptr_t)(job->words + index * job->stride), &word, sizeof word);
    }
    while (!may_end)
        os_sleep(MILLISECOND);
}

static void begin(void)
{
    static const struct test_kernel kernel = {
        "increment", increment_blocks, {sizeof(struct stamp_job)}};
    CUmodule module;
    test_driver_add_kernel(&kernel);
    require(!cuModuleLoadData(&module, "    ") &&
            !cuModuleGetFunction(&increment_function, module, kernel.name));
    start();
    table_bytes_at_start = stand_in_device_bytes();
}

static size_t held(void)
{
    return stand_in_device_bytes() - table_bytes_at_start;
}

static void await_held_at_most(size_t bytes)
{
    for (const uint64_t begun = os_now(); held() > bytes; os_sleep(10 * MILLISECOND))
        require(os_now() - begun < 20 * SECOND);
}

static void write_block(struct array *array, uint32_t index, uint32_t value)
{
    array->words[index * BLOCK_WORDS] = array->expected[index] = value;
}

static struct array new_array(uint32_t blocks)
{
    struct array array = {ferry_malloc(blocks * BLOCK), blocks, {0}};
    require(array.words);
    for (uint32_t index = 0; index < blocks; index++)
        write_block(&array, index, 1000 * index);
    return array;
}

static void start_increment(struct array *array)
{
    struct stamp_job job = {array->words, BLOCK_WORDS, array->blocks, 0};
    require(!ferry_plain_begin(&job, sizeof job, 0));
    require(!cuLaunchKernel(increment_function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&job}, NULL));
    require(!ferry_plain_end(NULL));
    for (uint32_t index = 0; index < array->blocks; index++)
        array->expected[index]++;
}

static void start_increment_of_range(struct array *array, uint32_t first, uint32_t count)
{
    struct stamp_job job = {array->words + first * BLOCK_WORDS, BLOCK_WORDS, count, 0};
    const ferry_plain_range range = {job.words, count * BLOCK, FERRY_WRITE, 2};
    require(!ferry_plain_begin_ranges(&range, 1, 0));
    require(!cuLaunchKernel(increment_function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&job}, NULL));
    require(!ferry_plain_end(NULL));
    for (uint32_t index = first; index < first + count; index++)
        array->expected[index]++;
}

/* Returns how many blocks the kernel found in device memory. */
static uint64_t increment(struct array *array)
{
    const uint64_t before = test_driver_count().kernel_device_bytes;
    start_increment(array);
    require(!ferry_sync());
    return (test_driver_count().kernel_device_bytes - before) / (2 * sizeof(uint32_t));
}

static void check(const struct array *array)
{
    for (uint32_t index = 0; index < array->blocks; index++)
        require(array->words[index * BLOCK_WORDS] == array->expected[index]);
}

static uint64_t maps(void)
{
    return test_driver_calls("cuMemMap");
}

/* ---- One thing at a time ---- */

static void a_span_takes_one_chunk_and_one_mapping(void)
{
    begin();
    struct array small = new_array(1);
    increment(&small);
    struct array array = new_array(2 * SPAN + 3);
    const uint64_t before = maps();
    require(increment(&array) == array.blocks);
    /* Each chunk is mapped among the frames, and in the arena. */
    require(maps() - before <= 2 * (2 + 3) + SMALL_CHUNKS_AHEAD);
    await_held_at_most((array.blocks + 1) * BLOCK);
    check(&array);
}

static void slow_down_chunks(const char *symbol)
{
    if (strcmp(symbol, "cuMemCreate") == 0)
        os_sleep(20 * MILLISECOND);
}

/* It runs after Ferry's own handler, as the real driver's teardown does. */
static void require_no_more_chunks(void)
{
    const uint64_t before = test_driver_calls("cuMemCreate");
    os_sleep(200 * MILLISECOND);
    if (test_driver_calls("cuMemCreate") != before)
        _Exit(EXIT_FAILURE);
}

static void no_memory_is_taken_once_the_driver_is_being_torn_down(void)
{
    require(!atexit(require_no_more_chunks));
    begin();
    test_driver_before_calls(slow_down_chunks);
    char *bytes = ferry_malloc(3 * SPAN * BLOCK);
    require(bytes && !ferry_prefetch(bytes, BLOCK, 0, NULL) && !ferry_sync());
    exit(EXIT_SUCCESS);
}

static void what_does_not_fit_is_mapped_in_runs(void)
{
    begin();
    struct array array = new_array(3 * SPAN);
    const uint64_t before = test_driver_count().mapping_changes;
    require(increment(&array) == SPAN);
    /* One chunk twice, two runs, and the extent that is pinned for the copies. */
    require(test_driver_count().mapping_changes - before <= 2 + 2 + 1);
    check(&array);
}

static void early_uploads_of_several_writers_leave_spans_whole(void)
{
    begin();
    struct array array = {ferry_malloc(3 * SPAN * BLOCK), 3 * SPAN, {0}};
    for (uint32_t step = 0; step < SPAN; step++) {
        for (uint32_t span = 3; span-- > 0;)
            write_block(&array, span * SPAN + step, step + span);
        os_sleep(step < 4 ? 100 * MILLISECOND : 0);
    }
    require(increment(&array) == 2 * SPAN);
    ferry_stats stats;
    require(!ferry_get_stats(0, &stats, sizeof stats) && stats.bytes_to_host == 0);
    check(&array);
}

static void host_memory_that_stays_mapped_after_a_free_serves_the_next_allocation(void)
{
    begin();
    for (int round = 0; round < 2; round++) {
        struct array array = new_array(2 * SPAN);
        require(increment(&array) == SPAN);
        check(&array);
        require(!ferry_free(array.words) && !ferry_sync());
    }
}

static void a_block_that_the_cpu_took_returns_to_its_place(void)
{
    begin();
    struct array array = new_array(SPAN);
    increment(&array);
    const struct test_driver_counts before = test_driver_count();
    write_block(&array, 5, 7);
    require(increment(&array) == SPAN);
    require(test_driver_count().bytes_copied - before.bytes_copied == 2 * BLOCK);
    for (uint32_t index = 0; index < SPAN; index++)
        write_block(&array, index, array.words[index * BLOCK_WORDS] + 1);
    require(increment(&array) == SPAN);
    require(test_driver_count().mapping_changes == before.mapping_changes);
    check(&array);
}

static void a_block_that_stays_on_the_host_leaves_its_neighbours_on_the_device(void)
{
    begin();
    struct array array = new_array(SPAN);
    increment(&array);
    require(!ferry_host_acquire(array.words + 5 * BLOCK_WORDS, 1, FERRY_WRITE));
    require(increment(&array) == SPAN - 1 && held() <= SPAN * BLOCK);
    require(!ferry_host_release(array.words + 5 * BLOCK_WORDS, 1));
    require(increment(&array) == SPAN);
    check(&array);
}

static void one_block_of_a_host_run_can_move_to_the_device(void)
{
    begin();
    struct array array = new_array(SPAN);
    require(!ferry_advise(array.words, SPAN * BLOCK, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU));
    require(increment(&array) == 0);
    require(!ferry_advise(array.words + BLOCK_WORDS, BLOCK, FERRY_SET_PREFERRED_LOCATION, 0));
    require(increment(&array) == 1);
    check(&array);
}

static void blocks_that_checked_kernels_scattered_are_usable(void)
{
    begin();
    struct array array = new_array(2 * SPAN);
    for (uint32_t step = 0; step < 3 * SPAN; step++) {
        const uint32_t index = step * 7 % array.blocks;
        require(!ferry_prefetch(array.words + index * BLOCK_WORDS, 1, 0, NULL) && !ferry_sync());
    }
    require(increment(&array) == SPAN && held() == SPAN * BLOCK);
    check(&array);
}

static void small_chunks_give_way_to_a_large_one_and_back(void)
{
    begin();
    for (int round = 0; round < 3; round++) {
        struct array array = new_array(SPAN - round % 2);
        const uint64_t before = maps();
        require(increment(&array) == array.blocks);
        require(maps() - before == (round % 2 ? 2 * array.blocks : 2));
        check(&array);
        require(!ferry_free(array.words) && !ferry_sync());
    }
    await_held_at_most(0);
}

static void frames_that_plain_work_may_reach_leave_when_it_ends(void)
{
    begin();
    struct array array = new_array(2 * SPAN);
    may_end = false;
    start_increment(&array);
    require(!ferry_set_budget(0, 20 * BLOCK));
    os_sleep(50 * MILLISECOND);
    require(held() == 2 * SPAN * BLOCK);
    may_end = true;
    await_held_at_most(20 * BLOCK);
    require(increment(&array) == 20);
    check(&array);
}

static void memory_that_others_took_is_used_once_they_have_freed_it(void)
{
    CUdeviceptr others;
    begin();
    require(!cuMemAlloc(&others, TEST_DRIVER_MEMORY - stand_in_device_bytes() - BLOCK / 2));
    struct array array = new_array(SPAN);
    require(increment(&array) == 0 && increment(&array) == 0);
    require(!cuMemFree(others));
    for (const uint64_t begun = os_now(); increment(&array) < SPAN; os_sleep(100 * MILLISECOND))
        require(os_now() - begun < 20 * SECOND);
    check(&array);
}

/* ---- Launches that must not wait for ever ---- */

static void a_span_that_must_partly_stay_on_the_host_is_broken_up_once(void)
{
    alarm(HANG_SECONDS);
    begin();
    struct array array = new_array(2 * SPAN);
    os_sleep(500 * MILLISECOND); /* for the early uploads */
    require(!ferry_attach(array.words, FERRY_ATTACH_SINGLE, NULL));
    require(!ferry_prefetch(array.words, 6 * BLOCK, 0, NULL) && !ferry_sync());
    start_increment_of_range(&array, 0, 1);
    require(!ferry_sync() && test_driver_count().bytes_copied <= BLOCK * 4 * array.blocks);
    check(&array);
}

static void a_span_does_not_wait_for_a_block_that_a_running_kernel_keeps(void)
{
    alarm(HANG_SECONDS);
    begin();
    struct array other = new_array(1);
    struct array array = new_array(SPAN);
    require(!ferry_host_acquire(array.words + 9 * BLOCK_WORDS, 1, FERRY_WRITE));
    increment(&array);
    require(!ferry_host_release(array.words + 9 * BLOCK_WORDS, 1));
    for (uint32_t index = 0; index < SPAN; index++)
        write_block(&array, index, index);
    may_end = false;
    start_increment_of_range(&other, 0, 1);
    start_increment(&array);
    may_end = true;
    require(!ferry_sync());
    check(&array);
}

static void a_lower_budget_leaves_a_span_whole_while_a_kernel_uses_part_of_it(void)
{
    alarm(HANG_SECONDS);
    begin();
    struct array array = new_array(2 * SPAN);
    increment(&array);
    /* Or the next launch would be warm, and reach everything. */
    new_array(1);
    may_end = false;
    start_increment_of_range(&array, SPAN - 1, 2);
    require(!ferry_set_budget(0, BLOCK * (SPAN + 8)));
    os_sleep(200 * MILLISECOND);
    start_increment(&array);
    may_end = true;
    await_held_at_most(BLOCK * (SPAN + 8));
    require(!ferry_sync());
    check(&array);
}

static void no_chunk_is_cleared_since_that_waits_for_kernels(void)
{
    begin();
    const uint64_t memsets = test_driver_calls("cuMemsetD8Async");
    struct array array = {ferry_calloc(SPAN, BLOCK), SPAN, {0}};
    require(increment(&array) == SPAN && test_driver_calls("cuMemsetD8Async") == memsets);
    check(&array);
}

/* ---- Everything at once ---- */

static uint32_t below(uint32_t end)
{
    return (uint32_t)random() % end;
}

static void resize(struct array *array)
{
    const uint32_t old = array->blocks;
    array->blocks = below(2) ? SPAN + below(2 * SPAN) : 1 + below(SPAN);
    if (array->blocks > old) {
        require(!ferry_free(array->words));
        *array = new_array(array->blocks);
    } else {
        require(ferry_realloc(array->words, array->blocks * BLOCK) == array->words);
    }
}

static void use_part(struct array *array, uint32_t choice)
{
    const uint32_t first = below(array->blocks);
    const uint32_t count = below(2) ? 1 : 1 + below(array->blocks - first);
    uint32_t *words = array->words + first * BLOCK_WORDS;
    if (choice == 0) {
        require(*words == array->expected[first]);
    } else if (choice == 1) {
        require(*words == array->expected[first]);
        write_block(array, first, below(1000));
    } else if (choice == 2) {
        require(!ferry_memset(words, 1, sizeof *words, NULL));
        array->expected[first] = 0x01010101;
    } else if (choice == 3) {
        require(!ferry_prefetch(words, count * BLOCK, below(3) ? 0 : FERRY_CPU, NULL));
    } else {
        require(!ferry_host_acquire(words, 1, FERRY_READ));
        increment(array);
        require(!ferry_host_release(words, 1));
    }
}

/* For a longer run, or another, set CHUNK_STEPS and CHUNK_SEED. */
static void a_random_mix_loses_nothing_and_keeps_to_the_budget(void)
{
    const char *steps = getenv("CHUNK_STEPS");
    const char *seed = getenv("CHUNK_SEED");
    size_t budget = 3 * SPAN * BLOCK;
    srandom(seed ? (unsigned)strtoul(seed, NULL, 10) : 1);
    begin();
    struct array arrays[] = {new_array(SPAN), new_array(3), new_array(2 * SPAN + 5)};
    for (long step = steps ? strtol(steps, NULL, 10) : 150; step > 0; step--) {
        struct array *array = &arrays[below(LENGTH(arrays))];
        const uint32_t choice = below(12);
        /* The other choices need not wait for earlier kernels. */
        require(choice == 3 || choice >= 5 || !ferry_sync());
        if (choice < 5)
            use_part(array, choice);
        else if (choice < 10)
            start_increment(array);
        else if (choice == 10)
            resize(array);
        else
            require(!ferry_set_budget(0, budget = (8 + below(3 * SPAN)) * BLOCK));
        if (choice != 2 && below(2))
            continue;
        require(!ferry_sync());
        await_held_at_most(budget);
    }
    require(!ferry_sync());
    for (size_t index = 0; index < LENGTH(arrays); index++) {
        check(&arrays[index]);
        require(!ferry_free(arrays[index].words));
    }
    await_held_at_most(0);
}

int main(int argc, char **argv)
{
#define WITH_BUDGET(size) .settings = { "FERRY_BUDGET=" size, IN_LARGE_BLOCKS }
    static const struct scenario scenarios[] = {
        {SCENARIO(a_span_takes_one_chunk_and_one_mapping), WITH_BUDGET("96M")},
        {SCENARIO(no_memory_is_taken_once_the_driver_is_being_torn_down), WITH_BUDGET("96M")},
        {SCENARIO(what_does_not_fit_is_mapped_in_runs), WITH_BUDGET("32M")},
        {SCENARIO(early_uploads_of_several_writers_leave_spans_whole),
         .settings = {"FERRY_BUDGET=64M", "FERRY_BLOCK_SIZE=2M"}},
        {SCENARIO(host_memory_that_stays_mapped_after_a_free_serves_the_next_allocation),
         WITH_BUDGET("32M")},
        {SCENARIO(a_block_that_the_cpu_took_returns_to_its_place), WITH_BUDGET("32M")},
        {SCENARIO(a_block_that_stays_on_the_host_leaves_its_neighbours_on_the_device),
         WITH_BUDGET("32M")},
        {SCENARIO(one_block_of_a_host_run_can_move_to_the_device), WITH_BUDGET("32M")},
        {SCENARIO(blocks_that_checked_kernels_scattered_are_usable), WITH_BUDGET("32M")},
        {SCENARIO(small_chunks_give_way_to_a_large_one_and_back), WITH_BUDGET("32M")},
        {SCENARIO(frames_that_plain_work_may_reach_leave_when_it_ends), WITH_BUDGET("64M")},
        {SCENARIO(memory_that_others_took_is_used_once_they_have_freed_it), WITH_BUDGET("32M"),
         .notice = "device memory is short"},
        {SCENARIO(a_span_that_must_partly_stay_on_the_host_is_broken_up_once),
         .settings = {"FERRY_BUDGET=64M", "FERRY_BLOCK_SIZE=2M"}},
        {SCENARIO(a_span_does_not_wait_for_a_block_that_a_running_kernel_keeps),
         WITH_BUDGET("96M")},
        {SCENARIO(a_lower_budget_leaves_a_span_whole_while_a_kernel_uses_part_of_it),
         WITH_BUDGET("64M")},
        {SCENARIO(no_chunk_is_cleared_since_that_waits_for_kernels), WITH_BUDGET("32M")},
        {SCENARIO(a_random_mix_loses_nothing_and_keeps_to_the_budget),
         .settings = {"FERRY_BUDGET=96M", "FERRY_BLOCK_SIZE=2M"}},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
