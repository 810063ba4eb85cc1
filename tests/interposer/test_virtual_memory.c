/* With --all, memory from cuMemCreate keeps to the budget, and behaves as the driver's does. */
#include "interposer/programs/pool_library.h"
#include "interposer/support/scenario.h"

#include <ferry/ferry.h>

#include <stdlib.h>

#define PIECE (4 * MIB)
#define GIB (1024 * MIB)
/* A card of 141 GiB, and an eighth. */
#define SEGMENT (158 * GIB)

typedef CUmemGenericAllocationHandle handle;

static const CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};

static CUdeviceptr reserve(size_t size)
{
    CUdeviceptr start;
    require_ok(cuMemAddressReserve(&start, size, 0, 0, 0));
    return start;
}

static CUresult try_create(handle *chunk, size_t size, CUmemAllocationHandleType types)
{
    const CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED, .requestedHandleTypes = types, .location = device};
    return cuMemCreate(chunk, size, &properties, 0);
}

static handle create(void)
{
    handle chunk;
    require_ok(try_create(&chunk, PIECE, CU_MEM_HANDLE_TYPE_NONE));
    return chunk;
}

static handle create_exportable(void)
{
    handle chunk;
    require_ok(try_create(&chunk, PIECE, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    return chunk;
}

static CUresult set_access(CUdeviceptr start, size_t size, CUmemAccess_flags flags)
{
    return cuMemSetAccess(start, size, &(CUmemAccessDesc){device, flags}, 1);
}

static handle map(CUdeviceptr start, handle chunk)
{
    require_ok(cuMemMap(start, PIECE, 0, chunk, 0));
    require_ok(set_access(start, PIECE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    return chunk;
}

static CUresult export(handle chunk)
{
    handle shared;
    return cuMemExportToShareableHandle(&shared, chunk, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                        0);
}

static bool is_paged(CUdeviceptr address)
{
    ferry_range_info info;
    return PRELOADED(ferry_query)((void *)address, 1, &info, sizeof info) == 0;
}

/* A kernel is the last to write it. */
static void fill(CUdeviceptr start, size_t size, uint32_t value)
{
    require_ok(cuMemsetD32(start, value - 1, size / sizeof value));
    launch_add((uint32_t *)start, size, 1, NULL);
    require_ok(cuCtxSynchronize());
}

static bool holds(CUdeviceptr start, size_t size, uint32_t value)
{
    uint32_t *words = malloc(size);
    require_ok(cuMemcpyDtoH(words, start, size));
    const bool is_right = is_filled_with(words, size, value);
    free(words);
    return is_right;
}

/* ---- Pools ---- */

static void segments_larger_than_the_arena_keep_to_the_budget(void)
{
    const size_t size = 3 * BUDGET;
    CUdeviceptr segments[4];
    for (size_t index = 0; index < LENGTH(segments); index++)
        segments[index] = reserve(SEGMENT);
    const uint64_t device_bytes = test_driver_count().device_bytes;
    for (size_t done = 0; done < size; done += PIECE)
        require_ok(cuMemMap(segments[3] + done, PIECE, 0, pool_library_create(PIECE), 0));
    require_ok(set_access(segments[3], size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    map(segments[0], pool_library_create(PIECE));
    fill(segments[3], size, 7);
    fill(segments[0], PIECE, 8);
    require(holds(segments[3], size, 7) && holds(segments[0], PIECE, 8));
    require(test_driver_count().device_bytes <= device_bytes + BUDGET);
}

static void a_chunk_that_is_released_lasts_until_it_is_unmapped(void)
{
    size_t before, during, after, total;
    const CUdeviceptr pool = reserve(32 * GIB);
    require_ok(cuMemGetInfo(&before, &total));
    require_ok(cuMemRelease(map(pool, create())));
    fill(pool, PIECE, 1);
    require_ok(cuMemRelease(map(pool + PIECE, create())));
    require(is_paged(pool) && holds(pool, PIECE, 1));
    require_ok(cuMemGetInfo(&during, &total));
    require_ok(cuMemUnmap(pool, 2 * PIECE));
    require_ok(cuMemAddressFree(pool, 32 * GIB));
    require_ok(cuMemGetInfo(&after, &total));
    require(during == before - 2 * PIECE && after == before && !is_paged(pool));
}

static void holes_come_and_go_between_chunks(void)
{
    const CUdeviceptr pool = reserve(GIB);
    for (size_t index = 0; index < 5; index++)
        require_ok(cuMemRelease(map(pool + index * PIECE, create())));
    fill(pool, 5 * PIECE, 1);
    for (size_t index = 0; index < 5; index++) {
        const CUdeviceptr hole = pool + index * PIECE;
        launch(kernels.slow_fill, (struct array_job){(uint32_t *)pool, 4, 1}, NULL);
        require_ok(cuMemUnmap(hole, PIECE));
        require(!is_paged(hole));
        require_result(cuMemsetD8(pool, 0, 5 * PIECE), CUDA_ERROR_INVALID_VALUE);
        require_ok(cuMemRelease(map(hole, create())));
        fill(hole, PIECE, 1);
        require(holds(pool, 5 * PIECE, 1));
    }
}

static void creating_runs_out_where_the_arena_does(void)
{
    handle chunk;
    CUdeviceptr ordinary;
    reserve(SEGMENT);
    require_ok(try_create(&chunk, 64 * MIB, CU_MEM_HANDLE_TYPE_NONE));
    require_result(try_create(&(handle){0}, PIECE, 0), CUDA_ERROR_OUT_OF_MEMORY);
    require_ok(cuMemRelease(chunk));
    require_ok(cuMemAlloc(&ordinary, 64 * MIB));
    require_result(cuMemAlloc(&ordinary, PIECE), CUDA_ERROR_OUT_OF_MEMORY);
}

/* ---- Contents belong to the chunk, not to the address ---- */

static void contents_follow_their_chunk(void)
{
    CUdeviceptr start = reserve(2 * PIECE);
    const handle first = map(start, create()), second = map(start + PIECE, create());
    fill(start, PIECE, 1);
    fill(start + PIECE, PIECE, 2);
    require_ok(cuMemUnmap(start, PIECE));
    map(start, first);
    require(holds(start, PIECE, 1));

    require_ok(cuMemUnmap(start, 2 * PIECE));
    map(start, second);
    map(start + PIECE, first);
    require(holds(start, PIECE, 2) && holds(start + PIECE, PIECE, 1));

    require_ok(cuMemUnmap(start, 2 * PIECE));
    map(start + PIECE / 2, first);
    require(holds(start + PIECE / 2, PIECE, 1));

    require_ok(cuMemUnmap(start + PIECE / 2, PIECE));
    require_ok(cuMemAddressFree(start, 2 * PIECE));
    start = reserve(3 * PIECE);
    map(start, first);
    map(start + 2 * PIECE, second);
    require(is_paged(start) && holds(start, PIECE, 1) && holds(start + 2 * PIECE, PIECE, 2));
}

static void a_chunk_that_is_mapped_twice_from_the_start_is_the_drivers(void)
{
    const CUdeviceptr ring = reserve(2 * PIECE);
    const handle chunk = create();
    require_ok(cuMemMap(ring, PIECE, 0, chunk, 0));
    require_ok(cuMemMap(ring + PIECE, PIECE, 0, chunk, 0));
    require_ok(cuMemRelease(chunk));
    require_ok(set_access(ring, 2 * PIECE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    fill(ring, PIECE, 3);
    require(holds(ring + PIECE, PIECE, 3));
    const uint64_t device_bytes = test_driver_count().device_bytes;
    require_ok(cuMemUnmap(ring, 2 * PIECE));
    require(test_driver_count().device_bytes == device_bytes - PIECE);
}

static void what_ferry_cannot_do_with_contents_is_refused(void)
{
    const CUdeviceptr start = reserve(2 * PIECE);
    const handle chunk = map(start, pool_library_create(PIECE));
    fill(start, PIECE, 4);
    require_result(cuMemMap(start + PIECE, PIECE, 0, chunk, 0), CUDA_ERROR_NOT_SUPPORTED);
    require_result(export(chunk), CUDA_ERROR_NOT_SUPPORTED);
    require_result(set_access(start, PIECE, CU_MEM_ACCESS_FLAGS_PROT_READ),
                   CUDA_ERROR_NOT_SUPPORTED);
    require(holds(start, PIECE, 4));
}

/* ---- The driver's chunks ---- */

static void an_exportable_chunk_stays_with_the_driver(void)
{
    const handle chunk = create_exportable();
    const CUdeviceptr start = reserve(PIECE);
    map(start, chunk);
    fill(start, PIECE, 5);
    require_ok(export(chunk));
    require(!is_paged(start) && holds(start, PIECE, 5));
}

static void an_allocators_chunk_can_be_exported_before_it_is_used(void)
{
    const handle chunk = pool_library_create(PIECE);
    require_ok(export(chunk));
    const CUdeviceptr start = reserve(PIECE);
    map(start, chunk);
    fill(start, PIECE, 5);
    require(!is_paged(start) && holds(start, PIECE, 5));
}

static void the_two_kinds_take_turns_at_one_address(void)
{
    const size_t size = 2 * BUDGET;
    const CUdeviceptr start = reserve(size);
    const CUdeviceptr ordinary = (CUdeviceptr)new_managed(PIECE);
    for (uint32_t round = 0; round < 4; round++) {
        for (size_t done = 0; done < size; done += PIECE)
            require_ok(cuMemRelease(map(start + done, round % 2 ? create_exportable() : create())));
        require(is_paged(start) == (round % 2 == 0));
        fill(start + size - PIECE, PIECE, round);
        require_ok(cuMemcpyDtoD(ordinary, start + size - PIECE, PIECE));
        require(holds(ordinary, PIECE, round));
        require_ok(cuMemUnmap(start, size));
    }
    require_ok(cuMemAddressFree(start, size));
}

/* ---- Questions and mistakes ---- */

static void queries_describe_the_chunk(void)
{
    const CUdeviceptr start = reserve(GIB);
    map(start, create());
    const handle chunk = map(start + PIECE, create());
    CUdeviceptr base;
    size_t size;
    handle retained;
    unsigned long long flags;
    unsigned is_managed = 1;
    CUmemAllocationProp properties;
    require_ok(cuMemGetAddressRange(&base, &size, start + PIECE + 1));
    require_ok(cuMemRetainAllocationHandle(&retained, (void *)(start + PIECE + 1)));
    require_ok(cuMemGetAllocationPropertiesFromHandle(&properties, retained));
    require_ok(PRELOADED(cuMemGetAccess)(&flags, &device, start));
    require_ok(cuPointerGetAttribute(&is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, start));
    require(base == start + PIECE && size == PIECE && retained == chunk && !is_managed);
    require(flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE && properties.location.type == device.type);
}

static void mistakes_change_nothing(void)
{
    const CUdeviceptr start = reserve(2 * PIECE);
    const handle chunk = map(start, create()), spare = create();
    fill(start, PIECE, 6);
    require_result(cuMemMap(start + PIECE / 2, PIECE, 0, spare, 0), CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemMap(start + PIECE + PIECE / 2, PIECE, 0, spare, 0),
                   CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemMap(start + PIECE + 1, PIECE, 0, spare, 0), CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemUnmap(start, PIECE / 2), CUDA_ERROR_INVALID_VALUE);
    require_result(set_access(start + PIECE, PIECE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE),
                   CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemAddressFree(start, 2 * PIECE), CUDA_ERROR_INVALID_VALUE);
    require_result(cuMemFree(start), CUDA_ERROR_INVALID_VALUE);
    require_ok(cuMemRelease(chunk));
    require_result(cuMemRelease(chunk), CUDA_ERROR_INVALID_VALUE);
    require(holds(start, PIECE, 6));
}

static void chunks_outlive_a_reset(void)
{
    const CUdeviceptr start = reserve(PIECE);
    require_ok(cuDevicePrimaryCtxReset(0));
    map(start, create());
    fill(start, PIECE, 9);
    require_ok(cuDevicePrimaryCtxReset(0));
    require(holds(start, PIECE, 9));
}

#define WITH_ALL(function) SCENARIO(function), .option = "--all"

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {WITH_ALL(segments_larger_than_the_arena_keep_to_the_budget)},
        {WITH_ALL(a_chunk_that_is_released_lasts_until_it_is_unmapped)},
        {WITH_ALL(holes_come_and_go_between_chunks)},
        {WITH_ALL(holes_come_and_go_between_chunks), .setting = "FERRY_HOST_BUDGET=64M"},
        {WITH_ALL(creating_runs_out_where_the_arena_does), .setting = "FERRY_ARENA=64M"},
        {WITH_ALL(contents_follow_their_chunk)},
        {WITH_ALL(a_chunk_that_is_mapped_twice_from_the_start_is_the_drivers)},
        {WITH_ALL(what_ferry_cannot_do_with_contents_is_refused),
         .message = "cannot map it at two addresses at once"},
        {WITH_ALL(an_exportable_chunk_stays_with_the_driver)},
        {WITH_ALL(an_allocators_chunk_can_be_exported_before_it_is_used)},
        {WITH_ALL(the_two_kinds_take_turns_at_one_address)},
        {WITH_ALL(queries_describe_the_chunk)},
        {WITH_ALL(mistakes_change_nothing), .message = "only cuMemUnmap frees it"},
        {WITH_ALL(chunks_outlive_a_reset)},
    };
    return scenarios_main(argc, argv, scenarios, LENGTH(scenarios));
}
