/* Each optional feature of the driver's: present, switched off, missing, and offered but refused.
 */
#include "api/api.h"
#include "backend/probe.h"
#include "driver/test_driver.h"
#include "limits/scenario.h"
#include "limits/stand_in.h"

#include <ferry/plain.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BATCHED_COPY "cuMemcpyBatchAsync_v2"
#define MEMORY_OPERATION "cuStreamBatchMemOp_v2"
#define DRIVER_FEATURES                                                                            \
    (FEATURE_VIRTUAL_MEMORY | FEATURE_HOST_CHUNKS | FEATURE_BATCHED_COPIES |                       \
     FEATURE_STREAM_MEMORY_OPS | FEATURE_LARGE_PINNED | FEATURE_LARGE_RESERVATIONS)

/* Twice, which shows whether a refused call is made again. */
static void require_probe_lacks(unsigned features)
{
    struct settings settings;
    struct backend *backend;
    size_t pinned;
    require(settings_read(&settings) == 0);
    const uint64_t objects = stand_in_objects();
    require(!backend_cuda.open(&backend, &(struct backend_options){.disabled = settings.disabled}));
    require(!probe_features(backend, &pinned) && !probe_features(backend, &pinned));
    require(backend->features == (DRIVER_FEATURES & ~features));
    backend_cuda.close(backend);
    require(stand_in_objects() == objects);
}

static void by_default_every_feature_is_used(void)
{
    require_probe_lacks(0);
    require(test_driver_calls(BATCHED_COPY) == 2 && test_driver_calls(MEMORY_OPERATION) == 2);
    require_tour(2 * MIB, NULL);
    require(test_driver_count().kernel_device_bytes > 0);
    require(start()->backend->pin_limit == 0);
}

static void with_all_off_checked_kernels_work_and_plain_launches_are_refused(void)
{
    require_probe_lacks(DRIVER_FEATURES);
    require_tour(64 * KIB, "virtual memory");
    require_tour(2 * MIB, "virtual memory");
    require(!test_driver_calls(BATCHED_COPY) && !test_driver_calls(MEMORY_OPERATION));
    require(!test_driver_calls("cuMemAddressReserve") && !test_driver_calls("cuMemCreate"));
}

/* ---- Copies ---- */

static void copy_without(enum feature feature, const char *symbol)
{
    require_probe_lacks(feature);
    require(test_driver_calls(symbol) == (getenv(TEST_DRIVER_REFUSES) != NULL));
    require_tour(64 * KIB, NULL);
}

static void without_batched_copies(void)
{
    copy_without(FEATURE_BATCHED_COPIES, BATCHED_COPY);
}

static void without_memory_operations(void)
{
    copy_without(FEATURE_STREAM_MEMORY_OPS, MEMORY_OPERATION);
}

/* ---- Mappings ---- */

static void without_virtual_memory(void)
{
    require_probe_lacks(FEATURE_VIRTUAL_MEMORY | FEATURE_HOST_CHUNKS);
    require_tour(2 * MIB, "virtual memory");
}

static void without_mapped_frames(void)
{
    require_probe_lacks(FEATURE_VIRTUAL_MEMORY);
    require_tour(2 * MIB, NULL);
    require(test_driver_count().kernel_device_bytes == 0);
}

static void without_host_chunks(void)
{
    require_probe_lacks(FEATURE_HOST_CHUNKS);
    require_tour(2 * MIB, "host-chunks");

    /* What fits on the device needs none. */
    require(ferry_configure("block_size", "2M") == 0);
    const struct stamp_job job = {ferry_calloc(1, 4 * MIB), MIB / 2, 2, 7};
    require(job.words && ferry_plain_begin(&job, sizeof job, 0) == 0);
    require(stand_in_stamp(job) == 0 && ferry_plain_end(NULL) == 0 && ferry_sync() == 0);
    require(job.words[0] == 7 && job.words[job.stride] == 8);
}

/* Python's GPU views rely on it. One block is used over the link, where it must be writable. */
static void a_plain_kernels_write_to_a_read_only_file_is_private(void)
{
    require(!ferry_configure("budget", "16M") && !ferry_configure("block_size", "2M"));
    const int file = memfd_create("data", MFD_CLOEXEC);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    void *data;
    size_t size;
    require(!ftruncate(file, 18 * MIB) &&
            !ferry_map_file(path, FERRY_FILE_READ_ONLY, &data, &size));
    const struct stamp_job job = {data, MIB / 2, 9, 7};
    require(ferry_plain_begin(&job, sizeof job, 0) == 0);
    require(stand_in_stamp(job) == 0 && ferry_plain_end(NULL) == 0 && ferry_sync() == 0);
    for (uint32_t index = 0; index < job.count; index++)
        require(job.words[index * job.stride] == job.seed + index);
    require(!ferry_shutdown() && lseek(file, 0, SEEK_DATA) < 0 && errno == ENXIO);
}

/* ---- Pinning ---- */

#define PINNING_LIMIT TEST_DRIVER_MOST_PINNED "=60"
#define UNPINNABLE (80 * MIB)

static void require_holds_end_at(size_t size, const char *cause)
{
    char *bytes = ferry_malloc(size + 2 * MIB);
    require(ferry_host_acquire(bytes, size + 1, FERRY_READ) == -ENOMEM);
    require(strstr(ferry_last_error(), cause) && !ferry_free(bytes));
}

static void the_setting_is_named_as_a_cause(void)
{
    require(!ferry_configure("budget", "16M") && !ferry_configure("block_size", "2M"));
    require_holds_end_at(160 * MIB, "(FERRY_PIN_LIMIT)");
}

/* The pool, and the five eighths of it that a plain launch pins again, leave 64 MiB of the limit.
 */
static void use_all_that_can_be_pinned(void)
{
    require_probe_lacks(FEATURE_LARGE_PINNED);
    require(!ferry_configure("budget", "16M") && !ferry_configure("block_size", "2M"));
    const char *limit = getenv(TEST_DRIVER_MOST_PINNED);
    require(limit);
    const size_t pool = (strtoul(limit, NULL, 10) - 64) * MIB / 13 * 8;
    require(start()->space.tier.slots * 2 * MIB == pool);

    const size_t size = 16 * MIB + pool / 8 * 5;
    const struct stamp_job job = {ferry_malloc(size), MIB / 2, (uint32_t)(size / (2 * MIB)), 7};
    require(job.words && ferry_plain_begin(&job, sizeof job, 0) == 0);
    require(stand_in_stamp(job) == 0 && ferry_plain_end(NULL) == 0 && ferry_sync() == 0);

    /* With more, the pool grows to its full size, and plain launches are refused. */
    char *more = ferry_malloc(pool);
    require(more && ferry_plain_begin(&job, sizeof job, 0) == -ENOMEM);
    require(strstr(ferry_last_error(), "of host memory (this system limits pinned memory)"));
    for (uint32_t index = 0; index < job.count; index++)
        require(job.words[index * job.stride] == job.seed + index);
    require_holds_end_at(pool / 8 * 5, "(this system limits pinned memory)");

    require(!ferry_free(more) && !ferry_sync() && !ferry_plain_begin(&job, sizeof job, 0));
    require(stand_in_stamp(job) == 0 && ferry_plain_end(NULL) == 0 && ferry_sync() == 0);
}

static void a_start_makes_no_trial(void)
{
    start();
    require(!test_driver_calls("cuMemHostRegister_v2"));
}

static bool holds_only(const char *bytes, size_t size, char value)
{
    return *bytes == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Even where less can be pinned than the pool would like. */
static void the_setting_cures_a_failure_to_pin(void)
{
    require(!ferry_configure("budget", "16M") && !ferry_configure("block_size", "2M"));
    char *large = ferry_malloc(UNPINNABLE);
    require(large);
    memset(large, 2, UNPINNABLE);
    require(!ferry_memset(large + MIB, 3, UNPINNABLE - MIB, NULL) && !ferry_sync());
    require(holds_only(large, MIB, 2) && holds_only(large + MIB, UNPINNABLE - MIB, 3));
}

static void a_failure_to_tidy_up_does_not_hide_the_first(void)
{
    require(ferry_sync() == -ENOMEM && strstr(ferry_last_error(), "allocate pinned memory"));
}

/* ---- Compression ---- */

static void require_compressible(const char *block_size, size_t bytes, bool all)
{
    require(!ferry_configure("budget", "17M") && !ferry_configure("block_size", block_size));
    const struct runtime *runtime = start();
    void *data = ferry_malloc(18 * MIB);
    require(!ferry_prefetch(data, 18 * MIB, 0, NULL) && !ferry_sync());
    require(runtime->backend->compresses == all);
    require(test_driver_count().compressible_bytes == bytes);
    require(ferry_shutdown() == 0 && test_driver_count().compressible_bytes == 0);
}

/* The decoy takes 2 MiB of it. */
static void frames_of_any_size_can_be_compressible(void)
{
    require_compressible("2M", 18 * MIB, true);
    require_compressible("64K", 20 * MIB, true);
    require_tour(64 * KIB, NULL);
    require_tour(2 * MIB, NULL);
}

static void compressible_memory_may_run_out(void)
{
    require_compressible("2M", 4 * MIB, false);
    require_tour(2 * MIB, NULL);
}

static void with_ordinary_frames(void)
{
    require_compressible("2M", 0, false);
    require_tour(64 * KIB, NULL);
}

#define OFF(feature, function)                                                                     \
    .name = #function "_by_setting", .run = function, .settings = {"FERRY_DISABLE=" feature}
#define REFUSED(symbol, function)                                                                  \
    .name = #function "_as_" symbol "_is_refused", .run = function,                                \
    .settings = {TEST_DRIVER_REFUSES "=" symbol}

int main(int argc, char **argv)
{
    static const char only_host[] = "plain launches will use only host memory";
    static const struct scenario scenarios[] = {
        {SCENARIO(by_default_every_feature_is_used)},
        {SCENARIO(with_all_off_checked_kernels_work_and_plain_launches_are_refused),
         .settings = {"FERRY_DISABLE=all"}},
        {OFF("batched-copies", without_batched_copies)},
        {REFUSED(BATCHED_COPY, without_batched_copies)},
        {OFF("stream-memory-ops", without_memory_operations)},
        {REFUSED(MEMORY_OPERATION, without_memory_operations)},
        {OFF("virtual-memory", without_virtual_memory)},
        {SCENARIO(without_virtual_memory), .settings = {TEST_DRIVER_NO_VIRTUAL_MEMORY "=1"}},
        {REFUSED("cuMemGetAllocationGranularity", without_virtual_memory)},
        {REFUSED("cuMemAddressReserve", without_virtual_memory)},
        {REFUSED("cuMemCreate", without_mapped_frames), .notice = only_host},
        {REFUSED("cuMemMap", without_mapped_frames), .notice = only_host},
        {REFUSED("cuMemSetAccess", without_mapped_frames), .notice = only_host},
        {OFF("host-chunks", without_host_chunks)},
        {SCENARIO(without_host_chunks), .settings = {TEST_DRIVER_NO_HOST_CHUNKS "=1"}},
        {SCENARIO(a_plain_kernels_write_to_a_read_only_file_is_private)},
        {SCENARIO(the_setting_is_named_as_a_cause), .settings = {"FERRY_PIN_LIMIT=480M"}},
        {SCENARIO(use_all_that_can_be_pinned),
         .settings = {TEST_DRIVER_MOST_PINNED "=896", "FERRY_DISABLE=large-pinned"}},
        {SCENARIO(a_start_makes_no_trial)},
        {SCENARIO(the_setting_cures_a_failure_to_pin),
         .settings = {PINNING_LIMIT, "FERRY_DISABLE=large-pinned"}},
        {SCENARIO(a_failure_to_tidy_up_does_not_hide_the_first),
         .settings = {TEST_DRIVER_MOST_PINNED "=0",
                      TEST_DRIVER_REFUSES "=cuMemFree_v2,cuMemAddressFree"}},
        {SCENARIO(frames_of_any_size_can_be_compressible),
         .settings = {"FERRY_COMPRESS=on", TEST_DRIVER_COMPRESSIBLE "=128"}},
        {SCENARIO(compressible_memory_may_run_out),
         .settings = {"FERRY_COMPRESS=on", TEST_DRIVER_COMPRESSIBLE "=4"}},
        {.name = "compression_is_not_asked_for_by_default",
         .run = with_ordinary_frames,
         .settings = {TEST_DRIVER_COMPRESSIBLE "=128"}},
        {.name = "compression_may_be_missing",
         .run = with_ordinary_frames,
         .settings = {"FERRY_COMPRESS=on"}},
        {.name = "compression_may_be_quietly_withheld",
         .run = with_ordinary_frames,
         .settings = {"FERRY_COMPRESS=on", TEST_DRIVER_COMPRESSIBLE "=0"}},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
