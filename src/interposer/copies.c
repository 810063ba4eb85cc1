/* Every form of cuMemcpy. Those that touch none of Ferry's memory go to the driver. */
#include "interposer/transfer.h"

/* The synchronous form, and the asynchronous one, which takes a stream as well. */
#define WRAP_COPY(sync, async, parameters, arguments, is_ours, serve)                              \
    WRAP_TWO(sync, _ptds, parameters, arguments)                                                   \
    {                                                                                              \
        return is_ours ? serve(UNPACK arguments, default_stream, TRANSFER_SYNC) : real arguments;  \
    }                                                                                              \
    WRAP_TWO(async, _ptsz, (UNPACK parameters, CUstream stream), (UNPACK arguments, stream))       \
    {                                                                                              \
        return is_ours                                                                             \
                   ? serve(UNPACK arguments, stream_or(stream, default_stream), TRANSFER_ASYNC)    \
                   : real(UNPACK arguments, stream);                                               \
    }

/* ---- One dimension ---- */

static bool either_is_ours(CUdeviceptr to, CUdeviceptr from)
{
    return is_ferry_address(to) || is_ferry_address(from);
}

static struct transfer line(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return (struct transfer){
        .to.start = to, .from.start = from, .width = size, .height = 1, .depth = 1};
}

static CUresult copy_line(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream,
                          enum transfer_mode mode)
{
    return transfer_copy(line(to, from, size), stream, mode);
}

#define COPY_LINE(to, from, ...) copy_line((CUdeviceptr)to, (CUdeviceptr)from, __VA_ARGS__)
#define SERVE_LINE(...) COPY_LINE(__VA_ARGS__)
#define WRAP_LINE(sync, async, to_type, from_type)                                                 \
    WRAP_COPY(sync, async, (to_type to, from_type from, size_t size), (to, from, size),            \
              either_is_ours((CUdeviceptr)to, (CUdeviceptr)from), SERVE_LINE)

WRAP_LINE(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr)
WRAP_LINE(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr)
WRAP_LINE(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *)
WRAP_LINE(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr)

static CUresult wait_for_context(CUcontext context)
{
    CUcontext popped;
    CUresult result = context ? driver()->cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
    if (result || !context)
        return result;
    result = driver()->cuCtxSynchronize();
    (void)driver()->cuCtxPopCurrent_v2(&popped);
    return result;
}

/* A synchronous peer copy follows the earlier work of both contexts, and precedes their later. */
static CUresult copy_between(struct transfer work, CUcontext to, CUcontext from, CUstream stream,
                             enum transfer_mode mode)
{
    DEFER_CANCELLATION;
    CUcontext current = NULL;
    (void)driver()->cuCtxGetCurrent(&current);
    if (mode == TRANSFER_ASYNC || (to == current && from == current))
        return transfer_copy(work, stream, mode);
    CUresult result = wait_for_context(from);
    if (result || (result = wait_for_context(to)) || (result = transfer_copy(work, stream, mode)))
        return result;
    return stream_wait_for(stream);
}

static CUresult copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                          CUcontext from_context, size_t size, CUstream stream,
                          enum transfer_mode mode)
{
    return copy_between(line(to, from, size), to_context, from_context, stream, mode);
}

WRAP_COPY(cuMemcpyPeer, cuMemcpyPeerAsync,
          (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
           size_t size),
          (to, to_context, from, from_context, size), either_is_ours(to, from), copy_peer)

/* ---- Arrays, whose layout only the driver knows ---- */

static CUresult refuse_array(void)
{
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused a copy between Ferry's memory and a CUDA array; go through host memory");
}

#define REFUSE_ARRAY(...) refuse_array()

WRAP_COPY(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2,
          (CUarray to, size_t offset, const void *from, size_t size), (to, offset, from, size),
          ferry_owns(from), REFUSE_ARRAY)
WRAP_COPY(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2,
          (void *to, CUarray from, size_t offset, size_t size), (to, from, offset, size),
          ferry_owns(to), REFUSE_ARRAY)

WRAP_TWO(cuMemcpyDtoA_v2, _ptds, (CUarray to, size_t offset, CUdeviceptr from, size_t size),
         (to, offset, from, size))
{
    return is_ferry_address(from) ? refuse_array() : real(to, offset, from, size);
}

WRAP_TWO(cuMemcpyAtoD_v2, _ptds, (CUdeviceptr to, CUarray from, size_t offset, size_t size),
         (to, from, offset, size))
{
    return is_ferry_address(to) ? refuse_array() : real(to, from, offset, size);
}

/* ---- Two and three dimensions. The driver's three structures name their fields alike. ---- */

#define IS_OURS(copy) (copy && either_is_ours(COPY_ADDRESS(copy, dst), COPY_ADDRESS(copy, src)))

static CUresult copy_plane(const CUDA_MEMCPY2D *copy, CUstream stream, enum transfer_mode mode)
{
    const struct transfer work = {.to = STRIDED(copy, dst, 0, 0),
                                  .from = STRIDED(copy, src, 0, 0),
                                  .width = copy->WidthInBytes,
                                  .height = copy->Height,
                                  .depth = 1};
    return HAS_ARRAY(copy) ? refuse_array() : transfer_copy(work, stream, mode);
}

static CUresult copy_volume(const CUDA_MEMCPY3D *copy, CUstream stream, enum transfer_mode mode)
{
    return HAS_ARRAY(copy) ? refuse_array() : transfer_copy(VOLUME(copy), stream, mode);
}

static CUresult copy_peer_volume(const CUDA_MEMCPY3D_PEER *copy, CUstream stream,
                                 enum transfer_mode mode)
{
    return HAS_ARRAY(copy)
               ? refuse_array()
               : copy_between(VOLUME(copy), copy->dstContext, copy->srcContext, stream, mode);
}

WRAP_COPY(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const CUDA_MEMCPY2D *copy), (copy), IS_OURS(copy),
          copy_plane)
WRAP_COPY(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, (const CUDA_MEMCPY3D *copy), (copy), IS_OURS(copy),
          copy_volume)
WRAP_COPY(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (const CUDA_MEMCPY3D_PEER *copy), (copy),
          IS_OURS(copy), copy_peer_volume)

WRAP_TWO(cuMemcpy2DUnaligned_v2, _ptds, (const CUDA_MEMCPY2D *copy), (copy))
{
    return IS_OURS(copy) ? copy_plane(copy, default_stream, TRANSFER_SYNC) : real(copy);
}

/* ---- Batches. One that touches Ferry's memory is taken apart. ---- */

static bool has_our_line(const CUdeviceptr *to, const CUdeviceptr *from, size_t count)
{
    for (size_t index = 0; to && from && index < count; index++)
        if (either_is_ours(to[index], from[index]))
            return true;
    return false;
}

static CUresult end_batch(CUresult result, size_t last, size_t *failed, bool must_have_read,
                          CUstream stream)
{
    if (failed)
        *failed = result ? last : SIZE_MAX;
    return !result && must_have_read ? stream_wait_for(stream) : result;
}

static CUresult copy_lines(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes,
                           size_t count, const CUmemcpyAttributes *attributes,
                           size_t attribute_count, size_t *failed, CUstream stream)
{
    CUresult result = sizes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    size_t done = 0;
    for (; !result && done < count; done++)
        result = either_is_ours(to[done], from[done])
                     ? copy_line(to[done], from[done], sizes[done], stream, TRANSFER_ASYNC)
                     : driver()->cuMemcpyAsync(to[done], from[done], sizes[done], stream);
    bool must_have_read = false;
    for (size_t index = 0; attributes && index < attribute_count; index++)
        must_have_read |=
            attributes[index].srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
    return end_batch(result, done - 1, failed, must_have_read, stream);
}

#define LINES_PARAMETERS                                                                           \
    CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count,                               \
        CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count
#define LINES to, from, sizes, count, attributes, firsts, attribute_count

WRAP_TWO(cuMemcpyBatchAsync, _ptsz, (LINES_PARAMETERS, size_t *failed, CUstream stream),
         (LINES, failed, stream))
{
    if (!has_our_line(to, from, count))
        return real(LINES, failed, stream);
    return copy_lines(to, from, sizes, count, attributes, attribute_count, failed,
                      stream_or(stream, default_stream));
}

WRAP_TWO(cuMemcpyBatchAsync_v2, _ptsz, (LINES_PARAMETERS, CUstream stream), (LINES, stream))
{
    if (!has_our_line(to, from, count))
        return real(LINES, stream);
    return copy_lines(to, from, sizes, count, attributes, attribute_count, NULL,
                      stream_or(stream, default_stream));
}

WRAP_TWO(cuMemcpyWithAttributesAsync, _ptsz,
         (CUdeviceptr to, CUdeviceptr from, size_t size, CUmemcpyAttributes *attributes,
          CUstream stream),
         (to, from, size, attributes, stream))
{
    if (!either_is_ours(to, from))
        return real(to, from, size, attributes, stream);
    return copy_lines(&to, &from, &size, 1, attributes, 1, NULL, stream_or(stream, default_stream));
}

/* Starts at 0 for an array. */
static struct strided strided_operand(const CUmemcpy3DOperand *side, CUextent3D extent)
{
    if (side->type != CU_MEMCPY_OPERAND_TYPE_POINTER)
        return (struct strided){0};
    const size_t pitch = side->op.ptr.rowLength ? side->op.ptr.rowLength : extent.width;
    const size_t rows = side->op.ptr.layerHeight ? side->op.ptr.layerHeight : extent.height;
    return strided_at(side->op.ptr.ptr, pitch, rows, 0, 0, 0);
}

static struct transfer describe_volume(const CUDA_MEMCPY3D_BATCH_OP *copy)
{
    return (struct transfer){.to = strided_operand(&copy->dst, copy->extent),
                             .from = strided_operand(&copy->src, copy->extent),
                             .width = copy->extent.width,
                             .height = copy->extent.height,
                             .depth = copy->extent.depth};
}

static bool has_our_volume(const CUDA_MEMCPY3D_BATCH_OP *copies, size_t count)
{
    for (size_t index = 0; copies && index < count; index++) {
        const struct transfer work = describe_volume(&copies[index]);
        if (either_is_ours(work.to.start, work.from.start))
            return true;
    }
    return false;
}

static CUresult copy_volumes(CUDA_MEMCPY3D_BATCH_OP *copies, size_t count, size_t *failed,
                             unsigned long long flags, CUstream stream)
{
    CUresult result = flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    bool must_have_read = false;
    size_t done = 0, ignored;
    for (; !result && done < count; done++) {
        const struct transfer work = describe_volume(&copies[done]);
        must_have_read |= copies[done].srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
        if (either_is_ours(work.to.start, work.from.start))
            result = work.to.start && work.from.start ? transfer_copy(work, stream, TRANSFER_ASYNC)
                                                      : refuse_array();
        else if (failed)
            result = driver()->cuMemcpy3DBatchAsync(1, &copies[done], &ignored, 0, stream);
        else
            result = driver()->cuMemcpy3DBatchAsync_v2(1, &copies[done], 0, stream);
    }
    return end_batch(result, done - 1, failed, must_have_read, stream);
}

WRAP_TWO(cuMemcpy3DBatchAsync, _ptsz,
         (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, size_t *failed, unsigned long long flags,
          CUstream stream),
         (count, copies, failed, flags, stream))
{
    if (!has_our_volume(copies, count))
        return real(count, copies, failed, flags, stream);
    return copy_volumes(copies, count, failed, flags, stream_or(stream, default_stream));
}

WRAP_TWO(cuMemcpy3DBatchAsync_v2, _ptsz,
         (size_t count, CUDA_MEMCPY3D_BATCH_OP *copies, unsigned long long flags, CUstream stream),
         (count, copies, flags, stream))
{
    if (!has_our_volume(copies, count))
        return real(count, copies, flags, stream);
    return copy_volumes(copies, count, NULL, flags, stream_or(stream, default_stream));
}

WRAP_TWO(cuMemcpy3DWithAttributesAsync, _ptsz,
         (CUDA_MEMCPY3D_BATCH_OP * copy, unsigned long long flags, CUstream stream),
         (copy, flags, stream))
{
    if (!has_our_volume(copy, 1))
        return real(copy, flags, stream);
    return copy_volumes(copy, 1, NULL, flags, stream_or(stream, default_stream));
}

/* ---- Hardware decompression, which only the driver's own allocations support ---- */

WRAP_TWO(cuMemBatchDecompressAsync, _ptsz,
         (CUmemDecompressParams * jobs, size_t count, unsigned flags, size_t *failed,
          CUstream stream),
         (jobs, count, flags, failed, stream))
{
    for (size_t index = 0; jobs && index < count; index++) {
        const CUmemDecompressParams *job = &jobs[index];
        if (!ferry_owns(job->src) && !ferry_owns(job->dst) && !ferry_owns(job->dstActBytes))
            continue;
        if (failed)
            *failed = index;
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused cuMemBatchDecompressAsync: the hardware cannot decompress Ferry's "
                      "memory; use cudaMalloc, without --all");
    }
    return real(jobs, count, flags, failed, stream);
}
