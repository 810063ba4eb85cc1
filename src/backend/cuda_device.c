/* The CUDA backend's context and memory. It shares the primary context with the program. */
#include "backend/cuda_device.h"

#include "backend/builtin_image.h"
#include "base/error.h"
#include "base/host_memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_CLEAR_BY_COPY (64 * MIB)

void cuda_exchange_capture_mode(CUstreamCaptureMode *mode)
{
    if (cuda.cuThreadExchangeStreamCaptureMode)
        cuda.cuThreadExchangeStreamCaptureMode(mode);
}

struct cuda_caller cuda_enter(const struct cuda_device *device)
{
    struct cuda_caller previous = {.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    backend_assert_unlocked();
    cuda.cuCtxGetCurrent(&previous.context);
    if (previous.context != device->context)
        cuda.cuCtxSetCurrent(device->context);
    cuda_exchange_capture_mode(&previous.capture_mode);
    return previous;
}

void cuda_leave(const struct cuda_device *device, struct cuda_caller previous)
{
    if (previous.capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        cuda_exchange_capture_mode(&previous.capture_mode);
    if (previous.context && previous.context != device->context)
        cuda.cuCtxSetCurrent(previous.context);
}

/* ---- Memory ---- */

static void free_device(struct backend *backend, void *memory, size_t size)
{
    (void)size;
    if (memory)
        CUDA_TIDY(cuda_device_of(backend), cuMemFree((CUdeviceptr)memory));
}

/* A memset waits for any kernel that fills the GPU, so it is kept for the budget, at start-up. */
static int clear(const struct cuda_device *device, CUdeviceptr address, size_t size)
{
    static const char doing[] = "clear device memory";
    void *zeros = size <= LARGEST_CLEAR_BY_COPY ? os_reserve(size) : NULL;
    int error =
        zeros ? CUDA_CALL(device, doing,
                          cuMemcpyAsync(address, (CUdeviceptr)zeros, size, device->setup_stream))
              : CUDA_CALL(device, doing, cuMemsetD8Async(address, 0, size, device->setup_stream));
    if (!error)
        error = CUDA_CALL(device, doing, cuStreamSynchronize(device->setup_stream));
    os_unreserve(zeros, size);
    return error;
}

static int allocate_device(struct backend *backend, size_t size, void **memory)
{
    const struct cuda_device *device = cuda_device_of(backend);
    CUdeviceptr address;
    int error = CUDA_CALL(device, "allocate device memory", cuMemAlloc(&address, size));
    if (error)
        return error;
    error = clear(device, address, size);
    if (error)
        free_device(backend, (void *)address, size);
    else
        *memory = (void *)address;
    return error;
}

static int allocate_mapped(struct backend *backend, size_t size, void **memory)
{
    const int error = CUDA_CALL(cuda_device_of(backend), "allocate pinned memory",
                                cuMemHostAlloc(memory, size, CU_MEMHOSTALLOC_DEVICEMAP));
    if (!error)
        memset(*memory, 0, size);
    return error;
}

static void free_mapped(struct backend *backend, void *memory, size_t size)
{
    (void)size;
    if (memory)
        CUDA_TIDY(cuda_device_of(backend), cuMemFreeHost(memory));
}

int cuda_register(struct cuda_device *device, void *memory, size_t size)
{
    int error =
        CUDA_CALL(device, "pin host memory",
                  cuMemHostRegister(memory, size,
                                    CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE));
    if (error) {
        device->backend.has_refused_pinning = true;
        return error;
    }
    CUdeviceptr address = 0;
    error = CUDA_CALL(device, "map host memory", cuMemHostGetDevicePointer(&address, memory, 0));
    if (!error && address != (CUdeviceptr)memory)
        error = error_set(ENOTSUP, "this GPU cannot use pinned memory at its host address");
    if (error)
        CUDA_TIDY(device, cuMemHostUnregister(memory));
    return error;
}

static int pin(struct backend *backend, void *memory, size_t size)
{
    return cuda_register(cuda_device_of(backend), memory, size);
}

static void unpin(struct backend *backend, void *memory)
{
    CUDA_TIDY(cuda_device_of(backend), cuMemHostUnregister(memory));
}

static bool is_device_memory(struct backend *backend, const void *ptr)
{
    unsigned type = 0;
    const struct cuda_caller previous = cuda_enter(cuda_device_of(backend));
    /* The call for one attribute fails on ordinary memory, which compute-sanitizer reports. */
    cuda.cuPointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_MEMORY_TYPE},
                                &(void *){&type}, (CUdeviceptr)ptr);
    cuda_leave(cuda_device_of(backend), previous);
    return type == CU_MEMORYTYPE_DEVICE;
}

/* ---- Opening ---- */

/* Machine code runs on every driver of its toolkit's major version, but PTX needs the minor too. */
static int explain_loading(int error)
{
    int version = 0;
    if (!error || cuda.cuDriverGetVersion(&version) || version >= CUDA_VERSION)
        return error;
    return error_set(-error,
                     "%s; Ferry was built with CUDA %d.%d and the driver is for CUDA %d.%d, so "
                     "build it with CUDA %d, and name this GPU in -Dgpu_arch",
                     ferry_last_error(), CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10,
                     version / 1000, version % 1000 / 10, version / 1000);
}

/* All at once, because loading a kernel later would wait for the program's running ones. */
static int load_builtins(struct cuda_device *device)
{
    static const char doing[] = "load Ferry's kernels";
    int error =
        explain_loading(CUDA_CALL(device, doing, cuModuleLoadData(&device->module, builtin_image)));
    for (size_t index = 0; !error && index < 2 * BUILTIN_KERNELS; index++) {
        char name[64];
        (void)snprintf(name, sizeof name, "%s_cuda%s", builtin_kernels[index / 2]->name,
                       index % 2 ? "_with_extras" : "");
        struct loaded_kernel *loaded = &device->builtins[index / 2][index % 2];
        error =
            CUDA_CALL(device, doing, cuModuleGetFunction(&loaded->function, device->module, name));
        if (!error)
            error = CUDA_CALL(device, doing,
                              cuOccupancyMaxActiveBlocksPerMultiprocessor(
                                  &loaded->groups_per_multiprocessor, loaded->function,
                                  FERRY_THREADS_PER_GROUP, 0));
    }
    return error;
}

static int describe(struct cuda_device *device, const struct backend_options *options)
{
    static const char doing[] = "describe the GPU";
    struct backend *backend = &device->backend;
    int error = CUDA_CALL(device, doing, cuMemGetInfo(&backend->free_bytes, &backend->total_bytes));
    if (!error)
        error = CUDA_CALL(
            device, doing,
            cuDeviceGetName(backend->device_name, sizeof backend->device_name, device->device));
    if (!error)
        error = CUDA_CALL(device, doing,
                          cuDeviceGetAttribute(&device->multiprocessors,
                                               CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                               device->device));

    backend->ops = &backend_cuda;
    backend->default_budget = backend->free_bytes / 4 * 3;
    backend->default_arena = host_memory_usable();
    backend->patience_ns = 50 * MILLISECOND;
    backend->tick_shift = 13;
    backend->needs_polling = true;

    const struct cuda_caller previous = cuda_enter(device);
    cuda_find_features(device, options);
    cuda_leave(device, previous);
    return error;
}

/* As nvidia-smi writes it. Ordinals differ by process, and only _v2 tells MIG parts apart. */
static int identify(struct backend *backend, char *name, size_t size)
{
    const struct cuda_device *device = cuda_device_of(backend);
    CUuuid uuid = {0};
    const int error =
        CUDA_CALL(device, "identify the GPU", cuDeviceGetUuid_v2(&uuid, device->device));
    size_t length = (size_t)snprintf(name, size, "GPU");
    for (size_t index = 0; index < sizeof uuid.bytes && length < size; index++) {
        const bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        length += (size_t)snprintf(name + length, size - length, "%s%02x", starts_group ? "-" : "",
                                   (uint8_t)uuid.bytes[index]);
    }
    return error;
}

static void adopt_thread(struct backend *backend)
{
    cuda_enter(cuda_device_of(backend));
}

static void close_device(struct backend *backend)
{
    struct cuda_device *device = cuda_device_of(backend);
    const struct cuda_caller previous = cuda_enter(device);
    cuda_destroy_plain_marks(device);
    if (device->module)
        cuda.cuModuleUnload(device->module);
    if (device->setup_stream)
        cuda.cuStreamDestroy(device->setup_stream);
    cuda_leave(device, previous);
    cuda.cuDevicePrimaryCtxRelease(device->device);
    free(device);
}

static int open_device(struct backend **backend, const struct backend_options *options)
{
    const int ordinal = options->ordinal;
    CUdevice handle;
    if (cuda_driver_load())
        return -ENODEV;
    /* With a GPU present, a wrong ordinal is a mistake and no reason to emulate one. */
    if (cuda_check(cuda.cuDeviceGet(&handle, ordinal), "find the GPU"))
        return error_set(ordinal ? EINVAL : ENODEV, "unknown device %d: %s", ordinal,
                         ferry_last_error());
    struct cuda_device *device = calloc(1, sizeof *device);
    if (!device)
        return error_no_memory();
    device->ordinal = ordinal;
    device->device = handle;
    pthread_mutex_init(&device->marks_lock, NULL);
    int error = cuda_check(cuda.cuDevicePrimaryCtxRetain(&device->context, handle), "open the GPU");
    if (error) {
        free(device);
        return error;
    }

    error = describe(device, options);
    if (!error)
        error = CUDA_CALL(device, "create a stream",
                          cuStreamCreate(&device->setup_stream, CU_STREAM_NON_BLOCKING));
    if (!error)
        error = load_builtins(device);
    if (error)
        close_device(&device->backend);
    else
        *backend = &device->backend;
    return error;
}

const struct backend_ops backend_cuda = {
    .name = "cuda",
    .open = open_device,
    .close = close_device,
    .write_details = cuda_write_details,
    .identify = identify,
    .adopt_thread = adopt_thread,
    .allocate_device = allocate_device,
    .free_device = free_device,
    .allocate_mapped = allocate_mapped,
    .free_mapped = free_mapped,
    .pin = pin,
    .unpin = unpin,
    .is_device_memory = is_device_memory,
    .create_queue = cuda_create_queue,
    .destroy_queue = cuda_destroy_queue,
    .native_queue = cuda_native_queue,
    .borrow = cuda_borrow,
    .copy = cuda_copy,
    .launch = cuda_launch,
    .mark = cuda_mark,
    .poll = cuda_poll,
    .wait = cuda_wait,
    .is_drained = cuda_is_drained,
};
