/* What libferry exports for the interposer alone, which is always of the same build. */
#ifndef API_PRIVATE_H
#define API_PRIVATE_H

#include <ferry/plain.h>

/*
 * As ferry_plain_begin, for a copy or fill. It writes only the allocation around `to`, and reads
 * only that around `from`. Either may be foreign, or NULL.
 */
FERRY_API int ferry_private_copy_begin(const void *to, const void *from);

/* Call one before a host function is queued, and the other after it has run. Neither starts Ferry.
 */
FERRY_API int ferry_private_host_function_begin(void **ticket);
FERRY_API void ferry_private_host_function_end(void *ticket);

#endif
