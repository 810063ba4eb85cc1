/* Allocating and freeing, with and without --all. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <stdlib.h>

#define SIZE (4 * MIB)

static void bad_requests_get_cudas_errors(void)
{
    CUdeviceptr address;
    require_result(cuMemAllocManaged(NULL, SIZE, CU_MEM_ATTACH_GLOBAL), CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemAllocManaged(&address, 0, CU_MEM_ATTACH_GLOBAL), CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemAllocManaged(&address, SIZE, 0), CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemAllocManaged(&address, SIZE, CU_MEM_ATTACH_SINGLE),
                   CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemAllocManaged(&address, (size_t)1 << 60, CU_MEM_ATTACH_GLOBAL),
                   CUDA_ERROR_OUT_OF_MEMORY);
    require_ok(cuMemAllocManaged(&address, SIZE, CU_MEM_ATTACH_HOST));
}

static void allocations_are_aligned_for_textures(void)
{
    for (size_t size = 1; size < 5000; size += 37)
        require((uintptr_t)new_managed(size) % 512 == 0);
}

static void the_padding_of_flags_does_not_pile_up(void)
{
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (int round = 0; round < 20000; round++) {
        const uintptr_t flag = (uintptr_t)new_managed(4);
        lowest = flag < lowest ? flag : lowest;
        highest = flag > highest ? flag : highest;
        require_ok(cuMemFree(flag));
    }
    require(highest - lowest < MIB / 4);
}

static void an_allocation_has_the_size_that_was_asked_for(void)
{
    const size_t sizes[] = {4, 100, 1000, 4000, 5000, 40000, 1000000, 3 * MIB + 4};
    CUstream stream = new_stream();
    for (const size_t *size = sizes; size < sizes + LENGTH(sizes); size++) {
        const CUdeviceptr start = (CUdeviceptr)new_managed(*size);
        size_t range = 0, attribute = 0;
        require_ok(cuMemGetAddressRange(NULL, &range, start + *size - 1));
        require_ok(cuPointerGetAttribute(&attribute, CU_POINTER_ATTRIBUTE_RANGE_SIZE, start));
        require(range == *size && attribute == *size);
        require_result(cuMemGetAddressRange(NULL, &range, start + *size), CUDA_ERROR_NOT_FOUND);
        require_ok(cuStreamAttachMemAsync(stream, start, *size, CU_MEM_ATTACH_SINGLE));
        require_result(cuStreamAttachMemAsync(stream, start, *size - 1, CU_MEM_ATTACH_SINGLE),
                       CUDA_ERROR_INVALID_VALUE);
    }
    void *direct = PRELOADED(ferry_malloc)(100);
    require_ok(cuStreamAttachMemAsync(stream, (CUdeviceptr)direct, 100, CU_MEM_ATTACH_SINGLE));
}

static void only_a_live_allocation_can_be_freed(void)
{
    const CUdeviceptr address = (CUdeviceptr)new_managed(SIZE);
    require_ok(cuMemFree(0));
    require_result(cuMemFree(address + 256), CUDA_ERROR_INVALID_VALUE);
    require_ok(cuMemFree(address));
    require_result(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
}

static void reuse_at_once(size_t size, CUresult (*release)(CUdeviceptr, CUstream))
{
    CUstream stream = new_stream();
    uint32_t *old = new_numbers(size);
    launch(kernels.slow_fill, (struct array_job){old, size, 0xbad}, stream);
    require_ok(release((CUdeviceptr)old, stream));
    uint32_t *fresh = new_numbers(size);
    launch_add(fresh, size, 1, new_stream());
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(fresh, size, 1));
}

static CUresult free_now(CUdeviceptr address, CUstream stream)
{
    (void)stream;
    return cuMemFree(address);
}

static void a_free_under_a_slow_writer_spares_the_next_allocation(void)
{
    reuse_at_once(512, free_now);
    reuse_at_once(SIZE, free_now);
    reuse_at_once(2 * BUDGET, free_now);
}

static void so_does_a_stream_ordered_free(void)
{
    reuse_at_once(512, cuMemFreeAsync);
    reuse_at_once(SIZE, cuMemFreeAsync);
}

static void freed_memory_makes_room_on_the_device(void)
{
    for (uint32_t round = 0; round < 8; round++) {
        uint32_t *words = new_numbers(BUDGET / 2);
        launch_add(words, BUDGET / 2, round, NULL);
        require_ok(cuCtxSynchronize());
        require(words[1] == round + 1);
        require_ok(cuMemFree((CUdeviceptr)words));
    }
    require(test_driver_count().kernel_host_bytes == 0);
}

static void device_allocations_stay_with_the_driver(void)
{
    CUdeviceptr address;
    size_t before, after, total;
    new_managed(SIZE);
    require_result(cuMemAlloc(&address, 2 * TEST_DRIVER_MEMORY), CUDA_ERROR_OUT_OF_MEMORY);
    require_ok(cuMemGetInfo(&before, &total));
    require_ok(cuMemAlloc(&address, SIZE));
    require_ok(cuMemGetInfo(&after, &total));
    require(before - after == SIZE);
    require_ok(cuMemFree(address));
}

static void use_as_device_memory(CUdeviceptr address, size_t size)
{
    uint32_t *host = malloc(size);
    require(host);
    number_from(host, size, 0);
    require_ok(cuMemcpyHtoD(address, host, size));
    launch_add((uint32_t *)address, size, 1, NULL);
    require_ok(cuMemcpyDtoH(host, address, size));
    require(is_numbered_from(host, size, 1));
    free(host);
}

static size_t free_device_memory(void)
{
    size_t unused, total;
    require_ok(cuMemGetInfo(&unused, &total));
    return unused;
}

static uint32_t *fill_the_budget(void)
{
    uint32_t *words = new_numbers(BUDGET);
    launch_add(words, BUDGET, 1, NULL);
    require_ok(cuCtxSynchronize());
    return words;
}

static void ferry_gives_memory_back_for_the_programs_own_and_takes_it_again(void)
{
    const size_t size = TEST_DRIVER_MEMORY - BUDGET / 2;
    CUdeviceptr address;
    uint32_t *words = fill_the_budget();
    require(free_device_memory() < size);
    require_ok(cuMemAlloc(&address, size));
    require(!is_served(address));
    launch_add(words, BUDGET, 1, NULL);
    require_ok(cuMemFree(address));

    uint32_t launches = 2;
    for (; free_device_memory() > size; launches++, usleep(100000)) {
        require(launches < 200);
        launch_add(words, BUDGET, 1, NULL);
        require_ok(cuCtxSynchronize());
    }
    require(is_numbered_from(words, BUDGET, launches));
}

static void an_allocation_that_a_running_kernel_crowds_out_is_served(void)
{
    const size_t size = TEST_DRIVER_MEMORY - BUDGET / 2;
    CUdeviceptr address;
    fill_the_budget();
    require_ok(cuLaunchKernel(kernels.spin, 1, 1, 1, 1, 1, 1, 0, new_stream(), NULL, NULL));
    require_ok(cuMemAlloc(&address, size));
    require(is_served(address));
    gpu_release_spinner();
    use_as_device_memory(address, SIZE);
    require_ok(cuMemFree(address));
}

static void it_gives_way_to_a_pitched_allocation(void)
{
    CUdeviceptr address;
    size_t pitch;
    fill_the_budget();
    require_ok(
        cuMemAllocPitch(&address, &pitch, 1000, (TEST_DRIVER_MEMORY - BUDGET / 2) / 1024, 4));
    require(!is_served(address));
}

static void it_gives_way_to_a_stream_ordered_allocation(void)
{
    CUdeviceptr address;
    fill_the_budget();
    require_ok(cuMemAllocAsync(&address, TEST_DRIVER_MEMORY - BUDGET / 2, NULL));
    require(!is_served(address));
}

static void it_gives_way_to_a_chunk(void)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle chunk;
    const uint32_t *words = fill_the_budget();
    require_ok(cuMemCreate(&chunk, TEST_DRIVER_MEMORY - BUDGET / 2, &properties, 0));
    require(is_numbered_from(words, BUDGET, 1));
}

static void allocating_until_failure_gets_what_it_would_without_ferry(void)
{
    CUdeviceptr address;
    size_t total = 0;
    CUresult result;
    fill_the_budget();
    while ((result = cuMemAlloc(&address, SIZE)) == CUDA_SUCCESS && total <= TEST_DRIVER_MEMORY)
        total += SIZE;
    require_result(result, CUDA_ERROR_OUT_OF_MEMORY);
    /* Ferry's table is the difference. */
    require(total == TEST_DRIVER_MEMORY - SIZE);
}

static void memory_that_the_program_took_first_shrinks_the_budget(void)
{
    CUdeviceptr taken;
    require_ok(cuMemAlloc(&taken, free_device_memory() - BUDGET / 2));
    uint32_t *words = new_numbers(2 * BUDGET);
    launch_add(words, 2 * BUDGET, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(words, 2 * BUDGET, 1));
}

static void with_all_a_program_outgrows_the_device(void)
{
    const size_t size = TEST_DRIVER_MEMORY + BUDGET;
    CUdeviceptr address;
    require_ok(cuMemAlloc(&address, size));
    use_as_device_memory(address, size);
    require_ok(cuMemFree(address));
}

static void with_all_so_do_pitched_and_stream_ordered_allocations(void)
{
    CUdeviceptr pitched, ordered;
    size_t pitch;
    require_ok(cuMemAllocPitch(&pitched, &pitch, 1000, TEST_DRIVER_MEMORY / 1000, 4));
    require(pitch >= 1000 && pitch % 256 == 0);
    use_as_device_memory(pitched, SIZE);
    require_ok(cuMemFree(pitched));
    require_ok(cuMemAllocAsync(&ordered, TEST_DRIVER_MEMORY, NULL));
    use_as_device_memory(ordered, SIZE);
    require_ok(cuMemFreeAsync(ordered, NULL));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(bad_requests_get_cudas_errors)},
        {SCENARIO(allocations_are_aligned_for_textures)},
        {SCENARIO(the_padding_of_flags_does_not_pile_up)},
        {SCENARIO(an_allocation_has_the_size_that_was_asked_for)},
        {SCENARIO(only_a_live_allocation_can_be_freed)},
        {SCENARIO(a_free_under_a_slow_writer_spares_the_next_allocation)},
        {SCENARIO(so_does_a_stream_ordered_free)},
        {SCENARIO(freed_memory_makes_room_on_the_device)},
        {SCENARIO(device_allocations_stay_with_the_driver)},
        {SCENARIO(ferry_gives_memory_back_for_the_programs_own_and_takes_it_again)},
        {SCENARIO(an_allocation_that_a_running_kernel_crowds_out_is_served)},
        {SCENARIO(it_gives_way_to_a_pitched_allocation)},
        {SCENARIO(it_gives_way_to_a_stream_ordered_allocation)},
        {SCENARIO(it_gives_way_to_a_chunk)},
        {SCENARIO(allocating_until_failure_gets_what_it_would_without_ferry)},
        {SCENARIO(memory_that_the_program_took_first_shrinks_the_budget),
         .setting = "FERRY_ARENA=1G", .message = "is 6 MiB and not 16 MiB"},
        {SCENARIO(with_all_a_program_outgrows_the_device), .option = "--all"},
        {SCENARIO(with_all_so_do_pitched_and_stream_ordered_allocations), .option = "--all"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
