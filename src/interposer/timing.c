#include "interposer/timing.h"

#include "interposer/products.h"
#include "interposer/serving.h"
#include "interposer/summary.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

/* So many may be waiting behind a kernel that does not end. */
#define MOST_TIMINGS 16384
#define MOST_POINTERS 64

struct timing {
    STAILQ_ENTRY(timing) link;
    CUevent before, after;
    struct kernel_total *kernel;
    size_t link_bytes;
};

atomic_bool timing_is_on;
static pid_t owner;
static atomic_uint timing_count;

/* No driver call is made with it, since one may wait for a kernel that waits for another launch. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(timings, timing) pending = STAILQ_HEAD_INITIALIZER(pending),
                                    spare = STAILQ_HEAD_INITIALIZER(spare);

/* It never waits, because `exit` may have interrupted the lock's holder. */
static struct timing *take(struct timings *list)
{
    if (pthread_mutex_trylock(&lock) != 0)
        return NULL;
    struct timing *timing = STAILQ_FIRST(list);
    if (timing)
        STAILQ_REMOVE_HEAD(list, link);
    pthread_mutex_unlock(&lock);
    return timing;
}

static void put(struct timings *list, struct timing *timing, bool is_first)
{
    pthread_mutex_lock(&lock);
    if (is_first)
        STAILQ_INSERT_HEAD(list, timing, link);
    else
        STAILQ_INSERT_TAIL(list, timing, link);
    pthread_mutex_unlock(&lock);
}

static void destroy(struct timing *timing)
{
    if (timing->before)
        (void)driver()->cuEventDestroy_v2(timing->before);
    if (timing->after)
        (void)driver()->cuEventDestroy_v2(timing->after);
    free(timing);
    timing_count--;
}

static struct timing *create(void)
{
    struct timing *timing = timing_count < MOST_TIMINGS ? calloc(1, sizeof *timing) : NULL;
    timing_count += timing != NULL;
    if (timing && (driver()->cuEventCreate(&timing->before, CU_EVENT_DEFAULT) ||
                   driver()->cuEventCreate(&timing->after, CU_EVENT_DEFAULT))) {
        destroy(timing);
        return NULL;
    }
    return timing;
}

/* ---- Reading the times ---- */

/* Returns false if the launch has not ended yet. */
static bool read_time(const struct timing *timing)
{
    float milliseconds;
    const CUresult result =
        driver()->cuEventElapsedTime(&milliseconds, timing->before, timing->after);
    if (result == CUDA_SUCCESS) {
        const uint64_t time = (uint64_t)(MAX(milliseconds, 0) * (double)MILLISECOND);
        summary_count_launch(timing->kernel, time, timing->link_bytes);
        ferry_private_trace_time(timing->kernel->name, time, timing->link_bytes);
    }
    return result != CUDA_ERROR_NOT_READY;
}

static void read_ended(void)
{
    struct timing *timing;
    while ((timing = take(&pending)) && read_time(timing))
        put(&spare, timing, true);
    if (timing)
        put(&pending, timing, true);
}

void timing_stop(void)
{
    if (!atomic_exchange(&timing_is_on, false) || getpid() != owner)
        return;
    SPARE_CAPTURES;
    for (struct timing *timing; (timing = take(&pending)); destroy(timing))
        (void)read_time(timing);
    for (struct timing *timing; (timing = take(&spare));)
        destroy(timing);
}

void timing_start(void)
{
    if (!summary_is_wanted() && !ferry_private_is_traced())
        return;
    /* Registered after the driver's own handlers, so as to run before them. */
    if (!owner)
        (void)atexit(timing_stop);
    owner = getpid();
    timing_is_on = true;
}

/* ---- One launch ---- */

struct timing *timing_begin(const char *name, size_t link_bytes, CUstream stream)
{
    CUcontext current;
    /* The program may destroy any other context, and its events with it. */
    if (driver()->cuCtxGetCurrent(&current) || current != serving_context())
        return NULL;
    read_ended();
    struct timing *timing = take(&spare);
    if (!timing && !(timing = create()))
        return NULL;
    timing->link_bytes = link_bytes;
    timing->kernel = summary_find_kernel(name);
    if (timing->kernel && driver()->cuEventRecord(timing->before, stream) == CUDA_SUCCESS)
        return timing;
    put(&spare, timing, true);
    return NULL;
}

/* As if it went once through each allocation, from the lowest address that it was given there. */
static size_t guess_link_bytes(const char *args, size_t size)
{
    struct {
        CUdeviceptr allocation, lowest;
    } named[MOST_POINTERS];
    size_t count = 0;
    CUdeviceptr word;
    struct served served;
    for (size_t at = 0; at + sizeof word <= size && count < LENGTH(named); at += sizeof word) {
        memcpy(&word, args + at, sizeof word);
        if (!serving_find(word, 1, &served))
            continue;
        size_t index = 0;
        while (index < count && named[index].allocation != served.start)
            index++;
        named[index].lowest = index < count ? MIN(named[index].lowest, word) : word;
        named[index].allocation = served.start;
        count += index == count;
    }
    size_t bytes = 0;
    while (count--)
        bytes += ferry_private_bytes_on_host((const void *)named[count].lowest, 0);
    return bytes;
}

struct timing *timing_begin_kernel(CUfunction function, const void *args, size_t size,
                                   CUstream stream)
{
    const char *name;
    size_t link_bytes;
    /* A launch takes either kind of handle. */
    if (driver()->cuFuncGetName(&name, function) &&
        driver()->cuKernelGetName(&name, (CUkernel)function))
        name = "(kernels that the driver cannot name)";
    if (!product_take_link_bytes(&link_bytes))
        link_bytes = guess_link_bytes(args, size);
    return timing_begin(name, link_bytes, stream);
}

void timing_end(struct timing *timing, CUstream stream, bool is_submitted)
{
    if (is_submitted && driver()->cuEventRecord(timing->after, stream) == CUDA_SUCCESS)
        put(&pending, timing, false);
    else
        put(&spare, timing, true);
}
