/* Calls of CUDA 13.1 and 13.2, which the interposer wraps whatever its headers know. */
#include "interposer/newer_cuda.h"
#include "interposer/support/scenario.h"

#include <string.h>

#define SIZE (4 * MIB)

static void copies_with_attributes(void)
{
    uint32_t *from = new_numbers(SIZE), *middle = new_managed(SIZE), *to = new_managed(SIZE);
    CUmemcpyAttributes order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    CUDA_MEMCPY3D_BATCH_OP volume = {
        .src = {.type = CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = (CUdeviceptr)middle},
        .dst = {.type = CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = (CUdeviceptr)to},
        .extent = {SIZE / 4, 2, 2},
        .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    CUstream stream = new_stream();
    require_ok(PRELOADED(cuMemcpyWithAttributesAsync)((CUdeviceptr)middle, (CUdeviceptr)from, SIZE,
                                                      &order, stream));
    require_ok(PRELOADED(cuMemcpy3DWithAttributesAsync)(&volume, 0, stream));
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(to, SIZE, 0));
}

static void renumber(void *words)
{
    number_from(words, SIZE, *(uint32_t *)words + 10);
}

static void a_host_function_with_a_mode(void)
{
    uint32_t *words = new_numbers(SIZE);
    CUstream stream = new_stream();
    launch_add(words, SIZE, 1, stream);
    require_ok(PRELOADED(cuLaunchHostFunc_v2)(stream, renumber, words, 1));
    launch_add(words, SIZE, 1, stream);
    require_ok(cuStreamSynchronize(stream));
    require(is_numbered_from(words, SIZE, 12));
}

static void a_reduction_by_a_stream(void)
{
    uint32_t *words = new_numbers(SIZE);
    const struct stream_reduction reduction = {.operation = STREAM_REDUCTION,
                                               .address = (CUdeviceptr)&words[5]};
    CUstreamBatchMemOpParams operation = {0};
    memcpy(&operation, &reduction, sizeof reduction);
    require_ok(cuStreamBatchMemOp(NULL, 1, &operation, 0));
    require_ok(cuCtxSynchronize());
    require(words[5] == 6);
}

static void multicast_for_one_device_is_refused(void)
{
    require_result(
        PRELOADED(cuMulticastBindAddr_v2)(0, 0, 0, (CUdeviceptr)new_managed(SIZE), SIZE, 0),
        CUDA_ERROR_NOT_SUPPORTED);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(copies_with_attributes)},
        {SCENARIO(a_host_function_with_a_mode)},
        {SCENARIO(a_reduction_by_a_stream)},
        {SCENARIO(multicast_for_one_device_is_refused), .message = "no handle for multicast"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
