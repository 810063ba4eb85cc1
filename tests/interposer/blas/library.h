/*
 * A stand-in for some of cuBLAS. Its elements are 32-bit words, and its "product" is cheap but
 * depends on every one: C(i, j) is the sum over l of (l + 1) * (A(i, l) + B(l, j)). Like a real
 * kernel, it goes through each input once for every 64 rows or columns of the other.
 */
#ifndef INTERPOSER_BLAS_LIBRARY_H
#define INTERPOSER_BLAS_LIBRARY_H

#include <cuda.h>
#include <library_types.h>

#include <stdbool.h>
#include <stdint.h>

#define BLAS_INVALID_VALUE 7
#define BLAS_REPLACED 99

struct blas_handle {
    CUstream stream;
    /* What the latest call saw. */
    const void *a, *b;
    bool is_bundled;
};

/* The fields are in the order of cuBLASLt's attributes. */
struct blas_layout {
    int32_t type, order;
    int64_t rows, columns, step;
    int32_t batches;
    int64_t batch_step, plane_offset;
    int32_t batch_mode;
};

/* Needs a current context. */
void blas_open(void);

int cublasGetStream_v2(struct blas_handle *handle, CUstream *stream);
int cublasSgemm_v2(struct blas_handle *handle, int transpose_a, int transpose_b, int m, int n,
                   int k, const void *alpha, const void *a, int lda, const void *b, int ldb,
                   const void *beta, void *c, int ldc);
int cublasGemmStridedBatchedEx_64(struct blas_handle *handle, int transpose_a, int transpose_b,
                                  int64_t m, int64_t n, int64_t k, const void *alpha, const void *a,
                                  int a_type, int64_t lda, long long stride_a, const void *b,
                                  int b_type, int64_t ldb, long long stride_b, const void *beta,
                                  void *c, int c_type, int64_t ldc, long long stride_c,
                                  int64_t batches, int precision, int algorithm);

int cublasLtMatrixLayoutGetAttribute(const struct blas_layout *layout, int attribute, void *value,
                                     size_t size, size_t *written);
/* An operation is just its input counters. */
int cublasLtMatmulDescGetAttribute(void *operation, int attribute, void *value, size_t size,
                                   size_t *written);
int cublasLtMatmul(struct blas_handle *handle, void *operation, const void *alpha, const void *a,
                   const struct blas_layout *a_layout, const void *b,
                   const struct blas_layout *b_layout, const void *beta, const void *addend,
                   const struct blas_layout *addend_layout, void *c,
                   const struct blas_layout *c_layout, const void *algorithm, void *workspace,
                   size_t workspace_size, CUstream stream);

#endif
