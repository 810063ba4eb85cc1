/* Reads where each kernel keeps its parameters, from PTX, cubins and fatbins. */
#ifndef INTERPOSER_LAYOUTS_H
#define INTERPOSER_LAYOUTS_H

#include "interposer/elf_file.h"

struct layout {
    size_t size;
    size_t count;
    struct parameter {
        uint32_t offset, size;
    } parameters[];
};

/* With room for so many parameters, all zero. NULL if there is no memory. */
struct layout *layout_create(size_t count);
/* NULL for NULL. */
struct layout *layout_copy(const struct layout *layout);
/* Compares only the sizes, because padding differs between architectures. */
bool layouts_agree(const struct layout *one, const struct layout *other);

/* Layouts by their kernels' names. */
struct catalog;

struct catalog *catalog_create(void);
/* Takes a catalog, in the form that map_clear needs. */
void catalog_destroy(void *catalog);
/* The image's size must be known. */
void catalog_add_image(struct catalog *catalog, struct bytes image);
/*
 * Returns false if it has no such kernel. Otherwise *layout may still be NULL, if that could not be
 * read or two kernels of that name disagree.
 */
bool catalog_find(const struct catalog *catalog, const char *name, const struct layout **layout);

#endif
