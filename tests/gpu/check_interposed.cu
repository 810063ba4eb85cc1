/*
 * Run under `ferry run`, this confirms that cudart was handed Ferry's cuMemAllocManaged. It
 * allocates nothing, so it is safe even if the interposer has missed.
 */
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstring>

static int fail(const char *reason)
{
    std::printf("FAIL: %s\n", reason);
    return 1;
}

static cudaError_t look_up(const char *name, void **function, unsigned long long flags)
{
#if CUDART_VERSION >= 12050
    return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags);
#else
    return cudaGetDriverEntryPoint(name, function, flags);
#endif
}

static bool is_interposed(const char *name, unsigned long long flags)
{
    void *function = nullptr;
    Dl_info info = {};
    const bool is_found =
        look_up(name, &function, flags) == cudaSuccess && dladdr(function, &info) != 0;
    std::printf("%s is %s in %s\n", name, info.dli_sname ? info.dli_sname : "unnamed",
                is_found ? info.dli_fname : "no library");
    return is_found && std::strstr(info.dli_fname, "libferry-interposer") != nullptr;
}

int main()
{
    const auto count_lookups =
        reinterpret_cast<int (*)(const void *)>(dlsym(RTLD_DEFAULT, "ferry_interposer_check"));
    if (!count_lookups)
        return fail("the interposer is not loaded; use ferry run");

    const cudaError_t error = cudaFree(nullptr);
    if (error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver) {
        std::printf("skipped: %s\n", cudaGetErrorString(error));
        return 77;
    }
    if (error != cudaSuccess)
        return fail(cudaGetErrorString(error));

    /* Counted before this program asks for any. The string lives wherever cudart does. */
    const int by_cudart = count_lookups(cudaGetErrorName(cudaSuccess));
    std::printf("cuMemAllocManaged was handed out %d times, %d of them to cudart\n",
                count_lookups(nullptr), by_cudart);
    if (by_cudart == 0)
        return fail("cudart did not get cuMemAllocManaged from the interposer");

    bool all = true;
    const char *const names[] = {"cuMemAllocManaged", "cuMemPoolCreate",
                                 CUDART_VERSION >= 12000 ? "cuLibraryLoadData" : "cuModuleLoadData",
                                 "cuLaunchKernel", "cuMemPrefetchAsync"};
    for (const char *name : names) {
        all &= is_interposed(name, cudaEnableLegacyStream);
        all &= is_interposed(name, cudaEnablePerThreadDefaultStream);
    }
    if (!all)
        return fail("cudart's entry points are not all the interposer's");
    std::puts("PASS");
    return 0;
}
