/*
 * Each wrapper is exported once for each release of cuBLAS, under that release's symbol version. So
 * it knows which library its caller was linked to, and a program without cuBLAS finds none here.
 * The signatures are written out, because a toolkit may be installed without cuBLAS.
 */
#include "interposer/blas.h"

#include "interposer/products.h"
#include "interposer/symbols.h"

#include <library_types.h>

#define STATUS_NOT_INITIALIZED 1
#define STATUS_EXECUTION_FAILED 13

/* One call of a wrapper. */
struct call {
    struct symbol *helpers; /* what else is needed to describe it */
    const void *caller;
    int release;
};

/* ---- cuBLAS ---- */

static struct matrix stored(const void *start, int type, bool is_transposed, int64_t rows,
                            int64_t columns, int64_t column_step, int64_t batches,
                            int64_t batch_step)
{
    return (struct matrix){start,
                           type,
                           is_transposed ? columns : rows,
                           is_transposed ? rows : columns,
                           column_step,
                           batches,
                           batch_step};
}

static bool find_stream(struct call call, void *handle, CUstream *stream)
{
    int (*get_stream)(void *, CUstream *) = symbol_find(&call.helpers[0], call.caller);
    return get_stream && get_stream(handle, stream) == 0;
}

/* clang-format off */
#define SHAPE(Int) void *handle, int transpose_a, int transpose_b, Int m, Int n, Int k, const void *alpha
#define SHAPE_NAMES handle, transpose_a, transpose_b, m, n, k, alpha

#define DESCRIBE_GEMM(a_type, b_type, c_type, batches, stride_a, stride_b, stride_c) \
    (product = (struct product){stored(a, a_type, transpose_a, m, k, lda, batches, stride_a), \
                                stored(b, b_type, transpose_b, k, n, ldb, batches, stride_b), \
                                stored(c, c_type, false, m, n, ldc, batches, stride_c), m, n, .buffer = NULL}, \
     find_stream(call, handle, &used_stream))

/* Each of these gives F a library, two helpers, a name, parameters, arguments and a description. */
#define GEMM(F, name, Int, type) \
    F(cublas, (cublasGetStream_v2, none), name, \
      (SHAPE(Int), const void *a, Int lda, const void *b, Int ldb, const void *beta, void *c, Int ldc), \
      (SHAPE_NAMES, a, lda, b, ldb, beta, c, ldc), \
      DESCRIBE_GEMM(type, type, type, 1, 0, 0, 0))

#define BATCHED_GEMM(F, name, Int, type) \
    F(cublas, (cublasGetStream_v2, none), name, \
      (SHAPE(Int), const void *a, Int lda, long long stride_a, const void *b, Int ldb, \
       long long stride_b, const void *beta, void *c, Int ldc, long long stride_c, Int batches), \
      (SHAPE_NAMES, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, batches), \
      DESCRIBE_GEMM(type, type, type, batches, stride_a, stride_b, stride_c))

#define GEMM_EX(F, name, Int) \
    F(cublas, (cublasGetStream_v2, none), name, \
      (SHAPE(Int), const void *a, int a_type, Int lda, const void *b, int b_type, Int ldb, \
       const void *beta, void *c, int c_type, Int ldc, int precision, int algorithm), \
      (SHAPE_NAMES, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, precision, algorithm), \
      DESCRIBE_GEMM(a_type, b_type, c_type, 1, 0, 0, 0))

#define BATCHED_GEMM_EX(F, name, Int) \
    F(cublas, (cublasGetStream_v2, none), name, \
      (SHAPE(Int), const void *a, int a_type, Int lda, long long stride_a, const void *b, \
       int b_type, Int ldb, long long stride_b, const void *beta, void *c, int c_type, Int ldc, \
       long long stride_c, Int batches, int precision, int algorithm), \
      (SHAPE_NAMES, a, a_type, lda, stride_a, b, b_type, ldb, stride_b, beta, c, c_type, ldc, \
       stride_c, batches, precision, algorithm), \
      DESCRIBE_GEMM(a_type, b_type, c_type, batches, stride_a, stride_b, stride_c))

#define GEMMS(F, Int, suffix) \
    GEMM(F, cublasHgemm##suffix, Int, CUDA_R_16F) \
    GEMM(F, cublasSgemm_v2##suffix, Int, CUDA_R_32F) \
    GEMM(F, cublasDgemm_v2##suffix, Int, CUDA_R_64F) \
    GEMM(F, cublasCgemm_v2##suffix, Int, CUDA_C_32F) \
    GEMM(F, cublasZgemm_v2##suffix, Int, CUDA_C_64F) \
    BATCHED_GEMM(F, cublasHgemmStridedBatched##suffix, Int, CUDA_R_16F) \
    BATCHED_GEMM(F, cublasSgemmStridedBatched##suffix, Int, CUDA_R_32F) \
    BATCHED_GEMM(F, cublasDgemmStridedBatched##suffix, Int, CUDA_R_64F) \
    BATCHED_GEMM(F, cublasCgemmStridedBatched##suffix, Int, CUDA_C_32F) \
    BATCHED_GEMM(F, cublasZgemmStridedBatched##suffix, Int, CUDA_C_64F) \
    GEMM_EX(F, cublasGemmEx##suffix, Int) \
    BATCHED_GEMM_EX(F, cublasGemmStridedBatchedEx##suffix, Int)
/* clang-format on */

/* ---- cuBLASLt ---- */

enum layout_attribute {
    LAYOUT_TYPE,
    LAYOUT_ORDER,
    LAYOUT_ROWS,
    LAYOUT_COLUMNS,
    LAYOUT_STEP,
    LAYOUT_BATCHES,
    LAYOUT_BATCH_STEP,
    LAYOUT_PLANE_OFFSET,
    LAYOUT_BATCH_MODE,
};

enum layout_order {
    ORDER_BY_COLUMNS,
    ORDER_BY_ROWS,
};

/* Fails for tiled and planar layouts, and for batches that are given as arrays of pointers. */
static bool read_layout(struct call call, void *layout, struct matrix *matrix, int64_t *rows,
                        int64_t *columns)
{
    int (*get)(void *, int, void *, size_t, size_t *) = symbol_find(&call.helpers[0], call.caller);
    int32_t type, order, batches, mode = 0;
    int64_t step, batch_step, plane_offset;
    size_t written;
#define GET(attribute, value) (get(layout, attribute, value, sizeof *(value), &written) == 0)
    if (!get || !layout || !GET(LAYOUT_TYPE, &type) || !GET(LAYOUT_ORDER, &order) ||
        !GET(LAYOUT_ROWS, rows) || !GET(LAYOUT_COLUMNS, columns) || !GET(LAYOUT_STEP, &step) ||
        !GET(LAYOUT_BATCHES, &batches) || !GET(LAYOUT_BATCH_STEP, &batch_step) ||
        !GET(LAYOUT_PLANE_OFFSET, &plane_offset))
        return false;
    /* A release that does not know this attribute has only the one mode. */
    (void)GET(LAYOUT_BATCH_MODE, &mode);
#undef GET
    *matrix = stored(matrix->start, type, order == ORDER_BY_ROWS, *rows, *columns, step, batches,
                     batch_step);
    return (order == ORDER_BY_COLUMNS || order == ORDER_BY_ROWS) && !plane_offset && !mode;
}

static bool read_layouts(struct call call, void *a, void *b, void *c, struct product *product)
{
    int64_t rows, columns;
    return read_layout(call, a, &product->a, &rows, &columns) &&
           read_layout(call, b, &product->b, &rows, &columns) &&
           read_layout(call, c, &product->c, &product->m, &product->n) &&
           product->a.batches == product->c.batches && product->b.batches == product->c.batches;
}

/* In one release, a product can be told that another stream is still writing its inputs. */
static bool awaits_its_inputs(struct call call, void *operation)
{
    enum {
        INPUT_COUNTERS = 29
    };
    if (call.release != 12 || !operation)
        return false;
    int (*get)(void *, int, void *, size_t, size_t *) = symbol_find(&call.helpers[1], call.caller);
    void *counters = NULL;
    size_t written;
    return !get ||
           (get(operation, INPUT_COUNTERS, (void *)&counters, sizeof counters, &written) == 0 &&
            counters);
}

/* clang-format off */
#define MATMUL(F) \
    F(cublasLt, (cublasLtMatrixLayoutGetAttribute, cublasLtMatmulDescGetAttribute), cublasLtMatmul, \
      (void *handle, void *operation, const void *alpha, const void *a, void *a_layout, \
       const void *b, void *b_layout, const void *beta, const void *addend, void *addend_layout, \
       void *c, void *c_layout, const void *algorithm, void *workspace, size_t workspace_size, \
       CUstream stream), \
      (handle, operation, alpha, a, a_layout, b, b_layout, beta, addend, addend_layout, c, \
       c_layout, algorithm, workspace, workspace_size, stream), \
      (product = (struct product){.a.start = a, .b.start = b, .c.start = c}, used_stream = stream, \
       !awaits_its_inputs(call, operation) && read_layouts(call, a_layout, b_layout, c_layout, &product)))

/* ---- The wrappers ---- */

#define FUNCTIONS(F) GEMMS(F, int, ) GEMMS(F, int64_t, _64) MATMUL(F)
#define RELEASES(R, ...) R(11, __VA_ARGS__) R(12, __VA_ARGS__) R(13, __VA_ARGS__)

#define FIRST(first, second) #first
#define LAST(first, second) #second

#define DEFINE_RELEASE(release, library, helpers, name, parameters, arguments) \
    FERRY_API int blas_wrapper_##name##_##release parameters; \
    __asm__(".symver blas_wrapper_" #name "_" #release ", " #name "@lib" #library ".so." #release); \
    static struct symbol name##_##release[] = { \
        {#name, "lib" #library ".so." #release, .wrapper = blas_wrapper_##name##_##release}, \
        {FIRST helpers, "lib" #library ".so." #release, .wrapper = NULL}, \
        {LAST helpers, "lib" #library ".so." #release, .wrapper = NULL}}; \
    int blas_wrapper_##name##_##release parameters \
    { \
        return serve_##name(name##_##release, release, __builtin_return_address(0), UNPACK arguments); \
    }

#define DEFINE(library, helpers, name, parameters, arguments, description) \
    static int serve_##name(struct symbol symbols[3], int release, const void *caller, UNPACK parameters) \
    { \
        int (*real) parameters = symbol_find(&symbols[0], caller); \
        const struct call call = {&symbols[1], caller, release}; \
        struct product product; \
        CUstream used_stream; \
        if (!real) \
            return STATUS_NOT_INITIALIZED; \
        if (!product_is_wanted(a, b, c) || symbol_is_cublas_code(caller) || !(description)) \
            return real arguments; \
        DEFER_CANCELLATION; \
        const bool may_run = product_begin(&product, used_stream); \
        a = product.a.start; \
        b = product.b.start; \
        const int status = may_run ? real arguments : STATUS_EXECUTION_FAILED; \
        product_end(&product); \
        return status; \
    } \
    RELEASES(DEFINE_RELEASE, library, helpers, name, parameters, arguments)

#define LIST_RELEASE(release, name) name##_##release,
#define LIST(library, helpers, name, ...) RELEASES(LIST_RELEASE, name)
/* clang-format on */

FUNCTIONS(DEFINE)
static struct symbol *const wrapped[] = {FUNCTIONS(LIST)};

void *blas_look_up(void *handle, const char *name, const void *caller)
{
    return symbols_look_up(wrapped, LENGTH(wrapped), handle, name, caller);
}
