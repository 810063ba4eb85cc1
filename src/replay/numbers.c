#include "replay/numbers.h"

#include "base/error.h"
#include "base/util.h"
#include "replay/progress.h"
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

static const char not_a_number[] = "expected one block number, such as 1234 or 0x4d2";

static char *skip(char *text, const char *characters)
{
    for (;; text += strlen(NO_BREAK_SPACE)) {
        text += strspn(text, characters);
        if (strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) != 0)
            return text;
    }
}

static int fail(const struct numbers *numbers, const char *cause, const char *line)
{
    char shown[48];
    text_clean(shown, sizeof shown, line, strlen(line));
    return error_set(EINVAL, "%.300s: line %" PRIu64 " is '%s': %s", numbers->input->name,
                     numbers->lines.number, shown, cause);
}

/* Returns 1, 0 at the end of the file, or an error. */
static int read_line(struct numbers *numbers)
{
    const struct input *input = numbers->input;
    const int result =
        lines_next(&numbers->lines, input->file, numbers->line, sizeof numbers->line);
    progress_show(input->task, numbers->lines.offset, input->size);
    if (result >= 0)
        return result;
    return error_set(-result,
                     "cannot read %.300s, which is not a Ferry trace: line %" PRIu64 ": %s",
                     input->name, numbers->lines.number, lines_problem(result));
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
    while (length < 19 && line[length] >= '0' && line[length] <= '9')
        value = value * 10 + (uint64_t)(line[length++] - '0');
    *number = value;
    return length && !line[length];
}

int numbers_read(struct numbers *numbers, uint64_t *number)
{
    char *line = numbers->line;
    int result;
    while ((result = read_line(numbers)) > 0) {
        if (is_only_digits(line, number))
            return numbers->past_header = true;
        char *text = skip(line, PADDING);
        if (is_over(text))
            continue;
        if (!numbers->past_header && is_header(text)) {
            numbers->header.lines++;
            text_clean(numbers->header.last, sizeof numbers->header.last, text, strlen(text));
            continue;
        }
        numbers->past_header = true;
        const char *cause = parse(text, number);
        return cause ? fail(numbers, cause, skip(line, " \t")) : 1;
    }
    return result;
}
