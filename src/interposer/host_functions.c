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

static void run_function(void *argument)
{
    struct call *call = argument;
    if (call->function)
        call->function(call->data);
    end_call(call);
}

static void run_callback(CUstream stream, CUresult status, void *argument)
{
    struct call *call = argument;
    call->callback(stream, status, call->data);
    end_call(call);
}

WRAP_TWO(cuLaunchHostFunc, _ptsz, (CUstream stream, CUhostFn function, void *data),
         (stream, function, data))
{
    /* A captured one becomes a host node, which is noticed when its graph is instantiated. */
    if (!function || stream_is_capturing(stream_or(stream, default_stream)))
        return real(stream, function, data);
    DEFER_CANCELLATION;
    struct call *call = begin_call((struct call){.function = function, .data = data});
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    const CUresult result = real(stream, run_function, call);
    if (result)
        end_call(call);
    return result;
}

WRAP_TWO(cuStreamAddCallback, _ptsz,
         (CUstream stream, CUstreamCallback callback, void *data, unsigned flags),
         (stream, callback, data, flags))
{
    if (!callback)
        return real(stream, callback, data, flags);
    DEFER_CANCELLATION;
    struct call *call = begin_call((struct call){.callback = callback, .data = data});
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    const CUresult result = real(stream, run_callback, call, flags);
    if (result)
        end_call(call);
    return result;
}

CUresult host_functions_launch_graph(__typeof__(cuGraphLaunch) *real, CUgraphExec executable,
                                     CUstream stream)
{
    DEFER_CANCELLATION;
    struct call *call = begin_call((struct call){0});
    if (!call)
        return CUDA_ERROR_OUT_OF_MEMORY;
    const CUresult result = real(executable, stream);
    if (result || driver()->cuLaunchHostFunc(stream, run_function, call)) {
        /* Waiting does that function's job too. */
        if (!result)
            (void)driver()->cuStreamSynchronize(stream);
        end_call(call);
    }
    return result;
}
