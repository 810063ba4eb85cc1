#include "limits/stand_in.h"

#include "base/error.h"
#include "driver/test_driver.h"
#include "kernels/builtin.h"
#include "support/harness.h"

#include <cuda.h>
#include <stdlib.h>

const bool stand_in_is_built = true;

static CUfunction stamp_function;
static size_t taken_by_others;

static void wake_nobody(void)
{
}

void stand_in_play(const ferry_kernel *kernel, ferry_view view, const void *args)
{
    view.thread = 0;
    view.threads = 1;
    view.wake_host = wake_nobody;
    kernel->emulate(&view, args);
}

#define BUILTIN(name, args)                                                                        \
    static void play_##name(const void *parameters)                                                \
    {                                                                                              \
        const ferry_view *view = parameters;                                                       \
        stand_in_play(&name, *view, view + 1);                                                     \
    }                                                                                              \
    static const struct test_kernel test_##name[] = {                                              \
        {#name "_cuda", play_##name, {sizeof(ferry_view), sizeof(struct args)}},                   \
        {#name "_cuda_with_extras", play_##name, {sizeof(ferry_view), sizeof(struct args)}}};

BUILTIN(builtin_fill, fill_args)
BUILTIN(builtin_copy, copy_args)
BUILTIN(builtin_discard, block_range)
BUILTIN(builtin_renew_leases, renewal)

static void stamp(const void *parameters)
{
    const struct stamp_job *job = parameters;
    for (uint32_t index = 0; index < job->count; index++)
        test_driver_write((uintptr_t)(job->words + index * job->stride),
                          &(uint32_t){job->seed + index}, sizeof *job->words);
}

static const struct test_kernel test_stamp = {"stamp", stamp, {sizeof(struct stamp_job)}};

void stand_in_use(void)
{
    static const struct test_kernel *const twins[] = {
        test_builtin_fill, test_builtin_copy, test_builtin_discard, test_builtin_renew_leases};
    CUcontext context;
    CUmodule module;
    setenv("FERRY_BACKEND", "cuda", true);
    test_driver_open_memory();
    for (size_t index = 0; index < 2 * LENGTH(twins); index++)
        test_driver_add_kernel(&twins[index / 2][index % 2]);
    test_driver_add_kernel(&test_stamp);
    require(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    require(!cuModuleLoadData(&module, "    ") &&
            !cuModuleGetFunction(&stamp_function, module, test_stamp.name));
}

bool stand_in_is_in_use(void)
{
    return stamp_function != NULL;
}

void stand_in_fail_when(bool (*fails)(bool releases))
{
    test_driver_fail_when(fails);
}

uint64_t stand_in_objects(void)
{
    return test_driver_count().objects;
}

size_t stand_in_device_bytes(void)
{
    return test_driver_count().device_bytes - taken_by_others;
}

void stand_in_take_all_but(size_t size)
{
    size_t unused;
    size_t total;
    CUdeviceptr taken;
    require(!cuMemGetInfo(&unused, &total) && !cuMemAlloc(&taken, unused - size));
    taken_by_others += unused - size;
}

int stand_in_stamp(struct stamp_job job)
{
    const CUresult result =
        cuLaunchKernel(stamp_function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&job}, NULL);
    return result ? error_set(EIO, "the program's own launch failed") : 0;
}
