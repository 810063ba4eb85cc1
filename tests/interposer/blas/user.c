/* A module that is linked to one copy of the stand-in, as a Python extension is to cuBLAS. */
#include "interposer/blas/library.h"

bool multiply_square(struct blas_handle *handle, int side, const void *a, const void *b, void *c);

bool multiply_square(struct blas_handle *handle, int side, const void *a, const void *b, void *c)
{
    blas_open();
    return cublasSgemm_v2(handle, 0, 0, side, side, side, NULL, a, side, b, side, NULL, c, side) ==
           0;
}
