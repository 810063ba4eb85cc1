#include "analysis/report.h"

#include "base/error.h"
#include "base/size.h"

#include <inttypes.h>
#include <stdlib.h>

#define LINE_WIDTH 96

static struct size_text bytes_text(uint64_t bytes)
{
    return bytes ? size_format(bytes) : (struct size_text){"0"};
}

static struct size_text time_text(uint64_t time)
{
    struct size_text result;
    const uint64_t unit = time < SECOND ? MILLISECOND : SECOND;
    (void)snprintf(result.text, sizeof result.text, "%.2f %s", (double)time / (double)unit,
                   unit == SECOND ? "s" : "ms");
    return result;
}

static void write_left_out(FILE *to, uint32_t count, uint32_t rows)
{
    if (count > rows)
        (void)fprintf(to, "  and %u more, which --all shows\n", count - rows);
}

static void write_summary(FILE *to, const struct analysis *analysis, const char *name)
{
    const struct trace_header *header = &analysis->header;
    const struct totals *totals = &analysis->totals;
    (void)fprintf(to, "%s: %s on %s\n", name, time_text(analysis->duration).text, header->device);
    if (analysis->truncated)
        (void)fputs("The trace is cut short: this covers the run up to the cut.\n", to);
    (void)fprintf(to, "  Budget     %s, in blocks of %s; at most %s in use\n",
                  bytes_text((uint64_t)header->frames * header->block_size).text,
                  bytes_text(header->block_size).text,
                  bytes_text(analysis->peak_device_bytes).text);
    (void)fprintf(to, "  Allocated  at most %s\n", bytes_text(analysis->peak_allocated_bytes).text);
    (void)fprintf(to, "  Moved      %s to the device, %s to the host\n",
                  bytes_text(totals->bytes_to_device).text, bytes_text(totals->bytes_to_host).text);
    (void)fprintf(to, "  Faults     %" PRIu64 " on the GPU, %" PRIu64 " on the CPU\n",
                  totals->gpu_faults, totals->cpu_faults);
}

/* ---- Tables. Names come last, so that no length or script of theirs upsets the columns. ---- */

struct rank {
    uint64_t cost;
    uint32_t index;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left;
    const struct rank *b = right;
    if (a->cost != b->cost)
        return a->cost > b->cost ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static uint64_t bytes_moved(const struct totals *totals)
{
    return totals->bytes_to_device + totals->bytes_to_host;
}

/* Those that are timed, by their time, or the others, by their moves. Returns how many. */
static uint32_t rank_kernels(struct rank *ranks, const struct analysis *analysis, bool timed)
{
    uint32_t count = 0;
    for (uint32_t index = 0; index < analysis->kernel_count; index++) {
        const struct traced_kernel *kernel = &analysis->kernels[index];
        if (kernel->is_timed == timed)
            ranks[count++] =
                (struct rank){timed ? kernel->time : bytes_moved(&kernel->totals), index};
    }
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    return count;
}

static void write_heading(FILE *to, const char *title, const char *first, const char *second)
{
    (void)fprintf(to,
                  "\n%s\n  %10s %10s  To device    To host GPU faults Evictions  Remote  Name\n",
                  title, first, second);
}

static void end_row(FILE *to, const struct totals *totals, const char *name)
{
    (void)fprintf(to, " %10s %10s %10" PRIu64 " %9" PRIu64 " %7" PRIu64 "  %s\n",
                  bytes_text(totals->bytes_to_device).text, bytes_text(totals->bytes_to_host).text,
                  totals->gpu_faults, totals->evictions, totals->remote_blocks, name);
}

static void write_allocations(FILE *to, const struct analysis *analysis, struct rank *ranks,
                              uint32_t rows)
{
    const uint32_t count = analysis->allocation_count;
    for (uint32_t index = 0; index < count; index++)
        ranks[index] = (struct rank){bytes_moved(&analysis->allocations[index].totals), index};
    qsort(ranks, count, sizeof *ranks, compare_ranks);

    write_heading(to, "Allocations", "Size", "CPU faults");
    for (uint32_t row = 0; row < MIN(count, rows); row++) {
        const struct traced_allocation *allocation = &analysis->allocations[ranks[row].index];
        (void)fprintf(to, "  %10s %10" PRIu64,
                      bytes_text((uint64_t)allocation->blocks * analysis->header.block_size).text,
                      allocation->totals.cpu_faults);
        end_row(to, &allocation->totals, allocation->name);
    }
    write_left_out(to, count, rows);
}

static void write_kernels(FILE *to, const struct analysis *analysis, struct rank *ranks,
                          uint32_t rows)
{
    const uint32_t count = rank_kernels(ranks, analysis, false);
    write_heading(to, "Kernels", "Launches", "Time");
    for (uint32_t row = 0; row < MIN(count, rows); row++) {
        const struct traced_kernel *kernel = &analysis->kernels[ranks[row].index];
        (void)fprintf(to, "  %10" PRIu64 " %10s", kernel->launches, time_text(kernel->time).text);
        end_row(to, &kernel->totals, kernel->name);
    }
    (void)fprintf(to, "  %21s", "");
    end_row(to, &analysis->outside_kernels, "(for the CPU, or between kernels)");
    write_left_out(to, count, rows);
}

static void write_timed_kernels(FILE *to, const struct analysis *analysis, struct rank *ranks,
                                uint32_t rows)
{
    const uint32_t count = rank_kernels(ranks, analysis, true);
    if (count)
        (void)fputs("\nPlain launches\n    Launches       Time  Link, about  Name\n", to);
    for (uint32_t row = 0; row < MIN(count, rows); row++) {
        const struct traced_kernel *kernel = &analysis->kernels[ranks[row].index];
        (void)fprintf(to, "  %10" PRIu64 " %10s %12s  %s\n", kernel->launches,
                      time_text(kernel->time).text, bytes_text(kernel->link_bytes).text,
                      kernel->name);
    }
    write_left_out(to, count, rows);
}

/* ---- Findings ---- */

/* Breaks lines only outside brackets, so that a call can be copied whole. */
static size_t word_length(const char *text)
{
    size_t length = 0;
    for (int depth = 0; text[length] && (text[length] != ' ' || depth); length++)
        depth += (text[length] == '(') - (text[length] == ')');
    return length;
}

static void write_paragraph(FILE *to, const char *text)
{
    for (size_t column = 0; *text; text += *text == ' ') {
        const size_t length = word_length(text);
        if (column && column + 1 + length > LINE_WIDTH) {
            (void)fputc('\n', to);
            column = 0;
        }
        column += (size_t)fprintf(to, "%s%.*s", column ? " " : "     ", (int)length, text);
        text += length;
    }
    (void)fputc('\n', to);
}

static void write_findings(FILE *to, const struct analysis *analysis, uint32_t rows)
{
    (void)fputs(analysis->finding_count ? "\nFindings\n" : "\nNo findings.\n", to);
    for (uint32_t row = 0; row < MIN(analysis->finding_count, rows); row++) {
        const struct finding *finding = &analysis->findings[row];
        if (finding->kind == FINDING_OVERFLOW)
            (void)fprintf(to, "%3u. %s sent about %s over the link\n", row + 1, finding->title,
                          bytes_text(finding->remote_bytes).text);
        else
            (void)fprintf(to, "%3u. %s moved %s of %s\n", row + 1, finding->title,
                          bytes_text(finding->bytes).text,
                          analysis->allocations[finding->allocation].name);
        write_paragraph(to, finding->evidence);
        write_paragraph(to, finding->advice);
    }
    write_left_out(to, analysis->finding_count, rows);
    if (analysis->has_plain)
        (void)fputs(
            "Plain launches report no accesses, so only overflow, thrashing and ping-pong can be "
            "found beside them.\n",
            to);
    else if (!analysis->has_usage)
        (void)fputs("To look for false sharing and sparse use too, record with "
                    "FERRY_TRACE_USAGE=on.\n",
                    to);
}

int report_write(FILE *to, const struct analysis *analysis, const char *name, uint32_t rows)
{
    struct rank *ranks =
        calloc(MAX(analysis->allocation_count, analysis->kernel_count) + 1, sizeof *ranks);
    if (!ranks)
        return error_no_memory();
    write_summary(to, analysis, name);
    write_allocations(to, analysis, ranks, rows);
    write_kernels(to, analysis, ranks, rows);
    write_timed_kernels(to, analysis, ranks, rows);
    write_findings(to, analysis, rows);
    free(ranks);
    return 0;
}
