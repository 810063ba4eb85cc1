#include "runtime/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* A sync lets the moves that its work set off finish, but does not chase other threads' faults. */
#define SETTLE_NS (200 * MILLISECOND)

static void push(struct work_list *list, struct work *work)
{
    work->next = NULL;
    *(list->head ? &list->tail->next : &list->head) = work;
    list->tail = work;
}

static struct work *pop(struct work_list *list)
{
    struct work *work = list->head;
    list->head = work->next;
    return work;
}

/* ---- Creating and destroying ---- */

/* With streams_lock. A stream without a lease table works all the same, but counts its holds. */
static uint32_t unused_lease_table(const struct runtime *runtime)
{
    unsigned used = 0;
    for (const ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        if (stream->lease_table != NO_LEASE_TABLE)
            used |= 1U << stream->lease_table;
    const uint32_t index = (uint32_t)__builtin_ctz(~used);
    return index < FERRY_LEASE_TABLES && table_leases(&runtime->table, index) ? index
                                                                              : NO_LEASE_TABLE;
}

int stream_create(struct runtime *runtime, enum queue_kind kind, void *native,
                  ferry_stream **created)
{
    ferry_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return error_no_memory();
    int error = table_provide_leases(&runtime->table, ++runtime->stream_count);
    if (!error)
        error = runtime->backend->ops->create_queue(runtime->backend, kind, native, &stream->queue);
    if (error) {
        runtime->stream_count--;
        free(stream);
        return error;
    }
    /* So that an unmatched ferry_launch_begin or ferry_launch_end is an error, not a hang. */
    stream->submit_lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

    sigset_t signals;
    runtime_block_signals(&signals);
    pthread_mutex_lock(&runtime->streams_lock);
    runtime_lock_quietly(runtime);
    struct scheduler *s = &runtime->scheduler;
    stream->lease_table = unused_lease_table(runtime);
    if (stream->lease_table != NO_LEASE_TABLE) {
        s->lease_tables = MAX(s->lease_tables, stream->lease_table + 1);
        s->lessees[stream->lease_table].stale = true;
    }
    stream->number = runtime->streams_made++;
    stream->next = runtime->streams;
    runtime->streams = stream;
    pthread_mutex_unlock(&runtime->streams_lock);
    runtime_unlock(runtime, &signals);
    *created = stream;
    return 0;
}

static void unlink_stream(struct runtime *runtime, ferry_stream *stream)
{
    for (bool unlinked = false; !unlinked;) {
        sigset_t signals;
        runtime_block_signals(&signals);
        pthread_mutex_lock(&runtime->streams_lock);
        runtime_lock_quietly(runtime);
        ferry_stream **link = &runtime->streams;
        while (*link != stream)
            link = &(*link)->next;
        unlinked = stream->users == 0;
        if (unlinked)
            *link = stream->next;
        pthread_mutex_unlock(&runtime->streams_lock);
        if (!unlinked)
            runtime_wait(runtime, &signals);
        runtime_unlock(runtime, &signals);
    }
}

void stream_destroy(struct runtime *runtime, ferry_stream *stream)
{
    unlink_stream(runtime, stream);
    runtime->stream_count--;
    runtime->backend->ops->destroy_queue(stream->queue);
    while (stream->pending.head)
        free(pop(&stream->pending));
    while (stream->prefetches.head)
        free(pop(&stream->prefetches));
    free(stream);
}

bool stream_exists(struct runtime *runtime, const ferry_stream *stream)
{
    sigset_t signals;
    runtime_lock(runtime, &signals);
    const ferry_stream *found = runtime->streams;
    while (found && found != stream)
        found = found->next;
    runtime_unlock(runtime, &signals);
    return found != NULL;
}

/* ---- Following the work ---- */

static uint64_t oldest_launch(const ferry_stream *stream)
{
    const struct work *work = stream->pending.head;
    while (work && work->kind != WORK_LAUNCH)
        work = work->next;
    return work ? work->launch : 0;
}

void stream_add_work(struct runtime *runtime, ferry_stream *stream, struct work *work)
{
    work->mark = stream->marks_made + 1;
    push(&stream->pending, work);
    if (stream->lease_table != NO_LEASE_TABLE)
        runtime->scheduler.lessees[stream->lease_table].running = oldest_launch(stream);
}

int stream_mark(struct runtime *runtime, ferry_stream *stream)
{
    const int error = runtime->backend->ops->mark(stream->queue);
    stream->marks_made++;
    service_wake();
    return error;
}

static int poll_stream(const struct runtime *runtime, ferry_stream *stream, bool *any)
{
    uint64_t known = stream->marks_passed;
    uint64_t passed = known;
    const int error =
        known < stream->marks_made ? runtime->backend->ops->poll(stream->queue, &passed) : 0;
    *any |= passed > known;
    while (passed > known && !atomic_compare_exchange_weak(&stream->marks_passed, &known, passed))
        continue;
    return error;
}

int stream_poll_all(struct runtime *runtime, bool *any)
{
    int failure = 0;
    pthread_mutex_lock(&runtime->streams_lock);
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next) {
        const int error = poll_stream(runtime, stream, any);
        failure = error ? error : failure;
    }
    pthread_mutex_unlock(&runtime->streams_lock);
    return failure;
}

static void advance(struct scheduler *s, ferry_stream *stream)
{
    while (stream->pending.head && stream->pending.head->mark <= stream->marks_passed) {
        struct work *work = pop(&stream->pending);
        if (work->kind == WORK_PREFETCH) {
            push(&stream->prefetches, work);
            continue;
        }
        if (work->kind == WORK_LAUNCH)
            scheduler_trace(
                s,
                (struct trace_record){.kind = TRACE_LAUNCH_END, .launch = (uint32_t)work->launch},
                NULL);
        if (work->kind == WORK_DISCARD)
            scheduler_discard(s, work->discard.blocks.first, work->discard.blocks.end,
                              work->discard.ticket);
        free(work);
    }
}

void stream_hear_kernels(struct runtime *runtime)
{
    struct scheduler *s = &runtime->scheduler;
    struct message messages[BATCH_STEPS];
    /* One lap at most, or kernels that never stop talking would keep the lock for ever. */
    for (size_t heard = 0, count = 1; count && heard < FERRY_RING_SLOTS; heard += count) {
        count = table_take_messages(&runtime->table, s->stats.launches, messages, LENGTH(messages));
        scheduler_hear(s, messages, count);
    }
}

void stream_advance_all(struct runtime *runtime)
{
    struct scheduler *s = &runtime->scheduler;
    uint64_t finished = s->stats.launches;
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next) {
        advance(s, stream);
        const uint64_t running = oldest_launch(stream);
        if (running)
            finished = MIN(finished, running - 1);
        if (stream->lease_table != NO_LEASE_TABLE)
            s->lessees[stream->lease_table].running = running;
    }
    s->launches_finished = finished;
    stream_hear_kernels(runtime);
}

void stream_run_prefetches(struct runtime *runtime)
{
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        while (stream->prefetches.head &&
               scheduler_prefetch(&runtime->scheduler, &stream->prefetches.head->prefetch))
            free(pop(&stream->prefetches));
}

bool stream_any_has_work(const struct runtime *runtime)
{
    for (const ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        if (stream->pending.head || stream->prefetches.head)
            return true;
    return false;
}

bool stream_any_has_prefetch(const struct runtime *runtime)
{
    for (const ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        if (stream->prefetches.head ||
            (stream->pending.head && stream->pending.head->kind == WORK_PREFETCH))
            return true;
    return false;
}

/* ---- Waiting ---- */

static bool has_work_up_to(const ferry_stream *stream, uint64_t mark)
{
    return (stream->pending.head && stream->pending.head->mark <= mark) ||
           (stream->prefetches.head && stream->prefetches.head->mark <= mark);
}

/* Returns with signals blocked. */
static int drain(const struct backend *backend, struct queue *queue, sigset_t *signals)
{
    int error = backend->needs_polling ? 0 : backend->ops->wait(queue);
    bool drained = !backend->needs_polling;
    runtime_block_signals(signals);
    for (const uint64_t start = os_now(); !drained;) {
        error = backend->ops->is_drained(queue, &drained);
        if (!drained)
            runtime_pause(start, signals);
    }
    return error;
}

/* Called and returns with the runtime's lock. */
static void wait_for_one(struct runtime *runtime, ferry_stream *stream, sigset_t *signals)
{
    const uint64_t mark = stream->marks_made;
    bool moved = false;
    stream->users++;
    runtime_unlock(runtime, signals);
    const int error = drain(runtime->backend, stream->queue, signals);

    /* Quicker than waiting for the service thread to notice. */
    const int poll_error = poll_stream(runtime, stream, &moved);
    runtime_lock_quietly(runtime);
    runtime_note_failure(runtime, error ? error : poll_error);
    stream_advance_all(runtime);
    while (has_work_up_to(stream, mark))
        runtime_wait(runtime, signals);
    stream->users--;
}

void stream_wait(struct runtime *runtime, ferry_stream *only)
{
    struct scheduler *s = &runtime->scheduler;
    sigset_t signals;
    if (!only)
        plain_launches_wait(runtime);
    runtime_lock(runtime, &signals);
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        if (!only || stream == only)
            wait_for_one(runtime, stream, &signals);

    scheduler_plan(s);
    for (const uint64_t start = s->now;
         !only && scheduler_is_idle(s) && scheduler_has_work(s) && s->now - start < SETTLE_NS;)
        runtime_wait(runtime, &signals);
    runtime_unlock(runtime, &signals);

    pthread_mutex_lock(&runtime->heap_lock);
    heap_reap(&runtime->heap, runtime_finished(runtime));
    pthread_mutex_unlock(&runtime->heap_lock);
}

int stream_take_failure(struct runtime *runtime)
{
    const uint64_t address =
        __atomic_exchange_n(&runtime->table.view.mailbox->bad_address, 0, __ATOMIC_ACQ_REL);
    if (address)
        return error_set(
            EFAULT, "a kernel used 0x%" PRIx64 ", which was not allocated at its launch", address);

    sigset_t signals;
    runtime_lock(runtime, &signals);
    char *cause = runtime->scheduler.tier.kernel_failure;
    const uint64_t lost =
        __atomic_exchange_n(&runtime->table.view.mailbox->lost_address, 0, __ATOMIC_ACQ_REL);
    const int error = lost ? error_set(EIO, "a kernel could not reach 0x%" PRIx64 ": %s", lost,
                                       *cause ? cause : "its block did not come in time")
                           : runtime_take_failure(runtime);
    if (scheduler_is_idle(&runtime->scheduler))
        *cause = '\0';
    runtime_unlock(runtime, &signals);
    return error;
}
