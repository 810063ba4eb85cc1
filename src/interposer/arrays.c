/* CUDA arrays stay with the driver. They are wrapped to be counted, and given room. */
#include "interposer/bypass.h"
#include "interposer/memory.h"

/* Packed, compressed and video formats count as a byte for each channel. */
static size_t channel_size(CUarray_format format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    default:
        return 1;
    }
}

/* Without the driver's padding, which it does not tell. */
static size_t size_of(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    if (!shape || shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    const bool has_layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    size_t elements = 0;
    for (unsigned level = 0; level < MIN(MAX(levels, 1), 32); level++)
        elements += MAX(shape->Width >> level, 1) * MAX(shape->Height >> level, 1) *
                    MAX(has_layers ? shape->Depth : shape->Depth >> level, 1);
    return elements * shape->NumChannels * channel_size(shape->Format);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    const size_t size = shape
                            ? size_of(&(CUDA_ARRAY3D_DESCRIPTOR){.Width = shape->Width,
                                                                 .Height = shape->Height,
                                                                 .Format = shape->Format,
                                                                 .NumChannels = shape->NumChannels},
                                      1)
                            : 0;
    const CUresult result = WITH_ROOM(size, driver()->cuArrayCreate_v2(array, shape));
    if (!result && size)
        bypass_add((uintptr_t)*array, size, BYPASS_ARRAY);
    return result;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    const size_t size = size_of(shape, 1);
    const CUresult result = WITH_ROOM(size, driver()->cuArray3DCreate_v2(array, shape));
    if (!result && size)
        bypass_add((uintptr_t)*array, size, BYPASS_ARRAY);
    return result;
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    const size_t size = size_of(shape, levels);
    const CUresult result = WITH_ROOM(size, driver()->cuMipmappedArrayCreate(array, shape, levels));
    if (!result && size)
        bypass_add((uintptr_t)*array, size, BYPASS_ARRAY);
    return result;
}

CUresult cuArrayDestroy(CUarray array)
{
    bypass_release((uintptr_t)array);
    return driver()->cuArrayDestroy(array);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    bypass_release((uintptr_t)array);
    return driver()->cuMipmappedArrayDestroy(array);
}
