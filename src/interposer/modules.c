/* Loading and unloading device code. The driver would allocate its __managed__ variables. */
#include "interposer/arguments.h"
#include "interposer/checked.h"
#include "interposer/image.h"
#include "interposer/origins.h"
#include "interposer/twins.h"

#include <stdlib.h>
#include <unistd.h>

enum purpose {
    TO_LOAD,
    TO_LINK
};

static CUresult admit(const char *call, struct bytes image, enum purpose purpose)
{
    static const char *const reasons[] = {
        [IMAGE_OPAQUE] =
            "cannot be searched for __managed__ variables: it is damaged, or has no cubin or PTX",
        [IMAGE_NEEDS_LZ4] = "cannot be searched for __managed__ variables without liblz4.so.1",
        [IMAGE_NEEDS_ZSTD] = "cannot be searched for __managed__ variables without libzstd.so.1",
        [IMAGE_MANAGED] =
            "has __managed__ variables, which only the driver can allocate; use cudaMallocManaged",
    };
    DEFER_CANCELLATION;
    if (!image.start)
        return CUDA_ERROR_INVALID_VALUE;
    const enum image_verdict verdict = image_inspect(image);
    /* What the linker makes is a cubin, which has yet to be loaded. */
    if (verdict == IMAGE_CLEAN || (purpose == TO_LINK && verdict != IMAGE_MANAGED))
        return CUDA_SUCCESS;
    return report(verdict == IMAGE_OPAQUE ? CUDA_ERROR_INVALID_IMAGE : CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: the image %s", call, reasons[verdict]);
}

/* A file that cannot be read gives no start, and *result says why. */
static struct bytes open_file(const char *path, CUresult *result)
{
    const struct bytes file = path ? bytes_map_file(path) : (struct bytes){0};
    *result = file.start                ? CUDA_SUCCESS
              : !path                   ? CUDA_ERROR_INVALID_VALUE
              : access(path, R_OK) == 0 ? CUDA_ERROR_INVALID_IMAGE
                                        : CUDA_ERROR_FILE_NOT_FOUND;
    return file;
}

/* ---- Loading ---- */

/* One of the driver's calls that load, with its options. */
struct loading {
    const char *call;
    void *handle; /* points to the new CUmodule or CUlibrary */
    bool is_library;
    unsigned jit_count;
    CUjit_option *jit_options;
    void **jit_values;
    unsigned count;
    CUlibraryOption *options;
    void **values;
};

static CUresult load_ptx(const struct loading *loading, const char *ptx)
{
    return loading->is_library
               ? driver()->cuLibraryLoadData(loading->handle, ptx, loading->jit_options,
                                             loading->jit_values, loading->jit_count,
                                             loading->options, loading->values, loading->count)
               : driver()->cuModuleLoadDataEx(loading->handle, ptx, loading->jit_count,
                                              loading->jit_options, loading->jit_values);
}

static CUresult note_loaded(const struct loading *loading, struct bytes image, CUresult result)
{
    DEFER_CANCELLATION;
    if (result)
        return result;
    /* A context takes its modules with it unseen, and the driver then reuses their handles. */
    twins_forget(*(void **)loading->handle);
    origins_note_image(*(void **)loading->handle, loading->is_library, image);
    return CUDA_SUCCESS;
}

/* Returns true if that has settled the call: the image is refused, or loaded with twins added. */
static bool begin_loading(const struct loading *loading, struct bytes image, CUresult *result)
{
    DEFER_CANCELLATION;
    if ((*result = admit(loading->call, image, TO_LOAD)))
        return true;
    char *ptx = checked_is_on ? twins_add_to_image(image) : NULL;
    if (!ptx || note_loaded(loading, image, load_ptx(loading, ptx))) {
        free(ptx);
        return false;
    }
    twins_note_added(*(void **)loading->handle, ptx);
    return true;
}

#define LOAD(loading, image, original_call, result)                                                \
    (begin_loading(loading, image, &(result)) ? (result)                                           \
                                              : note_loaded(loading, image, original_call))

#define RETURN_LOADED_DATA(data, original_call, ...)                                               \
    const struct loading loading = {.call = __func__, __VA_ARGS__};                                \
    const struct bytes bytes = {data, SIZE_UNKNOWN};                                               \
    CUresult result;                                                                               \
    return LOAD(&loading, bytes, driver()->original_call, result)

#define RETURN_LOADED_FILE(path, original_call, ...)                                               \
    DEFER_CANCELLATION;                                                                            \
    const struct loading loading = {.call = __func__, __VA_ARGS__};                                \
    CUresult result;                                                                               \
    const struct bytes file = open_file(path, &result);                                            \
    if (result)                                                                                    \
        return result;                                                                             \
    result = LOAD(&loading, file, driver()->original_call, result);                                \
    bytes_unmap_file(file);                                                                        \
    return result

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
    RETURN_LOADED_FILE(path, cuModuleLoad(module, path), module);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    RETURN_LOADED_DATA(image, cuModuleLoadData(module, image), module);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    RETURN_LOADED_DATA(image, cuModuleLoadDataEx(module, image, count, options, values), module,
                       .jit_count = count, options, values);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    RETURN_LOADED_DATA(image, cuModuleLoadFatBinary(module, image), module);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count)
{
    RETURN_LOADED_DATA(image,
                       cuLibraryLoadData(library, image, jit_options, jit_values, jit_count,
                                         options, values, count),
                       library, .is_library = true, jit_count, jit_options, jit_values, count,
                       options, values);
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit_options,
                               void **jit_values, unsigned jit_count, CUlibraryOption *options,
                               void **values, unsigned count)
{
    RETURN_LOADED_FILE(path,
                       cuLibraryLoadFromFile(library, path, jit_options, jit_values, jit_count,
                                             options, values, count),
                       library, .is_library = true, jit_count, jit_options, jit_values, count,
                       options, values);
}

CUresult cuLibraryGetManaged(CUdeviceptr *address, size_t *size, CUlibrary library,
                             const char *name)
{
    (void)address, (void)size, (void)library, (void)name;
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: only the driver can allocate __managed__ variables", __func__);
}

/* ---- Linking ---- */

static CUresult admit_file_to_link(const char *call, const char *path)
{
    DEFER_CANCELLATION;
    CUresult result;
    const struct bytes file = open_file(path, &result);
    if (result)
        return result;
    result = admit(call, file, TO_LINK);
    bytes_unmap_file(file);
    return result;
}

#define WRAP_LINK_INPUTS(add_data, add_file)                                                       \
    CUresult add_data(CUlinkState state, CUjitInputType type, void *data, size_t size,             \
                      const char *name, unsigned count, CUjit_option *options, void **values)      \
    {                                                                                              \
        const CUresult refusal = admit(__func__, (struct bytes){data, size}, TO_LINK);             \
        return refusal                                                                             \
                   ? refusal                                                                       \
                   : driver()->add_data(state, type, data, size, name, count, options, values);    \
    }                                                                                              \
    CUresult add_file(CUlinkState state, CUjitInputType type, const char *path, unsigned count,    \
                      CUjit_option *options, void **values)                                        \
    {                                                                                              \
        const CUresult refusal = admit_file_to_link(__func__, path);                               \
        return refusal ? refusal : driver()->add_file(state, type, path, count, options, values);  \
    }

WRAP_LINK_INPUTS(cuLinkAddData, cuLinkAddFile)
WRAP_LINK_INPUTS(cuLinkAddData_v2, cuLinkAddFile_v2)

/* ---- Unloading ---- */

static void forget_module(const void *handle)
{
    twins_forget(handle);
    origins_forget(handle);
}

/* After any of these, the driver may give a function's handle to another function. */
#define WRAP_UNLOAD(symbol, type, forget)                                                          \
    CUresult symbol(type handle)                                                                   \
    {                                                                                              \
        DEFER_CANCELLATION;                                                                        \
        forget(handle);                                                                            \
        arguments_suspend_cache();                                                                 \
        const CUresult result = driver()->symbol(handle);                                          \
        arguments_resume_cache();                                                                  \
        return result;                                                                             \
    }

WRAP_UNLOAD(cuModuleUnload, CUmodule, forget_module)
WRAP_UNLOAD(cuLibraryUnload, CUlibrary, forget_module)
/* Ferry has its own reference to the primary context, which therefore outlives the program's. */
WRAP_UNLOAD(cuDevicePrimaryCtxRelease, CUdevice, (void))
WRAP_UNLOAD(cuDevicePrimaryCtxRelease_v2, CUdevice, (void))
