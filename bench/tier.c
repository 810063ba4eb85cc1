/* The rows whose data is not in pinned memory. */
#include "bench.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Each takes seconds. */
#define FILE_SAMPLES 3
#define MOST_READERS 32
#define READ_BUFFER (64 * MIB)
/* How much of the file each way to read it is tried on. */
#define TRIAL_READ GIB

static double scan(struct bench *bench, void *data, size_t size, uint64_t start)
{
    check(ferry_launch(&sum_by_span, MOST_THREADS, &(struct scan_args){data, size, bench->sums},
                       NULL));
    check(ferry_sync());
    return gigabytes_per_second(size, start);
}

/* ---- Reading the disk without Ferry ---- */

struct way_to_read {
    size_t readers, request;
};

struct reading {
    int descriptor;
    size_t size, request;
    char *buffers;
    _Atomic size_t next_buffer, next_offset, done;
};

static void *read_in_turn(void *argument)
{
    struct reading *reading = argument;
    char *buffer = reading->buffers + reading->next_buffer++ * reading->request;
    for (size_t offset;
         (offset = atomic_fetch_add(&reading->next_offset, reading->request)) < reading->size;) {
        const ssize_t size = pread(reading->descriptor, buffer, reading->request, (off_t)offset);
        reading->done += size > 0 ? (size_t)size : 0;
    }
    return NULL;
}

/* Threads take the file's next piece in turn, which keeps that many requests in the queue. */
static double read_directly(int descriptor, size_t size, char *buffers, struct way_to_read way)
{
    struct reading reading = {
        .descriptor = descriptor, .size = size, .request = way.request, .buffers = buffers};
    pthread_t threads[MOST_READERS];
    const uint64_t start = os_now();
    for (size_t index = 0; index < way.readers; index++)
        check(os_start_thread(&threads[index], "reader", read_in_turn, &reading));
    for (size_t index = 0; index < way.readers; index++)
        pthread_join(threads[index], NULL);
    if (reading.done != size)
        die("direct reads gave %zu of the file's %zu bytes", (size_t)reading.done, size);
    return gigabytes_per_second(size, start);
}

static struct way_to_read best_way_to_read(int descriptor, size_t size, char *buffers)
{
    static const struct way_to_read ways[] = {
        {1, 16 * MIB}, {4, 16 * MIB}, {16, 4 * MIB}, {MOST_READERS, 512 * KIB}};
    size_t best = 0;
    double speeds[LENGTH(ways)];
    for (size_t index = 0; index < LENGTH(ways); index++) {
        speeds[index] = read_directly(descriptor, size, buffers, ways[index]);
        best = speeds[index] > speeds[best] ? index : best;
    }
    return ways[best];
}

/* ---- file-scan ---- */

static void write_pattern(int descriptor, size_t size, uint32_t *buffer)
{
    for (size_t offset = 0; offset < size; offset += MIB) {
        for (size_t word = 0; word < MIB / sizeof *buffer; word++)
            buffer[word] = pattern(offset / sizeof *buffer + word);
        errno = ENOSPC; /* which a short write means, but does not say */
        if (write(descriptor, buffer, MIB) != MIB)
            die("cannot write the file to scan (FERRY_SPILL_DIR): %s", strerror(errno));
    }
    if (fsync(descriptor) != 0)
        die("cannot write the file to scan (FERRY_SPILL_DIR): %s", strerror(errno));
}

static double scan_cold_file(struct bench *bench, const struct scratch_file *file, bool *correct)
{
    void *data;
    size_t size;
    *correct &= posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED) == 0;
    const uint64_t read_before = read_stats().bytes_from_file;
    const uint64_t start = os_now();
    check(ferry_map_file(file->path, FERRY_FILE_READ_ONLY, &data, &size));
    const double speed = scan(bench, data, size, start);
    *correct &= read_stats().bytes_from_file - read_before >= size;
    check(ferry_free(data));
    return speed;
}

static struct result compare_with_disk(struct bench *bench, const struct scratch_file *file,
                                       int direct)
{
    const size_t size = round_up(bench->budget, 4 * MIB);
    const uint32_t expected = pattern_sum(size);
    char *buffers = os_reserve(READ_BUFFER);
    if (!buffers)
        die("%s", ferry_last_error());
    /* A disk can be several times slower into scattered small pages. */
    madvise(buffers, READ_BUFFER, MADV_HUGEPAGE);
    memset(buffers, 0, READ_BUFFER);
    write_pattern(file->descriptor, size, (uint32_t *)buffers);
    const struct way_to_read way = best_way_to_read(direct, MIN(size, TRIAL_READ), buffers);

    /* The first scan pins the host budget, and is not counted. */
    double ours[1 + FILE_SAMPLES];
    double baseline[FILE_SAMPLES];
    bool correct = true;
    bench_configure_size(bench, "host_budget", size / 4);
    for (int sample = 0; sample <= FILE_SAMPLES; sample++) {
        ours[sample] = scan_cold_file(bench, file, &correct);
        correct &= take_sum(bench) == expected;
        if (sample < FILE_SAMPLES)
            baseline[sample] = read_directly(direct, size, buffers, way);
    }
    bench_configure(bench, "host_budget", NULL);
    os_unreserve(buffers, READ_BUFFER);
    return measured(median_of(ours + 1, FILE_SAMPLES), median_of(baseline, FILE_SAMPLES), correct);
}

struct result row_file_scan(struct bench *bench)
{
    const struct scratch_file file = open_scratch_file();
    const int direct = open(file.path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    struct statfs disk;
    const bool is_disk = direct >= 0 && fstatfs(direct, &disk) == 0 && disk.f_type != TMPFS_MAGIC;
    const struct result result = is_disk ? compare_with_disk(bench, &file, direct)
                                         : skipped("FERRY_SPILL_DIR is not a disk with O_DIRECT");
    if (direct >= 0)
        close(direct);
    close(file.descriptor);
    return result;
}

/* ---- staged-scan ---- */

/* It gives a pool of 256 MiB. */
#define STAGED_PIN_LIMIT (480 * MIB)

/* Other data takes over the pinned buffers, or the end of the last scan would still be in them. */
static void unpin(const uint32_t *data, size_t size, const volatile uint32_t *other,
                  size_t other_size)
{
    send_to_cpu(data, size);
    for (size_t index = 0; index < other_size / sizeof *other; index += 4 * KIB / sizeof *other)
        (void)other[index];
    send_to_cpu((const void *)other, other_size);
}

struct result row_staged_scan(struct bench *bench)
{
    const size_t size = round_up(bench->budget / 2, TILE_BYTES);
    const size_t other_size = MIN(size, STAGED_PIN_LIMIT);
    const uint32_t expected = pattern_sum(size);
    bench_configure_size(bench, "pin_limit", STAGED_PIN_LIMIT);
    uint32_t *data = allocate_filled(size);
    const uint32_t *other = allocate_filled(other_size);
    uint32_t *pageable = os_reserve(size);
    check(!pageable);
    fill_with_pattern(pageable, size);

    double ours[SAMPLES];
    double baseline[SAMPLES];
    bool correct = true;
    for (int sample = 0; sample < SAMPLES; sample++) {
        unpin(data, size, other, other_size);
        correct &= resident_bytes(data, size) == 0;
        ours[sample] = scan(bench, data, size, os_now());
        correct &= take_sum(bench) == expected;

        const uint64_t start = os_now();
        raw_copy(bench, 0, bench->raw, pageable, size);
        raw_wait(bench, 0);
        baseline[sample] = gigabytes_per_second(size, start);
    }
    os_unreserve(pageable, size);
    bench_configure(bench, "pin_limit", NULL);
    return measured(median(ours), median(baseline), correct);
}
