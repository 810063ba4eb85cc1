/* Writing a trace. The caller serialises calls, and holds the runtime's lock for most. */
#ifndef TRACE_WRITER_H
#define TRACE_WRITER_H

#include "trace/record.h"

#include <stddef.h>

struct trace_writer;

struct trace_device {
    const char *backend;
    const char *name;
    size_t block_size;
    uint32_t frames;
    uint32_t blocks;
};

/*
 * Times are given by os_now, and count from this call in the file. A process that uses a path twice
 * gets PATH.2 the second time, unless it has removed the first file: see trace/file.h.
 */
int trace_open(const char *path, const struct trace_device *device, struct trace_writer **writer);
/* `text` may be NULL. After a failure it says so once, and drops the rest. Async-signal-safe. */
void trace_write(struct trace_writer *writer, const struct trace_record *record, const char *text);
/* The header has the most frames that the run has had. */
void trace_note_frames(struct trace_writer *writer, uint32_t frames);
/* Marks the trace as whole, and drops later records. Without this it reads as cut short. */
void trace_finish(struct trace_writer *writer);
/* In the child of a fork: leaves the file to the parent, and drops later records. */
void trace_disown(struct trace_writer *writer);
/* Finishes and frees. NULL does nothing. */
void trace_close(struct trace_writer *writer);

#endif
