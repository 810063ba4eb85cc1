/*
 * Records are stored through a shared mapping of the file's end, so each belongs to the kernel at
 * once and outlives any crash. Disk space is reserved before it is mapped, because a store that
 * found none would raise SIGBUS.
 */
#include "trace/writer.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/os.h"
#include "trace/file.h"
#include "trace/nvtx.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define CHUNK_SIZE (256 * KIB)

struct trace_writer {
    int file; /* -1 once the trace has ended */
    uint64_t started;
    size_t page_size;
    uint32_t frames;
    size_t length; /* of what has been written */
    char *chunk;
    size_t chunk_start, chunk_end; /* offsets in the file */
    struct nvtx *nvtx;
    char path[PATH_MAX];
};

static void unmap(struct trace_writer *writer)
{
    if (writer->chunk)
        munmap(writer->chunk, writer->chunk_end - writer->chunk_start);
    writer->chunk = NULL;
}

static void close_file(struct trace_writer *writer)
{
    unmap(writer);
    if (writer->file >= 0)
        close(writer->file);
    writer->file = -1;
}

void trace_disown(struct trace_writer *writer)
{
    DEFER_CANCELLATION; /* fork and exit come here, by no call of Ferry's */
    close_file(writer);
    nvtx_stop(writer->nvtx);
    writer->nvtx = NULL;
}

static void trim(struct trace_writer *writer)
{
    if (writer->file >= 0)
        (void)!ftruncate(writer->file, (off_t)writer->length);
}

/* Returns NULL, or why there is no room for so many more bytes. */
static const char *move_chunk(struct trace_writer *writer, size_t needed)
{
    const size_t start = round_down(writer->length, writer->page_size);
    size_t end = start + CHUNK_SIZE;
    /* Passing the limit would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        end = MIN(end, limit.rlim_cur);
    if (end < writer->length + needed)
        return "it has reached the limit on file size (ulimit -f)";

    int error;
    while ((error = posix_fallocate(writer->file, (off_t)start, (off_t)(end - start))) == EINTR)
        continue;
    if (error)
        return error == ENOSPC || error == EDQUOT ? "the disk is full" : "the file cannot grow";
    void *chunk =
        mmap(NULL, end - start, PROT_READ | PROT_WRITE, MAP_SHARED, writer->file, (off_t)start);
    if (chunk == MAP_FAILED)
        return "the file cannot be mapped";
    unmap(writer);
    writer->chunk = chunk;
    writer->chunk_start = start;
    writer->chunk_end = end;
    return NULL;
}

static void give_up(struct trace_writer *writer, const char *reason)
{
    char message[ERROR_MESSAGE_SIZE];
    char *end = stpcpy(message, "the trace ");
    end = mempcpy(end, writer->path, strnlen(writer->path, sizeof message / 2));
    stpcpy(stpcpy(end, " ends here, because "), reason);
    error_print(message);
    trim(writer);
    close_file(writer);
}

/* Zeroed space at the end of the file, or NULL if the trace has ended. */
static char *append(struct trace_writer *writer, size_t size)
{
    if (writer->file >= 0 && writer->length + size > writer->chunk_end) {
        const int program_errno = errno;
        const char *reason = move_chunk(writer, size);
        if (reason)
            give_up(writer, reason);
        errno = program_errno;
    }
    if (!writer->chunk)
        return NULL;
    char *space = writer->chunk + (writer->length - writer->chunk_start);
    writer->length += size;
    return space;
}

int trace_open(const char *path, const struct trace_device *device, struct trace_writer **writer)
{
    struct trace_header header = {
        .magic = TRACE_MAGIC,
        .version = TRACE_VERSION,
        .size = sizeof header,
        .block_size = (uint32_t)device->block_size,
        .blocks = device->blocks,
        .frames = device->frames,
        .revision = TRACE_REVISION,
    };
    (void)snprintf(header.backend, sizeof header.backend, "%s", device->backend);
    (void)snprintf(header.device, sizeof header.device, "%s", device->name);

    struct trace_writer *opened = calloc(1, sizeof *opened);
    if (!opened)
        return error_no_memory();
    const int file = trace_file_create(path, opened->path, &header);
    if (file < 0) {
        free(opened);
        return file;
    }
    opened->file = file;
    opened->started = os_now();
    opened->nvtx = nvtx_start(device->blocks);
    opened->frames = device->frames;
    opened->page_size = os_page_size();
    char *space = append(opened, sizeof header);
    if (space)
        memcpy(space, &header, sizeof header);
    *writer = opened;
    return 0;
}

void trace_write(struct trace_writer *writer, const struct trace_record *record, const char *text)
{
    if (writer->nvtx)
        nvtx_show(writer->nvtx, record, text);
    const uint16_t length = text ? (uint16_t)strnlen(text, TRACE_LONGEST_TEXT) : 0;
    const size_t text_size = length ? round_up(sizeof length + length, TRACE_ALIGNMENT) : 0;
    char *space = append(writer, sizeof *record + text_size);
    if (!space)
        return;
    struct trace_record stored = *record;
    stored.time -= MIN(stored.time, writer->started);
    stored.kind = TRACE_UNWRITTEN;
    if (length) {
        stored.flags |= TRACE_HAS_TEXT;
        memcpy(mempcpy(space + sizeof stored, &length, sizeof length), text, length);
    }
    memcpy(space, &stored, sizeof stored);
    /* The kind goes last, so that a record which a kill interrupts does not exist. */
    __atomic_store_n(&((struct trace_record *)space)->kind, record->kind, __ATOMIC_RELEASE);
}

void trace_note_frames(struct trace_writer *writer, uint32_t frames)
{
    if (writer->file < 0 || frames <= writer->frames)
        return;
    writer->frames = frames;
    if (pwrite(writer->file, &frames, sizeof frames, offsetof(struct trace_header, frames)) < 0)
        give_up(writer, "its header cannot be changed");
}

void trace_finish(struct trace_writer *writer)
{
    DEFER_CANCELLATION;
    trace_write(writer, &(struct trace_record){.time = os_now(), .kind = TRACE_END}, NULL);
    trim(writer);
    trace_disown(writer);
}

void trace_close(struct trace_writer *writer)
{
    if (writer)
        trace_finish(writer);
    free(writer);
}
