/* Any image loads that is not too new, and has a function of any name. Managed ones are recorded.
 */
#include "driver/modules.h"

#include "driver/versions.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FATBIN_WRAPPER_MAGIC 0x466243b1
#define LARGEST_FILE (1 << 20)
#define MOST_MODULES 4096

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct fatbin_wrapper {
    uint32_t magic, version;
    const char *image;
};

static CUfunction functions;
static const char *managed_image;
static size_t managed_size;
static char *latest_image;
static bool is_loaded[MOST_MODULES]; /* a handle points to one of these */

static CUfunction find_function(const char *name)
{
    for (CUfunction function = functions; function; function = function->next)
        if (strcmp(function->name, name) == 0)
            return function;
    CUfunction function = malloc(sizeof *function);
    if (!function)
        abort();
    *function = (struct CUfunc_st){.next = functions, .name = strdup(name)};
    return functions = function;
}

void test_driver_add_kernel(const struct test_kernel *kernel)
{
    driver_lock();
    find_function(kernel->name)->kernel = kernel;
    driver_unlock();
}

void test_driver_declare_managed(const void *image, size_t size)
{
    driver_lock();
    managed_image = image;
    managed_size = size;
    driver_unlock();
}

const char *test_driver_latest_image(void)
{
    return latest_image;
}

bool function_parameter(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    if (!function->kernel || index >= TEST_DRIVER_MOST_PARAMETERS)
        return false;
    *offset = *size = 0;
    for (size_t earlier = 0; earlier <= index; earlier++) {
        *offset += *size;
        *size = function->kernel->parameter_sizes[earlier];
        if (!*size)
            return false;
        *offset += -*offset % (*size < sizeof(void *) ? *size : sizeof(void *));
    }
    return true;
}

/* Byte by byte, because an image's size is unknown: another one differs before it ends. */
static bool is_declared_managed(const char *image)
{
    size_t same = 0;
    while (same < managed_size && image[same] == managed_image[same])
        same++;
    return managed_size && same == managed_size;
}

static CUresult load_image(void *handle, const char *image)
{
    struct fatbin_wrapper wrapper;
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(&wrapper.magic, image, sizeof wrapper.magic);
    if (wrapper.magic == FATBIN_WRAPPER_MAGIC) {
        memcpy(&wrapper, image, sizeof wrapper);
        image = wrapper.image;
    }
    free(latest_image);
    latest_image = strdup(image + (strncmp(image, ELFMAG, SELFMAG) ? 0 : sizeof(Elf64_Ehdr)));
    if (is_declared_managed(image) || strstr(latest_image, ".attribute(.managed)"))
        driver_record("managed module");
    const CUresult result = versions_check_image(image);
    /* Like the real driver, it reuses handles. */
    bool *module = memchr(is_loaded, false, sizeof is_loaded);
    if (result || !module)
        return result ? result : CUDA_ERROR_OUT_OF_MEMORY;
    *module = true;
    *(void **)handle = module;
    return CUDA_SUCCESS;
}

static CUresult unload(void *module)
{
    if ((uintptr_t)module - (uintptr_t)is_loaded >= MOST_MODULES)
        return CUDA_ERROR_INVALID_HANDLE;
    *(bool *)module = false;
    return CUDA_SUCCESS;
}

static CUresult load_file(void *handle, const char *path)
{
    static char image[LARGEST_FILE + 1];
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_FILE_NOT_FOUND;
    const ssize_t size = read(file, image, LARGEST_FILE);
    close(file);
    if (size <= 0)
        return CUDA_ERROR_INVALID_IMAGE;
    image[size] = '\0';
    return load_image(handle, image);
}

static CUresult give_function(void *handle, const char *name)
{
    *(CUfunction *)handle = find_function(name);
    return CUDA_SUCCESS;
}

static CUresult describe_parameter(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    size_t ignored;
    return function_parameter(function, index, offset, size ? size : &ignored)
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}

ENTRY(cuModuleLoad, 2000, NEEDS_CONTEXT, (CUmodule * module, const char *path), (module, path))
{
    return load_file(module, path);
}

ENTRY(cuModuleLoadData, 2000, NEEDS_CONTEXT, (CUmodule * module, const void *image),
      (module, image))
{
    return load_image(module, image);
}

ENTRY(cuModuleLoadDataEx, 2010, NEEDS_CONTEXT,
      (CUmodule * module, const void *image, unsigned option_count, CUjit_option *options,
       void **values),
      (module, image, option_count, options, values))
{
    return load_image(module, image);
}

ENTRY(cuModuleLoadFatBinary, 2000, NEEDS_CONTEXT, (CUmodule * module, const void *image),
      (module, image))
{
    return load_image(module, image);
}

ENTRY(cuLibraryLoadData, 12000, NEEDS_INIT,
      (CUlibrary * library, const void *image, CUjit_option *options, void **values,
       unsigned option_count, CUlibraryOption *library_options, void **library_values,
       unsigned library_option_count),
      (library, image, options, values, option_count, library_options, library_values,
       library_option_count))
{
    return load_image(library, image);
}

ENTRY(cuLibraryLoadFromFile, 12000, NEEDS_INIT,
      (CUlibrary * library, const char *path, CUjit_option *options, void **values,
       unsigned option_count, CUlibraryOption *library_options, void **library_values,
       unsigned library_option_count),
      (library, path, options, values, option_count, library_options, library_values,
       library_option_count))
{
    return load_file(library, path);
}

ENTRY(cuModuleUnload, 2000, NEEDS_CONTEXT, (CUmodule module), (module))
{
    return unload(module);
}

ENTRY(cuLibraryUnload, 12000, NEEDS_INIT, (CUlibrary library), (library))
{
    return unload(library);
}

ENTRY(cuModuleGetFunction, 2000, NEEDS_CONTEXT,
      (CUfunction * function, CUmodule module, const char *name), (function, module, name))
{
    return give_function(function, name);
}

/* It lists only one, which may be any. */
ENTRY(cuModuleGetFunctionCount, 12040, NEEDS_CONTEXT, (unsigned *count, CUmodule module),
      (count, module))
{
    *count = 1;
    return CUDA_SUCCESS;
}

ENTRY(cuModuleEnumerateFunctions, 12040, NEEDS_CONTEXT,
      (CUfunction * listed, unsigned count, CUmodule module), (listed, count, module))
{
    *listed = functions;
    return CUDA_SUCCESS;
}

ENTRY(cuFuncLoad, 12040, NEEDS_CONTEXT, (CUfunction function), (function))
{
    return CUDA_SUCCESS;
}

ENTRY(cuLibraryGetKernel, 12000, NEEDS_INIT,
      (CUkernel * kernel, CUlibrary library, const char *name), (kernel, library, name))
{
    return give_function(kernel, name);
}

ENTRY(cuFuncGetParamInfo, 12040, NEEDS_INIT,
      (CUfunction function, size_t index, size_t *offset, size_t *size),
      (function, index, offset, size))
{
    return describe_parameter(function, index, offset, size);
}

ENTRY(cuFuncGetName, 12030, NEEDS_INIT, (const char **name, CUfunction function), (name, function))
{
    *name = function->name;
    return CUDA_SUCCESS;
}

ENTRY(cuKernelGetParamInfo, 12040, NEEDS_INIT,
      (CUkernel kernel, size_t index, size_t *offset, size_t *size), (kernel, index, offset, size))
{
    return describe_parameter((CUfunction)kernel, index, offset, size);
}

ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, NEEDS_CONTEXT,
      (int *groups, CUfunction function, int group_size, size_t shared),
      (groups, function, group_size, shared))
{
    *groups = 1;
    return CUDA_SUCCESS;
}

ENTRY(cuKernelGetFunction, 12000, NEEDS_CONTEXT, (CUfunction * function, CUkernel kernel),
      (function, kernel))
{
    *function = (CUfunction)kernel;
    return CUDA_SUCCESS;
}
