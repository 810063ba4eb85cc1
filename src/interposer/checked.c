#include "interposer/checked.h"

#include "interposer/serving.h"
#include "interposer/summary.h"
#include "interposer/writes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_ATTRIBUTES 32
/* A launch that has no other way waits 5 s for host functions. */
#define NAP_MICROSECONDS 10000
#define MOST_NAPS 500

atomic_bool checked_is_on;

__attribute__((constructor)) static void read_setting(void)
{
    const char *value = getenv("FERRY_RUN_CHECKED");
    checked_is_on = value && strcmp(value, "1") == 0;
}

/* ---- The steps of an attempt ---- */

const char checked_wrong_context[] = "was launched outside the device's primary context";
static const char no_connection[] =
    "would wait behind a host function, and needs a higher CUDA_DEVICE_MAX_CONNECTIONS for that";
static const char not_launched[] = "has a twin that the driver would not launch";

const char *checked_find_origin(CUfunction function, struct origin *origin)
{
    return origins_find(function, origin) && origin->image.start ? NULL : "has no PTX for this GPU";
}

/* Ferry follows a checked launch with events of its own context. */
static bool is_in_ferrys_context(CUstream stream)
{
    CUcontext current, streams;
    return driver()->cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == serving_context() &&
           driver()->cuStreamGetCtx(stream, &streams) == CUDA_SUCCESS && streams == current;
}

static const char *host_function_obstacle(const struct rewritten_launch *launch)
{
    return launch->is_last_resort ? no_connection
                                  : "was launched with a host function unfinished, or in its graph";
}

const char *checked_admit(CUstream stream, struct rewritten_launch *launch)
{
    unsigned long long id;
    if (serving_start() || serving_is_emulated() || !is_in_ferrys_context(stream) ||
        driver()->cuStreamGetId(stream, &id))
        return checked_wrong_context;
    launch->cuda_stream = stream;
    launch->stream_id = id;
    return ferry_private_rewritten_admit(launch) ? host_function_obstacle(launch) : NULL;
}

const char *checked_run(struct rewritten_launch *launch,
                        CUresult (*submit)(const void *work, const ferry_view *view),
                        const void *work, CUresult *result)
{
    CUresult submitted = CUDA_SUCCESS;
    int error = ferry_private_rewritten_begin(launch);
    if (error == -EAGAIN)
        return host_function_obstacle(launch);
    if (!error) {
        submitted = submit(work, &launch->view);
        if (writes_are_wanted)
            writes_note_arguments(launch->cuda_stream, launch->args_size ? launch->args : NULL,
                                  launch->args_size);
        error = ferry_private_rewritten_end(launch);
    }
    *result = report_ferry(error);
    /* If the launch itself is wrong, the original gives the error that the program expects. */
    return submitted && !error ? not_launched : NULL;
}

/* ---- One kernel ---- */

struct twin_launch {
    const struct kernel_launch *original;
    struct twin twin;
};

/* A lease lasts until its launch ends, so the stream's next kernel must not start early. */
static CUresult launch_twin(CUfunction twin, const CUlaunchConfig *launch, void *parameters,
                            size_t size)
{
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    CUlaunchAttribute attributes[MOST_ATTRIBUTES];
    CUlaunchConfig config = *launch;
    config.attrs = attributes;
    config.numAttrs = 0;
    for (unsigned index = 0; index < launch->numAttrs; index++)
        if (launch->attrs[index].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            attributes[config.numAttrs++] = launch->attrs[index];
    return config.numAttrs
               ? driver()->cuLaunchKernelEx(&config, twin, NULL, extra)
               : driver()->cuLaunchKernel(twin, config.gridDimX, config.gridDimY, config.gridDimZ,
                                          config.blockDimX, config.blockDimY, config.blockDimZ,
                                          config.sharedMemBytes, config.hStream, NULL, extra);
}

static CUresult submit_kernel(const void *work, const ferry_view *view)
{
    const struct twin_launch *launch = work;
    const struct kernel_launch *original = launch->original;
    const struct bytes first = launch->twin.first_parameter;
    const size_t size = first.size + original->args_size;
    char *parameters = malloc(size);
    if (!parameters)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memcpy(parameters, first.start, first.size);
    memcpy(parameters, view, sizeof *view);
    memcpy(parameters + first.size, original->args, original->args_size);
    const CUresult result = launch_twin(launch->twin.function, original->config, parameters, size);
    free(parameters);
    return result;
}

const char *checked_kernel(const void *launch, bool is_last_resort, CUresult *result)
{
    const struct kernel_launch *original = launch;
    struct rewritten_launch work = {
        .args = original->args, .args_size = original->args_size, .is_last_resort = is_last_resort};
    struct twin_launch twin = {.original = original};
    struct origin origin;
    if (original->config->numAttrs > MOST_ATTRIBUTES)
        return not_launched;
    const char *obstacle = checked_find_origin(original->function, &origin);
    if (obstacle || (obstacle = checked_admit(original->config->hStream, &work)) ||
        (obstacle = twins_find(&origin, original->config, &twin.twin)))
        return obstacle;
    work.name = origin.name;
    return checked_run(&work, submit_kernel, &twin, result);
}

/* ---- Choosing twins ---- */

static const char *make_attempt(checked_attempt *attempt, const void *work, bool is_last_resort,
                                CUresult *result)
{
    DEFER_CANCELLATION;
    SPARE_CAPTURES;
    return attempt(work, is_last_resort, result);
}

bool checked_launch(checked_attempt *attempt, const void *work, CUresult *result)
{
    /* The program has made its own arrangements, with ferry/device.h or ferry/plain.h. */
    if (ferry_private_is_in_launch())
        return false;
    const char *obstacle = make_attempt(attempt, work, false, result);
    summary_count_check(obstacle);
    return !obstacle;
}

/* It tries even if checked_is_on, since another thread may only just have set that. */
CUresult checked_launch_instead(checked_attempt *attempt, const void *work, CUresult refusal)
{
    CUresult result = refusal;
    if (serving_is_emulated() || ferry_private_is_in_launch() ||
        (refusal != CUDA_ERROR_NOT_SUPPORTED && refusal != CUDA_ERROR_OUT_OF_MEMORY))
        return refusal;
    DEFER_CANCELLATION;
    const char *obstacle = make_attempt(attempt, work, true, &result);
    for (int naps = 0;
         naps < MOST_NAPS && (obstacle == no_connection || obstacle == twins_not_loaded); naps++) {
        usleep(NAP_MICROSECONDS);
        obstacle = make_attempt(attempt, work, true, &result);
    }
    if (obstacle)
        return report(refusal, "the kernel cannot page on demand either: it %s", obstacle);
    summary_count_check(NULL);
    return atomic_exchange(&checked_is_on, true)
               ? result
               : report(
                     result,
                     "so kernels are rewritten to page on demand from now on, as with --checked");
}
