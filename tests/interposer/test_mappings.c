/* Calls that would show or change Ferry's mappings give one answer, wherever the data is. */
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <stdlib.h>

#define SIZE (4 * MIB)
#define INVALID(call) require_result(call, CUDA_ERROR_INVALID_VALUE)

/* Unmapped, in frames, and in host memory. Launches must go on working after each. */
static void in_every_place(void (*check)(CUdeviceptr start))
{
    uint32_t *words = new_numbers(SIZE);
    check((CUdeviceptr)words);
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(test_driver_count().kernel_host_bytes == 0);
    check((CUdeviceptr)words);

    const CUmemLocation host = {CU_MEM_LOCATION_TYPE_HOST, 0};
    require_ok(cuMemAdvise((CUdeviceptr)words, SIZE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, host));
    require(is_numbered_from(words, SIZE, 1));
    number_from(words, SIZE, 1);
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(test_driver_count().kernel_host_bytes > 0);
    check((CUdeviceptr)words);
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(words, SIZE, 3));
}

/* ---- Pinned memory, and virtual memory ---- */

static void try_pinning(CUdeviceptr start)
{
    CUdeviceptr same = 0;
    unsigned flags;
    INVALID(cuMemHostRegister((void *)start, SIZE, 0));
    require_result(cuMemHostUnregister((void *)start), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    INVALID(cuMemFreeHost((void *)start));
    INVALID(PRELOADED(cuMemHostGetFlags)(&flags, (void *)start));
    require_ok(cuMemHostGetDevicePointer(&same, (void *)(start + 8), 0));
    require(same == start + 8);
}

static void the_program_cannot_pin_or_unpin_it(void)
{
    in_every_place(try_pinning);
    void *own = aligned_alloc(MIB, MIB);
    require_ok(cuMemHostRegister(own, MIB, 0));
    require_ok(cuMemHostUnregister(own));
    free(own);
}

static void try_remapping(CUdeviceptr start)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    const CUmemAccessDesc closed = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_NONE};
    CUmemGenericAllocationHandle handle;
    unsigned long long flags;
    INVALID(cuMemRetainAllocationHandle(&handle, (void *)start));
    INVALID(PRELOADED(cuMemGetAccess)(&flags, &properties.location, start));
    INVALID(cuMemSetAccess(start, SIZE, &closed, 1));
    INVALID(cuMemUnmap(start, SIZE));
    INVALID(cuMemAddressFree(start, SIZE));
    require_ok(cuMemCreate(&handle, SIZE, &properties, 0));
    INVALID(cuMemMap(start, SIZE, 0, handle, 0));
    require_ok(cuMemRelease(handle));
}

static void the_program_cannot_remap_it(void)
{
    in_every_place(try_remapping);
}

/* ---- Handles ---- */

static void ask_for_handles(CUdeviceptr start, CUresult expected)
{
    int file;
    require_result(cuIpcGetMemHandle(&(CUipcMemHandle){0}, start), expected);
    require_result(cuMemPoolExportPointer(&(CUmemPoolPtrExportData){0}, start), expected);
    require_result(
        cuMemGetHandleForAddressRange(&file, start, SIZE, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0),
        expected);
    require_result(cuMulticastBindAddr(0, 0, start, SIZE, 0), expected);
}

static void try_sharing(CUdeviceptr start)
{
    CUDA_POINTER_ATTRIBUTE_P2P_TOKENS tokens;
    ask_for_handles(start, CUDA_ERROR_NOT_SUPPORTED);
    require_result(cuPointerGetAttribute(&tokens, CU_POINTER_ATTRIBUTE_P2P_TOKENS, start),
                   CUDA_ERROR_NOT_SUPPORTED);
}

static void managed_memory_has_no_handles(void)
{
    CUdeviceptr drivers;
    in_every_place(try_sharing);
    require_ok(cuMemAlloc(&drivers, SIZE));
    ask_for_handles(drivers, CUDA_SUCCESS);
}

static void nor_has_device_memory_that_ferry_serves(void)
{
    CUdeviceptr start;
    require_ok(cuMemAlloc(&start, SIZE));
    try_sharing(start);
}

/* ---- Textures ---- */

static CUresult make_texture(CUtexObject *texture, CUdeviceptr start, size_t size)
{
    const CUDA_RESOURCE_DESC resource = {
        .resType = CU_RESOURCE_TYPE_LINEAR,
        .res.linear = {start, CU_AD_FORMAT_UNSIGNED_INT32, 1, size}};
    return cuTexObjectCreate(texture, &resource, &(CUDA_TEXTURE_DESC){0}, NULL);
}

static void try_a_texture(CUdeviceptr start)
{
    require_ok(make_texture(&(CUtexObject){0}, start, SIZE));
}

static void a_texture_can_always_be_made(void)
{
    CUtexObject texture;
    in_every_place(try_a_texture);
    require_ok(make_texture(&texture, (CUdeviceptr)new_managed(2 * BUDGET), 2 * BUDGET));
    for (int count = 0; count < 3; count++)
        require_ok(make_texture(&texture, (CUdeviceptr)new_managed(64), 64));
}

static void its_handle_may_be_stored_in_the_memory_that_it_covers(void)
{
    CUtexObject *texture = new_managed(SIZE);
    launch_add((uint32_t *)texture, SIZE, 1, NULL);
    require_ok(make_texture(texture, (CUdeviceptr)texture, SIZE));
    require(*texture == ~(CUdeviceptr)texture);
}

static uint32_t fetched;

static void fetch(const void *parameters)
{
    test_driver_read(&fetched, ~*(const CUtexObject *)parameters, sizeof fetched);
}

static void a_kernel_reads_memory_from_ferry_malloc_through_one(void)
{
    static const struct test_kernel kernel = {"fetch", fetch, {sizeof(CUtexObject)}};
    CUfunction function = gpu_load(&kernel);
    CUtexObject texture;
    uint32_t *words = PRELOADED(ferry_malloc)(SIZE);
    require(words);
    require_ok(make_texture(&texture, (CUdeviceptr)words, SIZE));
    for (uint32_t round = 1; round <= 3; round++) {
        words[0] = round;
        require_ok(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&texture}, NULL));
        require_ok(cuCtxSynchronize());
        require(fetched == round);
    }
}

static void a_texture_on_another_device_is_refused(void)
{
    CUcontext second;
    const CUdeviceptr start = (CUdeviceptr)new_managed(SIZE);
    require_ok(cuDevicePrimaryCtxRetain(&second, 1));
    require_ok(cuCtxSetCurrent(second));
    require_result(make_texture(&(CUtexObject){0}, start, SIZE), CUDA_ERROR_NOT_SUPPORTED);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(the_program_cannot_pin_or_unpin_it), .message = "refused cuMemHostRegister"},
        {SCENARIO(the_program_cannot_remap_it), .message = "refused cuMemUnmap"},
        {SCENARIO(managed_memory_has_no_handles), .message = "no handle for RDMA"},
        {SCENARIO(nor_has_device_memory_that_ferry_serves), .option = "--all",
         .message = "no handle for IPC; share a copy in host memory"},
        {SCENARIO(a_texture_can_always_be_made)},
        {SCENARIO(its_handle_may_be_stored_in_the_memory_that_it_covers)},
        {SCENARIO(a_kernel_reads_memory_from_ferry_malloc_through_one)},
        {SCENARIO(a_texture_on_another_device_is_refused),
         .setting = TEST_DRIVER_SECOND_DEVICE "=1", .message = "second device"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
