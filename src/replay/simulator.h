/*
 * A pager without a device. Policies get the scheduler's events under the scheduler's rules, but
 * every move is over before the next access, every hit is heard, and no frame is held in reserve
 * unless a policy asks. So the counts are exact, and the same on every run.
 */
#ifndef REPLAY_SIMULATOR_H
#define REPLAY_SIMULATOR_H

#include "base/util.h"
#include "policy/choice.h"

struct simulator_config {
    uint32_t blocks, frames;
    size_t block_size;                           /* 0: 64 KiB */
    uint32_t transit_frames;                     /* 0: what the scheduler would choose */
    struct policy_choice policies[POLICY_KINDS]; /* any may be left out */
};

struct simulator_counts {
    uint64_t accesses, misses;
    uint64_t remote;     /* misses that were served over the link */
    uint64_t prefetches; /* blocks that came before their miss */
    uint64_t evictions;
    uint64_t fallbacks; /* victims that the eviction policy failed to name */
    uint64_t bytes_to_device;
    uint64_t bytes_to_host; /* only written blocks are copied back */
};

struct simulated_block {
    bool busy; /* set it, and the block cannot be evicted */
    bool resident, dirty, awaits_use;
    bool exposed; /* kernels have used it since it could last have been copied back */
    bool copied;  /* it was copied back then */
    bool spared;  /* fetched since the last access, and so not evictable yet */
    bool doomed;  /* named to pager->evict */
    uint8_t wish;
    ferry_block first, end; /* its allocation; end is 0 if it has none, and current in the first */
    uint32_t frame;
    uint32_t claimed_in; /* the launch during which the CPU took it */
    ferry_usage usage;
};

struct block_list {
    ferry_block *blocks;
    uint32_t count;
};

struct simulator {
    ferry_pager pager;
    struct simulator_config config;
    void *states[POLICY_KINDS];
    struct simulator_counts counts;
    struct simulated_block *blocks;
    uint64_t now;          /* in nanoseconds; the caller moves it */
    uint64_t launch;       /* the latest */
    uint64_t launch_heard; /* set it if the accesses are those of an earlier one */
    bool running;
    uint32_t keep_free, fault_limit; /* as policies last set them */

    bool may_fetch, counts_usage;
    ferry_cause fetch_cause;
    uint32_t allocated, hand;
    struct block_list residents, fetches, victims, misses;
};

struct simulated_access {
    ferry_block block;
    ferry_usage usage; /* what the access adds */
};

/* The simulator must stay where it is until it is destroyed. It starts idle, with no allocation. */
int simulator_init(struct simulator *sim, const struct simulator_config *config);
/* Harmless for one that is all zero, or already destroyed. */
void simulator_destroy(struct simulator *sim);

void simulator_allocate(struct simulator *sim, ferry_block first, ferry_block end);
/* Frees the allocation around a block. */
void simulator_free(struct simulator *sim, ferry_block block);
/* These move the end of an allocation: out from `first`, or back to `block`. */
void simulator_extend(struct simulator *sim, ferry_block first, ferry_block end);
void simulator_free_from(struct simulator *sim, ferry_block block);

/* Without `launch`, no policy prepares. A checked launch runs until the next, or until idleness. */
void simulator_launch(struct simulator *sim, const ferry_launch_info *launch);
void simulator_idle(struct simulator *sim);

/*
 * Accesses that are heard together, which this sorts. It starts a launch if none is running, passes
 * over blocks that are not allocated, and returns the number of misses.
 */
size_t simulator_batch(struct simulator *sim, struct simulated_access *accesses, size_t count);
/* A batch of one read. Returns whether it missed. */
bool simulator_access(struct simulator *sim, ferry_block block);

/* Late news that the latest uses of the block wrote it. */
void simulator_note_written(struct simulator *sim, ferry_block block);

/* A write takes the block from the device, and a read leaves a copy there. */
void simulator_cpu_access(struct simulator *sim, ferry_block block, bool write);
/* As a write that was foreseen, so that there is no fault. */
void simulator_cpu_take(struct simulator *sim, ferry_block block);
/* As ferry_prefetch to the device. */
void simulator_request(struct simulator *sim, ferry_block block);
/* An eviction of a resident block that finds kernels using it, and is undone. */
void simulator_fail_eviction(struct simulator *sim, ferry_block block);

#endif
