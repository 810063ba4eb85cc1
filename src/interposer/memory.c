/* Allocation and free. */
#include "interposer/memory.h"

#include "api/private.h"
#include "base/host_memory.h"
#include "base/size.h"
#include "interposer/bypass.h"
#include "interposer/devices.h"
#include "interposer/interposer.h"
#include "interposer/pools.h"
#include "interposer/serving.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PITCH_ALIGNMENT 512
#define DRIVER_ROUNDING (2 * MIB)

static atomic_int takes_all_override = -1;

bool memory_takes_all(void)
{
    if (takes_all_override >= 0)
        return takes_all_override;
    const char *value = getenv("FERRY_RUN_ALL");
    return value && strcmp(value, "1") == 0;
}

int ferry_interposer_take_all(int enable)
{
    const bool initial = memory_takes_all();
    const int previous = atomic_exchange(&takes_all_override, enable != 0);
    return previous < 0 ? initial : previous;
}

static CUresult start_in_context(void)
{
    CUdevice current;
    const CUresult result = driver()->cuCtxGetDevice(&current);
    return result ? result : serving_start();
}

static CUcontext current_context(void)
{
    CUcontext current = NULL;
    (void)driver()->cuCtxGetCurrent(&current);
    return current;
}

/* No path through here calls the driver's. */
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    if (!address || !size || (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = start_in_context();
    if (result)
        return result;
    if (serving_is_elsewhere())
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused %s: Ferry serves one device in a process, and is on device %d",
                      __func__, serving_device());
    result = serving_allocate(address, size, MEMORY_MANAGED, current_context());
    if (!result && flags == CU_MEM_ATTACH_HOST)
        (void)ferry_attach((void *)*address, FERRY_ATTACH_HOST, NULL);
    return result;
}

/* ---- Ordinary device memory ---- */

/* Takes the driver's answer to a request for the current context. */
static CUresult count_elsewhere(CUresult result, const CUdeviceptr *address, size_t size)
{
    if (!result && address)
        bypass_add(*address, size, BYPASS_OTHER_DEVICE);
    return result;
}

/* Invalid requests go to the driver, which knows what to say. */
static bool takes(const CUdeviceptr *address, size_t size)
{
    return memory_takes_all() && address && size && !serving_is_elsewhere();
}

static CUresult allocate_device(CUdeviceptr *address, size_t size)
{
    const CUresult result = start_in_context();
    if (result)
        return result;
    if (serving_is_elsewhere())
        return count_elsewhere(driver()->cuMemAlloc_v2(address, size), address, size);
    return serving_allocate(address, size, MEMORY_DEVICE, current_context());
}

/* What Ferry holds, if a request has failed that would fit without that. Otherwise 0. */
static size_t held_in_the_way(CUresult result, size_t size, size_t *free_bytes)
{
    size_t total_bytes;
    const size_t held = result == CUDA_ERROR_OUT_OF_MEMORY ? serving_held() : 0;
    if (!held || driver()->cuMemGetInfo_v2(free_bytes, &total_bytes))
        return 0;
    return size <= *free_bytes + held ? held : 0;
}

bool memory_make_way(CUresult result, size_t size)
{
    size_t free_bytes;
    const size_t held = held_in_the_way(result, size, &free_bytes);
    /* The driver rounds, and may have refused although enough seems to be free. */
    return held && ferry_private_make_way((size > free_bytes ? size - free_bytes : size) +
                                          DRIVER_ROUNDING) < held;
}

/*
 * Whether Ferry has to serve the request itself, because running kernels keep the memory that it
 * would give back. No more than that is made good, so a program that allocates until it fails
 * still does.
 */
static bool is_crowded_out(CUresult result, size_t size)
{
    size_t free_bytes;
    return held_in_the_way(result, size, &free_bytes) &&
           held_in_the_way(result, size + serving_bytes_of(MEMORY_DEVICE), &free_bytes);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    if (takes(address, size))
        return allocate_device(address, size);
    const CUresult result = WITH_ROOM(size, driver()->cuMemAlloc_v2(address, size));
    return is_crowded_out(result, size) ? allocate_device(address, size)
                                        : count_elsewhere(result, address, size);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size)
{
    size_t size = 0;
    const size_t padded = round_up(width, PITCH_ALIGNMENT);
    const bool is_valid = pitch && !__builtin_mul_overflow(padded, height, &size) && size &&
                          (element_size == 4 || element_size == 8 || element_size == 16);
    if (!is_valid || !takes(address, size)) {
        const CUresult result = WITH_ROOM(
            size, driver()->cuMemAllocPitch_v2(address, pitch, width, height, element_size));
        if (!is_valid || !is_crowded_out(result, size))
            return count_elsewhere(result, address, size);
    }
    *pitch = padded;
    return allocate_device(address, size);
}

/* ---- Stream-ordered allocations: the pool decides the device, and no context owns them. ---- */

/* The device on which Ferry runs, or would start. */
static bool find_home(CUdevice *home)
{
    if (!serving_has_started() && !serving_is_running())
        return driver()->cuCtxGetDevice(home) == CUDA_SUCCESS;
    *home = serving_has_started() ? serving_device() : serving_find_device();
    return true;
}

static bool can_stand_in_for_pool(CUmemoryPool pool, CUstream stream)
{
    CUdevice home;
    return !stream_is_capturing(stream) && find_home(&home) && pools_is_ordinary(pool, home);
}

static bool can_stand_in_for_stream(CUstream stream)
{
    CUcontext context;
    CUdevice device = 0;
    CUmemoryPool pool;
    if (devices_are_several() &&
        (driver()->cuStreamGetCtx(stream, &context) || context_get_device(context, &device)))
        return false;
    return driver()->cuDeviceGetMemPool(&pool, device) == CUDA_SUCCESS &&
           can_stand_in_for_pool(pool, stream);
}

/* A stream-ordered call needs no current context, and cudart gives a new thread none for it. */
static bool borrow_context(CUstream stream)
{
    CUcontext context;
    return !current_context() && driver()->cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
           driver()->cuCtxPushCurrent_v2(context) == CUDA_SUCCESS;
}

static void return_context(const bool *is_borrowed)
{
    CUcontext popped;
    if (*is_borrowed)
        (void)driver()->cuCtxPopCurrent_v2(&popped);
}

#define IN_CONTEXT_OF(stream)                                                                      \
    const bool is_borrowed __attribute__((cleanup(return_context), unused)) = borrow_context(stream)

static CUresult allocate_pooled(CUdeviceptr *address, size_t size)
{
    const CUresult result = serving_start();
    return result ? result : serving_allocate(address, size, MEMORY_DEVICE, NULL);
}

/* Takes the driver's answer. A pool may be on the host, and a graph's memory is not mapped yet. */
static CUresult count_pooled(CUresult result, const CUdeviceptr *address, size_t size,
                             CUstream stream)
{
    if (result || !address || !size || !memory_takes_all())
        return result;
    unsigned type = 0;
    if (stream_is_capturing(stream))
        bypass_add(*address, size, BYPASS_GRAPH);
    else if (driver()->cuPointerGetAttributes(
                 1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_MEMORY_TYPE}, &(void *){&type},
                 *address) ||
             type != CU_MEMORYTYPE_HOST)
        bypass_add(*address, size, BYPASS_POOL);
    return CUDA_SUCCESS;
}

WRAP_TWO(cuMemAllocAsync, _ptsz, (CUdeviceptr * address, size_t size, CUstream stream),
         (address, size, stream))
{
    CUstream named = stream_or(stream, default_stream);
    IN_CONTEXT_OF(named);
    if (memory_takes_all() && address && size && can_stand_in_for_stream(named))
        return allocate_pooled(address, size);
    const CUresult result = WITH_ROOM(size, real(address, size, stream));
    if (result != CUDA_ERROR_OUT_OF_MEMORY || !can_stand_in_for_stream(named))
        return count_pooled(result, address, size, named);
    return is_crowded_out(result, size) ? allocate_pooled(address, size) : result;
}

WRAP_TWO(cuMemAllocFromPoolAsync, _ptsz,
         (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream),
         (address, size, pool, stream))
{
    CUstream named = stream_or(stream, default_stream);
    IN_CONTEXT_OF(named);
    if (memory_takes_all() && address && size && can_stand_in_for_pool(pool, named))
        return allocate_pooled(address, size);
    return count_pooled(WITH_ROOM(size, real(address, size, pool, stream)), address, size, named);
}

/* ---- How much there is ---- */

/* Everything that Ferry serves may need pinned host memory, and the system needs some too. */
static size_t capacity(void)
{
    const size_t memory = host_memory_usable() / 4 * 3;
    const char *text = getenv("FERRY_ARENA");
    size_t arena;
    return text && size_parse(text, &arena) ? MIN(arena, memory) : memory;
}

size_t memory_room(void)
{
    const size_t total = capacity();
    return total - MIN(total, serving_bytes_of(MEMORY_MANAGED) + serving_bytes_of(MEMORY_DEVICE));
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    const CUresult result = driver()->cuMemGetInfo_v2(free_bytes, total_bytes);
    if (result || !memory_takes_all() || serving_is_elsewhere())
        return result;
    if (total_bytes)
        *total_bytes = capacity();
    if (free_bytes)
        *free_bytes = memory_room();
    return CUDA_SUCCESS;
}

/* ---- Free: Ferry itself keeps the memory until the work submitted so far has ended. ---- */

CUresult cuMemFree_v2(CUdeviceptr address)
{
    if (is_ferry_address(address))
        return serving_free(address);
    bypass_release(address);
    return driver()->cuMemFree_v2(address);
}

WRAP_TWO(cuMemFreeAsync, _ptsz, (CUdeviceptr address, CUstream stream), (address, stream))
{
    if (!is_ferry_address(address)) {
        bypass_release(address);
        return real(address, stream);
    }
    if (stream_is_capturing(stream_or(stream, default_stream)))
        return report(CUDA_ERROR_INVALID_VALUE,
                      "refused cuMemFreeAsync: a graph can free only what a graph allocated");
    return serving_free(address);
}
