#include "interposer/pools.h"

#include "interposer/map.h"

#include <pthread.h>

/* The driver does not tell a pool's properties. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map ordinary_pools; /* that the program created: from each to its device plus 1 */

bool pools_is_ordinary(CUmemoryPool pool, CUdevice device)
{
    CUmemoryPool standard;
    pthread_mutex_lock(&lock);
    const uintptr_t found = map_get(&ordinary_pools, pool);
    pthread_mutex_unlock(&lock);
    if (found)
        return found == (uintptr_t)device + 1;
    return driver()->cuDeviceGetDefaultMemPool(&standard, device) == CUDA_SUCCESS &&
           pool == standard;
}

static CUresult admit_pool(const char *call, CUmemAllocationType type)
{
    if (type != CU_MEM_ALLOCATION_TYPE_MANAGED)
        return CUDA_SUCCESS;
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: Ferry has no managed memory pools; use cudaMallocManaged", call);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    if (!properties)
        return driver()->cuMemPoolCreate(pool, properties);
    CUresult result = admit_pool(__func__, properties->allocType);
    if (result || (result = driver()->cuMemPoolCreate(pool, properties)) ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE || properties->handleTypes)
        return result;
    pthread_mutex_lock(&lock);
    /* A pool that is not listed stays with the driver. */
    (void)map_put(&ordinary_pools, *pool, (uintptr_t)properties->location.id + 1);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    pthread_mutex_lock(&lock);
    map_remove(&ordinary_pools, pool);
    pthread_mutex_unlock(&lock);
    return driver()->cuMemPoolDestroy(pool);
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location,
                                CUmemAllocationType type)
{
    const CUresult refusal = admit_pool(__func__, type);
    return refusal ? refusal : driver()->cuMemGetDefaultMemPool(pool, location, type);
}

CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type)
{
    const CUresult refusal = admit_pool(__func__, type);
    return refusal ? refusal : driver()->cuMemGetMemPool(pool, location, type);
}

CUresult cuMemSetMemPool(CUmemLocation *location, CUmemAllocationType type, CUmemoryPool pool)
{
    const CUresult refusal = admit_pool(__func__, type);
    return refusal ? refusal : driver()->cuMemSetMemPool(location, type, pool);
}
