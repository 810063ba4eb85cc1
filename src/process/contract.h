/*
 * What libferry-process.so and a runtime ask of each other. Neither links the other: the runtime
 * looks the library up when it starts, so it may be linked statically or loaded late.
 */
#ifndef PROCESS_CONTRACT_H
#define PROCESS_CONTRACT_H

#include <ferry/ferry.h>

#include <signal.h>
#include <stdbool.h>

/* Any change to this file needs a new number. */
#define PROCESS_LIBRARY ferry_process_library_3
#define PROCESS_LIBRARY_NAME "ferry_process_library_3"

/*
 * A fault with SIGSEGV blocked is fatal, so this signal, which Linux never raises, is blocked in
 * its place. The kernel then carries the program's choice through handlers, jumps, threads and
 * exec.
 */
#define SEGV_STAND_IN SIGSTKFLT

typedef int sigaction_function(int number, const struct sigaction *action, struct sigaction *old);

struct process_runtime {
    /* Not for signal handlers. A range that is not held can still be reached by faults. */
    bool (*hold)(const void *ptr, size_t size, ferry_access access);
    void (*release)(const void *ptr, size_t size);
    /* Acts as sigaction, but keeps the runtime's handlers in place and out of sight. */
    sigaction_function *exchange_action;
    void (*prepare_core)(void);
};

struct process_library {
    /* False if the process has another copy of libferry. */
    bool (*attach)(const struct process_runtime *runtime);
    /* The size is 0 while there is no arena. */
    void (*set_arena)(const void *base, size_t size);
    /* After a fault that was not served. Does not return if the access was the library's own. */
    void (*abandon_access)(void);
    /* The C library's own. */
    sigaction_function *real_sigaction;
    int (*real_sigmask)(int how, const sigset_t *mask, sigset_t *old);
    /* _exit and _Exit will call it first, even in a signal handler or the child of a vfork. */
    void (*set_exit_hook)(void (*hook)(void));
    /* Makes one loan of process/peers.h. Ends early once the listener is shut down. */
    void (*serve_peer)(int connection, int listener);
};

#endif
