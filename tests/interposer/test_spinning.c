/* Undoing a host mapping waits for every kernel, so a launch must not need it while one spins. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <pthread.h>
#include <stdlib.h>

/* More than the budget, so that some is mapped from the host. */
#define SIZE (BUDGET + 8 * MIB)
#define PATIENCE_SECONDS 15

static uint64_t unregistered_before;

static void *end_if_stuck(void *unused)
{
    (void)unused;
    sleep(PATIENCE_SECONDS);
    const bool unregisters = test_driver_calls("cuMemHostUnregister") > unregistered_before;
    fail_at(__FILE__, __LINE__,
            unregisters ? "the launch is stuck in cuMemHostUnregister" : "the launch is stuck", 0);
}

/* Returns where the freed blocks were. The device still has some of them mapped from the host. */
static void *use_and_free(void)
{
    new_managed(64); /* keeps launches bracketed */
    uint32_t *words = new_numbers(SIZE);
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    require_ok(cuMemFree((CUdeviceptr)words));
    require_ok(PRELOADED(ferry_sync)());
    return words;
}

static void add_beside_spinner(uint32_t *words)
{
    pthread_t watchdog;
    unregistered_before = test_driver_calls("cuMemHostUnregister");
    require_ok(pthread_create(&watchdog, NULL, end_if_stuck, NULL));
    require_ok(pthread_detach(watchdog));
    launch_add(words, SIZE, 1, new_stream());
    gpu_release_spinner();
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(words, SIZE, 1));
}

static void memory_is_allocated_where_host_frames_were_lost(void)
{
    const void *freed = use_and_free();
    launch(kernels.spin, (struct array_job){0}, new_stream());
    uint32_t *words = new_numbers(SIZE);
    require(words == freed);
    add_beside_spinner(words);
}

static void a_file_is_mapped_after_host_memory_was_freed(void)
{
    static uint32_t numbers[SIZE / sizeof(uint32_t)];
    char path[] = "spinning-XXXXXX";
    const int file = mkstemp(path);
    number_from(numbers, SIZE, 0);
    require(file >= 0 && write(file, numbers, SIZE) == SIZE && close(file) == 0);

    use_and_free();
    launch(kernels.spin, (struct array_job){0}, new_stream());
    void *words;
    size_t size;
    const int error = PRELOADED(ferry_map_file)(path, FERRY_FILE_SHARED, &words, &size);
    require(unlink(path) == 0 && !error);
    add_beside_spinner(words);
}

/* The prefetch has to wait for the copy, but not for the spinner. */
static void a_launch_follows_a_prefetch_that_waited_for_a_copy(void)
{
    const CUmemLocation host = {.type = CU_MEM_LOCATION_TYPE_HOST};
    const size_t size = 2 * MIB;
    CUstream stream = new_stream();
    uint32_t *words = new_numbers(size);
    uint32_t *target = new_numbers(size);
    launch(kernels.spin, (struct array_job){0}, new_stream());
    launch(kernels.slow_fill, (struct array_job){words, size, 1}, stream);
    uint32_t *source = new_numbers(size);
    require_ok(cuMemcpyAsync((CUdeviceptr)target, (CUdeviceptr)source, size, stream));
    require_ok(cuMemPrefetchAsync((CUdeviceptr)source, size, host, 0, new_stream()));
    require_ok(cuStreamSynchronize(stream));

    launch_add(words, size, 1, stream);
    gpu_release_spinner();
    require_ok(cuCtxSynchronize());
    require(is_filled_with(words, size, 2) && is_numbered_from(target, size, 0));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(memory_is_allocated_where_host_frames_were_lost),
         .setting = "FERRY_HOST_BUDGET=64M"},
        {SCENARIO(a_file_is_mapped_after_host_memory_was_freed)},
        {SCENARIO(a_launch_follows_a_prefetch_that_waited_for_a_copy)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
