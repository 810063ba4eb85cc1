#include "runtime/admission.h"

#include "base/cancel.h"
#include "host/fault.h"
#include "runtime/launch.h"

#include <errno.h>
#include <stdlib.h>

/* Earlier work may be a kernel that spins until this thread releases it, so waits for it end. */
#define EARLIER_WORK_WAIT_NS (250 * MILLISECOND)
#define HOST_FUNCTION_WAIT_NS (200 * MILLISECOND)
#define HOST_WORK_WAIT_NS (5 * SECOND)
#define IMPATIENCE_NS (5 * SECOND)
#define BUSY_DEVICE_WAIT_NS (10 * SECOND)
#define OPEN_LAUNCH_WAIT_NS (2 * SECOND)
/* Nothing else need look for the end of plain work, and the ledger must not grow for ever. */
#define LAUNCHES_PER_POLL 256

/* ---- The end of work ---- */

int admission_poll(struct runtime *runtime, bool *any)
{
    const struct mapper *mapper = runtime->backend->mapper;
    return mapper && mapper->poll ? mapper->poll(runtime->backend, any) : 0;
}

/* Takes the runtime's lock, with the ledger as new as the device can tell. */
static void catch_up(struct runtime *runtime)
{
    bool any = false;
    const int error = admission_poll(runtime, &any);
    runtime_lock(runtime);
    runtime_note_failure(runtime, error);
    stream_advance_all(runtime);
}

static bool has_work_up_to(const struct ledger *ledger, enum work_kind kind, uint64_t number)
{
    /* A launch that is still open may be this thread's own. A host function is open to its end. */
    const struct work *work = ledger->oldest[kind];
    while (work && !work->stream && kind == WORK_PLAIN)
        work = work->newer;
    return work && work->number <= number;
}

/*
 * With the lock: waits for the work of a kind so far. Returns for how long some was seen to be
 * unfinished, which is over `limit` if it still is.
 */
static uint64_t wait_for_work(struct runtime *runtime, enum work_kind kind, uint64_t limit)
{
    stream_advance_all(runtime);
    const uint64_t start = os_now();
    uint64_t waited = 0;
    for (const uint64_t last = runtime->ledger.numbered;
         waited <= limit && has_work_up_to(&runtime->ledger, kind, last);
         stream_advance_all(runtime)) {
        const uint32_t progress = runtime->progress;
        bool any = false;
        int error;
        os_block_signals();
        runtime_unlock_quietly(runtime);
        /* From before each poll, so that a thread that is held up does not count that. */
        for (uint64_t now = os_now(); !(error = admission_poll(runtime, &any)) && !any;
             now = os_now()) {
            waited = now - start + 1;
            if (waited > limit || runtime->progress != progress)
                break;
            runtime_pause(start);
        }
        runtime_lock(runtime);
        os_restore_signals();
        runtime_note_failure(runtime, error);
    }
    return waited;
}

void admission_wait(struct runtime *runtime, enum work_kind kind)
{
    if (ledger_is_empty(&runtime->ledger))
        return;
    runtime_lock(runtime);
    wait_for_work(runtime, kind, FOREVER);
    runtime_unlock(runtime);
}

/* ---- Timing ---- */

static size_t overflow(const struct runtime *runtime)
{
    const struct space *space = &runtime->space;
    return (space->allocated - MIN(space->allocated, pager_frames_in_use(runtime->pager))) *
           space->block_size;
}

/* With the lock. Returns true, once earlier work has ended, if the launch is to be timed. */
static bool begin_timing(struct runtime *runtime, const struct plain_request *request,
                         struct launch *launch)
{
    const ferry_policy *policy = runtime->settings.policies[FERRY_POLICY_PLAIN].policy;
    struct stopwatch *watch = &runtime->admission.stopwatch;
    if (!policy->wants_time || !policy->note_time || launch->on_host || request->is_promised ||
        pager_must_shelve(runtime->pager) || !runtime->table.maps_frames ||
        !pager_is_oversubscribed(runtime->pager))
        return false;
    launch->info.shape = stopwatch_shape(request->kernel, request->args, request->args_size,
                                         runtime->arena.base, runtime->arena.size);
    /* Moves would wait for open work, and for checked launches without the limit that this has. */
    if (!policy->wants_time(pager_policy_state(runtime->pager, FERRY_POLICY_PLAIN),
                            &launch->info) ||
        watch->is_running || runtime->ledger.open || ledger_has(&runtime->ledger, WORK_CHECKED))
        return false;
    const uint64_t patience = stopwatch_patience(watch, runtime_now(runtime), overflow(runtime));
    if (wait_for_work(runtime, WORK_PLAIN, patience) > patience)
        stopwatch_lose_patience(watch, runtime_now(runtime), patience);
    return !ledger_has(&runtime->ledger, WORK_PLAIN) && !ledger_has(&runtime->ledger, WORK_CHECKED);
}

void admission_end_timing(struct runtime *runtime)
{
    DEFER_CANCELLATION;
    struct stopwatch *watch = &runtime->admission.stopwatch;
    runtime_lock(runtime);
    const uint64_t limit = stopwatch_limit(overflow(runtime));
    ferry_launch_time time = {watch->preparing, wait_for_work(runtime, WORK_PLAIN, limit), FOREVER};
    if (time.least <= limit)
        time.most = os_now() - watch->ready_at;
    runtime->settings.policies[FERRY_POLICY_PLAIN].policy->note_time(
        pager_policy_state(runtime->pager, FERRY_POLICY_PLAIN), &time);
    watch->is_running = false;
    runtime_unlock(runtime);
}

/* ---- Getting ready. All of these are called, and return, with the runtime's lock. ---- */

/*
 * A host function's access to a frame waits for the plain work that reaches it. If that work were
 * queued behind the function, neither would end.
 */
bool admission_outlast_host_functions(struct runtime *runtime)
{
    const uint64_t start = runtime_now(runtime);
    for (const struct work *oldest; (oldest = runtime->ledger.oldest[WORK_HOST_FUNCTION]);) {
        /* So that many launches behind one stuck function wait once, not once each. */
        if (runtime_now(runtime) - start > HOST_FUNCTION_WAIT_NS)
            runtime->admission.stuck_behind = oldest->number;
        if (runtime->admission.stuck_behind == oldest->number)
            return true;
        runtime_wait(runtime);
    }
    return false;
}

/* A program that never stops launching would otherwise starve faults, frees and prefetches. */
static bool others_are_waiting(const struct runtime *runtime)
{
    return pager_awaits_plain_work(runtime->pager) || runtime->service.unanswered ||
           stream_any_has_prefetch(runtime);
}

/* The wait is longer for the host, where giving up may mean a host function that cannot go on. */
static void let_others_go_first(struct runtime *runtime, const struct launch *launch)
{
    struct admission *admission = &runtime->admission;
    /* The program may just have waited for its work, and the next such chance may be far off. */
    if (!launch->is_nested && pager_awaits_plain_work(runtime->pager)) {
        runtime_unlock(runtime);
        catch_up(runtime);
    }
    /* On a promise, giving up costs host mappings, and undoing those stops the device. */
    const bool is_promised = launch->work && launch->work->is_promised;
    const uint64_t limit = launch->on_host ? HOST_WORK_WAIT_NS
                           : is_promised   ? stopwatch_limit(overflow(runtime))
                                           : EARLIER_WORK_WAIT_NS;
    const uint64_t start = runtime_now(runtime);
    /* The thread's own open work would be in their way. */
    while (!launch->is_nested && others_are_waiting(runtime)) {
        const uint64_t now = runtime_now(runtime);
        const bool has_plain_work = ledger_has(&runtime->ledger, WORK_PLAIN);
        if (has_plain_work &&
            (launch->on_host ? admission->may_wait_for_cpu : now < admission->patient_after))
            return;
        if (now - start > limit) {
            admission->patient_after = now + IMPATIENCE_NS;
            admission->may_wait_for_cpu |= launch->on_host && has_plain_work;
            return;
        }
        if (is_promised)
            map_lane_wake(runtime);
        runtime_wait(runtime);
    }
}

static int wait_until_mapped(struct runtime *runtime, const struct launch *launch)
{
    const struct tier *tier = &runtime->space.tier;
    const uint32_t failures = tier->failures;
    runtime->map_lane.failure = 0;
    const uint64_t earlier = runtime->ledger.launches;
    for (uint64_t start = runtime_now(runtime), finished = 0;; runtime_wait(runtime)) {
        /* A long queue of checked launches is not a stuck one. */
        if (finished < MIN(runtime->ledger.launches_finished, earlier)) {
            finished = runtime->ledger.launches_finished;
            start = runtime_now(runtime);
        }
        if (runtime->map_lane.failure)
            return error_set(-runtime->map_lane.failure, "%s", runtime->map_lane.message);
        const int error = pager_prepare(runtime->pager, launch);
        if (error != -EAGAIN && error != -EBUSY)
            return error;
        if (runtime->failure)
            return runtime_take_failure(runtime);
        if (tier->failures != failures)
            return error_set(EIO, "cannot prepare a plain launch: %s", tier->failure);
        /* The work that it waits for may be theirs, which cannot end before they have had a turn.
         */
        if (runtime->admission.nested_waiters && !launch->is_nested &&
            (error == -EBUSY || runtime_now(runtime) - start > EARLIER_WORK_WAIT_NS))
            return -EAGAIN;
        if (error == -EBUSY && runtime_now(runtime) - start > BUSY_DEVICE_WAIT_NS)
            return error_set(EBUSY,
                             "a plain launch needs memory that a %s launch, still running after 10 "
                             "s, may be using",
                             ledger_has(&runtime->ledger, WORK_CHECKED) ? "checked" : "plain");
        map_lane_wake(runtime);
    }
}

static int place_and_map(struct runtime *runtime, const struct launch *launch)
{
    pager_place(runtime->pager, launch);
    let_others_go_first(runtime, launch);
    return wait_until_mapped(runtime, launch);
}

static int prepare(struct runtime *runtime, const struct plain_request *request, struct work *work)
{
    DEFER_CANCELLATION;
    struct admission *admission = &runtime->admission;
    struct launch launch;
    /* On a promise, the frames to take are those of work that has ended. */
    (request->operand_count ? catch_up : runtime_lock)(runtime);
    admission->nested_waiters += request->is_nested;
    for (;; runtime_wait(runtime)) {
        launch.on_host =
            !request->is_nested && (request->on_host || admission_outlast_host_functions(runtime));
        if (!admission->preparing && (request->is_nested || !admission->nested_waiters))
            break;
    }
    admission->nested_waiters -= request->is_nested;
    admission->preparing = true;
    admission->was_overtaken = false;
    launch.work = work;
    launch.is_nested = request->is_nested;
    let_others_go_first(runtime, &launch);

    launch_describe(runtime, NULL, request->args, request->args_size, &launch);
    launch.arguments =
        (struct shelf_arguments){request->args, request->has_more_args ? 0 : request->args_size,
                                 (uintptr_t)runtime->arena.base};
    launch.info.plain = true;
    launch.info.may_need_all = request->args_size == 0 && !request->is_promised;
    launch.info.operands = request->operands;
    launch.info.operand_count = request->operand_count;
    launch.info.is_timed = begin_timing(runtime, request, &launch);
    const uint64_t start = runtime_now(runtime);
    int error = place_and_map(runtime, &launch);
    if (!error && admission->was_overtaken && !launch.on_host && !launch.is_nested) {
        launch.on_host = true;
        error = place_and_map(runtime, &launch);
    }
    if (!error && launch.info.is_timed && !launch.on_host) {
        admission->stopwatch.preparing = runtime_now(runtime) - start;
        admission->stopwatch.ready_at = runtime_now(runtime);
        admission->stopwatch.is_running = work->is_timed = true;
    }
    if (!error) {
        ledger_begin(&runtime->ledger, work);
        ledger_collect(&runtime->ledger);
    }
    pager_end_preparing(runtime->pager);
    admission->preparing = false;
    runtime_note_progress(runtime);
    runtime_unlock(runtime);
    return error;
}

bool admission_place_operands(struct runtime *runtime, const ferry_operand *operands, size_t count)
{
    /* Moves would hold up another thread's launch, or be undone for a host function. */
    if (runtime->admission.preparing || ledger_has(&runtime->ledger, WORK_HOST_FUNCTION))
        return false;
    pager_place_operands(runtime->pager, operands, count);
    let_others_go_first(runtime, &(struct launch){0});
    return true;
}

/* ---- Plain work ---- */

/* It reaches everything, since only blocks that are ready are known to be at rest. */
static struct work *begin_warm(struct runtime *runtime)
{
    struct work *work = work_create(WORK_PLAIN, NULL, 0);
    if (!work)
        return NULL;
    ledger_begin(&runtime->ledger, work);
    if (runtime->admission.gate_is_open)
        return work;
    work_submit(work, &runtime->ledger.no_stream, 0);
    service_wake();
    return NULL;
}

int admission_begin(struct runtime *runtime, const struct plain_request *request,
                    struct work **work)
{
    if (!runtime->backend->mapper)
        return error_set(ENOTSUP, "plain launches need CUDA's virtual memory API, which this GPU "
                                  "or driver lacks, or FERRY_DISABLE has switched off; kernels "
                                  "that use ferry/device.h still work");
    if (runtime->admission.gate_is_open && (!request->on_host || request->is_nested) &&
        (*work = begin_warm(runtime)))
        return 0;
    *work = work_create(WORK_PLAIN, request->ranges, request->range_count);
    if (!*work)
        return -ENOMEM;
    (*work)->is_promised = request->is_promised;
    int error;
    while ((error = prepare(runtime, request, *work)) == -EAGAIN)
        continue;
    if (error)
        free(*work);
    return error;
}

int admission_submit(struct runtime *runtime, struct work *work, void *cuda_stream)
{
    const struct mapper *mapper = runtime->backend->mapper;
    struct timeline *stream = &runtime->ledger.no_stream;
    uint64_t mark = 0;
    const int error =
        mapper->mark ? mapper->mark(runtime->backend, cuda_stream, &stream, &mark) : 0;
    work->is_launch = !work->outer;
    work_submit(work, stream, mark);
    if (!error && runtime->ledger.begun % LAUNCHES_PER_POLL == 0) {
        catch_up(runtime);
        runtime_unlock(runtime);
    }
    return error;
}

/* ---- Host functions ---- */

struct work *admission_begin_host_function(struct runtime *runtime)
{
    struct work *work = work_create(WORK_HOST_FUNCTION, NULL, 0);
    if (!work)
        return NULL;
    runtime_lock(runtime);
    ledger_begin(&runtime->ledger, work);
    ledger_collect(&runtime->ledger);
    /* Another thread's launch that knows nothing of the function must be queued ahead of it. */
    for (const uint64_t start = runtime_now(runtime);
         !fault_open_launches &&
         (runtime->admission.preparing || runtime->admission.leasing || runtime->ledger.open) &&
         runtime_now(runtime) - start < OPEN_LAUNCH_WAIT_NS;) {
        runtime_unlock_quietly(runtime);
        os_sleep(100 * MICROSECOND);
        runtime_lock(runtime);
    }
    runtime->admission.was_overtaken = true;
    runtime->admission.may_wait_for_cpu |= !fault_open_launches && runtime->ledger.open;
    runtime_unlock(runtime);
    return work;
}

void admission_end_host_function(struct runtime *runtime, struct work *work)
{
    DEFER_CANCELLATION;
    /* Under the lock, or a shutdown that waits for the function could end the runtime first. */
    runtime_lock(runtime);
    ledger_submit(&runtime->ledger, work, &runtime->ledger.no_stream, 0);
    stream_advance_all(runtime);
    runtime_unlock(runtime);
}
