/* The CUDA backend's queues: a stream, and an event for each mark. */
#include "backend/cuda_device.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>

#define COPIES_PER_CALL 256
/* Up to this many, writing words one by one is quicker than starting a copy. */
#define MOST_WORD_WRITES 16

struct mark {
    struct mark *next;
    CUevent event;
    uint64_t number;
};

struct queue {
    struct cuda_device *device;
    CUstream stream;
    bool owns_stream;
    _Atomic bool borrows_stream;
    uint64_t marked;

    pthread_mutex_t polling; /* lets one thread at a time take marks off the list */
    pthread_mutex_t lock;    /* guards the rest, and is never held across a CUDA call */
    struct mark *pending, *last_pending, *spare;
    uint64_t passed;
};

int cuda_create_queue(struct backend *backend, enum queue_kind kind, void *native,
                      struct queue **created)
{
    struct queue *queue = malloc(sizeof *queue);
    if (!queue)
        return error_no_memory();
    *queue = (struct queue){.device = (struct cuda_device *)backend,
                            .stream = native,
                            .owns_stream = kind == QUEUE_KIND_OWN,
                            .polling = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    const int error = queue->owns_stream
                          ? CUDA_CALL(queue->device, "create a stream",
                                      cuStreamCreate(&queue->stream, CU_STREAM_NON_BLOCKING))
                          : 0;
    if (error)
        free(queue);
    else
        *created = queue;
    return error;
}

static void destroy_marks(struct mark *mark)
{
    while (mark) {
        struct mark *next = mark->next;
        if (mark->event)
            cuda.cuEventDestroy(mark->event);
        free(mark);
        mark = next;
    }
}

void cuda_destroy_queue(struct queue *queue)
{
    const struct cuda_caller previous = cuda_enter(queue->device);
    destroy_marks(queue->pending);
    destroy_marks(queue->spare);
    if (queue->owns_stream)
        cuda.cuStreamDestroy(queue->stream);
    cuda_leave(queue->device, previous);
    free(queue);
}

void *cuda_native_queue(struct queue *queue)
{
    /* Named, because NULL means another stream to code built with per-thread default streams. */
    return queue->stream ? queue->stream : CU_STREAM_LEGACY;
}

void cuda_borrow(struct queue *queue, void *native)
{
    queue->borrows_stream = true;
    queue->stream = native;
}

/* ---- Copies ---- */

static bool may_use(const struct queue *queue, enum feature feature)
{
    return queue->device->backend.features & feature;
}

/* A driver may offer a feature and then refuse it, having done nothing. It is not asked again. */
static bool was_accepted(const struct queue *queue, enum feature feature, CUresult result)
{
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        queue->device->backend.features &= ~feature;
    return result != CUDA_ERROR_NOT_SUPPORTED;
}

/* Returns false, having done nothing, if the words must be copied instead. */
static bool write_words(const struct queue *queue, const struct copy *copies, size_t count,
                        CUresult *result)
{
    CUstreamBatchMemOpParams writes[MOST_WORD_WRITES];
    unsigned words = 0;
    for (const struct copy *copy = copies; copy < copies + count; copy++) {
        for (size_t word = 0; word < copy->size / sizeof(uint32_t); word++) {
            if (words == LENGTH(writes))
                return false;
            writes[words++].writeValue = (struct CUstreamMemOpWriteValueParams_st){
                .operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                .address = (CUdeviceptr)((uint32_t *)copy->to + word),
                .value = ((const uint32_t *)copy->from)[word],
            };
        }
    }
    *result = cuda.cuStreamBatchMemOp(queue->stream, words, writes, 0);
    return was_accepted(queue, FEATURE_STREAM_MEMORY_OPS, *result);
}

static CUresult copy_some(const struct queue *queue, const struct copy *copies, size_t count)
{
    if (count > 1 && may_use(queue, FEATURE_BATCHED_COPIES)) {
        CUdeviceptr to[COPIES_PER_CALL];
        CUdeviceptr from[COPIES_PER_CALL];
        size_t sizes[COPIES_PER_CALL];
        for (size_t index = 0; index < count; index++) {
            to[index] = (CUdeviceptr)copies[index].to;
            from[index] = (CUdeviceptr)copies[index].from;
            sizes[index] = copies[index].size;
        }
        /* The flag asks for a copy engine: a copy made by a kernel could wait for the program's. */
        CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                                         .flags = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE};
        size_t first = 0;
        const CUresult result = cuda.cuMemcpyBatchAsync_v2(to, from, sizes, count, &attributes,
                                                           &first, 1, queue->stream);
        if (was_accepted(queue, FEATURE_BATCHED_COPIES, result))
            return result;
    }
    CUresult result = CUDA_SUCCESS;
    for (const struct copy *copy = copies; !result && copy < copies + count; copy++)
        result = cuda.cuMemcpyAsync((CUdeviceptr)copy->to, (CUdeviceptr)copy->from, copy->size,
                                    queue->stream);
    return result;
}

static CUresult copy_all(const struct queue *queue, const struct copy *copies, size_t count)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t done = 0; !result && done < count; done += COPIES_PER_CALL)
        result = copy_some(queue, copies + done, MIN(count - done, COPIES_PER_CALL));
    return result;
}

int cuda_copy(struct queue *queue, enum copy_kind kind, const struct copy *copies, size_t count)
{
    CUresult result = CUDA_SUCCESS;
    const struct cuda_caller previous = cuda_enter(queue->device);
    if (kind != COPY_WORDS || !may_use(queue, FEATURE_STREAM_MEMORY_OPS) ||
        !write_words(queue, copies, count, &result))
        result = copy_all(queue, copies, count);
    cuda_leave(queue->device, previous);
    return cuda_check(result, "copy blocks");
}

/* ---- Kernels ---- */

static int launch_builtin(const struct queue *queue, const ferry_kernel *kernel, size_t max_threads,
                          const ferry_view *view, const void *args)
{
    const struct cuda_device *device = queue->device;
    for (size_t index = 0; index < BUILTIN_KERNELS; index++) {
        if (kernel != builtin_kernels[index])
            continue;
        const struct loaded_kernel *loaded = &device->builtins[index][view->has_extras != 0];
        const unsigned groups = ferry_group_count(
            max_threads, (unsigned)(loaded->groups_per_multiprocessor * device->multiprocessors));
        void *parameters[] = {(void *)view, (void *)args};
        return CUDA_CALL(device, "launch a kernel",
                         cuLaunchKernel(loaded->function, groups, 1, 1, FERRY_THREADS_PER_GROUP, 1,
                                        1, 0, queue->stream, parameters, NULL));
    }
    return error_set(ENOEXEC,
                     "the kernel %s has no GPU code: build it with nvcc, or set "
                     "FERRY_BACKEND=emulated",
                     kernel->name);
}

int cuda_launch(struct queue *queue, const ferry_kernel *kernel, size_t max_threads,
                const ferry_view *view, const void *args)
{
    if (!kernel->launch_cuda)
        return launch_builtin(queue, kernel, max_threads, view, args);
    const struct cuda_caller previous = cuda_enter(queue->device);
    const int result =
        kernel->launch_cuda(view, args, max_threads, (unsigned)queue->device->multiprocessors,
                            cuda_native_queue(queue));
    cuda_leave(queue->device, previous);
    /* The CUDA runtime numbers its errors as the driver does. */
    const int error = cuda_check((CUresult)result, "launch it");
    return error ? error_set(-error, "kernel %s: %s", kernel->name, ferry_last_error()) : 0;
}

/* ---- Marks ---- */

static struct mark *take_spare_mark(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct mark *mark = queue->spare;
    if (mark)
        queue->spare = mark->next;
    pthread_mutex_unlock(&queue->lock);
    return mark ? mark : calloc(1, sizeof *mark);
}

int cuda_mark(struct queue *queue)
{
    struct mark *mark = take_spare_mark(queue);
    int error = mark ? 0 : error_no_memory();
    if (mark && !mark->event)
        error = CUDA_CALL(queue->device, "create an event",
                          cuEventCreate(&mark->event, CU_EVENT_DISABLE_TIMING));
    if (mark && !error)
        error =
            CUDA_CALL(queue->device, "record an event", cuEventRecord(mark->event, queue->stream));
    /* Waiting does a mark's job too. */
    const bool recorded = mark && !error;
    if (!recorded)
        error = cuda_wait(queue);

    pthread_mutex_lock(&queue->lock);
    queue->marked++;
    if (recorded) {
        *mark = (struct mark){NULL, mark->event, queue->marked};
        *(queue->pending ? &queue->last_pending->next : &queue->pending) = mark;
        queue->last_pending = mark;
    } else {
        queue->passed = queue->marked;
    }
    if (mark && !recorded) {
        mark->next = queue->spare;
        queue->spare = mark;
    }
    pthread_mutex_unlock(&queue->lock);
    return error;
}

int cuda_poll(struct queue *queue, uint64_t *marks)
{
    CUresult failure = CUDA_SUCCESS;
    const struct cuda_caller previous = cuda_enter(queue->device);
    pthread_mutex_lock(&queue->polling);
    pthread_mutex_lock(&queue->lock);
    for (struct mark *mark; (mark = queue->pending);) {
        pthread_mutex_unlock(&queue->lock);
        const CUresult result = cuda.cuEventQuery(mark->event);
        pthread_mutex_lock(&queue->lock);
        if (result == CUDA_ERROR_NOT_READY)
            break;
        failure = result ? result : failure;
        queue->passed = MAX(queue->passed, mark->number);
        queue->pending = mark->next;
        mark->next = queue->spare;
        queue->spare = mark;
    }
    *marks = queue->passed;
    pthread_mutex_unlock(&queue->lock);
    pthread_mutex_unlock(&queue->polling);
    cuda_leave(queue->device, previous);
    return cuda_check(failure, "finish queued work");
}

int cuda_wait(struct queue *queue)
{
    return CUDA_CALL(queue->device, "finish queued work", cuStreamSynchronize(queue->stream));
}

int cuda_is_drained(struct queue *queue, bool *drained)
{
    /* The caller goes on to wait for the marks, which is all that a borrowed stream allows. */
    if ((*drained = queue->borrows_stream))
        return 0;
    const struct cuda_caller previous = cuda_enter(queue->device);
    const CUresult result = cuda.cuStreamQuery(queue->stream);
    cuda_leave(queue->device, previous);
    *drained = result != CUDA_ERROR_NOT_READY;
    return *drained ? cuda_check(result, "finish queued work") : 0;
}
