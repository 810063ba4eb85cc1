/* With --all, device memory that the driver keeps is counted, and warned of once. */
#include "interposer/support/process.h"
#include "interposer/support/scenario.h"

#include <stdlib.h>
#include <string.h>

#define PIECE (4 * MIB)
#define WARNING "is outside the budget"

/* ---- The programs ---- */

/* They can be exported, and only the mappings keep them. */
static void map_chunks(CUdeviceptr start, size_t count)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .requestedHandleTypes =
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    for (size_t index = 0; index < count; index++) {
        CUmemGenericAllocationHandle handle;
        require_ok(cuMemCreate(&handle, PIECE, &properties, 0));
        require_ok(cuMemMap(start + index * PIECE, PIECE, 0, handle, 0));
        require_ok(cuMemRelease(handle));
    }
}

static void chunks(void)
{
    CUdeviceptr start;
    CUmemGenericAllocationHandle kept;
    require_ok(cuMemAddressReserve(&start, 6 * PIECE, 0, 0, 0));
    map_chunks(start, 6);
    require_ok(cuMemRetainAllocationHandle(&kept, (void *)start));
    require_ok(cuMemUnmap(start, 6 * PIECE));
    map_chunks(start, 6);
}

static CUarray new_array(void)
{
    CUarray array;
    require_ok(cuArray3DCreate(
        &array, &(CUDA_ARRAY3D_DESCRIPTOR){
                    .Width = 1024, .Height = 256, .Format = CU_AD_FORMAT_FLOAT, .NumChannels = 4}));
    return array;
}

static void arrays(void)
{
    CUcontext context;
    new_array();
    require_ok(cuDevicePrimaryCtxReset(0));
    require_ok(cuCtxCreate(&context, NULL, 0, 0));
    new_array();
    require_ok(cuCtxDestroy(context));
    new_array();
    require_ok(cuArrayDestroy(new_array()));
    new_array();
}

static void graphs(void)
{
    CUdeviceptr address;
    CUgraph graph;
    CUgraphNode node;
    CUstream stream = new_stream();
    require_ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    require_ok(cuMemAllocAsync(&address, PIECE, stream));
    require_ok(cuStreamEndCapture(stream, &graph));
    require_ok(cuGraphAddMemAllocNode(&node, graph, NULL, 0,
                                      &(CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = PIECE}));
}

static void pools(void)
{
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemoryPool pool;
    CUdeviceptr address;
    require_ok(cuMemPoolCreate(&pool, &properties));
    for (int round = 0; round < 2; round++) {
        require_ok(cuMemAllocFromPoolAsync(&address, PIECE, pool, NULL));
        require_ok(cuMemFreeAsync(address, NULL));
    }
    properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
    require_ok(cuMemPoolCreate(&pool, &properties));
    require_ok(cuMemAllocFromPoolAsync(&address, BUDGET, pool, NULL));
}

static void served(void)
{
    CUdeviceptr address;
    require_ok(cuMemAlloc(&address, 2 * BUDGET));
    require_ok(cuMemAllocAsync(&address, BUDGET, NULL));
}

static void second_device(void)
{
    CUcontext second;
    CUdeviceptr address;
    size_t pitch;
    served();
    require_ok(cuDevicePrimaryCtxRetain(&second, 1));
    require_ok(cuCtxSetCurrent(second));
    require_ok(cuMemAlloc(&address, PIECE));
    require_ok(cuMemFree(address));
    require_ok(cuMemAlloc(&address, PIECE));
    require_ok(cuMemAllocPitch(&address, &pitch, 1024, PIECE / 1024, 4));
}

/* ---- What they print ---- */

static struct outcome play(const char *program, const char *option)
{
    const struct outcome outcome =
        ferry_run(WORDS(TEST_DRIVER_SECOND_DEVICE "=1"), "--budget", "16M", "--stats", option, "--",
                  built("test_bypass").text, program);
    assert_success(&outcome);
    return outcome;
}

CASE(a_large_amount_is_warned_of_once_and_counted)
{
    const struct outcome outcome = play("chunks", "--all");
    assert_output_has(&outcome, "16 MiB of device memory " WARNING);
    assert_null(strstr(strstr(outcome.output, WARNING) + 1, WARNING));
    assert_output_has(&outcome, "outside budget   at most 28 MiB at once, mostly from cuMemCreate");
}

CASE(a_small_amount_is_only_counted)
{
    static const char *const expected[][2] = {
        {"arrays", "at most 8 MiB at once, mostly in CUDA arrays"},
        {"graphs", "at most 8 MiB at once, mostly allocated by graphs"},
        {"pools", "at most 4 MiB at once, mostly from pools"},
        {"second_device", "at most 8 MiB at once, mostly on other devices"},
    };
    for (size_t index = 0; index < LENGTH(expected); index++) {
        const struct outcome outcome = play(expected[index][0], "--all");
        assert_output_has(&outcome, expected[index][1]);
        assert_null(strstr(outcome.output, WARNING));
    }
}

CASE(what_ferry_serves_is_not_counted)
{
    const struct outcome outcome = play("served", "--all");
    assert_output_has(&outcome, "at most 48 MiB at once");
    assert_null(strstr(outcome.output, "outside"));
}

CASE(nothing_is_said_without_all)
{
    assert_null(strstr(play("chunks", "--stats").output, "outside"));
}

int main(int argc, char **argv)
{
    static const struct scenario programs[] = {
        {SCENARIO(chunks)}, {SCENARIO(arrays)}, {SCENARIO(graphs)},
        {SCENARIO(pools)},  {SCENARIO(served)}, {SCENARIO(second_device)},
    };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_amount_is_warned_of_once_and_counted),
        cmocka_unit_test(a_small_amount_is_only_counted),
        cmocka_unit_test(what_ferry_serves_is_not_counted),
        cmocka_unit_test(nothing_is_said_without_all),
    };
    return argc > 1 ? scenarios_main(argc, argv, programs, LENGTH(programs)) : RUN_TESTS(tests);
}
