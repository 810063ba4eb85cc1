/* Follows the driver's linker, to learn the recipes of the cubins that it makes. */
#ifndef INTERPOSER_LINKS_H
#define INTERPOSER_LINKS_H

#include "interposer/driver.h"
#include "interposer/elf_file.h"

/* The driver has accepted this input. Its name may be NULL. */
void links_note_input(CUlinkState state, CUjitInputType type, const char *name, struct bytes input);

#endif
