/* Loading and unloading device code. The driver must not see its __managed__ variables. */
#include "interposer/arguments.h"
#include "interposer/checked.h"
#include "interposer/image.h"
#include "interposer/links.h"
#include "interposer/origins.h"
#include "interposer/twins.h"
#include "interposer/variables.h"

#include <stdlib.h>
#include <unistd.h>

static CUresult refuse(const char *call, enum image_verdict verdict)
{
    static const char *const reasons[] = {
        [IMAGE_OPAQUE] =
            "cannot be searched for __managed__ variables: it is damaged, or has no cubin or PTX",
        [IMAGE_NEEDS_LZ4] = "cannot be searched for __managed__ variables without liblz4.so.1",
        [IMAGE_NEEDS_ZSTD] = "cannot be searched for __managed__ variables without libzstd.so.1",
        [IMAGE_MANAGED] =
            "has __managed__ variables, which Ferry cannot serve in code to be linked",
    };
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
    variables_destroy(variables_detach(*(void **)loading->handle));
    origins_note_image(*(void **)loading->handle, loading->is_library, image);
    for (unsigned index = 0; loading->jit_options && index < loading->jit_count; index++)
        if (loading->jit_options[index] == CU_JIT_CACHE_MODE)
            twins_note_cache_option(*(void **)loading->handle);
    return CUDA_SUCCESS;
}

static bool load_with_twins(const struct loading *loading, struct bytes image)
{
    char *ptx = checked_is_on ? twins_add_to_image(image) : NULL;
    if (!ptx || note_loaded(loading, image, load_ptx(loading, ptx))) {
        free(ptx);
        return false;
    }
    twins_note_added(*(void **)loading->handle, ptx);
    return true;
}

static CUresult load_with_variables(const struct loading *loading, struct bytes image)
{
    struct variables *variables;
    CUresult result = variables_create(loading->call, image, loading->is_library, &variables);
    if (result)
        return result;
    const struct bytes ptx = variables_ptx(variables);
    if (!load_with_twins(loading, ptx) &&
        (result = note_loaded(loading, ptx, load_ptx(loading, ptx.start)))) {
        report(result,
               "%s failed on the PTX that Ferry made of an image with __managed__ variables",
               loading->call);
    } else if (!variables_attach(variables, *(void **)loading->handle)) {
        (void)(loading->is_library ? cuLibraryUnload(*(CUlibrary *)loading->handle)
                                   : cuModuleUnload(*(CUmodule *)loading->handle));
        result = CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (result)
        variables_destroy(variables);
    return result;
}

/* Returns true if that has settled the call: the image is refused, or PTX has taken its place. */
static bool begin_loading(const struct loading *loading, struct bytes image, CUresult *result)
{
    DEFER_CANCELLATION;
    *result = CUDA_ERROR_INVALID_VALUE;
    if (!image.start)
        return true;
    const enum image_verdict verdict = image_inspect(image);
    *result = verdict == IMAGE_CLEAN     ? CUDA_SUCCESS
              : verdict == IMAGE_MANAGED ? load_with_variables(loading, image)
                                         : refuse(loading->call, verdict);
    return verdict != IMAGE_CLEAN || load_with_twins(loading, image);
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

/* ---- Linking ---- */

/* Other verdicts can wait: what the linker makes is a cubin, which has yet to be loaded. */
static CUresult admit_to_link(const char *call, struct bytes input)
{
    DEFER_CANCELLATION;
    if (!input.start)
        return CUDA_ERROR_INVALID_VALUE;
    return image_inspect(input) == IMAGE_MANAGED ? refuse(call, IMAGE_MANAGED) : CUDA_SUCCESS;
}

#define WRAP_LINK_INPUTS(add_data, add_file)                                                       \
    CUresult add_data(CUlinkState state, CUjitInputType type, void *data, size_t size,             \
                      const char *name, unsigned count, CUjit_option *options, void **values)      \
    {                                                                                              \
        const struct bytes input = {data, size};                                                   \
        CUresult result = admit_to_link(__func__, input);                                          \
        if (!result &&                                                                             \
            !(result = driver()->add_data(state, type, data, size, name, count, options, values))) \
            links_note_input(state, type, name, input);                                            \
        return result;                                                                             \
    }                                                                                              \
    CUresult add_file(CUlinkState state, CUjitInputType type, const char *path, unsigned count,    \
                      CUjit_option *options, void **values)                                        \
    {                                                                                              \
        DEFER_CANCELLATION;                                                                        \
        CUresult result;                                                                           \
        const struct bytes file = open_file(path, &result);                                        \
        if (!result && !(result = admit_to_link(__func__, file)) &&                                \
            !(result = driver()->add_file(state, type, path, count, options, values)))             \
            links_note_input(state, type, path, file);                                             \
        bytes_unmap_file(file);                                                                    \
        return result;                                                                             \
    }

WRAP_LINK_INPUTS(cuLinkAddData, cuLinkAddFile)
WRAP_LINK_INPUTS(cuLinkAddData_v2, cuLinkAddFile_v2)

/* ---- Unloading ---- */

/* After any of these, the driver may give a function's handle to another function. */
#define WRAP_UNLOAD(symbol, type)                                                                  \
    CUresult symbol(type handle)                                                                   \
    {                                                                                              \
        DEFER_CANCELLATION;                                                                        \
        struct variables *variables = variables_detach(handle);                                    \
        twins_forget(handle);                                                                      \
        origins_forget(handle);                                                                    \
        arguments_suspend_cache();                                                                 \
        const CUresult result = driver()->symbol(handle);                                          \
        arguments_resume_cache();                                                                  \
        if (!result)                                                                               \
            variables_destroy(variables);                                                          \
        else if (variables)                                                                        \
            (void)variables_attach(variables, handle);                                             \
        return result;                                                                             \
    }

WRAP_UNLOAD(cuModuleUnload, CUmodule)
WRAP_UNLOAD(cuLibraryUnload, CUlibrary)

/* Ferry has its own reference to the primary context, which therefore outlives the program's. */
static CUresult release(CUresult (*real)(CUdevice), CUdevice device)
{
    DEFER_CANCELLATION;
    arguments_suspend_cache();
    const CUresult result = real(device);
    arguments_resume_cache();
    return result;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    return release(driver()->cuDevicePrimaryCtxRelease, device);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    return release(driver()->cuDevicePrimaryCtxRelease_v2, device);
}
