/* Every form of cuMemset. Those that touch none of Ferry's memory go to the driver. */
#include "interposer/transfer.h"

CUresult transfer_of_fill(struct transfer *work, CUdeviceptr to, size_t pitch, uint32_t value,
                          size_t element_size, size_t width, size_t height)
{
    static const uint32_t repeat[] = {[1] = 0x01010101, [2] = 0x00010001, [4] = 1};
    if (element_size >= LENGTH(repeat) || !repeat[element_size] || to % element_size ||
        (height > 1 && pitch % element_size) || width > SIZE_MAX / element_size)
        return CUDA_ERROR_INVALID_VALUE;
    const uint32_t element = value & UINT32_MAX / repeat[element_size];
    *work = (struct transfer){.to = {.start = to, .pitch = pitch},
                              .width = width * element_size,
                              .height = height,
                              .depth = 1,
                              .pattern = element * repeat[element_size]};
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, size_t pitch, uint32_t value, size_t element_size,
                     size_t width, size_t height, CUstream stream, enum transfer_mode mode)
{
    struct transfer work;
    const CUresult result = transfer_of_fill(&work, to, pitch, value, element_size, width, height);
    return result ? result : transfer_fill(work, stream, mode);
}

#define WRAP_FILL(name, parameters, arguments, pitch, height)                                      \
    WRAP_TWO(name##_v2, _ptds, parameters, arguments)                                              \
    {                                                                                              \
        if (!is_ferry_address(to))                                                                 \
            return real arguments;                                                                 \
        return fill(to, pitch, value, sizeof value, width, height, default_stream, TRANSFER_SYNC); \
    }                                                                                              \
    WRAP_TWO(name##Async, _ptsz, (UNPACK parameters, CUstream stream), (UNPACK arguments, stream)) \
    {                                                                                              \
        if (!is_ferry_address(to))                                                                 \
            return real(UNPACK arguments, stream);                                                 \
        return fill(to, pitch, value, sizeof value, width, height,                                 \
                    stream_or(stream, default_stream), TRANSFER_ASYNC);                            \
    }

#define WRAP_FILLS(bits)                                                                           \
    WRAP_FILL(cuMemsetD##bits, (CUdeviceptr to, uint##bits##_t value, size_t width),               \
              (to, value, width), 0, 1)                                                            \
    WRAP_FILL(cuMemsetD2D##bits,                                                                   \
              (CUdeviceptr to, size_t pitch, uint##bits##_t value, size_t width, size_t height),   \
              (to, pitch, value, width, height), pitch, height)

WRAP_FILLS(8)
WRAP_FILLS(16)
WRAP_FILLS(32)
