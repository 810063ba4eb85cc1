/* One device with a policy of each kind. Sets of the first 64 blocks are bit masks. */
#ifndef POLICIES_RIG_H
#define POLICIES_RIG_H

#include "eviction/subject.h"

#define ONLY(block) (UINT64_C(1) << (block))
#define THROUGH(first, last) ((ONLY(last) << 1) - ONLY(first))

/* Each replaces the last one. All the blocks are one allocation. */
void open_all(const char *const names[FERRY_POLICY_PLAIN], uint32_t blocks, uint32_t frames);
/* These three have LRU eviction. */
void open_policies(const char *prefetch, const char *place, uint32_t blocks, uint32_t frames);
void open_prefetch(const char *prefetch, uint32_t blocks, uint32_t frames);
void open_place(const char *place, uint32_t blocks, uint32_t frames);

uint64_t resident_set(void);
uint32_t resident_count(void);
/* As ferry_prefetch does. */
void make_resident(uint64_t set);
/* What a read brings to the device, and what it sends away. */
uint64_t moved_by(ferry_block block);
uint64_t evicted_by(ferry_block block);
/* Whether the access is served over the link. */
bool is_remote(ferry_block block, ferry_usage usage);

#endif
