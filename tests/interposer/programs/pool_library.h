#ifndef INTERPOSER_PROGRAMS_POOL_LIBRARY_H
#define INTERPOSER_PROGRAMS_POOL_LIBRARY_H

#include <cuda.h>

/* Asks for an exportable chunk, as PyTorch does. Returns 0 on failure. */
CUmemGenericAllocationHandle pool_library_create(size_t size);

#endif
