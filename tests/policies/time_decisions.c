/*
 * Nanoseconds for each access under every prefetch and placement policy, at a small and at a large
 * number of blocks. The time includes the pager's, so compare with `none` and `always`.
 */
#include "policies/rig.h"
#include "support/kernels.h"

#include <stdio.h>
#include <time.h>

#define LAUNCH_LENGTH 4096

static double processor_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Alternates scans and random accesses. An access and a block moved each count as one decision. */
static double time_per_decision(const char *prefetch, const char *place, uint32_t blocks)
{
    const uint32_t accesses = 1U << 20;
    const double start = processor_ns();
    open_policies(prefetch, place, blocks, blocks / 4);
    for (uint32_t step = 0; step < accesses; step++) {
        const uint32_t launch = step / LAUNCH_LENGTH;
        if (step % LAUNCH_LENGTH == 0)
            next_launch(&(ferry_launch_info){.identity = launch % 2});
        device_pass_time(device, MICROSECOND);
        is_remote((launch % 2 ? pattern_word(1, step) : step) % blocks,
                  (ferry_usage){.accesses = 256, .touched = UINT32_MAX});
    }
    return (processor_ns() - start) / (double)(accesses + device_counts(device).prefetches);
}

static void print_row(const char *prefetch, const char *place)
{
    (void)printf("%-14s%-16s", prefetch, place);
    for (uint32_t blocks = 1U << 10; blocks <= 1U << 20; blocks <<= 10)
        (void)printf("%16.0f", time_per_decision(prefetch, place, blocks));
    (void)putchar('\n');
}

int main(void)
{
    (void)printf("%-14s%-16s%16s%16s\n", "prefetch", "place", "2^10 blocks", "2^20 blocks");
    for (const ferry_policy *const *policy = policy_list(FERRY_POLICY_PREFETCH); *policy; policy++)
        print_row((*policy)->name, "always");
    for (const ferry_policy *const *policy = policy_list(FERRY_POLICY_PLACE); *policy; policy++)
        print_row("none", (*policy)->name);
    return 0;
}
