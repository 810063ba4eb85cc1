/*
 * Following plain work to its end. Each stream has two events, and every launch records the open
 * one again, which needs no list. A poll closes the event that it asks about, and so sees progress
 * even while launches keep coming.
 */
#include "backend/cuda_device.h"

#include <stdatomic.h>
#include <stdlib.h>

struct plain_stream {
    struct timeline timeline;
    struct plain_stream *next;
    unsigned long long id;
    CUevent events[2];
    uint64_t marks[2]; /* the latest that each event stands for */
    unsigned open;
    unsigned recording;
    uint64_t marks_made; /* once all are passed, any stream may take this record over */
    bool foreign; /* in a context of the program's, which may be gone once the work has ended */
};

static struct plain_stream *add_stream(struct cuda_device *device, bool foreign)
{
    struct plain_stream *stream = calloc(1, sizeof *stream);
    if (!stream || cuda.cuEventCreate(&stream->events[0], CU_EVENT_DISABLE_TIMING) ||
        cuda.cuEventCreate(&stream->events[1], CU_EVENT_DISABLE_TIMING)) {
        if (stream && stream->events[0])
            cuda.cuEventDestroy(stream->events[0]);
        free(stream);
        return NULL;
    }
    stream->foreign = foreign;
    stream->next = device->plain_streams;
    return device->plain_streams = stream;
}

/* With marks_lock. */
static struct plain_stream *find_stream(struct cuda_device *device, unsigned long long id,
                                        bool foreign)
{
    struct plain_stream *idle = NULL;
    for (struct plain_stream *stream = device->plain_streams; stream; stream = stream->next) {
        if (stream->id == id)
            return stream;
        if (stream->timeline.marks_passed == stream->marks_made && !stream->recording &&
            !stream->foreign && !foreign)
            idle = stream;
    }
    idle = idle ? idle : add_stream(device, foreign);
    if (idle)
        idle->id = id;
    return idle;
}

/*
 * A handle may be reused, or mean a different stream on each thread, so streams go by id. Drivers
 * before CUDA 12 have none. There the handle stands in, but not in the program's own contexts:
 * it might lead to the events of one that has been destroyed.
 */
static CUresult identify(CUstream native, bool foreign, unsigned long long *id)
{
    static atomic_ullong thread_count;
    static _Thread_local unsigned long long this_thread; /* odd and above 2, unlike any handle */
    if (cuda.cuStreamGetId)
        return cuda.cuStreamGetId(native, id);
    if (!this_thread)
        this_thread = 2 * ++thread_count + 1;
    *id = native == CU_STREAM_PER_THREAD ? this_thread : (uintptr_t)native;
    return foreign ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

/* With marks_lock, which it drops meanwhile. */
static CUresult record(struct cuda_device *device, struct plain_stream *stream, CUstream native,
                       uint64_t *mark)
{
    const unsigned open = stream->open;
    /* Without ids, the latest mark may be in a destroyed stream that had this handle. */
    const bool may_overtake =
        !cuda.cuStreamGetId && stream->timeline.marks_passed < stream->marks_made;
    CUevent latest = stream->events[stream->marks[1] > stream->marks[0]];
    stream->recording++;
    pthread_mutex_unlock(&device->marks_lock);
    CUresult result = may_overtake ? cuda.cuStreamWaitEvent(native, latest, 0) : CUDA_SUCCESS;
    if (!result)
        result = cuda.cuEventRecord(stream->events[open], native);
    pthread_mutex_lock(&device->marks_lock);
    stream->recording--;
    if (!result)
        *mark = stream->marks[open] = ++stream->marks_made;
    return result;
}

int cuda_mark_plain(struct backend *backend, void *native, struct timeline **timeline,
                    uint64_t *mark)
{
    struct cuda_device *device = cuda_device_of(backend);
    /* In the caller's context, which decides what the default stream is. */
    CUcontext context = NULL;
    backend_assert_unlocked();
    cuda.cuCtxGetCurrent(&context);
    if (!context)
        cuda.cuCtxSetCurrent(device->context);
    const bool foreign = context && context != device->context;
    unsigned long long id;
    CUresult result = identify(native, foreign, &id);

    pthread_mutex_lock(&device->marks_lock);
    struct plain_stream *stream = result ? NULL : find_stream(device, id, foreign);
    if (stream && !(result = record(device, stream, native, mark)))
        *timeline = &stream->timeline;
    pthread_mutex_unlock(&device->marks_lock);

    /* Waiting does a mark's job too. */
    if (!stream || result) {
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        cuda_exchange_capture_mode(&mode);
        result = cuda.cuStreamSynchronize(native);
        cuda_exchange_capture_mode(&mode);
    }
    return cuda_check(result, "follow a plain launch");
}

/* With marks_lock, which it drops meanwhile. Asks about the older event that is not passed yet. */
static CUresult poll_event(struct cuda_device *device, struct plain_stream *stream)
{
    const bool closed_is_passed = stream->marks[!stream->open] <= stream->timeline.marks_passed;
    const unsigned index = closed_is_passed ? stream->open : !stream->open;
    const uint64_t mark = stream->marks[index];
    /* Two threads' marks might be counted out of order if they were on different events. */
    if (closed_is_passed && !stream->recording)
        stream->open = !stream->open;
    pthread_mutex_unlock(&device->marks_lock);
    const struct cuda_caller previous = cuda_enter(device);
    const CUresult result = cuda.cuEventQuery(stream->events[index]);
    cuda_leave(device, previous);
    pthread_mutex_lock(&device->marks_lock);
    if (result != CUDA_ERROR_NOT_READY && mark > stream->timeline.marks_passed)
        stream->timeline.marks_passed = mark;
    return result;
}

int cuda_poll_plain(struct backend *backend, bool *any)
{
    struct cuda_device *device = cuda_device_of(backend);
    CUresult failure = CUDA_SUCCESS;
    pthread_mutex_lock(&device->marks_lock);
    for (struct plain_stream *stream = device->plain_streams; stream; stream = stream->next) {
        for (int turn = 0; turn < 2 && stream->timeline.marks_passed < stream->marks_made; turn++) {
            const CUresult result = poll_event(device, stream);
            if (result == CUDA_ERROR_NOT_READY)
                break;
            *any = true;
            failure = result ? result : failure;
        }
    }
    pthread_mutex_unlock(&device->marks_lock);
    return cuda_check(failure, "finish a plain launch");
}

void cuda_destroy_plain_marks(struct cuda_device *device)
{
    while (device->plain_streams) {
        struct plain_stream *stream = device->plain_streams;
        device->plain_streams = stream->next;
        for (size_t index = 0; !stream->foreign && index < LENGTH(stream->events); index++)
            cuda.cuEventDestroy(stream->events[index]);
        free(stream);
    }
}
