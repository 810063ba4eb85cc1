#include "interposer/support/gpu.h"

#include "interposer/support/kernels.h"

#include <ferry/plain.h>

static const char empty_ptx[] = ".version 8.0\n.target sm_75\n.address_size 64\n";

struct kernels kernels;
static CUcontext context;
static CUmodule module;

CUfunction gpu_load(const struct test_kernel *kernel)
{
    CUfunction function;
    test_driver_add_kernel(kernel);
    require_ok(cuModuleGetFunction(&function, module, kernel->name));
    return function;
}

void gpu_enter(void)
{
    require_ok(cuCtxSetCurrent(context));
}

void gpu_open(void)
{
    require_test_driver();
    require_ok(cuInit(0));
    require_ok(cuDevicePrimaryCtxRetain(&context, 0));
    gpu_enter();
    test_driver_add_kernel(&kernel_strided_copy);
    test_driver_add_kernel(&kernel_strided_fill);
    require_ok(cuModuleLoadData(&module, empty_ptx));
    kernels =
        (struct kernels){gpu_load(&kernel_add), gpu_load(&kernel_slow_fill),
                         gpu_load(&kernel_follow), gpu_load(&kernel_await), gpu_load(&kernel_spin)};
}

void *gpu_look_up(const char *name, int version, bool per_thread)
{
    void *address = NULL;
    const cuuint64_t flags = per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0;
    require_ok(cuGetProcAddress(name, &address, version, flags, NULL));
    require(address);
    return address;
}

bool is_served(CUdeviceptr address)
{
    return PRELOADED(ferry_owns)((void *)address) &&
           cuMemGetAddressRange(NULL, NULL, address) == CUDA_SUCCESS;
}

CUstream new_stream(void)
{
    CUstream stream;
    require_ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

void *new_managed(size_t size)
{
    CUdeviceptr address;
    require_ok(cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL));
    return (void *)address;
}

uint32_t *new_numbers(size_t size)
{
    uint32_t *words = new_managed(size);
    number_from(words, size, 0);
    return words;
}

void launch(CUfunction kernel, struct array_job job, CUstream stream)
{
    require_ok(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, JOB_PARAMETERS(job), NULL));
}

void launch_add(uint32_t *words, size_t size, uint32_t value, CUstream stream)
{
    launch(kernels.add, (struct array_job){words, size, value}, stream);
}

void number_from(uint32_t *words, size_t size, uint32_t first)
{
    for (uint32_t index = 0; index < size / sizeof *words; index++)
        words[index] = first + index;
}

static bool is_sequence(const uint32_t *words, size_t size, uint32_t first, uint32_t step)
{
    for (uint32_t index = 0; index < size / sizeof *words; index++) {
        if (words[index] != first + index * step) {
            (void)fprintf(stderr, "word %u is %u, not %u\n", index, words[index],
                          first + index * step);
            return false;
        }
    }
    return true;
}

bool is_numbered_from(const uint32_t *words, size_t size, uint32_t first)
{
    return is_sequence(words, size, first, 1);
}

bool is_filled_with(const uint32_t *words, size_t size, uint32_t value)
{
    return is_sequence(words, size, value, 0);
}
