#include "example.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define MAX_DATA_SIZE (6144 * MIB)

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static double in_mib(uint64_t bytes)
{
    return (double)bytes / MIB;
}

void example_check(int error)
{
    if (error)
        errx(EXIT_FAILURE, "%s", ferry_last_error());
}

void *example_alloc(size_t size)
{
    void *memory = ferry_malloc(size);
    example_check(memory == NULL);
    return memory;
}

void *example_array(const char *label, size_t size)
{
    void *memory = example_alloc(size);
    example_check(ferry_set_label(memory, label));
    return memory;
}

size_t example_oversubscribe(void)
{
    const char *budget = getenv("FERRY_BUDGET");
    if (!budget || !*budget)
        example_check(ferry_configure("budget", "32M"));

    ferry_device_info device;
    example_check(ferry_get_device_info(0, &device, sizeof device));
    const size_t host_memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    const size_t size = smaller(device.budget / 2 * 3, smaller(host_memory / 8, MAX_DATA_SIZE));
    if (size <= device.budget)
        warnx("the data is capped at %.0f MiB, which fits the budget", in_mib(size));
    return size;
}

int example_report(size_t checked, size_t wrong)
{
    ferry_device_info device;
    ferry_stats stats;
    example_check(ferry_get_device_info(0, &device, sizeof device));
    example_check(ferry_get_stats(0, &stats, sizeof stats));

    printf("backend: %s (%s)\n", device.backend, device.name);
    printf("memory:  %.1f MiB allocated, on a budget of %.1f MiB in blocks of %zu KiB\n",
           in_mib(stats.allocated_bytes), in_mib(device.budget), device.block_size >> 10);
    printf("moved:   %.1f MiB to the device, %.1f MiB to the host\n", in_mib(stats.bytes_to_device),
           in_mib(stats.bytes_to_host));
    printf("paging:  %" PRIu64 " GPU faults, %" PRIu64 " CPU faults, %" PRIu64
           " evictions, %" PRIu64 " blocks used over the link\n",
           stats.gpu_faults, stats.cpu_faults, stats.evictions, stats.remote_blocks);
    if (stats.bytes_from_file || stats.bytes_to_file)
        printf("files:   %.1f MiB read, %.1f MiB written\n", in_mib(stats.bytes_from_file),
               in_mib(stats.bytes_to_file));
    if (wrong)
        printf("result:  WRONG, %zu of %zu values differ from the CPU's\n", wrong, checked);
    else
        printf("result:  correct, all %zu values match the CPU's\n", checked);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
