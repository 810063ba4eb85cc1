/* The device's view of addresses, which owes nothing to the CPU's. Call with the lock held. */
#ifndef DRIVER_PAGE_TABLE_H
#define DRIVER_PAGE_TABLE_H

#include "driver/entry.h"

enum mapping_kind {
    MAPPING_DEVICE,     /* cuMemAlloc */
    MAPPING_CHUNK,      /* cuMemMap */
    MAPPING_HOST,       /* cuMemHostAlloc */
    MAPPING_REGISTERED, /* cuMemHostRegister */
    MAPPING_MANAGED,
};

struct mapping {
    struct mapping *next;
    CUdeviceptr start;
    size_t size;
    enum mapping_kind kind;
    CUdevice device; /* whose context was current when it was made */
    char *bytes;
    struct chunk *chunk;
    bool accessible;
    bool syncs_memops;
    uint64_t users; /* a bit for each stream whose running work has touched it */
};

extern struct test_driver_counts driver_counts;

/* Any mapping that overlaps the range, or NULL. */
struct mapping *page_table_find(CUdeviceptr start, size_t size);
CUresult page_table_add(struct mapping mapping);
/* Fails, and keeps the mapping, if running work uses it. */
CUresult page_table_remove(struct mapping *mapping);
/* The work that this thread was running has ended. Returns whether any work has ever faulted. */
bool page_table_end_work(void);
bool mapping_is_on_device(const struct mapping *mapping);

/* For stream threads, without the lock: the bytes at the address, and how many follow in a row. */
char *page_table_translate(CUdeviceptr address, size_t *size);

/* From allocations.c. */
extern bool device_memory_is_open;
bool device_memory_take(size_t size);
void device_memory_return(size_t size);
/* Returns NULL on failure. */
char *map_anonymous(size_t size, int protection);
CUresult allocate_mapping(enum mapping_kind kind, size_t size, CUdeviceptr *address);

/* From virtual_memory.c. */
bool device_has_virtual_memory(void);
bool address_is_reserved(CUdeviceptr start, size_t size);

#endif
