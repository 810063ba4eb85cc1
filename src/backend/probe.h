/* Trying a device's features out, which takes too long to do at every start. */
#ifndef BACKEND_PROBE_H
#define BACKEND_PROBE_H

#include "backend/backend.h"

/* The most that probe_features pins. */
#define PROBE_PINNED_BYTES (1536 * MIB)

/* How much can be pinned, up to `most`. It takes little memory, but time for each byte. */
size_t probe_pinnable(struct backend *backend, size_t most);
/* The same, for a backend's pin_limit: never 0, nor more than is of any use. */
size_t probe_pin_limit(struct backend *backend, size_t most);

/*
 * Takes from the backend's features those that do not work, and sets *pinned to how much host
 * memory it could pin. Fails if the device cannot even copy. It needs a backend with no runtime on
 * it, and takes a few MiB of device memory.
 */
int probe_features(struct backend *backend, size_t *pinned);

#endif
