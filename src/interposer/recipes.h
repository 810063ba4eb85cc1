/*
 * A cubin's recipe is the PTX that it was made from, by NVRTC or a linker: the text of each file,
 * ended by a zero. Recipes are kept in the cache, since programs keep such cubins for later runs.
 */
#ifndef INTERPOSER_RECIPES_H
#define INTERPOSER_RECIPES_H

#include "interposer/elf_file.h"

#include <stdio.h>

void recipes_note(struct bytes cubin, struct bytes recipe);
bool recipes_have(struct bytes image);

/* Adds an image's PTX to a recipe, or else its recipe. Fails if it has neither. */
bool recipes_append(FILE *recipe, struct bytes image, unsigned architecture);

/*
 * One module of PTX for an image, to be freed, or NULL. `linked` is NULL, or lists the fatbins that
 * nvcc linked to make the image.
 */
char *recipes_find_ptx(struct bytes image, const char *const *linked, unsigned architecture);

#endif
