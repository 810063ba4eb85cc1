#include "store/spill.h"

#include "base/os.h"
#include "store/codec.h"
#include "store/extents.h"
#include "store/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAX_COMPRESSION_PAUSE 64 /* blocks */
/* Truncation waits for the transfers in flight, so it is not done for less. */
#define MIN_SLACK_BLOCKS 32

/* It belongs to whoever has the block's request. All zeros describes a block of zeros. */
struct record {
    uint64_t checksum; /* of the bytes as stored */
    uint32_t first_unit;
    uint32_t size : 31; /* less than a block if compressed */
    uint32_t lost : 1;  /* its last write failed */
};

struct spill {
    struct store_file *file;
    size_t block_size, unit;
    bool compress;
    struct record *records;
    size_t records_size;
    char *buffers; /* for compressed blocks */
    size_t buffers_size;

    /* Keeps new extents out of a truncation's way. Taken before `lock`. */
    pthread_mutex_t length_lock;

    pthread_mutex_t lock; /* guards the rest, and is never held over I/O */
    struct extents extents;
    uint32_t length;            /* of the file, in units; changed under both locks */
    unsigned pause, pause_left; /* in compression, after a block that did not shrink */
    size_t spare_count;
    char *spare_buffers[];
};

static uint32_t units_for(const struct spill *spill, size_t size)
{
    return (uint32_t)(round_up(size, spill->unit) / spill->unit);
}

static char *borrow_buffer(struct spill *spill)
{
    pthread_mutex_lock(&spill->lock);
    char *buffer = spill->spare_buffers[--spill->spare_count];
    pthread_mutex_unlock(&spill->lock);
    return buffer;
}

static void return_buffer(struct spill *spill, char *buffer)
{
    pthread_mutex_lock(&spill->lock);
    spill->spare_buffers[spill->spare_count++] = buffer;
    pthread_mutex_unlock(&spill->lock);
}

static bool should_compress(struct spill *spill)
{
    pthread_mutex_lock(&spill->lock);
    const bool paused = spill->pause_left > 0;
    spill->pause_left -= paused;
    pthread_mutex_unlock(&spill->lock);
    return spill->compress && !paused;
}

static void note_compression(struct spill *spill, bool paid)
{
    pthread_mutex_lock(&spill->lock);
    spill->pause_left = paid ? 0 : spill->pause;
    spill->pause = paid ? 0 : MIN(2 * spill->pause + 1, MAX_COMPRESSION_PAUSE);
    pthread_mutex_unlock(&spill->lock);
}

static bool is_all_zeros(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Chooses the bytes to store, and their exact size. */
static void encode(struct spill *spill, struct store_request *request)
{
    struct store_progress *progress = &request->progress;
    progress->data = request->buffer;
    progress->size = is_all_zeros(request->buffer, spill->block_size) ? 0 : spill->block_size;
    if (!progress->size || !should_compress(spill))
        return;

    char *buffer = borrow_buffer(spill);
    const size_t worthwhile = round_down(spill->block_size / 8 * 7, spill->unit);
    const size_t size = codec_compress(buffer, worthwhile, request->buffer, spill->block_size);
    note_compression(spill, size > 0);
    if (size) {
        progress->data = buffer;
        progress->size = size;
    } else {
        return_buffer(spill, buffer);
    }
}

/* Whole pages, for O_DIRECT. */
static void aim_at_record(const struct spill *spill, struct store_request *request)
{
    const struct record *record = &spill->records[request->block];
    request->progress.file = spill->file;
    request->progress.offset = (uint64_t)record->first_unit * spill->unit;
    request->progress.size = round_up(record->size, os_page_size());
}

/* A block of unchanged length stays where it is. Both locks held. */
static void place(struct spill *spill, struct store_request *request)
{
    struct record *record = &spill->records[request->block];
    const uint32_t had = units_for(spill, record->size);
    const uint32_t units = units_for(spill, request->progress.size);
    if (had && had != units)
        extents_give_back(&spill->extents, record->first_unit, had);
    if (units && had != units)
        record->first_unit = extents_take(&spill->extents, units);

    record->size = request->progress.size;
    if (units && record->first_unit == EXTENTS_NONE) {
        *record = (struct record){0};
        request_fail(request, error_set(EFBIG, "%s is as large as it can be", spill->file->name));
    }
    aim_at_record(spill, request);
}

/* If it fails, writes still grow the file and space is still reused. length_lock held. */
static void set_length(const struct spill *spill, uint32_t units)
{
    (void)!ftruncate(spill->file->buffered, (off_t)(units * spill->unit));
}

void spill_plan_writes(struct spill *spill, struct store_request *requests)
{
    for (struct store_request *request = requests; request; request = request->next) {
        encode(spill, request);
        spill->records[request->block].checksum =
            XXH3_64bits(request->progress.data, request->progress.size);
    }
    pthread_mutex_lock(&spill->length_lock);
    pthread_mutex_lock(&spill->lock);
    for (struct store_request *request = requests; request; request = request->next)
        place(spill, request);
    const bool grows = spill->extents.end > spill->length;
    spill->length = MAX(spill->length, spill->extents.end);
    pthread_mutex_unlock(&spill->lock);
    /* ext4 runs O_DIRECT writes past the end one at a time. */
    if (grows)
        set_length(spill, spill->length);
    pthread_mutex_unlock(&spill->length_lock);
}

void spill_plan_read(struct spill *spill, struct store_request *request)
{
    request->progress.data = request->buffer;
    aim_at_record(spill, request);
}

static bool expand_in_place(struct spill *spill, char *block, size_t compressed_size)
{
    char *buffer = memcpy(borrow_buffer(spill), block, compressed_size);
    const bool whole = codec_expand(block, spill->block_size, buffer, compressed_size);
    return_buffer(spill, buffer);
    return whole;
}

static int decode(struct spill *spill, uint32_t block, char *bytes)
{
    const struct record *record = &spill->records[block];
    if (record->lost)
        return error_set(EIO, "%s has no copy of block %" PRIu32 ", because writing it failed",
                         spill->file->name, block);
    if (!record->size) {
        memset(bytes, 0, spill->block_size);
        return 0;
    }
    if (XXH3_64bits(bytes, record->size) != record->checksum ||
        (record->size < spill->block_size && !expand_in_place(spill, bytes, record->size)))
        return error_set(EIO, "%s is corrupt: block %" PRIu32 " does not match its checksum",
                         spill->file->name, block);
    return 0;
}

void spill_finish(struct spill *spill, struct store_request *request)
{
    if (request->operation == STORE_WRITE) {
        if (request->progress.data != request->buffer)
            return_buffer(spill, request->progress.data);
        if (request->error)
            spill_forget(spill, request->block);
        spill->records[request->block].lost = request->error != 0;
    } else if (!request->error) {
        const int error = decode(spill, request->block, request->buffer);
        if (error)
            request_fail(request, error);
    }
}

void spill_forget(struct spill *spill, uint32_t block)
{
    struct record *record = &spill->records[block];
    if (record->size) {
        pthread_mutex_lock(&spill->lock);
        extents_give_back(&spill->extents, record->first_unit, units_for(spill, record->size));
        pthread_mutex_unlock(&spill->lock);
    }
    /* Writing to a record that was never used would give it a page. */
    if (record->size || record->lost)
        *record = (struct record){0};
}

bool spill_has_slack(struct spill *spill)
{
    pthread_mutex_lock(&spill->lock);
    const uint32_t slack = spill->length - spill->extents.end;
    const bool much =
        slack >= MAX(spill->length / 4, MIN_SLACK_BLOCKS * units_for(spill, spill->block_size));
    pthread_mutex_unlock(&spill->lock);
    return much;
}

void spill_trim(struct spill *spill)
{
    pthread_mutex_lock(&spill->length_lock);
    pthread_mutex_lock(&spill->lock);
    spill->length = spill->extents.end;
    pthread_mutex_unlock(&spill->lock);
    set_length(spill, spill->length);
    pthread_mutex_unlock(&spill->length_lock);
}

static int prepare(struct spill *spill, const struct store_config *config, size_t buffers)
{
    spill->records_size = ((size_t)config->blocks + 1) * sizeof(struct record);
    spill->records = os_reserve(spill->records_size);
    if (!spill->records)
        return -ENOMEM;
    if (config->compress) {
        spill->buffers_size = buffers * config->block_size;
        spill->buffers = os_reserve(spill->buffers_size);
        if (!spill->buffers)
            return -ENOMEM;
        for (size_t index = 0; index < buffers; index++)
            return_buffer(spill, spill->buffers + index * config->block_size);
    }
    const int error = extents_init(&spill->extents, config->blocks);
    return error ? error : file_create_spill(config->directory, config->disabled, &spill->file);
}

int spill_open(const struct store_config *config, size_t buffers, struct spill **result)
{
    int error = config->compress ? codec_check() : 0;
    if (error)
        return error;
    struct spill *spill = calloc(1, sizeof *spill + buffers * sizeof(char *));
    if (!spill)
        return error_no_memory();
    spill->block_size = config->block_size;
    spill->unit = MAX(config->block_size / EXTENTS_MAX_UNITS, os_page_size());
    spill->compress = config->compress;
    pthread_mutex_init(&spill->length_lock, NULL);
    pthread_mutex_init(&spill->lock, NULL);

    error = prepare(spill, config, buffers);
    if (error)
        spill_close(spill);
    else
        *result = spill;
    return error;
}

void spill_close(struct spill *spill)
{
    if (!spill)
        return;
    /* The child of a fork may keep the file open for long. */
    if (spill->file)
        set_length(spill, 0);
    store_detach(spill->file);
    extents_destroy(&spill->extents);
    os_unreserve(spill->buffers, spill->buffers_size);
    os_unreserve(spill->records, spill->records_size);
    free(spill);
}
