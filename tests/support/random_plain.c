/*
 * As test_random, for plain work while data streams: launches, loops of them, stored pointers,
 * named ranges, matrix products and copies. TEST_SEED and TEST_OPERATIONS choose the run.
 */
#include "support/random_plain.h"
#include "support/shadow.h"

#include <ferry/plain.h>

#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define MOST_THREADS 3
#define OWN_REGIONS 3
#define REGIONS (OWN_REGIONS + 1)
/* In words. Regions and matrices start at multiples of this, as cuBLAS likes. */
#define ALIGNMENT 64
#define LONGEST_SIDE 384
#define LONGEST_LINE 2816
#define LEAST_REGION ((size_t)LONGEST_SIDE * LONGEST_SIDE)
#define WATCHDOG_SECONDS 120

static uint64_t seed = 1;
static uint64_t operations;
static size_t budget_words;
/* Then a kernel writes only where its arguments point. */
static bool arguments_are_trusted;
/* Then it reads only there too. */
static bool may_shelve;

struct worker {
    size_t index, threads;
    uint64_t random, step;
    struct queue *queue;
    struct region regions[REGIONS]; /* the last is a slice of an allocation that all share */
    uint32_t **stored;
};

static void check(const struct worker *worker, bool holds, const char *what)
{
    if (holds)
        return;
    (void)fprintf(stderr, "seed %llu: thread %zu went wrong at operation %llu: %s (%s)\n",
                  (unsigned long long)seed, worker->index, (unsigned long long)worker->step, what,
                  ferry_last_error());
    _exit(EXIT_FAILURE);
}

#define expect(worker, condition) check(worker, condition, #condition)

/* ---- Choosing ---- */

static size_t pick(struct worker *worker, size_t limit)
{
    return below(&worker->random, limit);
}

static struct region *pick_region(struct worker *worker)
{
    return &worker->regions[pick(worker, REGIONS)];
}

static struct piece pick_piece(struct worker *worker)
{
    const size_t most = pick(worker, 4) ? budget_words / 4 : 64;
    return random_piece(&worker->random, pick_region(worker), most);
}

/* ---- The CPU ---- */

static void wait_for_queue(struct worker *worker)
{
    expect(worker, queue_wait(worker->queue));
    for (size_t index = 0; index < REGIONS; index++)
        worker->regions[index].in_flight = false;
}

static struct piece for_cpu(struct worker *worker, struct piece piece)
{
    if (piece.region->in_flight)
        wait_for_queue(worker);
    return piece;
}

static struct piece for_device(struct piece piece)
{
    piece.region->in_flight = true;
    return piece;
}

static void fill_shadow(struct worker *worker, struct piece piece)
{
    const uint32_t first = (uint32_t)pick(worker, UINT32_MAX);
    for (size_t index = 0; index < piece.count; index++)
        piece.shadow[index] = (first + (uint32_t)index) * 0x85ebca6bU;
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
    expect(worker, matches_shadow(piece.words, piece));
}

/* ---- Kernels ---- */

struct manner {
    bool stores_target, stores_source; /* in memory, where the arguments do not show it */
    bool names_ranges;
    uint32_t passes;
};

static struct manner pick_manner(struct worker *worker)
{
    const size_t stored = pick(worker, 5);
    return (struct manner){stored == 0 && !arguments_are_trusted, stored == 1 && !may_shelve,
                           pick(worker, 2), pick(worker, 3) ? 4 : 1};
}

static void mix(struct worker *worker, struct piece to, struct piece from, struct manner manner)
{
    const size_t count = MIN(to.count, from.count);
    from = from.region == to.region ? to : from;
    const struct mixing job = {manner.stores_target ? NULL : to.words,
                               manner.stores_source ? NULL : from.words,
                               worker->stored,
                               count,
                               (uint32_t)pick(worker, UINT32_MAX),
                               manner.passes};
    if (!job.to || !job.from)
        expect(worker, queue_copy(worker->queue, (void *)worker->stored,
                                  job.to ? &from.words : &to.words, sizeof to.words));

    const ferry_plain_range ranges[] = {
        {for_device(to).words, count * WORD, FERRY_WRITE, manner.passes},
        {for_device(from).words, count * WORD, FERRY_READ, manner.passes},
        {worker->stored, sizeof *worker->stored, FERRY_READ, 1}};
    if (manner.names_ranges)
        expect(worker, ferry_plain_begin_ranges(ranges, 3, 0) == 0);
    expect(worker, queue_mix(worker->queue, job));
    if (manner.names_ranges)
        expect(worker, ferry_plain_end(queue_stream(worker->queue)) == 0);
    for (size_t index = 0; index < count; index++)
        to.shadow[index] = to.shadow[index] * 5 + job.seed + job.passes * from.shadow[index];
}

static void launch(struct worker *worker)
{
    const struct piece to = pick_piece(worker);
    const struct piece from = pick_piece(worker);
    mix(worker, to, from, pick_manner(worker));
}

/* Through the stages of a region, a few times. That is what makes the policy trade frames. */
static void loop(struct worker *worker)
{
    struct region *region = pick_region(worker);
    const struct piece other = pick_piece(worker);
    const struct manner manner = pick_manner(worker);
    const bool writes = pick(worker, 2);
    const size_t stages = 2 + pick(worker, 3);
    const size_t count = region->count / stages;
    for (size_t turn = 0; turn < 3 * stages; turn++) {
        const struct piece stage = piece_of(region, turn % stages * count, count);
        mix(worker, writes ? stage : other, stage, manner);
    }
}

/* ---- Library calls and copies ---- */

/* Half are at the region's start, so that the same matrix comes again after it has changed. */
static struct piece pick_matrix(struct worker *worker, size_t region_index, int count)
{
    struct region *region = &worker->regions[region_index % REGIONS];
    const size_t places = pick(worker, 2) ? (region->count - (size_t)count) / ALIGNMENT : 0;
    return for_device(piece_of(region, pick(worker, places + 1) * ALIGNMENT, (size_t)count));
}

static void multiply(struct worker *worker)
{
    const int m = pick(worker, 4) ? LONGEST_SIDE : 16;
    const int n = pick(worker, 4) ? LONGEST_SIDE : 16;
    const size_t first = pick(worker, REGIONS);
    const size_t second = (first + pick(worker, 2)) % REGIONS;
    /* Now and then an input covers whole blocks, as weights do. */
    const size_t room = MIN(worker->regions[first].count / m, worker->regions[second].count / n);
    const int k =
        pick(worker, 4) ? ALIGNMENT : (int)MIN(room / ALIGNMENT * ALIGNMENT, LONGEST_LINE);
    const struct piece a = pick_matrix(worker, first, m * k);
    const struct piece b = pick_matrix(worker, second, n * k);
    const struct piece c = pick_matrix(worker, first + 2 + pick(worker, 2), m * n);
    expect(worker,
           queue_multiply(worker->queue, (struct multiplying){a.words, b.words, c.words, m, n, k}));
    predict_product((struct multiplying){a.shadow, b.shadow, c.shadow, m, n, k});
}

static void set_bytes(struct worker *worker)
{
    const struct piece piece = for_device(pick_piece(worker));
    const uint8_t byte = (uint8_t)pick(worker, 256);
    expect(worker, queue_fill(worker->queue, piece.words, byte, piece.size));
    memset(piece.shadow, byte, piece.size);
}

static void copy_bytes(struct worker *worker)
{
    const struct piece to = for_device(pick_piece(worker));
    const struct piece from = for_device(pick_piece(worker));
    if (to.region == from.region)
        return;
    expect(worker, queue_copy(worker->queue, to.words, from.words, MIN(to.size, from.size)));
    memcpy(to.shadow, from.shadow, MIN(to.size, from.size));
}

static void copy_in(struct worker *worker, struct piece piece)
{
    fill_shadow(worker, for_device(piece));
    expect(worker, queue_copy(worker->queue, piece.words, piece.shadow, piece.size));
}

static void copy_with_host(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    if (pick(worker, 2)) {
        copy_in(worker, piece);
        return;
    }
    uint32_t *copy = malloc(piece.size);
    expect(worker, copy && queue_copy(worker->queue, copy, piece.words, piece.size));
    wait_for_queue(worker);
    expect(worker, matches_shadow(copy, piece));
    free(copy);
}

/* ---- Hints and allocation ---- */

static void prefetch(struct worker *worker)
{
    const struct piece piece = pick_piece(worker);
    expect(worker,
           ferry_prefetch(piece.words, piece.size, pick(worker, 2) ? 0 : FERRY_CPU, NULL) == 0);
}

static struct region new_region(const struct worker *worker, size_t count)
{
    const struct region region = {ferry_aligned_alloc(ALIGNMENT * WORD, count * WORD),
                                  malloc(count * WORD), count, false};
    expect(worker, region.words && region.shadow);
    return region;
}

static void create_region(struct worker *worker, struct region *region)
{
    *region = new_region(worker, LEAST_REGION + pick(worker, budget_words / worker->threads));
    (pick(worker, 2) ? fill_on_cpu : copy_in)(worker, whole(region));
}

static void destroy_region(const struct worker *worker, const struct region *region)
{
    expect(worker, ferry_free(region->words) == 0);
    free(region->shadow);
}

/* With no wait first, so kernels may still be using what is freed. */
static void replace_region(struct worker *worker)
{
    struct region *region = &worker->regions[pick(worker, OWN_REGIONS)];
    destroy_region(worker, region);
    create_region(worker, region);
}

/* ---- Running ---- */

static void *work(void *argument)
{
    /* Those that stand here twice are twice as likely. */
    static void (*const choices[])(struct worker * worker) = {
        launch,    launch,     launch,         launch,   loop,          loop,
        multiply,  multiply,   multiply,       cpu_read, cpu_read,      cpu_write,
        set_bytes, copy_bytes, copy_with_host, prefetch, replace_region};
    struct worker *worker = argument;
    worker->queue = queue_create();
    worker->stored = (uint32_t **)ferry_malloc(sizeof *worker->stored);
    expect(worker, worker->queue && worker->stored);
    fill_on_cpu(worker, whole(&worker->regions[OWN_REGIONS]));
    for (size_t index = 0; index < OWN_REGIONS; index++)
        create_region(worker, &worker->regions[index]);

    for (; worker->step < operations; worker->step++) {
        alarm(WATCHDOG_SECONDS);
        choices[pick(worker, sizeof choices / sizeof *choices)](worker);
    }

    wait_for_queue(worker);
    for (struct region *region = worker->regions; region < worker->regions + REGIONS; region++)
        expect(worker, matches_shadow(region->words, whole(region)));
    for (size_t index = 0; index < OWN_REGIONS; index++)
        destroy_region(worker, &worker->regions[index]);
    return NULL;
}

void random_plain_run(size_t threads, uint64_t usual_operations)
{
    struct worker workers[MOST_THREADS] = {0};
    pthread_t ids[MOST_THREADS];
    ferry_device_info device;
    operations = usual_operations;
    expect(workers, threads >= 1 && threads <= MOST_THREADS);
    expect(workers, read_number(getenv("TEST_SEED"), &seed));
    expect(workers, read_number(getenv("TEST_OPERATIONS"), &operations));
    /* With smaller blocks, plain work would use no frames. */
    expect(workers, ferry_configure("block_size", "2M") == 0);
    expect(workers, ferry_get_device_info(0, &device, sizeof device) == 0);
    budget_words = device.budget / WORD;
    arguments_are_trusted = getenv("FERRY_TRUST_ARGUMENTS");
    may_shelve =
        arguments_are_trusted && (getenv("FERRY_PIN_LIMIT") || getenv("FERRY_HOST_BUDGET") ||
                                  getenv("TEST_DRIVER_MOST_PINNED"));

    /* Neighbouring slices meet inside a block. */
    const size_t slice = (budget_words / threads / ALIGNMENT + 1) * ALIGNMENT;
    const struct region shared = new_region(workers, threads * slice);
    for (size_t index = 0; index < threads; index++) {
        workers[index] = (struct worker){index, threads, .random = seed * MOST_THREADS + index};
        workers[index].regions[OWN_REGIONS] = (struct region){
            shared.words + index * slice, shared.shadow + index * slice, slice, false};
        expect(workers, pthread_create(&ids[index], NULL, work, &workers[index]) == 0);
    }
    for (size_t index = 0; index < threads; index++)
        pthread_join(ids[index], NULL);
    destroy_region(workers, &shared);

    /* A run in which nothing had to make room has not tested streaming. */
    ferry_stats stats;
    expect(workers, ferry_get_stats(0, &stats, sizeof stats) == 0 && stats.evictions > 0);
    printf("seed %llu, %llu operations for each thread, %llu evictions\n", (unsigned long long)seed,
           (unsigned long long)operations, (unsigned long long)stats.evictions);
}
