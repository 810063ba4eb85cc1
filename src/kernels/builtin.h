/* Ferry's own kernels. Being checked kernels, they are stream-ordered and coherent for free. */
#ifndef KERNELS_BUILTIN_H
#define KERNELS_BUILTIN_H

#include <ferry/detail/kernel.h>

/* One warp's share of a fill or copy. */
#define BUILTIN_TILE_BYTES 8192U
#define LEASE_RANGES 16

struct fill_args {
    char *to;
    size_t size;
    uint8_t byte;
};

struct copy_args {
    char *to;
    const char *from;
    size_t size;
};

struct block_range {
    uint32_t first, end;
};

/* The blocks whose leases a launch keeps from the launch before. */
struct renewal {
    uint32_t count;
    uint32_t wants_hits; /* so the leases that were in use are kept asleep, and the others lapse */
    uint32_t repeats;    /* of the same renewal. After the first, leases only need to be settled */
    struct block_range ranges[LEASE_RANGES];
};

FERRY_DECLARE_KERNEL(builtin_fill);
FERRY_DECLARE_KERNEL(builtin_copy);
FERRY_DECLARE_KERNEL(builtin_discard); /* takes a block_range */
FERRY_DECLARE_KERNEL(builtin_renew_leases);

#define BUILTIN_KERNELS 4
#ifndef __CUDACC__
extern const ferry_kernel *const builtin_kernels[BUILTIN_KERNELS];
#endif

#endif
