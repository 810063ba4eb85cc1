/* Questions about pointers. */
#include "driver/page_table.h"

ENTRY(cuMemGetAddressRange_v2, 3020, NEEDS_CONTEXT,
      (CUdeviceptr * start, size_t *size, CUdeviceptr address), (start, size, address))
{
    const struct mapping *mapping = page_table_find(address, 1);
    if (!mapping)
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = mapping->start;
    if (size)
        *size = mapping->size;
    return CUDA_SUCCESS;
}

static CUresult describe(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    static const struct mapping nothing;
    const struct mapping *found = page_table_find(address, 1);
    const struct mapping *mapping = found ? found : &nothing;
    const bool on_host = mapping->kind == MAPPING_HOST || mapping->kind == MAPPING_REGISTERED;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = found ? this_thread.context : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !found ? 0 : on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = found ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(CUdeviceptr *)value = mapping_is_on_device(mapping) ? 0 : address;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = mapping->kind == MAPPING_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = found ? found->device : CU_DEVICE_INVALID;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = mapping->start;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = mapping->size;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(bool *)value = mapping->syncs_memops;
        break;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

ENTRY(cuPointerGetAttribute, 4000, NEEDS_INIT,
      (void *value, CUpointer_attribute attribute, CUdeviceptr address),
      (value, attribute, address))
{
    return page_table_find(address, 1) ? describe(value, attribute, address)
                                       : CUDA_ERROR_INVALID_VALUE;
}

/* Unlike the call above, this succeeds on an unknown pointer. */
ENTRY(cuPointerGetAttributes, 7000, NEEDS_INIT,
      (unsigned count, CUpointer_attribute *attributes, void **values, CUdeviceptr address),
      (count, attributes, values, address))
{
    CUresult result = CUDA_SUCCESS;
    for (unsigned index = 0; !result && index < count; index++)
        result = describe(values[index], attributes[index], address);
    return result;
}

ENTRY(cuPointerSetAttribute, 6000, NEEDS_INIT,
      (const void *value, CUpointer_attribute attribute, CUdeviceptr address),
      (value, attribute, address))
{
    struct mapping *mapping = page_table_find(address, 1);
    if (!mapping || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    mapping->syncs_memops = *(const unsigned *)value;
    return CUDA_SUCCESS;
}
