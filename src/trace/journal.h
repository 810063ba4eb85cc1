/* Where the core's events are noted: the counters, and the trace if there is one. */
#ifndef TRACE_JOURNAL_H
#define TRACE_JOURNAL_H

#include "trace/writer.h"

#include <ferry/ferry.h>

struct journal {
    uint64_t now; /* the core has no clock, so whoever drives it keeps this up to date */
    ferry_stats stats;
    struct trace_writer *trace;
};

static inline void journal_write(const struct journal *journal, struct trace_record record,
                                 const char *text)
{
    if (!journal->trace)
        return;
    record.time = journal->now;
    trace_write(journal->trace, &record, text);
}

/* Takes the record's kind, and then its other fields by name. It evaluates them only for a trace.
 */
#define JOURNAL(journal, ...)                                                                      \
    (__builtin_expect((journal)->trace != NULL, 0)                                                 \
         ? journal_write(journal, (struct trace_record){.kind = __VA_ARGS__}, NULL)                \
         : (void)0)

#endif
