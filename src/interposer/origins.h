/* Each function's name, and the image that it was loaded from. */
#ifndef INTERPOSER_ORIGINS_H
#define INTERPOSER_ORIGINS_H

#include "interposer/driver.h"
#include "interposer/elf_file.h"

/* All of it lasts until the function's module is unloaded. */
struct origin {
    const char *name;
    struct bytes image; /* PTX, a cubin or a fatbin; no start if no wrapper saw it loaded */
    const void *owner;  /* the CUmodule or CUlibrary */
    bool is_kernel;     /* the handle is a CUkernel */
    const void *asker;  /* the code that asked the driver for the function */
};

/* Nothing is noted otherwise. Only drivers before 12.4 need it, to describe kernels' parameters. */
bool origins_are_kept(void);

/* For a module or a library. The image is copied, unless it is a constant of the program's. */
void origins_note_image(const void *module, struct bytes image);
/* Call it before the driver unloads a module or a library. */
void origins_forget(const void *module);
/* Takes a CUkernel too. */
bool origins_find(CUfunction function, struct origin *origin);

#endif
