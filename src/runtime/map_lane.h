/* The lane that changes the device's mappings, and makes and gives back chunks, on its own thread.
 */
#ifndef RUNTIME_MAP_LANE_H
#define RUNTIME_MAP_LANE_H

#include "base/error.h"
#include "base/os.h"

struct backing_step;
struct runtime;

struct map_lane {
    pthread_t thread;
    struct doorbell bell;

    /* Guarded by the runtime's lock. The lane rests until the next launch clears a failure. */
    int failure;
    char message[ERROR_MESSAGE_SIZE];
    bool unmaps_host;           /* meanwhile no work may start, or the driver would wait for it */
    uint32_t host_mappings_end; /* no block from here on has had its unpooled host frame mapped */
};

/* On failure, map_lane_stop is still due. */
int map_lane_start(struct runtime *runtime);
/* After service_stop. It undoes every mapping. */
void map_lane_stop(struct runtime *runtime);
void map_lane_wake(struct runtime *runtime);
/* On the lane's thread, with the runtime's lock, which it drops meanwhile. */
int map_lane_unmap_frames(struct runtime *runtime, const struct backing_step *frames);

#endif
