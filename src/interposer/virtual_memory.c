/*
 * CUDA's virtual memory API. With --all, Ferry serves the program's reservations and the chunks
 * that it will not share. The rest of the arena is like cudaMalloc's memory, which this API does
 * not know: Ferry maps its own frames there, and the program must not see or change those.
 */
#include "interposer/virtual_memory.h"

#include "interposer/bypass.h"
#include "interposer/chunks.h"
#include "interposer/memory.h"
#include "interposer/objects.h"
#include "interposer/serving.h"

#include <pthread.h>
#include <string.h>

/* Ferry is never started with it, because a reset takes it while it keeps Ferry from starting. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The thread's latest handle, if it is the driver's and has not been mapped yet. */
static _Thread_local CUmemGenericAllocationHandle awaits_addresses;

static void unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

/* Until the enclosing block ends. */
#define LOCKED                                                                                     \
    DEFER_CANCELLATION;                                                                            \
    const int locked __attribute__((cleanup(unlock), unused)) = pthread_mutex_lock(&lock)

static void free_lock_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, free_lock_in_child);
}

void virtual_memory_end(void)
{
    LOCKED;
    chunks_forget_memory();
    reservations_forget();
}

static CUresult refuse(const char *call, CUdeviceptr start)
{
    return report(CUDA_ERROR_INVALID_VALUE,
                  "refused %s: %p is Ferry's memory, not the program's own reservation", call,
                  (void *)start);
}

/* Whether the range is whole granules of one reservation in the arena. */
static bool is_reserved(CUdeviceptr start, size_t size)
{
    const struct extent reservation = reservations_find(start);
    return reservation.size && size && (start | size) % GRANULE == 0 &&
           size <= reservation.start + reservation.size - start;
}

static CUresult check_range(const char *call, CUdeviceptr start, size_t size)
{
    if (reservations_find(start).size)
        return is_reserved(start, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    return range_is_ferrys(start, size) ? refuse(call, start) : CUDA_SUCCESS;
}

/* Any one mapping in a range of the arena. The value is its chunk, or NULL for the driver's. */
static struct extent mapping_in(CUdeviceptr start, size_t size)
{
    const struct extent mapping = chunks_mapping_in(start, size);
    return mapping.size ? mapping : reservations_find_lent(start, size);
}

/* ---- Addresses ---- */

/* The device on which Ferry runs, or would start. These calls need no current context. */
static bool find_home(CUdevice *home)
{
    if (serving_has_started())
        *home = serving_device();
    else if (driver()->cuCtxGetDevice(home))
        return false;
    else if (serving_is_running())
        *home = serving_find_device();
    return true;
}

/* A wrong guess leaves memory outside the budget, or makes the driver's next mapping slower. */
static bool takes_addresses(size_t size, size_t alignment, CUdeviceptr hint)
{
    CUdevice home;
    return memory_takes_all() && size && size % GRANULE == 0 &&
           (!alignment || is_power_of_two(alignment)) && (!hint || ferry_owns((void *)hint)) &&
           !awaits_addresses && find_home(&home) && !serving_is_elsewhere();
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    if (start && !flags && takes_addresses(size, alignment, hint)) {
        const CUresult result = reservations_prepare(size);
        LOCKED;
        if (result || (*start = reservations_add(size, alignment)))
            return result;
    }
    return driver()->cuMemAddressReserve(start, size, alignment, hint, flags);
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size)
{
    if (!reservations_find(start).size)
        return range_is_ferrys(start, size) ? refuse(__func__, start)
                                            : driver()->cuMemAddressFree(start, size);
    LOCKED;
    const struct extent reservation = reservations_find(start);
    if (reservation.start != start || reservation.size != size || mapping_in(start, size).size)
        return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = chunks_clear(start, size);
    return result ? result : reservations_remove(reservation);
}

/* ---- Handles ---- */

/* These allocators make every chunk exportable, in case. NCCL asks the same, and means it. */
static bool is_general_allocator(const void *caller)
{
    static const char *const names[] = {"libc10_cuda", "xla_cuda_plugin", "pjrt_c_api_gpu_plugin",
                                        "cumem_allocator"};
    const char *path = objects_path(caller);
    for (size_t index = 0; path && index < LENGTH(names); index++)
        if (strstr(basename(path), names[index]))
            return true;
    return false;
}

static bool takes_chunk(size_t size, const CUmemAllocationProp *properties, const void *caller)
{
    CUdevice home;
    const bool may_be_shared =
        properties->requestedHandleTypes || properties->allocFlags.gpuDirectRDMACapable;
    return memory_takes_all() && size && size % GRANULE == 0 &&
           properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
           properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && find_home(&home) &&
           properties->location.id == home && !properties->allocFlags.compressionType &&
           !properties->allocFlags.usage && (!may_be_shared || is_general_allocator(caller));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (properties && properties->type == CU_MEM_ALLOCATION_TYPE_MANAGED)
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused %s: it cannot allocate managed memory; use cudaMallocManaged",
                      __func__);
    awaits_addresses = 0;
    if (handle && properties && !flags &&
        takes_chunk(size, properties, __builtin_return_address(0))) {
        const CUresult result = serving_start();
        LOCKED;
        return result ? result : chunks_create(handle, size, properties);
    }
    const bool is_for_device =
        properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    CUresult result = driver()->cuMemCreate(handle, size, properties, flags);
    if (is_for_device && memory_make_way(result, size))
        result = driver()->cuMemCreate(handle, size, properties, flags);
    if (result || !handle || !properties)
        return result;
    awaits_addresses = *handle;
    if (is_for_device)
        bypass_add(*handle, size, BYPASS_CHUNK);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shared,
                                        CUmemAllocationHandleType type)
{
    const CUresult result = driver()->cuMemImportFromShareableHandle(handle, shared, type);
    awaits_addresses = result ? 0 : *handle;
    return result;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    awaits_addresses = 0;
    {
        LOCKED;
        struct chunk *chunk = chunks_find(handle);
        if (chunk)
            return chunks_release(chunk);
    }
    bypass_release(handle);
    return driver()->cuMemRelease(handle);
}

/* Libraries ask this to learn the kind of a pointer, so it fails quietly. */
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    if (!is_ferry_address((CUdeviceptr)address)) {
        const CUresult result = driver()->cuMemRetainAllocationHandle(handle, address);
        if (!result)
            bypass_retain(*handle);
        return result;
    }
    LOCKED;
    struct chunk *chunk = chunks_mapping_in((CUdeviceptr)address, 1).value;
    if (!chunk || !handle)
        return CUDA_ERROR_INVALID_VALUE;
    chunk->handles++;
    *handle = (uintptr_t)chunk;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle)
{
    LOCKED;
    const struct chunk *chunk = chunks_find(handle);
    if (!chunk)
        return driver()->cuMemGetAllocationPropertiesFromHandle(properties, handle);
    if (properties)
        *properties = chunk->properties;
    return properties ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Replaces a handle by one that the driver knows. */
static CUresult to_driver(CUmemGenericAllocationHandle *handle, const char *call, const char *deed)
{
    LOCKED;
    struct chunk *chunk = chunks_find(*handle);
    if (!chunk || !chunk->handles)
        return chunk ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    const CUresult result = chunks_hand_over(chunk, call, deed);
    *handle = chunk->driver;
    return result;
}

CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    const CUresult result = to_driver(&handle, __func__, "share it with another process");
    return result ? result : driver()->cuMemExportToShareableHandle(shared, handle, type, flags);
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle group, size_t group_offset,
                            CUmemGenericAllocationHandle handle, size_t offset, size_t size,
                            unsigned long long flags)
{
    const CUresult result = to_driver(&handle, __func__, "bind it for multicast");
    return result ? result
                  : driver()->cuMulticastBindMem(group, group_offset, handle, offset, size, flags);
}

CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle group, CUdevice device,
                               size_t group_offset, CUmemGenericAllocationHandle handle,
                               size_t offset, size_t size, unsigned long long flags)
{
    const CUresult result = to_driver(&handle, __func__, "bind it for multicast");
    return result ? result
                  : driver()->cuMulticastBindMem_v2(group, device, group_offset, handle, offset,
                                                    size, flags);
}

/* ---- Mappings ---- */

/* What Ferry would have to do for this mapping and cannot, or NULL. */
static const char *obstacle(const struct chunk *chunk, CUdeviceptr start, size_t size)
{
    if (chunk->mapped_at)
        return "map it at two addresses at once";
    if (size != chunk->size)
        return "map part of it";
    return is_reserved(start, size) ? NULL : "map it outside its arena (FERRY_ARENA)";
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    awaits_addresses = 0;
    LOCKED;
    CUresult result = check_range(__func__, start, size);
    struct chunk *chunk = chunks_find(handle);
    if (result || mapping_in(start, size).size || (chunk && (!chunk->handles || offset || flags)))
        return result ? result : CUDA_ERROR_INVALID_VALUE;
    const char *deed = chunk ? obstacle(chunk, start, size) : NULL;
    if (chunk && !chunk->driver && !deed)
        return chunks_map(chunk, start);
    if ((chunk && (result = chunks_hand_over(chunk, __func__, deed))) ||
        (result = chunks_clear(start, size)))
        return result;
    return reservations_map_drivers(start, size, offset, chunk ? chunk->driver : handle, flags);
}

/* Whether no mapping lies across either end of a reserved range. */
static bool has_whole_mappings(CUdeviceptr start, size_t size)
{
    const struct extent first = mapping_in(start, 1), last = mapping_in(start + size - 1, 1);
    return (!first.size || first.start == start) &&
           (!last.size || last.start + last.size == start + size);
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size)
{
    CUresult result = check_range(__func__, start, size);
    if (result || !is_reserved(start, size))
        return result ? result : reservations_unmap_drivers(start, size);
    LOCKED;
    if (!has_whole_mappings(start, size))
        return CUDA_ERROR_INVALID_VALUE;
    for (struct extent mapping; !result && (mapping = mapping_in(start, size)).size;)
        result = mapping.value ? chunks_unmap(mapping.value)
                               : reservations_unmap_drivers(mapping.start, mapping.size);
    return result;
}

/* ---- Access ---- */

static bool is_home(const struct chunk *chunk, const CUmemLocation *location)
{
    return location->type == CU_MEM_LOCATION_TYPE_DEVICE &&
           location->id == chunk->properties.location.id;
}

/*
 * Allocators open their memory to every peer, in case, after opening it to its own device. As for
 * cudaMalloc's memory that is accepted, and a peer's launch that names the memory is refused.
 */
static CUresult set_access(struct chunk *chunk, const CUmemAccessDesc *access, size_t count)
{
    bool opens = false;
    for (const CUmemAccessDesc *entry = access; entry < access + count; entry++) {
        if (!is_home(chunk, &entry->location) &&
            (!chunk->contents || entry->location.type != CU_MEM_LOCATION_TYPE_DEVICE))
            return chunks_hand_over(chunk, "cuMemSetAccess", "open it to the host or to peers");
        if (is_home(chunk, &entry->location) && entry->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
            return chunks_hand_over(chunk, "cuMemSetAccess", "limit the device's access to it");
        opens |= is_home(chunk, &entry->location);
    }
    return opens ? chunks_open(chunk) : CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc *access, size_t count)
{
    CUresult result = check_range(__func__, start, size);
    if (result || !is_reserved(start, size))
        return result ? result : driver()->cuMemSetAccess(start, size, access, count);
    LOCKED;
    if (!access || !count || !has_whole_mappings(start, size))
        return CUDA_ERROR_INVALID_VALUE;
    for (CUdeviceptr next = start; !result && next < start + size;) {
        const struct extent mapping = mapping_in(next, 1);
        if (!mapping.size)
            return CUDA_ERROR_INVALID_VALUE;
        if (mapping.value)
            result = set_access(mapping.value, access, count);
        if (!result && !is_ferry_address(next))
            result = driver()->cuMemSetAccess(next, mapping.size, access, count);
        next += mapping.size;
    }
    return result;
}

/* This too fails quietly. */
CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                        CUdeviceptr address)
{
    if (!is_ferry_address(address))
        return driver()->cuMemGetAccess(flags, location, address);
    LOCKED;
    const struct chunk *chunk = chunks_mapping_in(address, 1).value;
    if (!chunk || !flags || !location)
        return CUDA_ERROR_INVALID_VALUE;
    *flags = chunk->is_open && is_home(chunk, location) ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                        : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}
