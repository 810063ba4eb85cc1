#include "store/twins.h"

#include "base/os.h"
#include "store/attempt.h"
#include "store/file.h"
#include "store/patch.h"

#include <stdlib.h>
#include <sys/mman.h>

int twins_init(struct twins *twins, uint64_t length, size_t block_size)
{
    *twins =
        (struct twins){.size = round_up(MAX(length, 1), os_page_size()), .block_size = block_size};
    twins->bytes = os_reserve(twins->size);
    if (!twins->bytes)
        return error_from_errno("cannot reserve addresses to track the changes to a file");
    madvise(twins->bytes, twins->size, MADV_DONTFORK);
    madvise(twins->bytes, twins->size, MADV_DONTDUMP);
    madvise(twins->bytes, twins->size, block_size < HUGE_PAGE ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
    twins->kept = calloc(length / block_size + 1, sizeof *twins->kept);
    return twins->kept ? 0 : error_no_memory();
}

void twins_destroy(struct twins *twins)
{
    os_unreserve(twins->bytes, twins->size);
    free(twins->kept);
}

bool twin_exists(const struct store_request *request)
{
    const struct twins *twins = &request->file->twins;
    return twins->kept && request->progress.size &&
           twins->kept[request->offset / twins->block_size];
}

void twin_keep(const struct store_request *request)
{
    struct twins *twins = &request->file->twins;
    if (!twins->kept || !request->progress.size || twin_exists(request))
        return;
    memcpy(twins->bytes + request->offset, request->buffer, request->progress.size);
    twins->kept[request->offset / twins->block_size] = true;
}

void store_forget_twin(struct store_file *file, uint64_t offset)
{
    struct twins *twins = &file->twins;
    if (!twins->kept || offset >= file->length)
        return;
    twins->kept[offset / twins->block_size] = false;
    madvise(twins->bytes + offset, MIN(twins->block_size, twins->size - offset), MADV_DONTNEED);
}

/* As attempts, so that it is retried and fails just as any other write does. */
static void write_changes(struct store_request *request)
{
    struct request_list left = {0};
    struct request_list over = {0};
    for (requests_append(&left, request); left.first;) {
        struct attempt attempt;
        attempt_gather(&attempt, &left);
        const ssize_t result =
            attempt_is_safe(&attempt)
                ? patch_file(attempt.descriptor, attempt.offset, attempt.parts[0].iov_base,
                             request->file->twins.bytes + attempt.offset, attempt.size)
                : 0;
        attempt_settle(&attempt, result, &over, &left);
    }
}

void twin_serve(struct store_request *request)
{
    if (request->operation == STORE_WRITE)
        write_changes(request);
    else
        memcpy(request->buffer, request->file->twins.bytes + request->offset,
               request->progress.size);
}
