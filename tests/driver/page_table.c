#include "driver/page_table.h"

#include "driver/streams.h"

#include <stdlib.h>
#include <string.h>

struct test_driver_counts driver_counts;

static struct mapping *mappings;
static bool faulted;

struct mapping *page_table_find(CUdeviceptr start, size_t size)
{
    struct mapping *mapping = mappings;
    while (mapping && (start >= mapping->start + mapping->size || start + size <= mapping->start))
        mapping = mapping->next;
    return mapping;
}

CUresult page_table_add(struct mapping mapping)
{
    if (page_table_find(mapping.start, mapping.size))
        return driver_complain(CUDA_ERROR_INVALID_VALUE, "the range is already mapped");
    struct mapping *added = malloc(sizeof *added);
    if (!added)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *added = mapping;
    added->device = this_thread.context ? this_thread.context->device : 0;
    added->next = mappings;
    mappings = added;
    driver_counts.mapping_changes++;
    return CUDA_SUCCESS;
}

CUresult page_table_remove(struct mapping *mapping)
{
    if (mapping->users)
        return driver_complain(CUDA_ERROR_ILLEGAL_STATE, "running work uses the memory");
    struct mapping **link = &mappings;
    while (*link != mapping)
        link = &(*link)->next;
    *link = mapping->next;
    free(mapping);
    driver_counts.mapping_changes++;
    return CUDA_SUCCESS;
}

bool page_table_end_work(void)
{
    for (struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        mapping->users &= ~running_stream_bit;
    return faulted;
}

bool mapping_is_on_device(const struct mapping *mapping)
{
    return mapping->kind == MAPPING_DEVICE || mapping->kind == MAPPING_CHUNK;
}

static char *translate(CUdeviceptr address, size_t *size, bool for_kernel)
{
    char *bytes = NULL;
    driver_lock();
    struct mapping *mapping = page_table_find(address, 1);
    const bool is_out_of_reach =
        mapping && for_kernel && mapping_is_on_device(mapping) && mapping->device != running_device;
    if (mapping && mapping->accessible && !is_out_of_reach) {
        const size_t offset = address - mapping->start;
        mapping->users |= running_stream_bit;
        bytes = mapping->bytes + offset;
        if (*size > mapping->size - offset)
            *size = mapping->size - offset;
        if (for_kernel && mapping_is_on_device(mapping))
            driver_counts.kernel_device_bytes += *size;
        else if (for_kernel)
            driver_counts.kernel_host_bytes += *size;
    } else if (!faulted) {
        faulted = true;
        driver_complain(CUDA_ERROR_ILLEGAL_ADDRESS, "the device touched an unmapped address");
    }
    driver_unlock();
    return bytes;
}

char *page_table_translate(CUdeviceptr address, size_t *size)
{
    return translate(address, size, false);
}

void test_driver_read(void *to, uint64_t address, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = size - done;
        const char *bytes = translate(address + done, &part, true);
        if (bytes)
            memcpy((char *)to + done, bytes, part);
        else
            memset((char *)to + done, 0, part);
    }
}

void test_driver_write(uint64_t address, const void *from, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = size - done;
        char *bytes = translate(address + done, &part, true);
        if (bytes)
            memcpy(bytes, (const char *)from + done, part);
    }
}

struct test_driver_counts test_driver_count(void)
{
    driver_lock();
    const struct test_driver_counts counts = driver_counts;
    driver_unlock();
    return counts;
}
