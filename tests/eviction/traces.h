/* One device with one eviction policy, which the next start replaces. */
#ifndef EVICTION_TRACES_H
#define EVICTION_TRACES_H

#include "eviction/subject.h"

#define BLOCKS 4096
#define CHUNK 32

/* `policy` is as in FERRY_EVICT. Nothing is allocated. */
void start_empty(const char *policy, uint32_t frames);
/* All blocks are one allocation. */
void start(const char *policy, uint32_t frames);

unsigned misses_on_trace(const ferry_block *trace, size_t count);
#define misses_on(...)                                                                             \
    misses_on_trace((ferry_block[]){__VA_ARGS__}, LENGTH(((ferry_block[]){__VA_ARGS__})))
/* One launch, over the blocks in ascending order. */
unsigned misses_in_pass(ferry_block first, ferry_block count);

/* One bit for each of the 32 blocks from `first` on. */
uint32_t residents(ferry_block first);
/* Below `limit`. Every start repeats the sequence. */
uint32_t draw(uint32_t limit);

#endif
