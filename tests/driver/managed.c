/* Managed memory, which is recorded before anything is checked: no request may get this far. */
#include "driver/page_table.h"

ENTRY(cuMemAllocManaged, 6000, NEEDS_NOTHING, (CUdeviceptr * address, size_t size, unsigned flags),
      (address, size, flags))
{
    (void)flags;
    driver_record("managed allocation");
    return this_thread.context ? allocate_mapping(MAPPING_MANAGED, size, address)
                               : CUDA_ERROR_INVALID_CONTEXT;
}

void *test_driver_managed_allocator(void)
{
    return (void *)cuMemAllocManaged;
}

/* With pageable access, a hint on any address makes the real driver manage those pages. */
static CUresult refuse_hint(void)
{
    driver_record("managed hint");
    return CUDA_ERROR_INVALID_VALUE;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

ENTRY(cuLibraryGetManaged, 12000, NEEDS_INIT,
      (CUdeviceptr * address, size_t *size, CUlibrary library, const char *name),
      (address, size, library, name))
{
    driver_record("managed variable");
    return CUDA_ERROR_NOT_FOUND;
}

ENTRY(cuMemAdvise, 8000, NEEDS_CONTEXT,
      (CUdeviceptr start, size_t size, CUmem_advise advice, CUdevice device),
      (start, size, advice, device))
{
    return refuse_hint();
}

ENTRY(cuMemAdvise_v2, 12020, NEEDS_CONTEXT,
      (CUdeviceptr start, size_t size, CUmem_advise advice, CUmemLocation location),
      (start, size, advice, location))
{
    return refuse_hint();
}

STREAM_ENTRY(cuMemPrefetchAsync, _ptsz, 8000,
             (CUdeviceptr start, size_t size, CUdevice device, CUstream stream),
             (start, size, device, stream))
{
    return refuse_hint();
}

STREAM_ENTRY(cuMemPrefetchAsync_v2, _ptsz, 12020,
             (CUdeviceptr start, size_t size, CUmemLocation location, unsigned flags,
              CUstream stream),
             (start, size, location, flags, stream))
{
    return refuse_hint();
}

STREAM_ENTRY(cuMemPrefetchBatchAsync, _ptsz, 13000,
             (CUdeviceptr * starts, size_t *sizes, size_t count, CUmemLocation *locations,
              size_t *firsts, size_t location_count, unsigned long long flags, CUstream stream),
             (starts, sizes, count, locations, firsts, location_count, flags, stream))
{
    return refuse_hint();
}

STREAM_ENTRY(cuMemDiscardBatchAsync, _ptsz, 13000,
             (CUdeviceptr * starts, size_t *sizes, size_t count, unsigned long long flags,
              CUstream stream),
             (starts, sizes, count, flags, stream))
{
    return refuse_hint();
}

STREAM_ENTRY(cuMemDiscardAndPrefetchBatchAsync, _ptsz, 13000,
             (CUdeviceptr * starts, size_t *sizes, size_t count, CUmemLocation *locations,
              size_t *firsts, size_t location_count, unsigned long long flags, CUstream stream),
             (starts, sizes, count, locations, firsts, location_count, flags, stream))
{
    return refuse_hint();
}

STREAM_ENTRY(cuStreamAttachMemAsync, _ptsz, 6000,
             (CUstream stream, CUdeviceptr start, size_t size, unsigned flags),
             (stream, start, size, flags))
{
    return refuse_hint();
}

ENTRY(cuMemRangeGetAttribute, 8000, NEEDS_CONTEXT,
      (void *value, size_t value_size, CUmem_range_attribute attribute, CUdeviceptr start,
       size_t size),
      (value, value_size, attribute, start, size))
{
    return refuse_hint();
}

ENTRY(cuMemRangeGetAttributes, 8000, NEEDS_CONTEXT,
      (void **values, size_t *value_sizes, CUmem_range_attribute *attributes, size_t count,
       CUdeviceptr start, size_t size),
      (values, value_sizes, attributes, count, start, size))
{
    return refuse_hint();
}
