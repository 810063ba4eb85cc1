/*
 * Textures over Ferry's memory. A texture keeps an address, so kernels reach its data as they do
 * through a pointer in memory. But the driver may check the address when the texture is made, so
 * that call counts as plain work, for which the allocation is mapped. The driver must not fault
 * meanwhile, so it gets copies of the arguments.
 */
#include "interposer/bracket.h"
#include "interposer/devices.h"
#include "interposer/serving.h"

static CUresult begin(struct bracket *bracket, CUdeviceptr address)
{
    struct served served;
    void *stream;
    if (!serving_find(address, 1, &served))
        return CUDA_ERROR_INVALID_VALUE;
    /* A kernel's parameters will show only the texture. */
    serving_note_arguments(&address, sizeof address);
    CUresult result = serving_start();
    if (result || (result = report_ferry(ferry_stream_get_cuda(serving_hint_stream(), &stream))))
        return result;
    if (serving_is_elsewhere() && (result = devices_admit_elsewhere(&address, sizeof address)))
        return result;
    return bracket_open_for_copy(bracket, stream, 0, 0, served.start, served.size);
}

/* The stream is of Ferry's context, which need not be the current one. */
static CUresult end(struct bracket *bracket, CUresult made)
{
    CUcontext popped;
    const bool is_pushed = driver()->cuCtxPushCurrent_v2(serving_context()) == CUDA_SUCCESS;
    const CUresult result = bracket_close(bracket, CUDA_SUCCESS);
    if (is_pushed)
        (void)driver()->cuCtxPopCurrent_v2(&popped);
    return made ? made : result;
}

/* 0 for an array. */
static CUdeviceptr address_of(const CUDA_RESOURCE_DESC *resource)
{
    if (resource && resource->resType == CU_RESOURCE_TYPE_LINEAR)
        return resource->res.linear.devPtr;
    if (resource && resource->resType == CU_RESOURCE_TYPE_PITCH2D)
        return resource->res.pitch2D.devPtr;
    return 0;
}

CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *resource,
                           const CUDA_TEXTURE_DESC *sampling, const CUDA_RESOURCE_VIEW_DESC *view)
{
    if (!texture || !sampling || !is_ferry_address(address_of(resource)))
        return driver()->cuTexObjectCreate(texture, resource, sampling, view);
    DEFER_CANCELLATION;
    const CUDA_RESOURCE_DESC own_resource = *resource;
    const CUDA_TEXTURE_DESC own_sampling = *sampling;
    const CUDA_RESOURCE_VIEW_DESC own_view = view ? *view : (CUDA_RESOURCE_VIEW_DESC){0};
    CUtexObject made;
    struct bracket bracket;
    CUresult result = begin(&bracket, address_of(resource));
    if (result ||
        (result = end(&bracket, driver()->cuTexObjectCreate(&made, &own_resource, &own_sampling,
                                                            view ? &own_view : NULL))))
        return result;
    *texture = made;
    return CUDA_SUCCESS;
}

/* ---- Texture references, which are deprecated ---- */

CUresult cuTexRefSetAddress_v2(size_t *offset, CUtexref texture, CUdeviceptr start, size_t size)
{
    if (!is_ferry_address(start))
        return driver()->cuTexRefSetAddress_v2(offset, texture, start, size);
    DEFER_CANCELLATION;
    size_t found = 0;
    struct bracket bracket;
    CUresult result = begin(&bracket, start);
    if (!result)
        result = end(&bracket,
                     driver()->cuTexRefSetAddress_v2(offset ? &found : NULL, texture, start, size));
    if (!result && offset)
        *offset = found;
    return result;
}

static CUresult bind_plane(__typeof__(cuTexRefSetAddress2D_v3) *real, CUtexref texture,
                           const CUDA_ARRAY_DESCRIPTOR *shape, CUdeviceptr start, size_t pitch)
{
    if (!shape || !is_ferry_address(start))
        return real(texture, shape, start, pitch);
    DEFER_CANCELLATION;
    const CUDA_ARRAY_DESCRIPTOR own_shape = *shape;
    struct bracket bracket;
    const CUresult result = begin(&bracket, start);
    return result ? result : end(&bracket, real(texture, &own_shape, start, pitch));
}

CUresult cuTexRefSetAddress2D_v2(CUtexref texture, const CUDA_ARRAY_DESCRIPTOR *shape,
                                 CUdeviceptr start, size_t pitch)
{
    return bind_plane(driver()->cuTexRefSetAddress2D_v2, texture, shape, start, pitch);
}

CUresult cuTexRefSetAddress2D_v3(CUtexref texture, const CUDA_ARRAY_DESCRIPTOR *shape,
                                 CUdeviceptr start, size_t pitch)
{
    return bind_plane(driver()->cuTexRefSetAddress2D_v3, texture, shape, start, pitch);
}
