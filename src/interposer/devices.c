#include "interposer/devices.h"

#include "interposer/serving.h"

#include <stdatomic.h>
#include <string.h>

inline bool devices_are_several(void)
{
    static atomic_int known_count;
    int count = known_count;
    if (!count && driver()->cuDeviceGetCount(&count) == CUDA_SUCCESS)
        known_count = count;
    return count != 1;
}

inline bool devices_stream_is_elsewhere(CUstream stream)
{
    CUcontext context;
    return devices_are_several() && driver()->cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
           serving_context_is_elsewhere(context);
}

enum route devices_route(CUstream stream)
{
    if (!serving_has_memory() || stream_is_capturing(stream))
        return ROUTE_UNSEEN;
    return devices_stream_is_elsewhere(stream) ? ROUTE_ELSEWHERE : ROUTE_BRACKETED;
}

CUresult devices_admit_elsewhere(const void *parameters, size_t size)
{
    CUdeviceptr word;
    struct served served;
    for (size_t at = 0; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, (const char *)parameters + at, sizeof word);
        if (serving_find(word, 1, &served))
            return report(CUDA_ERROR_NOT_SUPPORTED,
                          "refused work on a second device: its parameter %p points at Ferry's "
                          "memory, which only device %d can reach; use one process for each GPU",
                          (void *)word, serving_device());
    }
    return CUDA_SUCCESS;
}
