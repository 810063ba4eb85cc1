/* Host functions and stream callbacks. Ferry's ledger has each from before it is queued to its end.
 */
#include "interposer/host_functions.h"

#include "api/private.h"
#include "base/cancel.h"

#include <pthread.h>
#include <stdlib.h>

struct host_call {
    CUhostFn function;
    CUstreamCallback callback;
    void *data;
    void *ticket;
};

/* Read-locked while one enters the ledger, and write-locked during a pause. */
static pthread_rwlock_t entrance = PTHREAD_RWLOCK_INITIALIZER;

bool host_functions_pause(void)
{
    pthread_rwlock_wrlock(&entrance);
    const bool is_clear = !ferry_private_has_host_function();
    if (!is_clear)
        host_functions_resume();
    return is_clear;
}

void host_functions_resume(void)
{
    pthread_rwlock_unlock(&entrance);
}

static struct host_call *begin_call(struct host_call model)
{
    struct host_call *call = malloc(sizeof *call);
    pthread_rwlock_rdlock(&entrance);
    const bool has_begun = call && ferry_private_host_function_begin(&model.ticket) == 0;
    pthread_rwlock_unlock(&entrance);
    if (has_begun) {
        *call = model;
        return call;
    }
    free(call);
    return NULL;
}

static void end_call(struct host_call *call)
{
    ferry_private_host_function_end(call->ticket);
    free(call);
}

static void run_call(CUstream stream, CUresult status, void *argument)
{
    struct host_call *call = argument;
    ferry_private_host_function_run();
    if (call->callback)
        call->callback(stream, status, call->data);
    else if (call->function && status == CUDA_SUCCESS)
        call->function(call->data);
    end_call(call);
}

/* Always as a callback: after a kernel's fault the driver drops host functions, but calls these. */
static CUresult queue_call(struct host_call model, CUstream stream, unsigned flags)
{
    DEFER_CANCELLATION;
    struct host_call *call = begin_call(model);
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
    return queue_call((struct host_call){.function = function, .data = data}, actual, 0);
}

/* The mode says only whether the driver's thread spins or sleeps while it waits. */
WRAP_TWO(cuLaunchHostFunc_v2, _ptsz,
         (CUstream stream, CUhostFn function, void *data, unsigned mode),
         (stream, function, data, mode))
{
    CUstream actual = stream_or(stream, default_stream);
    if (!function || stream_is_capturing(actual))
        return real(stream, function, data, mode);
    return queue_call((struct host_call){.function = function, .data = data}, actual, 0);
}

WRAP_TWO(cuStreamAddCallback, _ptsz,
         (CUstream stream, CUstreamCallback callback, void *data, unsigned flags),
         (stream, callback, data, flags))
{
    if (!callback)
        return real(stream, callback, data, flags);
    return queue_call((struct host_call){.callback = callback, .data = data},
                      stream_or(stream, default_stream), flags);
}

struct host_call *host_functions_begin_graph(void)
{
    return begin_call((struct host_call){0});
}

void host_functions_end_graph(struct host_call *call, CUstream stream, bool is_launched)
{
    if (is_launched && !driver()->cuStreamAddCallback(stream, run_call, call, 0))
        return;
    /* Waiting does that function's job too. */
    if (is_launched)
        (void)stream_wait_for(stream);
    end_call(call);
}
