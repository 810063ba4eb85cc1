/* The wrappers of cuBLAS's and cuBLASLt's matrix products. */
#ifndef INTERPOSER_BLAS_H
#define INTERPOSER_BLAS_H

/* The wrapper that dlsym should give instead of the library's function, or NULL. */
void *blas_look_up(void *handle, const char *name, const void *caller);

#endif
