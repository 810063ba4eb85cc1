/* Prints what an access costs under each eviction policy, at a thousand frames and at a million. */
#include "evict/all.h"
#include "evict/scatter.h"
#include "replay/device.h"

#include <err.h>
#include <stdio.h>
#include <time.h>

#define TIMED_ACCESSES 2000000
#define ALLOCATION_BLOCKS 64
#define LAUNCH_ACCESSES 64
#define BLOCKS_FOR(frames) ((frames) / 2 * 3)

enum pattern {
    LOOP,       /* over one and a half times the frames */
    TIGHT_LOOP, /* over one block too many, which sends a clock's hands furthest */
    SKEWED,
    PATTERNS
};

static double processor_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * SECOND + (double)now.tv_nsec;
}

static void run(struct device *device, uint32_t frames, enum pattern pattern, uint32_t first_step,
                uint32_t count)
{
    const uint32_t blocks = BLOCKS_FOR(frames);
    for (uint32_t step = first_step; step < first_step + count; step++) {
        const ferry_block block = pattern == SKEWED
                                      ? scatter(step) % (scatter(~step) % blocks + 1)
                                      : step % (pattern == LOOP ? blocks : frames + 1);
        const ferry_block allocation = block / ALLOCATION_BLOCKS * ALLOCATION_BLOCKS;
        if (step % LAUNCH_ACCESSES == 0) {
            device_launch(device, &(ferry_launch_info){.identity = allocation,
                                                       .allocations = &allocation,
                                                       .allocation_count = 1});
            device_end_launches(device, 1);
        }
        device_access(device, &(struct device_access){block, .usage = {1, UINT32_MAX, false}}, 1);
    }
}

static double time_access(const char *policy, enum pattern pattern, uint32_t frames)
{
    struct device_config config = {64 * KIB, .blocks = BLOCKS_FOR(frames), .frames = frames};
    struct device *device;
    if (policy_choose(FERRY_POLICY_EVICT, policy, &config.policies[FERRY_POLICY_EVICT]) ||
        device_open(&config, &device))
        errx(1, "%s", ferry_last_error());
    for (ferry_block first = 0; first < config.blocks; first += ALLOCATION_BLOCKS)
        device_allocate(device, first, first + ALLOCATION_BLOCKS);
    run(device, frames, LOOP, 0, frames);
    const double start = processor_ns();
    run(device, frames, pattern, frames, TIMED_ACCESSES);
    const double elapsed = processor_ns() - start;
    device_close(device);
    return elapsed / TIMED_ACCESSES;
}

int main(void)
{
    puts("Nanoseconds an access, at 1,024 / 1,048,576 frames\n\n"
         "| Policy | Loop | Tight loop | Skewed |\n|---|---:|---:|---:|");
    for (const ferry_policy *const *policy = policies_evict; *policy; policy++) {
        printf("| `%s` |", (*policy)->name);
        for (enum pattern pattern = 0; pattern < PATTERNS; pattern++)
            printf(" %.0f / %.0f |", time_access((*policy)->name, pattern, 1U << 10),
                   time_access((*policy)->name, pattern, 1U << 20));
        puts("");
        (void)fflush(stdout);
    }
    return 0;
}
