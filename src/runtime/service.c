#include "runtime/service.h"

#include "host/fault.h"
#include "runtime/stream.h"

#include <sys/prctl.h>

/* Faults come in bursts and waking takes longer than a copy, so poll for a while after each. */
#define POLL_AFTER_WORK_NS (2 * MILLISECOND)
#define POLL_AFTER_LAST_FAULT_NS (300 * MICROSECOND)
#define FAULT_SPIN_NS (500 * MICROSECOND)
#define SHORTEST_NAP_NS (50 * MICROSECOND)
#define LONGEST_NAP_NS MILLISECOND
/* How long a thread waits for memory that its own unfinished launch may be keeping from it. */
#define DEADLOCK_NS (5 * SECOND)

/* Static, like the fault handler that rings them. */
static struct doorbell service_bell;
static struct doorbell standby_bell;

void service_wake(void)
{
    doorbell_ring(&service_bell);
}

void service_wake_standby(void)
{
    doorbell_ring(&standby_bell);
}

/* ---- CPU faults ---- */

static ferry_block block_of(const struct runtime *runtime, const struct fault *fault)
{
    return (ferry_block)(fault->offset / runtime->settings.block_size);
}

static unsigned lowest_seat(uint64_t seats)
{
    return (unsigned)__builtin_ctzll(seats);
}

bool service_is_deadlocked(const struct runtime *runtime, const struct waiter *waiter)
{
    const bool may_be_host_function = runtime->admission.may_wait_for_cpu && !waiter->has_launched;
    return runtime_now(runtime) >= waiter->since + DEADLOCK_NS &&
           (waiter->inside_launch || may_be_host_function);
}

/* Says why, if it does. */
static bool gives_up(const struct runtime *runtime, const struct fault *fault)
{
    if (!service_is_deadlocked(runtime, &fault->waiter))
        return false;
    error_print(fault->waiter.inside_launch
                    ? "a thread touched managed memory between a launch's begin and its end"
                    : "a host function needs memory that a launch queued behind it is keeping on "
                      "the device; prefer that memory on the CPU");
    return true;
}

/* With the runtime's lock. */
static void serve_cpu_faults(struct runtime *runtime, uint64_t fresh)
{
    static const enum fault_answer answers[] = {[CPU_GRANTED] = FAULT_SERVED,
                                                [CPU_PENDING] = FAULT_UNSERVED,
                                                [CPU_NOT_ALLOCATED] = FAULT_FOREIGN,
                                                [CPU_READ_ONLY] = FAULT_FOREIGN,
                                                [CPU_UNREACHABLE] = FAULT_UNSERVED};
    uint64_t *unanswered = &runtime->service.unanswered;
    *unanswered |= fresh;
    for (; fresh; fresh &= fresh - 1) {
        struct fault *fault = fault_at(lowest_seat(fresh));
        fault->access = pager_cpu_fault(runtime->pager, fault->offset, fault->access);
    }
    pager_plan_host(runtime->pager);

    for (uint64_t seats = *unanswered; seats; seats &= seats - 1) {
        const unsigned seat = lowest_seat(seats);
        const struct fault *fault = fault_at(seat);
        const enum cpu_answer answer =
            pager_cpu_request(runtime->pager, block_of(runtime, fault), fault->access);
        if (answer == CPU_PENDING && !gives_up(runtime, fault))
            continue;
        if (answer == CPU_UNREACHABLE && *runtime->space.tier.failure)
            error_print(runtime->space.tier.failure);
        else if (answer == CPU_UNREACHABLE && runtime->failure)
            error_print(runtime->failure_message);
        *unanswered &= ~(UINT64_C(1) << seat);
        fault_answer(seat, answers[answer]);
    }
}

static void *run_standby(void *argument)
{
    struct runtime *runtime = argument;
    for (uint32_t rings = standby_bell.rings; !runtime->service.stopping;
         rings = standby_bell.rings) {
        runtime_lock(runtime);
        if (runtime->space.tier.blocks)
            stream_hear_kernels(runtime);
        serve_cpu_faults(runtime, fault_take(FAULT_ALL_SEATS));
        while (runtime_close_ahead(runtime))
            continue;
        const bool watches =
            runtime->space.tier.blocks &&
            (ledger_has(&runtime->ledger, WORK_CHECKED) || tier_has_work(&runtime->space));
        runtime_unlock_quietly(runtime);
        service_wake();
        doorbell_wait(&standby_bell, rings, watches ? LONGEST_NAP_NS : FOREVER);
    }
    return NULL;
}

/* ---- One step ---- */

/* What the service thread is left waiting for. */
enum outlook {
    OUTLOOK_NOTHING,
    OUTLOOK_KERNELS,
    OUTLOOK_MOVES,
};

/* The standby thread cannot poll, so its faults may be waiting for work that has ended. */
static void note_waiting_faults(struct runtime *runtime, uint64_t posted_before_poll)
{
    struct service *service = &runtime->service;
    for (uint64_t seats = service->unanswered & (service->were_unanswered | posted_before_poll);
         seats; seats &= seats - 1)
        pager_note_cpu_wait(runtime->pager, block_of(runtime, fault_at(lowest_seat(seats))));
    service->were_unanswered = service->unanswered;
}

/* What the service thread learnt without the lock. */
struct findings {
    uint64_t faults; /* posted, but left for the standby thread in case a poll gets stuck */
    int error;
};

static enum outlook step(struct runtime *runtime, const struct findings *findings, bool *started)
{
    runtime_lock(runtime);
    runtime_note_failure(runtime, findings->error);
    stream_advance_all(runtime);
    transfers_finish(runtime);
    serve_cpu_faults(runtime, fault_take(findings->faults));
    note_waiting_faults(runtime, findings->faults);
    stream_run_prefetches(runtime);
    pager_plan(runtime->pager);
    *started = transfers_start(runtime);

    const bool awaits_work = stream_any_has_work(runtime) || pager_is_retiring(runtime->pager);
    enum outlook outlook = awaits_work ? OUTLOOK_KERNELS : OUTLOOK_NOTHING;
    if (pager_has_work(runtime->pager) ||
        (!ledger_has(&runtime->ledger, WORK_CHECKED) && (outlook || runtime->service.unanswered)))
        outlook = OUTLOOK_MOVES;
    const bool has_sweeps = pager_has_sweeps(runtime->pager);
    const bool may_remap = runtime->admission.preparing;
    runtime_unlock_quietly(runtime);
    if (has_sweeps)
        doorbell_ring(&standby_bell);
    if (may_remap)
        map_lane_wake(runtime);
    runtime_note_progress(runtime);
    return outlook;
}

/* ---- The loop ---- */

/* Launches last: what the pager knows of them must be newer than the faults and batches. */
static bool look_around(struct runtime *runtime, bool has_business, struct findings *findings)
{
    findings->faults = fault_posted();
    bool news = findings->faults || table_has_messages(&runtime->table);
    const int transfer_error = transfers_poll(runtime, &news);
    const int stream_error = stream_poll_all(runtime, &news);
    /* Asking about plain work that is in nobody's way would only slow the next launch. */
    const int plain_error = news || has_business ? admission_poll(runtime, &news) : 0;
    findings->error = plain_error ? plain_error : stream_error ? stream_error : transfer_error;
    return news;
}

/* How long to sleep after `quiet` nanoseconds without news: 0 to keep polling. */
static uint64_t nap_length(const struct runtime *runtime, enum outlook outlook, uint64_t quiet)
{
    const uint64_t polling =
        outlook == OUTLOOK_NOTHING ? POLL_AFTER_LAST_FAULT_NS : POLL_AFTER_WORK_NS;
    if (runtime->backend->needs_polling && quiet < polling)
        return 0;
    if (outlook == OUTLOOK_NOTHING)
        return FOREVER;
    return clamp(quiet / 16, SHORTEST_NAP_NS, LONGEST_NAP_NS);
}

static void *run_service(void *argument)
{
    struct runtime *runtime = argument;
    enum outlook outlook = OUTLOOK_NOTHING;
    uint64_t last_news = 0;
    uint64_t last_step = 0;
    bool started = false;
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    if (runtime->backend->ops->adopt_thread)
        runtime->backend->ops->adopt_thread(runtime->backend);

    for (uint32_t heard = service_bell.rings - 1;;) {
        const uint32_t rings = service_bell.rings;
        if (runtime->service.stopping)
            return NULL;

        struct findings findings;
        bool news = started || rings != heard;
        news |= look_around(runtime, news || outlook != OUTLOOK_NOTHING, &findings);
        const uint64_t now = os_now();
        heard = rings;

        if (news)
            last_news = now;
        if (news || (outlook == OUTLOOK_MOVES && now - last_step >= SHORTEST_NAP_NS)) {
            outlook = step(runtime, &findings, &started);
            last_step = now;
            continue;
        }
        const uint64_t nap = nap_length(runtime, outlook, now - last_news);
        if (nap)
            doorbell_wait(&service_bell, rings, nap);
        else
            os_relax();
    }
}

int service_start(struct runtime *runtime)
{
    struct service *service = &runtime->service;
    int error = os_start_thread(&service->thread, "ferry-service", run_service, runtime);
    if (!error)
        error = os_start_thread(&service->standby_thread, "ferry-standby", run_standby, runtime);
    if (error)
        return error;
    return fault_install(&(struct fault_config){
        .arena = &runtime->arena,
        .base = runtime->arena.base,
        .size = runtime->arena.size,
        .service = &service_bell,
        .standby = &standby_bell,
        .spin_ns = runtime->backend->needs_polling ? FAULT_SPIN_NS : 0,
    });
}

void service_stop(struct runtime *runtime)
{
    struct service *service = &runtime->service;
    fault_uninstall();
    service->stopping = true;
    doorbell_ring(&service_bell);
    doorbell_ring(&standby_bell);
    os_join_thread(service->thread);
    os_join_thread(service->standby_thread);
}
