/* The C library's functions behind the wrappers. */
#ifndef PROCESS_LIBC_H
#define PROCESS_LIBC_H

#include <stdatomic.h>

#define EXPORT __attribute__((visibility("default")))
#define EXPORT_ALIAS(name, target) EXPORT __typeof__(target) name __attribute__((alias(#target)))

/* Signal handlers use these, so they must need no allocation. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

// clang-format off
#define LIBC_FUNCTIONS(X)                                                                          \
    X(read) X(write) X(pread) X(pwrite) X(readv) X(writev) X(preadv) X(pwritev) X(preadv2)         \
    X(pwritev2) X(getdents64) X(getrandom) X(getentropy) X(arc4random_buf)                         \
    X(recv) X(send) X(recvfrom) X(sendto) X(recvmsg) X(sendmsg) X(recvmmsg) X(sendmmsg)            \
    X(_IO_file_read) X(_IO_file_write) X(process_vm_readv) X(process_vm_writev)                    \
    X(sigaction) X(pthread_sigmask) X(sigsuspend) X(pselect) X(ppoll) X(epoll_pwait)               \
    X(epoll_pwait2) X(pthread_attr_setsigmask_np) X(pthread_attr_getsigmask_np) X(setcontext)      \
    X(swapcontext) X(timer_create) X(_exit)
// clang-format on

#define LIBC_INDEX(name) LIBC_##name,
enum libc_function {
    LIBC_FUNCTIONS(LIBC_INDEX) LIBC_FUNCTION_COUNT
};

extern void *_Atomic libc_functions[LIBC_FUNCTION_COUNT];
void *libc_look_up(enum libc_function function);

static inline void *libc_find(enum libc_function function)
{
    void *found = atomic_load_explicit(&libc_functions[function], memory_order_relaxed);
    return found ? found : libc_look_up(function);
}

#define LIBC(name) ((__typeof__(&name))libc_find(LIBC_##name))

/* What a fortified call does about a buffer that is too small. */
__attribute__((noreturn)) void __chk_fail(void);

#endif
