/* A kernel's parameter bytes, gathered into one buffer for Ferry to search for pointers. */
#ifndef INTERPOSER_ARGUMENTS_H
#define INTERPOSER_ARGUMENTS_H

#include "interposer/driver.h"

#include <stdalign.h>

struct arguments {
    char *bytes;
    size_t size;
    /* For the driver: the caller's, unless they lead into managed memory. */
    void **parameters;
    void **extra;

    size_t count; /* of the parameters, unless they came in `extra` */
    void **own_parameters;
    bool must_own_parameters;
    void *own_extra[5];
    alignas(16) char room[4096];
};

/* Call it outside a bracket, since it may fault. Release the arguments even if it fails. */
CUresult arguments_gather(struct arguments *arguments, CUfunction function, void **parameters,
                          void **extra);
/* The same, but `parameters` then points into `bytes`, whatever memory the caller's were in. */
CUresult arguments_copy(struct arguments *arguments, CUfunction function, void **parameters,
                        void **extra);
void arguments_release(struct arguments *arguments);

/* Put these around any driver call that ends the life of functions. */
void arguments_suspend_cache(void);
void arguments_resume_cache(void);

#endif
