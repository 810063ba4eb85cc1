#include "interposer/summary.h"

#include "base/size.h"
#include "interposer/bypass.h"

#include <ferry/ferry.h>

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KERNELS_PRINTED 5

static pid_t owner; /* a forked child inherits the totals, but they are not its own */
static ferry_device_info info;
static ferry_stats totals;
static size_t allocation_count;
static size_t peak_bytes;

static pthread_mutex_t kernels_lock = PTHREAD_MUTEX_INITIALIZER;
static void *kernels_by_name;
static struct kernel_total *_Atomic kernels;

static _Atomic uint64_t checked_launches;
static struct unchecked {
    const char *_Atomic obstacle;
    _Atomic uint64_t launches;
} unchecked[64];

bool summary_is_wanted(void)
{
    const char *value = getenv("FERRY_RUN_STATS");
    return value && strcmp(value, "1") == 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct kernel_total *)left)->name,
                  ((const struct kernel_total *)right)->name);
}

static struct kernel_total *add_kernel(const char *name)
{
    const size_t size = strlen(name) + 1;
    struct kernel_total *kernel = malloc(sizeof *kernel + size);
    if (kernel)
        *kernel = (struct kernel_total){.name = memcpy(kernel + 1, name, size), .next = kernels};
    if (!kernel || !tsearch(kernel, &kernels_by_name, compare_names)) {
        free(kernel);
        return NULL;
    }
    kernels = kernel;
    return kernel;
}

struct kernel_total *summary_find_kernel(const char *name)
{
    pthread_mutex_lock(&kernels_lock);
    struct kernel_total **found =
        tfind(&(struct kernel_total){.name = name}, &kernels_by_name, compare_names);
    struct kernel_total *kernel = found ? *found : add_kernel(name);
    pthread_mutex_unlock(&kernels_lock);
    return kernel;
}

void summary_count_launch(struct kernel_total *kernel, uint64_t time, size_t link_bytes)
{
    kernel->launches++;
    kernel->time += time;
    kernel->link_bytes += link_bytes;
}

void summary_count_check(const char *obstacle)
{
    checked_launches += !obstacle;
    for (struct unchecked *row = unchecked; obstacle && row < unchecked + LENGTH(unchecked);
         row++) {
        const char *found = NULL;
        if (atomic_compare_exchange_strong(&row->obstacle, &found, obstacle) ||
            strcmp(found, obstacle) == 0) {
            row->launches++;
            return;
        }
    }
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

static void print_slowest_kernels(void)
{
    for (int row = 0; row < KERNELS_PRINTED; row++) {
        struct kernel_total *slowest = NULL;
        for (struct kernel_total *kernel = kernels; kernel; kernel = kernel->next)
            if (kernel->launches && !kernel->is_printed &&
                (!slowest || kernel->time > slowest->time))
                slowest = kernel;
        if (!slowest)
            return;
        if (row == 0)
            (void)fputs("  slowest kernels  launches  time in ms  link, about  name\n", stderr);
        (void)fprintf(stderr, "  %25" PRIu64 " %11.1f %12s  %.100s\n", slowest->launches,
                      (double)slowest->time / MILLISECOND, size_format(slowest->link_bytes).text,
                      slowest->name);
        slowest->is_printed = true;
    }
}

static void print_checks(void)
{
    if (checked_launches || unchecked[0].obstacle)
        (void)fprintf(stderr, "  checked launches %" PRIu64 "\n", checked_launches);
    for (const struct unchecked *row = unchecked;
         row < unchecked + LENGTH(unchecked) && row->obstacle; row++)
        (void)fprintf(stderr, "  left plain       %" PRIu64 ": the kernel %s\n", row->launches,
                      row->obstacle);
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
    print_checks();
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
    if (owner == getpid())
        print_slowest_kernels();
}
