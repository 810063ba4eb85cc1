/*
 * What the interposer needs to make checked twins. It is refused until test_driver_open_memory,
 * without which they could not run. The "cubin" that it makes is its input.
 */
#include "driver/entry.h"
#include "driver/page_table.h"

#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct CUlinkState_st {
    char *text;
};

ENTRY(cuLinkCreate_v2, 6050, NEEDS_CONTEXT,
      (unsigned count, CUjit_option *options, void **values, CUlinkState *state),
      (count, options, values, state))
{
    if (!device_memory_is_open)
        return CUDA_ERROR_NOT_SUPPORTED;
    return (*state = calloc(1, sizeof **state)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

ENTRY(cuLinkAddData_v2, 6050, NEEDS_CONTEXT,
      (CUlinkState state, CUjitInputType type, void *data, size_t size, const char *name,
       unsigned count, CUjit_option *options, void **values),
      (state, type, data, size, name, count, options, values))
{
    if (!state || type != CU_JIT_INPUT_PTX || state->text)
        return CUDA_ERROR_NOT_SUPPORTED;
    return (state->text = strndup(data, size)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

ENTRY(cuLinkComplete, 5050, NEEDS_CONTEXT, (CUlinkState state, void **cubin, size_t *size),
      (state, cubin, size))
{
    *cubin = state->text;
    *size = strlen(state->text) + 1;
    return CUDA_SUCCESS;
}

ENTRY(cuLinkDestroy, 5050, NEEDS_CONTEXT, (CUlinkState state), (state))
{
    free(state->text);
    free(state);
    return CUDA_SUCCESS;
}

/* Every module has one variable, which is called "amount". */
ENTRY(cuModuleGetGlobal_v2, 3020, NEEDS_CONTEXT,
      (CUdeviceptr * address, size_t *size, CUmodule module, const char *name),
      (address, size, module, name))
{
    static uint32_t amount;
    if (strcmp(name, "amount") != 0)
        return CUDA_ERROR_NOT_FOUND;
    *address = (uintptr_t)&amount;
    return CUDA_SUCCESS;
}
