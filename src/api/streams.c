/* Streams, and launching kernels on them. */
#include "api/api.h"

#include <ferry/device.h>

#include <errno.h>

static int create(const char *call, int device, enum queue_kind kind, void *native,
                  ferry_stream **stream)
{
    if (!stream)
        return error_set(EINVAL, "%s: the pointer for the result is NULL", call);
    struct runtime *runtime;
    int error = api_check_device(call, device);
    if (error || (error = api_runtime(&runtime)))
        return error;
    return stream_create(runtime, kind, native, stream);
}

int ferry_stream_create(int device, ferry_stream **stream)
{
    DEFER_CANCELLATION;
    return create(__func__, device, QUEUE_KIND_OWN, NULL, stream);
}

int ferry_stream_wrap(int device, void *cuda_stream, ferry_stream **stream)
{
    DEFER_CANCELLATION;
    return create(__func__, device, QUEUE_KIND_WRAPPED, cuda_stream, stream);
}

static int find_stream(const char *call, struct runtime **runtime, ferry_stream **stream)
{
    const int error = api_runtime(runtime);
    return error ? error : api_check_stream(call, *runtime, stream);
}

int ferry_stream_destroy(ferry_stream *stream)
{
    DEFER_CANCELLATION;
    if (!stream)
        return 0;
    struct runtime *runtime;
    int error = find_stream(__func__, &runtime, &stream);
    if (error || (error = launch_lock(stream)))
        return error;
    launch_unlock(stream);
    stream_wait(runtime, stream);
    stream_destroy(runtime, stream);
    return 0;
}

int ferry_stream_sync(ferry_stream *stream)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    const int error = find_stream(__func__, &runtime, &stream);
    if (error)
        return error;
    stream_wait(runtime, stream);
    return stream_take_failure(runtime);
}

int ferry_sync(void)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    const int error = api_runtime(&runtime);
    if (error)
        return error;
    stream_wait(runtime, NULL);
    return stream_take_failure(runtime);
}

/* ---- Launches ---- */

static int check_abi(const char *name, uint32_t abi)
{
    if (abi == FERRY_KERNEL_ABI)
        return 0;
    return error_set(ENOEXEC, "%s was built for kernel ABI %u, and this Ferry has %u: rebuild it",
                     name, abi, FERRY_KERNEL_ABI);
}

int ferry_launch(const ferry_kernel *kernel, size_t max_threads, const void *args,
                 ferry_stream *stream)
{
    DEFER_CANCELLATION;
    if (!kernel || !args)
        return error_set(EINVAL, "%s: the kernel or its arguments are NULL", __func__);
    struct runtime *runtime;
    int error = check_abi("the kernel", kernel->abi);
    if (error || (error = find_stream(__func__, &runtime, &stream)) || max_threads == 0)
        return error;
    if (kernel->args_size > LAUNCH_MAX_ARGS)
        return error_set(E2BIG, "the kernel %s has %zu bytes of arguments, and the most is %zu",
                         kernel->name, kernel->args_size, LAUNCH_MAX_ARGS);

    struct copied_args copied;
    api_copy_args(&copied, args, kernel->args_size);
    sharing_admit(runtime);
    if ((error = pinning_lock_stream(runtime, stream)))
        return error;
    error = launch_kernel(runtime, stream, kernel, max_threads, copied.bytes);
    launch_unlock(stream);
    return error;
}

int ferry_launch_begin_abi(uint32_t abi, ferry_view *view, void **cuda_stream, const void *args,
                           size_t args_size, ferry_stream *stream)
{
    static const char call[] = "ferry_launch_begin";
    if (!view || !cuda_stream)
        return error_set(EINVAL, "%s: the pointer for a result is NULL", call);
    struct runtime *runtime;
    int error = check_abi("the program", abi);
    if (error || (error = find_stream(call, &runtime, &stream)))
        return error;
    *cuda_stream = runtime->backend->ops->native_queue(stream->queue);
    if (!*cuda_stream)
        return error_set(ENOTSUP, "%s needs a GPU; the emulated device has only ferry_launch",
                         call);

    struct copied_args copied;
    ferry_view filled;
    api_copy_args(&copied, args, args_size);
    sharing_admit(runtime);
    if ((error = pinning_lock_stream(runtime, stream)))
        return error;
    error = launch_begin(runtime, stream, NULL, copied.bytes, copied.size, &filled);
    if (error) {
        launch_unlock(stream);
        return error;
    }
    os_restore_signals();
    *view = filled;
    return 0;
}

int ferry_launch_end(ferry_stream *stream)
{
    struct runtime *runtime;
    int error = find_stream(__func__, &runtime, &stream);
    if (error)
        return error;
    /* Only the thread that began a launch finds that it has the lock already. */
    if (pthread_mutex_lock(&stream->submit_lock) != EDEADLK) {
        pthread_mutex_unlock(&stream->submit_lock);
        return error_set(EINVAL, "%s: this thread has begun no launch on the stream", __func__);
    }
    os_block_signals();
    error = stream_mark(runtime, stream);
    launch_unlock(stream);
    return error;
}
