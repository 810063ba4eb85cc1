/* Tells a spreadsheet's errors, such as #N/A, from comments, which start with # too. */
#ifndef SPREADSHEET_H
#define SPREADSHEET_H

#include <stdbool.h>

/* Whether a field is spelt as an error is. */
bool spreadsheet_is_error(const char *field);

/* Whether the rest of a line is an error and perhaps more cells, rather than a comment. */
bool spreadsheet_error_starts(const char *rest);

#endif
