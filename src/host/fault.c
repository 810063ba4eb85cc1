#include "host/fault.h"

#include "base/cancel.h"
#include "base/error.h"
#include "host/arena.h"
#include "host/chain.h"
#include "host/signals.h"

#include <ferry/ferry.h>

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define STANDBY_AFTER_NS (2 * MILLISECOND)

_Thread_local unsigned fault_open_launches;
_Thread_local bool fault_has_launched;

/*
 * A thread may never come back for its answer: a signal handler can jump out of the wait, or end
 * the thread. So the answer frees the seat, and a thread knows its own answer by a ticket.
 */
static struct seat {
    _Alignas(64) struct fault fault;
    _Atomic uint32_t ticket; /* of the fault that is answered next */
    atomic_bool asleep;
    _Atomic struct refusal {
        uint32_t ticket;
        enum fault_answer answer;
    } refusal; /* the last answer that was not FAULT_SERVED */
} seats[FAULT_SEATS];
static _Atomic uint64_t in_use;
static _Atomic uint64_t posted;

static struct fault_config config;
static _Atomic size_t arena_size; /* 0 while there is no arena */
static bool orphaned;

/* ---- Open launches ---- */

static _Thread_local int outer_cancel_state __attribute__((tls_model("initial-exec")));

void fault_open_launch(void)
{
    if (fault_open_launches++ == 0)
        outer_cancel_state = cancel_disable();
}

void fault_close_launch(void)
{
    if (--fault_open_launches == 0)
        cancel_restore(&outer_cancel_state);
}

/* ---- Faults in the arena ---- */

/* By the system call, since the C library would leave out the signal that cancels a thread. */
static uint64_t exchange_mask(uint64_t mask)
{
    uint64_t before;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

/* NULL if every seat is taken. A thread that left halfway would lose the seat, or the wake-up. */
static struct seat *post(const struct fault *fault, uint32_t *ticket)
{
    const uint64_t mask = exchange_mask(UINT64_MAX);
    uint64_t taken = in_use;
    while (~taken && !atomic_compare_exchange_weak(&in_use, &taken, taken | (taken + 1)))
        continue;
    struct seat *seat = ~taken ? &seats[__builtin_ctzll(~taken)] : NULL;
    if (seat) {
        seat->fault = *fault;
        *ticket = seat->ticket;
        posted |= UINT64_C(1) << (seat - seats);
        doorbell_ring(config.service);
    }
    exchange_mask(mask);
    return seat;
}

static void call_standby(void)
{
    const uint64_t mask = exchange_mask(UINT64_MAX);
    doorbell_ring(config.standby);
    exchange_mask(mask);
}

static enum fault_answer post_and_wait(struct fault fault)
{
    struct seat *seat;
    uint32_t ticket;
    fault.waiter = fault_waiter();
    while (!(seat = post(&fault, &ticket)))
        os_sleep(100 * MICROSECOND);

    while (seat->ticket == ticket && os_now() - fault.waiter.since < config.spin_ns)
        os_relax();
    for (uint64_t timeout = STANDBY_AFTER_NS; seat->ticket == ticket;
         timeout = MIN(2 * timeout, SECOND)) {
        seat->asleep = true;
        os_wait(&seat->ticket, ticket, timeout);
        if (seat->ticket == ticket)
            call_standby();
    }
    /* If a later refusal has replaced this fault's, the access is tried, and refused, again. */
    const struct refusal refusal = seat->refusal;
    return refusal.ticket == ticket ? refusal.answer : FAULT_SERVED;
}

/* Returns false for an instruction fetch, which no protection of ours would allow. */
static bool classify(const ucontext_t *context, unsigned *access)
{
#ifdef __x86_64__
    const greg_t code = context->uc_mcontext.gregs[REG_ERR];
    /* Bit 2 is set for every user-mode fault; an emulator that reports nothing leaves it clear. */
    if (code & 4)
        *access = code & 2 ? FERRY_WRITE : FERRY_READ;
    return !(code & 16);
#elif defined(__aarch64__)
    const struct _aarch64_ctx *record = (const void *)context->uc_mcontext.__reserved;
    while (record->magic && record->magic != ESR_MAGIC)
        record = (const void *)((const char *)record + record->size);
    const uint64_t syndrome = record->magic ? ((const struct esr_context *)record)->esr : 0;
    /* Without its lowest bit, the class is 0x20 for a fetch and 0x24 for a data access. */
    const unsigned class = syndrome >> 26 & 0x3e;
    /* Bit 6 marks a write, unless bit 8 says that it was cache maintenance. */
    if (class == 0x24)
        *access = (syndrome & 0x140) == 0x40 ? FERRY_WRITE : FERRY_READ;
    return class != 0x20;
#else
    (void)context;
    (void)access;
    return true;
#endif
}

/* As for a failed read of a mapped file, the signal cannot be blocked or ignored. */
static void raise_bus_error(void)
{
    struct sigaction action;
    sigset_t mask;
    error_print("a CPU access to managed memory could not be served");
    sigaction(SIGBUS, NULL, &action);
    if (action.sa_handler == SIG_IGN)
        sigaction(SIGBUS, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigemptyset(&mask);
    sigaddset(&mask, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &mask, NULL);
    (void)raise(SIGBUS);
}

static void handle(int number, siginfo_t *info, void *context)
{
    (void)number;
    const int saved_errno = errno;
    const size_t size = arena_size;
    struct fault fault = {.offset = size ? (uintptr_t)info->si_addr - (uintptr_t)config.base : 0};
    enum fault_answer answer = FAULT_FOREIGN;
    if (info->si_code > 0 && fault.offset < size && classify(context, &fault.access)) {
        if (orphaned)
            error_print("managed memory is not available in the child of a fork");
        else
            answer = post_and_wait(fault);
        if (answer == FAULT_SERVED && fault.access == FERRY_WRITE)
            arena_prepare_write(config.arena, fault.offset);
    }

    errno = saved_errno;
    if (answer != FAULT_SERVED && info->si_code > 0 && preloaded)
        preloaded->abandon_access();
    if (answer == FAULT_FOREIGN)
        chain_deliver(info, context);
    else if (answer == FAULT_UNSERVED)
        raise_bus_error();
}

/* ---- The service side ---- */

int fault_install(const struct fault_config *new_config)
{
    config = *new_config;
    in_use = 0; /* an earlier runtime may have left abandoned faults unanswered */
    arena_size = config.size;
    const int error = chain_install(handle);
    if (!error && preloaded)
        preloaded->set_arena(config.base, config.size);
    return error;
}

void fault_uninstall(void)
{
    if (preloaded)
        preloaded->set_arena(config.base, 0);
    arena_size = 0;
    posted = 0;
    chain_uninstall();
}

void fault_orphan(void)
{
    orphaned = true;
}

uint64_t fault_posted(void)
{
    return posted;
}

uint64_t fault_take(uint64_t wanted)
{
    return posted & wanted ? atomic_fetch_and(&posted, ~wanted) & wanted : 0;
}

struct fault *fault_at(unsigned seat)
{
    return &seats[seat].fault;
}

void fault_answer(unsigned seat, enum fault_answer answer)
{
    struct seat *answered = &seats[seat];
    const struct refusal last = answered->refusal;
    /* Tickets wrap around, so an old refusal may bear this one. */
    if (answer != FAULT_SERVED || last.ticket == answered->ticket)
        answered->refusal = (struct refusal){answered->ticket, answer};
    answered->ticket++;
    if (answered->asleep && atomic_exchange(&answered->asleep, false))
        os_wake(&answered->ticket);
    in_use &= ~(UINT64_C(1) << seat);
}
