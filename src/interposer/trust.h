/*
 * FERRY_TRUST_ARGUMENTS=check. Each input that is copied is remembered by a hash, which is taken
 * anew wherever its copy could have started. If the input differs from that at its next use, an
 * early copy would have been out of date. It waits for the GPU at every product.
 */
#ifndef INTERPOSER_TRUST_H
#define INTERPOSER_TRUST_H

#include "interposer/driver.h"
#include "runtime/operands.h"

/* Before a product. Returns false, and says why, if the promise is broken. */
bool trust_check(const struct operand operands[OPERANDS], CUstream stream);
/* The addresses will mean something else. */
void trust_forget(void);

#endif
