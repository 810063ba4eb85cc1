#include "base/os.h"

#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

uint64_t os_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void os_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void os_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout)
{
    const struct timespec limit = {(time_t)(timeout / SECOND), (long)(timeout % SECOND)};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, timeout == FOREVER ? NULL : &limit);
}

void os_sleep(uint64_t duration)
{
    _Atomic uint32_t never = 0;
    os_wait(&never, 0, duration);
}

void os_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void doorbell_ring(struct doorbell *bell)
{
    bell->rings++;
    if (bell->asleep && atomic_exchange(&bell->asleep, false)) {
        /* It may have heard the first ring already, and be about to sleep with nobody to wake it.
         */
        bell->rings++;
        os_wake(&bell->rings);
    }
}

void doorbell_wait(struct doorbell *bell, uint32_t rings, uint64_t timeout)
{
    bell->asleep = true;
    os_wait(&bell->rings, rings, timeout);
    bell->asleep = false;
}

/* One bit for each id that Linux can give a thread. Only the pages in use cost anything. */
static _Atomic uint64_t started_ids[(1 << 22) / 64];

/* Lent to a new thread until it has read it. To free one would give every thread a malloc arena. */
static struct handover {
    atomic_bool is_taken;
    void *(*run)(void *);
    void *argument;
} handovers[64];

_Thread_local bool os_is_ferry_thread;

static _Thread_local unsigned signal_blocks;
static _Thread_local sigset_t unblocked_mask;

void os_block_signals(void)
{
    sigset_t all;
    if (!signal_blocks && !os_is_ferry_thread && sigfillset(&all) == 0)
        pthread_sigmask(SIG_SETMASK, &all, &unblocked_mask);
    signal_blocks++;
}

void os_restore_signals(void)
{
    if (--signal_blocks == 0 && !os_is_ferry_thread)
        pthread_sigmask(SIG_SETMASK, &unblocked_mask, NULL);
}

static struct handover *take_handover(void)
{
    for (;; os_sleep(100 * MICROSECOND))
        for (size_t index = 0; index < LENGTH(handovers); index++)
            if (!atomic_exchange(&handovers[index].is_taken, true))
                return &handovers[index];
}

static void *run_marked(void *argument)
{
    struct handover *handover = argument;
    void *(*const run)(void *) = handover->run;
    argument = handover->argument;
    handover->is_taken = false;

    const pid_t id = gettid();
    os_is_ferry_thread = true;
    started_ids[id / 64] |= UINT64_C(1) << id % 64;
    void *result = run(argument);
    started_ids[id / 64] &= ~(UINT64_C(1) << id % 64);
    return result;
}

bool os_has_started(pid_t id)
{
    return started_ids[id / 64] >> id % 64 & 1;
}

int os_start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    struct handover *handover = take_handover();
    handover->run = run;
    handover->argument = argument;

    os_block_signals();
    const int code = pthread_create(thread, NULL, run_marked, handover);
    os_restore_signals();
    if (code) {
        handover->is_taken = false;
        *thread = 0;
        errno = code;
        return error_from_errno("cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return 0;
}

void os_join_thread(pthread_t thread)
{
    if (thread)
        pthread_join(thread, NULL);
}

void *os_reserve(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED)
        return memory;
    error_from_errno("cannot reserve %zu bytes of address space", size);
    return NULL;
}

void os_unreserve(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

bool os_make_huge_page(char *start)
{
    /* It is made around a page that exists. */
    (void)*(volatile const char *)start;
    return madvise(start, HUGE_PAGE, MADV_COLLAPSE) == 0;
}

size_t os_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t os_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

/* ThreadSanitizer takes the mmap that it sees for a write, though no byte changes. */
static void *map_over(char *address, size_t size, int protection, int file, size_t offset)
{
#ifdef __SANITIZE_THREAD__
    return (void *)syscall(SYS_mmap, address, size, protection, MAP_SHARED | MAP_FIXED, file,
                           offset);
#else
    return mmap(address, size, protection, MAP_SHARED | MAP_FIXED, file, (off_t)offset);
#endif
}

int os_map_file(char *address, size_t size, int protection, int file, size_t offset)
{
    if (map_over(address, size, protection, file, offset) == MAP_FAILED)
        return error_from_errno("cannot map host memory");
    /* A child would write its parent's frames, and a core would hold the whole reservation. */
    madvise(address, size, MADV_DONTFORK);
    madvise(address, size, MADV_DONTDUMP);
    return 0;
}
