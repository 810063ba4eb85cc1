#include "interposer/chunks.h"

#include "api/private.h"
#include "interposer/bypass.h"
#include "interposer/map.h"
#include "interposer/memory.h"
#include "interposer/serving.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct map chunks; /* a handle is its chunk's address */
static struct ranges mappings;
static struct ranges committed; /* the contents that lie in reservations */

/* ---- Contents ---- */

static CUresult free_contents(struct chunk *chunk)
{
    void *contents = (void *)chunk->contents;
    const bool is_committed = ranges_find(&committed, chunk->contents, 1).size;
    ranges_remove(&committed, chunk->contents);
    chunk->contents = 0;
    return report_ferry(is_committed ? ferry_private_decommit(contents, chunk->size)
                                     : ferry_free(contents));
}

/* The CPU's faults wait for the kernels that may still be writing. */
static CUresult move_contents(struct chunk *chunk, void *to)
{
    if (chunk->contents)
        memcpy(to, (const void *)chunk->contents, chunk->size);
    const CUresult result = free_contents(chunk);
    chunk->contents = (CUdeviceptr)to;
    return result;
}

CUresult chunks_clear(CUdeviceptr start, size_t size)
{
    CUresult result = CUDA_SUCCESS;
    for (struct extent left; !result && (left = ranges_find(&committed, start, size)).size;) {
        void *room = ferry_malloc(left.size);
        result = room ? move_contents(left.value, room) : report_ferry(-errno);
    }
    return result;
}

CUresult chunks_open(struct chunk *chunk)
{
    const struct extent place = {chunk->mapped_at, chunk->size, chunk};
    CUresult result = CUDA_SUCCESS;
    if (chunk->contents != place.start) {
        if ((result = chunks_clear(place.start, place.size)) ||
            (result = report_ferry(ferry_private_commit((void *)place.start, place.size))))
            return result;
        if (!ranges_add(&committed, place)) {
            (void)ferry_private_decommit((void *)place.start, place.size);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        result = move_contents(chunk, (void *)place.start);
    }
    chunk->is_open = true;
    return result;
}

/* ---- Handles and mappings, either of which keeps a chunk ---- */

CUresult chunks_create(CUmemGenericAllocationHandle *handle, size_t size,
                       const CUmemAllocationProp *properties)
{
    /* Pools expect to run out here, and not when they map. */
    struct chunk *chunk = size <= memory_room() ? malloc(sizeof *chunk) : NULL;
    if (!chunk || !map_put(&chunks, chunk, (uintptr_t)chunk) || !serving_count(chunk, size)) {
        map_remove(&chunks, chunk);
        free(chunk);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *chunk = (struct chunk){.size = size, .properties = *properties, .handles = 1};
    *handle = (uintptr_t)chunk;
    return CUDA_SUCCESS;
}

struct chunk *chunks_find(CUmemGenericAllocationHandle handle)
{
    return (struct chunk *)map_get(&chunks, (void *)handle);
}

static CUresult destroy_if_unused(struct chunk *chunk)
{
    if (chunk->handles || chunk->mapped_at)
        return CUDA_SUCCESS;
    if (chunk->driver)
        bypass_release(chunk->driver);
    const CUresult result =
        chunk->driver ? driver()->cuMemRelease(chunk->driver) : free_contents(chunk);
    serving_uncount(chunk);
    map_remove(&chunks, chunk);
    free(chunk);
    return result;
}

CUresult chunks_release(struct chunk *chunk)
{
    if (!chunk->handles)
        return CUDA_ERROR_INVALID_VALUE;
    chunk->handles--;
    return destroy_if_unused(chunk);
}

CUresult chunks_map(struct chunk *chunk, CUdeviceptr start)
{
    if (!ranges_add(&mappings, (struct extent){start, chunk->size, chunk}))
        return CUDA_ERROR_OUT_OF_MEMORY;
    chunk->mapped_at = start;
    return CUDA_SUCCESS;
}

CUresult chunks_unmap(struct chunk *chunk)
{
    ranges_remove(&mappings, chunk->mapped_at);
    chunk->mapped_at = 0;
    chunk->is_open = false;
    return destroy_if_unused(chunk);
}

struct extent chunks_mapping_in(CUdeviceptr start, size_t size)
{
    return ranges_find(&mappings, start, size);
}

/* ---- Leaving Ferry ---- */

CUresult chunks_hand_over(struct chunk *chunk, const char *call, const char *deed)
{
    if (chunk->driver)
        return CUDA_SUCCESS;
    if (chunk->contents)
        return report(CUDA_ERROR_NOT_SUPPORTED,
                      "refused %s: with --all this chunk from cuMemCreate has become Ferry's "
                      "memory, and Ferry cannot %s; ask for that before the first cuMemSetAccess, "
                      "or run without --all (in PyTorch, share tensor.cpu())",
                      call, deed);
    CUmemGenericAllocationHandle handle;
    CUresult result =
        WITH_ROOM(chunk->size, driver()->cuMemCreate(&handle, chunk->size, &chunk->properties, 0));
    if (result)
        return result;
    bypass_add(handle, chunk->size, BYPASS_CHUNK);
    if (chunk->mapped_at &&
        ((result = chunks_clear(chunk->mapped_at, chunk->size)) ||
         (result = reservations_map_drivers(chunk->mapped_at, chunk->size, 0, handle, 0)))) {
        bypass_release(handle);
        (void)driver()->cuMemRelease(handle);
        return result;
    }
    chunk->driver = handle;
    serving_uncount(chunk);
    return chunks_unmap(chunk);
}

static bool forget_memory(uintptr_t value, void *data)
{
    (void)data;
    struct chunk *chunk = (struct chunk *)value;
    chunk->mapped_at = chunk->contents = 0;
    chunk->is_open = false;
    if (chunk->handles)
        return false;
    free(chunk);
    return true;
}

void chunks_forget_memory(void)
{
    map_remove_if(&chunks, forget_memory, NULL);
    ranges_clear(&mappings);
    ranges_clear(&committed);
}
