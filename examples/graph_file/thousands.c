#include "thousands.h"

#include "characters.h"
#include "spreadsheet.h"

#define GROUP 3
#define NO_BREAK_SPACE "\xC2\xA0"

bool thousands_follow(const char *end)
{
    /* No-break in UTF-8 and in Latin-1, then figure, thin and narrow no-break. */
    static const char *const spaces[] = {
        " ", NO_BREAK_SPACE, "\xA0", "\xE2\x80\x87", "\xE2\x80\x89", "\xE2\x80\xAF", NULL};
    for (const char *const *space = spaces; *space; space++)
        if (strncmp(end, *space, strlen(*space)) == 0)
            return strspn(end + strlen(*space), DIGITS) == GROUP;
    return false;
}

/* In a line with no other separator, such as one copied from a web page, they separate fields. */
void thousands_blank_padding(char *line)
{
    char *space = strstr(line, NO_BREAK_SPACE);
    const bool may_group = space && strpbrk(line + strspn(line, BLANKS), " " CELL_SEPARATORS);
    for (; space; space = strstr(space + 1, NO_BREAK_SPACE))
        if (!may_group || space == line || !is_one_of(space[-1], DIGITS) ||
            !thousands_follow(space))
            memset(space, ' ', strlen(NO_BREAK_SPACE));
}

/* Returns what follows a whole number and its padding, or the cell if it has no digits. */
static const char *past_number(const char *cell, bool *is_grouped)
{
    const size_t digits = strspn(cell, DIGITS);
    if (!digits)
        return cell;
    for (cell += digits; digits <= GROUP && *cell == ' ' && thousands_follow(cell);
         cell += 1 + GROUP)
        *is_grouped = true;
    if (*cell == '.')
        cell += 1 + strspn(cell + 1, "0");
    return cell + strspn(cell, " " QUOTES);
}

enum spaces thousands_judge_spaces(const char *line)
{
    if (!strchr(line, ' ') || !strpbrk(line, CELL_SEPARATORS))
        return SPACES_UNSEEN;
    bool is_grouped = false;
    for (int column = 0; column < 2; column++) {
        const char *cell = line + strspn(line, " +" QUOTES CELL_SEPARATORS);
        line = past_number(cell, &is_grouped);
        if (line == cell)
            return is_grouped && spreadsheet_error_starts(cell) ? SPACES_GROUP : SPACES_UNSEEN;
        if (is_one_of(*line, DIGITS) && line[-1] == ' ')
            return SPACES_SEPARATE;
        if (*line && !is_one_of(*line, CELL_SEPARATORS "#%"))
            return SPACES_UNSEEN;
    }
    return is_grouped ? SPACES_GROUP : SPACES_UNSEEN;
}
