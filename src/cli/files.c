#include "cli/files.h"

#include "base/error.h"
#include "trace/format.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int files_open_trace(const char *path, FILE **file, const char **name)
{
    const bool piped = strcmp(path, "-") == 0;
    *name = piped ? "standard input" : path;
    *file = piped ? stdin : fopen(path, "re");
    return *file ? 0 : error_from_errno("cannot open %.300s", path);
}

static bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool holds_a_trace(const char *path)
{
    char magic[sizeof TRACE_MAGIC] = "";
    FILE *file = is_regular_file(path) ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    const bool found = fread(magic, sizeof magic - 1, 1, file) && strcmp(magic, TRACE_MAGIC) == 0;
    (void)fclose(file);
    return found;
}

int files_create(const char *path, FILE **file)
{
    *file = NULL;
    if (holds_a_trace(path))
        return error_set(EINVAL, "the output would overwrite the trace %.300s", path);
    /* A limit on file size is to be an error like any other, so that the half file goes. */
    (void)signal(SIGXFSZ, SIG_IGN);
    *file = fopen(path, "we");
    return *file ? 0 : error_from_errno("cannot create %.300s", path);
}

/* A symbolic link stays, because it may be /dev/stdout. The file behind any link is emptied. */
static void discard(const char *path)
{
    struct stat status;
    if (is_regular_file(path) && truncate(path, 0) != 0)
        error_print("cannot empty the unfinished output");
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
        unlink(path);
}

int files_finish(const char *path, FILE *file, int error)
{
    const bool failed = ferror(file);
    if ((fclose(file) != 0 || failed) && !error)
        error = error_from_errno("cannot write %.300s", path);
    if (error)
        discard(path);
    return error;
}
