/* The accesses in a text of one block number a line. */
#include "base/error.h"
#include "replay/progress.h"
#include "replay/replay.h"
#include "text/lines.h"
#include "trace/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0"
#define END_OF_FILE_MARK "\x1a"
/* Spreadsheets add quotes and empty cells. */
#define PADDING " \t\f\",;" END_OF_FILE_MARK
/* A text has no times, but policies may expect the clock to move. */
#define ACCESS_NS MICROSECOND
#define PIECE 2048

struct reader {
    struct source *source;
    struct lines lines;
    struct header header;
    bool past_header;
    uint64_t piece[PIECE]; /* the latest numbers */
    char line[64 << 10];   /* room for the empty cells of a spreadsheet's widest row */
};

/* ---- Lines ---- */

static const char not_a_number[] = "expected one block number, such as 1234 or 0x4d2";

static char *skip(char *text, const char *characters)
{
    for (;; text += strlen(NO_BREAK_SPACE)) {
        text += strspn(text, characters);
        if (strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) != 0)
            return text;
    }
}

static int fail(const struct reader *reader, const char *cause, const char *line)
{
    char shown[48];
    text_clean(shown, sizeof shown, line, strlen(line));
    return error_set(EINVAL, "%.300s: line %" PRIu64 " is '%s': %s", reader->source->input.name,
                     reader->lines.number, shown, cause);
}

/* Returns 1, 0 at the end of the file, or an error. */
static int read_line(struct reader *reader)
{
    const struct input *input = &reader->source->input;
    const int result = lines_next(&reader->lines, input->file, reader->line, sizeof reader->line);
    progress_show(input->task, reader->lines.offset, input->size);
    if (result >= 0)
        return result;
    return error_set(-result,
                     "cannot read %.300s, which is not a Ferry trace: line %" PRIu64 ": %s",
                     input->name, reader->lines.number, lines_problem(result));
}

/* A spreadsheet's errors, such as #REF!, are not comments. */
static bool is_over(const char *text)
{
    if (*text != '#')
        return !*text;
    const size_t capitals = strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strncmp(text, "#N/A", 4) != 0 && !(capitals && strspn(text + 1 + capitals, "!?"));
}

/* Returns NULL, or what is wrong. */
static const char *parse(char *text, uint64_t *number)
{
    if (*text == '-' && isdigit((unsigned char)text[1]))
        return "a block number cannot be negative";
    text += *text == '+';
    if (!isdigit((unsigned char)*text))
        return not_a_number;
    errno = 0;
    *number = strtoull(text, &text, text[0] == '0' && (text[1] == 'x' || text[1] == 'X') ? 16 : 10);
    if (errno)
        return "a block number must fit in 64 bits";
    /* Data frames write 12.0 for 12. But 12.000 may be twelve thousand. */
    const size_t zeros = *text == '.' ? strspn(text + 1, "0") : 0;
    if (zeros && zeros != 3 && !isdigit((unsigned char)text[1 + zeros]))
        text += 1 + zeros;
    const char *rest = skip(text, PADDING);
    if (is_over(rest))
        return NULL;
    if (rest > text)
        return "expected one block number, with no other column and no thousands separator";
    return *text == '.' ? "expected a whole number in full, with no thousands separator"
                        : not_a_number;
}

/* What spreadsheets and data frames write where a number is missing. */
static bool is_missing_value(const char *text)
{
    static const char *const words[] = {"NA", "N/A", "<NA>", "NaN", "inf", "null", "None"};
    const size_t length = strcspn(text, "\",;\t");
    for (const char *const *word = words; word < words + LENGTH(words); word++)
        if (strlen(*word) == length && strncasecmp(text, *word, length) == 0)
            return true;
    return *text == '#';
}

/* Words before the first number. A damaged or missing number must not pass for them. */
static bool is_header(const char *text)
{
    text += strspn(text, "+-.('$ ");
    return !isdigit((unsigned char)*text) && !is_missing_value(text);
}

/* Nearly every line is, and strtoull takes as long as a hit. No 19 digits overflow. */
static bool is_only_digits(const char *line, uint64_t *number)
{
    uint64_t value = 0;
    size_t length = 0;
    for (unsigned digit; (digit = (unsigned char)line[length] - (unsigned)'0') < 10; length++)
        value = value * 10 + digit;
    *number = value;
    return length && length <= 19 && !line[length];
}

/* Returns 1 with the next number, 0 at the end, or an error that names the line. */
static int read_number(struct reader *reader, uint64_t *number)
{
    char *line = reader->line;
    int result;
    while ((result = read_line(reader)) > 0) {
        if (is_only_digits(line, number))
            return reader->past_header = true;
        char *text = skip(line, PADDING);
        if (is_over(text))
            continue;
        if (!reader->past_header && is_header(text)) {
            reader->header.lines++;
            text_clean(reader->header.last, sizeof reader->header.last, text, strlen(text));
            continue;
        }
        reader->past_header = true;
        const char *cause = parse(text, number);
        return cause ? fail(reader, cause, skip(line, " \t")) : 1;
    }
    return result;
}

/* ---- Passes over the text ---- */

/* Returns how many numbers it has put in the piece, or an error. */
static int read_piece(struct reader *reader)
{
    const struct input *input = &reader->source->input;
    int count = 0;
    if (reader->source->is_decoded) {
        count = (int)fread(reader->piece, sizeof *reader->piece, PIECE, input->file);
        progress_show(input->task, (uint64_t)ftello(input->file), input->size);
        return ferror(input->file) ? error_from_errno("cannot read back a temporary file") : count;
    }
    for (int result; count < PIECE && (result = read_number(reader, &reader->piece[count]));
         count++)
        if (result < 0)
            return result;
    return count;
}

int source_survey_text(struct source *source, bool prefetching)
{
    struct reader reader = {.source = source};
    FILE *decoded = NULL;
    int result;
    /* Parsing is much of a replay's time, so it is done only once if the numbers can be kept. */
    (void)input_temporary(&decoded);
    while ((result = read_piece(&reader)) > 0) {
        source->accesses += (size_t)result;
        if (decoded && !ferror(decoded))
            (void)fwrite(reader.piece, sizeof *reader.piece, (size_t)result, decoded);
        if ((result = layout_add(&source->layout, reader.piece, (size_t)result)))
            break;
    }
    source->is_decoded = !result && decoded && !input_replace(&source->input, decoded);
    if (decoded && !source->is_decoded)
        (void)fclose(decoded);
    if (!result && !source->accesses)
        return error_set(EINVAL, "%s has no block numbers: expected one a line",
                         source->input.name);
    result = result ? result : layout_finish(&source->layout, prefetching);
    source->header = reader.header;
    source->blocks = source->layout.blocks;
    source->fates = source->accesses + source->blocks;
    return result;
}

static void allocate(const struct layout *layout, struct device *device, struct belady *belady)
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

int source_walk_text(struct source *source, struct device *device, struct belady *belady)
{
    allocate(&source->layout, device, belady);
    if (device)
        device_launch(device, NULL);
    struct device_access access = {.usage = {.accesses = 1, .touched = UINT32_MAX}};
    struct reader reader = {.source = source};
    int count = 0;
    for (uint64_t done = 0; done < source->accesses; done++) {
        const int at = (int)(done % PIECE);
        if (at == 0 && (count = read_piece(&reader)) < 0)
            return count;
        if (at >= count ||
            (access.block = layout_block(&source->layout, reader.piece[at])) == FERRY_NO_BLOCK)
            return error_set(EINVAL, "%s changed while it was read", source->input.name);
        belady_meet_fate(belady, access.block, true);
        if (device) {
            device_pass_time(device, ACCESS_NS);
            device_access(device, &access, 1);
        }
    }
    return 0;
}
