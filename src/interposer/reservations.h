/*
 * The program's reservations of addresses that lie in Ferry's arena. Ferry's chunks can be mapped
 * there, and so can the driver's, whose addresses are then *lent* and do not count as Ferry's.
 * The caller serialises the calls that change something.
 */
#ifndef INTERPOSER_RESERVATIONS_H
#define INTERPOSER_RESERVATIONS_H

#include "interposer/driver.h"
#include "interposer/ranges.h"

/* Of all addresses and sizes here. */
#define GRANULE (2 * MIB)

/* Starts Ferry with room for many reservations like this one, unless it is running. */
CUresult reservations_prepare(size_t size);
/* Before Ferry starts for any other reason. */
void reservations_expect_some(void);

/* 0 if the arena has no room. */
CUdeviceptr reservations_add(size_t size, size_t alignment);
/* It must have no memory left in it. */
CUresult reservations_remove(struct extent reservation);
struct extent reservations_find(CUdeviceptr address);
size_t reservations_bytes(void);
/* When Ferry has stopped. */
void reservations_forget(void);

/* As the driver's calls, for its own chunks, in any reservation. */
CUresult reservations_map_drivers(CUdeviceptr start, size_t size, size_t offset,
                                  CUmemGenericAllocationHandle handle, unsigned long long flags);
CUresult reservations_unmap_drivers(CUdeviceptr start, size_t size);
/* Any one of the driver's mappings in a range of the arena. */
struct extent reservations_find_lent(CUdeviceptr start, size_t size);

#endif
