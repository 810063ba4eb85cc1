/* Device memory and pinned memory. */
#include "driver/page_table.h"
#include "driver/streams.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PITCH_ALIGNMENT 512
/* Fresh device memory is not zero, so nothing may come to rely on that. */
#define STALE_BYTE 0xdb

bool device_memory_is_open;
static size_t pinned_bytes;

void test_driver_open_memory(void)
{
    device_memory_is_open = true;
}

static bool pin(size_t size)
{
    if (pinned_bytes + size > misbehaviour_limit(TEST_DRIVER_MOST_PINNED))
        return false;
    pinned_bytes += size;
    return true;
}

bool device_memory_take(size_t size)
{
    if (size > TEST_DRIVER_MEMORY - driver_counts.device_bytes ||
        driver_counts.device_bytes + size > misbehaviour_limit(TEST_DRIVER_MOST_ALLOCATED))
        return false;
    driver_counts.device_bytes += size;
    return true;
}

void device_memory_return(size_t size)
{
    driver_counts.device_bytes -= size;
}

char *map_anonymous(size_t size, int protection)
{
    char *bytes = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

CUresult allocate_mapping(enum mapping_kind kind, size_t size, CUdeviceptr *address)
{
    if (!address || !size)
        return CUDA_ERROR_INVALID_VALUE;
    if ((kind == MAPPING_DEVICE && !device_memory_take(size)) ||
        (kind == MAPPING_HOST && !pin(size)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    char *bytes = map_anonymous(size, PROT_READ | PROT_WRITE);
    /* The CPU crashes on a device address, as it should. */
    char *start =
        kind == MAPPING_DEVICE && !device_memory_is_open ? map_anonymous(size, PROT_NONE) : bytes;
    if (!bytes || !start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (kind == MAPPING_DEVICE)
        memset(bytes, STALE_BYTE, size);
    *address = (CUdeviceptr)start;
    return page_table_add((struct mapping){
        .start = *address, .size = size, .kind = kind, .bytes = bytes, .accessible = true});
}

/* Like the real calls, this waits for all the work that has been queued. */
static CUresult free_mapping(CUdeviceptr address, enum mapping_kind kind)
{
    streams_wait_for_all();
    struct mapping *mapping = page_table_find(address, 1);
    if (!mapping || mapping->start != address || mapping->kind != kind)
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "nothing of that kind starts there");
    while (mapping->users)
        driver_wait();
    const bool has_alias = mapping->bytes != (char *)address;
    if (has_alias)
        munmap(mapping->bytes, mapping->size);
    if (kind != MAPPING_REGISTERED)
        munmap((void *)address, mapping->size);
    if (kind == MAPPING_DEVICE)
        device_memory_return(mapping->size);
    else if (kind != MAPPING_MANAGED)
        pinned_bytes -= mapping->size;
    return page_table_remove(mapping);
}

ENTRY(cuMemGetInfo_v2, 3020, NEEDS_CONTEXT, (size_t * unused, size_t *total), (unused, total))
{
    *unused = TEST_DRIVER_MEMORY - driver_counts.device_bytes;
    *total = TEST_DRIVER_MEMORY;
    return CUDA_SUCCESS;
}

ENTRY(cuMemAlloc_v2, 3020, NEEDS_NO_CAPTURE, (CUdeviceptr * address, size_t size), (address, size))
{
    return allocate_mapping(MAPPING_DEVICE, size, address);
}

ENTRY(cuMemAllocPitch_v2, 3020, NEEDS_NO_CAPTURE,
      (CUdeviceptr * address, size_t *pitch, size_t width, size_t height, unsigned element),
      (address, pitch, width, height, element))
{
    (void)element;
    *pitch = (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
    return allocate_mapping(MAPPING_DEVICE, *pitch * height, address);
}

ENTRY(cuMemFree_v2, 3020, NEEDS_NO_CAPTURE, (CUdeviceptr address), (address))
{
    const struct mapping *mapping = page_table_find(address, 1);
    const bool managed = mapping && mapping->kind == MAPPING_MANAGED;
    return address ? free_mapping(address, managed ? MAPPING_MANAGED : MAPPING_DEVICE)
                   : CUDA_SUCCESS;
}

STREAM_ENTRY(cuMemFreeAsync, _ptsz, 11020, (CUdeviceptr address, CUstream stream),
             (address, stream))
{
    (void)stream;
    return cuMemFree_v2_body(address);
}

ENTRY(cuMemHostAlloc, 2020, NEEDS_NO_CAPTURE, (void **memory, size_t size, unsigned flags),
      (memory, size, flags))
{
    (void)flags;
    CUdeviceptr address = 0;
    const CUresult result = allocate_mapping(MAPPING_HOST, size, &address);
    *memory = (void *)address;
    return result;
}

ENTRY(cuMemFreeHost, 2000, NEEDS_NO_CAPTURE, (void *memory), (memory))
{
    return free_mapping((CUdeviceptr)memory, MAPPING_HOST);
}

static bool cpu_may_write(uintptr_t start, size_t size)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    uintptr_t next = start;
    while (next < start + size && getline(&line, &capacity, maps) > 0) {
        char *cursor;
        const uintptr_t first = strtoull(line, &cursor, 16);
        const uintptr_t end = strtoull(cursor + 1, &cursor, 16);
        if (first <= next && next < end && strncmp(cursor, " rw", 3) == 0)
            next = end;
    }
    free(line);
    (void)fclose(maps);
    return next >= start + size;
}

ENTRY(cuMemHostRegister_v2, 6050, NEEDS_NO_CAPTURE, (void *memory, size_t size, unsigned flags),
      (memory, size, flags))
{
    (void)flags;
    if (!cpu_may_write((uintptr_t)memory, size))
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "the pages are not writable");
    if (getenv(TEST_DRIVER_NO_HOST_CHUNKS) && address_is_reserved((CUdeviceptr)memory, size))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!pin(size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    /* Pinned pages stay in reach whatever the CPU's protection. Private ones have no alias. */
    char *alias = mremap(memory, 0, size, MREMAP_MAYMOVE);
    return page_table_add((struct mapping){.start = (CUdeviceptr)memory,
                                           .size = size,
                                           .kind = MAPPING_REGISTERED,
                                           .bytes = alias == MAP_FAILED ? memory : alias,
                                           .accessible = true});
}

ENTRY(cuMemHostUnregister, 4000, NEEDS_NO_CAPTURE, (void *memory), (memory))
{
    return free_mapping((CUdeviceptr)memory, MAPPING_REGISTERED);
}

ENTRY(cuMemHostGetDevicePointer_v2, 3020, NEEDS_CONTEXT,
      (CUdeviceptr * address, void *memory, unsigned flags), (address, memory, flags))
{
    const struct mapping *mapping = page_table_find((CUdeviceptr)memory, 1);
    if (flags || !mapping || mapping_is_on_device(mapping))
        return CUDA_ERROR_INVALID_VALUE;
    *address = (CUdeviceptr)memory;
    return CUDA_SUCCESS;
}
