#include "interposer/transfer_module.h"

#include "interposer/map.h"
#include "interposer/origins.h"
#include "interposer/twins.h"

#include <pthread.h>
#include <stdatomic.h>

extern const unsigned long long transfer_image[];
extern const unsigned char transfer_ptx[];

static const struct bytes ptx = {(const char *)transfer_ptx, SIZE_UNKNOWN};
static const char *const names[] = {[COPY] = "ferry_strided_copy", [FILL] = "ferry_strided_fill"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUlibrary library;
static _Atomic(CUkernel) kernels[LENGTH(names)];
static struct map modules; /* by context */

static CUresult find_in_library(enum operation operation, CUkernel *kernel)
{
    *kernel = kernels[operation];
    if (*kernel)
        return CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    const bool is_new = !library;
    CUresult result = library ? CUDA_SUCCESS
                              : driver()->cuLibraryLoadData(&library, transfer_image, NULL, NULL, 0,
                                                            NULL, NULL, 0);
    if (!result && is_new)
        origins_note_image(library, true, ptx);
    if (!result && !(result = cuLibraryGetKernel(kernel, library, names[operation])))
        kernels[operation] = *kernel;
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult find_in_module(enum operation operation, CUfunction *kernel)
{
    SPARE_CAPTURES;
    CUcontext context;
    CUresult result = driver()->cuCtxGetCurrent(&context);
    if (result)
        return result;
    pthread_mutex_lock(&lock);
    CUmodule module = (CUmodule)map_get(&modules, context);
    if (!module && !(result = driver()->cuModuleLoadData(&module, transfer_image))) {
        twins_forget(module);
        origins_note_image(module, false, ptx);
        if (!map_put(&modules, context, (uintptr_t)module)) {
            (void)cuModuleUnload(module);
            result = CUDA_ERROR_OUT_OF_MEMORY;
        }
    }
    pthread_mutex_unlock(&lock);
    return result ? result : cuModuleGetFunction(kernel, module, names[operation]);
}

/* A library serves every context, but drivers before CUDA 12 have only modules. */
CUresult transfer_module_find(enum operation operation, CUfunction *kernel)
{
    CUkernel found = NULL;
    if (!DRIVER_HAS(cuLibraryLoadData))
        return find_in_module(operation, kernel);
    const CUresult result = find_in_library(operation, &found);
    *kernel = (CUfunction)found;
    return result;
}

CUresult transfer_module_load(enum operation operation, CUfunction *function)
{
    const CUresult result = transfer_module_find(operation, function);
    return result || !DRIVER_HAS(cuLibraryLoadData)
               ? result
               : driver()->cuKernelGetFunction(function, (CUkernel)*function);
}

void transfer_module_prepare(void)
{
    CUfunction function;
    for (enum operation operation = COPY; operation <= FILL; operation++)
        (void)transfer_module_load(operation, &function);
}

void transfer_module_forget(CUcontext context)
{
    pthread_mutex_lock(&lock);
    map_remove(&modules, context);
    pthread_mutex_unlock(&lock);
}
