#include "interposer/reservations.h"

#include "api/private.h"
#include "interposer/bypass.h"
#include "interposer/serving.h"

/* PyTorch reserves more than the card's size twice for each stream, and for each graph's pool. */
#define ROOM_FOR_SIMILAR 16
/* Room if the first request says nothing: so many cards, and two of llama.cpp's pools. */
#define ROOM_FOR_CARDS 5
#define LEAST_ROOM (66 * GIB)

static struct ranges reserved, lent;
static atomic_size_t first_size;

void reservations_expect_some(void)
{
    size_t free_bytes, card = 0;
    (void)driver()->cuMemGetInfo_v2(&free_bytes, &card);
    const size_t similar = MIN(first_size, SIZE_MAX / ROOM_FOR_SIMILAR) * ROOM_FOR_SIMILAR;
    ferry_private_expect_reservations(MAX(similar, ROOM_FOR_CARDS * card + LEAST_ROOM));
}

CUresult reservations_prepare(size_t size)
{
    first_size = size;
    return serving_start();
}

CUdeviceptr reservations_add(size_t size, size_t alignment)
{
    void *start = ferry_private_reserve(size, MAX(alignment, GRANULE));
    if (!start || ranges_add(&reserved, (struct extent){(CUdeviceptr)start, size, NULL}))
        return (CUdeviceptr)start;
    (void)ferry_private_unreserve(start, size);
    return 0;
}

CUresult reservations_remove(struct extent reservation)
{
    /* First, because another thread may be given the addresses at once. */
    ranges_remove(&reserved, reservation.start);
    const int error = ferry_private_unreserve((void *)reservation.start, reservation.size);
    if (error)
        (void)ranges_add(&reserved, reservation);
    return report_ferry(error);
}

struct extent reservations_find(CUdeviceptr address)
{
    return ranges_find(&reserved, address, 1);
}

size_t reservations_bytes(void)
{
    return reserved.bytes;
}

void reservations_forget(void)
{
    for (struct extent left; (left = ranges_find(&lent, 0, SIZE_MAX)).size;)
        if (reservations_unmap_drivers(left.start, left.size))
            ranges_remove(&lent, left.start);
    ranges_clear(&reserved);
}

/* ---- The driver's chunks ---- */

struct extent reservations_find_lent(CUdeviceptr start, size_t size)
{
    return ranges_find(&lent, start, size);
}

bool is_ferry_address(CUdeviceptr address)
{
    return ferry_owns((const void *)address) && !ranges_find(&lent, address, 1).size;
}

static CUresult lend(CUdeviceptr start, size_t size)
{
    const CUresult result = report_ferry(ferry_private_lend((void *)start, size));
    return result || ranges_add(&lent, (struct extent){start, size, NULL})
               ? result
               : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult reservations_map_drivers(CUdeviceptr start, size_t size, size_t offset,
                                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    CUresult result = reservations_find(start).size ? lend(start, size) : CUDA_SUCCESS;
    if (result)
        return result;
    result = driver()->cuMemMap(start, size, offset, handle, flags);
    if (result)
        ranges_remove(&lent, start);
    else
        bypass_map(start, size, handle);
    return result;
}

CUresult reservations_unmap_drivers(CUdeviceptr start, size_t size)
{
    bypass_unmap(start, size);
    const CUresult result = driver()->cuMemUnmap(start, size);
    if (result || !reservations_find(start).size)
        return result;
    ranges_remove(&lent, start);
    return report_ferry(ferry_private_take_back((void *)start, size));
}
