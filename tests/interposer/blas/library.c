#include "interposer/blas/library.h"

#include "driver/test_driver.h"
#include "interposer/support/require.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define TILE 64

struct side {
    uint64_t start;
    struct blas_layout layout;
};

struct job {
    struct side a, b, c;
};

static CUfunction kernel;

/* Gives each row, or each column, its weighted sum. */
static uint32_t *sum_lines(const struct side *side, int batch, bool by_rows, int64_t passes)
{
    const struct blas_layout *layout = &side->layout;
    const int64_t length = layout->order ? layout->columns : layout->rows;
    const int64_t lines = layout->order ? layout->rows : layout->columns;
    const bool is_along = by_rows == (layout->order != 0);
    uint32_t *sums = calloc((size_t)(is_along ? lines : length), sizeof *sums);
    uint32_t *words = calloc((size_t)length, sizeof *words);
    require(sums && words);
    for (int64_t line = 0; line < lines; line++) {
        const int64_t first = batch * layout->batch_step + line * layout->step;
        for (int64_t pass = 0; pass < passes; pass++)
            test_driver_read(words, side->start + (size_t)first * sizeof *words,
                             (size_t)length * sizeof *words);
        for (int64_t at = 0; at < length; at++)
            sums[is_along ? line : at] += (uint32_t)((is_along ? at : line) + 1) * words[at];
    }
    free(words);
    return sums;
}

static void multiply(const void *parameters)
{
    const struct job *job = parameters;
    const struct blas_layout *c = &job->c.layout;
    uint32_t *column = malloc((size_t)c->rows * sizeof *column);
    require(column);
    for (int batch = 0; batch < c->batches; batch++) {
        uint32_t *of_a = sum_lines(&job->a, batch, true, (c->columns + TILE - 1) / TILE);
        uint32_t *of_b = sum_lines(&job->b, batch, false, (c->rows + TILE - 1) / TILE);
        for (int64_t j = 0; j < c->columns; j++) {
            const int64_t first = batch * c->batch_step + j * c->step;
            for (int64_t i = 0; i < c->rows; i++)
                column[i] = of_a[i] + of_b[j];
            test_driver_write(job->c.start + (size_t)first * sizeof *column, column,
                              (size_t)c->rows * sizeof *column);
        }
        free(of_a);
        free(of_b);
    }
    free(column);
}

void blas_open(void)
{
    static const struct test_kernel body = {"multiply", multiply, {sizeof(struct job)}};
    CUmodule module;
    test_driver_add_kernel(&body);
    char ptx[128];
    (void)snprintf(ptx, sizeof ptx,
                   ".version 7.4\n.target sm_75\n.address_size 64\n"
                   ".entry multiply(.param .align 8 .b8 job[%zu]) { ret; }",
                   sizeof(struct job));
    require_ok(cuModuleLoadData(&module, ptx));
    require_ok(cuModuleGetFunction(&kernel, module, body.name));
}

int cublasGetStream_v2(struct blas_handle *handle, CUstream *stream)
{
    *stream = handle->stream;
    return 0;
}

int cublasLtMatrixLayoutGetAttribute(const struct blas_layout *layout, int attribute, void *value,
                                     size_t size, size_t *written)
{
#define FIELD(name)                                                                                \
    {                                                                                              \
        offsetof(struct blas_layout, name), sizeof layout->name                                    \
    }
    const struct {
        size_t offset, size;
    } fields[] = {FIELD(type),       FIELD(order),        FIELD(rows),
                  FIELD(columns),    FIELD(step),         FIELD(batches),
                  FIELD(batch_step), FIELD(plane_offset), FIELD(batch_mode)};
    require((size_t)attribute < LENGTH(fields) && size == fields[attribute].size);
    memcpy(value, (const char *)layout + fields[attribute].offset, size);
    *written = size;
    return 0;
}

int cublasLtMatmulDescGetAttribute(void *operation, int attribute, void *value, size_t size,
                                   size_t *written)
{
    require(attribute == 29 && size == sizeof operation);
    memcpy(value, (void *)&operation, size);
    *written = size;
    return 0;
}

int cublasLtMatmul(struct blas_handle *handle, void *operation, const void *alpha, const void *a,
                   const struct blas_layout *a_layout, const void *b,
                   const struct blas_layout *b_layout, const void *beta, const void *addend,
                   const struct blas_layout *addend_layout, void *c,
                   const struct blas_layout *c_layout, const void *algorithm, void *workspace,
                   size_t workspace_size, CUstream stream)
{
    (void)operation, (void)alpha, (void)beta, (void)addend, (void)addend_layout, (void)algorithm;
    (void)workspace, (void)workspace_size;
    handle->a = a;
    handle->b = b;
#ifdef BUNDLED
    handle->is_bundled = true;
#else
    handle->is_bundled = false;
#endif
    if (c_layout->rows <= 0 || a_layout->step <= 0 || a_layout->step > INT32_MAX ||
        a_layout->plane_offset || a_layout->batch_mode)
        return BLAS_INVALID_VALUE;
    struct job job = {
        {(uintptr_t)a, *a_layout}, {(uintptr_t)b, *b_layout}, {(uintptr_t)c, *c_layout}};
    return (int)cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&job}, NULL);
}

/* As in the real library, these calls go through the loader, and so through the interposer. */
int cublasGemmStridedBatchedEx_64(struct blas_handle *handle, int transpose_a, int transpose_b,
                                  int64_t m, int64_t n, int64_t k, const void *alpha, const void *a,
                                  int a_type, int64_t lda, long long stride_a, const void *b,
                                  int b_type, int64_t ldb, long long stride_b, const void *beta,
                                  void *c, int c_type, int64_t ldc, long long stride_c,
                                  int64_t batches, int precision, int algorithm)
{
    (void)precision, (void)algorithm;
    const struct blas_layout layouts[] = {
        {a_type, transpose_a, m, k, lda, (int32_t)batches, stride_a, 0, 0},
        {b_type, transpose_b, k, n, ldb, (int32_t)batches, stride_b, 0, 0},
        {c_type, 0, m, n, ldc, (int32_t)batches, stride_c, 0, 0}};
    return cublasLtMatmul(handle, NULL, alpha, a, &layouts[0], b, &layouts[1], beta, c, &layouts[2],
                          c, &layouts[2], NULL, NULL, 0, handle->stream);
}

int cublasSgemm_v2(struct blas_handle *handle, int transpose_a, int transpose_b, int m, int n,
                   int k, const void *alpha, const void *a, int lda, const void *b, int ldb,
                   const void *beta, void *c, int ldc)
{
    return cublasGemmStridedBatchedEx_64(handle, transpose_a, transpose_b, m, n, k, alpha, a,
                                         CUDA_R_32F, lda, 0, b, CUDA_R_32F, ldb, 0, beta, c,
                                         CUDA_R_32F, ldc, 0, 1, 0, 0);
}
