#ifndef API_STATS_H
#define API_STATS_H

#include <ferry/ferry.h>

/* Writes one JSON object, to a path as pattern_expand gives it. */
int stats_write(const char *pattern, const ferry_stats *stats);

#endif
