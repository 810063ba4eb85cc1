/* Time, futexes, threads and lazy memory. All but the last two are async-signal-safe. */
#ifndef BASE_OS_H
#define BASE_OS_H

#include "base/util.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

uint64_t os_now(void);
/* One turn of a spin loop. */
void os_relax(void);

/* Sleeps while *word is `expected`, for at most `timeout` nanoseconds or FOREVER. May end early. */
void os_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout);
void os_sleep(uint64_t duration);
void os_wake(_Atomic uint32_t *word);

/* Wakes one sleeper, with a system call only if it is asleep. */
struct doorbell {
    _Atomic uint32_t rings;
    atomic_bool asleep;
};

void doorbell_ring(struct doorbell *bell);
/* Returns at once if the bell has rung since `rings` was read from it. */
void doorbell_wait(struct doorbell *bell, uint32_t rings, uint64_t timeout);

/* Calls nest, and the outermost pair restores the mask. Not for signal handlers. */
void os_block_signals(void);
void os_restore_signals(void);

/* The thread blocks every signal, so that the program's handlers never run on it. */
int os_start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
/* Does nothing for 0, which is what a failure of that call leaves. */
void os_join_thread(pthread_t thread);
/* Whether os_start_thread started the thread with this kernel id, or the calling one. */
bool os_has_started(pid_t id);
extern _Thread_local bool os_is_ferry_thread __attribute__((tls_model("initial-exec")));

/* Zeroed, page-aligned memory that costs nothing until it is touched. NULL on failure. */
void *os_reserve(size_t size);
void os_unreserve(void *memory, size_t size);

#define HUGE_PAGE (2 * MIB)
/* Backs that much shared memory with one page, which Linux 6.1 and later can do on request. */
bool os_make_huge_page(char *start);

size_t os_page_size(void);
/* The process's limit on an RLIMIT_* resource, or SIZE_MAX. */
size_t os_limit(int resource);
/* Maps part of a memory file over reserved addresses. Neither a child nor a core has it. */
int os_map_file(char *address, size_t size, int protection, int file, size_t offset);

#endif
