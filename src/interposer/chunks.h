/*
 * The chunks from cuMemCreate that Ferry serves. Ferry's memory belongs to an address, so a chunk
 * gets some when it is first opened by cuMemSetAccess. Until then it has no contents, and it is
 * handed over to the driver as soon as the program asks for something that Ferry cannot do.
 * After that, such a request is refused. The caller serialises all calls but chunks_mapping_in.
 */
#ifndef INTERPOSER_CHUNKS_H
#define INTERPOSER_CHUNKS_H

#include "interposer/reservations.h"

struct chunk {
    size_t size;
    CUmemAllocationProp properties;
    unsigned handles;
    CUdeviceptr mapped_at;               /* or 0 */
    bool is_open;                        /* the device may use it there */
    CUdeviceptr contents;                /* or 0; they stay where they are after an unmap */
    CUmemGenericAllocationHandle driver; /* the driver's chunk, once it is handed over */
};

CUresult chunks_create(CUmemGenericAllocationHandle *handle, size_t size,
                       const CUmemAllocationProp *properties);
/* NULL for the driver's handles. */
struct chunk *chunks_find(CUmemGenericAllocationHandle handle);
CUresult chunks_release(struct chunk *chunk);

/* `deed` completes "Ferry cannot", for the message. */
CUresult chunks_hand_over(struct chunk *chunk, const char *call, const char *deed);

/* The chunk is not mapped, and the address is in a reservation where nothing is. */
CUresult chunks_map(struct chunk *chunk, CUdeviceptr start);
CUresult chunks_open(struct chunk *chunk);
CUresult chunks_unmap(struct chunk *chunk);
/* Any one mapping in the range, with its chunk as the value. */
struct extent chunks_mapping_in(CUdeviceptr start, size_t size);
/* Moves away the contents that unmapped chunks have left in a range. */
CUresult chunks_clear(CUdeviceptr start, size_t size);

/* When Ferry stops. The handles stay valid, and their chunks are unmapped and empty. */
void chunks_forget_memory(void);

#endif
