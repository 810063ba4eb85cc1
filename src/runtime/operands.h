/*
 * The operands of library calls. A call such as a matrix product says exactly what it reads and
 * writes, which no ordinary launch does. The plain policy hears that. An input that stays on the
 * host, and that the call would read many times, is copied to a buffer on the device first.
 *
 * The buffer is an allocation like any other, so it counts in the budget. The copy is plain work on
 * the call's own stream, so it gets the right bytes wherever they are, and whoever wrote them. If
 * copies may run ahead of that (interposer/ahead.h), the buffer is a ring with room for several.
 */
#ifndef RUNTIME_OPERANDS_H
#define RUNTIME_OPERANDS_H

#include "base/util.h"

#include <stdatomic.h>

#define OPERANDS 3 /* two inputs, and then the output */
#define OPERAND_BUFFERS 8

struct runtime;

struct operand {
    const char *start; /* it may be foreign */
    size_t size;
    uint32_t passes; /* about how many times the call goes through it */
    bool written;

    /* The answer. */
    bool may_copy;
    size_t on_host;
    char *copy; /* where the caller should copy it for the call, or NULL */
};

/* Guarded by the heap's lock. */
struct operand_buffer {
    size_t offset, size; /* a size of 0 if there is none */
    size_t next;         /* where in it the next copies go */
    size_t number;       /* its place among the buffers */
    bool is_lent;
    _Atomic uint64_t capture; /* whose graph keeps it, or 0 */
    uint64_t stream;
    uint64_t after; /* the number of the last work that may use it */
};

/*
 * `stream` is CUDA's id for the call's stream, and `capture` that of its capture, or 0. If it
 * returns a buffer, then operands_end must follow once the copies and the call are submitted. It
 * cannot fail: the call works without it.
 */
struct operand_buffer *operands_begin(struct runtime *runtime, struct operand operands[OPERANDS],
                                      uint64_t stream, uint64_t capture);
void operands_end(struct runtime *runtime, struct operand_buffer *buffer);
/* The capture's graph will never run again. It takes no lock. */
void operands_release(struct runtime *runtime, uint64_t capture);

/* With the heap's lock: makes room for the program's own allocations. */
void operands_free_buffers(struct runtime *runtime);

#endif
