#include "backend/cuda_driver.h"

#include "base/descriptors.h"
#include "base/error.h"

#include <dlfcn.h>
#include <errno.h>

#define QUOTE(name) #name
#define RESOLVE(name) (*(void **)&cuda.name = dlsym(library, QUOTE(name)))
#define REQUIRE(name) missing = RESOLVE(name) ? missing : QUOTE(name);

struct cuda_driver cuda;

int cuda_driver_load(void)
{
    /* Never closed: the driver does not survive being unloaded. */
    static void *library;
    if (!library)
        library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(ENODEV, "no CUDA driver (%s)", dlerror());

    const char *missing = NULL;
    CUDA_REQUIRED_FUNCTIONS(REQUIRE)
    if (missing)
        return error_set(ENODEV, "the CUDA driver lacks %s", missing);
    CUDA_VIRTUAL_MEMORY_FUNCTIONS(REQUIRE)
    cuda.has_virtual_memory = !missing;
    RESOLVE(cuThreadExchangeStreamCaptureMode);
    RESOLVE(cuStreamBatchMemOp);
    RESOLVE(cuStreamGetId);
    RESOLVE(cuMemcpyBatchAsync_v2);

    /* The driver keeps files open, and `ferry info` gets here without a runtime. */
    descriptors_fill_standard();
    return cuda_check(cuda.cuInit(0), "find a GPU") ? -ENODEV : 0;
}

int cuda_check(CUresult result, const char *doing)
{
    if (result == CUDA_SUCCESS)
        return 0;
    const char *text = NULL;
    if (cuda.cuGetErrorString(result, &text) != CUDA_SUCCESS || !text)
        text = "unknown error";
    const int code = result == CUDA_ERROR_OUT_OF_MEMORY   ? ENOMEM
                     : result == CUDA_ERROR_NOT_SUPPORTED ? ENOTSUP
                                                          : EIO;
    return error_set(code, "CUDA failed to %s: %s (error %d)", doing, text, (int)result);
}
