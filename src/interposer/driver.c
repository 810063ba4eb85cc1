#include "interposer/driver.h"

#include "interposer/older_drivers.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#define FIRST_GLIBC_VERSION "GLIBC_2.2.5"
#else
#define FIRST_GLIBC_VERSION "GLIBC_2.17"
#endif

/* Sanitizers call dlsym before they are ready to watch anything. */
__attribute__((no_sanitize("address", "thread"))) dlsym_function *driver_real_dlsym(void)
{
    static dlsym_function *_Atomic real;
    if (!real)
        real = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC_VERSION);
    return real;
}

CUresult driver_missing_function(void)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

static void *resolve(void *library, const char *symbol)
{
    void *function = driver_real_dlsym()(library, symbol);
    return function ? function : (void *)driver_missing_function;
}

#define ABSENT(symbol) .symbol = (void *)driver_missing_function,
#define ABSENT_ONE(symbol, name, since) ABSENT(symbol)
#define ABSENT_TWO(symbol, name, since, suffix) ABSENT(symbol) ABSENT(symbol##suffix)
#define RESOLVE(symbol) .symbol = resolve(library, #symbol),
#define RESOLVE_ONE(symbol, name, since) RESOLVE(symbol)
#define RESOLVE_TWO(symbol, name, since, suffix) RESOLVE(symbol) RESOLVE(symbol##suffix)

static const struct driver absent = {WRAPPED_FUNCTIONS(ABSENT_ONE, ABSENT_TWO)
                                         CALLED_FUNCTIONS(ABSENT)};
static const struct driver *_Atomic present;

/* Takes no lock of its own, because the caller may be a constructor that holds the loader's. */
static const struct driver *find_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    struct driver *found = library ? malloc(sizeof *found) : NULL;
    if (found) {
        *found =
            (struct driver){.code = driver_real_dlsym()(library, "cuInit"),
                            WRAPPED_FUNCTIONS(RESOLVE_ONE, RESOLVE_TWO) CALLED_FUNCTIONS(RESOLVE)};
        /* Nothing may call it. */
        found->cuMemAllocManaged = absent.cuMemAllocManaged;
        older_drivers_fill_gaps(found);
        const struct driver *none = NULL;
        if (!atomic_compare_exchange_strong(&present, &none, found))
            free(found);
    }
    (void)dlerror();
    return present ? present : &absent;
}

const struct driver *driver(void)
{
    const struct driver *found = present;
    return found ? found : find_driver();
}

CUstreamCaptureMode capture_mode_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    (void)driver()->cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void capture_mode_restore(CUstreamCaptureMode *mode)
{
    (void)driver()->cuThreadExchangeStreamCaptureMode(mode);
}

CUresult stream_wait_for(CUstream stream)
{
    SPARE_CAPTURES;
    return driver()->cuStreamSynchronize(stream);
}

bool stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = driver()->cuStreamIsCapturing(stream, &status);
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
           (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult context_get_device(CUcontext context, CUdevice *device)
{
    DEFER_CANCELLATION;
    CUresult result = driver()->cuCtxPushCurrent_v2(context);
    if (result)
        return result;
    result = driver()->cuCtxGetDevice(device);
    (void)driver()->cuCtxPopCurrent_v2(&context);
    return result;
}

CUresult report(CUresult result, const char *format, ...)
{
    DEFER_CANCELLATION;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "ferry: %s\n", text);
    return result;
}

static CUresult translate(int error)
{
    switch (-error) {
    case EINVAL:
        return CUDA_ERROR_INVALID_VALUE;
    case ENOMEM:
        return CUDA_ERROR_OUT_OF_MEMORY;
    case ENODEV:
        return CUDA_ERROR_INVALID_DEVICE;
    case ENOTSUP:
        return CUDA_ERROR_NOT_SUPPORTED;
    default:
        return CUDA_ERROR_UNKNOWN;
    }
}

CUresult report_ferry(int error)
{
    return error ? report(translate(error), "%s", ferry_last_error()) : CUDA_SUCCESS;
}
