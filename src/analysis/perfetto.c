#include "analysis/perfetto.h"

#include "analysis/json.h"
#include "base/util.h"
#include "trace/names.h"

#include <inttypes.h>

/* The format knows only threads. Those from TRACK_STREAMS on are the program's streams. */
enum track {
    TRACK_PROGRAM = 1,
    TRACK_CPU_FAULTS,
    TRACK_GPU_FAULTS,
    TRACK_PAGING,
    TRACK_PLAIN,
    TRACK_STREAMS,
};

struct export
{
    FILE *to;
    const struct analysis *analysis;
};

/* The format counts in microseconds. */
static void write_time(FILE *to, const char *key, uint64_t time)
{
    (void)fprintf(to, ",\"%s\":%" PRIu64 ".%03u", key, time / MICROSECOND,
                  (unsigned)(time % MICROSECOND));
}

static void write_text(FILE *to, const char *before, const char *text)
{
    (void)fputs(before, to);
    json_write_string(to, text);
}

/* Leaves the event open, for more fields and then its arguments. */
static void begin(FILE *to, char phase, uint64_t track, uint64_t time, const char *name)
{
    (void)fprintf(to, ",\n{\"ph\":\"%c\",\"pid\":1,\"tid\":%" PRIu64, phase, track);
    write_time(to, "ts", time);
    write_text(to, ",\"name\":", name);
}

static void name_track(FILE *to, uint64_t track, const char *name)
{
    begin(to, 'M', track, 0, "thread_name");
    write_text(to, ",\"args\":{\"name\":", name);
    (void)fputs("}}", to);
}

/* ---- Records ---- */

static void end_with_block(const struct export *export, const struct trace_record *record,
                           const char *detail)
{
    FILE *to = export->to;
    const uint32_t index = analysis_allocation_at(export->analysis, record->block);
    (void)fprintf(to, ",\"args\":{\"block\":%u", record->block);
    if (record->count && record->kind != TRACE_LABEL)
        (void)fprintf(to, ",\"blocks\":%u", record->count);
    if (index != ANALYSIS_NONE)
        write_text(to, ",\"allocation\":", export->analysis->allocations[index].name);
    if (detail)
        write_text(to, record->kind == TRACE_LABEL ? ",\"label\":" : ",\"cause\":", detail);
    (void)fputs("}}", to);
}

static void write_instant(const struct export *export, const struct trace_record *record,
                          enum track track, const char *name)
{
    begin(export->to, 'i', track, record->time, name);
    end_with_block(export, record, NULL);
}

/* Moves overlap, so each is a pair of asynchronous events, matched by their block. */
static void write_move(const struct export *export, const struct trace_record *record, char phase,
                       const char *name)
{
    begin(export->to, phase, TRACK_PAGING, record->time, name);
    (void)fprintf(export->to, ",\"cat\":\"%s\",\"id2\":{\"local\":\"0x%x\"}", name, record->block);
    if (phase == 'b')
        end_with_block(export, record, trace_cause_name(record->cause));
    else
        (void)fputc('}', export->to);
}

static void write_counter(FILE *to, uint64_t time, const char *name, uint64_t bytes)
{
    begin(to, 'C', TRACK_PAGING, time, name);
    (void)fprintf(to, ",\"args\":{\"bytes\":%" PRIu64 "}}", bytes);
}

static void write_record(const struct export *export, const struct trace_record *record,
                         const char *text)
{
    const struct analysis *analysis = export->analysis;
    const char *access = record->flags & TRACE_WRITE ? "write fault" : "read fault";
    switch (record->kind) {
    case TRACE_ALLOCATE:
    case TRACE_FREE:
        write_instant(export, record, TRACK_PROGRAM,
                      record->flags & TRACE_RESIZE ? "resize"
                      : record->kind == TRACE_FREE ? "free"
                                                   : "allocate");
        write_counter(export->to, record->time, "allocated", analysis->allocated_bytes);
        break;
    case TRACE_LABEL:
        begin(export->to, 'i', TRACK_PROGRAM, record->time, "label");
        end_with_block(export, record, text);
        break;
    case TRACE_HINT:
        write_instant(export, record, TRACK_PROGRAM, trace_hint_name(record->cause));
        break;
    case TRACE_CPU_FAULT:
    case TRACE_MISS:
        write_instant(export, record,
                      record->kind == TRACE_MISS ? TRACK_GPU_FAULTS : TRACK_CPU_FAULTS, access);
        break;
    case TRACE_REMOTE:
        write_instant(export, record, TRACK_PAGING, "use remotely");
        break;
    case TRACE_STORED:
    case TRACE_LOADED:
        write_instant(export, record, TRACK_PAGING,
                      record->kind == TRACE_STORED ? "store" : "load");
        break;
    case TRACE_UPLOAD:
        write_move(export, record, 'b', "upload");
        write_counter(export->to, record->time, "on the device", analysis->device_bytes);
        break;
    case TRACE_RELEASE:
        /* Not at TRACE_EVICT, because a victim that is in use may stay. */
        if (record->cause == FERRY_CAUSE_EVICTION)
            write_instant(export, record, TRACK_PAGING, "evict");
        write_counter(export->to, record->time, "on the device", analysis->device_bytes);
        break;
    case TRACE_UPLOADED:
        write_move(export, record, 'e', "upload");
        write_counter(export->to, record->time, "to the device", analysis->totals.bytes_to_device);
        break;
    case TRACE_DOWNLOAD:
        write_move(export, record, 'b', "download");
        break;
    case TRACE_DOWNLOADED:
        write_move(export, record, 'e', "download");
        write_counter(export->to, record->time, "to the host", analysis->totals.bytes_to_host);
        break;
    default:
        break;
    }
}

/* ---- What is known only at the end ---- */

static void write_launches(FILE *to, const struct analysis *analysis)
{
    uint64_t named[64] = {0};
    for (uint32_t index = 0; index < analysis->launch_count; index++) {
        const struct traced_launch *launch = &analysis->launches[index];
        const uint64_t track =
            launch->plain ? TRACK_PLAIN : TRACK_STREAMS + (uint64_t)launch->stream;
        if (named[track % LENGTH(named)] != track) {
            char name[32];
            (void)snprintf(name, sizeof name, "Stream %u", launch->stream);
            name_track(to, track, launch->plain ? "Plain launches" : name);
            named[track % LENGTH(named)] = track;
        }
        begin(to, 'X', track, launch->started, analysis->kernels[launch->kernel].name);
        write_time(to, "dur", launch->ended - launch->started);
        (void)fprintf(to, ",\"args\":{\"launch\":%u}}", launch->number);
    }
}

int perfetto_export(struct analysis *analysis, struct trace_reader *reader, FILE *to)
{
    (void)fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
                "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"Ferry\"}}",
                to);
    name_track(to, TRACK_PROGRAM, "Allocations and hints");
    name_track(to, TRACK_CPU_FAULTS, "CPU faults");
    name_track(to, TRACK_GPU_FAULTS, "GPU faults");
    name_track(to, TRACK_PAGING, "Paging");

    const struct export export = {to, analysis};
    struct trace_record record;
    int result = analysis_start(analysis, reader);
    while (!result && !ferror(to) && (result = trace_read(reader, &record)) > 0)
        if (!(result = analysis_add(analysis, &record, reader->text)))
            write_record(&export, &record, reader->text);
    if (result || (result = analysis_finish(analysis, reader)))
        return result;

    write_launches(to, analysis);
    if (analysis->truncated) {
        begin(to, 'i', TRACK_PROGRAM, analysis->duration, "the trace is cut short here");
        (void)fputs(",\"s\":\"g\"}", to);
    }
    write_text(to, "\n],\"otherData\":{\"trace\":", reader->name);
    write_text(to, ",\"device\":", analysis->header.device);
    (void)fprintf(to, ",\"block_size\":%u,\"frames\":%u}}\n", analysis->header.block_size,
                  analysis->header.frames);
    return 0;
}
