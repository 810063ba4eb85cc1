#include "support/fixture.h"

#include "api/api.h"
#include "backend/emulated.h"
#include "heap/slab.h"
#include "pager/internal.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_SKIPPED 77

static bool emulated;
static size_t idle_descriptors;
static void *cuda_context;

static struct {
    bool started;
    void *foreign;
    void *allocations[64];
    size_t allocation_count;
    ferry_stream *streams[16];
    size_t stream_count;
} current;

/* ---- What the process holds ---- */

static size_t count_paths(const char *pattern, bool (*counts)(const char *path))
{
    glob_t paths;
    size_t count = 0;
    require(glob(pattern, 0, NULL, &paths) == 0);
    for (size_t index = 0; index < paths.gl_pathc; index++)
        count += counts(paths.gl_pathv[index]);
    globfree(&paths);
    return count;
}

/* The CUDA driver opens descriptors as it pleases, so beside it only the arena's are counted. */
static bool is_our_descriptor(const char *path)
{
    char target[256] = "";
    return readlink(path, target, sizeof target - 1) > 0 &&
           (emulated || strstr(target, "memfd:ferry"));
}

static size_t count_descriptors(void)
{
    return count_paths("/proc/self/fd/*", is_our_descriptor);
}

static bool names_our_thread(const char *path)
{
    char name[32] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const bool ours = fgets(name, sizeof name, file) && strstr(name, "ferry-") == name;
    (void)fclose(file);
    return ours;
}

/* ---- The backend ---- */

/* NULL if the driver has no such function, or is not loaded. */
static void *driver_function(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return driver ? dlsym(driver, name) : NULL;
}

/* Otherwise every shutdown destroys the context, and the next start takes far longer. */
static void keep_cuda_context(void)
{
    int (*retain)(void **context, int device);
    *(void **)&retain = driver_function("cuDevicePrimaryCtxRetain");
    require(retain && retain(&cuda_context, 0) == 0);
}

void fixture_choose_backend(void)
{
    /* Loading a kernel at its first launch would wait for one that is spinning at a gate. */
    setenv("CUDA_MODULE_LOADING", "EAGER", false);

    ferry_device_info info;
    require(ferry_configure("budget", "16M") == 0);
    const int error = ferry_get_device_info(0, &info, sizeof info);
    if (error == -ENODEV) {
        printf("skipped: %s\n", ferry_last_error());
        exit(EXIT_SKIPPED);
    }
    require(error == 0);
    setenv("FERRY_BACKEND", info.backend, true);
    emulated = strcmp(info.backend, "emulated") == 0;
    if (!emulated)
        keep_cuda_context();
    if (!is_real_gpu())
        use_small_arena();
    require(ferry_shutdown() == 0 && ferry_configure("budget", NULL) == 0);
    idle_descriptors = count_descriptors();
}

bool is_emulated(void)
{
    return emulated;
}

void skip_unless_emulated(void)
{
    if (!emulated)
        skip_because("only the emulated device can do this");
}

bool is_real_gpu(void)
{
    return !emulated && !driver_function("test_driver_name");
}

/* ---- Device memory ---- */

size_t device_memory_used(void)
{
    if (emulated)
        return emulated_device_bytes();
    int (*push)(void *context), (*pop)(void **context),
        (*get_info)(size_t * unused, size_t * total);
    *(void **)&push = driver_function("cuCtxPushCurrent_v2");
    *(void **)&pop = driver_function("cuCtxPopCurrent_v2");
    *(void **)&get_info = driver_function("cuMemGetInfo_v2");
    size_t unused = 0, total = 0;
    void *popped;
    require(push && pop && get_info);
    require(!push(cuda_context) && !get_info(&unused, &total) && !pop(&popped));
    return total - unused;
}

size_t device_memory_allowed(void)
{
    const struct runtime *runtime = the_runtime();
    const size_t blocks = runtime->arena.size / runtime->settings.block_size;
    const size_t words_for_each_block = 6 + runtime->stream_count;
    return round_up(runtime->budget.ceiling, GRANULE) + DECOY_GRANULES * GRANULE +
           blocks * words_for_each_block * sizeof(uint32_t) + 4 * KIB;
}

void assert_device_within_budget(void)
{
    if (!is_real_gpu())
        assert_in_range(device_memory_used(), 1, device_memory_allowed());
}

/* ---- A case's runtime ---- */

static void configure_size(const char *name, size_t size)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%zu", size);
    assert_ok(ferry_configure(name, text));
}

void start_as_configured(void)
{
    assert_ok(ferry_sync());
    current.started = true;
}

void start_runtime(size_t frames, size_t block_size)
{
    configure_size("budget", frames * block_size);
    configure_size("block_size", block_size);
    start_as_configured();
}

void start_on_demand(size_t frames)
{
    assert_ok(ferry_configure("early_upload", "off"));
    assert_ok(ferry_configure("prefetch", "none"));
    start_runtime(frames, BLOCK);
}

struct runtime *the_runtime(void)
{
    struct runtime *runtime;
    require(api_runtime(&runtime) == 0);
    return runtime;
}

void *foreign_memory(void)
{
    struct backend *backend = the_runtime()->backend;
    if (!current.foreign)
        assert_ok(backend->ops->allocate_mapped(backend, FOREIGN_BYTES, &current.foreign));
    return current.foreign;
}

void *managed(size_t size)
{
    void *ptr = ferry_malloc(size);
    require(ptr && current.allocation_count < LENGTH(current.allocations));
    current.allocations[current.allocation_count++] = ptr;
    return ptr;
}

ferry_stream *new_stream(void)
{
    require(current.stream_count < LENGTH(current.streams));
    assert_ok(ferry_stream_create(0, &current.streams[current.stream_count]));
    return current.streams[current.stream_count++];
}

ferry_stats stats(void)
{
    ferry_stats found;
    require(ferry_get_stats(0, &found, sizeof found) == 0);
    return found;
}

ferry_range_info query(const void *ptr, size_t size)
{
    ferry_range_info info;
    assert_ok(ferry_query(ptr, size, &info, sizeof info));
    return info;
}

/* ---- Checks ---- */

static const char *inspect(const char *(*check)(const struct runtime *runtime))
{
    struct runtime *runtime = the_runtime();
    pthread_mutex_lock(&runtime->heap_lock);
    runtime_lock(runtime);
    const char *problem = check(runtime);
    runtime_unlock(runtime);
    pthread_mutex_unlock(&runtime->heap_lock);
    return problem;
}

static const char *check_pager(const struct runtime *runtime)
{
    return pager_check(runtime->pager);
}

const char *broken_invariant(void)
{
    return inspect(check_pager);
}

static const char *check_holds(const struct runtime *runtime)
{
    const struct space *space = &runtime->space;
    for (ferry_block id = 0; id < space->end; id++)
        if (space->blocks[id].holds)
            return "a block is still held on the host";
    return NULL;
}

/* The heap may keep empty slabs. pager_check then accounts for every frame. */
static const char *check_all_returned(const struct runtime *runtime)
{
    for (ferry_block id = 0; id < runtime->space.end; id++) {
        const struct run *run = runtime->heap.owners[id];
        if (run ? !run->slab || run->slab->taken : space_is_allocated(&runtime->space, id))
            return "a block is still allocated";
    }
    if (pager_has_work(runtime->pager))
        return "a block is still queued";
    if (pager_is_uploading(runtime->pager))
        return "a frame is still counted as wanted";
    if (runtime->pager->frames.leaving)
        return "a frame is still counted as leaving";
    return runtime->stream_count == 1 ? NULL : "a stream still exists";
}

static void drain_caches(void)
{
    struct runtime *runtime = the_runtime();
    pthread_mutex_lock(&runtime->heap_lock);
    caches_drain(&runtime->heap.caches);
    pthread_mutex_unlock(&runtime->heap_lock);
}

static const char *release_and_check(void)
{
    const char *problem = ferry_sync() ? "a failure went unreported" : broken_invariant();
    problem = problem ? problem : inspect(check_holds);
    struct backend *backend = the_runtime()->backend;
    backend->ops->free_mapped(backend, current.foreign, FOREIGN_BYTES);
    while (current.allocation_count)
        if (ferry_free(current.allocations[--current.allocation_count]))
            return "an allocation cannot be freed";
    while (current.stream_count)
        if (ferry_stream_destroy(current.streams[--current.stream_count]))
            return "a stream cannot be destroyed";
    if (problem)
        return problem;

    drain_caches();
    /* A sync waits only a short while for moves, which a busy machine may outlast. */
    const uint64_t deadline = os_now() + 5 * SECOND;
    do {
        problem = ferry_sync() ? "freeing failed" : inspect(check_all_returned);
    } while (problem && os_now() < deadline);
    return problem ? problem : broken_invariant();
}

int fixture_teardown(void **state)
{
    const char *variable;
    const char *value;
    (void)state;
    emulated_stall_copies(false);
    emulated_fail_copies(0, 0);
    const char *problem = current.started ? release_and_check() : NULL;
    const int error = ferry_shutdown();
    memset(&current, 0, sizeof current);
    for (size_t index = 0; settings_describe(index, &variable, &value); index++)
        assert_ok(ferry_configure(variable, NULL));
    harness_feed_watchdog();

    if (problem)
        fail_msg("%s", problem);
    assert_ok(error);
    assert_int_equal(count_descriptors(), idle_descriptors);
    assert_int_equal(emulated_device_bytes(), 0);
    /* A thread stays listed for a moment after it has been joined. */
    wait_until(count_paths("/proc/self/task/*/comm", names_our_thread) == 0);
    return 0;
}
