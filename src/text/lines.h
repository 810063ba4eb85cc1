/* Reads text line by line, for `ferry replay` and the graph example. It needs nothing but libc. */
#ifndef TEXT_LINES_H
#define TEXT_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct lines {
    uint64_t number; /* of the latest line, from 1 */
    uint64_t offset; /* the bytes read so far */
    bool after_carriage_return;
};

/*
 * If *file holds UTF-16 or UTF-32, replaces it with a stream of UTF-8 that owns it and cannot seek.
 * Returns 0 or a negative errno value. Either way, the caller closes *file.
 */
int lines_decode(FILE **file);

/*
 * Reads a line that ends in LF, CRLF or CR, without its ending, and with spaces for byte order
 * marks. One that does not fit is cut, and ends in '?' so that a cut number is no number.
 * Returns 1, 0 at the end of the file, or a negative errno value.
 */
int lines_next(struct lines *lines, FILE *file, char *line, size_t capacity);

/* What an error of these functions, or of a decoded stream, means. */
const char *lines_problem(int error);

#endif
