/* Each function's name, and the image that it was loaded from. */
#ifndef INTERPOSER_ORIGINS_H
#define INTERPOSER_ORIGINS_H

#include "interposer/driver.h"
#include "interposer/elf_file.h"

/* All of it lasts until the function's module is unloaded. */
struct origin {
    const char *name;
    struct bytes image;        /* PTX, a cubin or a fatbin; no start if it was not kept */
    const char *const *linked; /* NULL, or the fatbins that nvcc linked to make the image */
    const void *owner;         /* the CUmodule or CUlibrary */
    bool is_in_library;
    bool is_kernel;    /* the handle is a CUkernel */
    const void *asker; /* the code that asked the driver for the function */
};

/* The image is copied if it will be of use, unless it is a constant of the program's. */
void origins_note_image(const void *module, bool is_library, struct bytes image);
/* Call it before the driver unloads a module or a library. */
void origins_forget(const void *module);
/* The library that a module is part of, or else the handle itself. */
const void *origins_find_owner(const void *module);
/* Takes a CUkernel too. */
bool origins_find(CUfunction function, struct origin *origin);

#endif
