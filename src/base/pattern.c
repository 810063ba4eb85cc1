#include "base/pattern.h"

#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int pattern_expand(const char *variable, const char *pattern, char *path, size_t size)
{
    size_t used = 0;
    *path = '\0';
    for (const char *at = pattern; *at; at++) {
        char part[HOST_NAME_MAX + 1] = {*at};
        const bool escaped = *at == '%';
        at += escaped;
        if (escaped && *at == 'p')
            (void)snprintf(part, sizeof part, "%d", getpid());
        else if (escaped && *at == 'h')
            (void)gethostname(part, sizeof part - 1);
        else if (escaped && *at != '%')
            return error_set(EINVAL, "%s is '%.200s': expected %%p, %%h or %%%%", variable,
                             pattern);

        const size_t length = strlen(part);
        if (used + length >= size)
            return error_set(ENAMETOOLONG, "the path in %s is too long", variable);
        memcpy(path + used, part, length + 1);
        used += length;
    }
    return 0;
}
