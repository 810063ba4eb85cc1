#include "trace/reader.h"

#include "base/error.h"
#include "base/util.h"
#include "trace/text.h"

#include <ferry/policy.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Wider than the runtime's limits, yet no product of them overflows. */
#define LEAST_BLOCK_SIZE (4 * KIB)
#define MOST_BLOCK_SIZE GIB
#define MOST_BLOCKS (UINT32_C(1) << 29)
#define LONGEST_RUN (UINT64_C(1) << 62)

#define KNOWN_FLAGS                                                                                \
    (TRACE_WRITE | TRACE_FIRST_USE | TRACE_COPY | TRACE_UNUSED | TRACE_PLAIN | TRACE_SHARED |      \
     TRACE_MAPPED | TRACE_RESIZE)

/* ---- Bytes ---- */

static bool refill_and_take(struct trace_reader *reader, void *bytes, size_t size)
{
    char *buffer = reader->buffer;
    size_t length = reader->buffered - reader->taken;
    memmove(buffer, buffer + reader->taken, length);
    length += fread(buffer + length, 1, sizeof reader->buffer - length, reader->file);
    reader->buffered = (uint32_t)length;
    reader->taken = (uint32_t)MIN(size, length);
    reader->offset += reader->taken;
    memcpy(bytes, buffer, reader->taken);
    return reader->taken == size;
}

/* At a cut it takes what there is, and returns false. `size` is at most that of the buffer. */
static inline bool take(struct trace_reader *reader, void *bytes, size_t size)
{
    if (size > reader->buffered - reader->taken)
        return refill_and_take(reader, bytes, size);
    memcpy(bytes, reader->buffer + reader->taken, size);
    reader->taken += (uint32_t)size;
    reader->offset += size;
    return true;
}

static bool skip(struct trace_reader *reader, size_t size)
{
    char ignored[256];
    for (size_t part; (part = MIN(size, sizeof ignored)); size -= part)
        if (!take(reader, ignored, part))
            return false;
    return true;
}

static bool take_text(struct trace_reader *reader)
{
    uint16_t length;
    if (!take(reader, &length, sizeof length))
        return false;
    const size_t kept = MIN(length, TRACE_LONGEST_TEXT);
    const size_t rest = round_up(sizeof length + length, TRACE_ALIGNMENT) - sizeof length - kept;
    const bool whole = take(reader, reader->text, kept) && skip(reader, rest);
    text_clean(reader->text, sizeof reader->text, reader->text, whole ? kept : 0);
    return whole;
}

static int read_failure(const struct trace_reader *reader)
{
    return ferror(reader->file) ? error_from_errno("cannot read %s", reader->name) : 0;
}

/* ---- The header ---- */

bool trace_is_next(FILE *file)
{
    return ungetc(getc(file), file) == (uint8_t)TRACE_MAGIC[0];
}

static bool is_sound(const struct trace_header *header)
{
    return header->version && header->size >= TRACE_LEAST_HEADER &&
           is_power_of_two(header->block_size) && header->block_size >= LEAST_BLOCK_SIZE &&
           header->block_size <= MOST_BLOCK_SIZE && header->blocks &&
           header->blocks <= MOST_BLOCKS && header->frames && header->frames <= MOST_BLOCKS;
}

static bool take_later_fields(struct trace_reader *reader)
{
    struct trace_header *header = &reader->header;
    return (header->size < sizeof *header ||
            take(reader, &header->revision, sizeof header->revision)) &&
           skip(reader, header->size - reader->offset);
}

static void clean_field(char *field, size_t size)
{
    text_clean(field, size, field, strnlen(field, size));
}

int trace_reader_start(struct trace_reader *reader, FILE *file, const char *name)
{
    *reader = (struct trace_reader){.file = file};
    text_clean(reader->name, sizeof reader->name, name, strlen(name));
    name = reader->name;
    struct trace_header *header = &reader->header;
    const bool whole = take(reader, header, TRACE_LEAST_HEADER);
    if (ferror(file))
        return read_failure(reader);
    if (!reader->offset)
        return error_set(EINVAL, "%s is empty, and so not a Ferry trace", name);
    if (memcmp(header->magic, TRACE_MAGIC, MIN(reader->offset, sizeof header->magic)) != 0)
        return error_set(EINVAL, "%s is not a Ferry trace; FERRY_TRACE=FILE records one", name);
    if (header->version > TRACE_VERSION)
        return error_set(ENOTSUP, "%s is a trace of version %u, and needs a newer Ferry", name,
                         header->version);
    if (whole && !is_sound(header))
        return error_set(EINVAL, "%s is damaged: its header is impossible", name);
    if (!whole || !take_later_fields(reader))
        return error_set(EINVAL, "%s is cut short inside its header, so it has no records", name);
    clean_field(header->backend, sizeof header->backend);
    clean_field(header->device, sizeof header->device);
    return 0;
}

/* ---- Records ---- */

static bool is_known(const struct trace_record *record)
{
    const unsigned cause = record->cause;
    if (record->kind == TRACE_HINT)
        return (cause >= FERRY_SET_READ_MOSTLY && cause <= FERRY_UNSET_ACCESSED_BY) ||
               (cause >= TRACE_HINT_PREFETCH && cause <= TRACE_HINT_ATTACH);
    if (record->kind == TRACE_PREDICT)
        return cause <= FERRY_POLICY_PLAIN;
    return record->kind <= TRACE_TIME;
}

static unsigned last_cause(const struct trace_record *record)
{
    if (record->kind == TRACE_HINT)
        return TRACE_HINT_ATTACH;
    return record->kind == TRACE_PROMPT ? TRACE_PROMPT_PREPARE : FERRY_CAUSE_HOST;
}

static bool is_within_limits(const struct trace_header *header, const struct trace_record *record)
{
    if (record->block >= header->blocks)
        return false;
    const uint64_t blocks_left = header->blocks - record->block;
    switch (record->kind) {
    case TRACE_ALLOCATE:
    case TRACE_FREE:
        return record->count && record->count <= blocks_left;
    case TRACE_HINT:
        return record->count <= blocks_left;
    case TRACE_LABEL:
    case TRACE_CPU_FAULT:
        return record->value / header->block_size == record->block &&
               record->value % header->block_size + record->count <=
                   blocks_left * header->block_size;
    case TRACE_EVICT:
        return record->value < header->blocks || record->value == FERRY_NO_BLOCK;
    case TRACE_UPLOAD:
        return record->value < header->frames;
    case TRACE_STORED:
    case TRACE_LOADED:
        return record->value <= 2 * (uint64_t)header->block_size;
    default:
        return true;
    }
}

static int damaged(const struct trace_reader *reader, uint64_t offset)
{
    return error_set(EINVAL, "%s is damaged: the record at byte %" PRIu64 " is impossible",
                     reader->name, offset);
}

int trace_read(struct trace_reader *reader, struct trace_record *record)
{
    while (!reader->ended) {
        const uint64_t offset = reader->offset;
        *reader->text = '\0';
        if (!take(reader, record, sizeof *record) || record->kind == TRACE_UNWRITTEN ||
            ((record->flags & TRACE_HAS_TEXT) && !take_text(reader))) {
            reader->ended = reader->truncated = true;
            return read_failure(reader);
        }
        if (record->time > LONGEST_RUN)
            return damaged(reader, offset);
        record->time = reader->time = MAX(reader->time, record->time);
        reader->ended = record->kind == TRACE_END;
        if (!is_known(record))
            continue;

        record->flags &= KNOWN_FLAGS;
        if (record->cause > last_cause(record))
            record->cause = 0;
        return is_within_limits(&reader->header, record) ? 1 : damaged(reader, offset);
    }
    return 0;
}
