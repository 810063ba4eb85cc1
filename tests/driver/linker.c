/*
 * What the interposer needs to make checked twins. It is refused until test_driver_open_memory,
 * without which they could not run. The "cubin" that it makes has the text of its inputs.
 */
#include "driver/entry.h"
#include "driver/page_table.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct CUlinkState_st {
    FILE *stream;
    char *cubin;
    size_t size;
};

static const Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                                  .e_machine = EM_CUDA,
                                  .e_shnum = 1};

ENTRY(cuLinkCreate_v2, 6050, NEEDS_CONTEXT,
      (unsigned count, CUjit_option *options, void **values, CUlinkState *state),
      (count, options, values, state))
{
    if (!device_memory_is_open)
        return CUDA_ERROR_NOT_SUPPORTED;
    CUlinkState made = *state = calloc(1, sizeof *made);
    if (!made || !(made->stream = open_memstream(&made->cubin, &made->size)))
        abort();
    (void)fwrite(&header, sizeof header, 1, made->stream);
    return CUDA_SUCCESS;
}

ENTRY(cuLinkAddData_v2, 6050, NEEDS_CONTEXT,
      (CUlinkState state, CUjitInputType type, void *data, size_t size, const char *name,
       unsigned count, CUjit_option *options, void **values),
      (state, type, data, size, name, count, options, values))
{
    (void)fwrite(data, strnlen(data, size), 1, state->stream);
    return CUDA_SUCCESS;
}

ENTRY(cuLinkComplete, 5050, NEEDS_CONTEXT, (CUlinkState state, void **cubin, size_t *size),
      (state, cubin, size))
{
    const Elf64_Off sections = (Elf64_Off)ftell(state->stream);
    (void)fwrite(&(Elf64_Shdr){0}, sizeof(Elf64_Shdr), 1, state->stream);
    (void)fflush(state->stream);
    ((Elf64_Ehdr *)state->cubin)->e_shoff = sections;
    *cubin = state->cubin;
    *size = state->size;
    return CUDA_SUCCESS;
}

ENTRY(cuLinkDestroy, 5050, NEEDS_CONTEXT, (CUlinkState state), (state))
{
    (void)fclose(state->stream);
    free(state->cubin);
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
