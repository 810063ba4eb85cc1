/* What a trace file holds besides its records. docs/trace.md describes it; it only grows. */
#ifndef TRACE_FORMAT_H
#define TRACE_FORMAT_H

#include "trace/record.h"

#include <stddef.h>

/* No text starts with the first byte, and a change of line endings spoils the last two. */
#define TRACE_MAGIC "\211Ferry\r\n"
/* Raised only for a change that an older reader would misread. */
#define TRACE_VERSION 1
/* Raised for what an older reader can skip. Revision 1 added prompts and times. */
#define TRACE_REVISION 1

struct trace_header {
    char magic[8];
    uint32_t version;
    uint32_t size; /* where the records start: later releases may append fields */
    uint32_t block_size;
    uint32_t blocks; /* every block number is below this */
    uint32_t frames;
    uint32_t process;
    uint64_t started; /* in nanoseconds since 1970 */
    char backend[16];
    char device[112];
    uint64_t revision; /* 0 if the header ends before it */
};

#define TRACE_LEAST_HEADER offsetof(struct trace_header, revision)

/* The kind of the space that the writer has reserved but not yet filled. */
#define TRACE_UNWRITTEN 0
/* The kind of the last record of a whole trace. */
#define TRACE_END 255
/* A flag: a 16-bit length follows the record, then so many bytes, then padding. */
#define TRACE_HAS_TEXT 0x8000U
#define TRACE_ALIGNMENT 8

/* Longer texts are cut short. */
#define TRACE_LONGEST_TEXT 1023

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the structs are stored as they are");
_Static_assert(TRACE_LEAST_HEADER == 168 && sizeof(struct trace_record) == 32,
               "the layout is part of the format");

#endif
