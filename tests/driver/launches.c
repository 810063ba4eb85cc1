/* Kernels and host functions. */
#include "driver/modules.h"
#include "driver/streams.h"

#include <pthread.h>
#include <string.h>

static void run_kernel(const work *item)
{
    running_device = item->kernel.launch.ctx->device;
    item->kernel.launch.func->kernel->run(item->kernel.parameters);
}

static CUresult unpack_extra(work *item, void **extra)
{
    const void *buffer = NULL;
    size_t size = 0;
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = *(const size_t *)extra[1];
    }
    if (!buffer || size > MOST_PARAMETER_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(item->kernel.parameters, buffer, size);
    return CUDA_SUCCESS;
}

CUresult work_make_kernel(work *item, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    if (!launch->func)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!launch->func->kernel)
        return driver_complain(CUDA_ERROR_NOT_SUPPORTED, launch->func->name);
    if (!launch->gridDimX || !launch->blockDimX || (launch->kernelParams && launch->extra))
        return CUDA_ERROR_INVALID_VALUE;
    *item = (work){.type = CU_GRAPH_NODE_TYPE_KERNEL, .run = run_kernel, .kernel.launch = *launch};
    item->kernel.launch.extra = NULL;
    item->kernel.launch.ctx = launch->ctx ? launch->ctx : this_thread.context;
    if (launch->extra)
        return unpack_extra(item, launch->extra);
    for (size_t index = 0, offset, size; function_parameter(launch->func, index, &offset, &size);
         index++) {
        if (!launch->kernelParams)
            return CUDA_ERROR_INVALID_VALUE;
        memcpy(item->kernel.parameters + offset, launch->kernelParams[index], size);
    }
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuLaunchKernel, _ptsz, 4000,
             (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
              unsigned group_x, unsigned group_y, unsigned group_z, unsigned shared,
              CUstream stream, void **parameters, void **extra),
             (function, grid_x, grid_y, grid_z, group_x, group_y, group_z, shared, stream,
              parameters, extra))
{
    CUresult result = stream_resolve(&stream);
    const CUDA_KERNEL_NODE_PARAMS launch = {function,   grid_x,  grid_y,  grid_z,
                                            group_x,    group_y, group_z, shared,
                                            parameters, extra,   NULL,    stream->context};
    work item;
    result = result ? result : work_make_kernel(&item, &launch);
    return result ? result : stream_submit(stream, &item);
}

STREAM_ENTRY(cuLaunchCooperativeKernel, _ptsz, 9000,
             (CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
              unsigned group_x, unsigned group_y, unsigned group_z, unsigned shared,
              CUstream stream, void **parameters),
             (function, grid_x, grid_y, grid_z, group_x, group_y, group_z, shared, stream,
              parameters))
{
    return cuLaunchKernel_body(function, grid_x, grid_y, grid_z, group_x, group_y, group_z, shared,
                               stream, parameters, NULL);
}

STREAM_ENTRY(cuLaunchKernelEx, _ptsz, 11060,
             (const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra),
             (config, function, parameters, extra))
{
    if (!config)
        return CUDA_ERROR_INVALID_VALUE;
    return cuLaunchKernel_body(function, config->gridDimX, config->gridDimY, config->gridDimZ,
                               config->blockDimX, config->blockDimY, config->blockDimZ,
                               config->sharedMemBytes, config->hStream, parameters, extra);
}

/* ---- The deprecated forms ---- */

ENTRY(cuParamSetv, 2000, NEEDS_CONTEXT,
      (CUfunction function, int offset, void *value, unsigned size),
      (function, offset, value, size))
{
    if ((size_t)(unsigned)offset + size > sizeof function->preset)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(function->preset + offset, value, size);
    return CUDA_SUCCESS;
}

ENTRY(cuParamSeti, 2000, NEEDS_CONTEXT, (CUfunction function, int offset, unsigned value),
      (function, offset, value))
{
    return cuParamSetv_body(function, offset, &value, sizeof value);
}

ENTRY(cuParamSetSize, 2000, NEEDS_CONTEXT, (CUfunction function, unsigned size), (function, size))
{
    function->preset_size = size;
    return CUDA_SUCCESS;
}

ENTRY(cuLaunchGridAsync, 2000, NEEDS_CONTEXT,
      (CUfunction function, int width, int height, CUstream stream),
      (function, width, height, stream))
{
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, function->preset, CU_LAUNCH_PARAM_BUFFER_SIZE,
                     &function->preset_size, CU_LAUNCH_PARAM_END};
    return cuLaunchKernel_body(function, (unsigned)width, (unsigned)height, 1, 1, 1, 1, 0, stream,
                               NULL, extra);
}

ENTRY(cuLaunchGrid, 2000, NEEDS_CONTEXT, (CUfunction function, int width, int height),
      (function, width, height))
{
    return cuLaunchGridAsync_body(function, width, height, NULL);
}

ENTRY(cuLaunch, 2000, NEEDS_CONTEXT, (CUfunction function), (function))
{
    return cuLaunchGridAsync_body(function, 1, 1, NULL);
}

/* ---- Host functions ---- */

/* One at a time: the real driver may run every stream's host functions on one thread. */
static void run_host_function(const work *item)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    this_thread.in_host_function = true;
    if (item->host.callback)
        item->host.callback(item->host.stream, CUDA_SUCCESS, item->host.call.userData);
    else
        item->host.call.fn(item->host.call.userData);
    this_thread.in_host_function = false;
    pthread_mutex_unlock(&turn);
}

work work_make_host_call(CUhostFn function, void *argument)
{
    return (work){.type = CU_GRAPH_NODE_TYPE_HOST,
                  .run = run_host_function,
                  .host.call = {function, argument}};
}

STREAM_ENTRY(cuLaunchHostFunc, _ptsz, 10000, (CUstream stream, CUhostFn function, void *argument),
             (stream, function, argument))
{
    const work item = work_make_host_call(function, argument);
    return function ? stream_submit(stream, &item) : CUDA_ERROR_INVALID_VALUE;
}

STREAM_ENTRY(cuStreamAddCallback, _ptsz, 5000,
             (CUstream stream, CUstreamCallback callback, void *argument, unsigned flags),
             (stream, callback, argument, flags))
{
    work item = work_make_host_call(NULL, argument);
    item.host.callback = callback;
    item.host.stream = stream;
    return callback && !flags ? stream_submit(stream, &item) : CUDA_ERROR_INVALID_VALUE;
}
