/* Tells Ferry of the device work that the program submits. */
#ifndef INTERPOSER_BRACKET_H
#define INTERPOSER_BRACKET_H

#include "interposer/timing.h"

struct bracket {
    CUstream stream;
    CUstreamCaptureMode capture_mode;
    struct timing *timing; /* the caller may set it once the bracket is open */

    /* What leads to the memory that it may write, as for writes_note_arguments. */
    const void *written;
    size_t written_size;
    CUdeviceptr target;
};

/*
 * The last three are those of ferry_plain_begin, and `args` must last until the close. There is
 * nothing to close if it fails.
 */
CUresult bracket_open(struct bracket *bracket, CUstream stream, const void *args, size_t size,
                      unsigned flags);
CUresult bracket_open_for_kernel(struct bracket *bracket, CUstream stream, CUfunction function,
                                 const void *args, size_t size);
/* For work that writes only the bytes at `to`, and reads only those at `from`. */
CUresult bracket_open_for_copy(struct bracket *bracket, CUstream stream, CUdeviceptr to,
                               size_t to_size, CUdeviceptr from, size_t from_size);
/* Takes the result of submitting the work, and returns the first failure. */
CUresult bracket_close(struct bracket *bracket, CUresult submitted);

#endif
