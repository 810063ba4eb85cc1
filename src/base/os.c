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

int os_start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code) {
        errno = code;
        return error_from_errno("cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return 0;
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

size_t os_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t os_physical_memory(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * os_page_size();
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
