/* A stream is a thread that works through a queue. Tickets order the work of all streams. */
#include "driver/streams.h"

#include "driver/page_table.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

CUstream all_streams;
_Thread_local uint64_t running_stream_bit;
_Thread_local CUdevice running_device;

static CUstream legacy_streams[MOST_DEVICES];
static _Thread_local CUstream thread_streams[MOST_DEVICES];
static uint64_t last_ticket;
static uint64_t bits_in_use;
static CUresult lasting_error;

work *work_list_append(struct work_list *list, const work *item)
{
    work *added = malloc(sizeof *added);
    if (!added)
        abort();
    *added = *item;
    added->next = NULL;
    *(list->first ? &list->last->next : &list->first) = added;
    return list->last = added;
}

bool moment_has_passed(struct moment moment)
{
    const work *first = moment.stream ? moment.stream->queue.first : NULL;
    return !first || first->ticket > moment.ticket;
}

CUresult moment_wait(struct moment moment)
{
    driver_counts.waits++;
    while (!moment_has_passed(moment))
        driver_wait();
    return lasting_error;
}

static bool is_legacy_of(CUstream stream, CUstream other)
{
    return other->blocking && stream == legacy_streams[other->context->device];
}

static bool are_ordered(CUstream one, CUstream other)
{
    return is_legacy_of(one, other) || is_legacy_of(other, one);
}

static bool may_start(CUstream stream, const work *item)
{
    for (CUstream other = all_streams; other; other = other->next)
        if (are_ordered(stream, other) && !moment_has_passed((struct moment){other, item->ticket}))
            return false;
    return moment_has_passed(item->after);
}

static void run_first(CUstream stream)
{
    work *item = stream->queue.first;
    running_stream_bit = ~bits_in_use & (bits_in_use + 1);
    bits_in_use |= running_stream_bit;
    driver_unlock();
    if (item->run)
        item->run(item);
    driver_lock();
    if (page_table_end_work())
        lasting_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    bits_in_use &= ~running_stream_bit;
    struct timespec now;
    if (item->end_time && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        *item->end_time = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    stream->queue.first = item->next;
    free(item->owned);
    free(item);
    driver_announce();
}

static void *serve(void *argument)
{
    CUstream stream = argument;
    /* A host function may fault, whichever thread made the stream. */
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);

    driver_lock();
    while (stream->queue.first || !stream->destroyed) {
        if (stream->queue.first && may_start(stream, stream->queue.first))
            run_first(stream);
        else
            driver_wait();
    }
    driver_unlock();
    return NULL;
}

/* Streams are never freed, so that using a destroyed one is caught. */
static CUstream create_stream(bool blocking)
{
    CUstream stream = malloc(sizeof *stream);
    if (!stream)
        abort();
    *stream = (struct CUstream_st){.next = all_streams,
                                   .id = all_streams ? all_streams->id + 1 : 1,
                                   .context = this_thread.context,
                                   .blocking = blocking};
    all_streams = stream;
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, stream) != 0)
        abort();
    pthread_detach(thread);
    return stream;
}

CUresult stream_resolve(CUstream *stream)
{
    if (!*stream)
        *stream = this_thread.call->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (*stream == CU_STREAM_PER_THREAD || *stream == CU_STREAM_LEGACY) {
        const bool per_thread = *stream == CU_STREAM_PER_THREAD;
        CUstream *own =
            (per_thread ? thread_streams : legacy_streams) + this_thread.context->device;
        *stream = *own = *own ? *own : create_stream(per_thread);
    }
    if ((*stream)->destroyed)
        return driver_complain(CUDA_ERROR_INVALID_HANDLE, "the stream was destroyed");
    return CUDA_SUCCESS;
}

static CUresult resolve_for_work(CUstream *stream)
{
    const CUresult result = stream_resolve(stream);
    for (CUstream other = all_streams; !result && other; other = other->next)
        if (is_legacy_of(*stream, other) && other->capture)
            return capture_forbid(other->capture, "the legacy stream was used during capture");
    return result;
}

CUresult stream_submit(CUstream stream, const work *item)
{
    const CUresult result = resolve_for_work(&stream);
    if (result)
        return result;
    if (stream->capture) {
        work_list_append(&stream->capture->graph->nodes, item);
        return stream->capture->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
    }
    work_list_append(&stream->queue, item)->ticket = ++last_ticket;
    driver_announce();
    return lasting_error;
}

static CUresult resolve_for_waiting(CUstream *stream)
{
    const CUresult result = resolve_for_work(stream);
    if (!result && (*stream)->capture)
        return capture_forbid((*stream)->capture, "a capturing stream was waited for");
    return result ? result : capture_check_unsafe_call();
}

CUresult stream_wait(CUstream stream)
{
    CUresult result = resolve_for_waiting(&stream);
    /* Empty work takes on the ordering with the legacy stream. */
    if (!result)
        result = stream_submit(stream, &(work){.type = CU_GRAPH_NODE_TYPE_EMPTY});
    return result ? result : moment_wait((struct moment){stream, last_ticket});
}

void streams_wait_for_all(void)
{
    const uint64_t ticket = last_ticket;
    for (CUstream stream = all_streams; stream; stream = stream->next)
        moment_wait((struct moment){stream, ticket});
}

ENTRY(cuStreamCreate, 2000, NEEDS_CONTEXT, (CUstream * stream, unsigned flags), (stream, flags))
{
    *stream = create_stream(!(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

ENTRY(cuStreamDestroy_v2, 4000, NEEDS_CONTEXT, (CUstream stream), (stream))
{
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD ||
        stream->destroyed)
        return driver_complain(CUDA_ERROR_INVALID_HANDLE, "that stream cannot be destroyed");
    stream->destroyed = true;
    driver_announce();
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuStreamGetId, _ptsz, 12000, (CUstream stream, unsigned long long *id), (stream, id))
{
    const CUresult result = stream_resolve(&stream);
    *id = stream->id;
    return result;
}

/* Only the default streams need a current context. */
static CUresult find_context(CUstream stream, CUcontext *context)
{
    if (!this_thread.context && (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD)
        return CUDA_ERROR_INVALID_CONTEXT;
    const CUresult result = stream_resolve(&stream);
    *context = stream->context;
    return result;
}

DEFINE_SYMBOL(cuStreamGetCtx, find_context, 9020, NEEDS_INIT, false,
              (CUstream stream, CUcontext *context), (stream, context))
DEFINE_SYMBOL(cuStreamGetCtx_ptsz, find_context, 9020, NEEDS_INIT, true,
              (CUstream stream, CUcontext *context), (stream, context))

STREAM_ENTRY(cuStreamQuery, _ptsz, 2000, (CUstream stream), (stream))
{
    const CUresult result = resolve_for_waiting(&stream);
    if (result)
        return result;
    return stream->queue.first ? CUDA_ERROR_NOT_READY : lasting_error;
}

STREAM_ENTRY(cuStreamSynchronize, _ptsz, 2000, (CUstream stream), (stream))
{
    return stream_wait(stream);
}

static CUresult wait_for_context(CUcontext context)
{
    for (CUstream stream = all_streams; stream; stream = stream->next)
        if (stream->context == context && stream->capture)
            return capture_forbid(stream->capture, "the context was waited for during capture");
    const uint64_t ticket = last_ticket;
    for (CUstream stream = all_streams; stream; stream = stream->next)
        if (stream->context == context)
            moment_wait((struct moment){stream, ticket});
    return lasting_error;
}

ENTRY(cuCtxSynchronize, 2000, NEEDS_CONTEXT, (void), ())
{
    return wait_for_context(this_thread.context);
}

ENTRY(cuCtxSynchronize_v2, 13000, NEEDS_INIT, (CUcontext context), (context))
{
    context = context ? context : this_thread.context;
    return context ? wait_for_context(context) : CUDA_ERROR_INVALID_CONTEXT;
}
