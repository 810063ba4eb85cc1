/*
 * Small integers written over zeros change one byte in four, and a pwrite for each would take
 * minutes for a gigabyte. So the runs of changed bytes are stored through a mapping of the file.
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

/*
 * The range is done in pieces, each with one call. A piece has at most IOV_MAX runs, and their
 * bytes lie in one page. SIGKILL stops the call only between pages, so it leaves no word half
 * written.
 */
#define PIECE ((size_t)2 * IOV_MAX)
/* A run this short is copied as one word, which may overshoot. */
#define SHORT_RUN 8

/* Beside 0 and negative errno values. */
#define TRUNCATED 1

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

struct patch {
    int descriptor;
    uint64_t offset;
    size_t size;
    char *view; /* where the range is mapped, or NULL */
    pid_t thread;
};

struct piece {
    _Alignas(2 * PIECE) char changed[PIECE + SHORT_RUN]; /* the runs' bytes, end to end */
    char bytes[PIECE + SHORT_RUN]; /* a steady copy, so that what is compared is what is written */
    size_t start, size;            /* in the range */
    size_t run_count, changed_count;
    struct run {
        uint16_t start, size;
    } runs[IOV_MAX];
};

/* ---- Writing runs ---- */

/* Gives how many of the changed bytes it stored. */
static size_t store_through_view(const struct patch *patch, const struct piece *piece)
{
    struct iovec targets[IOV_MAX];
    for (size_t index = 0; index < piece->run_count; index++)
        targets[index] = (struct iovec){patch->view + piece->start + piece->runs[index].start,
                                        piece->runs[index].size};
    const struct iovec source = {(char *)piece->changed, piece->changed_count};
    const ssize_t stored =
        process_vm_readv(patch->thread, targets, piece->run_count, &source, 1, 0);
    return (size_t)MAX(stored, 0);
}

static bool is_truncated(const struct patch *patch)
{
    struct stat status;
    return fstat(patch->descriptor, &status) == 0 &&
           (uint64_t)status.st_size < patch->offset + patch->size;
}

/* Sets *reached to how much of the piece the file has. */
static int write_runs(const struct patch *patch, const struct piece *piece, size_t *reached)
{
    size_t stored = patch->view && piece->run_count ? store_through_view(patch, piece) : 0;
    *reached = stored == piece->changed_count ? piece->size : 0;
    if (*reached)
        return 0;
    if (is_truncated(patch))
        return TRUNCATED; /* pwrite would grow it again */

    for (const struct run *run = piece->runs; run < piece->runs + piece->run_count; run++) {
        const size_t end = run->start + run->size;
        const size_t skipped = MIN(stored, run->size);
        stored -= skipped;
        for (*reached = run->start + skipped; *reached < end;) {
            const ssize_t written =
                pwrite(patch->descriptor, piece->bytes + *reached, end - *reached,
                       (off_t)(patch->offset + piece->start + *reached));
            if (written <= 0)
                return written ? -errno : -EIO;
            *reached += (size_t)written;
        }
    }
    return 0;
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

static void find_runs(struct piece *piece, const char *before)
{
    piece->run_count = piece->changed_count = 0;
    for (size_t at = 0, end;
         (at = find(piece->bytes, before, at, piece->size, false)) < piece->size; at = end) {
        end = find(piece->bytes, before, at, piece->size, true);
        if (end - at <= SHORT_RUN)
            memcpy(piece->changed + piece->changed_count, piece->bytes + at, SHORT_RUN);
        else
            memcpy(piece->changed + piece->changed_count, piece->bytes + at, end - at);
        piece->changed_count += end - at;
        piece->runs[piece->run_count++] = (struct run){(uint16_t)at, (uint16_t)(end - at)};
    }
}

ssize_t patch_file(int descriptor, uint64_t offset, const char *now, char *before, size_t size)
{
    const size_t lead = offset % os_page_size();
    char *mapping =
        mmap(NULL, lead + size, PROT_WRITE, MAP_SHARED, descriptor, (off_t)(offset - lead));
    const struct patch patch = {descriptor, offset, size,
                                mapping == MAP_FAILED ? NULL : mapping + lead, gettid()};
    int error = 0;
    for (struct piece piece = {0}; !error && piece.start < size; piece.start += PIECE) {
        piece.size = MIN(PIECE, size - piece.start);
        if (memcmp(now + piece.start, before + piece.start, piece.size) == 0)
            continue;
        memcpy(piece.bytes, now + piece.start, piece.size);
        find_runs(&piece, before + piece.start);
        size_t reached;
        error = write_runs(&patch, &piece, &reached);
        memcpy(before + piece.start, piece.bytes, reached);
    }
    if (patch.view)
        munmap(mapping, lead + size);
    if (error == TRUNCATED || is_truncated(&patch))
        return 0;
    return error ? error : (ssize_t)size;
}
