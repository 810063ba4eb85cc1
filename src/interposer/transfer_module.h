/* Loads the kernels that copy and fill Ferry's memory. */
#ifndef INTERPOSER_TRANSFER_MODULE_H
#define INTERPOSER_TRANSFER_MODULE_H

#include "interposer/driver.h"

enum operation {
    COPY,
    FILL
};

/* For a launch in the current context. */
CUresult transfer_module_find(enum operation operation, CUfunction *kernel);
/* That may give a CUkernel. This gives a function of the current context. */
CUresult transfer_module_load(enum operation operation, CUfunction *function);
/* Loads the kernels now, because loading them later would wait for the program's. */
void transfer_module_prepare(void);
/* Call it before a context ends. */
void transfer_module_forget(CUcontext context);

#endif
