/* Stands for CUDA 11's static runtime, which asks for the kernels of the file that it is in. */
#include "interposer/support/require.h"

#include <cuda.h>

CUfunction ask_kernel(CUmodule module, const char *name)
{
    CUfunction function;
    require_ok(cuModuleGetFunction(&function, module, name));
    return function;
}
