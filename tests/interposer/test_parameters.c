/* Where the driver cannot describe a kernel, a launch still names only what it is given. */
#include "interposer/support/process.h"
#include "interposer/support/scenario.h"

#include <string.h>

#define BEFORE_12_4 .setting = TEST_DRIVER_LACKS "=cuFuncGetParamInfo,cuKernelGetParamInfo"
#define ADD_PTX ".entry add(.param .u64 words, .param .u64 size, .param .u32 value) { ret; }"

static CUfunction find_add(CUmodule module)
{
    CUfunction function;
    require_ok(cuModuleGetFunction(&function, module, "add"));
    return function;
}

static void an_image_need_not_outlive_its_loading(void)
{
    char ptx[] = ADD_PTX;
    CUmodule module;
    require_ok(cuModuleLoadData(&module, ptx));
    explicit_bzero(ptx, sizeof ptx);
    require(launch_names_its_array(find_add(module)));
}

static void a_cubin_from_a_file(void)
{
    CUmodule module;
    require_ok(cuModuleLoad(&module, compiled_image("parameters.cubin").text));
    require(launch_names_its_array(find_add(module)));
}

static void a_kernel_of_a_compressed_library(void)
{
    CUlibrary library;
    CUkernel kernel;
    require_ok(cuLibraryLoadFromFile(&library, compiled_image("parameters.small-cubin").text, NULL,
                                     NULL, 0, NULL, NULL, 0));
    require_ok(cuLibraryGetKernel(&kernel, library, "add"));
    require(launch_names_its_array((CUfunction)kernel));
}

static void a_module_with_an_unloaded_ones_handle(void)
{
    CUmodule first, second;
    require_ok(cuModuleLoadData(&first, ".entry add(.param .b128 unreadable[]) { ret; }"));
    require(!launch_names_its_array(find_add(first)));
    require_ok(cuModuleUnload(first));
    require_ok(cuModuleLoadData(&second, ADD_PTX));
    require(first == second && launch_names_its_array(find_add(second)));
}

/* CUDA 11's runtime loads its modules through private tables. */
static CUmodule unseen_module(void)
{
    static char handle;
    return (CUmodule)&handle;
}

static void a_kernel_in_the_file_of_a_static_runtime(void)
{
    void *library = dlopen(built("libkernels_static_runtime.so").text, RTLD_NOW);
    require(library);
    CUfunction (*ask_kernel)(CUmodule, const char *) = dlsym(library, "ask_kernel");
    require(launch_names_its_array(ask_kernel(unseen_module(), "add")));
}

static void a_kernel_in_a_file_that_uses_a_shared_runtime(void)
{
    require(dlopen(built("libkernels_shared_runtime.so").text, RTLD_NOW));
    require(launch_names_its_array(find_add(unseen_module())));
}

static void another_runtimes_kernel_is_not_mistaken_for_it(void)
{
    require(dlopen(built("libkernels_static_runtime.so").text, RTLD_NOW));
    require(!launch_names_its_array(find_add(unseen_module())));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(an_image_need_not_outlive_its_loading), BEFORE_12_4},
        {SCENARIO(a_cubin_from_a_file), BEFORE_12_4},
        {SCENARIO(a_kernel_of_a_compressed_library), BEFORE_12_4},
        {SCENARIO(a_module_with_an_unloaded_ones_handle), BEFORE_12_4},
        {SCENARIO(a_kernel_in_the_file_of_a_static_runtime), BEFORE_12_4},
        {SCENARIO(a_kernel_in_a_file_that_uses_a_shared_runtime), BEFORE_12_4},
        {SCENARIO(another_runtimes_kernel_is_not_mistaken_for_it), BEFORE_12_4,
         .message = "cannot find the parameters of add"},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
