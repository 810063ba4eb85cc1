/*
 * Each trace becomes a JSON summary with all its texts, and tables of numbers, which page/trace.js
 * reads back. Only that page reads them, so their layout may change.
 */
#include "viewer/page.h"

#include "analysis/json.h"
#include "base/util.h"

#include <inttypes.h>

/* How many more allocations are named once the events are full. */
#define LATE_ALLOCATIONS 20000

/* ---- Tables ---- */

/* Five bits to a character, lowest first, with 32 added if more follow. None is markup. */
static void write_numbers(FILE *to, const uint64_t *numbers, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        uint64_t rest = numbers[index];
        for (; rest >= 32; rest /= 32)
            (void)putc_unlocked((int)('?' + 32 + rest % 32), to);
        (void)putc_unlocked((int)('?' + rest), to);
    }
}

static void write_events(FILE *to, const struct digest *digest)
{
    uint64_t time = 0;
    for (uint32_t index = 0; index < digest->event_count; index++) {
        const struct event *event = &digest->events[index];
        struct trace_record record = event->record;
        /* The page keeps 32 bits of a value. */
        if (record.kind == TRACE_CPU_FAULT)
            record.value %= digest->analysis.header.block_size;
        const uint64_t row[] = {
            record.time - time,     record.kind,  record.cause,
            record.flags,           event->place, record.block,
            event->allocation + 1,  record.count, record.launch,
            (uint32_t)record.value,
        };
        write_numbers(to, row, LENGTH(row));
        time = record.time;
    }
}

static bool is_in_overview(const struct digest *digest, uint64_t time)
{
    return digest->overview.snapshots && time > digest->overview.start;
}

static uint32_t count_named_allocations(const struct digest *digest)
{
    const struct analysis *analysis = &digest->analysis;
    uint32_t early = 0;
    for (uint32_t index = 0; index < digest->event_count; index++)
        early += digest->events[index].record.kind == TRACE_ALLOCATE &&
                 !(digest->events[index].record.flags & TRACE_RESIZE);
    return MIN(analysis->allocation_count, early + LATE_ALLOCATIONS);
}

static void write_totals(FILE *to, const struct totals *totals)
{
    const uint64_t row[] = {totals->bytes_to_device, totals->bytes_to_host, totals->gpu_faults,
                            totals->cpu_faults,      totals->evictions,     totals->remote_blocks};
    write_numbers(to, row, LENGTH(row));
}

static void write_allocations(FILE *to, const struct digest *digest)
{
    const uint32_t count = count_named_allocations(digest);
    for (uint32_t index = 0; index < count; index++) {
        const struct traced_allocation *allocation = &digest->analysis.allocations[index];
        const uint64_t freed = allocation->freed == FOREVER ? 0 : allocation->freed + 1;
        const uint64_t row[] = {allocation->first, allocation->blocks, allocation->allocated, freed,
                                allocation->mapped};
        write_numbers(to, row, LENGTH(row));
        write_totals(to, &allocation->totals);
    }
}

static void write_kernels(FILE *to, const struct digest *digest)
{
    for (uint32_t index = 0; index < digest->analysis.kernel_count; index++) {
        const struct traced_kernel *kernel = &digest->analysis.kernels[index];
        const uint64_t row[] = {kernel->launches, kernel->time, kernel->is_timed,
                                kernel->link_bytes};
        write_numbers(to, row, LENGTH(row));
        write_totals(to, &kernel->totals);
    }
}

/* In the overview, the launches that are submitted within a slice of each other become one. */
static void write_launches(FILE *to, const struct digest *digest)
{
    const struct traced_launch *launches = digest->analysis.launches;
    const uint32_t count = digest->analysis.launch_count;
    for (uint32_t index = 0, next; index < count; index = next) {
        const struct traced_launch *launch = &launches[index];
        uint64_t ended = launch->ended;
        for (next = index + 1;
             next < count && is_in_overview(digest, launch->submitted) &&
             launches[next].submitted - launch->submitted < digest->overview.slice;
             next++)
            ended = MAX(ended, launches[next].ended);
        const uint64_t row[] = {launch->number,         launch->stream, launch->kernel,
                                launch->plain,          next - index,   launch->started,
                                ended - launch->started};
        write_numbers(to, row, LENGTH(row));
    }
}

static void write_snapshots(FILE *to, const struct digest *digest)
{
    for (uint32_t index = 0; index < digest->overview.count; index++) {
        const struct snapshot *snapshot = &digest->overview.snapshots[index];
        const uint64_t row[] = {snapshot->bytes_to_device, snapshot->bytes_to_host,
                                snapshot->device_bytes, snapshot->blocks_per_row};
        write_numbers(to, row, LENGTH(row));
        for (size_t at = 0; at < OVERVIEW_ROWS; at++)
            write_numbers(to, &(uint64_t){snapshot->places[at]}, 1);
    }
}

/* ---- The summary ---- */

static void write_text(FILE *to, const char *key, const char *text)
{
    (void)fprintf(to, "\"%s\":", key);
    json_write_string(to, text);
    (void)putc(',', to);
}

static void write_number(FILE *to, const char *key, uint64_t number)
{
    (void)fprintf(to, "\"%s\":%" PRIu64 ",", key, number);
}

static void write_item(FILE *to, uint32_t index, const char *text)
{
    (void)fputs(index ? "," : "", to);
    json_write_string(to, text);
}

static void write_findings(FILE *to, const struct analysis *analysis)
{
    for (uint32_t index = 0; index < analysis->finding_count; index++) {
        const struct finding *finding = &analysis->findings[index];
        (void)fputs(index ? ",{" : "{", to);
        write_text(to, "title", finding->title);
        if (finding->allocation != ANALYSIS_NONE)
            write_text(to, "name", analysis->allocations[finding->allocation].name);
        write_number(to, "remoteBytes", finding->remote_bytes);
        write_text(to, "evidence", finding->evidence);
        write_text(to, "advice", finding->advice);
        write_number(to, "bytes", finding->bytes);
        (void)fprintf(to, "\"allocation\":%u}", finding->allocation);
    }
}

static void write_lists(FILE *to, const struct digest *digest)
{
    const struct analysis *analysis = &digest->analysis;
    const uint32_t allocations = count_named_allocations(digest);
    (void)fputs("\"settings\":[", to);
    for (uint32_t index = 0; index < digest->setting_count; index++)
        write_item(to, index, digest->settings[index]);
    (void)fputs("],\"allocationNames\":[", to);
    for (uint32_t index = 0; index < allocations; index++)
        write_item(to, index, analysis->allocations[index].name);
    (void)fputs("],\"kernelNames\":[", to);
    for (uint32_t index = 0; index < analysis->kernel_count; index++)
        write_item(to, index, analysis->kernels[index].name);
    (void)fputs("],\"findings\":[", to);
    write_findings(to, analysis);
    (void)putc(']', to);
}

static void write_summary(FILE *to, const struct digest *digest)
{
    const struct analysis *analysis = &digest->analysis;
    (void)putc('{', to);
    write_text(to, "name", digest->reader.name);
    write_text(to, "backend", analysis->header.backend);
    write_text(to, "device", analysis->header.device);
    write_number(to, "revision", analysis->header.revision);
    write_number(to, "blockSize", analysis->header.block_size);
    write_number(to, "frames", analysis->header.frames);
    write_number(to, "top", digest->top);
    write_number(to, "duration", analysis->duration);
    write_number(to, "truncated", analysis->truncated);
    write_number(to, "hasUsage", analysis->has_usage);
    write_number(to, "records", analysis->records);
    write_number(to, "events", digest->event_count);
    write_number(to, "allocationCount", analysis->allocation_count);
    write_number(to, "peakAllocated", analysis->peak_allocated_bytes);
    write_number(to, "overviewStart", digest->overview.start);
    write_number(to, "overviewSlice", digest->overview.slice);
    write_number(to, "overviewRows", OVERVIEW_ROWS);
    write_lists(to, digest);
    (void)putc('}', to);
}

static void write_run_totals(FILE *to, const struct digest *digest)
{
    write_totals(to, &digest->analysis.totals);
}

void page_write(FILE *to, const struct digest *digests, size_t count)
{
    static const struct part {
        const char *name;
        void (*write)(FILE *to, const struct digest *digest);
    } parts[] = {
        {"summary", write_summary},         {"totals", write_run_totals},
        {"allocations", write_allocations}, {"kernels", write_kernels},
        {"launches", write_launches},       {"events", write_events},
        {"snapshots", write_snapshots},
    };
    (void)fputs((const char *)page_head, to);
    for (const struct digest *digest = digests; digest < digests + count; digest++) {
        (void)fputs("<div class=\"trace-data\" hidden>\n", to);
        for (const struct part *part = parts; part < parts + LENGTH(parts); part++) {
            (void)fprintf(to, "<script type=\"text/plain\" data-part=\"%s\">", part->name);
            part->write(to, digest);
            (void)fputs("</script>\n", to);
        }
        (void)fputs("</div>\n", to);
    }
    (void)fputs((const char *)page_tail, to);
}
