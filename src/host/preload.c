#include "host/preload.h"

#include "base/error.h"
#include "host/chain.h"
#include "host/core.h"
#include "host/fault.h"
#include "host/python.h"
#include "host/signals.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

/* The program made no call of Ferry's, so its last error must stay as it is. */
static bool hold(const void *ptr, size_t size, ferry_access access)
{
    /* This thread's own launch may be in the way, which only a fault would find out. */
    if (fault_open_launches)
        return false;
    char last_error[ERROR_MESSAGE_SIZE];
    memcpy(last_error, ferry_last_error(), strlen(ferry_last_error()) + 1);
    if (ferry_host_acquire(ptr, size, access) == 0)
        return true;
    error_set(0, "%s", last_error);
    return false;
}

static void release(const void *ptr, size_t size)
{
    (void)ferry_host_release(ptr, size);
}

static int exchange_action(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction unwanted;
    old = old ? old : &unwanted;
    return number == SIGSEGV ? chain_exchange(action, old)
                             : core_exchange_action(number, action, old);
}

int preload_attach(void (*exit_hook)(void))
{
    static const struct process_runtime runtime = {hold, release, exchange_action, core_prepare};
    if (preloaded)
        return 0;
    const struct process_library *library = dlsym(RTLD_DEFAULT, PROCESS_LIBRARY_NAME);
    if (!library) {
        (void)dlerror();
        python_redirect_sigaction(exchange_action);
        return 0;
    }
    /* First, because exchange_action needs it as soon as another thread can call that. */
    preloaded = library;
    if (library->attach(&runtime)) {
        library->set_exit_hook(exit_hook);
        return 0;
    }
    preloaded = NULL;
    return error_set(ENOTSUP, "this process has two copies of libferry, as when `ferry run` starts "
                              "a program that has libferry.a: link it to libferry.so instead");
}
