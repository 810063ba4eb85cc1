/* What programs ask about pointers and the device, and how they look calls up. */
#include "interposer/interposer.h"
#include "interposer/support/scenario.h"

#define SIZE (3 * MIB + 512)

static void check_identity(CUdeviceptr start)
{
    const CUdeviceptr inside = start + SIZE - 1;
    unsigned managed = 0, type = 0;
    int device = -1;
    CUdeviceptr first = 0, on_host = 0, on_device = 0;
    size_t size = 0;
    CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_IS_MANAGED,     CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_HOST_POINTER,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void *values[] = {&managed, &type, &device, &first, &size, &on_host, &on_device};
    require_ok(cuPointerGetAttributes(LENGTH(attributes), attributes, values, inside));
    require(managed == 1 && type == CU_MEMORYTYPE_DEVICE && device == 0);
    require(first == start && size == SIZE && on_host == inside && on_device == inside);

    managed = 0, first = 0, size = 0;
    require_ok(cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, inside));
    require_ok(cuMemGetAddressRange(&first, &size, inside));
    require(managed == 1 && first == start && size == SIZE);
}

static void a_pointer_is_managed_wherever_its_data_is(void)
{
    uint32_t *words = new_numbers(SIZE);
    check_identity((CUdeviceptr)words);
    launch_add(words, SIZE, 1, NULL);
    require_ok(cuCtxSynchronize());
    check_identity((CUdeviceptr)words);
}

static void other_pointers_are_not(void)
{
    CUdeviceptr device;
    const CUdeviceptr freed = (CUdeviceptr)new_managed(SIZE);
    unsigned managed = 1;
    require_ok(cuMemAlloc(&device, SIZE));
    require_ok(cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, device));
    require(managed == 0);
    require_ok(cuMemFree(freed));
    require_result(cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, freed),
                   CUDA_ERROR_INVALID_VALUE);
}

static unsigned syncs_memops(CUdeviceptr address)
{
    unsigned syncs = 0;
    require_ok(cuPointerGetAttribute(&syncs, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
    return syncs;
}

static void set_syncs_memops(CUdeviceptr address, unsigned syncs)
{
    require_ok(cuPointerSetAttribute(&syncs, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
}

static void keep_the_stream_busy(CUdeviceptr address)
{
    launch(kernels.slow_fill, (struct array_job){(uint32_t *)address, 4, 1}, NULL);
}

static void sync_memops_makes_synchronous_calls_wait(void)
{
    CUdeviceptr marked, other;
    require_ok(cuMemAlloc(&marked, SIZE));
    require_ok(cuMemAlloc(&other, SIZE));
    require(!syncs_memops(marked));

    /* Setting it waits for the calls that have returned early. */
    launch(kernels.spin, (struct array_job){0}, NULL);
    require_ok(cuMemsetD8(marked, 1, SIZE));
    require_result(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
    gpu_release_spinner();
    keep_the_stream_busy(other);
    set_syncs_memops(marked + 8, 1);
    require_ok(cuStreamQuery(NULL));
    require(syncs_memops(marked) && !syncs_memops(other));

    keep_the_stream_busy(other);
    require_ok(cuMemcpyDtoD(other, marked, SIZE));
    require_ok(cuStreamQuery(NULL));
    set_syncs_memops(marked, 0);
    require(!syncs_memops(marked));
}

static void so_it_does_on_the_drivers_side_of_a_copy(void)
{
    CUdeviceptr drivers, ferrys;
    require_ok(cuMemAlloc(&drivers, SIZE));
    PRELOADED(ferry_interposer_take_all)(1);
    require_ok(cuMemAlloc(&ferrys, SIZE));
    set_syncs_memops(drivers, 1);
    require_ok(cuMemsetD8(ferrys, 1, SIZE));
    const uint64_t waits = test_driver_calls("cuStreamSynchronize");
    require_ok(cuMemcpyDtoD(drivers, ferrys, SIZE));
    require(test_driver_calls("cuStreamSynchronize") > waits);
}

static void so_does_the_contexts_flag(void)
{
    CUdeviceptr address;
    require_ok(cuMemAlloc(&address, SIZE));
    require_ok(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
    keep_the_stream_busy(address);
    require_ok(cuMemsetD8(address, 1, SIZE));
    require_ok(cuStreamQuery(NULL));
}

static int device_has(CUdevice_attribute attribute)
{
    int value = -1;
    require_ok(cuDeviceGetAttribute(&value, attribute, 0));
    return value;
}

static void the_device_has_concurrent_managed_memory(void)
{
    int value;
    require(device_has(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) == 1);
    require(device_has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) == 1);
    require(device_has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) == 0);
    require(device_has(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) == 9);
    require_result(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 5),
                   CUDA_ERROR_INVALID_DEVICE);
}

static void failed_look_ups_are_the_drivers(void)
{
    void *address = &address;
    CUdriverProcAddressQueryResult status;
    require_ok(cuGetProcAddress("cuNoSuchCall", &address, CUDA_VERSION, 0, &status));
    require(!address && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    require_ok(cuGetProcAddress("cuLaunchKernelEx", &address, 11000, 0, &status));
    require(!address && status == CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    require_result(cuGetProcAddress(NULL, &address, CUDA_VERSION, 0, &status),
                   CUDA_ERROR_INVALID_VALUE);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_pointer_is_managed_wherever_its_data_is)},
        {SCENARIO(other_pointers_are_not)},
        {SCENARIO(sync_memops_makes_synchronous_calls_wait), .option = "--all"},
        {SCENARIO(so_it_does_on_the_drivers_side_of_a_copy)},
        {SCENARIO(so_does_the_contexts_flag), .option = "--all"},
        {SCENARIO(the_device_has_concurrent_managed_memory)},
        {SCENARIO(failed_look_ups_are_the_drivers)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
