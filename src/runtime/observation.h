/* What onlookers are told: the trace, and the description of each launch. */
#ifndef RUNTIME_OBSERVATION_H
#define RUNTIME_OBSERVATION_H

#include "pager/pager.h"

struct runtime;

/* Opens the trace, if one is wanted. */
int observation_start(struct runtime *runtime, uint32_t frames);

/* With the runtime's lock. `name` may be NULL. */
void observation_describe_launch(const struct runtime *runtime, const char *name, const void *args,
                                 size_t args_size, struct launch *launch);

#endif
