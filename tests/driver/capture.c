/* Stream capture, and what it forbids. */
#include "driver/streams.h"

#include <stdlib.h>

CUresult capture_forbid(struct capture *capture, const char *rule)
{
    capture->invalidated = true;
    return driver_complain(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, rule);
}

CUresult capture_check_unsafe_call(void)
{
    if (this_thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    for (CUstream stream = all_streams; stream; stream = stream->next) {
        struct capture *capture = stream->capture;
        if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
            continue;
        if (capture->thread == &this_thread ||
            (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
             this_thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL))
            return capture_forbid(capture, "the capture mode forbids the call");
    }
    return CUDA_SUCCESS;
}

ENTRY(cuThreadExchangeStreamCaptureMode, 10010, NEEDS_INIT, (CUstreamCaptureMode * mode), (mode))
{
    const CUstreamCaptureMode previous = this_thread.capture_mode;
    this_thread.capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuStreamBeginCapture_v2, _ptsz, 10010, (CUstream stream, CUstreamCaptureMode mode),
             (stream, mode))
{
    if (stream == CU_STREAM_LEGACY || (!stream && !this_thread.call->per_thread))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    const CUresult result = stream_resolve(&stream);
    if (result || stream->capture)
        return result ? result : CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = malloc(sizeof *stream->capture);
    CUgraph graph = calloc(1, sizeof *graph);
    if (!stream->capture || !graph)
        abort();
    static cuuint64_t captures;
    *stream->capture = (struct capture){graph, stream, mode, &this_thread, false, ++captures};
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuStreamEndCapture, _ptsz, 10000, (CUstream stream, CUgraph *graph), (stream, graph))
{
    const CUresult result = stream_resolve(&stream);
    struct capture *capture = stream->capture;
    if (result || !capture || capture->origin != stream)
        return result ? result : CUDA_ERROR_ILLEGAL_STATE;
    for (CUstream joined = all_streams; joined; joined = joined->next)
        if (joined->capture == capture)
            joined->capture = NULL;
    *graph = capture->invalidated ? NULL : capture->graph;
    free(capture);
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

STREAM_ENTRY(cuStreamIsCapturing, _ptsz, 10000, (CUstream stream, CUstreamCaptureStatus *status),
             (stream, status))
{
    const CUresult result = stream_resolve(&stream);
    if (!stream->capture)
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (stream->capture->invalidated)
        *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return result;
}

STREAM_ENTRY(cuStreamGetCaptureInfo_v2, _ptsz, 11030,
             (CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
              const CUgraphNode **after, size_t *after_count),
             (stream, status, id, graph, after, after_count))
{
    CUresult result = after || after_count ? CUDA_ERROR_NOT_SUPPORTED : stream_resolve(&stream);
    if (result || (result = cuStreamIsCapturing_body(stream, status)) || !stream->capture)
        return result;
    *id = stream->capture->id;
    *graph = stream->capture->graph;
    return CUDA_SUCCESS;
}
