#include "interposer/transfer.h"

#include "api/private.h"
#include "interposer/bracket.h"
#include "interposer/checked.h"
#include "interposer/devices.h"
#include "interposer/serving.h"
#include "interposer/transfer_module.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define THREADS_PER_BLOCK 256
#define UNITS_PER_THREAD 4
#define MAX_BLOCKS 65536
#define WIDEST_UNIT 16
#define STAGING_SIZE (4 * MIB)

enum place {
    ON_DEVICE,
    AWAITED, /* pinned, managed or with SYNC_MEMOPS: a synchronous call waits for its work */
    PAGEABLE,
    ON_OTHER_DEVICE,
};

struct staging {
    struct staging *next;
    char *memory;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct staging *spare_staging;

/* ---- Kernels ---- */

static uint32_t widest_unit(const struct transfer *work)
{
    uint64_t bits = WIDEST_UNIT | work->to.start | work->from.start;
    if (work->height > 1)
        bits |= work->to.pitch | work->from.pitch;
    if (work->depth > 1)
        bits |= work->to.slice_pitch | work->from.slice_pitch;
    return (uint32_t)(bits & -bits);
}

/* Sets the unit, and returns the number of thread blocks. */
static unsigned choose_shape(struct transfer *work)
{
    work->unit = widest_unit(work);
    const size_t units = (work->width + work->unit - 1) / work->unit * work->height * work->depth;
    return (unsigned)MIN(units / UNITS_PER_THREAD / THREADS_PER_BLOCK + 1, MAX_BLOCKS);
}

static size_t extent_of(const struct transfer *work, const struct strided *side)
{
    return (work->depth - 1) * side->slice_pitch + (work->height - 1) * side->pitch + work->width;
}

static CUdeviceptr if_ferrys(CUdeviceptr address)
{
    return is_ferry_address(address) ? address : 0;
}

static CUresult launch(enum operation operation, struct transfer work, CUstream stream)
{
    CUfunction kernel;
    CUresult result = transfer_module_find(operation, &kernel);
    if (result)
        return report(result, "cannot load the kernels that copy Ferry's memory (CUDA error %d)",
                      result);
    const unsigned blocks = choose_shape(&work);

    const size_t from_size = extent_of(&work, &work.from);
    const size_t to_size = extent_of(&work, &work.to);
    struct bracket bracket;
    serving_note_arguments(&work, sizeof work);
    const bool runs_now = !stream_is_capturing(stream);
    const CUlaunchConfig config = {blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, stream, NULL, 0};
    const struct kernel_launch checked = {kernel, &config, &work, sizeof work};
    if (runs_now && checked_is_on && checked_launch(checked_kernel, &checked, &result))
        return result;
    if (runs_now &&
        (result = bracket_open_for_copy(&bracket, stream, if_ferrys(work.to.start), to_size,
                                        if_ferrys(work.from.start), from_size)))
        return checked_launch_instead(checked_kernel, &checked, result);
    if (runs_now && timing_is_on)
        bracket.timing =
            timing_begin("(copies and memsets)",
                         ferry_private_bytes_on_host((void *)work.from.start, from_size) +
                             ferry_private_bytes_on_host((void *)work.to.start, to_size),
                         stream);
    result = driver()->cuLaunchKernel(kernel, blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, stream,
                                      (void *[]){&work}, NULL);
    return runs_now ? bracket_close(&bracket, result) : result;
}

/* ---- Memory that a kernel cannot reach goes through a pinned buffer ---- */

static CUresult allocate_pinned(char **memory)
{
    /* In Ferry's context, since the program may destroy one of its own. */
    CUcontext popped;
    const bool is_pushed = driver()->cuCtxPushCurrent_v2(serving_context()) == CUDA_SUCCESS;
    const CUresult result = driver()->cuMemHostAlloc(
        (void **)memory, STAGING_SIZE, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    if (is_pushed)
        (void)driver()->cuCtxPopCurrent_v2(&popped);
    return result;
}

static CUresult pin_staging(struct staging *staging)
{
    static const char refusal[] = "the driver will pin no buffer for a copy";
    CUresult result = allocate_pinned(&staging->memory);
    /* Ferry's own pinning may be what has used up the system's limit. */
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        const int error = ferry_private_pin_less(refusal);
        if (error)
            return report_ferry(error);
        result = allocate_pinned(&staging->memory);
    }
    return result ? report(result, "%s (CUDA error %d)", refusal, result) : CUDA_SUCCESS;
}

static CUresult take_staging(struct staging **taken)
{
    pthread_mutex_lock(&lock);
    struct staging *staging = spare_staging;
    if (staging)
        spare_staging = staging->next;
    pthread_mutex_unlock(&lock);
    *taken = staging ? staging : malloc(sizeof *staging);
    if (staging || !*taken)
        return *taken ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;

    const CUresult result = pin_staging(*taken);
    if (result)
        free(*taken);
    return result;
}

static void return_staging(struct staging *staging)
{
    pthread_mutex_lock(&lock);
    staging->next = spare_staging;
    spare_staging = staging;
    pthread_mutex_unlock(&lock);
}

void transfer_release(void)
{
    transfer_module_forget(serving_context());
    pthread_mutex_lock(&lock);
    for (struct staging *next; spare_staging; spare_staging = next) {
        next = spare_staging->next;
        (void)driver()->cuMemFreeHost(spare_staging->memory);
        free(spare_staging);
    }
    pthread_mutex_unlock(&lock);
}

/* Copies one slice, to or from the staging buffer, and waits for it. */
static CUresult copy_piece(const struct transfer *piece, enum place place, CUstream stream)
{
    CUresult result = place < PAGEABLE ? launch(COPY, *piece, stream) : CUDA_SUCCESS;
    for (size_t y = 0; place >= PAGEABLE && !result && y < piece->height; y++) {
        const CUdeviceptr to = piece->to.start + y * piece->to.pitch;
        const CUdeviceptr from = piece->from.start + y * piece->from.pitch;
        if (place == PAGEABLE)
            memcpy((void *)to, (const void *)from, piece->width);
        else
            result = driver()->cuMemcpyAsync(to, from, piece->width, stream);
    }
    return result || place == PAGEABLE ? result : stream_wait_for(stream);
}

static struct strided offset_by(struct strided side, size_t x, size_t y, size_t z)
{
    side.start += x + y * side.pitch + z * side.slice_pitch;
    return side;
}

static CUresult copy_staged(const struct transfer *work, enum place to, enum place from,
                            CUstream stream)
{
    if (stream_is_capturing(stream))
        return report(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "refused to capture a copy between Ferry's memory and %s",
                      to == PAGEABLE || from == PAGEABLE ? "pageable memory; pin it"
                                                         : "another device");
    SPARE_CAPTURES;
    struct staging *staging;
    /* Earlier work in the stream may still write the source. */
    CUresult result = from == PAGEABLE ? stream_wait_for(stream) : CUDA_SUCCESS;
    if (result || (result = take_staging(&staging)))
        return result;

    const size_t width = MIN(work->width, STAGING_SIZE);
    const struct strided buffer = {.start = (uintptr_t)staging->memory,
                                   .pitch = round_up(width, WIDEST_UNIT)};
    const size_t height = STAGING_SIZE / buffer.pitch;
    for (size_t z = 0; z < work->depth; z++)
        for (size_t y = 0; y < work->height; y += height)
            for (size_t x = 0; !result && x < work->width; x += width) {
                struct transfer piece = {.to = buffer,
                                         .from = offset_by(work->from, x, y, z),
                                         .width = MIN(width, work->width - x),
                                         .height = MIN(height, work->height - y),
                                         .depth = 1};
                result = copy_piece(&piece, from, stream);
                piece.from = buffer;
                piece.to = offset_by(work->to, x, y, z);
                result = result ? result : copy_piece(&piece, to, stream);
            }
    return_staging(staging);
    return result;
}

/* ---- Choosing a way ---- */

/* From the first byte to just past the last. Fails if rows overlap or the size overflows. */
static bool measure(const struct transfer *work, const struct strided *side, size_t *span)
{
    size_t rows, slices;
    return (work->height == 1 || side->pitch >= work->width) &&
           !__builtin_mul_overflow(work->height - 1, side->pitch, &rows) &&
           !__builtin_mul_overflow(work->depth - 1, side->slice_pitch, &slices) &&
           !__builtin_add_overflow(rows, work->width, &rows) &&
           (work->depth == 1 || side->slice_pitch >= rows) &&
           !__builtin_add_overflow(rows, slices, span);
}

/* The call for one attribute fails on ordinary memory, which compute-sanitizer reports. */
static void ask(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    (void)driver()->cuPointerGetAttributes(1, &attribute, &value, address);
}

/* Checks one side, and gives it the address that kernels use. */
static CUresult locate(const struct transfer *work, struct strided *side, enum place *place)
{
    size_t span;
    struct served served;
    if (!side->start || !measure(work, side, &span))
        return CUDA_ERROR_INVALID_VALUE;
    if (is_ferry_address(side->start)) {
        if (!serving_find(side->start, span, &served))
            return report(CUDA_ERROR_INVALID_VALUE,
                          "the %zu bytes at %p do not lie inside one allocation", span,
                          (void *)side->start);
        *place = served.kind == MEMORY_DEVICE && !served.syncs_memops ? ON_DEVICE : AWAITED;
        return CUDA_SUCCESS;
    }

    unsigned type = 0, last_type = 0, syncs_memops = 0;
    int device = serving_device();
    CUdeviceptr mapped = 0;
    ask(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, side->start);
    ask(&last_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, side->start + span - 1);
    if (type == CU_MEMORYTYPE_DEVICE) {
        ask(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, side->start);
        ask(&syncs_memops, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, side->start);
        *place = device != serving_device() ? ON_OTHER_DEVICE : syncs_memops ? AWAITED : ON_DEVICE;
        return last_type == type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }
    if (type == CU_MEMORYTYPE_HOST && last_type == type)
        ask(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, side->start);
    *place = mapped ? AWAITED : PAGEABLE;
    side->start = mapped ? mapped : side->start;
    return CUDA_SUCCESS;
}

CUresult transfer_describe(enum operation operation, struct transfer *work,
                           CUDA_KERNEL_NODE_PARAMS *node)
{
    enum place to = ON_DEVICE, from = ON_DEVICE;
    CUresult result = work->width && work->height && work->depth ? locate(work, &work->to, &to)
                                                                 : CUDA_ERROR_INVALID_VALUE;
    if (result || (operation == COPY && (result = locate(work, &work->from, &from))))
        return result;
    if (to >= PAGEABLE || from >= PAGEABLE)
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused a copy node between Ferry's memory and pageable memory or another "
                      "device; go through pinned memory");
    if ((result = transfer_module_load(operation, &node->func)))
        return report(
            result, "cannot make a copy or memset node for Ferry's memory (CUDA error %d)", result);
    node->gridDimX = choose_shape(work);
    node->blockDimX = THREADS_PER_BLOCK;
    node->gridDimY = node->gridDimZ = node->blockDimY = node->blockDimZ = 1;
    return CUDA_SUCCESS;
}

static bool context_syncs_memops(void)
{
    unsigned flags = 0;
    (void)driver()->cuCtxGetFlags(&flags);
    return flags & CU_CTX_SYNC_MEMOPS;
}

static void note_unawaited(CUdeviceptr address)
{
    struct served served;
    if (serving_find(address, 1, &served) && !served.has_unawaited_memop)
        serving_note_unawaited_memop(served.start);
}

static CUresult run_here(enum operation operation, struct transfer work, CUstream stream,
                         enum transfer_mode mode, bool must_end)
{
    enum place to = ON_DEVICE, from = ON_DEVICE;
    CUresult result = locate(&work, &work.to, &to);
    if (result || (operation == COPY && (result = locate(&work, &work.from, &from))))
        return result;
    if (operation == COPY && from != ON_DEVICE && !is_ferry_address(work.from.start) &&
        is_ferry_address(work.to.start))
        ferry_private_note_load((void *)work.to.start, extent_of(&work, &work.to));
    if (to >= PAGEABLE || from >= PAGEABLE)
        return copy_staged(&work, to, from, stream);
    result = launch(operation, work, stream);
    /* As in CUDA, even a synchronous call does not wait for work within device memory. */
    must_end |=
        mode == TRANSFER_SYNC && (to != ON_DEVICE || from != ON_DEVICE || context_syncs_memops());
    if (mode == TRANSFER_SYNC && !must_end) {
        note_unawaited(work.to.start);
        note_unawaited(work.from.start);
    }
    return !result && must_end ? stream_wait_for(stream) : result;
}

static CUresult run(enum operation operation, struct transfer work, CUstream stream,
                    enum transfer_mode mode)
{
    if (!work.width || !work.height || !work.depth)
        return CUDA_SUCCESS;
    DEFER_CANCELLATION;
    CUresult result = serving_start();
    if (result)
        return result;
    if (!serving_is_elsewhere() && !devices_stream_is_elsewhere(stream))
        return run_here(operation, work, stream, mode, false);

    /* The stream or the context is another device's, so the host keeps the order. */
    if (stream_is_capturing(stream))
        return report(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "refused to capture a copy or memset of Ferry's memory on another device");
    CUcontext popped;
    if ((result = stream_wait_for(stream)) ||
        (result = driver()->cuCtxPushCurrent_v2(serving_context())))
        return result;
    result = run_here(operation, work, NULL, mode, true);
    (void)driver()->cuCtxPopCurrent_v2(&popped);
    return result;
}

CUresult transfer_copy(struct transfer work, CUstream stream, enum transfer_mode mode)
{
    return run(COPY, work, stream, mode);
}

CUresult transfer_fill(struct transfer work, CUstream stream, enum transfer_mode mode)
{
    return run(FILL, work, stream, mode);
}
