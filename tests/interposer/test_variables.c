/* __managed__ variables live in Ferry's memory, and the driver gets only PTX without them. */
#include "interposer/support/process.h"
#include "interposer/support/scenario.h"
#include "interposer/support/twins.h"

#include <string.h>

#ifndef PTXAS
#define PTXAS "ptxas"
#endif

#define HEADING ".version 8.0\n.target sm_75\n.address_size 64\n"
#define MANAGED ".global .attribute(.managed) "
#define ADD                                                                                        \
    ".entry add(.param .u64 words, .param .u64 size, .param .u32 value)\n"                         \
    "{ .reg .b32 r; ld.param.u32 r, [value]; red.global.add.u32 [table+4], r; }\n"
#define RECORDED .record = "managed module\n"

static const char ptx[] = HEADING MANAGED ".align 4 .u32 table[1024] = {0, 1, 2};\n" ADD;

static CUmodule load_module(void)
{
    CUmodule module;
    require_ok(cuModuleLoadData(&module, ptx));
    return module;
}

static CUlibrary load_library(void)
{
    CUlibrary library;
    require_ok(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    return library;
}

static uint32_t *table_of(CUmodule module)
{
    CUdeviceptr address;
    require_ok(cuModuleGetGlobal(&address, NULL, module, "table"));
    return (uint32_t *)address;
}

static bool latest_image_has_address(const void *address)
{
    char text[32];
    (void)snprintf(text, sizeof text, "table, %p;", address);
    return strstr(test_driver_latest_image(), text);
}

static void add_five(CUmodule module)
{
    CUfunction add;
    require_ok(cuModuleGetFunction(&add, module, "add"));
    launch(add, (struct array_job){table_of(module), 3 * sizeof(uint32_t), 5}, NULL);
    require_ok(cuCtxSynchronize());
}

static void the_cpu_and_a_plain_kernel_share_a_variable(void)
{
    CUmodule module = load_module();
    uint32_t *table = table_of(module);
    require(is_served((CUdeviceptr)table) && latest_image_has_address(table));
    add_five(module);
    require(is_numbered_from(table, 3 * sizeof *table, 5) && table[1023] == 0);
}

static void a_twin_checks_its_accesses_to_a_variable(void)
{
    twins_prepare();
    CUmodule module = load_module();
    uint32_t *table = table_of(module);
    add_five(module);
    require(twins_count() == 1 && is_numbered_from(table, 3 * sizeof *table, 5));
    require(latest_image_has_address(table) && !strstr(test_driver_latest_image(), "[table+4]"));
}

static void each_load_has_its_own_until_it_is_unloaded(void)
{
    CUmodule first = load_module();
    CUmodule second = load_module();
    const CUdeviceptr address = (CUdeviceptr)table_of(first);
    add_five(first);
    require_ok(cuModuleUnload(first));
    require(!is_served(address) && table_of(second)[1] == 1);
    require_ok(cuModuleLoadData(&first, HEADING));
    require_result(cuModuleGetGlobal(&(CUdeviceptr){0}, NULL, first, "table"),
                   CUDA_ERROR_NOT_FOUND);
}

static void a_library_keeps_its_variables_through_a_reset(void)
{
    CUlibrary library = load_library();
    CUdeviceptr managed, global;
    size_t size;
    require_ok(PRELOADED(cuLibraryGetManaged)(&managed, &size, library, "table"));
    require_ok(cuDevicePrimaryCtxReset(0));
    require_ok(PRELOADED(cuLibraryGetGlobal)(&global, NULL, library, "table"));
    require(global == managed && size == 4096 && ((uint32_t *)managed)[2] == 2);
    require_result(PRELOADED(cuLibraryGetManaged)(&managed, &size, library, "tab"),
                   CUDA_ERROR_NOT_FOUND);
    require_ok(cuLibraryUnload(library));
    require(!is_served(global));
}

static void a_failed_device_is_not_reset_under_a_library(void)
{
    CUlibrary library = load_library();
    require_result(cuDevicePrimaryCtxReset(0), CUDA_ERROR_NOT_SUPPORTED);
    require_ok(cuLibraryUnload(library));
    require_ok(cuDevicePrimaryCtxReset(0));
}

static void a_module_that_ended_with_its_context_frees_nothing_later(void)
{
    CUmodule module = load_module();
    require_ok(cuDevicePrimaryCtxReset(0));
    gpu_open();
    const void *other = new_managed(4096);
    (void)cuModuleUnload(module);
    require(is_served((CUdeviceptr)other));
}

static void a_parameter_hides_a_variable_of_its_name(void)
{
    CUmodule module;
    require_ok(cuModuleLoadData(&module, HEADING MANAGED ".u32 value;" ADD));
    require(!strstr(test_driver_latest_image(), "mov.b64"));
}

static void require_refusal(const char *text)
{
    CUmodule module;
    require_result(cuModuleLoadData(&module, text), CUDA_ERROR_NOT_SUPPORTED);
}

static void what_cannot_be_taken_out_is_refused(void)
{
    static const char *const texts[] = {
        HEADING ".global .u32 x;\n" MANAGED ".u64 p = generic(x);\n",
        HEADING MANAGED ".u32 x;\n.global .u64 p = generic(x);\n",
        HEADING ".extern " MANAGED ".u32 x;\n",
        HEADING MANAGED ".u32 x, y;\n",
        HEADING MANAGED ".v2 .u32 x;\n",
        HEADING MANAGED ".u32 x[2][2];\n",
        HEADING MANAGED ".u32 x[] = {1};\n",
        HEADING MANAGED ".u32 x[1] = {1, 2};\n",
        HEADING MANAGED ".u32 x = 1 + 2;\n",
        HEADING MANAGED ".f32 x = 1.5;\n",
        HEADING ".entry k() { " MANAGED ".u32 x; }\n",
        HEADING MANAGED ".u32 x; }\n",
    };
    for (size_t index = 0; index < LENGTH(texts); index++)
        require_refusal(texts[index]);
}

static void a_cache_option_that_the_ptx_would_lose_is_refused(void)
{
    CUmodule module;
    require_result(cuModuleLoad(&module, built("variables-uncached.fatbin").text),
                   CUDA_ERROR_NOT_SUPPORTED);
}

static void the_image_is_no_fallback_if_the_ptx_fails(void)
{
    CUmodule module;
    require(cuModuleLoadData(&module, ptx) != CUDA_SUCCESS);
}

static void a_library_for_several_devices_is_refused(void)
{
    CUlibrary library;
    require_result(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0),
                   CUDA_ERROR_NOT_SUPPORTED);
}

static void the_ptx_that_the_driver_gets_assembles(void)
{
    CUmodule module;
    require_ok(cuModuleLoad(&module, built("variables.fatbin").text));
    const char *image = test_driver_latest_image();
    /* NOLINTNEXTLINE(cert-env33-c): the command is a constant */
    FILE *assembler = popen("LD_PRELOAD= '" PTXAS "' -arch=sm_90 -o /dev/null -", "we");
    require(strstr(image, ".entry update") && !strstr(image, ".managed"));
    require(assembler && fputs(image, assembler) != EOF && pclose(assembler) == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(the_cpu_and_a_plain_kernel_share_a_variable), RECORDED},
        {SCENARIO(a_twin_checks_its_accesses_to_a_variable), .option = "--checked", RECORDED},
        {SCENARIO(each_load_has_its_own_until_it_is_unloaded)},
        {SCENARIO(a_library_keeps_its_variables_through_a_reset)},
        {SCENARIO(a_failed_device_is_not_reset_under_a_library),
         .setting = TEST_DRIVER_REFUSES "=cuCtxSynchronize", .message = "unload the libraries"},
        {SCENARIO(a_module_that_ended_with_its_context_frees_nothing_later)},
        {SCENARIO(a_parameter_hides_a_variable_of_its_name)},
        {SCENARIO(what_cannot_be_taken_out_is_refused), RECORDED,
         .message = "variable p has an initial value that is not plain numbers"},
        {SCENARIO(a_cache_option_that_the_ptx_would_lose_is_refused), .message = "such as -dlcm"},
        {SCENARIO(the_image_is_no_fallback_if_the_ptx_fails), RECORDED,
         .setting = TEST_DRIVER_REFUSES "=cuModuleLoadDataEx", .message = "failed on the PTX"},
        {SCENARIO(a_library_for_several_devices_is_refused), RECORDED,
         .setting = TEST_DRIVER_SECOND_DEVICE "=1", .message = "several devices"},
        {SCENARIO(the_ptx_that_the_driver_gets_assembles)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
