#include "limits/tour.h"

#include "api/api.h"
#include "limits/stand_in.h"
#include "support/harness.h"

#include <ferry/plain.h>

#include <signal.h>
#include <stdio.h>
#include <string.h>

/* One failure can be reported twice: by the call that met it, and by the next sync. */
#define TRIES 3
#define PATIENCE_NS (20 * MILLISECOND)
#define ARRAY_BLOCKS 5
#define SAMPLES (4 * ARRAY_BLOCKS)

/* Only evenly spaced words are written and checked, so that large blocks cost little more. */
static struct array {
    uint32_t *words;
    size_t size;
    volatile bool is_known; /* not so after a write that failed, or that a signal ended */
    bool awaits_sync;       /* a checked launch has written it since the last sync */
    uint32_t expected[SAMPLES];
} first, second, small, ballast;

static struct tour tour;
static size_t block_bytes;
static ferry_stream *stream;
static sigjmp_buf on_bus_error;

static size_t stride_of(const struct array *array)
{
    return array->size / sizeof(uint32_t) / SAMPLES;
}

static int expect(struct array *array, int error, uint32_t value, uint32_t step)
{
    array->is_known = !error;
    for (uint32_t sample = 0; sample < SAMPLES; sample++)
        array->expected[sample] = value + sample * step;
    return error;
}

/* ---- Steps. Each may be taken again after it has failed. ---- */

static int configure(const char *name, size_t size)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%zu", size);
    return ferry_configure(name, text);
}

static int start(void)
{
    int error = configure("budget", TOUR_FRAMES * block_bytes);
    if (!error)
        error = configure("block_size", block_bytes);
    struct runtime *runtime;
    if (error || (error = api_runtime(&runtime)))
        return error;
    /* After a failed move, kernels wait this long before they use host memory. */
    runtime->table.view.patience = PATIENCE_NS >> FERRY_CLOCK_SHIFT;
    return 0;
}

static int allocate(struct array *array, size_t size)
{
    *array = (struct array){.words = ferry_calloc(1, size), .size = size, .is_known = true};
    return array->words ? 0 : -errno;
}

static int write_on_cpu(struct array *array, uint32_t seed)
{
    array->is_known = false;
    for (uint32_t sample = 0; sample < SAMPLES; sample++)
        ((volatile uint32_t *)array->words)[sample * stride_of(array)] = seed + sample;
    return expect(array, 0, seed, 1);
}

static int check(const struct array *array)
{
    for (uint32_t sample = 0; array->is_known && sample < SAMPLES; sample++) {
        const uint32_t found = array->words[sample * stride_of(array)];
        if (found != array->expected[sample])
            printf("sample %u is %#x, not %#x\n", sample, found, array->expected[sample]);
        require(found == array->expected[sample]);
    }
    return 0;
}

static int fill(struct array *array, uint8_t byte)
{
    const int error = ferry_memset(array->words, byte, array->size, stream);
    array->awaits_sync = true;
    return expect(array, error, byte * 0x01010101U, 0);
}

static int copy(struct array *to, const struct array *from)
{
    const int error = ferry_memcpy(to->words, from->words, to->size, stream);
    to->is_known = from->is_known && !error;
    to->awaits_sync = true;
    memcpy(to->expected, from->expected, sizeof to->expected);
    return error;
}

/* What launches wrote is suspect if one of them lost a block, but after no other error. */
static int note_sync(int error)
{
    const bool lost = error == -EIO && strstr(ferry_last_error(), "a kernel could not reach");
    struct array *const arrays[] = {&first, &second, &small};
    for (size_t index = 0; index < LENGTH(arrays); index++) {
        if (lost && arrays[index]->awaits_sync)
            arrays[index]->is_known = false;
        if (!error)
            arrays[index]->awaits_sync = false;
    }
    return error;
}

static int hold_and_check(const struct array *array)
{
    const int error = ferry_host_acquire(array->words, array->size, FERRY_READ);
    if (error)
        return error;
    check(array);
    return ferry_host_release(array->words, array->size);
}

static int write_by_plain_launch(struct array *array, uint32_t seed)
{
    const struct stamp_job job = {array->words, stride_of(array), SAMPLES, seed};
    int error = ferry_plain_begin(&job, sizeof job, 0);
    if (error == -ENOTSUP)
        (void)snprintf(tour.plain_refusal, sizeof tour.plain_refusal, "%s", ferry_last_error());
    if (error)
        return error == -ENOTSUP ? 0 : error;
    if (stand_in_is_in_use())
        error = stand_in_stamp(job);
    else
        write_on_cpu(array, seed);
    const int end_error = ferry_plain_end(NULL);
    return expect(array, error ? error : end_error, seed, 1);
}

static int discard(struct array *array)
{
    array->is_known = false;
    return ferry_discard(array->words, array->size, stream);
}

/* ---- The tour ---- */

static void leave_step(int number)
{
    siglongjmp(on_bus_error, number);
}

static int note_bus_error(void)
{
    /* In case the CPU was playing a plain kernel. */
    (void)ferry_plain_end(NULL);
    if (!tour.bus_errors++)
        puts("caught SIGBUS");
    return error_set(EFAULT, "SIGBUS");
}

/* Counts the result of a try, and returns whether to make another. */
static bool must_retry(int error, unsigned tries)
{
    harness_feed_watchdog();
    require(error <= 0 && (!error || *ferry_last_error()));
    if (error && !tour.errors)
        printf("first error: %s\n", ferry_last_error());
    tour.errors += error != 0;
    tour.abandoned += error && tries == TRIES;
    return error && tries < TRIES;
}

/* Static, so that they outlast a jump. */
static unsigned tries;
static int result;

#define STEP(call)                                                                                 \
    tries = 0;                                                                                     \
    do {                                                                                           \
        error_set(0, "%s", "");                                                                    \
        if (sigsetjmp(on_bus_error, true))                                                         \
            result = note_bus_error();                                                             \
        else                                                                                       \
            result = (call);                                                                       \
    } while (must_retry(result, ++tries))

static void use_checked_launches(void)
{
    STEP(check(&second));
    STEP(ferry_advise(first.words, block_bytes, FERRY_SET_READ_MOSTLY, 0));
    STEP(ferry_prefetch(first.words, first.size, 0, stream));
    STEP(copy(&second, &first));
    STEP(fill(&small, 1));
    STEP(fill(&first, 2));
    STEP(note_sync(ferry_stream_sync(stream)));
    STEP(check(&second));
    STEP(check(&small));
    STEP(ferry_prefetch(first.words, 2 * block_bytes, FERRY_CPU, NULL));
    STEP(hold_and_check(&first));
}

static void use_checked_launches_beside_ballast(void)
{
    STEP(allocate(&ballast, 3 * ARRAY_BLOCKS * block_bytes));
    if (!ballast.words)
        return;
    STEP(write_on_cpu(&ballast, 300));
    use_checked_launches();
    STEP(check(&ballast));
    STEP(ferry_free(ballast.words));
}

static void use_a_plain_launch(void)
{
    STEP(write_by_plain_launch(&second, 200));
    STEP(ferry_sync());
    STEP(check(&second));
    STEP(check(&first));
}

static void free_under_a_launch(void)
{
    STEP(copy(&first, &second));
    STEP(discard(&second));
    STEP(ferry_free(small.words));
    STEP(ferry_free(second.words));
    STEP(note_sync(ferry_sync()));
    STEP(check(&first));
}

static void allocate_and_use(enum tour_route route)
{
    STEP(allocate(&first, ARRAY_BLOCKS * block_bytes));
    STEP(allocate(&second, ARRAY_BLOCKS * block_bytes));
    STEP(allocate(&small, sizeof small.expected));
    STEP(ferry_stream_create(0, &stream));
    if (first.words && second.words && small.words) {
        STEP(write_on_cpu(&first, 100));
        if (route == TOUR_EVERYTHING)
            use_checked_launches();
        if (route == TOUR_WITH_BALLAST)
            use_checked_launches_beside_ballast();
        use_a_plain_launch();
        if (route != TOUR_PLAIN_LAUNCH)
            free_under_a_launch();
    }
    STEP(ferry_stream_destroy(stream));
    STEP(ferry_free(first.words));
}

struct tour tour_take(size_t block_size, enum tour_route route)
{
    tour = (struct tour){0};
    block_bytes = block_size;
    stream = NULL;
    (void)signal(SIGBUS, leave_step);
    STEP(start());
    if (!result)
        allocate_and_use(route);
    STEP(ferry_shutdown());
    require(ferry_configure("budget", NULL) == 0 && ferry_configure("block_size", NULL) == 0);
    return tour;
}
