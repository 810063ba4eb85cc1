// Real cuBLAS on matrices that are on the host: every wrapped function must give the very bytes
// that it gives on the driver's memory. Run it under `ferry run`, with a budget of 128M. It asks
// for no managed memory.
#include "common.cuh"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <dlfcn.h>
#include <vector>

namespace
{

constexpr int M = 384, N = 320, K = 264, BATCHES = 2;
constexpr int LDA = K + 8, LDB = N + 16, LDC = M;
constexpr long long STRIDE = 128 * 1024;
constexpr size_t BYTES = 6 * MIB;
// Not at the start of a block, nor of a page.
constexpr size_t OFFSET = 3 * 256;

struct Matrices {
    char *a, *b, *c;
};

cublasHandle_t handle;
cublasLtHandle_t light_handle;
cudaStream_t stream;
Matrices native, ours;
int uncopied;

template <typename Function> Function *preloaded(const char *name)
{
    return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

void assert_served(int error)
{
    assert_int_equal(error, 0);
}

// Each pair of bytes is a modest number in every floating-point type.
char *new_matrix(uint32_t state)
{
    std::vector<uint16_t> halves(BYTES / 2);
    for (uint16_t &half : halves) {
        state = state * 1664525 + 1013904223;
        half = uint16_t(0x3c00 | ((state >> 16) & 0x83ff));
    }
    char *matrix = nullptr;
    assert_cuda(cudaMalloc(&matrix, BYTES));
    assert_cuda(cudaMemcpy(matrix, halves.data(), BYTES, cudaMemcpyHostToDevice));
    return matrix + OFFSET;
}

void keep_on_the_host(const char *matrix)
{
    assert_served(preloaded<decltype(ferry_advise)>("ferry_advise")(
        matrix - OFFSET, BYTES, FERRY_SET_PREFERRED_LOCATION, FERRY_CPU));
    assert_served(preloaded<decltype(ferry_prefetch)>("ferry_prefetch")(matrix - OFFSET, BYTES,
                                                                        FERRY_CPU, nullptr));
    assert_served(preloaded<decltype(ferry_sync)>("ferry_sync")());
}

uint64_t launches()
{
    ferry_stats stats;
    assert_cuda(cudaDeviceSynchronize());
    assert_served(preloaded<decltype(ferry_sync)>("ferry_sync")());
    assert_served(preloaded<decltype(ferry_get_stats)>("ferry_get_stats")(0, &stats, sizeof stats));
    return stats.launches;
}

template <typename Multiply> void compare(const char *name, Multiply multiply)
{
    std::vector<char> results[2];
    uint64_t launched[2];
    // A first call may launch more than later ones.
    for (const int side : {0, 0, 1}) {
        const Matrices &matrices = side ? ours : native;
        results[side].resize(BYTES - OFFSET);
        assert_cuda(cudaMemsetAsync(matrices.c, 0, BYTES - OFFSET, stream));
        const uint64_t before = launches();
        assert_int_equal(multiply(matrices), CUBLAS_STATUS_SUCCESS);
        launched[side] = launches() - before;
        assert_cuda(
            cudaMemcpy(results[side].data(), matrices.c, BYTES - OFFSET, cudaMemcpyDeviceToHost));
    }
    if (results[0] != results[1] || results[0] == std::vector<char>(BYTES - OFFSET))
        fail_msg("%s gave another result, or none", name);
    // Both inputs are copied, by one launch each.
    if (launched[1] != launched[0] + 2) {
        print_error("%s: %d launches, and %d natively\n", name, int(launched[1]), int(launched[0]));
        uncopied++;
    }
}

#define SHAPE handle, CUBLAS_OP_T, CUBLAS_OP_T, M, N, K

#define COMPARE_GEMM(name, Type, ...)                                                              \
    compare(#name, [](const Matrices &x) {                                                         \
        const Type one{__VA_ARGS__}, zero{};                                                       \
        return name(SHAPE, &one, (Type *)x.a, LDA, (Type *)x.b, LDB, &zero, (Type *)x.c, LDC);     \
    })

#define COMPARE_BATCHED(name, Type, ...)                                                           \
    compare(#name, [](const Matrices &x) {                                                         \
        const Type one{__VA_ARGS__}, zero{};                                                       \
        return name(SHAPE, &one, (Type *)x.a, LDA, STRIDE, (Type *)x.b, LDB, STRIDE, &zero,        \
                    (Type *)x.c, LDC, STRIDE, BATCHES);                                            \
    })

#define COMPARE_ALL(prefix, Type, ...)                                                             \
    COMPARE_GEMM(prefix, Type, __VA_ARGS__);                                                       \
    COMPARE_GEMM(prefix##_64, Type, __VA_ARGS__);                                                  \
    COMPARE_BATCHED(prefix##StridedBatched, Type, __VA_ARGS__);                                    \
    COMPARE_BATCHED(prefix##StridedBatched_64, Type, __VA_ARGS__)

void products_of_each_type_are_exact(void **)
{
    COMPARE_ALL(cublasHgemm, __half, 0.01F);
    COMPARE_ALL(cublasSgemm, float, 1);
    COMPARE_ALL(cublasDgemm, double, 1);
    COMPARE_ALL(cublasCgemm, cuComplex, 1, 0);
    COMPARE_ALL(cublasZgemm, cuDoubleComplex, 1, 0);
}

const float one = 1, zero = 0;

#define COMPARE_MIXED(suffix)                                                                      \
    compare("cublasGemmEx" #suffix, [](const Matrices &x) {                                        \
        return cublasGemmEx##suffix(SHAPE, &one, x.a, CUDA_R_16BF, LDA, x.b, CUDA_R_16BF, LDB,     \
                                    &zero, x.c, CUDA_R_32F, LDC, CUBLAS_COMPUTE_32F,               \
                                    CUBLAS_GEMM_DEFAULT);                                          \
    });                                                                                            \
    compare("cublasGemmStridedBatchedEx" #suffix, [](const Matrices &x) {                          \
        return cublasGemmStridedBatchedEx##suffix(                                                 \
            SHAPE, &one, x.a, CUDA_R_16BF, LDA, STRIDE, x.b, CUDA_R_16BF, LDB, 0, &zero, x.c,      \
            CUDA_R_32F, LDC, STRIDE, BATCHES, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);            \
    })

void products_of_mixed_types_are_exact(void **)
{
    COMPARE_MIXED();
    COMPARE_MIXED(_64);
}

cublasLtMatrixLayoutOpaque_t by_rows(int rows, int columns, int step)
{
    const cublasLtOrder_t order = CUBLASLT_ORDER_ROW;
    cublasLtMatrixLayoutOpaque_t layout;
    assert_int_equal(cublasLtMatrixLayoutInit(&layout, CUDA_R_16BF, rows, columns, step), 0);
    assert_int_equal(cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_ORDER, &order,
                                                      sizeof order),
                     0);
    return layout;
}

void a_product_by_cublaslt_is_exact(void **)
{
    compare("cublasLtMatmul", [](const Matrices &x) {
        auto a = by_rows(M, K, LDA), b = by_rows(K, N, LDB), c = by_rows(M, N, N);
        cublasLtMatmulDescOpaque_t operation;
        assert_int_equal(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F), 0);
        return cublasLtMatmul(light_handle, &operation, &one, x.a, &a, x.b, &b, &zero, x.c, &c, x.c,
                              &c, nullptr, nullptr, 0, stream);
    });
}

void every_one_of_those_was_given_copies(void **)
{
    assert_int_equal(uncopied, 0);
}

int set_up(void **)
{
    const auto take_all = preloaded<int(int)>("ferry_interposer_take_all");
    assert_non_null(take_all);
    assert_cuda(cudaStreamCreate(&stream));
    assert_int_equal(cublasCreate(&handle), 0);
    assert_int_equal(cublasSetStream(handle, stream), 0);
    assert_int_equal(cublasLtCreate(&light_handle), 0);
    native = {new_matrix(1), new_matrix(2), new_matrix(3)};
    take_all(1);
    ours = {new_matrix(1), new_matrix(2), new_matrix(3)};
    take_all(0);
    keep_on_the_host(ours.a);
    keep_on_the_host(ours.b);
    return 0;
}

} // namespace

int main()
{
    require_gpu();
    const CMUnitTest tests[] = {
        cmocka_unit_test(products_of_each_type_are_exact),
        cmocka_unit_test(products_of_mixed_types_are_exact),
        cmocka_unit_test(a_product_by_cublaslt_is_exact),
        cmocka_unit_test(every_one_of_those_was_given_copies),
    };
    return cmocka_run_group_tests(tests, set_up, nullptr);
}
