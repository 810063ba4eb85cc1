#include "api/api.h"

#include "host/fault.h"

#include <ferry/plain.h>

#include <errno.h>

static _Thread_local struct {
    unsigned depth;
    bool counted; /* not so inside a checked launch, which makes its own arrangements */
} bracket;

int ferry_plain_begin(const void *args, size_t args_size, unsigned flags)
{
    if (flags & ~FERRY_PLAIN_ON_HOST)
        return error_set(EINVAL, "%s: unknown flags 0x%x", __func__, flags);
    if (fault_open_launches > bracket.counted) {
        bracket.depth++;
        return 0;
    }
    struct runtime *runtime;
    struct copied_args copied;
    int error = api_runtime(&runtime);
    if (error)
        return error;
    api_copy_args(&copied, args, args_size);
    if (bracket.counted) {
        error = plain_launch_extend(runtime, copied.bytes, copied.size);
        bracket.depth += !error;
        return error;
    }
    error = plain_launch_begin(runtime, copied.bytes, copied.size, flags & FERRY_PLAIN_ON_HOST);
    if (error)
        return error;
    fault_has_launched = true;
    bracket.depth = 1;
    bracket.counted = true;
    fault_open_launches++;
    return 0;
}

int ferry_plain_end(void *cuda_stream)
{
    if (!bracket.depth)
        return error_set(EINVAL, "%s: this thread has begun no plain launch", __func__);
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    bracket.depth--;
    if (error || !bracket.counted)
        return error;
    /* An inner bracket may have used another stream. */
    if (bracket.depth)
        return runtime->backend->mapper->mark(runtime->backend, cuda_stream);
    bracket.counted = false;
    fault_open_launches--;
    return plain_launch_end(runtime, cuda_stream);
}

int ferry_stream_get_cuda(ferry_stream *stream, void **cuda_stream)
{
    DEFER_CANCELLATION;
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error || (error = api_check_stream(__func__, runtime, &stream)))
        return error;
    void *native = runtime->backend->ops->native_queue(stream->queue);
    return api_copy_out(__func__, (void *)cuda_stream, sizeof native, (void *)&native,
                        sizeof native);
}
