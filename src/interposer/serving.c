#include "interposer/serving.h"

#include "api/private.h"
#include "base/size.h"
#include "interposer/map.h"
#include "interposer/memory.h"
#include "interposer/products.h"
#include "interposer/reservations.h"
#include "interposer/summary.h"
#include "interposer/timing.h"
#include "interposer/transfer.h"
#include "interposer/transfer_module.h"
#include "interposer/twins.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXTURE_ALIGNMENT 512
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
static struct map allocations;               /* from start to struct served */
static atomic_ullong latest_id = 1ULL << 62; /* far from the driver's own numbers */
static atomic_size_t served_bytes;
static const void *_Atomic latest_address;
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
bool serving_is_running(void)
{
    return ferry_configure("", NULL) == -EBUSY;
}

/* Ferry must be running: it rejects every ordinal but its own. */
int serving_find_device(void)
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
        device = serving_find_device();
        return 0;
    }
    const bool large_blocks = wants_large_blocks();
    if (error || (large_blocks && (error = ferry_configure("block_size", "2M")) && error != -EBUSY))
        return error;

    if (memory_takes_all())
        reservations_expect_some();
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
    SPARE_CAPTURES;
    CUdevice current;
    CUresult result = driver()->cuCtxGetDevice(&current);
    if (result || (result = report_ferry(start_runtime(current))) ||
        (result = report_ferry(ferry_stream_create(device, &hint_stream))) ||
        (result = driver()->cuDevicePrimaryCtxRetain(&context, device)))
        return result;
    ferry_device_info info;
    is_emulated =
        ferry_get_device_info(device, &info, sizeof info) == 0 && strcmp(info.backend, "cuda") != 0;
    transfer_module_prepare();
    timing_start();
    products_start();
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

bool serving_has_started(void)
{
    return is_started;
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
    CUdevice found;
    if (context_get_device(asked, &found))
        return false;
    if (found == device)
        context_here = asked;
    return found != device;
}

bool serving_context_is_elsewhere(CUcontext asked)
{
    return asked != context_here && ask_if_elsewhere(asked);
}

void serving_forget_contexts(void)
{
    context_here = NULL;
}

size_t serving_held(void)
{
    CUdevice current;
    ferry_device_info info;
    if (!serving_is_running() || driver()->cuCtxGetDevice(&current) ||
        ferry_get_device_info(current, &info, sizeof info))
        return 0;
    return strcmp(info.backend, "cuda") == 0 ? ferry_private_make_way(0) : 0;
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
            device = serving_find_device();
            context_here = NULL;
            direct_address = address;
            return;
        }
    }
}

void serving_note_graph_launch(void)
{
    if (!served_bytes)
        serving_note_arguments(&(const void *){latest_address}, sizeof(void *));
}

size_t serving_bytes_of(enum memory_kind kind)
{
    pthread_mutex_lock(&served_lock);
    const size_t bytes =
        kind == MEMORY_DEVICE ? device_kind_bytes : served_bytes - device_kind_bytes;
    pthread_mutex_unlock(&served_lock);
    return bytes;
}

/* Flags have cells of half the alignment, so every other cell is taken for good, as padding. */
static void *allocate_aligned(size_t size, enum memory_kind kind)
{
    const bool is_flag = kind == MEMORY_MANAGED && size <= LARGEST_FLAG;
    void *memory;
    do
        memory = ferry_aligned_alloc(is_flag ? LARGEST_FLAG : TEXTURE_ALIGNMENT, size);
    while ((uintptr_t)memory % TEXTURE_ALIGNMENT);
    return memory;
}

/* With served_lock, for a record that is leaving the map. It may be NULL. */
static void drop_record(struct served *record)
{
    if (record) {
        served_bytes -= record->size;
        device_kind_bytes -= record->kind == MEMORY_DEVICE ? record->size : 0;
    }
    free(record);
}

static bool add_record(struct served model)
{
    struct served *record = malloc(sizeof *record);
    pthread_mutex_lock(&served_lock);
    /* The program may have given an earlier one to ferry_free. */
    drop_record((struct served *)map_remove(&allocations, (void *)model.start));
    const bool is_added = record && map_put(&allocations, (void *)model.start, (uintptr_t)record);
    if (is_added) {
        *record = model;
        latest_address = (void *)model.start;
        served_bytes += model.size;
        device_kind_bytes += model.kind == MEMORY_DEVICE ? model.size : 0;
        summary_count_allocation(served_bytes);
    } else {
        free(record);
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the map holds it, as an integer */
    pthread_mutex_unlock(&served_lock);
    return is_added;
}

CUresult serving_allocate(CUdeviceptr *address, size_t size, enum memory_kind kind, CUcontext owner)
{
    void *memory = allocate_aligned(size, kind);
    if (!memory)
        return report_ferry(-errno);
    if (!add_record((struct served){.start = (CUdeviceptr)memory,
                                    .size = size,
                                    .kind = kind,
                                    .id = ++latest_id,
                                    .owner = owner,
                                    .syncs_memops = kind == MEMORY_MANAGED})) {
        (void)ferry_free(memory);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}

bool serving_count(const void *name, size_t size)
{
    return add_record(
        (struct served){.start = (uintptr_t)name, .size = size, .kind = MEMORY_DEVICE});
}

void serving_uncount(const void *name)
{
    pthread_mutex_lock(&served_lock);
    drop_record((struct served *)map_remove(&allocations, name));
    pthread_mutex_unlock(&served_lock);
}

CUresult serving_free(CUdeviceptr address)
{
    serving_uncount((void *)address);
    return report_ferry(ferry_free((void *)address));
}

bool serving_find(CUdeviceptr address, size_t size, struct served *served)
{
    ferry_range_info info;
    /* Asking about the whole range would walk its blocks. */
    if (!is_ferry_address(address) || ferry_query((void *)address, 1, &info, sizeof info) != 0)
        return false;
    const bool is_reserved = reservations_find(address).size;
    pthread_mutex_lock(&served_lock);
    const struct served *record = (struct served *)map_get(&allocations, info.allocation);
    *served = record ? *record
                     : (struct served){.start = (CUdeviceptr)info.allocation,
                                       .size = info.allocation_size,
                                       .kind = is_reserved ? MEMORY_DEVICE : MEMORY_MANAGED,
                                       .id = (uintptr_t)info.allocation,
                                       .is_direct = !is_reserved,
                                       .syncs_memops = true};
    pthread_mutex_unlock(&served_lock);
    const size_t offset = address - served->start;
    return offset < served->size && size <= served->size - offset;
}

void serving_set_syncs_memops(CUdeviceptr start, bool syncs)
{
    pthread_mutex_lock(&served_lock);
    struct served *record = (struct served *)map_get(&allocations, (void *)start);
    if (record) {
        record->syncs_memops = syncs;
        record->has_unawaited_memop &= !syncs;
    }
    pthread_mutex_unlock(&served_lock);
}

void serving_note_unawaited_memop(CUdeviceptr start)
{
    pthread_mutex_lock(&served_lock);
    struct served *record = (struct served *)map_get(&allocations, (void *)start);
    if (record)
        record->has_unawaited_memop = true;
    pthread_mutex_unlock(&served_lock);
}

/* ---- The allocations of one context ---- */

struct search {
    CUcontext owner, heir;
    unsigned long long last_id;
    size_t other_bytes;
};

static struct search search(bool (*visit)(uintptr_t, void *), struct search terms)
{
    pthread_mutex_lock(&served_lock);
    map_remove_if(&allocations, visit, &terms);
    pthread_mutex_unlock(&served_lock);
    return terms;
}

static bool free_if_owned(uintptr_t value, void *data)
{
    struct served *record = (struct served *)value;
    const struct search *terms = data;
    if (record->owner != terms->owner || record->id > terms->last_id)
        return false;
    (void)report_ferry(ferry_free((void *)record->start));
    drop_record(record);
    return true;
}

static bool pass_to_heir(uintptr_t value, void *data)
{
    struct served *record = (struct served *)value;
    struct search *terms = data;
    if (record->owner == terms->owner)
        record->owner = terms->heir;
    else
        terms->other_bytes += record->size;
    return false;
}

unsigned long long serving_last_id(void)
{
    return latest_id;
}

void serving_free_owned(CUcontext owner, unsigned long long last_id)
{
    search(free_if_owned, (struct search){.owner = owner, .last_id = last_id});
}

void serving_change_owner(CUcontext old, CUcontext heir)
{
    search(pass_to_heir, (struct search){.owner = old, .heir = heir});
}

size_t serving_bytes_not_owned_by(CUcontext owner)
{
    return search(pass_to_heir, (struct search){.owner = owner, .heir = owner}).other_bytes;
}

/* ---- Ending ---- */

void serving_lock(void)
{
    pthread_mutex_lock(&start_lock);
}

void serving_unlock(void)
{
    pthread_mutex_unlock(&start_lock);
}

void serving_stop(void)
{
    timing_stop();
    summary_add_runtime(serving_find_device());
    pthread_mutex_lock(&served_lock);
    served_bytes = 0;
    device_kind_bytes = 0;
    direct_address = latest_address = NULL;
    map_clear(&allocations, free);
    pthread_mutex_unlock(&served_lock);
    (void)report_ferry(ferry_shutdown());
    if (is_started) {
        products_stop();
        transfer_release();
        twins_unload_all();
        (void)driver()->cuDevicePrimaryCtxRelease_v2(device);
    }
    is_started = false;
}

__attribute__((destructor)) static void summarize_at_exit(void)
{
    if (!summary_is_wanted())
        return;
    if (serving_is_running())
        summary_add_runtime(serving_find_device());
    summary_print();
}
