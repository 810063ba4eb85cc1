#include "interposer/captures.h"

#include "api/private.h"
#include "interposer/devices.h"
#include "interposer/serving.h"

/* One for each buffer, and guarded as that is: by being lent. */
static struct use {
    uint64_t capture; /* whose graph holds the buffer */
    CUevent last;     /* behind the last product that used it */
    bool is_marked;   /* that event was recorded */
} uses[OPERAND_BUFFERS];

static bool describe(CUstream stream, cuuint64_t *id, CUgraph *graph)
{
    CUstreamCaptureStatus status;
    return driver()->cuStreamGetCaptureInfo_v2(stream, &status, id, graph, NULL, NULL) ==
               CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

uint64_t captures_find(CUstream stream)
{
    CUcontext current;
    cuuint64_t id;
    CUgraph graph;
    /* The program may destroy any other context, and its events with it. */
    const bool is_here = serving_has_memory() && !driver()->cuCtxGetCurrent(&current) &&
                         current == serving_context() && !devices_stream_is_elsewhere(stream);
    return is_here && describe(stream, &id, &graph) ? id : 0;
}

/* CUDA calls it once the graph, its clones and their executables are all gone. */
static void release(void *capture)
{
    ferry_private_operands_release((uintptr_t)capture);
}

static bool tie_to_graph(CUstream stream)
{
    cuuint64_t id;
    CUgraph graph;
    CUuserObject object;
    if (!describe(stream, &id, &graph) ||
        driver()->cuUserObjectCreate(&object, (void *)(uintptr_t)id, release, 1,
                                     CU_USER_OBJECT_NO_DESTRUCTOR_SYNC))
        return false;
    /* After a failure the object is kept, since its end would free the capture's other buffers. */
    return !driver()->cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
}

bool captures_begin(struct operand_buffer *buffer, CUstream stream)
{
    struct use *use = &uses[buffer->number];
    /* The program may have moved the stream to another branch of the graph since. */
    if (use->capture == buffer->capture)
        return use->is_marked && !driver()->cuStreamWaitEvent(stream, use->last, 0);
    if ((!use->last && driver()->cuEventCreate(&use->last, CU_EVENT_DISABLE_TIMING)) ||
        !tie_to_graph(stream))
        return false;
    use->capture = buffer->capture;
    return true;
}

void captures_end(const struct operand_buffer *buffer, CUstream stream)
{
    struct use *use = &uses[buffer->number];
    use->is_marked = !driver()->cuEventRecord(use->last, stream);
}

void captures_stop(void)
{
    for (struct use *use = uses; use < uses + OPERAND_BUFFERS; use++) {
        if (use->last)
            (void)driver()->cuEventDestroy_v2(use->last);
        *use = (struct use){0};
    }
}
