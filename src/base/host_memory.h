/* How much of the host's memory this process may use. In a container, that is not all of it. */
#ifndef BASE_HOST_MEMORY_H
#define BASE_HOST_MEMORY_H

#include <stddef.h>

size_t host_memory_installed(void);
/* The least of that and the limits of our cgroup and its ancestors, at the first call. */
size_t host_memory_usable(void);

#endif
