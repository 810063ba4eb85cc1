#include "store/attempt.h"

#include "base/os.h"
#include "store/file.h"

#include <errno.h>
#include <inttypes.h>

/* Larger transfers are no faster, and keep their first block waiting. */
#define MAX_MERGED_BYTES (2 * MIB)

/* A file that is never ready fails its request, after about a second. */
#define MAX_STALLS 48
#define STALL_STEP MILLISECOND

static uint64_t position(const struct store_progress *progress)
{
    return progress->offset + progress->moved;
}

/* O_DIRECT wants whole sectors, so the rest of a short transfer goes through the page cache. */
static int descriptor_for(const struct store_progress *progress)
{
    const bool aligned =
        (progress->offset | progress->size | progress->moved) % os_page_size() == 0;
    const struct store_file *file = progress->file;
    return aligned && !progress->buffered && file->direct >= 0 ? file->direct : file->buffered;
}

static bool continues(const struct attempt *attempt, const struct store_request *request)
{
    const struct store_progress *progress = &request->progress;
    return !attempt->requests->progress.alone && !progress->alone &&
           request->operation == attempt->requests->operation &&
           descriptor_for(progress) == attempt->descriptor &&
           position(progress) == attempt->offset + attempt->size &&
           attempt->size + progress->size <= MAX_MERGED_BYTES &&
           attempt->part_count < ATTEMPT_MAX_PARTS;
}

static void add_part(struct attempt *attempt, const struct store_progress *progress)
{
    /* A file's ragged last block is read in whole pages, for O_DIRECT. Its buffer has the room. */
    const size_t size =
        progress->file->writable ? progress->size : round_up(progress->size, os_page_size());
    const struct iovec part = {progress->data + progress->moved, size - progress->moved};
    struct iovec *last = attempt->part_count ? &attempt->parts[attempt->part_count - 1] : NULL;
    if (last && (char *)last->iov_base + last->iov_len == part.iov_base)
        last->iov_len += part.iov_len;
    else
        attempt->parts[attempt->part_count++] = part;
    attempt->size += part.iov_len;
}

void attempt_gather(struct attempt *attempt, struct request_list *list)
{
    struct request_list taken = {0};
    *attempt = (struct attempt){
        .requests = list->first,
        .writes = list->first->operation == STORE_WRITE,
        .descriptor = descriptor_for(&list->first->progress),
        .offset = position(&list->first->progress),
    };
    do {
        add_part(attempt, &list->first->progress);
        requests_append(&taken, requests_pop(&list->first));
    } while (list->first && continues(attempt, list->first));
}

bool attempt_is_safe(const struct attempt *attempt)
{
    return !attempt->writes ||
           !file_would_regrow(attempt->requests->progress.file, attempt->offset + attempt->size);
}

ssize_t attempt_run(const struct attempt *attempt)
{
    const ssize_t result = (attempt->writes ? pwritev : preadv)(
        attempt->descriptor, attempt->parts, attempt->part_count, (off_t)attempt->offset);
    return result < 0 ? -errno : result;
}

static int describe_failure(const struct attempt *attempt, const char *name, int code)
{
    const char *verb = attempt->writes ? "write" : "read";
    if (!code)
        return error_set(EIO, "cannot %s %s at byte %" PRIu64 ": the file has been truncated", verb,
                         name, attempt->offset);
    errno = code;
    return error_from_errno("cannot %s %s at byte %" PRIu64, verb, name, attempt->offset);
}

/* Nothing moved. `code` is 0 at the end of the file. */
static void handle_failure(struct attempt *attempt, int code)
{
    struct store_request *request = attempt->requests;
    struct store_progress *progress = &request->progress;

    if ((code == EINTR || code == EAGAIN) && progress->stalls < MAX_STALLS) {
        if (progress->stalls)
            os_sleep(progress->stalls * STALL_STEP);
        progress->stalls++;
    } else if (request->next) {
        /* One bad sector must not fail its neighbours. */
        for (; request; request = request->next)
            request->progress.alone = true;
    } else if ((code == EINVAL || code == EFAULT) && !progress->buffered &&
               attempt->descriptor == progress->file->direct) {
        /* The file system wants a coarser alignment, or the memory cannot be pinned. */
        progress->buffered = true;
        file_allow_buffering(progress->file);
    } else {
        request_fail(request, describe_failure(attempt, progress->file->name, code));
    }
}

void attempt_settle(struct attempt *attempt, ssize_t result, struct request_list *over,
                    struct request_list *again)
{
    if (result <= 0)
        handle_failure(attempt, (int)-result);

    size_t left = (size_t)MAX(result, 0);
    for (struct store_request *request; (request = requests_pop(&attempt->requests));) {
        struct store_progress *progress = &request->progress;
        const size_t share = MIN(left, progress->size - progress->moved);
        left -= share;
        progress->moved += share;
        if (share)
            progress->stalls = 0;
        request->file_bytes = progress->moved;
        requests_append(request->error || progress->moved == progress->size ? over : again,
                        request);
    }
}
