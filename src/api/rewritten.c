/* Checked launches of rewritten kernels, which go to the program's own CUDA streams. */
#include "api/api.h"
#include "api/private.h"
#include "host/fault.h"

#include <errno.h>

/* A program may have any number of streams and few get lease tables, so idle ones change hands. */
static ferry_stream *find_borrower(const struct runtime *runtime, uint64_t id)
{
    ferry_stream *idle = NULL;
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next) {
        if (stream->borrows && stream->borrowed_id == id)
            return stream;
        if (stream->borrows && !stream->users && !stream->timeline.oldest)
            idle = stream;
    }
    return idle;
}

static int take_borrower(struct runtime *runtime, uint64_t id, ferry_stream **taken)
{
    for (ferry_stream *created = NULL;;) {
        runtime_lock(runtime);
        if (created) {
            created->borrows = true;
            created->borrowed_id = UINT64_MAX;
        }
        *taken = find_borrower(runtime, id);
        if (*taken) {
            (*taken)->borrowed_id = id;
            (*taken)->users++;
        }
        runtime_unlock(runtime);
        const int error = *taken ? 0 : stream_create(runtime, QUEUE_KIND_WRAPPED, NULL, &created);
        if (*taken || error)
            return error;
    }
}

static void return_borrower(struct runtime *runtime, ferry_stream *stream)
{
    runtime_lock(runtime);
    stream->users--;
    runtime_unlock(runtime);
}

/* A program that knows nothing of Ferry calls no ferry_sync, so its next launch tells it. */
static int take_kernels_failure(struct runtime *runtime)
{
    const struct ferry_mailbox *mailbox = runtime->table.view.mailbox;
    return __atomic_load_n(&mailbox->bad_address, __ATOMIC_ACQUIRE) ||
                   __atomic_load_n(&mailbox->lost_address, __ATOMIC_ACQUIRE)
               ? stream_take_failure(runtime)
               : 0;
}

int ferry_private_is_in_launch(void)
{
    return fault_open_launches != 0;
}

int ferry_private_rewritten_begin(struct rewritten_launch *launch)
{
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error || (error = take_kernels_failure(runtime)))
        return error;
    /* Its access to a leased block would wait for a launch that may be queued behind it. */
    if (ledger_has(&runtime->ledger, WORK_HOST_FUNCTION))
        return -EAGAIN;
    if ((error = take_borrower(runtime, launch->stream_id, &launch->stream)))
        return error;

    ferry_stream *stream = launch->stream;
    if (!(error = launch_lock(stream))) {
        runtime->backend->ops->borrow(stream->queue, launch->cuda_stream);
        error = launch_begin(runtime, stream, launch->name, launch->args, launch->args_size,
                             &launch->view);
        if (error)
            launch_unlock(stream);
    }
    if (error)
        return_borrower(runtime, stream);
    return error;
}

int ferry_private_rewritten_end(struct rewritten_launch *launch)
{
    struct runtime *runtime = api_running();
    const int error = stream_mark(runtime, launch->stream);
    launch_unlock(launch->stream);
    return_borrower(runtime, launch->stream);
    return error;
}
