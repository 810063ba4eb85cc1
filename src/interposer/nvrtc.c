/* As in blas.c, the wrapper is exported once for each release, under its symbol version. */
#include "interposer/nvrtc.h"

#include "interposer/driver.h"
#include "interposer/objects.h"
#include "interposer/recipes.h"
#include "interposer/symbols.h"

#include <dlfcn.h>
#include <stdlib.h>

#define NVRTC_ERROR_INTERNAL_ERROR 11

typedef int get_size(void *program, size_t *size);
typedef int get_code(void *program, char *code);

/* A program keeps the PTX that its cubin was assembled from. Its size counts a final zero. */
static void note_recipe(void *library, void *program, const char *cubin)
{
    get_size *get_cubin_size = (get_size *)driver_real_dlsym()(library, "nvrtcGetCUBINSize");
    get_size *get_ptx_size = (get_size *)driver_real_dlsym()(library, "nvrtcGetPTXSize");
    get_code *get_ptx = (get_code *)driver_real_dlsym()(library, "nvrtcGetPTX");
    size_t cubin_size, ptx_size;
    if (!get_cubin_size || !get_ptx_size || !get_ptx || get_cubin_size(program, &cubin_size) ||
        get_ptx_size(program, &ptx_size) || ptx_size <= 1)
        return;
    char *ptx = malloc(ptx_size);
    if (ptx && get_ptx(program, ptx) == 0)
        recipes_note((struct bytes){cubin, cubin_size}, (struct bytes){ptx, ptx_size});
    free(ptx);
}

static int get_cubin(struct symbol *symbol, const void *caller, void *program, char *cubin)
{
    DEFER_CANCELLATION;
    get_code *real = (get_code *)symbol_find(symbol, caller);
    const int status = real ? real(program, cubin) : NVRTC_ERROR_INTERNAL_ERROR;
    void *library = status ? NULL : dlopen(objects_path((void *)real), RTLD_LAZY | RTLD_NOLOAD);
    if (library) {
        note_recipe(library, program, cubin);
        dlclose(library);
    }
    return status;
}

#define DEFINE_RELEASE(release, version)                                                           \
    FERRY_API int nvrtc_wrapper_##release(void *program, char *cubin);                             \
    __asm__(".symver nvrtc_wrapper_" #release ", nvrtcGetCUBIN@" version);                         \
    static struct symbol get_cubin_##release = {"nvrtcGetCUBIN", version,                          \
                                                .wrapper = nvrtc_wrapper_##release};               \
    int nvrtc_wrapper_##release(void *program, char *cubin)                                        \
    {                                                                                              \
        return get_cubin(&get_cubin_##release, __builtin_return_address(0), program, cubin);       \
    }

DEFINE_RELEASE(11, "libnvrtc.so.11.2")
DEFINE_RELEASE(12, "libnvrtc.so.12")
DEFINE_RELEASE(13, "libnvrtc.so.13")

void *nvrtc_look_up(void *handle, const char *name, const void *caller)
{
    static struct symbol *const wrapped[] = {&get_cubin_11, &get_cubin_12, &get_cubin_13};
    return symbols_look_up(wrapped, LENGTH(wrapped), handle, name, caller);
}
