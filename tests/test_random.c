/*
 * Threads, each with a stream, do random things to managed memory and the same to a shadow copy.
 * A thread owns a few allocations, and one slice of each allocation that they all share, so its
 * CPU accesses recall blocks from under the others' kernels.
 *
 *     test_random [SEED [OPERATIONS]]      or TEST_SEED and TEST_OPERATIONS
 *
 * The seed fixes what each thread does, though not how the threads interleave.
 */
#include "backend/emulated.h"
#include "support/fixture.h"
#include "support/kernels.h"
#include "support/shadow.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORKERS 3
#define OWN_REGIONS 4
#define SHARED_REGIONS 3
#define PENDING_SUMS 8
/* Longer ranges are left to spans, because an emulated look-up is slow. */
#define MAX_ELEMENTS 20000

static uint64_t seed = 1;
static uint64_t operations = 250;

struct scenario {
    const char *name;
    size_t frames, block_size;
    size_t largest_blocks; /* of one allocation */
    size_t workers;
    bool stalls;
    const char *settings[8]; /* names and values */
};

static const struct scenario scenarios[] = {
    {"eight_frames", 8, 64 * KIB, 10, 3, false, {NULL}},
    {"one_thread", 8, 64 * KIB, 10, 1, false, {NULL}},
    {"lru_and_tree",
     12,
     64 * KIB,
     10,
     3,
     false,
     {"evict", "lru", "prefetch", "tree", "place", "always"}},
    {"on_demand",
     16,
     128 * KIB,
     6,
     2,
     false,
     {"evict", "lru", "prefetch", "none", "early_upload", "off"}},
    {"nearly_fits", 48, 64 * KIB, 10, 3, false, {"place", "always"}},
    {"all_fits", 512, 64 * KIB, 10, 3, false, {NULL}},
    {"largest_blocks", 8, 2 * MIB, 2, 2, false, {"prefetch", "tree"}},
    {"stalled_copies", 8, 64 * KIB, 10, 3, true, {NULL}},
    {"stalled_and_fits",
     512,
     64 * KIB,
     10,
     3,
     true,
     {"evict", "lru", "prefetch", "tree", "place", "always"}},
    {"never_duplicated", 12, 64 * KIB, 10, 3, false, {"duplicate", "off", "read_ahead", "off"}},
    {"spilled", 8, 64 * KIB, 5, 3, false, {"host_budget", "2M"}},
    {"spilled_and_fits", 512, 64 * KIB, 5, 3, false, {"host_budget", "2M"}},
    {"spilled_and_stalled", 8, 64 * KIB, 5, 3, true, {"host_budget", "2M"}},
};

struct run {
    const struct scenario *scenario;
    struct region shared[SHARED_REGIONS];
    atomic_size_t working;
};

struct worker {
    const struct scenario *scenario;
    size_t index;
    uint64_t random, step;
    ferry_stream *stream;
    int file;
    struct region regions[OWN_REGIONS + SHARED_REGIONS];
    uint64_t *sums;
    uint64_t expected_sums[PENDING_SUMS];
    size_t pending_sums;
};

/* ---- Choosing ---- */

static size_t pick(struct worker *worker, size_t limit)
{
    return below(&worker->random, limit);
}

static uint32_t pick_word(struct worker *worker)
{
    return (uint32_t)pick(worker, UINT32_MAX);
}

static struct piece pick_piece_up_to(struct worker *worker, size_t most)
{
    struct region *region = &worker->regions[pick(worker, LENGTH(worker->regions))];
    return random_piece(&worker->random, region, most);
}

static struct piece pick_piece(struct worker *worker)
{
    return pick_piece_up_to(worker, pick(worker, 4) ? SIZE_MAX : 64);
}

static size_t pick_count(struct worker *worker)
{
    const size_t block_words = worker->scenario->block_size / WORD;
    const size_t limits[] = {64, block_words / 3, worker->scenario->largest_blocks * block_words,
                             worker->scenario->largest_blocks * block_words};
    return 1 + pick(worker, limits[pick(worker, LENGTH(limits))]);
}

static int pick_location(struct worker *worker)
{
    return pick(worker, 3) ? 0 : FERRY_CPU;
}

/* ---- Checking ---- */

static void name_the_failure(const struct worker *worker)
{
    (void)fprintf(stderr, "%s, seed %llu: thread %zu went wrong at operation %llu\n",
                  worker->scenario->name, (unsigned long long)seed, worker->index,
                  (unsigned long long)worker->step);
}

#define expect(worker, condition)                                                                  \
    ((condition) ? (void)0                                                                         \
                 : (name_the_failure(worker), harness_die(__FILE__, __LINE__, #condition)))

static void compare(const struct worker *worker, const uint32_t *found, struct piece piece)
{
    expect(worker, matches_shadow(found, piece));
}

static void sync_stream(struct worker *worker)
{
    expect(worker, ferry_stream_sync(worker->stream) == 0);
    for (size_t index = 0; index < LENGTH(worker->regions); index++)
        worker->regions[index].in_flight = false;
    while (worker->pending_sums) {
        const size_t sum = --worker->pending_sums;
        expect(worker, worker->sums[sum] == worker->expected_sums[sum]);
        worker->sums[sum] = 0;
    }
}

static struct piece for_cpu(struct worker *worker, struct piece piece)
{
    if (piece.region->in_flight)
        sync_stream(worker);
    return piece;
}

static void check_invariants(struct worker *worker)
{
    const char *broken = broken_invariant();
    if (broken)
        (void)fprintf(stderr, "%s\n", broken);
    expect(worker, !broken);
}

/* ---- The CPU ---- */

static uint32_t fill_shadow(struct worker *worker, struct piece piece)
{
    const uint32_t pattern = pick_word(worker);
    for (size_t index = 0; index < piece.count; index++)
        piece.shadow[index] = pattern_word(pattern, index);
    return pattern;
}

static void fill_on_cpu(struct worker *worker, struct piece piece)
{
    fill_shadow(worker, for_cpu(worker, piece));
    memcpy(piece.words, piece.shadow, piece.size);
}

static void cpu_write(struct worker *worker)
{
    fill_on_cpu(worker, pick_piece(worker));
}

static void cpu_read(struct worker *worker)
{
    const struct piece piece = for_cpu(worker, pick_piece(worker));
    compare(worker, piece.words, piece);
}

static void system_calls(struct worker *worker)
{
    const struct piece piece = for_cpu(worker, pick_piece(worker));
    const bool into_memory = pick(worker, 2);
    const ssize_t size = (ssize_t)piece.size;
    expect(worker, ferry_host_acquire(piece.words, piece.size,
                                      into_memory ? FERRY_WRITE : FERRY_READ) == 0);
    if (into_memory) {
        fill_shadow(worker, piece);
        expect(worker, pwrite(worker->file, piece.shadow, piece.size, 0) == size);
        expect(worker, pread(worker->file, piece.words, piece.size, 0) == size);
    } else {
        uint32_t *sent = malloc(piece.size);
        expect(worker, pwrite(worker->file, piece.words, piece.size, 0) == size);
        expect(worker, sent && pread(worker->file, sent, piece.size, 0) == size);
        compare(worker, sent, piece);
        free(sent);
    }
    expect(worker, ferry_host_release(piece.words, piece.size) == 0);
}

/* ---- Kernels ---- */

static void launch(struct worker *worker, const ferry_kernel *kernel, struct piece piece,
                   uint32_t pattern, uint64_t *checksum)
{
    const struct words_args args = {piece.words, piece.count, pattern, checksum, 0};
    const size_t threads = pick(worker, 4) ? piece.count : 1 + pick(worker, 3);
    piece.region->in_flight = true;
    expect(worker, ferry_launch(kernel, threads, &args, worker->stream) == 0);
}

static void fill_anywhere(struct worker *worker, struct piece piece)
{
    if (pick(worker, 2))
        fill_on_cpu(worker, piece);
    else
        launch(worker, &fill_by_span, piece, fill_shadow(worker, piece), NULL);
}

static void update(struct worker *worker, struct piece piece)
{
    const uint32_t pattern = pick_word(worker);
    const bool by_element = pick(worker, 2) && piece.count <= MAX_ELEMENTS;
    launch(worker, by_element ? &update_by_element : &update_by_span, piece, pattern, NULL);
    for (size_t index = 0; index < piece.count; index++)
        piece.shadow[index] = updated_word(piece.shadow[index], pattern);
}

static void kernel_update(struct worker *worker)
{
    update(worker, pick_piece_up_to(worker, pick(worker, 3) ? SIZE_MAX : MAX_ELEMENTS));
}

static void kernel_update_under_hold(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    expect(worker, ferry_host_acquire(piece.words, piece.size, FERRY_READ) == 0);
    update(worker, piece);
    if (pick(worker, 2))
        sync_stream(worker);
    expect(worker, ferry_host_release(piece.words, piece.size) == 0);
}

static void kernel_sum(struct worker *worker)
{
    if (worker->pending_sums == PENDING_SUMS)
        sync_stream(worker);
    const bool by_element = pick(worker, 3) == 0;
    const struct piece piece = pick_piece_up_to(worker, by_element ? MAX_ELEMENTS : SIZE_MAX);
    const size_t sum = worker->pending_sums++;
    /* The CPU may read beside a kernel that only reads. */
    const bool was_in_flight = piece.region->in_flight;
    launch(worker, by_element ? &sum_by_element : &sum_by_span, piece, 0, &worker->sums[sum]);
    if (!was_in_flight && pick(worker, 2))
        compare(worker, piece.words, piece);

    worker->expected_sums[sum] = 0;
    for (size_t index = 0; index < piece.count; index++)
        worker->expected_sums[sum] += checksum_term(piece.shadow[index], index);
}

static void kernel_scatter(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    const uint32_t pattern = pick_word(worker);
    launch(worker, &scatter_atomically, piece, pattern, NULL);
    for (size_t add = 0; add < SCATTERED_ADDS; add++)
        piece.shadow[scatter_target(pattern, add, piece.count)] += pattern;
}

/* ---- Memset and memcpy ---- */

static void set_bytes(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    const size_t skipped = pick(worker, 3);
    const size_t size = piece.size - skipped - pick(worker, 2);
    const int byte = (int)pick(worker, 256);
    piece.region->in_flight = true;
    expect(worker, ferry_memset((char *)piece.words + skipped, byte, size, worker->stream) == 0);
    memset((char *)piece.shadow + skipped, byte, size);
}

static void copy_bytes(struct worker *worker)
{
    const struct piece to = pick_piece(worker);
    const struct piece from = pick_piece(worker);
    if (to.region == from.region)
        return;
    const size_t skipped = pick(worker, 2) ? 0 : pick(worker, WORD);
    const size_t size = MIN(to.size, from.size) - skipped;
    to.region->in_flight = from.region->in_flight = true;
    expect(worker, ferry_memcpy((char *)to.words + skipped, from.words, size, worker->stream) == 0);
    memcpy((char *)to.shadow + skipped, from.shadow, size);
}

static void copy_with_host(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    if (pick(worker, 2)) {
        fill_shadow(worker, piece);
        expect(worker, ferry_memcpy(piece.words, piece.shadow, piece.size, worker->stream) == 0);
        return;
    }
    uint32_t *copy = malloc(piece.size);
    expect(worker, copy && ferry_memcpy(copy, piece.words, piece.size, worker->stream) == 0);
    compare(worker, copy, piece);
    free(copy);
}

/* ---- Hints ---- */

static void prefetch(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    expect(worker,
           ferry_prefetch(piece.words, piece.size, pick_location(worker), worker->stream) == 0);
}

static void advise(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    const ferry_advice advice = (ferry_advice)(1 + pick(worker, FERRY_UNSET_ACCESSED_BY));
    expect(worker, ferry_advise(piece.words, piece.size, advice, pick_location(worker)) == 0);
}

static void attach(struct worker *worker)
{
    const void *ptr = worker->regions[pick(worker, OWN_REGIONS)].words;
    const ferry_attachment attachment = (ferry_attachment)(1 << pick(worker, 3));
    ferry_range_info info;
    expect(worker, ferry_attach(ptr, attachment, worker->stream) == 0);
    expect(worker, ferry_query(ptr, 1, &info, sizeof info) == 0 && info.attachment == attachment);
}

static void discard_and_refill(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    piece.region->in_flight = true;
    expect(worker, ferry_discard(piece.words, piece.size, worker->stream) == 0);
    fill_anywhere(worker, piece);
}

/* ---- Allocation ---- */

static void create_region(struct worker *worker, struct region *region)
{
    const size_t count = pick_count(worker);
    const bool zeroed = pick(worker, 3) == 0;
    *region =
        (struct region){.words = zeroed ? ferry_calloc(count, WORD) : ferry_malloc(count * WORD),
                        .shadow = calloc(count, WORD),
                        .count = count};
    expect(worker, region->words && region->shadow);
    if (!zeroed)
        fill_anywhere(worker, whole(region));
}

static void destroy_region(struct worker *worker, struct region *region)
{
    expect(worker, ferry_free(region->words) == 0);
    free(region->shadow);
}

/* With no sync first, so kernels may still be using what is freed. */
static void replace_region(struct worker *worker)
{
    struct region *region = &worker->regions[pick(worker, OWN_REGIONS)];
    destroy_region(worker, region);
    create_region(worker, region);
}

static void resize_region(struct worker *worker)
{
    struct region *region = &worker->regions[pick(worker, OWN_REGIONS)];
    const size_t old_count = region->count;
    region->count = pick_count(worker);
    region->words = ferry_realloc(region->words, region->count * WORD);
    region->shadow = reallocarray(region->shadow, region->count, WORD);
    expect(worker, region->words && region->shadow);
    if (region->count > old_count)
        fill_anywhere(worker, piece_of(region, old_count, region->count - old_count));
}

static void replace_stream(struct worker *worker)
{
    /* Destroying any other stream waits for it. */
    if (!worker->stream)
        sync_stream(worker);
    expect(worker, ferry_stream_destroy(worker->stream) == 0);
    expect(worker, ferry_stream_create(0, &worker->stream) == 0);
}

/* ---- Running ---- */

static void operate(struct worker *worker)
{
    static const struct {
        void (*run)(struct worker *worker);
        size_t weight;
    } mix[] = {
        {cpu_read, 12},      {cpu_write, 10},       {system_calls, 3},
        {kernel_update, 20}, {kernel_sum, 12},      {kernel_update_under_hold, 2},
        {kernel_scatter, 5}, {set_bytes, 4},        {copy_bytes, 5},
        {copy_with_host, 2}, {prefetch, 7},         {advise, 5},
        {attach, 1},         {replace_region, 4},   {discard_and_refill, 4},
        {resize_region, 2},  {check_invariants, 2}, {replace_stream, 1},
        {sync_stream, 2},
    };
    size_t total = 0;
    for (size_t index = 0; index < LENGTH(mix); index++)
        total += mix[index].weight;
    size_t chosen = 0;
    for (size_t left = pick(worker, total); left >= mix[chosen].weight; chosen++)
        left -= mix[chosen].weight;
    mix[chosen].run(worker);
}

static void work(struct worker *worker, const struct run *run)
{
    worker->file = memfd_create("scratch", MFD_CLOEXEC);
    worker->sums = ferry_calloc(PENDING_SUMS, sizeof *worker->sums);
    expect(worker, worker->file >= 0 && worker->sums);
    /* The first thread keeps the default stream, until it replaces it. */
    if (worker->index)
        expect(worker, ferry_stream_create(0, &worker->stream) == 0);

    for (size_t index = 0; index < SHARED_REGIONS; index++) {
        const struct region *shared = &run->shared[index];
        const size_t count = shared->count / WORKERS;
        worker->regions[OWN_REGIONS + index] =
            (struct region){shared->words + worker->index * count,
                            shared->shadow + worker->index * count, count, false};
    }
    for (size_t index = 0; index < OWN_REGIONS; index++)
        create_region(worker, &worker->regions[index]);

    for (; worker->step < operations; worker->step++) {
        operate(worker);
        harness_feed_watchdog();
    }

    sync_stream(worker);
    for (size_t index = 0; index < LENGTH(worker->regions); index++)
        compare(worker, worker->regions[index].words, whole(&worker->regions[index]));
    for (size_t index = 0; index < OWN_REGIONS; index++)
        destroy_region(worker, &worker->regions[index]);
    expect(worker, ferry_free(worker->sums) == 0 && ferry_stream_destroy(worker->stream) == 0);
    close(worker->file);
}

/* Now and then a stall outlasts the warps' patience, so that they go remote unasked. */
static void stall_at_random(const struct run *run, uint64_t random)
{
    while (run->working) {
        emulated_stall_copies(true);
        sleep_ns(below(&random, 200) ? below(&random, 3 * MILLISECOND) : 450 * MILLISECOND);
        emulated_stall_copies(false);
        sleep_ns(below(&random, 4 * MILLISECOND));
    }
}

static void play_role(size_t index, void *context)
{
    struct run *run = context;
    const size_t role = (size_t)(run->scenario - scenarios) * (WORKERS + 1) + index;
    const uint64_t random = seed << 32 | pattern_word((uint32_t)seed, role);
    if (index == run->scenario->workers) {
        stall_at_random(run, random);
        return;
    }
    work(&(struct worker){.scenario = run->scenario, .index = index, .random = random}, run);
    run->working--;
}

static void run_scenario(void **state)
{
    const struct scenario *scenario = *state;
    if (scenario->stalls)
        skip_unless_emulated();
    for (const char *const *setting = scenario->settings; *setting; setting += 2)
        assert_ok(ferry_configure(setting[0], setting[1]));
    start_runtime(scenario->frames, scenario->block_size);

    /* A small object, one whole block, and many blocks. */
    const size_t sizes[SHARED_REGIONS] = {1000, scenario->block_size,
                                          (scenario->largest_blocks + 1) * scenario->block_size};
    struct run run = {.scenario = scenario, .working = scenario->workers};
    for (size_t index = 0; index < SHARED_REGIONS; index++)
        run.shared[index] = (struct region){memset(managed(sizes[index]), 0, sizes[index]),
                                            calloc(1, sizes[index]), sizes[index] / WORD, false};

    run_threads(scenario->workers + scenario->stalls, play_role, &run);
    for (size_t index = 0; index < SHARED_REGIONS; index++) {
        assert_memory_equal(run.shared[index].words, run.shared[index].shadow, sizes[index]);
        free(run.shared[index].shadow);
    }
}

int main(int argc, char **argv)
{
    if (argc > 3 || !read_number(argc > 1 ? argv[1] : getenv("TEST_SEED"), &seed) ||
        !read_number(argc > 2 ? argv[2] : getenv("TEST_OPERATIONS"), &operations)) {
        (void)fprintf(stderr, "usage: %s [SEED [OPERATIONS]]\n", argv[0]);
        return EXIT_FAILURE;
    }
    (void)fprintf(stderr, "seed %llu, %llu operations for each thread\n", (unsigned long long)seed,
                  (unsigned long long)operations);

    struct CMUnitTest tests[LENGTH(scenarios)];
    for (size_t index = 0; index < LENGTH(scenarios); index++)
        tests[index] = (struct CMUnitTest){scenarios[index].name, run_scenario, NULL,
                                           fixture_teardown, (void *)&scenarios[index]};
    return RUN_RUNTIME_TESTS(tests);
}
