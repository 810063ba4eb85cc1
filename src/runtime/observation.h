/* What onlookers are told: the trace, and the description of each launch. */
#ifndef RUNTIME_OBSERVATION_H
#define RUNTIME_OBSERVATION_H

#include "pager/pager.h"

struct runtime;

/* After the table is made. On failure, observation_stop is still due. */
int observation_start(struct runtime *runtime, struct pager_config *config);
void observation_stop(struct runtime *runtime);

/* With the runtime's lock. `name` may be NULL. */
void observation_describe_launch(const struct runtime *runtime, const char *name, const void *args,
                                 size_t args_size, struct launch *launch);

#endif
