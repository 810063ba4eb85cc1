/* What the program is told about devices, pointers and ranges. */
#include "interposer/chunks.h"
#include "interposer/serving.h"
#include "interposer/sharing.h"

#include <string.h>

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    const CUresult result = driver()->cuDeviceGetAttribute(value, attribute, device);
    if (result)
        return result;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
        *value = 1;
        break;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
    case CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST:
        *value = 0;
        break;
    default:
        break;
    }
    return CUDA_SUCCESS;
}

/* ---- Pointers ---- */

static CUresult answer_int(void *data, int value)
{
    memcpy(data, &value, sizeof value);
    return CUDA_SUCCESS;
}

static CUresult answer_word(void *data, uint64_t value)
{
    memcpy(data, &value, sizeof value);
    return CUDA_SUCCESS;
}

/* The manual says only "boolean". Callers pass a bool or a zeroed int, and one byte suits both. */
static CUresult answer_bool(void *data, bool value)
{
    memcpy(data, &value, sizeof value);
    return CUDA_SUCCESS;
}

static CUcontext context_of(const struct served *served)
{
    return served->owner ? served->owner : serving_context();
}

static CUresult describe(void *data, CUpointer_attribute attribute, CUdeviceptr address,
                         const struct served *served)
{
    const bool is_managed = served->kind == MEMORY_MANAGED;
    if (!data)
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return answer_word(data, (uintptr_t)context_of(served));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return answer_int(data, CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return answer_word(data, address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return answer_word(data, is_managed ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return answer_int(data, is_managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return answer_int(data, serving_device());
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return answer_word(data, served->id);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return answer_word(data, served->start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return answer_word(data, served->size);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return answer_bool(data, served->syncs_memops);
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return answer_bool(data, true);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
        return answer_bool(data, false);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return answer_int(data, CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        return answer_int(data, CU_MEM_HANDLE_TYPE_NONE);
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
        return sharing_refuse("cuPointerGetAttribute", address, "RDMA");
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return answer_word(data, 0);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

static CUresult find(CUdeviceptr address, struct served *served)
{
    return serving_find(address, 1, served) ? serving_start() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr address)
{
    if (!is_ferry_address(address))
        return driver()->cuPointerGetAttribute(data, attribute, address);
    struct served served;
    const CUresult result = find(address, &served);
    if (result)
        return result;
    if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && served.kind == MEMORY_DEVICE)
        return CUDA_ERROR_INVALID_VALUE;
    return describe(data, attribute, address, &served);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data,
                                CUdeviceptr address)
{
    if (!is_ferry_address(address) || !attributes || !data)
        return driver()->cuPointerGetAttributes(count, attributes, data, address);
    struct served served;
    /* Freed memory gets the answers for any memory that the driver does not know. */
    if (!serving_find(address, 1, &served))
        return driver()->cuPointerGetAttributes(count, attributes, data, (CUdeviceptr)&served);
    CUresult result = serving_start();
    for (unsigned index = 0; !result && index < count; index++)
        result = describe(data[index], attributes[index], address, &served);
    return result;
}

/* Synchronous calls use a default stream, and the legacy one waits for those of all threads. */
static CUresult wait_for_memops(CUcontext context)
{
    DEFER_CANCELLATION;
    CUresult result = driver()->cuCtxPushCurrent_v2(context);
    if (result)
        return result;
    result = stream_wait_for(CU_STREAM_LEGACY);
    (void)driver()->cuCtxPopCurrent_v2(&context);
    return result;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    if (!is_ferry_address(address))
        return driver()->cuPointerSetAttribute(value, attribute, address);
    if (!value || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    struct served served;
    const CUresult result = find(address, &served);
    if (result)
        return result;
    const bool syncs = *(const unsigned *)value;
    serving_set_syncs_memops(served.start, syncs);
    return syncs && served.has_unawaited_memop ? wait_for_memops(context_of(&served))
                                               : CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
    if (!is_ferry_address(address))
        return driver()->cuMemGetAddressRange_v2(start, size, address);
    struct served served;
    if (!serving_find(address, 1, &served))
        return CUDA_ERROR_NOT_FOUND;
    /* Programs unmap by this answer, and neighbouring chunks are one allocation to Ferry. */
    const struct extent mapping = chunks_mapping_in(address, 1);
    if (start)
        *start = mapping.size ? mapping.start : served.start;
    if (size)
        *size = mapping.size ? mapping.size : served.size;
    return CUDA_SUCCESS;
}

/* ---- Ranges ---- */

_Static_assert(FERRY_CPU == CU_DEVICE_CPU && FERRY_NOWHERE == CU_DEVICE_INVALID,
               "Ferry numbers locations as CUDA does");

static int location_type(int location)
{
    if (location == FERRY_NOWHERE)
        return CU_MEM_LOCATION_TYPE_INVALID;
    return location == FERRY_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
}

static void list_accessors(int *list, size_t room, const ferry_range_info *info)
{
    size_t count = 0;
    for (int device = 0; device < 32 && count < room; device++)
        if (info->accessed_by_devices >> device & 1)
            list[count++] = device;
    if (info->accessed_by_cpu && count < room)
        list[count++] = CU_DEVICE_CPU;
    while (count < room)
        list[count++] = CU_DEVICE_INVALID;
}

static CUresult describe_range(void *data, size_t size, CUmem_range_attribute attribute,
                               const ferry_range_info *info)
{
    const bool is_list = attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY;
    if (!data || !size || size % sizeof(int) || (!is_list && size != sizeof(int)))
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY:
        list_accessors(data, size / sizeof(int), info);
        return CUDA_SUCCESS;
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY:
        return answer_int(data, info->read_mostly);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION:
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID:
        return answer_int(data, info->preferred_location);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE:
        return answer_int(data, location_type(info->preferred_location));
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION:
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID:
        return answer_int(data, info->last_prefetch);
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE:
        return answer_int(data, location_type(info->last_prefetch));
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuMemRangeGetAttributes(void **data, size_t *sizes, CUmem_range_attribute *attributes,
                                 size_t count, CUdeviceptr address, size_t size)
{
    if (!data || !sizes || !attributes || !size || !is_ferry_address(address))
        return CUDA_ERROR_INVALID_VALUE;
    ferry_range_info info;
    CUresult result = report_ferry(ferry_query((void *)address, size, &info, sizeof info));
    for (size_t index = 0; !result && index < count; index++)
        result = describe_range(data[index], sizes[index], attributes[index], &info);
    return result;
}

CUresult cuMemRangeGetAttribute(void *data, size_t data_size, CUmem_range_attribute attribute,
                                CUdeviceptr address, size_t size)
{
    return cuMemRangeGetAttributes(&data, &data_size, &attribute, 1, address, size);
}
