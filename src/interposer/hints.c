/*
 * Prefetch, discard, advice and attachment. None of them reaches the driver: given other memory, it
 * would start its own paging on a system where the GPU can reach pageable memory.
 */
#include "interposer/serving.h"

static CUresult check_range(CUdeviceptr address, size_t size)
{
    struct served served;
    return size && serving_find(address, size, &served) ? serving_start()
                                                        : CUDA_ERROR_INVALID_VALUE;
}

/* Gives FERRY_NOWHERE for a device that Ferry does not serve: hints about those are dropped. */
static CUresult to_ferry_location(CUmemLocation location, int *ferry_location)
{
    int count = 0;
    switch (location.type) {
    case CU_MEM_LOCATION_TYPE_HOST:
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
    case CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT:
        *ferry_location = FERRY_CPU;
        return CUDA_SUCCESS;
    case CU_MEM_LOCATION_TYPE_DEVICE:
        *ferry_location = location.id == serving_device() ? location.id : FERRY_NOWHERE;
        if (*ferry_location != FERRY_NOWHERE)
            return CUDA_SUCCESS;
        (void)driver()->cuDeviceGetCount(&count);
        return location.id >= 0 && location.id < count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

static CUmemLocation location_of(CUdevice device)
{
    return (CUmemLocation){.type = device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST
                                                           : CU_MEM_LOCATION_TYPE_DEVICE,
                           .id = device};
}

/* ---- Prefetch and discard ---- */

static CUresult prefetch(CUdeviceptr address, size_t size, CUmemLocation location, CUstream stream)
{
    int target = FERRY_NOWHERE;
    CUresult result = check_range(address, size);
    if (result || (result = to_ferry_location(location, &target)) || target == FERRY_NOWHERE ||
        stream_is_capturing(stream))
        return result;
    return report_ferry(ferry_prefetch((void *)address, size, target, serving_hint_stream()));
}

WRAP_TWO(cuMemPrefetchAsync, _ptsz,
         (CUdeviceptr address, size_t size, CUdevice device, CUstream stream),
         (address, size, device, stream))
{
    return prefetch(address, size, location_of(device), stream_or(stream, default_stream));
}

WRAP_TWO(cuMemPrefetchAsync_v2, _ptsz,
         (CUdeviceptr address, size_t size, CUmemLocation location, unsigned flags,
          CUstream stream),
         (address, size, location, flags, stream))
{
    return flags ? CUDA_ERROR_INVALID_VALUE
                 : prefetch(address, size, location, stream_or(stream, default_stream));
}

static CUresult check_batch(const CUdeviceptr *addresses, const size_t *sizes, size_t count,
                            unsigned long long flags)
{
    CUresult result =
        addresses && sizes && count && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    for (size_t index = 0; !result && index < count; index++)
        result = check_range(addresses[index], sizes[index]);
    return result;
}

/* Location n applies from range firsts[n] on. */
static CUresult prefetch_batch(const CUdeviceptr *addresses, const size_t *sizes, size_t count,
                               const CUmemLocation *locations, const size_t *firsts,
                               size_t location_count, unsigned long long flags, CUstream stream)
{
    if (!locations || !firsts || !location_count || location_count > count || firsts[0] != 0)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = check_batch(addresses, sizes, count, flags);
    for (size_t index = 0, location = 0; !result && index < count; index++) {
        if (location + 1 < location_count && firsts[location + 1] <= index)
            location++;
        result = prefetch(addresses[index], sizes[index], locations[location], stream);
    }
    return result;
}

#define WRAP_PREFETCH_BATCH(symbol)                                                                \
    WRAP_TWO(symbol, _ptsz,                                                                        \
             (CUdeviceptr * addresses, size_t * sizes, size_t count, CUmemLocation * locations,    \
              size_t * firsts, size_t location_count, unsigned long long flags, CUstream stream),  \
             (addresses, sizes, count, locations, firsts, location_count, flags, stream))          \
    {                                                                                              \
        return prefetch_batch(addresses, sizes, count, locations, firsts, location_count, flags,   \
                              stream_or(stream, default_stream));                                  \
    }

WRAP_PREFETCH_BATCH(cuMemPrefetchBatchAsync)
WRAP_PREFETCH_BATCH(cuMemDiscardAndPrefetchBatchAsync)

/* Keeping the contents is one way to leave them indeterminate. */
WRAP_TWO(cuMemDiscardBatchAsync, _ptsz,
         (CUdeviceptr * addresses, size_t *sizes, size_t count, unsigned long long flags,
          CUstream stream),
         (addresses, sizes, count, flags, stream))
{
    (void)stream;
    return check_batch(addresses, sizes, count, flags);
}

/* ---- Advice ---- */

_Static_assert((int)CU_MEM_ADVISE_SET_READ_MOSTLY == FERRY_SET_READ_MOSTLY &&
                   (int)CU_MEM_ADVISE_UNSET_ACCESSED_BY == FERRY_UNSET_ACCESSED_BY &&
                   (int)CU_MEM_ATTACH_SINGLE == FERRY_ATTACH_SINGLE,
               "Ferry numbers advice and attachments as CUDA does");

CUresult cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice,
                        CUmemLocation location)
{
    const bool has_location = advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION ||
                              advice == CU_MEM_ADVISE_SET_ACCESSED_BY ||
                              advice == CU_MEM_ADVISE_UNSET_ACCESSED_BY;
    int target = FERRY_CPU;
    CUresult result = check_range(address, size);
    if (result || (has_location && (result = to_ferry_location(location, &target))) ||
        target == FERRY_NOWHERE)
        return result;
    return report_ferry(ferry_advise((void *)address, size, (ferry_advice)advice, target));
}

CUresult cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device)
{
    return cuMemAdvise_v2(address, size, advice, location_of(device));
}

/* Of a small direct allocation, only the rounded size is known. */
static bool is_whole(const struct served *served, size_t size)
{
    return !size || size == served->size || (served->is_direct && size < served->size);
}

WRAP_TWO(cuStreamAttachMemAsync, _ptsz,
         (CUstream stream, CUdeviceptr address, size_t size, unsigned flags),
         (stream, address, size, flags))
{
    struct served served;
    stream = stream_or(stream, default_stream);
    if (!serving_find(address, 1, &served) || address != served.start || !is_whole(&served, size) ||
        (flags == CU_MEM_ATTACH_SINGLE && (!stream || stream == CU_STREAM_LEGACY)))
        return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = serving_start();
    return result ? result
                  : report_ferry(ferry_attach((void *)address, (ferry_attachment)flags,
                                              serving_hint_stream()));
}
