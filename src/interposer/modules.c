/* Loading and unloading device code. The driver would allocate its __managed__ variables. */
#include "interposer/arguments.h"
#include "interposer/image.h"
#include "interposer/origins.h"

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

static CUresult admit_data(const char *call, const void *image)
{
    return admit(call, (struct bytes){image, SIZE_UNKNOWN}, TO_LOAD);
}

static CUresult admit_file(const char *call, const char *path, enum purpose purpose)
{
    DEFER_CANCELLATION;
    if (!path)
        return CUDA_ERROR_INVALID_VALUE;
    const struct bytes file = bytes_map_file(path);
    if (!file.start)
        return access(path, R_OK) == 0 ? CUDA_ERROR_INVALID_IMAGE : CUDA_ERROR_FILE_NOT_FOUND;
    const CUresult result = admit(call, file, purpose);
    bytes_unmap_file(file);
    return result;
}

/* `handle` points to the new CUmodule or CUlibrary. */
static CUresult loaded_data(CUresult result, const void *handle, const void *image)
{
    if (!result)
        origins_note_image(*(void *const *)handle, (struct bytes){image, SIZE_UNKNOWN});
    return result;
}

static CUresult loaded_file(CUresult result, const void *handle, const char *path)
{
    if (result || !origins_are_kept())
        return result;
    DEFER_CANCELLATION;
    const struct bytes file = bytes_map_file(path);
    origins_note_image(*(void *const *)handle, file);
    bytes_unmap_file(file);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
    const CUresult refusal = admit_file(__func__, path, TO_LOAD);
    return refusal ? refusal : loaded_file(driver()->cuModuleLoad(module, path), module, path);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    const CUresult refusal = admit_data(__func__, image);
    return refusal ? refusal
                   : loaded_data(driver()->cuModuleLoadData(module, image), module, image);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    const CUresult refusal = admit_data(__func__, image);
    return refusal
               ? refusal
               : loaded_data(driver()->cuModuleLoadDataEx(module, image, count, options, values),
                             module, image);
}

CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    const CUresult refusal = admit_data(__func__, image);
    return refusal ? refusal
                   : loaded_data(driver()->cuModuleLoadFatBinary(module, image), module, image);
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                           void **jit_values, unsigned jit_count, CUlibraryOption *options,
                           void **values, unsigned count)
{
    const CUresult refusal = admit_data(__func__, image);
    return refusal
               ? refusal
               : loaded_data(driver()->cuLibraryLoadData(library, image, jit_options, jit_values,
                                                         jit_count, options, values, count),
                             library, image);
}

CUresult cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit_options,
                               void **jit_values, unsigned jit_count, CUlibraryOption *options,
                               void **values, unsigned count)
{
    const CUresult refusal = admit_file(__func__, path, TO_LOAD);
    return refusal
               ? refusal
               : loaded_file(driver()->cuLibraryLoadFromFile(library, path, jit_options, jit_values,
                                                             jit_count, options, values, count),
                             library, path);
}

CUresult cuLibraryGetManaged(CUdeviceptr *address, size_t *size, CUlibrary library,
                             const char *name)
{
    (void)address, (void)size, (void)library, (void)name;
    return report(CUDA_ERROR_NOT_SUPPORTED,
                  "refused %s: only the driver can allocate __managed__ variables", __func__);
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
        const CUresult refusal = admit_file(__func__, path, TO_LINK);                              \
        return refusal ? refusal : driver()->add_file(state, type, path, count, options, values);  \
    }

WRAP_LINK_INPUTS(cuLinkAddData, cuLinkAddFile)
WRAP_LINK_INPUTS(cuLinkAddData_v2, cuLinkAddFile_v2)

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

WRAP_UNLOAD(cuModuleUnload, CUmodule, origins_forget)
WRAP_UNLOAD(cuLibraryUnload, CUlibrary, origins_forget)
/* Ferry has its own reference to the primary context, which therefore outlives the program's. */
WRAP_UNLOAD(cuDevicePrimaryCtxRelease, CUdevice, (void))
WRAP_UNLOAD(cuDevicePrimaryCtxRelease_v2, CUdevice, (void))
