/* Memory pools. A managed one is recorded, since no request for one may get this far. */
#include "driver/page_table.h"
#include "driver/streams.h"

#include <stdlib.h>

struct CUmemPoolHandle_st {
    CUmemAllocationType type;
    CUmemLocation location;
};

static struct CUmemPoolHandle_st managed_pool = {.type = CU_MEM_ALLOCATION_TYPE_MANAGED};
static struct CUmemPoolHandle_st default_pools[MOST_DEVICES] = {
    {CU_MEM_ALLOCATION_TYPE_PINNED, {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}},
    {CU_MEM_ALLOCATION_TYPE_PINNED, {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1}}};
static CUmemoryPool current_pools[MOST_DEVICES] = {&default_pools[0], &default_pools[1]};

static CUresult give_pool(CUmemoryPool *pool, CUmemAllocationType type, CUmemoryPool ordinary)
{
    if (type == CU_MEM_ALLOCATION_TYPE_MANAGED)
        driver_record("managed pool");
    *pool = type == CU_MEM_ALLOCATION_TYPE_MANAGED ? &managed_pool : ordinary;
    return CUDA_SUCCESS;
}

ENTRY(cuMemPoolCreate, 11020, NEEDS_NOTHING,
      (CUmemoryPool * pool, const CUmemPoolProps *properties), (pool, properties))
{
    if (properties->allocType == CU_MEM_ALLOCATION_TYPE_MANAGED)
        return give_pool(pool, properties->allocType, NULL);
    *pool = malloc(sizeof **pool);
    if (!*pool)
        return CUDA_ERROR_OUT_OF_MEMORY;
    **pool = (struct CUmemPoolHandle_st){properties->allocType, properties->location};
    return CUDA_SUCCESS;
}

ENTRY(cuMemPoolDestroy, 11020, NEEDS_INIT, (CUmemoryPool pool), (pool))
{
    free(pool);
    return CUDA_SUCCESS;
}

ENTRY(cuMemGetDefaultMemPool, 13000, NEEDS_NOTHING,
      (CUmemoryPool * pool, CUmemLocation *location, CUmemAllocationType type),
      (pool, location, type))
{
    return give_pool(pool, type, &default_pools[location->id]);
}

ENTRY(cuMemGetMemPool, 13000, NEEDS_NOTHING,
      (CUmemoryPool * pool, CUmemLocation *location, CUmemAllocationType type),
      (pool, location, type))
{
    return give_pool(pool, type, current_pools[location->id]);
}

ENTRY(cuDeviceGetDefaultMemPool, 11020, NEEDS_INIT, (CUmemoryPool * pool, CUdevice device),
      (pool, device))
{
    *pool = &default_pools[device];
    return CUDA_SUCCESS;
}

ENTRY(cuDeviceGetMemPool, 11020, NEEDS_INIT, (CUmemoryPool * pool, CUdevice device), (pool, device))
{
    *pool = current_pools[device];
    return CUDA_SUCCESS;
}

ENTRY(cuDeviceSetMemPool, 11020, NEEDS_INIT, (CUdevice device, CUmemoryPool pool), (device, pool))
{
    current_pools[device] = pool;
    return CUDA_SUCCESS;
}

STREAM_ENTRY(cuMemAllocFromPoolAsync, _ptsz, 11020,
             (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream),
             (address, size, pool, stream))
{
    (void)stream;
    if (pool == &managed_pool) {
        driver_record("managed allocation");
        return allocate_mapping(MAPPING_MANAGED, size, address);
    }
    const bool is_on_device = pool->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    const CUresult result =
        allocate_mapping(is_on_device ? MAPPING_DEVICE : MAPPING_HOST, size, address);
    if (!result)
        page_table_find(*address, 1)->device = pool->location.id;
    return result;
}

STREAM_ENTRY(cuMemAllocAsync, _ptsz, 11020, (CUdeviceptr * address, size_t size, CUstream stream),
             (address, size, stream))
{
    const CUresult result = stream_resolve(&stream);
    return result ? result
                  : cuMemAllocFromPoolAsync_body(address, size,
                                                 current_pools[stream->context->device], stream);
}
