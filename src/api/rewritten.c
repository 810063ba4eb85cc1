/* Checked launches of rewritten kernels, which go to the program's own CUDA streams. */
#include "api/api.h"
#include "api/private.h"
#include "host/fault.h"

#include <errno.h>
#include <stdlib.h>

#define DEFAULT_CONNECTIONS 8

/* A program may have any number of streams and few get lease tables, so idle ones change hands. */
static ferry_stream *find_borrower(const struct runtime *runtime, uint64_t id, bool shuns_leases)
{
    ferry_stream *idle = NULL;
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next) {
        if (!stream->borrows || stream->shuns_leases != shuns_leases)
            continue;
        if (stream->borrowed_id == id)
            return stream;
        if (!stream->users && !stream->timeline.oldest)
            idle = stream;
    }
    return idle;
}

static void make_borrower(ferry_stream *stream, bool shuns_leases)
{
    stream->borrows = true;
    stream->borrowed_id = UINT64_MAX;
    stream->shuns_leases = shuns_leases;
    if (shuns_leases)
        stream->lease_table = NO_LEASE_TABLE;
}

/*
 * Work behind a host function blocks one of the driver's connections to the GPU. While a checked
 * launch is unfinished, the function's faults need a free one for their orders. A plain launch
 * needs none, so it comes first, and checked ones may block only half of them.
 */
static bool may_follow_host_function(const struct runtime *runtime,
                                     const struct rewritten_launch *launch)
{
    const char *setting = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    long blocked = 1;
    for (const ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        blocked += stream->shuns_leases && stream->borrowed_id != launch->stream_id &&
                   (stream->users || stream->timeline.oldest);
    return (launch->is_last_resort || !runtime->backend->mapper) &&
           2 * blocked <= (setting ? strtol(setting, NULL, 10) : DEFAULT_CONNECTIONS);
}

/*
 * A host function's access to a leased block waits for the lessee's oldest launch, which must not
 * be queued behind the function. So such a launch goes through a stream that is no lessee.
 */
static int take_borrower(struct runtime *runtime, struct rewritten_launch *launch)
{
    runtime_lock(runtime);
    bool shuns_leases = ledger_has(&runtime->ledger, WORK_HOST_FUNCTION);
    for (;;) {
        if (shuns_leases && !may_follow_host_function(runtime, launch)) {
            runtime_unlock(runtime);
            return -EAGAIN;
        }
        if ((launch->stream = find_borrower(runtime, launch->stream_id, shuns_leases)))
            break;
        ferry_stream *created;
        runtime_unlock(runtime);
        const int error = stream_create(runtime, QUEUE_KIND_WRAPPED, NULL, &created);
        if (error)
            return error;
        runtime_lock(runtime);
        shuns_leases |= ledger_has(&runtime->ledger, WORK_HOST_FUNCTION);
        make_borrower(created, shuns_leases);
    }
    launch->stream->borrowed_id = launch->stream_id;
    launch->stream->users++;
    runtime->admission.leasing += !shuns_leases;
    runtime_unlock(runtime);
    return 0;
}

static void return_borrower(struct runtime *runtime, ferry_stream *stream)
{
    runtime_lock(runtime);
    stream->users--;
    runtime->admission.leasing -= !stream->shuns_leases;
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

int ferry_private_may_need_twins(void)
{
    struct runtime *runtime = api_running();
    if (!runtime)
        return false;
    runtime_lock(runtime);
    const bool may = !runtime->table.maps_frames || pager_is_oversubscribed(runtime->pager);
    runtime_unlock_quietly(runtime);
    return may;
}

bool ferry_private_has_host_function(void)
{
    struct runtime *runtime = api_running();
    if (!runtime)
        return false;
    runtime_lock(runtime);
    const bool has = ledger_has(&runtime->ledger, WORK_HOST_FUNCTION);
    runtime_unlock_quietly(runtime);
    return has;
}

int ferry_private_rewritten_admit(struct rewritten_launch *launch)
{
    struct runtime *runtime = api_running();
    if (!runtime || ledger_is_empty(&runtime->ledger))
        return 0;
    runtime_lock(runtime);
    const bool is_behind = launch->has_host_function
                               ? ledger_has(&runtime->ledger, WORK_HOST_FUNCTION)
                               : admission_outlast_host_functions(runtime);
    const bool is_admitted = !is_behind || may_follow_host_function(runtime, launch);
    runtime_unlock_quietly(runtime);
    return is_admitted ? 0 : -EAGAIN;
}

int ferry_private_rewritten_begin(struct rewritten_launch *launch)
{
    struct runtime *runtime;
    int error = api_runtime(&runtime);
    if (error || (error = take_kernels_failure(runtime)) ||
        (error = take_borrower(runtime, launch)))
        return error;

    ferry_stream *stream = launch->stream;
    if (!(error = pinning_lock_stream(runtime, stream))) {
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
