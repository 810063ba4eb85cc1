/* Reservations, and the chunks of device memory that are mapped in them. */
#include "driver/page_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define GRANULE ((size_t)2 << 20)
#define MOST_RESERVATIONS 16
#define STALE_BYTE 0xdb

struct chunk {
    char *bytes;
    size_t size;
    unsigned references; /* the handle, and each mapping */
    CUmemAllocationProp properties;
    bool is_open; /* its bytes have moved into a reservation */
};

static struct reservation {
    CUdeviceptr start;
    size_t size;
} reservations[MOST_RESERVATIONS];

bool device_has_virtual_memory(void)
{
    return !getenv(TEST_DRIVER_NO_VIRTUAL_MEMORY);
}

bool address_is_reserved(CUdeviceptr start, size_t size)
{
    for (size_t index = 0; index < MOST_RESERVATIONS; index++)
        if (start >= reservations[index].start &&
            start + size <= reservations[index].start + reservations[index].size)
            return true;
    return false;
}

static struct reservation *find_reservation(CUdeviceptr start, size_t size)
{
    for (size_t index = 0; index < MOST_RESERVATIONS; index++)
        if (reservations[index].start == start && reservations[index].size == size)
            return &reservations[index];
    return NULL;
}

static CUresult check_granules(CUdeviceptr start, size_t size)
{
    if (!device_has_virtual_memory())
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!size || start % GRANULE || size % GRANULE)
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "the range is not whole granules");
    return CUDA_SUCCESS;
}

static void drop_reference(struct chunk *chunk)
{
    if (--chunk->references)
        return;
    if (chunk->is_open)
        (void)mmap(chunk->bytes, chunk->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                   -1, 0);
    else
        munmap(chunk->bytes, chunk->size);
    if (chunk->properties.allocFlags.compressionType)
        driver_counts.compressible_bytes -= chunk->size;
    device_memory_return(chunk->size);
    free(chunk);
}

ENTRY(cuMemGetAllocationGranularity, 10020, NEEDS_INIT,
      (size_t * granule, const CUmemAllocationProp *properties,
       CUmemAllocationGranularity_flags option),
      (granule, properties, option))
{
    (void)properties;
    (void)option;
    *granule = GRANULE;
    return check_granules(0, GRANULE);
}

ENTRY(cuMemAddressReserve, 10020, NEEDS_INIT,
      (CUdeviceptr * start, size_t size, size_t alignment, CUdeviceptr hint,
       unsigned long long flags),
      (start, size, alignment, hint, flags))
{
    const CUresult result = flags ? CUDA_ERROR_INVALID_VALUE : check_granules(hint, size);
    if (result)
        return result;
    if (size > misbehaviour_limit(TEST_DRIVER_MOST_RESERVED))
        return CUDA_ERROR_OUT_OF_MEMORY;
    alignment = alignment > GRANULE ? alignment : GRANULE;
    struct reservation *reservation = find_reservation(0, 0);
    char *padded = reservation ? map_anonymous(size + alignment, PROT_NONE) : NULL;
    if (!padded)
        return CUDA_ERROR_OUT_OF_MEMORY;
    const size_t head = -(uintptr_t)padded % alignment;
    munmap(padded, head);
    munmap(padded + head + size, alignment - head);
    *start = (CUdeviceptr)(padded + head);
    *reservation = (struct reservation){*start, size};
    return CUDA_SUCCESS;
}

ENTRY(cuMemAddressFree, 10020, NEEDS_INIT, (CUdeviceptr start, size_t size), (start, size))
{
    struct reservation *reservation = find_reservation(start, size);
    if (!reservation || page_table_find(start, size))
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "that is not an empty reservation");
    munmap((void *)start, size);
    *reservation = (struct reservation){0};
    return CUDA_SUCCESS;
}

static CUresult grant_compression(CUmemAllocationProp *properties, size_t size)
{
    const size_t most = misbehaviour_limit(TEST_DRIVER_COMPRESSIBLE);
    if (!properties->allocFlags.compressionType)
        return CUDA_SUCCESS;
    if (most == SIZE_MAX)
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "the device offers no compression");
    if (most == 0)
        properties->allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_NONE;
    return most && driver_counts.compressible_bytes + size > most ? CUDA_ERROR_OUT_OF_MEMORY
                                                                  : CUDA_SUCCESS;
}

ENTRY(cuMemCreate, 10020, NEEDS_INIT,
      (CUmemGenericAllocationHandle * handle, size_t size, const CUmemAllocationProp *properties,
       unsigned long long flags),
      (handle, size, properties, flags))
{
    if (properties->type == CU_MEM_ALLOCATION_TYPE_MANAGED)
        driver_record("managed allocation");
    if (flags || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_ERROR_INVALID_VALUE;
    CUmemAllocationProp granted = *properties;
    CUresult result = check_granules(0, size);
    if (result || (result = grant_compression(&granted, size)))
        return result;
    if (!device_memory_take(size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    char *bytes = map_anonymous(size, PROT_READ | PROT_WRITE);
    struct chunk *chunk = bytes ? malloc(sizeof *chunk) : NULL;
    if (!chunk)
        return CUDA_ERROR_OUT_OF_MEMORY;
    /* Faulting in small pages would take most of a short program's time. */
    madvise(bytes, size, MADV_HUGEPAGE);
    *chunk = (struct chunk){memset(bytes, STALE_BYTE, size), size, 1, granted, false};
    driver_counts.compressible_bytes += granted.allocFlags.compressionType ? size : 0;
    *(struct chunk **)handle = chunk;
    return CUDA_SUCCESS;
}

ENTRY(cuMemGetAllocationPropertiesFromHandle, 10020, NEEDS_INIT,
      (CUmemAllocationProp * properties, CUmemGenericAllocationHandle handle), (properties, handle))
{
    *properties = ((const struct chunk *)handle)->properties;
    return CUDA_SUCCESS;
}

ENTRY(cuMemRelease, 10020, NEEDS_INIT, (CUmemGenericAllocationHandle handle), (handle))
{
    drop_reference((struct chunk *)handle);
    return CUDA_SUCCESS;
}

ENTRY(cuMemMap, 10020, NEEDS_INIT,
      (CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
       unsigned long long flags),
      (start, size, offset, handle, flags))
{
    struct chunk *chunk = (struct chunk *)handle;
    CUresult result = check_granules(start, size);
    if (result)
        return result;
    if (flags || offset || size != chunk->size || !address_is_reserved(start, size))
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "map a whole chunk, in a reservation");
    if (device_memory_is_open && !chunk->is_open) {
        chunk->bytes =
            mremap(chunk->bytes, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start);
        chunk->is_open = true;
    }
    result = page_table_add((struct mapping){.start = start,
                                             .size = size,
                                             .kind = MAPPING_CHUNK,
                                             .bytes = chunk->bytes,
                                             .chunk = chunk});
    chunk->references += !result;
    return result;
}

/* Changes nothing unless whole mapped chunks make up the range. */
static CUresult check_chunks(CUdeviceptr start, size_t size)
{
    CUresult result = check_granules(start, size);
    for (CUdeviceptr next = start; !result && next < start + size;) {
        const struct mapping *mapping = page_table_find(next, 1);
        if (!mapping || mapping->kind != MAPPING_CHUNK || mapping->start != next ||
            next + mapping->size > start + size)
            return driver_complain(CUDA_ERROR_INVALID_VALUE, "the range is not mapped chunks");
        next += mapping->size;
    }
    return result;
}

ENTRY(cuMemSetAccess, 10020, NEEDS_INIT,
      (CUdeviceptr start, size_t size, const CUmemAccessDesc *access, size_t count),
      (start, size, access, count))
{
    const CUresult result = count == 1 ? check_chunks(start, size) : CUDA_ERROR_INVALID_VALUE;
    for (CUdeviceptr next = start; !result && next < start + size; next += GRANULE)
        page_table_find(next, 1)->accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return result;
}

/* It does not wait for the device. */
ENTRY(cuMemUnmap, 10020, NEEDS_INIT, (CUdeviceptr start, size_t size), (start, size))
{
    CUresult result = check_chunks(start, size);
    for (struct mapping *mapping; !result && (mapping = page_table_find(start, size));) {
        struct chunk *chunk = mapping->chunk;
        result = page_table_remove(mapping);
        if (!result)
            drop_reference(chunk);
    }
    return result;
}

ENTRY(cuMemRetainAllocationHandle, 11000, NEEDS_INIT,
      (CUmemGenericAllocationHandle * handle, void *address), (handle, address))
{
    const struct mapping *mapping = page_table_find((CUdeviceptr)address, 1);
    if (!mapping || mapping->kind != MAPPING_CHUNK)
        return CUDA_ERROR_INVALID_VALUE;
    mapping->chunk->references++;
    *(struct chunk **)handle = mapping->chunk;
    return CUDA_SUCCESS;
}
