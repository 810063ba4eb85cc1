#include "base/error.h"

#include "base/cancel.h"

#include <ferry/ferry.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static _Thread_local char message[ERROR_MESSAGE_SIZE];

const char *ferry_last_error(void)
{
    return message;
}

int error_set(int code, const char *format, ...)
{
    /* Formatted apart, because an argument may be the previous message. */
    char text[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    return -code;
}

int error_from_errno(const char *format, ...)
{
    const int code = errno;
    char text[ERROR_MESSAGE_SIZE];
    char meaning[128];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return error_set(code, "%s: %s", text, strerror_r(code, meaning, sizeof meaning));
}

int error_no_memory(void)
{
    return error_set(ENOMEM, "out of host memory for Ferry's bookkeeping");
}

void error_print(const char *text)
{
    DEFER_CANCELLATION;
    const struct iovec parts[] = {{"ferry: ", 7}, {(void *)text, strlen(text)}, {"\n", 1}};
    (void)!writev(STDERR_FILENO, parts, 3);
}
