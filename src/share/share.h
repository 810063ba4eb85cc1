/*
 * A process's part in a shared budget. A thread keeps its stake in line with the rules, and its
 * launches wait here for their turn. docs/budget.md says what a user sees.
 */
#ifndef SHARE_SHARE_H
#define SHARE_SHARE_H

#include "share/member.h"

struct share;

/* The process's runtime. Any thread may call these, and they may wait for the driver. */
struct share_port {
    void (*look)(void *context, struct sighting *sighting);
    /* Asks the device. All work up to the number that it returns has ended. */
    uint64_t (*poll)(void *context);
    /*
     * Sets the device memory to plan with, and the most that may be taken from the driver. Returns
     * how much is held. That can only fall while it is above the allowance.
     */
    size_t (*limit)(void *context, size_t ceiling, size_t allowance);
    /* Does a little of what makes a later handover quick. Returns whether there may be more. */
    bool (*get_ready_to_give)(void *context);
    /* False if it cannot be told. */
    bool (*find_free_bytes)(void *context, size_t *free_bytes);
    void *context;
};

struct share_config {
    const char *directory; /* see meeting_name_directory */
    const char *device;    /* a file name that is the same in every process, for this device only */
    size_t size;           /* as the user gave it, or SHARE_AUTO */
    size_t most;           /* the same in bytes */
    struct share_port port;
};

/* The process must hold no device memory yet, and have an allowance of 0. */
int share_join(const struct share_config *config, struct share **joined);
/* After this the port is not used. The stake stays until share_leave. Both accept NULL. */
void share_stop(struct share *share);
void share_leave(struct share *share);

/*
 * Before work for the device, with no lock held and no other work open on this thread. Takes the
 * bytes allocated and the number of the latest work. No wait here depends on another process's
 * progress, and mostly there is none.
 */
void share_admit(struct share *share, size_t allocated, uint64_t begun);

#endif
