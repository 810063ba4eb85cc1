/* The device's view of the arena, through CUDA's virtual memory API. */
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

static int reserve(struct backend *backend, size_t size, size_t alignment, void **address)
{
    return CUDA_CALL(cuda_device_of(backend), "reserve addresses",
                     cuMemAddressReserve((CUdeviceptr *)address, size, alignment, 0, 0));
}

static void unreserve(struct backend *backend, void *address, size_t size)
{
    CUDA_TIDY(cuda_device_of(backend), cuMemAddressFree((CUdeviceptr)address, size));
}

static int unmap_frame(struct backend *backend, void *address)
{
    return CUDA_CALL(cuda_device_of(backend), "unmap a frame",
                     cuMemUnmap((CUdeviceptr)address, MAPPABLE_FRAME));
}

static void free_frames(struct backend *backend, void *frames, size_t size)
{
    struct cuda_device *device = cuda_device_of(backend);
    for (size_t index = 0; index < device->chunk_count; index++) {
        CUDA_TIDY(device, cuMemUnmap((CUdeviceptr)frames + index * MAPPABLE_FRAME, MAPPABLE_FRAME));
        CUDA_TIDY(device, cuMemRelease(device->chunks[index]));
    }
    if (frames)
        unreserve(backend, frames, round_up(size, MAPPABLE_FRAME));
    free(device->chunks);
    device->chunks = NULL;
    device->chunk_count = 0;
}

/* Compressible memory is scarcer than the rest. The driver may refuse it, or quietly not give it.
 */
static CUresult create_chunk(struct cuda_device *device, CUmemGenericAllocationHandle *chunk)
{
    bool *compresses = &device->backend.compresses;
    CUmemAllocationProp properties = cuda_frame_properties(device, true);
    if (*compresses && cuda.cuMemCreate(chunk, MAPPABLE_FRAME, &properties, 0) == CUDA_SUCCESS) {
        *compresses =
            cuda.cuMemGetAllocationPropertiesFromHandle(&properties, *chunk) == CUDA_SUCCESS &&
            properties.allocFlags.compressionType == CU_MEM_ALLOCATION_COMP_GENERIC;
        return CUDA_SUCCESS;
    }
    properties = cuda_frame_properties(device, false);
    const CUresult result = cuda.cuMemCreate(chunk, MAPPABLE_FRAME, &properties, 0);
    /* If this fails too, memory is short, and a smaller pool may yet be compressible. */
    if (result == CUDA_SUCCESS)
        *compresses = false;
    return result;
}

static int add_chunk(struct cuda_device *device, CUdeviceptr frames)
{
    CUmemGenericAllocationHandle *chunk = &device->chunks[device->chunk_count];
    const struct cuda_caller outer = cuda_enter(device);
    int error = cuda_check(create_chunk(device, chunk), "allocate device memory");
    cuda_leave(device, outer);
    if (error)
        return error;
    error = CUDA_CALL(
        device, "map device memory",
        cuMemMap(frames + device->chunk_count * MAPPABLE_FRAME, MAPPABLE_FRAME, 0, *chunk, 0));
    if (error)
        CUDA_TIDY(device, cuMemRelease(*chunk));
    else
        device->chunk_count++;
    return error;
}

/* One chunk for each frame, because part of a chunk cannot be mapped. */
static int allocate_frames(struct backend *backend, size_t size, void **memory)
{
    struct cuda_device *device = cuda_device_of(backend);
    void *frames = NULL;
    size = round_up(size, MAPPABLE_FRAME);
    device->chunks = calloc(size / MAPPABLE_FRAME, sizeof *device->chunks);
    if (!device->chunks)
        return error_no_memory();

    int error = reserve(backend, size, MAPPABLE_FRAME, &frames);
    while (!error && device->chunk_count < size / MAPPABLE_FRAME)
        error = add_chunk(device, (CUdeviceptr)frames);
    if (!error)
        error = grant_access(device, (CUdeviceptr)frames, size);
    if (!error)
        error = cuda_clear(device, (CUdeviceptr)frames, size);
    if (error)
        free_frames(backend, frames, size);
    else
        *memory = frames;
    return error;
}

/* All or none. */
static int map_frames(struct backend *backend, char *address, const uint32_t *frames, size_t count)
{
    const struct cuda_device *device = cuda_device_of(backend);
    const CUdeviceptr start = (CUdeviceptr)address;
    size_t mapped = 0;
    int error = 0;
    while (!error && mapped < count) {
        error = CUDA_CALL(device, "map a frame",
                          cuMemMap(start + mapped * MAPPABLE_FRAME, MAPPABLE_FRAME, 0,
                                   device->chunks[frames[mapped]], 0));
        mapped += !error;
    }
    if (!error)
        error = grant_access(device, start, count * MAPPABLE_FRAME);
    while (error && mapped--)
        CUDA_TIDY(device, cuMemUnmap(start + mapped * MAPPABLE_FRAME, MAPPABLE_FRAME));
    return error;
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
    .allocate_frames = allocate_frames,
    .free_frames = free_frames,
    .map_frames = map_frames,
    .unmap_frame = unmap_frame,
    .map_host = map_host,
    .unmap_host = unmap_host,
    .mark = cuda_mark_plain,
    .poll = cuda_poll_plain,
};
