#include "process/library.h"

#include "process/guard.h"
#include "process/lending.h"
#include "process/libc.h"
#include "process/stdio_tables.h"

#include <dlfcn.h>

const struct process_runtime *_Atomic library_runtime;
_Atomic uintptr_t library_arena_base;
_Atomic size_t library_arena_size;
void (*_Atomic library_exit_hook)(void);

/* The CUDA interposer brings libferry.so along, and takes any other copy for the program. */
static bool is_beside_shared_library(const struct process_runtime *runtime)
{
    Dl_info shared;
    Dl_info own;
    const void *function = dlsym(RTLD_NEXT, "ferry_owns");
    (void)dlerror();
    return function && dladdr(function, &shared) && dladdr(runtime, &own) &&
           shared.dli_fbase != own.dli_fbase;
}

static bool attach(const struct process_runtime *runtime)
{
    const struct process_runtime *none = NULL;
    if (is_beside_shared_library(runtime) ||
        !atomic_compare_exchange_strong(&library_runtime, &none, runtime))
        return false;
    stdio_tables_redirect();
    return true;
}

static void set_arena(const void *base, size_t size)
{
    library_arena_base = (uintptr_t)base;
    library_arena_size = size;
}

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return LIBC(sigaction)(number, action, old);
}

static int real_sigmask(int how, const sigset_t *mask, sigset_t *old)
{
    return LIBC(pthread_sigmask)(how, mask, old);
}

static void set_exit_hook(void (*hook)(void))
{
    library_exit_hook = hook;
}

EXPORT const struct process_library PROCESS_LIBRARY = {
    attach, set_arena, guard_abandon, real_sigaction, real_sigmask, set_exit_hook, lending_serve,
};

/* For programs that have an older libferry.a. The contract has only grown since. */
extern EXPORT_ALIAS(ferry_process_library_1, ferry_process_library_3);
extern EXPORT_ALIAS(ferry_process_library_2, ferry_process_library_3);

/* AddressSanitizer refuses to be loaded second, lest its malloc be replaced. It is not. */
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
