// What rewriting gives an ordinary kernel. Run it under `ferry run`, with the PTX's architecture as
// its argument, such as sm_50.
#include "../support/listed_policies.h"
#include "common.cuh"

#include <cuda.h>
#include <dlfcn.h>
#include <string>

extern "C" const unsigned char on_demand_ptx[];

// The program is not linked to the driver, so that it can start without one.
#define DRIVER(name) reinterpret_cast<decltype(name) *>(dlsym(RTLD_DEFAULT, #name))

namespace
{

constexpr size_t WORDS_PER_MIB = MIB / sizeof(uint32_t);

CUmodule module;

template <typename Second>
void launch(const char *name, unsigned groups, unsigned threads, uint32_t *data, Second second)
{
    CUfunction function;
    void *parameters[] = {&data, &second};
    assert_int_equal(DRIVER(cuModuleGetFunction)(&function, module, name), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuLaunchKernel)(function, groups, 1, 1, threads, 1, 1, 0, nullptr,
                                            parameters, nullptr),
                     CUDA_SUCCESS);
}

void increment(uint32_t *data, size_t count)
{
    launch("increment", 64, 256, data, count);
    assert_cuda(cudaDeviceSynchronize());
}

void a_kernel_moves_only_what_it_touches(void **)
{
    constexpr size_t COUNT = 200 * WORDS_PER_MIB;
    constexpr size_t FIRST = COUNT / 2;
    configure("256M", "64K");
    // Or the CPU's writes would start uploads.
    assert_ferry(ferry_configure("early_upload", "off"));
    uint32_t *data = allocate_counting(COUNT);
    increment(data + FIRST, COUNT / 100);
    assert_counts_from(data, FIRST, 0);
    assert_counts_from(data + FIRST, COUNT / 100, FIRST + 1);
    assert_in_range(read_stats().bytes_to_device, MIB, 6 * MIB);
}

void one_kernel_walks_ten_times_both_budgets(void **)
{
    constexpr size_t COUNT = 10 * (4 + 8) * WORDS_PER_MIB;
    configure("4M", "256K");
    assert_ferry(ferry_configure("host_budget", "8M"));
    uint32_t *data = allocate_counting(COUNT);
    const uint64_t before = read_stats().bytes_from_file;
    increment(data, COUNT);
    assert_true(read_stats().bytes_from_file - before > 100 * MIB);
    assert_counts_from(data, COUNT, 1);
}

void the_cpu_works_beside_a_long_kernel(void **)
{
    constexpr size_t COUNT = 8 * WORDS_PER_MIB;
    configure("64M", "2M");
    uint32_t *cpus = allocate_counting(COUNT);
    uint32_t *kernels = allocate_counting(COUNT);
    volatile uint32_t *flag;
    assert_cuda(cudaHostAlloc(const_cast<uint32_t **>(&flag), sizeof *flag, cudaHostAllocMapped));
    *flag = 0;
    increment(cpus, COUNT);
    launch("increment_until_told", 1, 1, kernels, flag);
    while (!*flag)
        (void)cudaStreamQuery(nullptr);
    const uint64_t before = read_stats().bytes_to_host;
    assert_counts_from(cpus, COUNT, 1);
    cpus[0] = 7;
    assert_true(read_stats().bytes_to_host - before >= 8 * MIB);
    assert_int_equal(*flag, 1);
    *flag = 2;
    assert_cuda(cudaDeviceSynchronize());
    assert_true(kernels[0] > 1);
    assert_cuda(cudaFreeHost(const_cast<uint32_t *>(flag)));
}

uint64_t bytes_moved_by_a_loop(const char *setting, const char *policy)
{
    constexpr size_t COUNT = 12 * WORDS_PER_MIB;
    configure("8M", "128K");
    assert_ferry(ferry_configure(setting, policy));
    uint32_t *data = allocate_counting(COUNT);
    for (int pass = 0; pass < 4; pass++)
        increment(data, COUNT);
    assert_counts_from(data, COUNT, 4);
    assert_true(read_stats().gpu_faults > 0);
    const uint64_t moved = read_stats().bytes_to_device;
    assert_ferry(ferry_shutdown());
    assert_ferry(ferry_configure(setting, nullptr));
    return moved;
}

void policies_apply(void **)
{
    assert_ferry(ferry_configure("early_upload", "off"));
    assert_true(bytes_moved_by_a_loop("preset", "nvidia") > 40 * MIB);
    assert_true(bytes_moved_by_a_loop("evict", "default") < 32 * MIB);
    // This one has kernels count their accesses.
    assert_true(bytes_moved_by_a_loop("place", "access-counter") > 0);
    assert_int_equal(bytes_moved_by_a_loop("place", "never"), 0);
}

void every_policy_serves_a_twin(void **)
{
    const int count = visit_listed_policies(
        [](const char *setting, const char *policy) { bytes_moved_by_a_loop(setting, policy); });
    assert_true(count >= 40);
}

int restart(void **)
{
    return ferry_shutdown() || ferry_configure("host_budget", nullptr) ||
           ferry_configure("early_upload", nullptr);
}

} // namespace

int main(int argc, char **argv)
{
    require_gpu();
    std::string ptx = reinterpret_cast<const char *>(on_demand_ptx);
    if (argc > 1)
        ptx.replace(ptx.find(".target sm_75"), 13, std::string(".target ") + argv[1]);
    if (!DRIVER(cuModuleLoadData) || DRIVER(cuModuleLoadData)(&module, ptx.c_str())) {
        puts("cannot load the kernels; this program must run under ferry run");
        return 1;
    }
    const CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_kernel_moves_only_what_it_touches, restart),
        cmocka_unit_test_teardown(one_kernel_walks_ten_times_both_budgets, restart),
        cmocka_unit_test_teardown(the_cpu_works_beside_a_long_kernel, restart),
        cmocka_unit_test_teardown(policies_apply, restart),
        cmocka_unit_test_teardown(every_policy_serves_a_twin, restart),
    };
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
