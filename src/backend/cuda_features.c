/* What the driver says that it can do. Asking is quick; backend/probe.c tries each thing out. */
#include "backend/cuda_device.h"

#include "backend/probe.h"

#include <stdio.h>

/* The system may have no limit, and each GiB of the trial takes time. */
#define LONGEST_TRIAL (8 * GIB)
/* Only plain launches have much use for a larger pool. */
#define TRIAL_WITHOUT_MAPPINGS GIB

/* 0 if the driver does not know it. */
static int attribute(const struct cuda_device *device, CUdevice_attribute name)
{
    int value = 0;
    return cuda.cuDeviceGetAttribute(&value, name, device->device) == CUDA_SUCCESS ? value : 0;
}

static bool frames_are_whole_granules(const struct cuda_device *device, bool compressible)
{
    const CUmemAllocationProp properties = cuda_frame_properties(device, compressible);
    size_t granule = 0;
    const CUresult result =
        cuda.cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return result == CUDA_SUCCESS && granule && GRANULE % granule == 0;
}

static unsigned offered_features(const struct cuda_device *device)
{
    unsigned features = FEATURE_LARGE_PINNED | FEATURE_LARGE_RESERVATIONS;
    if (attribute(device, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) &&
        cuda.cuStreamBatchMemOp)
        features |= FEATURE_STREAM_MEMORY_OPS;
    if (attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
        cuda.has_virtual_memory && frames_are_whole_granules(device, false))
        features |= FEATURE_VIRTUAL_MEMORY | FEATURE_HOST_CHUNKS;
    if (cuda.cuMemcpyBatchAsync_v2)
        features |= FEATURE_BATCHED_COPIES;
    return features;
}

void cuda_find_features(struct cuda_device *device, const struct backend_options *options)
{
    struct backend *backend = &device->backend;
    backend->features = offered_features(device) & ~options->disabled;
    if (backend->features & FEATURE_VIRTUAL_MEMORY) {
        backend->chunks = &cuda_chunks;
        backend->mapper = &cuda_mapper;
    } else {
        backend->features &= ~FEATURE_HOST_CHUNKS;
    }
    backend->compresses = options->compress && backend->mapper &&
                          attribute(device, CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED) &&
                          frames_are_whole_granules(device, true);

    const size_t usual = backend->mapper ? LONGEST_TRIAL : TRIAL_WITHOUT_MAPPINGS;
    if (options->pin_limit || !(backend->features & FEATURE_LARGE_PINNED))
        backend->pin_limit =
            probe_pin_limit(backend, options->pin_limit ? options->pin_limit : usual);
    if (!(backend->features & FEATURE_LARGE_RESERVATIONS)) {
        backend->arena_limit = SMALL_ARENA_LIMIT;
        backend->default_arena = MIN(backend->default_arena, SMALL_ARENA_LIMIT);
    }
}

void cuda_write_details(struct backend *backend, char *text, size_t size)
{
    const struct cuda_device *device = cuda_device_of(backend);
    int version = 0;
    cuda.cuDriverGetVersion(&version);
    (void)snprintf(text, size, "sm_%d%d, %d multiprocessors, driver for CUDA %d.%d",
                   attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                   attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                   device->multiprocessors, version / 1000, version % 1000 / 10);
}
