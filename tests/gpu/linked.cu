// Code that is compiled separately, by nvcc or at run time. Run it under `ferry run` with
// FERRY_DISABLE=all, where a kernel runs only if it has a twin.
#include "common.cuh"
#include "linked.cuh"

#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <string>

// The program is not linked to the driver, so that it can start without one.
#define DRIVER(name) reinterpret_cast<decltype(name) *>(dlsym(RTLD_DEFAULT, #name))

// linked_callee.cu has another of this name.
static __noinline__ __device__ uint32_t own_amount()
{
    return 1;
}

__global__ void add_here_and_there(uint32_t *data)
{
    extern __shared__ uint32_t amounts[];
    uint32_t *word = data + blockIdx.x * blockDim.x + threadIdx.x;
    amounts[threadIdx.x] = 10;
    add_in_either_file(word, own_amount());
    add_in_other_file(word);
}

namespace
{

constexpr unsigned COUNT = 8 << 20;
constexpr unsigned GROUP = 256;

const char callee[] = "__device__ void bump(unsigned *word) { *word += 5; }";
const char caller[] = "__device__ void bump(unsigned *); extern \"C\" __global__ void add(unsigned "
                      "*data) { bump(data + blockIdx.x * blockDim.x + threadIdx.x); }";

void files_that_nvcc_linked(void **)
{
    configure("16M", "2M");
    uint32_t *data = allocate_counting(COUNT);
    const uint32_t amount = 1000;
    assert_cuda(cudaMemcpyToSymbol(variable_amount, &amount, sizeof amount));
    add_here_and_there<<<COUNT / GROUP, GROUP, GROUP * sizeof *data>>>(data);
    assert_cuda(cudaGetLastError());
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, COUNT, 31111);
}

std::string compile(const std::string &source, bool is_relocatable, bool wants_ptx)
{
    cudaDeviceProp device;
    nvrtcProgram program;
    size_t size;
    assert_cuda(cudaGetDeviceProperties(&device, 0));
    const std::string target = "-arch=sm_" + std::to_string(10 * device.major + device.minor);
    const char *options[] = {target.c_str(), "-rdc=true"};
    assert_int_equal(nvrtcCreateProgram(&program, source.c_str(), nullptr, 0, nullptr, nullptr), 0);
    assert_int_equal(nvrtcCompileProgram(program, 1 + is_relocatable, options), 0);
    assert_int_equal((wants_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size), 0);
    std::string code(size, '\0');
    assert_int_equal((wants_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, code.data()), 0);
    nvrtcDestroyProgram(&program);
    return code;
}

void assert_adds_five(const void *cubin, uint32_t *data)
{
    CUmodule module;
    CUfunction add;
    void *parameters[] = {&data};
    assert_int_equal(DRIVER(cuModuleLoadData)(&module, cubin), 0);
    assert_int_equal(DRIVER(cuModuleGetFunction)(&add, module, "add"), 0);
    assert_int_equal(DRIVER(cuLaunchKernel)(add, COUNT / GROUP, 1, 1, GROUP, 1, 1, 0, nullptr,
                                            parameters, nullptr),
                     0);
    assert_cuda(cudaDeviceSynchronize());
    assert_counts_from(data, COUNT, 5);
}

void a_cubin_from_nvrtc(void **)
{
    configure("16M", "2M");
    uint32_t *data = allocate_counting(COUNT);
    assert_cuda(cudaFree(nullptr));
    assert_adds_five(compile(std::string(callee) + caller, false, false).data(), data);
}

void ptx_and_a_cubin_that_the_driver_links(void **)
{
    CUlinkState state;
    void *cubin;
    size_t size;
    configure("16M", "2M");
    uint32_t *data = allocate_counting(COUNT);
    assert_cuda(cudaFree(nullptr));
    assert_int_equal(DRIVER(cuLinkCreate_v2)(0, nullptr, nullptr, &state), 0);
    for (const bool is_ptx : {true, false}) {
        std::string code = compile(is_ptx ? caller : callee, true, is_ptx);
        assert_int_equal(
            DRIVER(cuLinkAddData_v2)(state, is_ptx ? CU_JIT_INPUT_PTX : CU_JIT_INPUT_CUBIN,
                                     code.data(), code.size(), "", 0, nullptr, nullptr),
            0);
    }
    assert_int_equal(DRIVER(cuLinkComplete)(state, &cubin, &size), 0);
    assert_adds_five(cubin, data);
    assert_int_equal(DRIVER(cuLinkDestroy)(state), 0);
}

} // namespace

int main()
{
    require_gpu();
    if (!DRIVER(cuModuleLoadData)) {
        puts("this program must run under ferry run");
        return 1;
    }
    const CMUnitTest tests[] = {
        cmocka_unit_test_teardown(files_that_nvcc_linked, shut_down),
        cmocka_unit_test_teardown(a_cubin_from_nvrtc, shut_down),
        cmocka_unit_test_teardown(ptx_and_a_cubin_that_the_driver_links, shut_down),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
