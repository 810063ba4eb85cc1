#include "share/pace.h"

#define GROUP_NS (50 * MILLISECOND)
#define SHORTEST_GROUP 2
/* About the length of CUDA's own queue. */
#define LONGEST_GROUP 1024
#define REST_NS (10 * PACE_LONGEST_WAIT_NS)

uint64_t pace_awaited(const struct pace *pace, uint64_t finished, uint64_t now)
{
    return now < pace->rests_until || finished + 1 == pace->stuck_at ? 0 : pace->awaited;
}

uint64_t pace_begin_group(struct pace *pace, uint64_t begun, uint64_t finished, uint64_t now)
{
    if (finished < pace_awaited(pace, finished, now)) {
        pace->rests_until = now + REST_NS;
        pace->stuck_at = finished + 1;
    }
    const uint64_t elapsed = now - pace->began_at;
    if (elapsed < GROUP_NS / 2)
        pace->group_length *= 2;
    else if (elapsed > 2 * GROUP_NS)
        pace->group_length = pace->group_length * GROUP_NS / elapsed;
    pace->group_length = clamp(pace->group_length, SHORTEST_GROUP, LONGEST_GROUP);
    pace->awaited = begun;
    pace->began_at = now;
    return begun + pace->group_length;
}

void pace_slow_down(struct pace *pace)
{
    pace->group_length = 0;
}
