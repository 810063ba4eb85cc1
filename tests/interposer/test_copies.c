/* Copies and memsets on managed memory, over ranges that are partly on each side. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <stdlib.h>
#include <string.h>

#define SIZE (BUDGET + 3 * MIB + 20)
#define ROW 1000
#define PITCH 4096
#define ROWS 1500
#define PINNING_LIMIT TEST_DRIVER_MOST_PINNED "=256"

/* Numbered from 1, with the newest values on the device as far as they fit. */
static uint32_t *new_scattered(void)
{
    uint32_t *words = new_numbers(SIZE);
    launch_add(words, SIZE, 1, NULL);
    return words;
}

static void to_and_from_pageable_memory(void)
{
    uint32_t *words = new_scattered();
    uint32_t *host = malloc(SIZE);
    require(host);
    require_ok(cuMemcpyDtoH(host, (CUdeviceptr)words, SIZE));
    require(is_numbered_from(host, SIZE, 1));
    number_from(host, SIZE, 50);
    require_ok(cuMemcpyHtoDAsync((CUdeviceptr)words, host, SIZE, NULL));
    memset(host, 0, SIZE);
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuMemcpy((CUdeviceptr)host, (CUdeviceptr)words, SIZE));
    require(is_numbered_from(host, SIZE, 51) && is_numbered_from(words, SIZE, 51));
    free(host);
}

static void to_and_from_pinned_memory(void)
{
    uint32_t *words = new_scattered();
    void *pinned;
    require_ok(cuMemHostAlloc(&pinned, SIZE, 0));
    require_ok(cuMemcpyDtoHAsync(pinned, (CUdeviceptr)words, SIZE, NULL));
    require_ok(cuStreamSynchronize(NULL));
    require(is_numbered_from(pinned, SIZE, 1));
    number_from(pinned, SIZE, 50);
    require_ok(cuMemcpyHtoD((CUdeviceptr)words, pinned, SIZE));
    require(is_numbered_from(words, SIZE, 50));
}

static void to_and_from_device_memory(void)
{
    uint32_t *words = new_scattered();
    CUdeviceptr device;
    require_ok(cuMemAlloc(&device, SIZE));
    require_ok(cuMemcpyDtoD(device, (CUdeviceptr)words, SIZE));
    launch_add((uint32_t *)device, SIZE, 1, NULL);
    require_ok(cuMemcpyDtoDAsync((CUdeviceptr)words, device, SIZE, NULL));
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(words, SIZE, 2));
}

static void between_managed_ranges_at_odd_offsets(void)
{
    const char *from = (char *)new_scattered();
    char *to = memset(new_managed(SIZE), 0x55, SIZE);
    require_ok(cuMemcpy((CUdeviceptr)to + 1, (CUdeviceptr)from + 3, SIZE - 4));
    require(memcmp(to + 1, from + 3, SIZE - 4) == 0);
    require(to[0] == 0x55 && to[SIZE - 3] == 0x55);
}

static void managed_memory_as_the_host_side(void)
{
    uint32_t *from = new_scattered();
    uint32_t *to = new_managed(SIZE);
    CUdeviceptr device;
    require_ok(cuMemAlloc(&device, SIZE));
    require_ok(cuMemcpyHtoD(device, from, SIZE));
    require_ok(cuMemcpyDtoH(to, device, SIZE));
    require(is_numbered_from(to, SIZE, 1));
}

static void a_copy_waits_its_turn_on_the_threads_stream(void)
{
    uint32_t *from = new_numbers(SIZE);
    uint32_t *to = new_managed(SIZE);
    launch(kernels.slow_fill, (struct array_job){from, SIZE, 9}, CU_STREAM_PER_THREAD);
    require_ok(PER_THREAD(cuMemcpyAsync)((CUdeviceptr)to, (CUdeviceptr)from, SIZE, NULL));
    require_ok(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    require(is_filled_with(to, SIZE, 9));
}

static void rows_of_a_matrix(void)
{
    const char *from = (char *)new_scattered();
    char *to = new_managed(ROW * ROWS);
    const CUDA_MEMCPY2D rows = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .srcDevice = (CUdeviceptr)from,
                                .srcXInBytes = 8,
                                .srcY = 2,
                                .srcPitch = PITCH,
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice = (CUdeviceptr)to,
                                .dstPitch = ROW,
                                .WidthInBytes = ROW,
                                .Height = ROWS};
    require_ok(cuMemcpy2D(&rows));
    require_ok(cuCtxSynchronize());
    for (size_t row = 0; row < ROWS; row++)
        require(memcmp(to + row * ROW, from + (row + 2) * PITCH + 8, ROW) == 0);
}

static void memsets_of_each_width_keep_their_neighbours(void)
{
    uint32_t *words = new_scattered();
    const CUdeviceptr inner = (CUdeviceptr)(words + 1);
    const size_t size = SIZE - 2 * sizeof *words;
    require_ok(cuMemsetD8(inner, 0x12, size));
    require_ok(cuCtxSynchronize());
    require(is_filled_with(words + 1, size, 0x12121212));
    require_ok(cuMemsetD16Async(inner, 0x3456, size / 2, NULL));
    require_ok(cuCtxSynchronize());
    require(is_filled_with(words + 1, size, 0x34563456));
    require_ok(cuMemsetD32(inner, 0x789abcde, size / 4));
    require_ok(cuCtxSynchronize());
    require(is_filled_with(words + 1, size, 0x789abcde));
    require(words[0] == 1 && words[SIZE / 4 - 1] == SIZE / 4);
}

static void a_range_past_the_allocation_is_an_error(void)
{
    uint32_t *small = new_numbers(MIB);
    uint32_t *large = new_numbers(SIZE);
    require_result(cuMemsetD8((CUdeviceptr)small, 0, SIZE), CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemcpy((CUdeviceptr)small, (CUdeviceptr)large, SIZE),
                   CUDA_ERROR_INVALID_VALUE);
    require(is_numbered_from(large, SIZE, 0));
}

/* Ferry keeps the pinned memory of a freed array, and the program takes all the rest. */
static uint32_t *new_at_the_pinning_limit(void)
{
    uint32_t *freed = new_numbers(5 * SIZE);
    launch_add(freed, 5 * SIZE, 1, NULL);
    require_ok(cuMemFree((CUdeviceptr)freed));
    uint32_t *words = new_scattered();
    require_ok(cuCtxSynchronize());
    for (void *pinned; cuMemHostAlloc(&pinned, MIB, 0) == CUDA_SUCCESS;)
        continue;
    return words;
}

static void ferry_pins_less_to_make_room_for_a_pageable_copy(void)
{
    const uint32_t *words = new_at_the_pinning_limit();
    uint32_t word;
    require_ok(cuMemcpyDtoH(&word, (CUdeviceptr)(words + 5), sizeof word));
    require(word == 6 && is_numbered_from(words, SIZE, 1));
}

static void a_copy_that_gets_no_pinned_buffer_says_why(void)
{
    const uint32_t *words = new_at_the_pinning_limit();
    uint32_t word;
    require_ok(PRELOADED(ferry_host_acquire)(words, MIB, FERRY_READ));
    require_result(cuMemcpyDtoH(&word, (CUdeviceptr)words, sizeof word), CUDA_ERROR_OUT_OF_MEMORY);
    require_ok(PRELOADED(ferry_host_release)(words, MIB));
    require_ok(cuMemcpyDtoH(&word, (CUdeviceptr)words, sizeof word));
    require(word == 1);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(to_and_from_pageable_memory)},
        {SCENARIO(to_and_from_pinned_memory)},
        {SCENARIO(to_and_from_device_memory)},
        {SCENARIO(between_managed_ranges_at_odd_offsets)},
        {SCENARIO(managed_memory_as_the_host_side)},
        {SCENARIO(a_copy_waits_its_turn_on_the_threads_stream)},
        {SCENARIO(rows_of_a_matrix)},
        {SCENARIO(memsets_of_each_width_keep_their_neighbours)},
        {SCENARIO(a_range_past_the_allocation_is_an_error)},
        {SCENARIO(ferry_pins_less_to_make_room_for_a_pageable_copy), PINNING_LIMIT},
        {SCENARIO(a_copy_that_gets_no_pinned_buffer_says_why), PINNING_LIMIT,
         .message =
             "no buffer for a copy; Ferry cannot change to a pinned pool now, because memory "
             "is held"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
