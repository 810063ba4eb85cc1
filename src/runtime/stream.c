#include "runtime/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* A sync lets the moves that its work set off finish, but does not chase other threads' faults. */
#define SETTLE_NS (200 * MILLISECOND)

/* ---- Creating and destroying ---- */

static void lock_list(struct runtime *runtime)
{
    os_block_signals();
    pthread_mutex_lock(&runtime->streams_lock);
    runtime_lock(runtime);
}

static void unlock_list(struct runtime *runtime)
{
    pthread_mutex_unlock(&runtime->streams_lock);
    runtime_unlock(runtime);
    os_restore_signals();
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
    STAILQ_INIT(&stream->prefetches);

    lock_list(runtime);
    unsigned taken = 0;
    for (const ferry_stream *other = runtime->streams; other; other = other->next)
        taken |= 1U << other->lease_table;
    /* A stream without a lease table works all the same, only more slowly. */
    const uint32_t vacant = (uint32_t)__builtin_ctz(~taken);
    stream->lease_table = vacant < runtime->table.lease_count ? vacant : NO_LEASE_TABLE;
    stream->number = runtime->streams_made++;
    stream->next = runtime->streams;
    runtime->streams = stream;
    unlock_list(runtime);
    *created = stream;
    return 0;
}

void stream_destroy(struct runtime *runtime, ferry_stream *stream)
{
    for (lock_list(runtime); stream->users; lock_list(runtime)) {
        unlock_list(runtime);
        os_sleep(100 * MICROSECOND);
    }
    ferry_stream **link = &runtime->streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    unlock_list(runtime);
    runtime->stream_count--;
    runtime->backend->ops->destroy_queue(stream->queue);
    free(stream);
}

bool stream_exists(struct runtime *runtime, const ferry_stream *stream)
{
    runtime_lock(runtime);
    const ferry_stream *found = runtime->streams;
    while (found && found != stream)
        found = found->next;
    runtime_unlock(runtime);
    return found != NULL;
}

/* ---- Following the work ---- */

int stream_mark(struct runtime *runtime, ferry_stream *stream)
{
    const int error = runtime->backend->ops->mark(stream->queue);
    stream->marks_made++;
    service_wake();
    return error;
}

static int poll_stream(const struct runtime *runtime, ferry_stream *stream, bool *any)
{
    uint64_t known = stream->timeline.marks_passed;
    uint64_t passed = known;
    const int error =
        known < stream->marks_made ? runtime->backend->ops->poll(stream->queue, &passed) : 0;
    *any |= passed > known;
    while (passed > known &&
           !atomic_compare_exchange_weak(&stream->timeline.marks_passed, &known, passed))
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

void stream_hear_kernels(struct runtime *runtime)
{
    struct message messages[BATCH_STEPS];
    /* One lap at most, or kernels that never stop talking would keep the lock for ever. */
    for (size_t heard = 0, count = 1; count && heard < FERRY_RING_LENGTH; heard += count) {
        count = table_take_messages(&runtime->table, runtime->ledger.launches, messages,
                                    LENGTH(messages));
        const ferry_block misused = pager_hear(runtime->pager, messages, count);
        if (misused != FERRY_NO_BLOCK)
            __atomic_store_n(&runtime->table.view.mailbox->bad_address,
                             (uintptr_t)runtime->arena.base +
                                 misused * runtime->settings.block_size,
                             __ATOMIC_RELEASE);
    }
}

void stream_advance_all(struct runtime *runtime)
{
    bool any = false;
    for (struct work *work; (work = ledger_take_ended(&runtime->ledger)); any = true) {
        pager_note_end(runtime->pager, work);
        free(work);
    }
    runtime->admission.may_wait_for_cpu &= ledger_has(&runtime->ledger, WORK_PLAIN);
    stream_hear_kernels(runtime);
    if (any)
        runtime_note_progress(runtime);
}

static bool has_launch_up_to(const ferry_stream *stream, uint64_t mark)
{
    return stream->timeline.oldest && stream->timeline.oldest->mark <= mark;
}

void stream_run_prefetches(struct runtime *runtime)
{
    /* The pager must have heard the end of the launches before each, since one may be a discard. */
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        for (struct queued_prefetch *first; (first = STAILQ_FIRST(&stream->prefetches)) &&
                                            first->mark <= stream->timeline.marks_passed &&
                                            !has_launch_up_to(stream, first->mark) &&
                                            pager_prefetch(runtime->pager, &first->prefetch);
             free(first))
            STAILQ_REMOVE_HEAD(&stream->prefetches, link);
}

static bool has_work_up_to(const ferry_stream *stream, uint64_t mark)
{
    const struct queued_prefetch *first = STAILQ_FIRST(&stream->prefetches);
    return has_launch_up_to(stream, mark) || (first && first->mark <= mark);
}

bool stream_any_has_prefetch(const struct runtime *runtime)
{
    for (const ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        if (!STAILQ_EMPTY(&stream->prefetches))
            return true;
    return false;
}

bool stream_any_has_work(const struct runtime *runtime)
{
    return ledger_has(&runtime->ledger, WORK_CHECKED) || stream_any_has_prefetch(runtime);
}

/* ---- Waiting ---- */

/* Returns with signals blocked. */
static int drain(const struct backend *backend, struct queue *queue)
{
    int error = backend->needs_polling ? 0 : backend->ops->wait(queue);
    bool drained = !backend->needs_polling;
    os_block_signals();
    for (const uint64_t start = os_now(); !drained;) {
        error = backend->ops->is_drained(queue, &drained);
        if (!drained)
            runtime_pause(start);
    }
    return error;
}

/* Called and returns with the runtime's lock. */
static void wait_for_one(struct runtime *runtime, ferry_stream *stream)
{
    const uint64_t mark = stream->marks_made;
    bool moved = false;
    stream->users++;
    runtime_unlock(runtime);
    const int error = drain(runtime->backend, stream->queue);

    /* Quicker than waiting for the service thread to notice. */
    const int poll_error = poll_stream(runtime, stream, &moved);
    runtime_lock(runtime);
    os_restore_signals();
    runtime_note_failure(runtime, error ? error : poll_error);
    stream_advance_all(runtime);
    while (has_work_up_to(stream, mark))
        runtime_wait(runtime);
    stream->users--;
}

void stream_wait(struct runtime *runtime, ferry_stream *only)
{
    if (!only)
        admission_wait(runtime, WORK_PLAIN);
    runtime_lock(runtime);
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next)
        if (!only || stream == only)
            wait_for_one(runtime, stream);

    pager_plan(runtime->pager);
    for (const uint64_t start = runtime_now(runtime);
         !only && !ledger_has(&runtime->ledger, WORK_CHECKED) && pager_has_work(runtime->pager) &&
         runtime_now(runtime) - start < SETTLE_NS;)
        runtime_wait(runtime);
    runtime_unlock(runtime);

    pthread_mutex_lock(&runtime->heap_lock);
    heap_reap(&runtime->heap, runtime->ledger.finished);
    pthread_mutex_unlock(&runtime->heap_lock);
}

int stream_take_failure(struct runtime *runtime)
{
    struct ferry_mailbox *mailbox = runtime->table.view.mailbox;
    char *cause = runtime->space.tier.kernel_failure;
    runtime_lock(runtime);
    const uint64_t bad = __atomic_exchange_n(&mailbox->bad_address, 0, __ATOMIC_ACQ_REL);
    /* A kernel also loses a pooled block that has been freed, but for no cause of the tier's. */
    const uint64_t lost =
        bad && *cause ? 0 : __atomic_exchange_n(&mailbox->lost_address, 0, __ATOMIC_ACQ_REL);
    int error;
    if (bad)
        error = error_set(EFAULT,
                          "a kernel used memory at 0x%" PRIx64 ", which was not allocated at its "
                          "launch",
                          bad);
    else if (lost)
        error = error_set(EIO, "a kernel could not reach 0x%" PRIx64 ": %s", lost,
                          *cause ? cause : "its block did not come in time");
    else
        error = runtime_take_failure(runtime);
    if (!bad && !ledger_has(&runtime->ledger, WORK_CHECKED))
        *cause = '\0';
    runtime_unlock(runtime);
    return error;
}
