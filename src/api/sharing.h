/* Joins the runtime to a budget that it shares with other processes. */
#ifndef API_SHARING_H
#define API_SHARING_H

#include "runtime/runtime.h"

/* These do nothing unless the settings give a shared budget. */
int sharing_start(struct runtime *runtime);
/* Before the runtime is destroyed, and after. */
void sharing_stop(void);
void sharing_leave(void);

void sharing_wait(struct runtime *runtime);

/* Before work that needs device memory, with no lock held. It may wait for this process's turn. */
static inline void sharing_admit(struct runtime *runtime)
{
    if (runtime->settings.shared_budget)
        sharing_wait(runtime);
}

#endif
