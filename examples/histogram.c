/* A mapped file: one kernel counts the bytes of a file larger than device and host memory. */
#include "example.h"

#include <ferry/device.h>

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define TILE_BYTES 8192
#define VALUES 256
/* The file is counted in this many launches, so that progress can be shown between them. */
#define PARTS 20
#define SAMPLE_BYTES (192 * MIB)

struct count_args {
    const uint8_t *bytes;
    size_t size;
    uint64_t *counts;
};

FERRY_KERNEL(count_bytes, struct count_args, view, args)
{
    uint32_t counts[VALUES] = {0};
    FERRY_FOR_EACH_WARP(view, tile, (args.size + TILE_BYTES - 1) / TILE_BYTES) {
        const size_t start = tile * TILE_BYTES;
        const size_t size = args.size - start < TILE_BYTES ? args.size - start : TILE_BYTES;
        const ferry_span span = ferry_span_open(view, &args.bytes[start], size, FERRY_READ);
        FERRY_FOR_EACH_LANE(i, span.size)
            counts[((const uint8_t *)span.data)[i]]++;
        ferry_span_close(view, span);
    }
    for (unsigned value = 0; value < VALUES; value++)
        if (counts[value])
            ferry_atomic_add_u64(view, &args.counts[value], counts[value]);
}

static void configure_unless_set(const char *variable, const char *value)
{
    if (!getenv(variable))
        example_check(ferry_configure(variable, value));
}

static void write_sample(char *path)
{
    static uint8_t piece[MIB];
    const int file = mkstemp(path);
    for (size_t done = 0; done < SAMPLE_BYTES; done += sizeof piece) {
        for (size_t i = 0; i < sizeof piece; i++)
            piece[i] = (uint8_t)((done + i) * i >> 9 & (done + i) >> 3);
        if (file < 0 || write(file, piece, sizeof piece) != sizeof piece) {
            warn("cannot write a sample to %s", path);
            unlink(path);
            exit(EXIT_FAILURE);
        }
    }
    close(file);
}

static void count_on_device(const uint8_t *bytes, size_t size, uint64_t *counts)
{
    const size_t part = (size / PARTS / TILE_BYTES + 1) * TILE_BYTES;
    for (size_t done = 0; done < size; done += part) {
        const struct count_args args = {bytes + done, size - done < part ? size - done : part,
                                        counts};
        if (isatty(STDERR_FILENO))
            (void)fprintf(stderr, "\rcounting: %3zu%%", 100 * done / size);
        example_check(ferry_launch(&count_bytes, args.size / VALUES + 1, &args, NULL));
        example_check(ferry_sync());
    }
    if (isatty(STDERR_FILENO))
        (void)fputs("\r\033[K", stderr);
}

static size_t count_differences(FILE *file, const uint64_t *counts)
{
    static uint8_t piece[MIB];
    uint64_t expected[VALUES] = {0};
    for (size_t size; (size = fread(piece, 1, sizeof piece, file)) > 0;)
        for (size_t i = 0; i < size; i++)
            expected[piece[i]]++;
    size_t wrong = 0;
    for (unsigned value = 0; value < VALUES; value++)
        wrong += counts[value] != expected[value];
    return wrong;
}

int main(int argc, char **argv)
{
    char sample[] = "/var/tmp/ferry-sample-XXXXXX";
    const char *path = argc > 1 ? argv[1] : sample;
    if (argc > 2)
        errx(2, "usage: histogram [FILE]");
    configure_unless_set("FERRY_BUDGET", "16M");
    configure_unless_set("FERRY_HOST_BUDGET", "32M");
    uint64_t *counts = (uint64_t *)example_array("counts", VALUES * sizeof *counts);
    memset(counts, 0, VALUES * sizeof *counts);

    void *bytes;
    size_t size;
    if (path == sample)
        write_sample(sample);
    const int error = ferry_map_file(path, FERRY_FILE_READ_ONLY, &bytes, &size);
    FILE *file = error ? NULL : fopen(path, "rbe");
    if (path == sample)
        unlink(sample);
    example_check(error);
    if (!file)
        err(EXIT_FAILURE, "cannot read %s", path);

    count_on_device((const uint8_t *)bytes, size, counts);
    unsigned commonest = 0;
    for (unsigned value = 0; value < VALUES; value++)
        commonest = counts[value] > counts[commonest] ? value : commonest;
    printf("Counted %zu bytes. The commonest is 0x%02x, %" PRIu64 " times.\n", size, commonest,
           counts[commonest]);
    const int status = example_report(VALUES, count_differences(file, counts));

    (void)fclose(file);
    example_check(ferry_free(bytes));
    example_check(ferry_free(counts));
    return status;
}
