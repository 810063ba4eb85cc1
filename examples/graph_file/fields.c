#include "fields.h"

#include "characters.h"
#include "spreadsheet.h"
#include "thousands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Spreadsheets round numbers from this size on, when they write them with an exponent. */
#define LEAST_ROUNDED 1e11

static bool starts_comment(const char *rest)
{
    return *rest == '%' || (*rest == '#' && !spreadsheet_error_starts(rest));
}

bool field_looks_numeric(const char *field)
{
    return is_one_of(field[strspn(field, "+-.")], DIGITS);
}

/*
 * After a leading number, only what comes next counts. Later columns may then hold any text, and
 * "1,234;5" is refused instead of being read as an edge from 1 to 234.
 */
char fields_separator(const char *line)
{
    line += strspn(line, BLANKS QUOTES);
    if (!field_looks_numeric(line)) {
        const char *found = strpbrk(line, CELL_SEPARATORS);
        return (char)(found ? *found : ' ');
    }
    line += strcspn(line, BLANKS PUNCTUATION);
    line += strspn(line, BLANKS);
    return (char)(is_one_of(*line, PUNCTUATION) ? *line : ' ');
}

/* Where a field ends: at a separator or a comment that is outside its quotes. */
static char *field_end(char *start, char separator)
{
    char *end = start;
    while (is_one_of(*start, QUOTES) && *end == *start && strchr(end + 1, *start))
        end = strchr(end + 1, *start) + 1;
    for (; *end && *end != separator && !(separator == ' ' && *end == '\t'); end++)
        if ((end == start || is_one_of(end[-1], BLANKS)) && starts_comment(end))
            break;
    return end;
}

static char *trim(char *start, char *end)
{
    while (start < end && is_one_of(*start, BLANKS QUOTES))
        start++;
    while (start < end && is_one_of(end[-1], BLANKS QUOTES))
        end--;
    *end = '\0';
    return start;
}

void fields_split(char *line, char separator, struct fields *fields)
{
    fields->count = 0;
    bool has_more = !starts_comment(line + strspn(line, BLANKS QUOTES));
    for (size_t index = 0; has_more && index < MAX_FIELDS; index++) {
        line += strspn(line, separator == '\t' ? " " : BLANKS);
        char *end = field_end(line, separator);
        has_more = *end && !is_one_of(*end, "#%");
        fields->text[index] = trim(line, end);
        if (*fields->text[index])
            fields->count = index + 1;
        line = end + 1;
    }
}

/* Numerical tools write ids as 7.0 or 7e+00, which is fine as long as no digit is lost. */
const char *field_parse_number(const char *field, uint64_t *number)
{
    if (spreadsheet_is_error(field))
        return "is a spreadsheet's error; mend the cell, or delete the row";
    if (!field_looks_numeric(field))
        return "is not a whole number";
    if (*field == '-')
        return "is negative";

    char *end;
    errno = 0;
    *number = strtoull(field, &end, 10);
    if (errno == ERANGE)
        return "does not fit in 64 bits";
    if (!*end || (*end == '.' && end > field && !end[1 + strspn(end + 1, "0")]))
        return NULL;
    if (thousands_follow(end))
        return "has a space as its thousands separator; write the digits alone";

    const double value = strtod(field, &end);
    if (*end || strpbrk(field, "xX") || !strpbrk(field, "eE"))
        return "is not a whole number";
    if (value >= LEAST_ROUNDED)
        return "may have been rounded; write all its digits";
    *number = (uint64_t)value;
    return (double)*number == value ? NULL : "is not a whole number";
}
