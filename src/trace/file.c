#include "trace/file.h"

#include "base/error.h"
#include "base/pattern.h"
#include "base/util.h"
#include "trace/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUFFIX_ROOM 16

/* Process numbers recur, above all in containers, so it takes this to know one's own traces. */
static uint64_t first_started;

/* A trace of nothing but settings is not worth keeping: a start that fails may be tried for ever.
 */
static bool is_own_trace(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    struct trace_reader reader;
    struct trace_record record;
    bool eventful = false;
    if (trace_is_next(file) && trace_reader_start(&reader, file, path) == 0 &&
        reader.header.process == (uint32_t)getpid() && reader.header.started >= first_started)
        while (!eventful && trace_read(&reader, &record) > 0)
            eventful = record.kind != TRACE_SETTING;
    (void)fclose(file);
    return eventful;
}

/* Returns -EEXIST, with no message, if the file must be kept. */
static int open_unshared(const char *path)
{
    const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
    if (file < 0)
        return error_from_errno("cannot create the trace %.300s (FERRY_TRACE)", path);
    struct stat status;
    int error = 0;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        error = error_set(EINVAL, "the trace %.300s (FERRY_TRACE) must be a regular file", path);
    else if ((flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || is_own_trace(path))
        error = -EEXIST;
    else if (ftruncate(file, 0) != 0)
        error = error_from_errno("cannot empty the trace %.300s (FERRY_TRACE)", path);
    if (error)
        close(file);
    return error ? error : file;
}

int trace_file_create(const char *pattern, char path[PATH_MAX], struct trace_header *header)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    header->process = (uint32_t)getpid();
    header->started = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
    if (!first_started)
        first_started = header->started;

    const int error = pattern_expand("FERRY_TRACE", pattern, path, PATH_MAX - SUFFIX_ROOM);
    if (error)
        return error;
    char *suffix = strchr(path, '\0');
    int file;
    for (unsigned number = 2; (file = open_unshared(path)) == -EEXIST; number++)
        (void)snprintf(suffix, SUFFIX_ROOM, ".%u", number);
    if (file >= 0 && *suffix) {
        char notice[ERROR_MESSAGE_SIZE];
        (void)snprintf(notice, sizeof notice, "the trace's name is taken, so writing to %.400s",
                       path);
        error_print(notice);
    }
    return file;
}
