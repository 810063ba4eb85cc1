/* The ranges that a plain launch names, and the slow mode that checks its promise. */
#ifndef API_PROMISE_H
#define API_PROMISE_H

#include "api/api.h"

#include <ferry/plain.h>

/* Only the ranges that are Ferry's, in each form that admission needs. */
struct promise {
    size_t count;
    const void *starts[FERRY_PLAIN_MAX_RANGES];
    ferry_operand operands[FERRY_PLAIN_MAX_RANGES];
    struct reach reach[FERRY_PLAIN_MAX_RANGES];
};

/* `call` is the public function's name, for the message. */
int promise_read(const char *call, struct runtime *runtime, const ferry_plain_range *ranges,
                 size_t count, struct promise *promise);

struct promise_check;

/* Both are called outside any bracket, and wait for all work. Free the check with `free`. */
int promise_begin_check(struct runtime *runtime, struct promise *promise,
                        struct promise_check **check);
int promise_check_writes(struct runtime *runtime, struct promise_check *check);

#endif
