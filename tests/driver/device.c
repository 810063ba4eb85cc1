/* The devices, and their contexts. */
#include "driver/page_table.h"
#include "driver/versions.h"

#include <stdio.h>
#include <stdlib.h>

#define CONTEXT_STACK_DEPTH 8

static struct CUctx_st primaries[MOST_DEVICES] = {{.device = 0}, {.device = 1}};
static _Thread_local CUcontext pushed[CONTEXT_STACK_DEPTH];
static _Thread_local size_t pushed_count;

static int count_devices(void)
{
    return getenv(TEST_DRIVER_SECOND_DEVICE) ? 2 : 1;
}

static CUresult check_device(CUdevice device)
{
    return device >= 0 && device < count_devices() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

ENTRY(cuDriverGetVersion, 2020, NEEDS_NOTHING, (int *version), (version))
{
    *version = driver_version();
    return CUDA_SUCCESS;
}

ENTRY(cuGetErrorString, 6000, NEEDS_NOTHING, (CUresult error, const char **text), (error, text))
{
    *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the test driver refused";
    return CUDA_SUCCESS;
}

ENTRY(cuDeviceGetCount, 2000, NEEDS_INIT, (int *count), (count))
{
    *count = count_devices();
    return CUDA_SUCCESS;
}

ENTRY(cuDeviceGet, 2000, NEEDS_INIT, (CUdevice * device, int ordinal), (device, ordinal))
{
    *device = ordinal;
    return check_device(ordinal);
}

ENTRY(cuDeviceGetName, 2000, NEEDS_INIT, (char *name, int size, CUdevice device),
      (name, size, device))
{
    (void)snprintf(name, (size_t)size, "%s", TEST_DRIVER_NAME);
    return check_device(device);
}

ENTRY(cuDeviceGetUuid_v2, 11040, NEEDS_INIT, (CUuuid * uuid, CUdevice device), (uuid, device))
{
    *uuid = (CUuuid){{0x7e, 0x57, [15] = (char)device}};
    return check_device(device);
}

ENTRY(cuDeviceTotalMem_v2, 3020, NEEDS_INIT, (size_t * size, CUdevice device), (size, device))
{
    *size = TEST_DRIVER_MEMORY;
    return check_device(device);
}

/* Managed memory is denied and pageable access claimed, so that a test sees them overridden. */
ENTRY(cuDeviceGetAttribute, 2000, NEEDS_INIT,
      (int *value, CUdevice_attribute attribute, CUdevice device), (value, attribute, device))
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = 9;
        break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = 2;
        break;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        *value = device_has_virtual_memory();
        break;
    case CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED:
        *value = misbehaviour_limit(TEST_DRIVER_COMPRESSIBLE) != SIZE_MAX;
        break;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
        *value = 1;
        break;
    default:
        *value = 0;
    }
    return check_device(device);
}

ENTRY(cuDevicePrimaryCtxRetain, 7000, NEEDS_INIT, (CUcontext * context, CUdevice device),
      (context, device))
{
    if (check_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *context = &primaries[device];
    (*context)->retained++;
    return CUDA_SUCCESS;
}

ENTRY(cuDevicePrimaryCtxRelease_v2, 11000, NEEDS_INIT, (CUdevice device), (device))
{
    if (check_device(device))
        return CUDA_ERROR_INVALID_DEVICE;
    if (!primaries[device].retained)
        return driver_complain(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    primaries[device].retained--;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxGetCurrent, 4000, NEEDS_INIT, (CUcontext * context), (context))
{
    *context = this_thread.context;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxSetCurrent, 4000, NEEDS_INIT, (CUcontext context), (context))
{
    this_thread.context = context;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxPushCurrent_v2, 4000, NEEDS_INIT, (CUcontext context), (context))
{
    if (pushed_count == CONTEXT_STACK_DEPTH)
        return driver_complain(CUDA_ERROR_OUT_OF_MEMORY, "contexts are pushed and never popped");
    pushed[pushed_count++] = this_thread.context;
    this_thread.context = context;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxPopCurrent_v2, 4000, NEEDS_CONTEXT, (CUcontext * context), (context))
{
    if (context)
        *context = this_thread.context;
    this_thread.context = pushed_count ? pushed[--pushed_count] : NULL;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxGetDevice, 2000, NEEDS_CONTEXT, (CUdevice * device), (device))
{
    *device = this_thread.context->device;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxSetFlags, 12010, NEEDS_CONTEXT, (unsigned flags), (flags))
{
    this_thread.context->flags = flags;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxGetFlags, 7000, NEEDS_CONTEXT, (unsigned *flags), (flags))
{
    *flags = this_thread.context->flags;
    return CUDA_SUCCESS;
}

/* It keeps everything, since only the interposer's part in a reset is tested. */
ENTRY(cuDevicePrimaryCtxReset_v2, 11000, NEEDS_INIT, (CUdevice device), (device))
{
    return check_device(device);
}

/* ---- The program's own contexts. Destroying one frees nothing but its handle. ---- */

#define MOST_CONTEXTS 4

static struct CUctx_st created[MOST_CONTEXTS];

/* Like the real driver, it reuses handles. */
static CUresult create_context(CUcontext *context, CUdevice device)
{
    for (*context = created; *context < created + MOST_CONTEXTS; ++*context)
        if (!(*context)->retained) {
            **context = (struct CUctx_st){.device = device, .retained = 1};
            return check_device(device);
        }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

ENTRY(cuCtxCreate_v4, 12050, NEEDS_INIT,
      (CUcontext * context, CUctxCreateParams *parameters, unsigned flags, CUdevice device),
      (context, parameters, flags, device))
{
    (void)parameters, (void)flags;
    const CUresult result = create_context(context, device);
    return result ? result : cuCtxPushCurrent_v2_body(*context);
}

ENTRY(cuCtxCreate_v2, 3020, NEEDS_INIT, (CUcontext * context, unsigned flags, CUdevice device),
      (context, flags, device))
{
    return cuCtxCreate_v4_body(context, NULL, flags, device);
}

ENTRY(cuCtxDestroy_v2, 4000, NEEDS_INIT, (CUcontext context), (context))
{
    if (!context || context == &primaries[context->device] || !context->retained)
        return CUDA_ERROR_INVALID_CONTEXT;
    context->retained = 0;
    return context == this_thread.context ? cuCtxPopCurrent_v2_body(NULL) : CUDA_SUCCESS;
}

ENTRY(cuCtxAttach, 2000, NEEDS_CONTEXT, (CUcontext * context, unsigned flags), (context, flags))
{
    (void)flags;
    *context = this_thread.context;
    (*context)->retained++;
    return CUDA_SUCCESS;
}

ENTRY(cuCtxDetach, 2000, NEEDS_CONTEXT, (CUcontext context), (context))
{
    if (context != this_thread.context)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context->retained == 1)
        return cuCtxDestroy_v2_body(context);
    context->retained--;
    return CUDA_SUCCESS;
}

ENTRY(cuGreenCtxCreate, 12040, NEEDS_INIT,
      (CUgreenCtx * green, CUdevResourceDesc resources, CUdevice device, unsigned flags),
      (green, resources, device, flags))
{
    (void)resources, (void)flags;
    return create_context((CUcontext *)green, device);
}

ENTRY(cuCtxFromGreenCtx, 12040, NEEDS_INIT, (CUcontext * context, CUgreenCtx green),
      (context, green))
{
    *context = (CUcontext)green;
    return CUDA_SUCCESS;
}

ENTRY(cuGreenCtxDestroy, 12040, NEEDS_INIT, (CUgreenCtx green), (green))
{
    return cuCtxDestroy_v2_body((CUcontext)green);
}
