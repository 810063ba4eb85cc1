/* The deprecated launches, whose parameters the driver is given beforehand. */
#include "interposer/bracket.h"
#include "interposer/devices.h"
#include "interposer/map.h"
#include "interposer/serving.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PARAMETER_BYTES 4096

/* The driver does not give them back, so this is a copy. */
struct parameters {
    size_t size;
    char bytes[MAX_PARAMETER_BYTES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map by_function;

/* ---- Parameters ---- */

static struct parameters recall(CUfunction function)
{
    pthread_mutex_lock(&lock);
    const struct parameters *kept = (struct parameters *)map_get(&by_function, function);
    const struct parameters found = kept ? *kept : (struct parameters){0};
    pthread_mutex_unlock(&lock);
    return found;
}

/* With the lock. NULL for lack of memory. */
static struct parameters *find_or_add(CUfunction function)
{
    struct parameters *kept = (struct parameters *)map_get(&by_function, function);
    if (kept || !(kept = calloc(1, sizeof *kept)) ||
        map_put(&by_function, function, (uintptr_t)kept))
        return kept;
    free(kept);
    return NULL;
}

/* Takes the driver's answer, and follows it if it has set the bytes. */
static CUresult set(CUresult result, CUfunction function, int offset, const void *value,
                    size_t size)
{
    if (result || (unsigned)offset + size > MAX_PARAMETER_BYTES)
        return result;
    pthread_mutex_lock(&lock);
    struct parameters *kept = find_or_add(function);
    if (kept)
        memcpy(kept->bytes + offset, value, size);
    pthread_mutex_unlock(&lock);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    return kept ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuParamSetv(CUfunction function, int offset, void *value, unsigned size)
{
    return set(driver()->cuParamSetv(function, offset, value, size), function, offset, value, size);
}

CUresult cuParamSeti(CUfunction function, int offset, unsigned value)
{
    return set(driver()->cuParamSeti(function, offset, value), function, offset, &value,
               sizeof value);
}

CUresult cuParamSetf(CUfunction function, int offset, float value)
{
    return set(driver()->cuParamSetf(function, offset, value), function, offset, &value,
               sizeof value);
}

CUresult cuParamSetSize(CUfunction function, unsigned size)
{
    const CUresult result = driver()->cuParamSetSize(function, size);
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    struct parameters *kept = find_or_add(function);
    if (kept)
        kept->size = MIN(size, MAX_PARAMETER_BYTES);
    pthread_mutex_unlock(&lock);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    return kept ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* ---- Launches ---- */

static CUresult begin(struct bracket *bracket, enum route *route, CUstream stream,
                      CUfunction function)
{
    if (serving_may_have_direct_memory()) {
        const struct parameters parameters = recall(function);
        serving_note_arguments(parameters.bytes, parameters.size);
    }
    *route = devices_route(stream);
    if (*route != ROUTE_ELSEWHERE)
        return *route == ROUTE_BRACKETED ? bracket_open(bracket, stream, NULL, 0, 0) : CUDA_SUCCESS;
    const struct parameters parameters = recall(function);
    return devices_admit_elsewhere(parameters.bytes, parameters.size);
}

#define WRAP_OLD_LAUNCH(symbol, stream, parameters, arguments)                                     \
    CUresult symbol parameters                                                                     \
    {                                                                                              \
        struct bracket bracket;                                                                    \
        enum route route;                                                                          \
        CUresult result = begin(&bracket, &route, stream, function);                               \
        if (result)                                                                                \
            return result;                                                                         \
        result = driver()->symbol arguments;                                                       \
        return route == ROUTE_BRACKETED ? bracket_close(&bracket, result) : result;                \
    }

WRAP_OLD_LAUNCH(cuLaunch, NULL, (CUfunction function), (function))
WRAP_OLD_LAUNCH(cuLaunchGrid, NULL, (CUfunction function, int width, int height),
                (function, width, height))
WRAP_OLD_LAUNCH(cuLaunchGridAsync, stream,
                (CUfunction function, int width, int height, CUstream stream),
                (function, width, height, stream))
