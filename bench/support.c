#include "bench.h"
#include "workloads/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SUMS_BYTES (MOST_THREADS * sizeof(uint32_t))

void die(const char *format, ...)
{
    char message[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "bench: %s\n", message);
    exit(1);
}

void check(int error)
{
    if (error)
        die("%s", ferry_last_error());
}

static void ignore_wake(void)
{
}

static void start_ferry(struct bench *bench)
{
    check(ferry_get_device_info(0, &bench->device, sizeof bench->device));
    bench->budget = bench->device.budget;
}

static int configure_size(const char *setting, size_t size)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%zu", size);
    return ferry_configure(setting, text);
}

void bench_open(struct bench *bench, size_t gpu_budget, size_t emulated_budget)
{
    const bool has_budget = getenv("FERRY_BUDGET") != NULL;
    check(has_budget ? 0 : configure_size("budget", emulated_budget));
    start_ferry(bench);
    bench->has_gpu = strcmp(bench->device.backend, backend_cuda.name) == 0;
    const struct backend_ops *ops = bench->has_gpu ? &backend_cuda : &backend_emulated;
    check(ops->open(&bench->backend, &(struct backend_options){.wake_host = ignore_wake}));
    check(ferry_shutdown());
    check(ferry_configure("backend", ops->name));
    check(has_budget || !bench->has_gpu ? 0 : configure_size("budget", gpu_budget));
    start_ferry(bench);

    for (int queue = 0; queue < BASELINE_QUEUES; queue++)
        check(ops->create_queue(bench->backend, QUEUE_KIND_OWN, NULL, &bench->queues[queue]));
    check(ops->allocate_mapped(bench->backend, bench->budget / 2 * 3, (void **)&bench->pinned));
    check(ops->allocate_device(bench->backend, bench->budget, (void **)&bench->raw));
    check(ops->allocate_device(bench->backend, SUMS_BYTES, (void **)&bench->sums));
    check(ops->allocate_mapped(bench->backend, SUMS_BYTES, (void **)&bench->host_sums));
    fill_with_pattern(bench->pinned, bench->budget / 2 * 3);
}

void bench_restart(struct bench *bench)
{
    check(ferry_shutdown());
    start_ferry(bench);
}

int bench_try_to_configure(struct bench *bench, const char *setting, const char *value)
{
    check(ferry_shutdown());
    check(ferry_configure(setting, value));
    return ferry_get_device_info(0, &bench->device, sizeof bench->device);
}

void bench_configure(struct bench *bench, const char *setting, const char *value)
{
    check(bench_try_to_configure(bench, setting, value));
    bench->budget = bench->device.budget;
}

void bench_configure_size(struct bench *bench, const char *setting, size_t size)
{
    check(ferry_shutdown());
    check(configure_size(setting, size));
    start_ferry(bench);
}

void bench_use_block_size(struct bench *bench, const char *block_size)
{
    static const char *in_use = "";
    if (strcmp(block_size ? block_size : "", in_use) == 0)
        return;
    in_use = block_size ? block_size : "";
    bench_configure(bench, "block_size", block_size);
}

/* ---- Data ---- */

uint32_t pattern(size_t index)
{
    const uint32_t mixed = (uint32_t)index * 2654435761U;
    return mixed ^ mixed >> 15;
}

static uint32_t fill_part(const void *context, size_t first, size_t end)
{
    uint32_t *data = *(uint32_t *const *)context;
    for (size_t index = first; index < end; index++)
        data[index] = pattern(index);
    return 0;
}

void fill_with_pattern(uint32_t *data, size_t size)
{
    sum_in_parts(size / sizeof *data, fill_part, (const void *)&data);
}

static uint32_t sum_part(const void *context, size_t first, size_t end)
{
    uint32_t sum = 0;
    (void)context;
    for (size_t index = first; index < end; index++)
        sum += pattern(index);
    return sum;
}

uint32_t pattern_sum(size_t size)
{
    return sum_in_parts(size / sizeof(uint32_t), sum_part, NULL);
}

uint32_t *allocate_filled(size_t size)
{
    uint32_t *data = ferry_malloc(size);
    check(!data);
    fill_with_pattern(data, size);
    return data;
}

void send_to_cpu(const void *data, size_t size)
{
    check(ferry_prefetch(data, size, FERRY_CPU, NULL));
    check(ferry_sync());
}

void make_cold(uint32_t *data, size_t size)
{
    /* The trip to the device pins it, and the trip back undoes any early upload. */
    check(ferry_prefetch(data, size, 0, NULL));
    send_to_cpu(data, size);
    for (size_t index = 0; index < size / sizeof *data; index += 4 * KIB / sizeof *data)
        data[index] = pattern(index);
    if (resident_bytes(data, size) != 0)
        die("cold data is still on the device");
}

struct scratch_file open_scratch_file(void)
{
    const char *given = getenv("FERRY_SPILL_DIR");
    const char *directory = given && *given ? given : "/var/tmp";
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/ferry-bench-XXXXXX", directory);
    struct scratch_file file = {.descriptor = mkostemp(path, O_CLOEXEC)};
    if (file.descriptor < 0 || unlink(path) != 0)
        die("cannot make a file in %s (FERRY_SPILL_DIR): %s", directory, strerror(errno));
    (void)snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    return file;
}

/* ---- The device, without Ferry ---- */

void raw_copy(struct bench *bench, int queue, void *to, const void *from, size_t size)
{
    const struct copy copy = {to, from, size};
    check(bench->backend->ops->copy(bench->queues[queue], COPY_DATA, &copy, 1));
}

void raw_launch(struct bench *bench, int queue, const ferry_kernel *kernel, const void *args)
{
    static const ferry_view unused;
    check(bench->backend->ops->launch(bench->queues[queue], kernel, MOST_THREADS, &unused, args));
}

void raw_wait(struct bench *bench, int queue)
{
    check(bench->backend->ops->wait(bench->queues[queue]));
}

uint32_t take_sum(struct bench *bench)
{
    raw_copy(bench, 0, bench->host_sums, bench->sums, SUMS_BYTES);
    raw_wait(bench, 0);
    uint32_t sum = 0;
    for (size_t thread = 0; thread < MOST_THREADS; thread++)
        sum += bench->host_sums[thread];
    memset(bench->host_sums, 0, SUMS_BYTES);
    raw_copy(bench, 0, bench->sums, bench->host_sums, SUMS_BYTES);
    raw_wait(bench, 0);
    return sum;
}

/* ---- Measuring ---- */

ferry_stats read_stats(void)
{
    ferry_stats stats;
    check(ferry_get_stats(0, &stats, sizeof stats));
    return stats;
}

size_t resident_bytes(const void *data, size_t size)
{
    ferry_range_info info;
    check(ferry_query(data, size, &info, sizeof info));
    return info.device_bytes;
}

double seconds_since(uint64_t start)
{
    return (double)(os_now() - start) / (double)SECOND;
}

double gigabytes_per_second(size_t bytes, uint64_t start)
{
    return (double)bytes / seconds_since(start) / 1e9;
}

static int compare_doubles(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

double median_of(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_doubles);
    return samples[count / 2];
}

double median(double samples[SAMPLES])
{
    return median_of(samples, SAMPLES);
}

struct result measured(double ours, double baseline, bool correct)
{
    return (struct result){ours, baseline, correct, NULL};
}

struct result skipped(const char *reason)
{
    return (struct result){.correct = true, .skipped = reason};
}
