/* Copies and memsets. They go through the page table, unless an address is pageable memory. */
#include "driver/page_table.h"
#include "driver/streams.h"

#include <stdlib.h>
#include <string.h>

static bool is_pageable(CUdeviceptr address)
{
    return !page_table_find(address, 1) && !address_is_reserved(address, 1);
}

static char *reach(CUdeviceptr address, bool pageable, size_t *size)
{
    return pageable ? (char *)address : page_table_translate(address, size);
}

static void run_copy(const work *item)
{
    for (size_t done = 0, part; done < item->copy.size; done += part) {
        part = item->copy.size - done;
        char *to = reach(item->copy.to + done, item->copy.to_pageable, &part);
        const char *from = reach(item->copy.from + done, item->copy.from_pageable, &part);
        if (!to || !from)
            return;
        memmove(to, from, part);
    }
}

/* Chunks side by side count as one allocation. Nothing else does. */
static bool is_one_allocation(CUdeviceptr start, size_t size)
{
    const struct mapping *first = page_table_find(start, 1);
    const struct mapping *last = page_table_find(start + size - 1, 1);
    if (!first || !last)
        return false;
    return first == last || (first->kind == MAPPING_CHUNK && last->kind == MAPPING_CHUNK);
}

static CUresult check_range(CUdeviceptr start, size_t size)
{
    return is_one_allocation(start, size)
               ? CUDA_SUCCESS
               : driver_complain(CUDA_ERROR_INVALID_VALUE, "the range is not in one allocation");
}

/* Pageable memory is read before the call returns, and written before it returns. */
static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    work item = {.type = CU_GRAPH_NODE_TYPE_MEMCPY,
                 .run = run_copy,
                 .copy = {to, from, size, is_pageable(to), is_pageable(from)}};
    CUresult result = stream_resolve(&stream);
    if (!result && size && !item.copy.to_pageable)
        result = check_range(to, size);
    if (!result && size && !item.copy.from_pageable)
        result = check_range(from, size);
    if (result || !size)
        return result;
    driver_counts.bytes_copied += size;
    if (stream->capture)
        return stream_submit(stream, &item);
    if (item.copy.from_pageable && !item.copy.to_pageable) {
        item.owned = malloc(size);
        if (!item.owned)
            return CUDA_ERROR_OUT_OF_MEMORY;
        item.copy.from = (CUdeviceptr)memcpy(item.owned, (void *)from, size);
    }
    result = stream_submit(stream, &item);
    return result || !item.copy.to_pageable ? result : stream_wait(stream);
}

static CUresult copy_and_wait(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    const CUresult result = copy(to, from, size, NULL);
    return result ? result : stream_wait(NULL);
}

static CUdeviceptr row_address(CUmemorytype type, const void *host, CUdeviceptr device,
                               size_t offset)
{
    return (type == CU_MEMORYTYPE_HOST ? (CUdeviceptr)host : device) + offset;
}

static CUresult copy_rows(const CUDA_MEMCPY2D *rows, CUstream stream)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t row = 0; !result && row < rows->Height; row++)
        result = copy(row_address(rows->dstMemoryType, rows->dstHost, rows->dstDevice,
                                  (rows->dstY + row) * rows->dstPitch + rows->dstXInBytes),
                      row_address(rows->srcMemoryType, rows->srcHost, rows->srcDevice,
                                  (rows->srcY + row) * rows->srcPitch + rows->srcXInBytes),
                      rows->WidthInBytes, stream);
    return result;
}

static void run_fill(const work *item)
{
    const CUDA_MEMSET_NODE_PARAMS *fill = &item->fill;
    const size_t size = fill->width * fill->elementSize;
    for (size_t done = 0, part; done < size; done += part) {
        part = size - done;
        char *to = page_table_translate(fill->dst + done, &part);
        if (!to)
            return;
        if (fill->elementSize == 1)
            memset(to, (int)fill->value, part);
        else
            for (size_t offset = 0; offset < part; offset += fill->elementSize)
                memcpy(to + offset, &fill->value, fill->elementSize);
    }
}

static CUresult fill(CUdeviceptr to, unsigned value, unsigned element, size_t count,
                     CUstream stream)
{
    if (to % element)
        return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = count ? check_range(to, count * element) : CUDA_SUCCESS;
    const work item = {
        .type = CU_GRAPH_NODE_TYPE_MEMSET,
        .run = run_fill,
        .fill = {.dst = to, .value = value, .elementSize = element, .width = count, .height = 1}};
    return result ? result : stream_submit(stream, &item);
}

STREAM_ENTRY(cuMemcpyBatchAsync_v2, _ptsz, 13000,
             (CUdeviceptr * to, CUdeviceptr *from, size_t *sizes, size_t count,
              CUmemcpyAttributes *attributes, size_t *firsts, size_t attribute_count,
              CUstream stream),
             (to, from, sizes, count, attributes, firsts, attribute_count, stream))
{
    if (!attributes || !firsts || !attribute_count || stream == CU_STREAM_LEGACY ||
        (!stream && !this_thread.call->per_thread))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = CUDA_SUCCESS;
    for (size_t index = 0; !result && index < count; index++)
        result = copy(to[index], from[index], sizes[index], stream);
    return result;
}

STREAM_ENTRY(cuMemcpy2D_v2, _ptds, 3020, (const CUDA_MEMCPY2D *rows), (rows))
{
    const CUresult result = copy_rows(rows, NULL);
    return result ? result : stream_wait(NULL);
}

STREAM_ENTRY(cuMemcpy2DAsync_v2, _ptsz, 3020, (const CUDA_MEMCPY2D *rows, CUstream stream),
             (rows, stream))
{
    return copy_rows(rows, stream);
}

STREAM_ENTRY(cuMemcpy, _ptds, 4000, (CUdeviceptr to, CUdeviceptr from, size_t size),
             (to, from, size))
{
    return copy_and_wait(to, from, size);
}

STREAM_ENTRY(cuMemcpyAsync, _ptsz, 4000,
             (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream),
             (to, from, size, stream))
{
    return copy(to, from, size, stream);
}

STREAM_ENTRY(cuMemcpyHtoD_v2, _ptds, 3020, (CUdeviceptr to, const void *from, size_t size),
             (to, from, size))
{
    return copy_and_wait(to, (CUdeviceptr)from, size);
}

STREAM_ENTRY(cuMemcpyHtoDAsync_v2, _ptsz, 3020,
             (CUdeviceptr to, const void *from, size_t size, CUstream stream),
             (to, from, size, stream))
{
    return copy(to, (CUdeviceptr)from, size, stream);
}

STREAM_ENTRY(cuMemcpyDtoH_v2, _ptds, 3020, (void *to, CUdeviceptr from, size_t size),
             (to, from, size))
{
    return copy_and_wait((CUdeviceptr)to, from, size);
}

STREAM_ENTRY(cuMemcpyDtoHAsync_v2, _ptsz, 3020,
             (void *to, CUdeviceptr from, size_t size, CUstream stream), (to, from, size, stream))
{
    return copy((CUdeviceptr)to, from, size, stream);
}

STREAM_ENTRY(cuMemcpyDtoD_v2, _ptds, 3020, (CUdeviceptr to, CUdeviceptr from, size_t size),
             (to, from, size))
{
    return copy(to, from, size, NULL);
}

STREAM_ENTRY(cuMemcpyDtoDAsync_v2, _ptsz, 3020,
             (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream),
             (to, from, size, stream))
{
    return copy(to, from, size, stream);
}

STREAM_ENTRY(cuMemsetD8_v2, _ptds, 3020, (CUdeviceptr to, unsigned char value, size_t count),
             (to, value, count))
{
    return fill(to, value, sizeof value, count, NULL);
}

STREAM_ENTRY(cuMemsetD8Async, _ptsz, 3020,
             (CUdeviceptr to, unsigned char value, size_t count, CUstream stream),
             (to, value, count, stream))
{
    return fill(to, value, sizeof value, count, stream);
}

STREAM_ENTRY(cuMemsetD16_v2, _ptds, 3020, (CUdeviceptr to, unsigned short value, size_t count),
             (to, value, count))
{
    return fill(to, value, sizeof value, count, NULL);
}

STREAM_ENTRY(cuMemsetD16Async, _ptsz, 3020,
             (CUdeviceptr to, unsigned short value, size_t count, CUstream stream),
             (to, value, count, stream))
{
    return fill(to, value, sizeof value, count, stream);
}

STREAM_ENTRY(cuMemsetD32_v2, _ptds, 3020, (CUdeviceptr to, unsigned value, size_t count),
             (to, value, count))
{
    return fill(to, value, sizeof value, count, NULL);
}

STREAM_ENTRY(cuMemsetD32Async, _ptsz, 3020,
             (CUdeviceptr to, unsigned value, size_t count, CUstream stream),
             (to, value, count, stream))
{
    return fill(to, value, sizeof value, count, stream);
}
