#ifndef INTERPOSER_TEXT_STREAM_H
#define INTERPOSER_TEXT_STREAM_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Closes a stream from open_memstream, and frees its text unless that is complete. */
static inline bool finish_text(FILE *stream, char **text, bool is_written)
{
    is_written &= !ferror(stream);
    if (fclose(stream) == 0 && is_written)
        return true;
    free(*text);
    *text = NULL;
    return false;
}

#endif
