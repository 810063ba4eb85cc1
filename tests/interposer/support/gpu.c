#include "interposer/support/gpu.h"

#include "interposer/support/kernels.h"
#include "interposer/support/scenario.h"

#include <ferry/plain.h>

#define PTX_HEADER ".version 7.4\n.target sm_75\n.address_size 64\n"

struct kernels kernels;
static CUcontext context;
static CUmodule empty_module;

/* Drivers before 12.4 leave the interposer to read the parameters from the module. */
static CUmodule module_for(const struct test_kernel *kernel)
{
    int version;
    require_ok(cuDriverGetVersion(&version));
    if (version >= 12040)
        return empty_module;
    char ptx[1024];
    int length = snprintf(ptx, sizeof ptx, PTX_HEADER ".entry %s(", kernel->name);
    for (int index = 0; index < TEST_DRIVER_MOST_PARAMETERS; index++) {
        const size_t size = kernel->parameter_sizes[index];
        if (size)
            length +=
                snprintf(ptx + length, sizeof ptx - length, "%s.param .align %zu .b8 p%d[%zu]",
                         index ? ", " : "", size < 8 ? size : 8, index, size);
    }
    (void)snprintf(ptx + length, sizeof ptx - length, ") { ret; }");
    CUmodule module;
    require_ok(cuModuleLoadData(&module, ptx));
    return module;
}

CUfunction gpu_load(const struct test_kernel *kernel)
{
    CUfunction function;
    test_driver_add_kernel(kernel);
    require_ok(cuModuleGetFunction(&function, module_for(kernel), kernel->name));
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
    require_ok(cuModuleLoadData(&empty_module, PTX_HEADER));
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

bool launch_names_its_array(CUfunction add)
{
    const size_t size = BUDGET / 2;
    uint32_t *arrays[] = {new_numbers(2 * BUDGET), new_numbers(size), new_numbers(2 * BUDGET)};
    const uint64_t over_the_link = test_driver_count().kernel_host_bytes;
    launch(add, (struct array_job){arrays[1], size, 1}, NULL);
    require_ok(cuCtxSynchronize());
    require(is_numbered_from(arrays[1], size, 1));
    for (size_t index = 0; index < LENGTH(arrays); index++)
        require_ok(cuMemFree((CUdeviceptr)arrays[index]));
    return test_driver_count().kernel_host_bytes == over_the_link;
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
