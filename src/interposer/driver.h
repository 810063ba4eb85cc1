/* The real driver, and what every wrapper needs. */
#ifndef INTERPOSER_DRIVER_H
#define INTERPOSER_DRIVER_H

/* Declares every ABI version under its symbol's name, so the compiler checks each wrapper. */
#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED
#pragma GCC visibility push(default)
#include "interposer/newer_cuda.h"

#include <cuda.h>
#pragma GCC visibility pop

#include "base/cancel.h"
#include "base/util.h"
#include "interposer/entries.h"

#include <ferry/plain.h>

#define DRIVER_FIELD(symbol) __typeof__(symbol) *symbol;
#define DRIVER_ONE(symbol, name, since) DRIVER_FIELD(symbol)
#define DRIVER_TWO(symbol, name, since, suffix) DRIVER_FIELD(symbol) DRIVER_FIELD(symbol##suffix)

struct driver {
    WRAPPED_FUNCTIONS(DRIVER_ONE, DRIVER_TWO)
    CALLED_FUNCTIONS(DRIVER_FIELD)
    const void *code; /* an address in the driver; NULL if the program has not loaded it */
};

/* Never loads the driver. Functions that are not there fail with CUDA_ERROR_NOT_SUPPORTED. */
const struct driver *driver(void);
CUresult driver_missing_function(void);
#define DRIVER_HAS(symbol) ((void *)driver()->symbol != (void *)driver_missing_function)

typedef void *dlsym_function(void *handle, const char *name);
dlsym_function *driver_real_dlsym(void);

#define UNPACK(...) __VA_ARGS__

/*
 * Defines a wrapper and its per-thread twin from the body that follows. There, `real` is the
 * driver's function, and `default_stream` is what a null stream stands for.
 */
#define WRAP_TWO(symbol, suffix, parameters, arguments)                                            \
    static CUresult serve_##symbol(__typeof__(symbol) *real, CUstream default_stream,              \
                                   UNPACK parameters);                                             \
    CUresult symbol parameters                                                                     \
    {                                                                                              \
        return serve_##symbol(driver()->symbol, NULL, UNPACK arguments);                           \
    }                                                                                              \
    CUresult symbol##suffix parameters                                                             \
    {                                                                                              \
        return serve_##symbol(driver()->symbol##suffix, CU_STREAM_PER_THREAD, UNPACK arguments);   \
    }                                                                                              \
    static CUresult serve_##symbol(__attribute__((unused)) __typeof__(symbol) *real,               \
                                   __attribute__((unused)) CUstream default_stream,                \
                                   UNPACK parameters)

static inline CUstream stream_or(CUstream stream, CUstream default_stream)
{
    return stream ? stream : default_stream;
}

CUstreamCaptureMode capture_mode_relax(void);
void capture_mode_restore(CUstreamCaptureMode *mode);
/* Until the enclosing block ends, the interposer's own calls leave the program's captures valid. */
#define SPARE_CAPTURES                                                                             \
    CUstreamCaptureMode capture_mode __attribute__((cleanup(capture_mode_restore), unused)) =      \
        capture_mode_relax()

/* Spares captures. */
CUresult stream_wait_for(CUstream stream);
bool stream_is_capturing(CUstream stream);
CUresult context_get_device(CUcontext context, CUdevice *device);

/* Whether it is in the arena, and not lent to the driver; see reservations.h. */
bool is_ferry_address(CUdeviceptr address);

/* Whether it starts or ends in Ferry's memory. */
static inline bool range_is_ferrys(CUdeviceptr start, size_t size)
{
    return is_ferry_address(start) || (size && is_ferry_address(start + size - 1));
}

/* Writes "ferry: <text>" as a line of standard error, and returns `result`. */
CUresult report(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Translates what a Ferry call returned, and reports a failure. */
CUresult report_ferry(int error);

#endif
