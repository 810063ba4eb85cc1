/* Kernels that have PTX, with stand-ins for their checked twins. */
#ifndef INTERPOSER_SUPPORT_TWINS_H
#define INTERPOSER_SUPPORT_TWINS_H

#include "interposer/support/gpu.h"

/* Each takes an array_job, and does as its namesake in gpu.h does. */
struct rewritable {
    CUmodule module;
    CUfunction add, await;
    CUfunction add_amount;  /* adds the module's variable "amount" instead */
    CUfunction add_missing; /* uses a variable that the driver does not know */
    CUfunction add_printing;
    CUfunction add_by_pointer; /* takes a function's address */
};

/* Call it before Ferry starts. The disk cache is in $TEST_CACHE, or else cannot be written. */
void twins_prepare(void);
struct rewritable twins_load(void);
/* How many have run. */
unsigned twins_count(void);

#endif
