#include "interposer/registers.h"

#include "interposer/serving.h"

/* On every GPU since Maxwell, a multiprocessor has four parts, and a warp lives in one. */
#define PARTS 4
#define REGISTERS_IN_PART 16384
#define LANES 32
#define REGISTER_STEP 8
#define MOST_REGISTERS 255
#define LEAST_REGISTERS 32
#define REGISTERS_FOR_CHECKS 32
/* Fewer would only move the checks' values to memory. */
#define COMFORTABLE_REGISTERS 64

static size_t divide_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit;
}

static unsigned threads_of(const CUlaunchConfig *launch)
{
    return launch->blockDimX * launch->blockDimY * launch->blockDimZ;
}

static unsigned blocks_at_once(CUfunction function, const CUlaunchConfig *launch)
{
    int blocks = 0;
    (void)driver()->cuOccupancyMaxActiveBlocksPerMultiprocessor(
        &blocks, function, (int)threads_of(launch), launch->sharedMemBytes);
    return (unsigned)blocks;
}

struct demand registers_demand(CUfunction original, const CUlaunchConfig *launch)
{
    int multiprocessors = 1;
    int own = 0;
    (void)driver()->cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                         serving_device());
    (void)driver()->cuFuncGetAttribute(&own, CU_FUNC_ATTRIBUTE_NUM_REGS, original);
    const size_t each = divide_up((size_t)launch->gridDimX * launch->gridDimY * launch->gridDimZ,
                                  (size_t)multiprocessors);
    const unsigned blocks =
        each > 1 && each <= blocks_at_once(original, launch) ? (unsigned)each : 1;

    const size_t warps = divide_up(blocks * divide_up(threads_of(launch), LANES), PARTS);
    const size_t room = round_down(REGISTERS_IN_PART / LANES / MAX(warps, 1), REGISTER_STEP);
    const size_t wanted =
        MAX(round_up((size_t)own + REGISTERS_FOR_CHECKS, REGISTER_STEP), COMFORTABLE_REGISTERS);
    return (struct demand){blocks,
                           (unsigned)clamp(MIN(room, wanted), LEAST_REGISTERS, MOST_REGISTERS)};
}

bool registers_suffice(struct demand demand, CUfunction twin, const CUlaunchConfig *launch)
{
    return demand.blocks == 1 || demand.blocks <= blocks_at_once(twin, launch);
}
