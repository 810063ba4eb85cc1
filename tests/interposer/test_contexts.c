/* What ends with a context, and what outlives it. All cases run with --all. */
#define CUDA_ENABLE_DEPRECATED
#include "interposer/support/scenario.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define SIZE (4 * MIB)
#define ALL .option = "--all"

struct memory {
    CUdeviceptr managed, small, device, pooled;
};

static struct memory allocate_each_kind(void)
{
    struct memory made = {(CUdeviceptr)new_numbers(SIZE), (CUdeviceptr)new_numbers(8), 0, 0};
    require_ok(cuMemAlloc(&made.device, SIZE));
    require_ok(cuMemAllocAsync(&made.pooled, SIZE, NULL));
    require_ok(cuMemcpyDtoD(made.pooled, made.managed, SIZE));
    return made;
}

static void require_alive(struct memory memory, bool is_owned_alive)
{
    static uint32_t copy[SIZE / sizeof(uint32_t)];
    require(is_served(memory.managed) == is_owned_alive);
    require(is_served(memory.small) == is_owned_alive);
    require(is_served(memory.device) == is_owned_alive);
    require_ok(cuMemcpyDtoH(copy, memory.pooled, SIZE));
    require(is_numbered_from(copy, SIZE, 0));
}

static CUcontext new_context(void)
{
    CUcontext context;
    require_ok(cuCtxCreate(&context, NULL, 0, 0));
    return context;
}

static void a_context_takes_its_own_allocations_with_it(void)
{
    const struct memory primarys = allocate_each_kind();
    CUcontext context = new_context(), owner;
    const struct memory own = allocate_each_kind();
    require_ok(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, own.managed));
    require(owner == context);
    require_ok(cuCtxDestroy(context));
    require_alive(own, false);
    require_alive(primarys, true);
}

static void a_destruction_that_fails_frees_nothing(void)
{
    CUcontext primary;
    const struct memory memory = allocate_each_kind();
    require_ok(cuCtxGetCurrent(&primary));
    require_result(cuCtxDestroy(primary), CUDA_ERROR_INVALID_CONTEXT);
    require_result(cuCtxDestroy(NULL), CUDA_ERROR_INVALID_CONTEXT);
    require_alive(memory, true);
}

static void the_last_detachment_destroys_a_context(void)
{
    CUcontext context = new_context();
    const struct memory memory = allocate_each_kind();
    require_ok(cuCtxAttach(&context, 0));
    require_ok(cuCtxAttach(&context, 0));
    for (int uses = 3; uses > 0; uses--) {
        require_alive(memory, true);
        require_ok(cuCtxDetach(context));
    }
    require_alive(memory, false);
}

static void a_green_context_leaves_its_memory_and_no_work(void)
{
    CUgreenCtx green;
    CUcontext context;
    require_ok(cuGreenCtxCreate(&green, NULL, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    require_ok(cuCtxFromGreenCtx(&context, green));
    require_ok(cuCtxSetCurrent(context));
    const struct memory memory = allocate_each_kind();
    CUstream stream = new_stream();
    launch(kernels.slow_fill, (struct array_job){(uint32_t *)memory.device, 4, 1}, stream);
    gpu_enter();
    require_ok(cuGreenCtxDestroy(green));
    require_ok(cuStreamQuery(stream));

    require(new_context() == context);
    require_ok(cuCtxDestroy(context));
    require_alive(memory, true);
}

static uint64_t reset(void)
{
    require_ok(cuDevicePrimaryCtxReset(0));
    return test_driver_calls("cuDevicePrimaryCtxReset_v2");
}

static void a_reset_spares_pool_memory(void)
{
    const struct memory memory = allocate_each_kind();
    require(reset() == 0);
    require_alive(memory, false);
    require_ok(cuMemFreeAsync(memory.pooled, NULL));
    require(reset() == 1);
}

static void a_reset_spares_the_memory_of_other_contexts(void)
{
    CUcontext context = new_context();
    uint32_t *words = new_numbers(SIZE);
    launch_add(words, SIZE, 1, NULL);
    require(reset() == 0);
    require(is_numbered_from(words, SIZE, 1));
    require_ok(cuCtxDestroy(context));
    require(reset() == 1);
}

static void a_reset_of_a_failed_device_is_a_full_one(void)
{
    const struct memory memory = allocate_each_kind();
    require(reset() == 1 && !is_served(memory.pooled));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_context_takes_its_own_allocations_with_it), ALL},
        {SCENARIO(a_destruction_that_fails_frees_nothing), ALL},
        {SCENARIO(the_last_detachment_destroys_a_context), ALL},
        {SCENARIO(a_green_context_leaves_its_memory_and_no_work), ALL},
        {SCENARIO(a_reset_spares_pool_memory), ALL, .message = "4 MiB from pools"},
        {SCENARIO(a_reset_spares_the_memory_of_other_contexts), ALL},
        {SCENARIO(a_reset_of_a_failed_device_is_a_full_one), ALL,
         .setting = TEST_DRIVER_REFUSES "=cuCtxSynchronize", .message = "the device has failed"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
