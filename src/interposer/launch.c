/* Kernel launches. */
#include "interposer/arguments.h"
#include "interposer/bracket.h"
#include "interposer/checked.h"
#include "interposer/devices.h"
#include "interposer/serving.h"

#include <string.h>

#define MAX_LAUNCH_ATTRIBUTES 32

struct launch {
    enum route route;
    CUresult result;
    struct bracket bracket;
    struct arguments arguments;
};

static inline enum route find_route(CUstream stream, CUfunction function, void **parameters,
                                    void **extra)
{
    if (serving_may_have_direct_memory()) {
        struct arguments arguments;
        if (arguments_gather(&arguments, function, parameters, extra) == CUDA_SUCCESS)
            serving_note_arguments(arguments.bytes, arguments.size);
        arguments_release(&arguments);
    }
    return devices_route(stream);
}

/* Returns false if a twin has been launched, or nothing can be. */
static inline bool open_bracket(struct launch *launch, const CUlaunchConfig *config,
                                CUfunction function)
{
    const struct arguments *arguments = &launch->arguments;
    const struct kernel_launch kernel = {function, config, arguments->bytes, arguments->size};
    if (checked_is_on && checked_launch(checked_kernel, &kernel, &launch->result))
        return false;
    const CUresult refusal = bracket_open_for_kernel(&launch->bracket, config->hStream, function,
                                                     arguments->bytes, arguments->size);
    if (refusal)
        launch->result = checked_launch_instead(checked_kernel, &kernel, refusal);
    else if (timing_is_on)
        launch->bracket.timing =
            timing_begin_kernel(function, arguments->bytes, arguments->size, config->hStream);
    return !refusal;
}

/* Returns true if the caller is to launch the original and call end. Otherwise it sets the result.
 */
static inline bool begin(struct launch *launch, enum route route, const CUlaunchConfig *config,
                         CUfunction function, void **parameters, void **extra)
{
    struct arguments *arguments = &launch->arguments;
    launch->route = route;
    launch->result = arguments_gather(arguments, function, parameters, extra);
    if (!launch->result && route != ROUTE_BRACKETED)
        launch->result = devices_admit_elsewhere(arguments->bytes, arguments->size);
    if (!launch->result && (route != ROUTE_BRACKETED || open_bracket(launch, config, function)))
        return true;
    arguments_release(arguments);
    return false;
}

static CUresult end(struct launch *launch, CUresult submitted)
{
    const CUresult result =
        launch->route == ROUTE_BRACKETED ? bracket_close(&launch->bracket, submitted) : submitted;
    arguments_release(&launch->arguments);
    return result;
}

#define SHAPE_PARAMETERS                                                                           \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z, unsigned shared_bytes
#define SHAPE grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes

WRAP_TWO(cuLaunchKernel, _ptsz,
         (CUfunction function, SHAPE_PARAMETERS, CUstream stream, void **parameters, void **extra),
         (function, SHAPE, stream, parameters, extra))
{
    CUstream actual = stream_or(stream, default_stream);
    const enum route route = find_route(actual, function, parameters, extra);
    if (route == ROUTE_UNSEEN)
        return real(function, SHAPE, stream, parameters, extra);
    struct launch launch;
    if (!begin(&launch, route, &(CUlaunchConfig){SHAPE, actual, NULL, 0}, function, parameters,
               extra))
        return launch.result;
    return end(&launch,
               real(function, SHAPE, stream, launch.arguments.parameters, launch.arguments.extra));
}

WRAP_TWO(cuLaunchCooperativeKernel, _ptsz,
         (CUfunction function, SHAPE_PARAMETERS, CUstream stream, void **parameters),
         (function, SHAPE, stream, parameters))
{
    CUstream actual = stream_or(stream, default_stream);
    const enum route route = find_route(actual, function, parameters, NULL);
    if (route == ROUTE_UNSEEN)
        return real(function, SHAPE, stream, parameters);
    struct launch launch;
    CUlaunchAttribute together = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    if (!begin(&launch, route, &(CUlaunchConfig){SHAPE, actual, &together, 1}, function, parameters,
               NULL))
        return launch.result;
    return end(&launch, real(function, SHAPE, stream, launch.arguments.parameters));
}

WRAP_TWO(cuLaunchKernelEx, _ptsz,
         (const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra),
         (config, function, parameters, extra))
{
    CUstream actual = stream_or(config ? config->hStream : NULL, default_stream);
    const enum route route = find_route(actual, function, parameters, extra);
    if (!config || route == ROUTE_UNSEEN)
        return real(config, function, parameters, extra);

    /* The driver must not fault on either inside the bracket. */
    CUlaunchConfig copy = *config;
    CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES];
    if (ferry_owns(copy.attrs)) {
        if (copy.numAttrs > LENGTH(attributes))
            return CUDA_ERROR_INVALID_VALUE;
        copy.attrs = memcpy(attributes, copy.attrs, copy.numAttrs * sizeof *attributes);
    }
    struct launch launch;
    copy.hStream = actual;
    if (!begin(&launch, route, &copy, function, parameters, extra))
        return launch.result;
    return end(&launch, real(&copy, function, launch.arguments.parameters, launch.arguments.extra));
}

CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS *launches, unsigned count,
                                              unsigned flags)
{
    /* Their parameters may be the first sign of direct memory. */
    for (unsigned index = 0; launches && index < count; index++)
        (void)find_route(launches[index].hStream, launches[index].function,
                         launches[index].kernelParams, NULL);
    if (serving_has_memory())
        return report(CUDA_ERROR_NOT_SUPPORTED, "refused %s: Ferry serves one device in a process",
                      __func__);
    return driver()->cuLaunchCooperativeKernelMultiDevice(launches, count, flags);
}
