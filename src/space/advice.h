/* What the program has said about each range of the arena, as runs of bytes with equal advice. */
#ifndef SPACE_ADVICE_H
#define SPACE_ADVICE_H

#include "base/util.h"

enum advice_field {
    ADVICE_READ_MOSTLY,
    ADVICE_PREFERRED, /* an advice_location */
    ADVICE_ACCESSED_BY_CPU,
    ADVICE_ACCESSED_BY_DEVICE,
    ADVICE_LAST_PREFETCH, /* an advice_location */
    ADVICE_ATTACHMENT,    /* a ferry_attachment other than global */
    ADVICE_FIELDS,
};

enum advice_location {
    ADVICE_NOWHERE,
    ADVICE_CPU,
    ADVICE_DEVICE,
};

/* 0 means unset. */
struct advice {
    uint8_t field[ADVICE_FIELDS];
};

/* It is empty, or else its runs cover every offset, and neighbours differ. */
struct advice_map {
    void *tree;           /* for tsearch */
    _Atomic size_t count; /* of runs; it may be read without the lock */
};

void advice_destroy(struct advice_map *map);

/* Sets one field over [start, end), or all of them for ADVICE_FIELDS. Failure changes nothing. */
int advice_set(struct advice_map *map, size_t start, size_t end, enum advice_field field,
               uint8_t value);

/* The fields on which all of [start, end) agrees. */
struct advice advice_common(const struct advice_map *map, size_t start, size_t end);
/* The fields that any part of it has; the lowest address wins a disagreement. */
struct advice advice_any(const struct advice_map *map, size_t start, size_t end);

#endif
