#include "interposer/serving.h"

#include "base/size.h"
#include "interposer/arguments.h"
#include "interposer/map.h"
#include "interposer/summary.h"
#include "interposer/transfer.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MANAGED_ALIGNMENT 256
#define DEVICE_ALIGNMENT 512
#define LEAST_BUDGET_FOR_LARGE_BLOCKS (16 * MIB)
#define MAX_DEVICES 64

/* Written under start_lock. */
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_started;
static atomic_bool is_emulated;
static atomic_int device;
static CUcontext context;
static ferry_stream *hint_stream;

/* Written under served_lock. */
static pthread_mutex_t served_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map allocations; /* from start to 2 * id + kind */
static uintptr_t last_id;
static atomic_size_t served_bytes;
static size_t device_kind_bytes; /* those of them that pass for device memory */

/* The latest that was found to be on Ferry's device, which saves a launch three calls. */
static _Atomic(CUcontext) context_here;

static atomic_bool has_used_driver;
/* An address from ferry_malloc that a kernel was given. It stops being Ferry's at a shutdown. */
static const void *_Atomic direct_address;

/* ---- Starting ---- */

/* The thread that had them does not come along. Ferry then says whether the child can go on. */
static void free_locks_in_child(void)
{
    start_lock = served_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, free_locks_in_child);
}

static const char *setting(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

/* Only blocks of 2 MiB can be mapped in device memory for plain kernels. */
static bool wants_large_blocks(void)
{
    size_t budget = SIZE_MAX;
    const char *text = setting("FERRY_BUDGET");
    return !setting("FERRY_BLOCK_SIZE") && (!text || size_parse(text, &budget)) &&
           budget >= LEAST_BUDGET_FOR_LARGE_BLOCKS;
}

/* Nothing else asks this without starting Ferry. No setting has this name. */
static bool is_running(void)
{
    return ferry_configure("", NULL) == -EBUSY;
}

/* Ferry must be running: it rejects every ordinal but its own. */
static int find_running_device(void)
{
    ferry_device_info info;
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (ferry_get_device_info(ordinal, &info, sizeof info) == 0)
            return ordinal;
    return 0;
}

static int start_runtime(CUdevice current)
{
    char ordinal[16];
    (void)snprintf(ordinal, sizeof ordinal, "%d", current);
    int error = ferry_configure("device", ordinal);
    if (error == -EBUSY) {
        device = find_running_device();
        return 0;
    }
    const bool large_blocks = wants_large_blocks();
    if (error || (large_blocks && (error = ferry_configure("block_size", "2M")) && error != -EBUSY))
        return error;

    ferry_device_info info;
    device = current;
    error = ferry_get_device_info(current, &info, sizeof info);
    /* The program may have configured a budget too small for them, or left too little memory. */
    if ((error == -EINVAL || error == -ENOMEM) && large_blocks &&
        ferry_configure("block_size", NULL) == 0)
        error = ferry_get_device_info(current, &info, sizeof info);
    if (!error && strcmp(info.backend, "cuda") != 0 && !setting("FERRY_BACKEND"))
        report(CUDA_SUCCESS, "using the %s device, whose memory a GPU cannot reach", info.backend);
    return error;
}

static CUresult start(void)
{
    CUdevice current;
    CUresult result = driver()->cuCtxGetDevice(&current);
    if (result || (result = report_ferry(start_runtime(current))) ||
        (result = report_ferry(ferry_stream_create(device, &hint_stream))) ||
        (result = driver()->cuDevicePrimaryCtxRetain(&context, device)))
        return result;
    ferry_device_info info;
    is_emulated =
        ferry_get_device_info(device, &info, sizeof info) == 0 && strcmp(info.backend, "cuda") != 0;
    transfer_prepare();
    context_here = context;
    is_started = true;
    return CUDA_SUCCESS;
}

CUresult serving_start(void)
{
    if (is_started)
        return CUDA_SUCCESS;
    DEFER_CANCELLATION;
    pthread_mutex_lock(&start_lock);
    const CUresult result = is_started ? CUDA_SUCCESS : start();
    pthread_mutex_unlock(&start_lock);
    return result;
}

int serving_device(void)
{
    return device;
}

CUcontext serving_context(void)
{
    return context;
}

ferry_stream *serving_hint_stream(void)
{
    return hint_stream;
}

bool serving_is_elsewhere(void)
{
    CUdevice current;
    return (is_started || ferry_owns(direct_address)) &&
           driver()->cuCtxGetDevice(&current) == CUDA_SUCCESS && current != device;
}

__attribute__((noinline)) static bool ask_if_elsewhere(CUcontext asked)
{
    DEFER_CANCELLATION;
    CUdevice found;
    CUcontext popped;
    if (driver()->cuCtxPushCurrent_v2(asked))
        return false;
    const bool is_known = driver()->cuCtxGetDevice(&found) == CUDA_SUCCESS;
    (void)driver()->cuCtxPopCurrent_v2(&popped);
    if (is_known && found == device)
        context_here = asked;
    return is_known && found != device;
}

bool serving_context_is_elsewhere(CUcontext asked)
{
    return asked != context_here && ask_if_elsewhere(asked);
}

size_t serving_budget(void)
{
    CUdevice current;
    ferry_device_info info;
    if (!is_running() || driver()->cuCtxGetDevice(&current) ||
        ferry_get_device_info(current, &info, sizeof info))
        return 0;
    return strcmp(info.backend, "cuda") == 0 ? info.budget : 0;
}

bool serving_is_emulated(void)
{
    return is_emulated;
}

/* ---- Allocations ---- */

bool serving_has_memory(void)
{
    return served_bytes != 0 || ferry_owns(direct_address);
}

void serving_note_driver_use(void)
{
    has_used_driver = true;
}

bool serving_may_have_direct_memory(void)
{
    return has_used_driver && !serving_has_memory();
}

void serving_note_arguments(const void *bytes, size_t size)
{
    const void *address;
    if (!serving_may_have_direct_memory())
        return;
    for (size_t at = 0; at + sizeof address <= size; at += sizeof address) {
        memcpy(&address, (const char *)bytes + at, sizeof address);
        if (ferry_owns(address)) {
            device = find_running_device();
            context_here = NULL;
            direct_address = address;
            return;
        }
    }
}

size_t serving_bytes_of(enum memory_kind kind)
{
    pthread_mutex_lock(&served_lock);
    const size_t bytes =
        kind == MEMORY_DEVICE ? device_kind_bytes : served_bytes - device_kind_bytes;
    pthread_mutex_unlock(&served_lock);
    return bytes;
}

CUresult serving_allocate(CUdeviceptr *address, size_t size, enum memory_kind kind)
{
    void *memory =
        ferry_aligned_alloc(kind == MEMORY_DEVICE ? DEVICE_ALIGNMENT : MANAGED_ALIGNMENT, size);
    if (!memory)
        return report_ferry(-errno);
    struct served served = {.size = size};
    (void)serving_find((CUdeviceptr)memory, 1, &served);

    pthread_mutex_lock(&served_lock);
    const bool is_listed = map_put(&allocations, memory, 2 * ++last_id + kind);
    if (is_listed) {
        served_bytes += served.size;
        device_kind_bytes += kind == MEMORY_DEVICE ? served.size : 0;
        summary_count_allocation(served_bytes);
    }
    pthread_mutex_unlock(&served_lock);
    if (!is_listed) {
        (void)ferry_free(memory);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}

CUresult serving_free(CUdeviceptr address)
{
    struct served served;
    if (serving_find(address, 1, &served)) {
        pthread_mutex_lock(&served_lock);
        if (map_remove(&allocations, (void *)address)) {
            served_bytes -= served.size;
            device_kind_bytes -= served.kind == MEMORY_DEVICE ? served.size : 0;
        }
        pthread_mutex_unlock(&served_lock);
    }
    return report_ferry(ferry_free((void *)address));
}

bool serving_find(CUdeviceptr address, size_t size, struct served *served)
{
    ferry_range_info info;
    /* Asking about the whole range would walk its blocks. */
    if (!is_ferry_address(address) || ferry_query((void *)address, 1, &info, sizeof info) != 0 ||
        size > (CUdeviceptr)info.allocation + info.allocation_size - address)
        return false;
    pthread_mutex_lock(&served_lock);
    const uintptr_t tag = map_get(&allocations, info.allocation);
    pthread_mutex_unlock(&served_lock);
    *served = (struct served){.start = (CUdeviceptr)info.allocation,
                              .size = info.allocation_size,
                              .kind = tag % 2,
                              /* Far from the driver's own numbers. */
                              .id = tag ? (1ULL << 62) + tag / 2 : (uintptr_t)info.allocation};
    return true;
}

/* ---- Ending ---- */

static void stop(void)
{
    summary_add_runtime(find_running_device());
    pthread_mutex_lock(&served_lock);
    served_bytes = 0;
    device_kind_bytes = 0;
    direct_address = NULL;
    map_clear(&allocations, NULL);
    pthread_mutex_unlock(&served_lock);
    (void)report_ferry(ferry_shutdown());
    if (is_started) {
        transfer_release();
        (void)driver()->cuDevicePrimaryCtxRelease_v2(device);
    }
    is_started = false;
}

/* A reset frees all of the device's memory, so it ends Ferry's too. */
static CUresult reset(CUresult (*real)(CUdevice), CUdevice handle)
{
    DEFER_CANCELLATION;
    pthread_mutex_lock(&start_lock);
    if (is_running() && handle == find_running_device())
        stop();
    arguments_suspend_cache();
    const CUresult result = real(handle);
    arguments_resume_cache();
    pthread_mutex_unlock(&start_lock);
    return result;
}

CUresult cuDevicePrimaryCtxReset(CUdevice handle)
{
    return reset(driver()->cuDevicePrimaryCtxReset, handle);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice handle)
{
    return reset(driver()->cuDevicePrimaryCtxReset_v2, handle);
}

/* Ferry must see the context's work end while its events still exist. */
static CUresult destroy(CUresult (*real)(CUcontext), CUcontext doomed)
{
    DEFER_CANCELLATION;
    context_here = NULL;
    if (is_running())
        (void)report_ferry(ferry_sync());
    arguments_suspend_cache();
    const CUresult result = real(doomed);
    arguments_resume_cache();
    return result;
}

CUresult cuCtxDestroy(CUcontext doomed)
{
    return destroy(driver()->cuCtxDestroy, doomed);
}

CUresult cuCtxDestroy_v2(CUcontext doomed)
{
    return destroy(driver()->cuCtxDestroy_v2, doomed);
}

__attribute__((destructor)) static void summarize_at_exit(void)
{
    if (!summary_is_wanted())
        return;
    if (is_running())
        summary_add_runtime(find_running_device());
    summary_print();
}
