/* However cuBLAS is loaded, its calls are seen, and reach the library that they were meant for. */
#include "interposer/blas/library.h"
#include "interposer/support/process.h"
#include "interposer/support/scenario.h"

#define SIDE 256

static void *load(const char *name, int scope)
{
    void *library = dlopen(built(name).text, RTLD_NOW | scope);
    require(library);
    return library;
}

static uint32_t *new_matrix_on_the_host(void)
{
    const size_t size = 2 * MIB;
    uint32_t *matrix = new_numbers(size);
    require_ok(cuMemAdvise((CUdeviceptr)matrix, size, CU_MEM_ADVISE_SET_PREFERRED_LOCATION,
                           (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST}));
    launch_add(matrix, size, 0, NULL);
    return matrix;
}

static struct blas_handle multiply_in(void *module)
{
    bool (*multiply)(struct blas_handle *, int, const void *, const void *, void *) =
        dlsym(module, "multiply_square");
    struct blas_handle handle = {0};
    const uint32_t *a = new_matrix_on_the_host();
    require(multiply(&handle, SIDE, a, new_numbers(2 * MIB), new_managed(2 * MIB)));
    require(handle.a && handle.a != a);
    require_ok(cuCtxSynchronize());
    return handle;
}

static void a_program_without_cublas_finds_none(void)
{
    require(!dlsym(RTLD_DEFAULT, "cublasSgemm_v2") && dlerror());
    require(!dlsym(RTLD_DEFAULT, "cublasLtMatmul") && dlerror());
}

static void a_module_that_is_loaded_globally_is_seen(void)
{
    require(!multiply_in(load("blas/libblas-user.so", RTLD_GLOBAL)).is_bundled);
}

static void each_private_module_reaches_its_own_copy(void)
{
    void *first = load("blas/libblas-user.so", RTLD_LOCAL);
    void *second = load("blas/libbundled-blas-user.so", RTLD_LOCAL);
    require(multiply_in(second).is_bundled);
    require(!multiply_in(first).is_bundled);
}

static void a_global_copy_counts_only_for_modules_that_are_loaded_after_it(void)
{
    void *module = load("blas/libblas-user.so", RTLD_LOCAL);
    load("blas/libbundled-blas.so", RTLD_GLOBAL);
    require(!multiply_in(module).is_bundled);
}

static void a_replacement_without_versions_is_not_passed_over(void)
{
    load("blas/libblas-shim.so", RTLD_GLOBAL);
    bool (*multiply)(struct blas_handle *, int, const void *, const void *, void *) =
        dlsym(load("blas/libblas-user.so", RTLD_LOCAL), "multiply_square");
    struct blas_handle handle = {0};
    require(!multiply(&handle, SIDE, new_numbers(MIB), new_numbers(MIB), new_managed(MIB)));
    require(!handle.a);
}

static struct blas_handle multiply_by_pointer(void *library, const void *a)
{
    __typeof__(blas_open) *open = dlsym(library, "blas_open");
    __typeof__(cublasSgemm_v2) *multiply = dlsym(library, "cublasSgemm_v2");
    struct blas_handle handle = {0};
    require(open && multiply && !dlerror());
    open();
    require_ok(multiply(&handle, 0, 0, SIDE, SIDE, SIDE, NULL, a, SIDE, new_numbers(2 * MIB), SIDE,
                        NULL, new_managed(2 * MIB), SIDE));
    require_ok(cuCtxSynchronize());
    return handle;
}

static void a_function_from_dlsym_is_seen_and_is_of_that_library(void)
{
    const uint32_t *a = new_matrix_on_the_host();
    void *first = load("blas/libstand-in-blas.so", RTLD_LOCAL);
    require(dlsym(first, "cublasSgemm_v2"));
    void *second = load("blas/libbundled-blas.so", RTLD_GLOBAL);
    const struct blas_handle handle = multiply_by_pointer(first, a);
    require(!handle.is_bundled && handle.a != a);
    require(multiply_by_pointer(second, a).is_bundled);
    require(!dlsym(first, "cublasDgemm_v2") && dlerror());
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {SCENARIO(a_program_without_cublas_finds_none)},
        {SCENARIO(a_module_that_is_loaded_globally_is_seen), .option = "--stats",
         .message = "256 KiB  (copies and memsets)"},
        {SCENARIO(each_private_module_reaches_its_own_copy)},
        {SCENARIO(a_global_copy_counts_only_for_modules_that_are_loaded_after_it)},
        {SCENARIO(a_replacement_without_versions_is_not_passed_over)},
        {SCENARIO(a_function_from_dlsym_is_seen_and_is_of_that_library)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
