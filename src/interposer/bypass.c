#include "interposer/bypass.h"

#include "base/size.h"
#include "interposer/map.h"
#include "interposer/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Or the budget, if that is less. */
#define LARGE (256 * MIB)

static const char *const cause_names[BYPASS_CAUSES] = {
    [BYPASS_CHUNK] =
        "from cuMemCreate that the program may share, or uses in ways that Ferry cannot",
    [BYPASS_ARRAY] = "in CUDA arrays",
    [BYPASS_GRAPH] = "allocated by graphs",
    [BYPASS_POOL] = "from pools that can be exported or are on other devices",
    [BYPASS_OTHER_DEVICE] = "on other devices",
};

struct allocation {
    size_t size;
    enum bypass_cause cause;
    unsigned references;
    CUcontext owner; /* NULL if it outlives every context */
    CUdevice device; /* the owner's */
};

struct mapping {
    size_t size;
    uint64_t handle;
};

/* Written under the lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map allocations; /* by address or handle */
static struct map mappings;    /* by start */
static size_t live_bytes[BYPASS_CAUSES];
static atomic_size_t peak_bytes;
static const char *_Atomic peak_cause;
static _Atomic pid_t counter; /* the process that has counted; a forked child has not */

static void lock_for_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child may still free its parent's memory as it exits. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);
}

/* ---- With the lock ---- */

static void drop(struct allocation *allocation)
{
    if (allocation)
        live_bytes[allocation->cause] -= allocation->size;
    free(allocation);
}

static void release(uint64_t name)
{
    struct allocation *allocation = (struct allocation *)map_get(&allocations, (void *)name);
    if (allocation && --allocation->references == 0)
        drop((struct allocation *)map_remove(&allocations, (void *)name));
}

static void retain(uint64_t handle)
{
    struct allocation *chunk = (struct allocation *)map_get(&allocations, (void *)handle);
    if (chunk)
        chunk->references++;
}

static void update_peak(void)
{
    size_t total = 0, largest = 0;
    for (size_t cause = 0; cause < BYPASS_CAUSES; cause++) {
        total += live_bytes[cause];
        largest = live_bytes[cause] > live_bytes[largest] ? cause : largest;
    }
    if (total > peak_bytes) {
        peak_cause = cause_names[largest];
        peak_bytes = total;
    }
}

/* ---- Counting. What cannot be recorded for lack of memory goes uncounted. ---- */

static void warn_if_large(void)
{
    static atomic_bool has_warned;
    size_t budget;
    const char *text = getenv("FERRY_BUDGET");
    const size_t large = text && size_parse(text, &budget) ? MIN(budget, LARGE) : LARGE;
    const struct bypass_peak peak = bypass_peak();
    if (peak.bytes && peak.bytes >= large && !atomic_exchange(&has_warned, true))
        report(CUDA_SUCCESS,
               "%s of device memory is outside the budget, because --all cannot serve memory %s",
               size_format(peak.bytes).text, peak.cause);
}

static void add(uint64_t name, struct allocation model)
{
    struct allocation *allocation = malloc(sizeof *allocation);
    pthread_mutex_lock(&lock);
    counter = getpid();
    drop((struct allocation *)map_remove(&allocations, (void *)name));
    if (allocation && map_put(&allocations, (void *)name, (uintptr_t)allocation)) {
        *allocation = model;
        live_bytes[model.cause] += model.size;
        update_peak();
    } else {
        free(allocation);
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    pthread_mutex_unlock(&lock);
    warn_if_large();
}

void bypass_add(uint64_t name, size_t size, enum bypass_cause cause)
{
    struct allocation model = {.size = size, .cause = cause, .references = 1};
    if (!memory_takes_all())
        return;
    if ((cause == BYPASS_ARRAY || cause == BYPASS_OTHER_DEVICE) &&
        driver()->cuCtxGetDevice(&model.device) == CUDA_SUCCESS)
        (void)driver()->cuCtxGetCurrent(&model.owner);
    add(name, model);
}

void bypass_release(uint64_t name)
{
    pthread_mutex_lock(&lock);
    release(name);
    pthread_mutex_unlock(&lock);
}

void bypass_retain(uint64_t handle)
{
    pthread_mutex_lock(&lock);
    retain(handle);
    pthread_mutex_unlock(&lock);
}

void bypass_map(CUdeviceptr start, size_t size, uint64_t handle)
{
    struct mapping *mapping = memory_takes_all() ? malloc(sizeof *mapping) : NULL;
    if (!mapping)
        return;
    *mapping = (struct mapping){size, handle};
    pthread_mutex_lock(&lock);
    if (!map_get(&mappings, (void *)start) && map_put(&mappings, (void *)start, (uintptr_t)mapping))
        retain(handle);
    else
        free(mapping);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    pthread_mutex_unlock(&lock);
}

void bypass_unmap(CUdeviceptr start, size_t size)
{
    struct mapping *mapping;
    pthread_mutex_lock(&lock);
    for (size_t done = 0; done < size && (mapping = (struct mapping *)map_remove(
                                              &mappings, (void *)(start + done)));) {
        done += mapping->size;
        release(mapping->handle);
        free(mapping);
    }
    pthread_mutex_unlock(&lock);
}

/* ---- The end of a context ---- */

struct ending {
    CUcontext context;
    CUdevice device; /* all of its contexts */
};

static bool drop_if_ended(uintptr_t value, void *data)
{
    struct allocation *allocation = (struct allocation *)value;
    const struct ending *ending = data;
    const bool has_ended = allocation->owner && (allocation->owner == ending->context ||
                                                 allocation->device == ending->device);
    if (has_ended)
        drop(allocation);
    return has_ended;
}

static void end(struct ending ending)
{
    pthread_mutex_lock(&lock);
    map_remove_if(&allocations, drop_if_ended, &ending);
    pthread_mutex_unlock(&lock);
}

void bypass_end_context(CUcontext context)
{
    end((struct ending){context, CU_DEVICE_INVALID});
}

void bypass_reset_device(CUdevice device)
{
    end((struct ending){NULL, device});
}

struct bypass_peak bypass_peak(void)
{
    return (struct bypass_peak){counter == getpid() ? peak_bytes : 0, peak_cause};
}
