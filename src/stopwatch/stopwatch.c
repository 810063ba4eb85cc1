#include "stopwatch/stopwatch.h"

#include <string.h>

/* The work may be a kernel that spins until this thread releases it, so waits end. */
#define SHORTEST_LIMIT_NS (250 * MILLISECOND)
#define LONGEST_LIMIT_NS (2 * SECOND)
/* Time for the overflow to cross a quick link fifty times. */
#define LIMIT_NS_PER_BYTE 1
/* After each wait that runs out, the pause is twice as long, up to this many times the wait. */
#define MOST_IMPATIENCE 32

/* A larger word is part of an address, a fraction or a seed, and says nothing of sizes. */
#define LARGEST_COUNT (1U << 24)

/* In hexadecimal digits, so that an index or a counter seldom changes it. */
static unsigned magnitude(uint32_t word)
{
    return word < LARGEST_COUNT ? (31 - (unsigned)__builtin_clz(word | 1)) / 4 : 8;
}

uint64_t stopwatch_shape(uint64_t kernel, const void *args, size_t size, const void *arena,
                         size_t arena_size)
{
    uint64_t hash = kernel;
    if (!kernel)
        return 0;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)args + at, MIN(sizeof word, size - at));
        hash ^= word - (uintptr_t)arena < arena_size
                    ? UINT8_MAX
                    : magnitude((uint32_t)word) << 4 | magnitude((uint32_t)(word >> 32));
        hash *= UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash | UINT64_C(1) << 63;
}

uint64_t stopwatch_limit(size_t overflow)
{
    return MIN(SHORTEST_LIMIT_NS + overflow * LIMIT_NS_PER_BYTE, LONGEST_LIMIT_NS);
}

uint64_t stopwatch_patience(const struct stopwatch *watch, uint64_t now, size_t overflow)
{
    return now < watch->patient_after ? 0 : stopwatch_limit(overflow);
}

void stopwatch_lose_patience(struct stopwatch *watch, uint64_t now, uint64_t waited)
{
    if (!waited)
        return;
    watch->impatience = clamp(2 * watch->impatience, 1, MOST_IMPATIENCE);
    watch->patient_after = now + watch->impatience * waited;
}
