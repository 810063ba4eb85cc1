#include "driver/streams.h"

#include <stdlib.h>

struct CUevent_st {
    CUcontext context;
    struct moment moment;
    bool captured; /* it stands for a place in a graph, not in a stream */
    bool is_timed;
    double time;
};

ENTRY(cuEventCreate, 2000, NEEDS_CONTEXT, (CUevent * event, unsigned flags), (event, flags))
{
    *event = malloc(sizeof **event);
    if (*event)
        **event = (struct CUevent_st){.context = this_thread.context,
                                      .is_timed = !(flags & CU_EVENT_DISABLE_TIMING)};
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

ENTRY(cuEventDestroy_v2, 4000, NEEDS_INIT, (CUevent event), (event))
{
    for (CUstream stream = all_streams; stream; stream = stream->next)
        for (work *item = stream->queue.first; item; item = item->next)
            item->end_time = item->end_time == &event->time ? NULL : item->end_time;
    free(event);
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuEventRecord, _ptsz, 2000, (CUevent event, CUstream stream), (event, stream))
{
    CUresult result = stream_resolve(&stream);
    if (!result && event->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!result && !stream->capture)
        result = stream_submit(stream, &(work){.type = CU_GRAPH_NODE_TYPE_EMPTY,
                                               .end_time = event->is_timed ? &event->time : NULL});
    if (result)
        return result;
    event->captured = stream->capture;
    event->moment = (struct moment){stream, stream->capture ? 0 : stream->queue.last->ticket};
    return CUDA_SUCCESS;
}

static CUresult check_waitable(CUevent event)
{
    if (event->captured)
        return driver_complain(CUDA_ERROR_CAPTURED_EVENT, "a captured event was waited for");
    return capture_check_unsafe_call();
}

ENTRY(cuEventQuery, 2000, NEEDS_INIT, (CUevent event), (event))
{
    const CUresult result = check_waitable(event);
    return result || moment_has_passed(event->moment) ? result : CUDA_ERROR_NOT_READY;
}

ENTRY(cuEventElapsedTime, 2000, NEEDS_INIT, (float *milliseconds, CUevent start, CUevent end),
      (milliseconds, start, end))
{
    const CUresult result = check_waitable(end);
    if (result || !start->is_timed || !end->is_timed)
        return result ? result : CUDA_ERROR_INVALID_HANDLE;
    if (!moment_has_passed(start->moment) || !moment_has_passed(end->moment))
        return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(end->time - start->time);
    return CUDA_SUCCESS;
}

ENTRY(cuEventSynchronize, 2000, NEEDS_INIT, (CUevent event), (event))
{
    const CUresult result = check_waitable(event);
    return result ? result : moment_wait(event->moment);
}

STREAM_ENTRY(cuStreamWaitEvent, _ptsz, 3020, (CUstream stream, CUevent event, unsigned flags),
             (stream, event, flags))
{
    const CUresult result = flags ? CUDA_ERROR_INVALID_VALUE : stream_resolve(&stream);
    if (result)
        return result;
    if (event->captured) {
        stream->capture = event->moment.stream->capture;
        return CUDA_SUCCESS;
    }
    if (stream->capture)
        return capture_forbid(stream->capture, "a graph waits for work outside it");
    return stream_submit(stream, &(work){.type = CU_GRAPH_NODE_TYPE_EMPTY, .after = event->moment});
}
