#include "replay/source.h"

#include "base/error.h"
#include "base/host_memory.h"
#include "base/os.h"
#include "base/size.h"
#include "replay/progress.h"
#include "trace/reader.h"

#include <errno.h>

/* A text has no times, but policies may expect the clock to move. */
#define TEXT_ACCESS_NS MICROSECOND
#define PIECE 2048
/* What the pager needs for a block. The program that recorded a trace needed no less. */
#define BYTES_PER_BLOCK ((size_t)80)

static void drop_decoded(struct source *source)
{
    if (source->decoded)
        (void)fclose(source->decoded);
    source->decoded = NULL;
}

/* Returns how many numbers it has put in `piece`, or an error. */
static int read_again(struct source *source, struct numbers *numbers, uint64_t piece[PIECE])
{
    if (!source->decoded)
        return numbers_read(numbers, piece);
    const size_t count = fread(piece, sizeof *piece, PIECE, source->decoded);
    progress_show(source->input.task, (uint64_t)ftello(source->decoded),
                  source->accesses * sizeof *piece);
    return ferror(source->decoded) ? error_from_errno("cannot read back a temporary file")
                                   : (int)count;
}

static int survey_text(struct source *source, bool prefetching)
{
    struct numbers numbers = {.input = &source->input};
    uint64_t piece[PIECE];
    int result;
    /* Parsing is much of a replay's time, so it is done only once if the numbers can be kept. */
    (void)input_temporary(&source->decoded);
    for (size_t count = PIECE; count == PIECE; source->accesses += count) {
        for (count = 0; count < PIECE && (result = numbers_read(&numbers, &piece[count])) > 0 &&
                        !(result = layout_add(&source->layout, piece[count]));)
            count++;
        if (source->decoded && (fwrite(piece, sizeof *piece, count, source->decoded) < count ||
                                fflush(source->decoded)))
            drop_decoded(source);
    }
    if (!result && !source->accesses)
        return error_set(EINVAL, "%s has no block numbers: expected one a line",
                         source->input.name);
    result = result ? result : layout_finish(&source->layout, prefetching);
    source->header = numbers.header;
    source->blocks = source->layout.blocks;
    source->fates = source->accesses + source->blocks;
    return result;
}

static void allocate_text(const struct layout *layout, struct device *device, struct belady *belady)
{
    ferry_block first = 0;
    for (uint32_t index = 0; index < layout->allocations; index++) {
        const ferry_block end = layout->allocation_ends[index];
        for (ferry_block id = first; id < end; id++)
            belady_meet_fate(belady, id, false);
        if (device)
            device_allocate(device, first, end);
        first = end + 1;
    }
}

static int walk_text(struct source *source, struct device *device, struct belady *belady)
{
    allocate_text(&source->layout, device, belady);
    if (device)
        device_launch(device, NULL);
    struct device_access access = {.usage = {.accesses = 1, .touched = UINT32_MAX}};
    struct numbers numbers = {.input = &source->input};
    uint64_t piece[PIECE];
    int count = 0;
    for (uint64_t done = 0; done < source->accesses; done++) {
        const size_t at = source->decoded ? done % PIECE : 0;
        if (at == 0 && (count = read_again(source, &numbers, piece)) < 0)
            return count;
        if (!count || (access.block = layout_block(&source->layout, piece[at])) == FERRY_NO_BLOCK)
            return error_set(EINVAL, "%s changed while it was read", source->input.name);
        belady_meet_fate(belady, access.block, true);
        if (device) {
            device_pass_time(device, TEXT_ACCESS_NS);
            device_access(device, &access, 1);
        }
    }
    return 0;
}

/* A few bytes can declare a vast allocation, and the kernel refuses none of the memory for it. */
static int check_size(const struct source *source)
{
    const size_t memory = MIN(host_memory_usable(), os_limit(RLIMIT_AS));
    if (source->blocks <= memory / BYTES_PER_BLOCK)
        return 0;
    return error_set(EFBIG, "%.300s is too large to replay: its %u blocks need %s, and %s %s",
                     source->input.name, source->blocks,
                     size_format(source->blocks * BYTES_PER_BLOCK).text,
                     memory < host_memory_usable() ? "ulimit -v allows" : "the memory here is",
                     size_format(memory).text);
}

int source_open(struct source *source, const char *path, size_t text_block_size, bool prefetching)
{
    *source =
        (struct source){.block_size = text_block_size, .layout = layout_empty(text_block_size)};
    int error = input_open(&source->input, path);
    if (error)
        return error;
    source->is_trace = trace_is_next(source->input.file);
    error = source->is_trace ? source_survey_trace(source) : survey_text(source, prefetching);
    return error ? error : check_size(source);
}

void source_close(struct source *source)
{
    drop_decoded(source);
    input_close(&source->input);
    layout_destroy(&source->layout);
}

int source_walk(struct source *source, const char *task, struct device *device,
                struct belady *belady)
{
    source->input.task = task;
    if (source->decoded)
        rewind(source->decoded);
    const int error = input_rewind(&source->input);
    if (error)
        return error;
    return (source->is_trace ? source_walk_trace : walk_text)(source, device, belady);
}
