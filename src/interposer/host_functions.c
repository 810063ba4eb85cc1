/* Host functions and stream callbacks. Ferry's ledger has each from before it is queued to its end.
 */
#include "interposer/host_functions.h"

#include "api/private.h"
#include "base/cancel.h"

#include <stdlib.h>

struct call {
    CUhostFn function;
    CUstreamCallback callback;
    void *data;
    void *ticket;
};

static struct call *begin_call(struct call model)
{
    struct call *call = malloc(sizeof *call);
    if (call && ferry_private_host_function_begin(&model.ticket) == 0) {
        *call = model;
        return call;
    }
    free(call);
    return NULL;
}

static void end_call(struct call *call)
{
    ferry_private_host_function_end(call->ticket);
    free(call);
}

static void run_call(CUstream stream, CUresult status, void *argument)
{
    struct call *call = argument;
    ferry_private_host_function_run();
    if (call->callback)
        call->callback(stream, status, call->data);
    else if (call->function && status == CUDA_SUCCESS)
        call->function(call->data);
    end_call(call);
}

/* Always as a callback: after a kernel's fault the driver drops host functions, but calls these. */
static CUresult queue_call(struct call model, CUstream stream, unsigned flags)
{
    DEFER_CANCELLATION;
    struct call *call = begin_call(model);
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    const CUresult result = driver()->cuStreamAddCallback(stream, run_call, call, flags);
    if (result)
        end_call(call);
    return result;
}

WRAP_TWO(cuLaunchHostFunc, _ptsz, (CUstream stream, CUhostFn function, void *data),
         (stream, function, data))
{
    CUstream actual = stream_or(stream, default_stream);
    /* A captured one becomes a host node, which is noticed when its graph is instantiated. */
    if (!function || stream_is_capturing(actual))
        return real(stream, function, data);
    return queue_call((struct call){.function = function, .data = data}, actual, 0);
}

/* The mode says only whether the driver's thread spins or sleeps while it waits. */
WRAP_TWO(cuLaunchHostFunc_v2, _ptsz,
         (CUstream stream, CUhostFn function, void *data, unsigned mode),
         (stream, function, data, mode))
{
    CUstream actual = stream_or(stream, default_stream);
    if (!function || stream_is_capturing(actual))
        return real(stream, function, data, mode);
    return queue_call((struct call){.function = function, .data = data}, actual, 0);
}

WRAP_TWO(cuStreamAddCallback, _ptsz,
         (CUstream stream, CUstreamCallback callback, void *data, unsigned flags),
         (stream, callback, data, flags))
{
    if (!callback)
        return real(stream, callback, data, flags);
    return queue_call((struct call){.callback = callback, .data = data},
                      stream_or(stream, default_stream), flags);
}

CUresult host_functions_launch_graph(__typeof__(cuGraphLaunch) *real, CUgraphExec executable,
                                     CUstream stream)
{
    DEFER_CANCELLATION;
    struct call *call = begin_call((struct call){0});
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    const CUresult result = real(executable, stream);
    if (result || driver()->cuStreamAddCallback(stream, run_call, call, 0)) {
        /* Waiting does that function's job too. */
        if (!result)
            (void)stream_wait_for(stream);
        end_call(call);
    }
    return result;
}
