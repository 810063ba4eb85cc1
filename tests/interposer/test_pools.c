/* With --all, Ferry stands in for the ordinary pools of its own device, and for no others. */
#include "interposer/support/scenario.h"

#define SIZE (4 * MIB)
#define ALL .option = "--all", .setting = TEST_DRIVER_SECOND_DEVICE "=1"

static CUmemoryPool new_pool(CUmemLocationType place, int id, CUmemAllocationHandleType sharing)
{
    CUmemoryPool pool;
    require_ok(cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                        .handleTypes = sharing,
                                                        .location = {place, id}}));
    return pool;
}

static CUmemoryPool default_pool(CUdevice device)
{
    CUmemoryPool pool;
    require_ok(cuDeviceGetDefaultMemPool(&pool, device));
    return pool;
}

/* From the stream's current pool if `pool` is NULL. */
static bool ferry_serves(CUmemoryPool pool, CUstream stream, CUdevice expected)
{
    CUdeviceptr address;
    int device = -1;
    require_ok(pool ? cuMemAllocFromPoolAsync(&address, SIZE, pool, stream)
                    : cuMemAllocAsync(&address, SIZE, stream));
    require_ok(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
    require(device == expected);
    return is_served(address);
}

static void enter_second(void)
{
    CUcontext second;
    require_ok(cuDevicePrimaryCtxRetain(&second, 1));
    require_ok(cuCtxSetCurrent(second));
}

static void the_pool_decides_the_device(void)
{
    for (int turn = 0; turn < 2; turn++) {
        require(!ferry_serves(default_pool(1), NULL, 1));
        require(!ferry_serves(new_pool(CU_MEM_LOCATION_TYPE_DEVICE, 1, 0), NULL, 1));
        require(ferry_serves(default_pool(0), NULL, 0));
        require(ferry_serves(new_pool(CU_MEM_LOCATION_TYPE_DEVICE, 0, 0), NULL, 0));
        enter_second();
    }
}

static void the_stream_decides_the_pool(void)
{
    CUstream here = new_stream();
    enter_second();
    CUstream elsewhere = new_stream();
    gpu_enter();
    for (int turn = 0; turn < 2; turn++) {
        require(!ferry_serves(NULL, elsewhere, 1));
        require(ferry_serves(NULL, here, 0));
        enter_second();
    }
}

static void host_pools_and_shared_pools_stay_with_the_driver(void)
{
    /* The next pool is likely to get its handle. */
    require_ok(cuMemPoolDestroy(new_pool(CU_MEM_LOCATION_TYPE_DEVICE, 0, 0)));
    CUmemoryPool shared =
        new_pool(CU_MEM_LOCATION_TYPE_DEVICE, 0, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    require(!ferry_serves(shared, NULL, 0));
    require(!ferry_serves(new_pool(CU_MEM_LOCATION_TYPE_HOST_NUMA, 0, 0), NULL, 0));
    require(ferry_serves(NULL, NULL, 0));
    require_ok(cuDeviceSetMemPool(0, shared));
    require(!ferry_serves(NULL, NULL, 0));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(the_pool_decides_the_device), ALL},
        {SCENARIO(the_stream_decides_the_pool), ALL},
        {SCENARIO(host_pools_and_shared_pools_stay_with_the_driver), ALL},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
