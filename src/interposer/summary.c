#include "interposer/summary.h"

#include "base/size.h"
#include "interposer/bypass.h"

#include <ferry/ferry.h>

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t owner; /* a forked child inherits the totals, but they are not its own */
static ferry_device_info info;
static ferry_stats totals;
static size_t allocation_count;
static size_t peak_bytes;
static atomic_size_t input_bytes_copied, input_bytes_remote;

bool summary_is_wanted(void)
{
    const char *value = getenv("FERRY_RUN_STATS");
    return value && strcmp(value, "1") == 0;
}

void summary_count_input(size_t bytes, bool is_copied, uint32_t passes)
{
    if (is_copied)
        input_bytes_copied += bytes;
    else
        input_bytes_remote += bytes * passes;
}

void summary_count_allocation(size_t live_bytes)
{
    allocation_count++;
    peak_bytes = MAX(peak_bytes, live_bytes);
}

void summary_add_runtime(int device)
{
    ferry_stats stats;
    if (ferry_get_device_info(device, &info, sizeof info) ||
        ferry_get_stats(device, &stats, sizeof stats))
        return;
    owner = getpid();
    totals.bytes_to_device += stats.bytes_to_device;
    totals.bytes_to_host += stats.bytes_to_host;
    totals.cpu_faults += stats.cpu_faults;
    totals.evictions += stats.evictions;
    totals.launches += stats.launches;
}

static void print_totals(void)
{
    (void)fprintf(stderr,
                  "ferry: statistics of %s (process %d) on %s\n"
                  "  budget           %s, in blocks of %s\n"
                  "  allocations      %zu, at most %s at once\n"
                  "  launches         %" PRIu64 "\n"
                  "  moved to device  %s\n"
                  "  moved to host    %s\n"
                  "  CPU faults       %" PRIu64 "\n"
                  "  evictions        %" PRIu64 "\n",
                  program_invocation_short_name, (int)owner, info.name,
                  size_format(info.budget).text, size_format(info.block_size).text,
                  allocation_count, size_format(peak_bytes).text, totals.launches,
                  size_format(totals.bytes_to_device).text, size_format(totals.bytes_to_host).text,
                  totals.cpu_faults, totals.evictions);
    if (input_bytes_copied || input_bytes_remote)
        (void)fprintf(stderr, "  matrix inputs    %s copied in, about %s read over the link\n",
                      size_format(input_bytes_copied).text, size_format(input_bytes_remote).text);
}

void summary_print(void)
{
    const struct bypass_peak bypassed = bypass_peak();
    if (owner == getpid())
        print_totals();
    else if (bypassed.bytes)
        (void)fprintf(stderr,
                      "ferry: statistics of %s (process %d), of which Ferry served nothing\n",
                      program_invocation_short_name, (int)getpid());
    if (bypassed.bytes)
        (void)fprintf(stderr, "  outside budget   at most %s at once, mostly %s\n",
                      size_format(bypassed.bytes).text, bypassed.cause);
}
