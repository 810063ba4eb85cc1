/* Buffers for the products of a graph that is being captured. They last as long as the graph. */
#ifndef INTERPOSER_CAPTURES_H
#define INTERPOSER_CAPTURES_H

#include "interposer/driver.h"
#include "runtime/operands.h"

/* The id of the stream's capture, or 0 if its products can have no buffer. */
uint64_t captures_find(CUstream stream);
/* Before a product's copies. If it fails, they must not be made. */
bool captures_begin(struct operand_buffer *buffer, CUstream stream);
/* After the product. */
void captures_end(const struct operand_buffer *buffer, CUstream stream);

/* Gives back what lives in the context. */
void captures_stop(void);

#endif
