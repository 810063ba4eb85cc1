/* One thread captures in the global mode while another makes calls that CUDA allows meanwhile. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <pthread.h>

#define SIZE (4 * MIB)

static CUstream other;
static uint32_t *words;

static void *call_and_check_mode(void *call)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    gpu_enter();
    ((void (*)(void))call)();
    require_ok(cuThreadExchangeStreamCaptureMode(&mode));
    require(mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
    return NULL;
}

/* The stream is a blocking one, so any use of the legacy stream spoils the capture too. */
static void during_a_capture(void (*call)(void))
{
    CUstream stream;
    CUgraph graph;
    pthread_t thread;
    other = new_stream();
    require_ok(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    require_ok(pthread_create(&thread, NULL, call_and_check_mode, (void *)call));
    require_ok(pthread_join(thread, NULL));
    require_ok(cuStreamEndCapture(stream, &graph));
    require_ok(cuCtxSynchronize());
}

static void prefetch_both_ways(void)
{
    const CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    const CUmemLocation host = {CU_MEM_LOCATION_TYPE_HOST, 0};
    require_ok(cuMemAdvise((CUdeviceptr)words, SIZE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, device));
    require_ok(cuMemPrefetchAsync((CUdeviceptr)words, SIZE, device, 0, other));
    launch_add(words, SIZE, 1, other);
    require_ok(cuMemPrefetchAsync((CUdeviceptr)words, SIZE, host, 0, other));
    require_ok(cuStreamAttachMemAsync(other, (CUdeviceptr)words, 0, CU_MEM_ATTACH_SINGLE));
}

static void hints(void)
{
    words = new_numbers(SIZE);
    during_a_capture(prefetch_both_ways);
    require(is_numbered_from(words, SIZE, 1));
}

static void copy_both_ways(void)
{
    static uint32_t pageable[SIZE / sizeof(uint32_t)];
    number_from(pageable, SIZE, 5);
    require_ok(cuMemcpyHtoDAsync((CUdeviceptr)words, pageable, SIZE, other));
    launch_add(words, SIZE, 1, other);
    require_ok(cuMemcpyDtoHAsync(pageable, (CUdeviceptr)words, SIZE, other));
    require(is_numbered_from(pageable, SIZE, 6));
}

static void pageable_copies(void)
{
    words = new_managed(SIZE);
    during_a_capture(copy_both_ways);
}

static void copy_in_a_batch(void)
{
    CUmemcpyAttributes order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL};
    require_ok(cuMemcpyBatchAsync(&(CUdeviceptr){(CUdeviceptr)words},
                                  &(CUdeviceptr){(CUdeviceptr)(words + 100)}, &(size_t){400}, 1,
                                  &order, &(size_t){0}, 1, other));
}

static void a_copy_that_must_read_its_source_at_once(void)
{
    words = new_numbers(SIZE);
    during_a_capture(copy_in_a_batch);
    require(is_numbered_from(words, 400, 100));
}

static void allocate_use_and_free(void)
{
    CUdeviceptr address;
    require_ok(cuMemAllocAsync(&address, 2 * BUDGET, other));
    require(is_served(address));
    require_ok(cuMemsetD8Async(address, 1, 2 * BUDGET, other));
    require_ok(cuMemFreeAsync(address, other));
}

static void starting_for_a_stream_ordered_allocation(void)
{
    during_a_capture(allocate_use_and_free);
}

static void allocate_without_a_context(void)
{
    CUdeviceptr address;
    CUcontext current;
    require_ok(cuCtxSetCurrent(NULL));
    require_ok(cuMemAllocAsync(&address, 2 * BUDGET, other));
    require_ok(cuCtxGetCurrent(&current));
    gpu_enter();
    require(is_served(address) && !current);
}

static void starting_on_a_thread_that_has_no_context(void)
{
    during_a_capture(allocate_without_a_context);
}

static void use_the_library(void)
{
    ferry_stream *stream;
    words = PRELOADED(ferry_malloc)(SIZE);
    require(words);
    number_from(words, SIZE, 0);
    require_ok(PRELOADED(ferry_stream_create)(0, &stream));
    require_ok(PRELOADED(ferry_prefetch)(words, SIZE, 0, stream));
    require_ok(PRELOADED(ferry_stream_destroy)(stream));
}

static void calls_of_the_library_itself(void)
{
    during_a_capture(use_the_library);
    require(is_numbered_from(words, SIZE, 0));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(hints)},
        {SCENARIO(pageable_copies)},
        {SCENARIO(a_copy_that_must_read_its_source_at_once)},
        {SCENARIO(starting_for_a_stream_ordered_allocation), .option = "--all"},
        {SCENARIO(starting_on_a_thread_that_has_no_context), .option = "--all"},
        {SCENARIO(calls_of_the_library_itself)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
