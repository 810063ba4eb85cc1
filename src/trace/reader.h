/* Reading a trace once from start to end, from a file or a pipe. It allocates nothing. */
#ifndef TRACE_READER_H
#define TRACE_READER_H

#include "trace/format.h"

#include <stdbool.h>
#include <stdio.h>

/* All but the buffer may be read. Every text here is printable UTF-8: see text_clean. */
struct trace_reader {
    FILE *file;
    char name[256];
    struct trace_header header;        /* the block size is a power of two, and no number is 0 */
    char text[TRACE_LONGEST_TEXT + 1]; /* of the latest record, or "" */
    uint64_t offset;                   /* the bytes consumed so far */
    uint64_t time;                     /* of the latest record; at the end, the run's length */
    bool ended;
    bool truncated; /* it has ended at a cut, which the user should be told */

    /* A call of fread for each record would cost more than the rest of reading it. */
    uint32_t taken, buffered;
    char buffer[16 << 10];
};

/* Tells a trace from any text by the next byte, and leaves that unread. */
bool trace_is_next(FILE *file);

/* Reads the header. `name` is for messages. The caller closes the file when it is done. */
int trace_reader_start(struct trace_reader *reader, FILE *file, const char *name);

/*
 * Returns 1 with the next record, 0 at the end or the cut, or an error if the file is damaged.
 *
 * A record's kind, cause and flags are ones that this release knows. Its blocks, frame and offsets
 * lie within the header's limits, and times never decrease. Nothing is promised of the order of
 * records: a block may arrive without having left, or lie outside every allocation.
 */
int trace_read(struct trace_reader *reader, struct trace_record *record);

#endif
