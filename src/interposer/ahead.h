/*
 * Copying a product's input to its buffer. On the promise of FERRY_TRUST_ARGUMENTS, the copy goes
 * on a stream of its own, and waits only for the last work that may write the input or that uses
 * that part of the buffer. A program queues its work well before the GPU runs it, so the copy then
 * overlaps the kernels in between. Nothing is predicted.
 */
#ifndef INTERPOSER_AHEAD_H
#define INTERPOSER_AHEAD_H

#include "interposer/driver.h"
#include "runtime/operands.h"

/* What lets copies overtake the work of one of the program's streams. */
struct sidetrack;

/* At the start of each product. NULL if its copies must keep their place in the stream. */
struct sidetrack *ahead_take_sidetrack(CUstream stream, uint64_t stream_id);
void ahead_return_sidetrack(struct sidetrack *sidetrack);
/* If true, what the stream is given next finds the copy complete. The sidetrack may be NULL. */
bool ahead_copy(struct sidetrack *sidetrack, const struct operand *input, CUstream stream);

/* Gives back what lives in the context. */
void ahead_stop(void);

#endif
