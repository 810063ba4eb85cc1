#include "interposer/checked.h"

#include "api/private.h"
#include "interposer/serving.h"
#include "interposer/summary.h"
#include "interposer/twins.h"
#include "interposer/writes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MOST_ATTRIBUTES 32

atomic_bool checked_is_on;

__attribute__((constructor)) static void read_setting(void)
{
    const char *value = getenv("FERRY_RUN_CHECKED");
    checked_is_on = value && strcmp(value, "1") == 0;
}

/* Ferry follows a checked launch with events of its own context. */
static bool is_in_ferrys_context(CUstream stream)
{
    CUcontext current, streams;
    return driver()->cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == serving_context() &&
           driver()->cuStreamGetCtx(stream, &streams) == CUDA_SUCCESS && streams == current;
}

/* A lease lasts until its launch ends, so the stream's next kernel must not start early. */
static CUresult submit(CUfunction twin, const CUlaunchConfig *launch, void *parameters, size_t size)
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

static const char *launch_twin(const struct twin *twin, const CUlaunchConfig *launch,
                               struct rewritten_launch *work, CUresult *result)
{
    const struct bytes first = twin->first_parameter;
    const size_t size = first.size + work->args_size;
    char *parameters = malloc(size);
    int error = parameters ? ferry_private_rewritten_begin(work) : -ENOMEM;
    CUresult submitted = CUDA_SUCCESS;
    if (!error) {
        memcpy(parameters, first.start, first.size);
        memcpy(parameters, &work->view, sizeof work->view);
        memcpy(parameters + first.size, work->args, work->args_size);
        submitted = submit(twin->function, launch, parameters, size);
        if (writes_are_wanted)
            writes_note_arguments(launch->hStream, work->args_size ? work->args : NULL,
                                  work->args_size);
        error = ferry_private_rewritten_end(work);
    }
    free(parameters);
    if (error == -EAGAIN)
        return "was launched while a host function was waiting to run";
    *result = report_ferry(error);
    /* If the launch itself is wrong, the original gives the error that the program expects. */
    return submitted && !error ? "has a twin that the driver would not launch" : NULL;
}

static const char *find_twin(const struct kernel_launch *launch, struct rewritten_launch *work,
                             struct twin *twin)
{
    struct origin origin;
    unsigned long long id;
    CUstream stream = launch->config->hStream;
    if (!origins_find(launch->function, &origin) || !origin.image.start)
        return "has no PTX for this GPU";
    if (serving_start() || serving_is_emulated() || !is_in_ferrys_context(stream) ||
        driver()->cuStreamGetId(stream, &id))
        return "was launched outside the device's primary context";
    if (launch->config->numAttrs > MOST_ATTRIBUTES)
        return "has a twin that the driver would not launch";
    *work = (struct rewritten_launch){.cuda_stream = stream,
                                      .stream_id = id,
                                      .name = origin.name,
                                      .args = launch->args,
                                      .args_size = launch->args_size};
    return twins_find(&origin, launch->config, twin);
}

/* Why this thread's latest launch was not checked. */
static _Thread_local const char *obstacle;

bool checked_launch(const struct kernel_launch *launch, CUresult *result)
{
    /* The program has made its own arrangements, with ferry/device.h or ferry/plain.h. */
    obstacle = NULL;
    if (ferry_private_is_in_launch())
        return false;
    DEFER_CANCELLATION;
    SPARE_CAPTURES;
    struct rewritten_launch work;
    struct twin twin;
    if (!(obstacle = find_twin(launch, &work, &twin)))
        obstacle = launch_twin(&twin, launch->config, &work, result);
    summary_count_check(obstacle);
    return !obstacle;
}

CUresult checked_launch_instead(const struct kernel_launch *launch, CUresult refusal)
{
    CUresult result = refusal;
    if (serving_is_emulated() ||
        (refusal != CUDA_ERROR_NOT_SUPPORTED && refusal != CUDA_ERROR_OUT_OF_MEMORY))
        return refusal;
    if (checked_is_on || !checked_launch(launch, &result))
        return obstacle
                   ? report(refusal, "the kernel cannot page on demand either: it %s", obstacle)
                   : refusal;
    checked_is_on = true;
    return report(result,
                  "so kernels are rewritten to page on demand from now on, as with --checked");
}
