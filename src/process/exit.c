/* The ways to end a process that run no handlers. */
#include "process/libc.h"
#include "process/library.h"

#include <stdlib.h>
#include <unistd.h>

EXPORT void _exit(int status)
{
    void (*const hook)(void) = library_exit_hook;
    if (hook)
        hook();
    LIBC(_exit)(status);
    __builtin_unreachable();
}

EXPORT_ALIAS(_Exit, _exit);
