/* The kinds of character in a line of a graph file. */
#ifndef CHARACTERS_H
#define CHARACTERS_H

#include <stdbool.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t"
#define QUOTES "\"'"
#define PUNCTUATION ",;|"
/* A spreadsheet puts one of these between cells, and never a space. */
#define CELL_SEPARATORS "\t" PUNCTUATION

static inline bool is_one_of(char character, const char *set)
{
    return character && strchr(set, character);
}

#endif
