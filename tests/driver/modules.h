/* Functions, which are names. Call with the lock held. */
#ifndef DRIVER_MODULES_H
#define DRIVER_MODULES_H

#include "driver/entry.h"

struct CUfunc_st {
    struct CUfunc_st *next;
    const char *name;
    const struct test_kernel *kernel; /* NULL if it can only be loaded */
    char preset[64];                  /* the parameters of a deprecated launch */
    size_t preset_size;
};

/* Returns false past the last parameter. */
bool function_parameter(CUfunction function, size_t index, size_t *offset, size_t *size);

#endif
