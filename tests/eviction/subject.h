/* The one replay device of a test of policies, with an eye on what they ask of its pager. */
#ifndef EVICTION_SUBJECT_H
#define EVICTION_SUBJECT_H

#include "replay/device.h"
#include "support/harness.h"

struct subject {
    struct policy_choice evict;
    void *evict_state;
    uint64_t launch;    /* of the latest event */
    bool *busy;         /* set a block's, and policies are told that it cannot be evicted */
    uint64_t fallbacks; /* how often the eviction policy failed to name a victim */
    uint32_t keep_free, fault_limit; /* as policies last set them */
};

extern struct subject subject;
extern struct device *device;
extern const ferry_pager *pager;

/*
 * Replaces the last device. It has blocks of 64 KiB, and needs an eviction policy. Its policies are
 * told of `transit_frames`, unless that is 0.
 */
void open_device(struct device_config config, uint32_t transit_frames);

/* Submits a launch, and ends those before it. */
void next_launch(const ferry_launch_info *info);
void go_idle(void);
/* These return whether the access missed. */
bool use_block(ferry_block block, ferry_usage usage);
bool read_block(ferry_block block);
bool is_resident(ferry_block block);

#endif
