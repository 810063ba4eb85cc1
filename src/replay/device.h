/*
 * A device that answers at once. It plays the table and the kernels for the runtime's own pager,
 * and finishes each batch as soon as the pager makes it. So every move that can be made is over
 * when a call returns, every hit is heard, and the counts are the same on every run.
 */
#ifndef REPLAY_DEVICE_H
#define REPLAY_DEVICE_H

#include "base/util.h"
#include "policy/choice.h"

#define DEVICE_MOST_ACCESSES 64

struct device_config {
    size_t block_size;
    uint32_t blocks, frames;
    struct policy_choice policies[POLICY_KINDS]; /* any may be left out */
};

struct device_counts {
    uint64_t accesses;
    uint64_t misses;     /* accesses to a block of which the device had no copy */
    uint64_t remote;     /* accesses that were served over the link */
    uint64_t prefetches; /* blocks that came before their miss */
    uint64_t evictions;
    uint64_t bytes_to_device;
    uint64_t bytes_to_host; /* only written blocks are copied back */
};

struct device_access {
    ferry_block block;
    ferry_usage usage;       /* what the access adds */
    uint32_t later_launches; /* how many were submitted after the launch that makes it */
};

struct device;

/* It starts idle, with no allocation. */
int device_open(const struct device_config *config, struct device **opened);
/* Harmless for NULL. */
void device_close(struct device *device);

struct device_counts device_counts(const struct device *device);
void *device_policy_state(const struct device *device, ferry_policy_kind kind);
bool device_has_copy(const struct device *device, ferry_block block);

/* The clock, in nanoseconds. It also moves while a kernel waits for the pager. */
uint64_t device_now(const struct device *device);
void device_pass_time(struct device *device, uint64_t duration);

/* ---- The host. Blocks that are not allocated are passed over, here and by kernels. ---- */

/*
 * Allocates blocks, or if it `extends`, adds them to the allocation before them. Frees any that are
 * in the way, even if launches must end for that.
 */
void device_adopt(struct device *device, ferry_block first, ferry_block end, bool extends);
/* Frees an allocation from this block on, once the launches that are in flight have ended. */
void device_free(struct device *device, ferry_block block);
/* A write takes the block from the device, and a read leaves a copy there. */
void device_cpu_fault(struct device *device, ferry_block block, bool write);
/* As ferry_prefetch. */
void device_prefetch(struct device *device, ferry_block block, bool to_device);

static inline void device_allocate(struct device *device, ferry_block first, ferry_block end)
{
    device_adopt(device, first, end, false);
}

/* ---- Kernels ---- */

/* Without `info`, no policy prepares. A plain launch is over at once. */
void device_launch(struct device *device, const ferry_launch_info *info);
/* Ends all launches but the newest `left`. */
void device_end_launches(struct device *device, uint32_t left);
/*
 * Makes up to DEVICE_MOST_ACCESSES accesses that the pager hears of together, in a new launch if
 * none is in flight. Returns the number of blocks that missed.
 */
size_t device_access(struct device *device, const struct device_access *accesses, size_t count);
/* Late news that the latest uses of the block wrote it. */
void device_note_written(struct device *device, ferry_block block);

#endif
