/* The memory behind frames, and the device's view of the arena, through CUDA's virtual memory API.
 */
#include "backend/cuda_device.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>

CUmemAllocationProp cuda_frame_properties(const struct cuda_device *device, bool compressible)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal},
                                 .allocFlags.compressionType = compressible
                                                                   ? CU_MEM_ALLOCATION_COMP_GENERIC
                                                                   : CU_MEM_ALLOCATION_COMP_NONE};
}

static int grant_access(const struct cuda_device *device, CUdeviceptr address, size_t size)
{
    const CUmemAccessDesc access = {cuda_frame_properties(device, false).location,
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return CUDA_CALL(device, "open a mapping", cuMemSetAccess(address, size, &access, 1));
}

static int reserve_near(struct backend *backend, CUdeviceptr wish, size_t size, size_t alignment,
                        void **address)
{
    return CUDA_CALL(cuda_device_of(backend), "reserve addresses",
                     cuMemAddressReserve((CUdeviceptr *)address, size, alignment, wish, 0));
}

/* The driver would start at 12 GiB, where pairs of small integers among arguments point. */
static int reserve(struct backend *backend, size_t size, size_t alignment, void **address)
{
    const CUdeviceptr unlikely = 0x6d3100000000 + 32 * MIB;
    return reserve_near(backend, unlikely, size, alignment, address);
}

static void unreserve(struct backend *backend, void *address, size_t size)
{
    CUDA_TIDY(cuda_device_of(backend), cuMemAddressFree((CUdeviceptr)address, size));
}

/* ---- Chunks ---- */

static int open_chunks(struct backend *backend, size_t size, void **frames)
{
    struct cuda_device *device = cuda_device_of(backend);
    struct cuda_chunk *chunks = calloc(size / GRANULE, sizeof *chunks);
    const int error = chunks ? reserve_near(backend, 0, size, GRANULE, frames) : error_no_memory();
    if (error) {
        free(chunks);
        return error;
    }
    device->frames = (CUdeviceptr)*frames;
    device->granule_count = size / GRANULE;
    device->chunks = chunks;
    return 0;
}

static void give_back(struct backend *backend, size_t offset, size_t size)
{
    struct cuda_device *device = cuda_device_of(backend);
    for (size_t index = offset / GRANULE; index < (offset + size) / GRANULE; index++) {
        struct cuda_chunk *chunk = &device->chunks[index];
        if (!chunk->size)
            continue;
        CUDA_TIDY(device, cuMemUnmap(device->frames + index * GRANULE, chunk->size));
        CUDA_TIDY(device, cuMemRelease(chunk->handle));
        chunk->size = 0;
    }
}

static void close_chunks(struct backend *backend)
{
    struct cuda_device *device = cuda_device_of(backend);
    give_back(backend, 0, device->granule_count * GRANULE);
    unreserve(backend, (void *)device->frames, device->granule_count * GRANULE);
    free(device->chunks);
}

/* Compressible memory is scarce. The driver may refuse it, or quietly not give it. */
static CUresult create_chunk(struct cuda_device *device, size_t size,
                             CUmemGenericAllocationHandle *chunk)
{
    bool *compresses = &device->backend.compresses;
    CUmemAllocationProp properties = cuda_frame_properties(device, true);
    if (*compresses && cuda.cuMemCreate(chunk, size, &properties, 0) == CUDA_SUCCESS) {
        *compresses =
            cuda.cuMemGetAllocationPropertiesFromHandle(&properties, *chunk) == CUDA_SUCCESS &&
            properties.allocFlags.compressionType == CU_MEM_ALLOCATION_COMP_GENERIC;
        return CUDA_SUCCESS;
    }
    properties = cuda_frame_properties(device, false);
    const CUresult result = cuda.cuMemCreate(chunk, size, &properties, 0);
    /* If this fails too, memory is short, and a later chunk may yet be compressible. */
    if (result == CUDA_SUCCESS)
        *compresses = false;
    return result;
}

static int add_chunk(struct cuda_device *device, size_t offset, size_t size)
{
    CUmemGenericAllocationHandle handle;
    const struct cuda_caller outer = cuda_enter(device);
    int error = cuda_check(create_chunk(device, size, &handle), "allocate device memory");
    cuda_leave(device, outer);
    if (error)
        return error;
    error = CUDA_CALL(device, "map device memory",
                      cuMemMap(device->frames + offset, size, 0, handle, 0));
    if (error)
        CUDA_TIDY(device, cuMemRelease(handle));
    else
        device->chunks[offset / GRANULE] = (struct cuda_chunk){handle, size};
    return error;
}

static int make_chunks(struct backend *backend, size_t offset, size_t size, size_t chunk_size)
{
    struct cuda_device *device = cuda_device_of(backend);
    const CUdeviceptr start = device->frames + offset;
    int error = 0;
    for (size_t done = 0; !error && done < size; done += chunk_size)
        error = add_chunk(device, offset + done, chunk_size);
    if (!error)
        error = grant_access(device, start, size);
    if (error)
        give_back(backend, offset, size);
    return error;
}

static size_t available(struct backend *backend)
{
    size_t free_bytes = 0;
    size_t total_bytes;
    CUDA_TIDY(cuda_device_of(backend), cuMemGetInfo(&free_bytes, &total_bytes));
    return free_bytes;
}

const struct chunks cuda_chunks = {open_chunks, close_chunks, make_chunks, give_back, available};

/* ---- The arena ---- */

static int map_frames(struct backend *backend, char *address, const uint32_t *frames, size_t count)
{
    const struct cuda_device *device = cuda_device_of(backend);
    const CUdeviceptr start = (CUdeviceptr)address;
    size_t mapped = 0;
    int error = 0;
    while (!error && mapped < count * GRANULE) {
        const struct cuda_chunk *chunk = &device->chunks[frames[mapped / GRANULE]];
        error = CUDA_CALL(device, "map frames",
                          cuMemMap(start + mapped, chunk->size, 0, chunk->handle, 0));
        mapped += error ? 0 : chunk->size;
    }
    if (!error)
        error = grant_access(device, start, mapped);
    for (size_t undone = 0, size; error && undone < mapped; undone += size) {
        size = device->chunks[frames[undone / GRANULE]].size;
        CUDA_TIDY(device, cuMemUnmap(start + undone, size));
    }
    return error;
}

static int unmap_frames(struct backend *backend, void *address, size_t count)
{
    return CUDA_CALL(cuda_device_of(backend), "unmap frames",
                     cuMemUnmap((CUdeviceptr)address, count * GRANULE));
}

static int map_host(struct backend *backend, void *address, size_t size)
{
    if (backend->features & FEATURE_HOST_CHUNKS) {
        const int error = cuda_register(cuda_device_of(backend), address, size);
        if (error != -ENOTSUP)
            return error;
        backend->features &= ~FEATURE_HOST_CHUNKS;
    }
    return error_set(ENOTSUP, "some of it must stay in host memory, which needs the feature "
                              "host-chunks; the driver lacks that, or FERRY_DISABLE names it");
}

static int unmap_host(struct backend *backend, void *address)
{
    return CUDA_CALL(cuda_device_of(backend), "unmap host memory", cuMemHostUnregister(address));
}

const struct mapper cuda_mapper = {
    .reserve = reserve,
    .unreserve = unreserve,
    .map_frames = map_frames,
    .unmap_frames = unmap_frames,
    .map_host = map_host,
    .unmap_host = unmap_host,
    .mark = cuda_mark_plain,
    .poll = cuda_poll_plain,
};
