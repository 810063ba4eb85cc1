/* What a user might preload to replace a product. It has no symbol versions. */
#include "interposer/blas/library.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int cublasSgemm_v2(struct blas_handle *handle, int transpose_a, int transpose_b, int m, int n,
                   int k, const void *alpha, const void *a, int lda, const void *b, int ldb,
                   const void *beta, void *c, int ldc)
{
    return BLAS_REPLACED;
}
