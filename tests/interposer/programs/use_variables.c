/*
 * use_variables module|library IMAGE [gpu]: loads a build of variables.cu with the driver's API,
 * and checks its variables. With "gpu" it runs the kernel too, and then it insists on `ferry run`.
 */
#include "interposer/support/require.h"

#include <cuda.h>

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define NUMBERS (1 << 22)
#define GROUP 256

struct record {
    _Alignas(1024) short code;
    double weight;
};

static void *driver;
static CUmodule module;
static CUlibrary library;

#define FIND(name) ((__typeof__(name) *)dlsym(driver, #name))

static void *find_variable(const char *name, size_t expected_size)
{
    CUdeviceptr address;
    size_t size;
    require_ok(library ? FIND(cuLibraryGetManaged)(&address, &size, library, name)
                       : FIND(cuModuleGetGlobal_v2)(&address, &size, module, name));
    require(size == expected_size);
    return (void *)address;
}

static void update(void)
{
    CUfunction kernel;
    require_ok(library ? FIND(cuLibraryGetKernel)((CUkernel *)&kernel, library, "update")
                       : FIND(cuModuleGetFunction)(&kernel, module, "update"));
    require_ok(
        FIND(cuLaunchKernel)(kernel, NUMBERS / GROUP, 1, 1, GROUP, 1, 1, 0, NULL, NULL, NULL));
    require_ok(FIND(cuCtxSynchronize)());
}

int main(int argc, char **argv)
{
    CUcontext context;
    const bool runs_kernel = argc == 4;
    require(argc == 3 || (runs_kernel && dlsym(RTLD_DEFAULT, "ferry_interposer_check")));
    require((driver = runs_kernel ? dlopen("libcuda.so.1", RTLD_NOW) : require_test_driver()));
    require_ok(FIND(cuInit)(0));
    if (strcmp(argv[1], "library") == 0)
        require_ok(FIND(cuLibraryLoadFromFile)(&library, argv[2], NULL, NULL, 0, NULL, NULL, 0));
    require_ok(FIND(cuDevicePrimaryCtxRetain)(&context, 0));
    require_ok(FIND(cuCtxSetCurrent)(context));
    if (!library)
        require_ok(FIND(cuModuleLoad)(&module, argv[2]));

    const int *counter = find_variable("counter", sizeof *counter);
    float *scale = find_variable("scale", sizeof *scale);
    const struct record *records = find_variable("records", 2 * sizeof *records);
    const unsigned *numbers = find_variable("numbers", NUMBERS * sizeof *numbers);
    require(*counter == -41 && *scale == 1.5F && numbers[NUMBERS - 1] == 0);
    require((uintptr_t)records % sizeof *records == 0);
    require(records[0].weight == 0.25 && records[1].code == -8);
    if (runs_kernel) {
        update();
        *scale = 4;
        update();
        require(*counter == -41 + 2 * 3 * NUMBERS / GROUP);
        for (unsigned index = 0; index < NUMBERS; index++)
            require(numbers[index] == 2 * index + 3 + 8);
    }
    puts("served");
    return 0;
}
