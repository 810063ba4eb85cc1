/*
 * Streaming a product's input from the shelf (shelf/shelf.h). No unfinished work can write a
 * shelved block, so it can be read at once, into pinned buffers that take turns. The feeder
 * (store/feeder.h) does that if it can, and otherwise the calling thread.
 */
#ifndef INTERPOSER_SHELVED_H
#define INTERPOSER_SHELVED_H

#include "interposer/driver.h"
#include "runtime/operands.h"

/* Queues the copy of an input that is mapped, or in pinned memory. */
typedef CUresult input_copier(const struct operand *input, CUstream stream);

bool shelved_has_part_of(const struct operand *input);
/*
 * As `copy`, for any input of a product in the stream `user`. That is `stream`, or waits for it.
 * After a failure, part of the copy may have been queued.
 */
CUresult shelved_copy(const struct operand *input, CUstream user, CUstream stream,
                      input_copier *copy);
/* Gives back what lives in the context. */
void shelved_stop(void);

#endif
