#include "interposer/bracket.h"

#include "api/private.h"
#include "interposer/products.h"
#include "interposer/serving.h"
#include "interposer/writes.h"

static CUresult enter(struct bracket *bracket, CUstream stream, const void *written,
                      size_t written_size)
{
    /* The GPU would fault on that memory, or the driver would start to manage it. */
    if (serving_is_emulated())
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused work for the GPU: Ferry's memory is on the emulated device");
    /* Another stream may be capturing, and Ferry's own driver calls must not spoil that. */
    *bracket = (struct bracket){.stream = stream,
                                .capture_mode = capture_mode_relax(),
                                .written = written,
                                .written_size = written_size};
    return CUDA_SUCCESS;
}

static CUresult check_begun(struct bracket *bracket, int error)
{
    if (error)
        capture_mode_restore(&bracket->capture_mode);
    return report_ferry(error);
}

CUresult bracket_open(struct bracket *bracket, CUstream stream, const void *args, size_t size,
                      unsigned flags)
{
    const CUresult result = enter(bracket, stream, size ? args : NULL, size);
    return result ? result : check_begun(bracket, ferry_private_launch_begin(0, args, size, flags));
}

CUresult bracket_open_for_kernel(struct bracket *bracket, CUstream stream, CUfunction function,
                                 const void *args, size_t size)
{
    /* A product has declared its operands, so its time would say nothing new. */
    const uint64_t kernel = product_is_open() ? 0 : (uintptr_t)function;
    const CUresult result = enter(bracket, stream, size ? args : NULL, size);
    return result ? result
                  : check_begun(bracket, ferry_private_launch_begin(kernel, args, size, 0));
}

CUresult bracket_open_for_copy(struct bracket *bracket, CUstream stream, CUdeviceptr to,
                               size_t to_size, CUdeviceptr from, size_t from_size)
{
    const CUresult result = enter(bracket, stream, &bracket->target, sizeof to);
    bracket->target = to;
    return result ? result
                  : check_begun(bracket, ferry_private_copy_begin((void *)to, to_size, (void *)from,
                                                                  from_size));
}

CUresult bracket_close(struct bracket *bracket, CUresult submitted)
{
    if (bracket->timing)
        timing_end(bracket->timing, bracket->stream, submitted == CUDA_SUCCESS);
    /* The bad handle may be the stream's. */
    CUstream stream = submitted == CUDA_ERROR_INVALID_HANDLE ? NULL : bracket->stream;
    if (writes_are_wanted)
        writes_note_arguments(stream, bracket->written, bracket->written_size);
    const int error = ferry_plain_end(stream);
    capture_mode_restore(&bracket->capture_mode);
    return submitted ? submitted : report_ferry(error);
}
