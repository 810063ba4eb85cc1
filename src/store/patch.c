/*
 * Small integers written over zeros change one byte in four, and a pwrite for each would take
 * minutes for a gigabyte. So short runs of changed bytes are stored through a mapping of the file.
 * The kernel does the storing, many runs to a call: where a store of our own would raise SIGBUS,
 * for a truncated file or a full disk, its copy merely stops. pwrite then takes over and finds the
 * cause, as it does where the file cannot be mapped or the call is forbidden.
 */
#include "store/patch.h"

#include "base/os.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PIECE (16 * KIB)
/* Up to this many runs in a piece are quicker to write one by one. */
#define FEW_RUNS 4

/* Beside 0 and negative errno values. */
#define TRUNCATED 1

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

struct patch {
    int descriptor;
    uint64_t offset;
    size_t size;
    char *before;
    char *view; /* where the range is mapped, or NULL */

    /* The runs that have been found and not yet written. */
    size_t run_count, byte_count;
    struct run {
        size_t start, size;
    } runs[IOV_MAX];
    char bytes[PIECE]; /* theirs, end to end */
};

/* ---- Writing runs ---- */

/* Gives how many of the runs' bytes it stored. */
static size_t store_through_view(const struct patch *patch)
{
    struct iovec targets[IOV_MAX];
    for (size_t index = 0; index < patch->run_count; index++)
        targets[index] =
            (struct iovec){patch->view + patch->runs[index].start, patch->runs[index].size};
    const struct iovec source = {(char *)patch->bytes, patch->byte_count};
    const ssize_t stored = process_vm_readv(gettid(), targets, patch->run_count, &source, 1, 0);
    return (size_t)MAX(stored, 0);
}

static bool is_truncated(const struct patch *patch)
{
    struct stat status;
    return fstat(patch->descriptor, &status) == 0 &&
           (uint64_t)status.st_size < patch->offset + patch->size;
}

static int write_run(const struct patch *patch, struct run run, const char *bytes, size_t stored)
{
    int error = 0;
    while (!error && stored < run.size) {
        const ssize_t written = pwrite(patch->descriptor, bytes + stored, run.size - stored,
                                       (off_t)(patch->offset + run.start + stored));
        if (written > 0)
            stored += (size_t)written;
        else
            error = written ? -errno : -EIO;
    }
    memcpy(patch->before + run.start, bytes, stored);
    return error;
}

static int write_runs(struct patch *patch)
{
    const size_t stored =
        patch->view && patch->run_count > FEW_RUNS ? store_through_view(patch) : 0;
    /* pwrite would grow a truncated file again. */
    int error = stored < patch->byte_count && is_truncated(patch) ? TRUNCATED : 0;
    for (size_t index = 0, at = 0; !error && index < patch->run_count; index++) {
        const struct run run = patch->runs[index];
        error = write_run(patch, run, patch->bytes + at, clamp(stored, at, at + run.size) - at);
        at += run.size;
    }
    patch->run_count = patch->byte_count = 0;
    return error;
}

/* ---- Finding runs ---- */

/* The first place from `at` on where the two are `equal`, or are not; `end` if there is none. */
static inline size_t find(const char *one, const char *other, size_t at, size_t end, bool equal)
{
    for (uint64_t words[2]; at + sizeof *words <= end; at += sizeof *words) {
        memcpy(&words[0], one + at, sizeof *words);
        memcpy(&words[1], other + at, sizeof *words);
        const uint64_t difference = words[0] ^ words[1];
        const uint64_t found =
            equal ? (difference - EACH_BYTE(1)) & ~difference & EACH_BYTE(0x80) : difference;
        if (found)
            return at + (size_t)__builtin_ctzll(found) / CHAR_BIT; /* little-endian */
    }
    while (at < end && (one[at] == other[at]) != equal)
        at++;
    return at;
}

static int patch_piece(struct patch *patch, const char *now, size_t start, size_t size)
{
    /* A steady copy, so that what is compared is what is written. */
    char piece[PIECE];
    memcpy(piece, now + start, size);
    const char *before = patch->before + start;
    int error = 0;
    for (size_t at = 0, end; !error && (at = find(piece, before, at, size, false)) < size;
         at = end) {
        end = find(piece, before, at, size, true);
        memcpy(patch->bytes + patch->byte_count, piece + at, end - at);
        patch->byte_count += end - at;
        patch->runs[patch->run_count++] = (struct run){start + at, end - at};
        if (patch->run_count == LENGTH(patch->runs))
            error = write_runs(patch);
    }
    return error ? error : write_runs(patch);
}

ssize_t patch_file(int descriptor, uint64_t offset, const char *now, char *before, size_t size)
{
    const size_t lead = offset % os_page_size();
    char *mapping =
        mmap(NULL, lead + size, PROT_WRITE, MAP_SHARED, descriptor, (off_t)(offset - lead));
    struct patch patch = {.descriptor = descriptor,
                          .offset = offset,
                          .size = size,
                          .before = before,
                          .view = mapping == MAP_FAILED ? NULL : mapping + lead};
    int error = 0;
    for (size_t start = 0; !error && start < size; start += PIECE)
        error = patch_piece(&patch, now, start, MIN(PIECE, size - start));
    if (patch.view)
        munmap(mapping, lead + size);
    if (error == TRUNCATED || is_truncated(&patch))
        return 0;
    return error ? error : (ssize_t)size;
}
