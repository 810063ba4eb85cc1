/*
 * Nothing reports a limit on pinning, so Ferry pins until it meets one. It then lets go of all that
 * it has pinned, and makes every block a pooled one. No data moves, because an unpinned host frame
 * is the very memory that a pooled block has for its home. If a step fails, nothing is lost either:
 * the blocks stay as they were, and are pinned again when they are next needed.
 */
#include "api/pinning.h"

#include "api/api.h"
#include "api/private.h"
#include "backend/probe.h"
#include "host/fault.h"
#include "runtime/stream.h"

#include <errno.h>
#include <stdio.h>

/* A running kernel may be waiting for the launch that was refused. */
#define LONGEST_WAIT_NS (10 * SECOND)
/* A hold may last for as long as the program likes, but most are for one system call. */
#define HOLD_WAIT_NS (200 * MILLISECOND)
#define NAP_NS (100 * MICROSECOND)

static pthread_mutex_t takeover_lock = PTHREAD_MUTEX_INITIALIZER; /* before any of the runtime's */
static atomic_bool is_taking_over; /* so no checked launch may begin */

/* ---- Waiting until nothing uses a host frame ---- */

static bool is_anything_held(const struct space *space)
{
    for (ferry_block id = 0; id < space->end; id++)
        if (space->blocks[id].holds && !space->blocks[id].pooled)
            return true;
    return false;
}

static bool is_any_stream_locked(const struct runtime *runtime)
{
    for (ferry_stream *stream = runtime->streams; stream; stream = stream->next) {
        if (pthread_mutex_trylock(&stream->submit_lock))
            return true;
        pthread_mutex_unlock(&stream->submit_lock);
    }
    return false;
}

/* With the runtime's lock. */
static bool is_still(struct runtime *runtime)
{
    return ledger_is_empty(&runtime->ledger) && !pager_has_work(runtime->pager) &&
           !pager_is_retiring(runtime->pager) && !is_anything_held(&runtime->space);
}

/* The same, and if so it keeps new launches out. */
static bool is_still_and_shut(struct runtime *runtime)
{
    if (runtime->admission.preparing || !is_still(runtime))
        return false;
    /* In this order, so that whoever locks a stream later sees the flag. */
    is_taking_over = true;
    runtime->admission.preparing = !is_any_stream_locked(runtime);
    is_taking_over = runtime->admission.preparing;
    return runtime->admission.preparing;
}

/* On success it has `outer`, unless that is NULL, and the runtime's lock. */
static int lock_when(struct runtime *runtime, bool (*is_ready)(struct runtime *),
                     pthread_mutex_t *outer)
{
    const uint64_t earlier = runtime->ledger.begun;
    for (uint64_t start = os_now(), finished = 0;; os_sleep(NAP_NS)) {
        const int error = admission_poll(runtime, &(bool){false});
        if (error)
            return error;
        if (outer)
            pthread_mutex_lock(outer);
        runtime_lock(runtime);
        stream_advance_all(runtime);
        if (is_ready(runtime))
            return 0;
        const bool only_holds = ledger_is_empty(&runtime->ledger) &&
                                !pager_has_work(runtime->pager) &&
                                is_anything_held(&runtime->space);
        runtime_unlock(runtime);
        if (outer)
            pthread_mutex_unlock(outer);
        /* A long queue is not a stuck one. */
        if (finished < MIN(runtime->ledger.finished, earlier)) {
            finished = runtime->ledger.finished;
            start = os_now();
        }
        if (os_now() - start > (only_holds ? HOLD_WAIT_NS : LONGEST_WAIT_NS))
            return error_set(EBUSY, only_holds ? "memory is held (ferry_host_acquire)"
                                               : "earlier work is still running after 10 s");
    }
}

/* ---- The steps ---- */

static int unpin_arena(struct runtime *runtime)
{
    struct arena *arena = &runtime->arena;
    runtime_lock(runtime);
    const struct block_range all = {0, runtime->space.end};
    runtime_unlock(runtime);
    int error = api_unmap(runtime, all);
    /* From here on, a new copy waits for the arena's lock. */
    arena->stays_unpinned = true;
    if (error || (error = lock_when(runtime, is_still, &arena->pinning)))
        return error;
    runtime_unlock(runtime);
    arena_unpin(arena);
    pthread_mutex_unlock(&arena->pinning);
    return 0;
}

/* With the heap's lock. */
static int open_pool_within_limit(struct runtime *runtime)
{
    struct backend *backend = runtime->backend;
    struct tier *tier = &runtime->space.tier;
    /* Mapped files may have opened the pool already, with no regard for a limit. */
    const size_t pinned = runtime->pool.open ? runtime->pool.memory.pinned_below : 0;
    /* It was refused before it had pinned every host frame twice. */
    const size_t twice = 2 * round_up(runtime->space.end * runtime->space.block_size, ARENA_EXTENT);
    backend->pin_limit = pinned + probe_pin_limit(backend, twice);
    const int error = pool_open(runtime);
    if (error)
        return error;
    runtime_lock(runtime);
    if (pinned) {
        const size_t most = round_down(tier_size_within(backend->pin_limit), ARENA_EXTENT);
        tier->slots = clamp(most / runtime->space.block_size, tier->usable, tier->slots);
    }
    tier->bound = SYSTEM_LIMITS_PINNING;
    const uint32_t others = runtime->space.allocated - tier->pooled_blocks;
    runtime_unlock(runtime);
    pool_grow(runtime, others);
    return 0;
}

static int pool_all_blocks(struct runtime *runtime)
{
    pthread_mutex_lock(&runtime->heap_lock);
    int error = open_pool_within_limit(runtime);
    /* A hold cannot end without this lock, nor can a host function that allocates. */
    pthread_mutex_unlock(&runtime->heap_lock);
    if (error || (error = lock_when(runtime, is_still, &runtime->heap_lock)))
        return error;
    runtime->arena.has_pooled_blocks = true;
    tier_take_all(&runtime->space);
    runtime_unlock(runtime);
    /* For what was allocated meanwhile. */
    pool_grow(runtime, 0);
    pthread_mutex_unlock(&runtime->heap_lock);
    return 0;
}

/* Returns -EAGAIN, with no message, if the refusal was not for a limit. */
static int take_over(struct runtime *runtime)
{
    int error = lock_when(runtime, is_still_and_shut, NULL);
    if (error)
        return error;
    runtime_unlock(runtime);

    /* A handler's fault might need the arena's lock, or the driver's. */
    os_block_signals();
    /* Ferry pins no more than this at once. */
    const bool has_room = probe_pinnable(runtime->backend, ARENA_EXTENT);
    if (!(error = has_room ? -EAGAIN : unpin_arena(runtime)))
        error = pool_all_blocks(runtime);
    runtime->arena.stays_unpinned = !error;

    runtime_lock(runtime);
    is_taking_over = runtime->admission.preparing = false;
    runtime_note_progress(runtime);
    runtime_unlock(runtime);
    os_restore_signals();
    return error;
}

static int take_over_once(struct runtime *runtime)
{
    /* Not under the lock, whose holder may be waiting for that launch. */
    if (fault_open_launches)
        return error_set(EBUSY, "this thread is inside another launch");
    pthread_mutex_lock(&takeover_lock);
    const int error = runtime->space.tier.takes_all ? 0 : take_over(runtime);
    runtime->backend->has_refused_pinning = !error;
    pthread_mutex_unlock(&takeover_lock);
    return error;
}

/* ---- Callers ---- */

/* Adds the message of a takeover that has failed. */
static int explain(int error, const char *refusal)
{
    return error_set(-error,
                     "%s; Ferry cannot change to a pinned pool now, because %s; with "
                     "FERRY_DISABLE=large-pinned it starts with one",
                     refusal, ferry_last_error());
}

bool pinning_fall_back(struct runtime *runtime, int error)
{
    if (!runtime->backend->has_refused_pinning || error == -EBUSY)
        return false;
    DEFER_CANCELLATION;
    char refusal[ERROR_MESSAGE_SIZE];
    (void)snprintf(refusal, sizeof refusal, "%s", ferry_last_error());
    const int obstacle = take_over_once(runtime);
    if (!obstacle)
        error_set(0, "%s", "");
    else if (obstacle == -EAGAIN)
        error_set(-error, "%s", refusal);
    else
        explain(error, refusal);
    return !obstacle;
}

int ferry_private_pin_less(const char *refusal)
{
    struct runtime *runtime = api_running();
    if (!runtime || !runtime->backend->ops->pin)
        return 0;
    DEFER_CANCELLATION;
    const int obstacle = take_over_once(runtime);
    return obstacle && obstacle != -EAGAIN ? explain(-ENOMEM, refusal) : 0;
}

int pinning_pin(struct runtime *runtime, size_t start, size_t end)
{
    const int error = pool_pin_others(runtime, start, end);
    return error && pinning_fall_back(runtime, error) ? 0 : error;
}

int pinning_lock_stream(struct runtime *runtime, ferry_stream *stream)
{
    for (;;) {
        int error = launch_lock(stream);
        if (error)
            return error;
        if (!is_taking_over) {
            const size_t top = runtime->heap.top;
            error = pool_pin_others(runtime, 0, top * runtime->settings.block_size);
            /* Pinning is slow, and launch_begin cannot fall back for blocks that came meanwhile. */
            if (!error && top >= runtime->heap.top)
                return 0;
        }
        launch_unlock(stream);
        if (!error)
            os_sleep(NAP_NS);
        else if (!pinning_fall_back(runtime, error))
            return error;
    }
}
